"""Plot the histogram of wavelet coefficients with the fitted distributions."""

from itertools import groupby
from textwrap import fill
from typing import Literal, NotRequired, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cs_image._util.arrays import Array
from cs_image.fitting.fit import ChannelFit, FamilyComparison, Fit
from cs_image.fitting.histogram import Histogram
from cs_image.reports.style import COLORS, GRID_COLOR, create_figure, escape_mathtext
from cs_image.reports.text import MUTED_COLOR, TEXT_COLOR


class _LineStyle(TypedDict):
    color: str
    linewidth: float
    linestyle: NotRequired[str]
    zorder: NotRequired[int]


# The meridian and the Laplacian are emphasized.
_LINE_STYLES: dict[str, _LineStyle] = {
    "meridian": {"color": COLORS[0], "linewidth": 2.0, "zorder": 4},
    "laplacian": {"color": COLORS[1], "linewidth": 2.0, "zorder": 4},
    "cauchy": {"color": COLORS[3], "linewidth": 1.1, "linestyle": ":"},
    "generalized-cauchy": {"color": COLORS[4], "linewidth": 1.1, "linestyle": "-."},
    "generalized-gaussian": {"color": COLORS[2], "linewidth": 1.3, "linestyle": "--"},
}
_DATA_COLOR = "#a9b0bc"
_COLUMN_TITLES = ("Pooled: centre", "Pooled: log density", "Pooled: tails", "Who fits better")
_MAX_ROW_COUNT = 4
_BAR_COUNT = 40  # On each side of zero.
# The fraction of the magnitudes that each density panel covers.
_LINEAR_PANEL_QUANTILE = 0.85
_LOG_PANEL_QUANTILE = 0.998
# Lengths in characters, chosen so that the text still fits when a notebook narrows the figure.
_MAX_NAME_LENGTH = 48
_TITLE_LINE_LENGTH = 105
_EXPLANATION_LINE_LENGTH = 125
_TO_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def fit_figure(result: Fit, title: str = "") -> Figure:
    """Plot the result of `fit`, with one row of panels per channel.

    The panels show the pooled density on a linear and on a logarithmic axis, the pooled tail
    probability, and the meridian's advantage in each subband. At most four evenly spaced channels
    are drawn.

    Parameters
    ----------
    result : Fit
        The result of `cs_image.fit`.
    title : str, optional
        A line above the summary, such as the name of the image.

    Returns
    -------
    matplotlib.figure.Figure
        If the image has no detail, it contains only the title and the summary.
    """
    channels = [channel for channel in result.channels if channel.fits]
    row_count = min(len(channels), _MAX_ROW_COUNT)
    figure, grid = create_figure(
        max(row_count, 1), len(_COLUMN_TITLES), size=(12.5, 2.2 + 2.5 * row_count), squeeze=False
    )
    figure.suptitle(_format_title(title, result.summary), color=TEXT_COLOR)
    if not channels:
        for axes in figure.axes:
            axes.remove()
        return figure

    for position, row in zip(np.linspace(0, len(channels) - 1, row_count), grid, strict=True):
        channel = channels[round(position)]
        linear_axes, log_axes, tail_axes, advantage_axes = row
        _draw_density(linear_axes, channel, quantile=_LINEAR_PANEL_QUANTILE, is_logarithmic=False)
        _draw_density(log_axes, channel, quantile=_LOG_PANEL_QUANTILE, is_logarithmic=True)
        _draw_tails(tail_axes, channel)
        _draw_advantages(advantage_axes, channel)
        linear_axes.set_ylabel(f"{channel.name}: density" if len(channels) > 1 else "density")
        log_axes.set_ylabel("density")
        tail_axes.set_ylabel("share that is larger")

    coefficient_label = f"{result.wavelet} detail coefficient"
    x_labels = (coefficient_label, coefficient_label, "magnitude", "subbands, by level")
    for axes, column_title in zip(grid[0], _COLUMN_TITLES, strict=True):
        axes.set_title(column_title, fontsize=10, color=MUTED_COLOR)
    for axes, x_label in zip(grid[-1], x_labels, strict=True):
        axes.set_xlabel(x_label)
    handles, labels = grid[0, 2].get_legend_handles_labels()  # The tail panel has the labels.
    figure.legend(
        handles,
        labels,
        title=fill(result.explanation, _EXPLANATION_LINE_LENGTH),
        loc="outside lower center",
        ncols=len(labels),
        columnspacing=1.2,
        frameon=False,
    )
    return figure


def _format_title(name: str, summary: str) -> str:
    if len(name) > _MAX_NAME_LENGTH:
        name = f"{name[: _MAX_NAME_LENGTH - 1]}…"
    sentences = summary.replace(". ", ".\n").split("\n")
    lines = [escape_mathtext(name), *(fill(sentence, _TITLE_LINE_LENGTH) for sentence in sentences)]
    return "\n".join(lines).strip()


def _compute_magnitude_quantile(histogram: Histogram, quantile: float) -> float:
    """Return a quantile of the observed magnitudes."""
    magnitudes, counts = histogram.fold_signs()
    return float(magnitudes[np.searchsorted(np.cumsum(counts), quantile * counts.sum())])


