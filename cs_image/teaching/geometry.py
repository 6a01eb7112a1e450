"""Figures of the theory: norm balls, mutual coherence and the restricted isometry property."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm

from cs_image._util.arrays import Array
from cs_image.errors import check_number
from cs_image.reports.style import COLORS, create_figure
from cs_image.reports.text import TEXT_COLOR
from cs_image.teaching.outputs import Plot
from cs_image.teaching.plots import check_nonempty_mapping, draw_ring_markers
from cs_image.teaching.style import FIGURE_WIDTH, LINE_WIDTH, for_a_hall, set_legend, wrap_text

_ANGLES = np.linspace(0, 2 * np.pi, 121)
_UNIT_CIRCLE = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
# The L0 "ball" of vectors with one nonzero is the two axes, drawn as a degenerate polygon.
_L0_BALL = np.array([[0, -9, 9, 0, 0, 0], [0, 0, 0, 0, -9, 9]])
_RANDOM_PAIR_COUNT = 60  # More ellipses would merge into one area.
_COHERENCE_GAMMA = 0.6  # Darkens the small entries, since a projector loses light grays.


def norm_balls(a: float) -> Plot:
    """Plot where the L0, L1 and L2 norms are smallest on the line a·x₁ + x₂ = 1.

    The line holds the vectors that are consistent with one measurement of x = (0, 1).

    Parameters
    ----------
    a : float
        The positive coefficient of x₁. The L1 norm recovers x only if `a` is below 1.

    Returns
    -------
    Plot
        A panel for each norm, with the smallest ball that touches the line.
    """
    check_number("a", a, positive=True)
    # Points are columns.
    intercepts = np.array([[0, 1 / a], [1, 0]])
    l1_radius = min(1, 1 / a)
    l1_ball = l1_radius * _UNIT_CIRCLE / np.abs(_UNIT_CIRCLE).sum(axis=0)
    l1_minimizers = intercepts[:, intercepts.sum(axis=0) == l1_radius]
    l2_minimizer = np.array([[a], [1]]) / (1 + a**2)
    l2_ball = np.linalg.norm(l2_minimizer) * _UNIT_CIRCLE
    panels = [
        ("L0: fewest nonzeros", _L0_BALL, intercepts),
        ("L1: a diamond", l1_ball, l1_minimizers),
        ("L2: a disc", l2_ball, l2_minimizer),
    ]
    figure, grid = create_figure(1, 3, size=(FIGURE_WIDTH, 3.7), sharex=True, sharey=True)
    for axes, (title, ball, minimizers) in zip(grid, panels, strict=True):
        axes.fill(*ball, facecolor=(COLORS[0], 0.2), edgecolor=COLORS[0], linewidth=LINE_WIDTH)
        line = axes.axline((0, 1), slope=-a, color=COLORS[2], linewidth=LINE_WIDTH)
        (dots,) = axes.plot(*minimizers, "o", color=TEXT_COLOR, markersize=8)
        ring = draw_ring_markers(axes, 0, 1, size=16)
        axes.set(title=title, xlabel="x₁", xlim=(-1.3, 2.3), ylim=(-1.5, 2.1), aspect="equal")
        axes.set(xticks=[-1, 0, 1, 2], yticks=[-1, 0, 1, 2])
    grid[0].set_ylabel("x₂")
    set_legend(figure, [line, dots, ring], [f"{a:g} x₁ + x₂ = 1", "least norm", "the true x"])
    return for_a_hall(figure)


def coherence_plot(products: Mapping[str, Array]) -> Plot:
    """Plot the inner products between pairs of orthonormal bases, and their mutual coherence μ.

    Parameters
    ----------
    products : mapping of str to ndarray
        For each title, the (n, n) product ΦΨ of a measurement basis and a sparsity basis.

    Returns
    -------
    Plot
        A panel of √n·|ΦΨ| for each product, on one color scale. μ is the largest entry.
    """
    check_nonempty_mapping("products", products)
    magnitudes = {name: math.sqrt(len(x)) * np.abs(x) for name, x in products.items()}
    max_coherence = max(values.max() for values in magnitudes.values())
    norm = PowerNorm(_COHERENCE_GAMMA, vmin=0, vmax=max_coherence)
    figure, grid = create_figure(1, len(products), size=(FIGURE_WIDTH, 3.2), squeeze=False)
    panel_width = (FIGURE_WIDTH - 1.2) / len(products)  # Without the color bar.
    for axes, (name, values) in zip(grid.flat, magnitudes.items(), strict=True):
        heatmap = axes.imshow(values, cmap="gray_r", norm=norm, interpolation="nearest")
        title = f"{wrap_text(name, panel_width)}\nμ = {values.max():.1f}"
        axes.set(title=title, xlabel="basis vector", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    grid[0, 0].set_ylabel("measurement")
    figure.colorbar(heatmap, ax=grid, label="overlap × √n", shrink=0.75)
    return for_a_hall(figure)


def circle_plot(matrices: Mapping[str, Array]) -> Plot:
    """Plot the ellipses into which each matrix maps the unit circles of 2-sparse vectors.

    Parameters
    ----------
    matrices : mapping of str to ndarray
        For each title, an (m, n) matrix whose columns have a norm of about 1.

    Returns
    -------
    Plot
        A panel for each matrix, with the ellipses of random pairs of columns and of the worst pair.
        The title gives the restricted isometry constant δ₂, computed exactly from all pairs.
    """
    check_nonempty_mapping("matrices", matrices)
    figure, grid = create_figure(
        1, len(matrices), size=(FIGURE_WIDTH, 3.8), squeeze=False, sharex=True, sharey=True
    )
    for axes, (name, matrix) in zip(grid.flat, matrices.items(), strict=True):
        ellipses, isometry_constant = _compute_ellipses(matrix)
        random_ellipses = LineCollection(
            list(ellipses.mT[:-1]), color=COLORS[0], linewidth=1.2, alpha=0.45
        )
        axes.add_collection(random_ellipses)
        axes.plot(*ellipses[-1], color=COLORS[1], linewidth=LINE_WIDTH + 0.6)
        axes.plot(*_UNIT_CIRCLE, color=TEXT_COLOR, linewidth=1.8, linestyle="--")
        title = f"{wrap_text(name, FIGURE_WIDTH / len(matrices))}\nδ₂ = {isometry_constant:.2f}"
        axes.set(title=title, xticks=[-1, 0, 1], yticks=[-1, 0, 1], aspect="equal")
    set_legend(figure, [random_ellipses, *axes.lines], ["some pairs", "the worst pair", "length 1"])
    return for_a_hall(figure)


def _compute_ellipses(matrix: Array) -> tuple[Array, float]:
    """Return the ellipses of random column pairs followed by that of the worst pair, and δ₂.

    The ellipses have shape (pair count, 2, point count).
    """
    pairs = np.transpose(np.triu_indices(matrix.shape[1], 1))
    pair_grams = (matrix.T @ matrix)[pairs[..., None], pairs[:, None]]
    eigenvalues, eigenvectors = np.linalg.eigh(pair_grams)
    distortions = np.abs(eigenvalues - 1).max(axis=1)
    # Ties go to the pair with the smallest eigenvalue, whose ellipse is the flattest.
    worst_index = np.lexsort((eigenvalues[:, 0], -distortions.round(9)))[0]
    random_indices = np.random.default_rng(0).integers(len(pairs), size=_RANDOM_PAIR_COUNT)
    semi_axes = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None]
    return semi_axes[[*random_indices, worst_index]] @ _UNIT_CIRCLE, distortions[worst_index]
