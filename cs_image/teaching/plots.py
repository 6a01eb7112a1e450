"""General figures for the notebooks. Titles and labels are plain text, not mathtext."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.errors import InputError, check_number
from cs_image.experiments.published import phase
from cs_image.experiments.published.plots import draw_spikes
from cs_image.experiments.published.trials import Trials
from cs_image.fitting.fit import Fit
from cs_image.imaging.metrics import score
from cs_image.reports.convergence import History, convergence_figure
from cs_image.reports.display import to_display
from cs_image.reports.fit_figure import fit_figure
from cs_image.reports.style import COLORS, DPI, create_figure, escape_mathtext
from cs_image.reports.text import TEXT_COLOR
from cs_image.solvers.config import SolverLike
from cs_image.teaching.outputs import Plot
from cs_image.teaching.style import FIGURE_WIDTH, LINE_WIDTH, for_a_hall, set_legend, wrap_text
from cs_image.transforms.wavelets import Wavelet

# The layout of `gallery`, in inches.
_MAX_CELL_WIDTH = 3.2
_CELL_PADDING = 0.08
_TITLE_PADDING = 0.15
_TITLE_LINE_HEIGHT = 0.24

_MAX_MARKED_POINTS = 30  # On a curve with more points, markers would merge.
_MARKERS = "osD^v"
_MARKER_EDGE_WIDTH = 1.8
_DONOHO_TANNER_LABEL = "Donoho-Tanner curve for L1"
_FIT_PANELS_PER_CHANNEL = 4  # In `fit_figure`, of which the first two are histograms.


def check_nonempty_mapping(name: str, value: object) -> None:
    """Raise InputError unless the parameter `name` is a mapping with at least one item."""
    fix = "give a mapping from labels to the data to plot, such as {'result': x}"
    if not isinstance(value, Mapping):
        raise InputError(f"{name} has type {type(value).__name__}; {fix}")
    if not value:
        raise InputError(f"{name} is empty; {fix}")


def gallery(
    pictures: Mapping[str, Array],
    reference: Array | None = None,
    *,
    crop: tuple[slice, slice] = np.s_[:, :],
    columns: int = 4,
    white: float = 1.0,
) -> Plot:
    """Display titled images in a grid.

    Parameters
    ----------
    pictures : mapping of str to ndarray
        For each title, a grayscale or color image. All should have the same height and width.
    reference : ndarray, optional
        If given, each title also states the PSNR of the whole image against it.
    crop : tuple of slice, optional
        The region to display, such as ``np.s_[50:150, 200:300]``.
    columns : int, default 4
        The maximum number of images in a row.
    white : float, default 1
        The value that is displayed as white. 0 is black.

    Returns
    -------
    Plot
        The figure.
    """
    check_nonempty_mapping("pictures", pictures)
    check_number("white", white, positive=True)
    column_count = min(columns, len(pictures))
    row_count = math.ceil(len(pictures) / column_count)
    cell_width = min(FIGURE_WIDTH / column_count, _MAX_CELL_WIDTH)
    titles = [
        wrap_text(name, cell_width) + _format_psnr_line(reference, image)
        for name, image in pictures.items()
    ]
    crops = [image[crop] for image in pictures.values()]

    # The layout is computed here, since Matplotlib's are slow and clip the titles of images.
    # Sizes are (width, height) in inches.
    max_line_count = max(title.count("\n") + 1 for title in titles)
    title_height = _TITLE_PADDING + _TITLE_LINE_HEIGHT * max_line_count
    height, width = crops[0].shape[:2]
    axes_size = (cell_width - _CELL_PADDING) * np.array([1, height / width])
    cell_size = axes_size + np.array([_CELL_PADDING, _CELL_PADDING + title_height])
    figure_size = cell_size * (column_count, row_count)
    figure = Figure(figsize=tuple(figure_size), dpi=DPI, facecolor="white")
    for index, (title, image) in enumerate(zip(titles, crops, strict=True)):
        row, column = divmod(index, column_count)
        lower_left = cell_size * (column, row_count - 1 - row) + _CELL_PADDING / 2
        bounds = (*lower_left / figure_size, *axes_size / figure_size)
        axes = figure.add_axes(bounds, xticks=[], yticks=[])
        pixels = to_display(image if white == 1 else image / white)
        # Upscaled pixels stay sharp squares. Downscaling is filtered, so that it does not alias.
        interpolation = "nearest" if pixels.shape[1] < cell_width * figure.dpi else "antialiased"
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation=interpolation)
        axes.set_title(title)
    return for_a_hall(figure)


def _format_psnr_line(reference: Array | None, image: Array) -> str:
    if reference is None:
        return ""
    if image is reference:
        return "\n"  # A blank line keeps the titles aligned.
    return f"\nPSNR {score(reference, image).psnr_db:.1f} dB"


def coefficient_maps(picture: Array, wavelets: Iterable[str]) -> Plot:
    """Display an image beside the magnitudes of its wavelet coefficients.

    Parameters
    ----------
    picture : ndarray of shape (H, W)
        A grayscale image with values from 0 to 1.
    wavelets : iterable of str
        The names of the wavelets, each of which gets a panel.

    Returns
    -------
    Plot
        The figure. Its logarithmic scale runs from white, for 0.01 or less, to black, for 1 or
        more.
    """
    panels = {"picture": picture}
    for name in wavelets:
        magnitudes = np.abs(Wavelet(name, picture.shape).forward(picture))
        panels[f"{name} coefficients"] = -np.log10(magnitudes.clip(0.01, 1)) / 2
    return gallery(panels)


def curves(
    lines: Mapping[str, ArrayLike],
    x: ArrayLike | None = None,
    *,
    dashed: Iterable[str] = (),
    **settings: object,
) -> Plot:
    """Plot labeled curves on one pair of axes.

    Parameters
    ----------
    lines : mapping of str to array_like
        For each label, the y values of a curve.
    x : array_like, optional
        The x values that all curves share. The default is 1, 2, 3 and so on.
    dashed : iterable of str, optional
        The labels of the curves to draw dashed.
    **settings
        Passed to `matplotlib.axes.Axes.set`, such as ``xlabel`` or ``yscale``.

    Returns
    -------
    Plot
        The figure.
    """
    check_nonempty_mapping("lines", lines)
    figure, axes = create_figure(size=(FIGURE_WIDTH, 4))
    for label, values in lines.items():
        y = np.asarray(values)
        axes.plot(
            np.arange(1, y.size + 1) if x is None else x,
            y,
            linewidth=LINE_WIDTH,
            marker="o" if y.size <= _MAX_MARKED_POINTS and label not in dashed else "",
            linestyle="--" if label in dashed else "-",
        )
    axes.set(**settings)
    set_legend(figure, axes.lines, map(escape_mathtext, lines))
    return for_a_hall(figure)


def stems(signals: Mapping[str, Array], truth: Array) -> Plot:
    """Compare estimates of a sparse vector with the true vector, in stem plots on one scale.

    Parameters
    ----------
    signals : mapping of str to ndarray
        For each title, an estimate of shape (n,).
    truth : ndarray of shape (n,)
        The true vector, whose nonzeros are marked by rings.

    Returns
    -------
    Plot
        A panel for each estimate.
    """
    check_nonempty_mapping("signals", signals)
    size = (FIGURE_WIDTH, 1 + 1.5 * len(signals))
    figure, grid = create_figure(len(signals), size=size, squeeze=False, sharex=True, sharey=True)
    for axes, (title, estimate) in zip(grid.flat, signals.items(), strict=True):
        handles = draw_stems(axes, estimate, truth, wrap_text(title, FIGURE_WIDTH - 0.6))
    axes.set_xlabel("entry")
    set_legend(figure, handles, ["estimate", "true nonzeros"])
    return for_a_hall(figure)


def draw_stems(axes: Axes, estimate: Array, reference: Array, title: str) -> tuple[Artist, Artist]:
    """Draw one panel of `stems`, and return the legend handles of the stems and of the rings."""
    draw_spikes(axes, estimate, title)
    stem_lines = axes.collections[-1]
    stem_lines.set_linewidth(1.6)
    axes.margins(y=0.12)
    axes.set_xlim(-0.01 * estimate.size, 1.01 * estimate.size)
    support = np.flatnonzero(reference)
    return stem_lines, draw_ring_markers(axes, support, reference[support])


def draw_ring_markers(axes: Axes, x: ArrayLike, y: ArrayLike, size: float = 8) -> Artist:
    """Mark the true values with hollow circles, and return their legend handle."""
    (markers,) = axes.plot(
        x,
        y,
        "o",
        color=COLORS[1],
        fillstyle="none",
        markersize=size,
        markeredgewidth=_MARKER_EDGE_WIDTH,
    )
    return markers


def phase_diagram(solver: SolverLike = "bp", n: int = 100, trials: int = 10) -> Plot:
    """Measure and plot a solver's rate of exact recovery on noiseless Gaussian problems.

    Parameters
    ----------
    solver : str, Solver or callable, default "bp"
        Any solver that `cs_image.solve` accepts.
    n : int, default 100
        The number of unknowns.
    trials : int, default 10
        The number of random problems for each pair of m/n and k/m.

    Returns
    -------
    Plot
        The success rates, with the Donoho-Tanner phase transition of L1 minimization.
    """
    (rates,) = phase.success_rates([solver], Trials(trials), n)
    figure, axes = create_figure(size=(6.4, 4.8))
    mesh = axes.pcolormesh(
        phase.RATIOS, phase.DENSITIES, 100 * rates.T, cmap="Blues", vmin=0, vmax=100
    )
    _draw_donoho_tanner(axes, color=COLORS[4], linewidth=3.5, linestyle="-")
    set_legend(figure, axes.lines, [_DONOHO_TANNER_LABEL])
    axes.grid(visible=False)
    figure.colorbar(mesh, label=f"exact recoveries (% of {trials})")
    return for_a_hall(figure)


def transition_plot(transitions: Mapping[str, Mapping[float, float]]) -> Plot:
    """Plot empirical phase transitions beside the Donoho-Tanner curve of L1 minimization.

    Parameters
    ----------
    transitions : mapping
        For each label, the result of `transition`.

    Returns
    -------
    Plot
        The figure.
    """
    check_nonempty_mapping("transitions", transitions)
    figure, axes = create_figure(size=(FIGURE_WIDTH, 4.8))
    for index, density_by_ratio in enumerate(transitions.values()):
        # Hollow markers of different shapes remain visible where two solvers coincide.
        axes.plot(
            list(density_by_ratio),
            list(density_by_ratio.values()),
            linewidth=LINE_WIDTH,
            marker=_MARKERS[index % len(_MARKERS)],
            fillstyle="none",
            markersize=10,
            markeredgewidth=_MARKER_EDGE_WIDTH,
        )
    _draw_donoho_tanner(axes, color=TEXT_COLOR, linewidth=LINE_WIDTH, linestyle="--")
    axes.set_ylim(-0.03, 1)
    set_legend(figure, axes.lines, [*map(escape_mathtext, transitions), _DONOHO_TANNER_LABEL])
    return for_a_hall(figure)


def _draw_donoho_tanner(axes: Axes, *, color: str, linewidth: float, linestyle: str) -> None:
    ratios = np.linspace(0.05, 0.95, 100)
    densities = phase.donoho_tanner(ratios)
    axes.plot(ratios, densities, color=color, linewidth=linewidth, linestyle=linestyle)
    axes.set(xlabel="measurements per unknown, m/n", ylabel="nonzeros per measurement, k/m")


def race_plot(histories: Mapping[str, History]) -> Plot:
    """Plot the convergence of lasso solvers against iterations and against time.

    Parameters
    ----------
    histories : mapping
        For each label, the pairs (seconds, F/F* − 1) of all iterations, as `race` returns them.

    Returns
    -------
    Plot
        The figure.
    """
    figure = convergence_figure(histories, "(F − F*) / F*", size=(FIGURE_WIDTH, 4))
    for axes in figure.axes:
        for line in axes.lines:
            line.set_linewidth(LINE_WIDTH)
        axes.locator_params("x", nbins=4)
    return _restyle_report_figure(figure)


def fit_plot(result: Fit) -> Plot:
    """Plot the histograms and the fitted distributions of a fit, sized for a notebook.

    Parameters
    ----------
    result : Fit
        The result of `cs_image.fit`.

    Returns
    -------
    Plot
        The figure of the ``fit`` command, rearranged into two columns to make room for large text.
    """
    figure = fit_figure(result)
    row_count = len(figure.axes) // 2
    figure.set_size_inches(FIGURE_WIDTH, 1.8 + 2.6 * row_count)
    grid = figure.add_gridspec(max(row_count, 1), 2)
    # The report has titles only in its first row, and x labels only in its last.
    first_row = figure.axes[:_FIT_PANELS_PER_CHANNEL]
    last_row = figure.axes[-_FIT_PANELS_PER_CHANNEL:]
    for index, axes in enumerate(figure.axes):
        report_column = index % _FIT_PANELS_PER_CHANNEL
        axes.set_subplotspec(grid[index])
        if report_column < 2:
            axes.locator_params("x", nbins=3)
        axes.set_title(first_row[report_column].get_title())
        axes.set_xlabel(last_row[report_column].get_xlabel())
    return _restyle_report_figure(figure)


def _restyle_report_figure(figure: Figure) -> Plot:
    """Enlarge the text of a figure from `cs_image.reports`, and lay out its heading and legend."""
    for heading in figure.texts:
        heading.set_text(wrap_text(heading.get_text(), FIGURE_WIDTH))
    for legend in list(figure.legends):
        handles = [handle for handle in legend.legend_handles if handle is not None]
        set_legend(figure, handles, [text.get_text() for text in legend.get_texts()])
    return for_a_hall(figure)
