"""Figures of a one-dimensional signal that is recovered from few samples."""

from collections.abc import Mapping

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.reports.style import COLORS, create_figure, escape_mathtext
from cs_image.reports.text import MUTED_COLOR, TEXT_COLOR
from cs_image.teaching.outputs import Plot
from cs_image.teaching.plots import check_nonempty_mapping, draw_ring_markers, draw_stems
from cs_image.teaching.style import FIGURE_WIDTH, for_a_hall, set_legend


def sampling_plot(basis: Array, truth: Array, attempts: Mapping[str, tuple[Array, Array]]) -> Plot:
    """Plot reconstructions of the signal ``basis @ truth`` from different sets of samples.

    Parameters
    ----------
    basis : ndarray of shape (n, n)
        The sparsity basis, with its vectors as columns in order of frequency.
    truth : ndarray of shape (n,)
        The true coefficients.
    attempts : mapping of str to (ndarray, ndarray)
        For each title, the indices of the samples and the coefficients estimated from them.

    Returns
    -------
    Plot
        A row for each reconstruction, with its signal and its coefficients.
    """
    check_nonempty_mapping("attempts", attempts)
    signal = basis @ truth
    size = (FIGURE_WIDTH, 1.2 + 1.8 * len(attempts))
    figure, grid = create_figure(
        len(attempts), 2, size=size, squeeze=False, sharex="col", width_ratios=(5, 2)
    )
    for (signal_axes, coefficient_axes), title in zip(grid, attempts, strict=True):
        sample_indices, estimate = attempts[title]
        samples = signal[sample_indices]
        signal_axes.plot(signal, color=MUTED_COLOR, alpha=0.4, linewidth=5)
        signal_axes.plot(basis @ estimate, color=COLORS[0], linewidth=1.6)
        signal_axes.plot(sample_indices, samples, "o", color=TEXT_COLOR, markersize=5)
        signal_axes.set_title(escape_mathtext(title), loc="left")
        signal_axes.set(xlim=(0, signal.size), yticks=[])
        signal_axes.grid(visible=False)
        _, rings = draw_stems(coefficient_axes, estimate, truth, "its coefficients")
        coefficient_axes.sharey(grid[0, 1])
    # The frequency axis ends just after the last coefficient that is nonzero in any of the vectors.
    estimates = [estimate for _, estimate in attempts.values()]
    is_nonzero = np.abs([truth, *estimates]).max(axis=0) > 1e-9
    max_frequency = np.flatnonzero(is_nonzero).max(initial=1)
    coefficient_axes.set(xlabel="frequency", xlim=(0, 1.15 * max_frequency))
    signal_axes.set_xlabel("time")
    labels = ["signal", "recovered", "samples", "true coefficients"]
    set_legend(figure, [*signal_axes.lines, rings], labels)
    return for_a_hall(figure)


def pursuit_plot(A: Array, y: Array, path: Array, truth: Array) -> Plot:
    """Plot, for each iteration of a greedy solver, how each column correlates with the residual.

    Parameters
    ----------
    A : ndarray of shape (m, n)
        The measurement matrix.
    y : ndarray of shape (m,)
        The measurements.
    path : ndarray of shape (iteration count, n)
        The first rows of the result of `iterates`.
    truth : ndarray of shape (n,)
        The true vector, whose support is marked by rings.

    Returns
    -------
    Plot
        A panel for each iteration, in which dots mark the columns that it selected.
    """
    if len(path) == 0:
        raise InputError("path is empty; give at least one row of the result of iterates")
    size = (FIGURE_WIDTH, 1 + 1.4 * len(path))
    figure, grid = create_figure(len(path), size=size, squeeze=False, sharex=True)
    true_support = np.flatnonzero(truth)
    previous_x = np.zeros_like(truth)
    for iteration, (axes, x) in enumerate(zip(grid.flat, path, strict=True), start=1):
        correlations = np.abs(A.T @ (y - A @ previous_x)) / np.linalg.norm(A, axis=0)
        selected = np.flatnonzero((x != 0) & (previous_x == 0))
        bars = axes.vlines(np.arange(truth.size), 0, correlations, color=COLORS[0], linewidth=1.6)
        rings = draw_ring_markers(axes, true_support, correlations[true_support], size=12)
        (dots,) = axes.plot(selected, correlations[selected], "o", color=TEXT_COLOR, markersize=6)
        relative_residual = np.linalg.norm(y - A @ x) / np.linalg.norm(y)
        columns = ", ".join(map(str, selected)) or "none"
        title = f"step {iteration} adds column {columns}, and leaves {relative_residual:.0%} of y"
        axes.set_title(title, loc="left")
        axes.margins(x=0.01, y=0.15)
        axes.grid(visible=False)
        previous_x = x
    axes.set_xlabel("column of A")
    set_legend(figure, [bars, rings, dots], ["likeness to the residual", "true columns", "chosen"])
    return for_a_hall(figure)