def _select_bar_width(histogram: Histogram, x_max: float) -> float:
    """Return a bar width, which is a multiple of the lattice spacing if the values have one.

    The Haar coefficients of an integer image lie on a lattice, which other widths would alias.
    """
    width = x_max / _BAR_COUNT
    magnitudes, counts = histogram.fold_signs()
    modal_magnitude = magnitudes[counts.argmax()]
    is_lattice = counts.max() > 0.05 * histogram.count and not histogram.censored_count
    if is_lattice and modal_magnitude < x_max / 4:
        return modal_magnitude * np.ceil(width / modal_magnitude)
    return width


def _draw_density(
    axes: Axes, comparison: FamilyComparison, *, quantile: float, is_logarithmic: bool
) -> None:
    histogram = comparison.histogram
    x_max = 1.05 * _compute_magnitude_quantile(histogram, quantile)
    bar_width = _select_bar_width(histogram, x_max)
    inner_edge = histogram.threshold if histogram.censored_count else bar_width / 2
    positive_edges = np.arange(inner_edge, x_max + bar_width, bar_width)
    edges = np.concatenate([-positive_edges[::-1], positive_edges])
    density: Array = np.diff(np.interp(edges, *histogram.compute_cdf())) / np.diff(edges)
    if histogram.censored_count:  # Replace the central bar by hatching.
        density[len(positive_edges) - 1] = 0
        axes.axvspan(-inner_edge, inner_edge, facecolor="none", edgecolor=GRID_COLOR, hatch="////")
    axes.stairs(
        density, edges, fill=True, facecolor=GRID_COLOR, edgecolor=_DATA_COLOR, linewidth=0.6
    )

    x = np.linspace(-x_max, x_max, 601)
    for key, family_fit in comparison.fits.items():
        log_density = np.maximum(family_fit.distribution.logpdf(x), -200)  # Avoid underflow.
        axes.plot(x, np.exp(log_density), **_LINE_STYLES[key])
    axes.set_xlim(-x_max, x_max)
    axes.xaxis.set_major_locator(MaxNLocator(5, symmetric=True))
    if is_logarithmic:
        is_occupied = density * bar_width * histogram.count > 0.5
        axes.set_ylim(density[is_occupied].min() / 3, density.max() * 5)
        _set_log_scale(axes, "y")
    else:
        axes.set_ylim(0, density.max() * 1.35)


def _draw_tails(axes: Axes, comparison: FamilyComparison) -> None:
    histogram = comparison.histogram
    magnitudes, counts = histogram.fold_signs()
    empirical_tail = np.cumsum(counts[::-1])[::-1] / histogram.count
    axes.plot(magnitudes, empirical_tail, color=_DATA_COLOR, linewidth=5, label="coefficients")
    x = np.geomspace(_compute_magnitude_quantile(histogram, 0.1) / 1.5, magnitudes[-1] * 2, 200)
    for key, family_fit in comparison.fits.items():
        tail = np.maximum(family_fit.distribution.compute_tail_probability(x), 1e-30)
        axes.plot(x, tail, label=family_fit.family.label, **_LINE_STYLES[key])
    axes.set(xlim=(x[0], x[-1]), ylim=(empirical_tail[-1] / 3, 1.5))
    _set_log_scale(axes, "x")
    _set_log_scale(axes, "y")


def _draw_advantages(axes: Axes, channel: ChannelFit) -> None:
    """Draw a bar for the pooled fit and for each subband, in the color of the better family."""
    bars: dict[float, FamilyComparison] = {0: channel}
    tick_labels = {0.0: "pooled"}
    x = 1 + len(channel.subbands) / 6
    # A subband's name has the form "level 2 diagonal".
    for level, group in groupby(channel.subbands, lambda subband: subband.name.split()[1]):
        subbands = list(group)
        bars |= {x + index: subband for index, subband in enumerate(subbands) if subband.fits}
        tick_labels[x + (len(subbands) - 1) / 2] = level
        x += len(subbands) + 0.7
    axes.bar(
        list(bars),
        [comparison.advantage or 0 for comparison in bars.values()],
        color=[_LINE_STYLES[str(comparison.best)]["color"] for comparison in bars.values()],
    )
    axes.axhline(0, color=MUTED_COLOR, linewidth=0.8)
    axes.set_xticks(list(tick_labels), list(tick_labels.values()))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.set_ylabel("meridian's gain (nats)")
    axes.grid(axis="x", visible=False)


def _set_log_scale(axes: Axes, axis_name: Literal["x", "y"]) -> None:
    """Use a log scale without mathtext or minor ticks, which halves the drawing time."""
    if axis_name == "x":
        axes.set_xscale("log")
    else:
        axes.set_yscale("log")
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(numticks=8))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_format_power_of_ten)


def _format_power_of_ten(value: float, _position: float) -> str:
    exponent = round(np.log10(value))
    return "10" + str(exponent).translate(_TO_SUPERSCRIPT)
