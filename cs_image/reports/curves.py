"""Plot the mean PSNR of a comparison against the sampling ratio, the noise level and the time."""

import math
from collections.abc import Sequence
from operator import attrgetter
from textwrap import fill
from typing import Literal, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.typing import LineStyleType

from cs_image.reports.style import COLORS, create_figure, escape_mathtext
from cs_image.reports.text import MUTED_COLOR

_MARKERS = "osD^vP<>X*"
_LINE_STYLES: tuple[LineStyleType, ...] = (
    "-",
    "--",
    ":",
    "-.",
    (0, (6, 1, 1, 1, 1, 1)),
    (0, (8, 3)),
)
_MULTI_PANEL_WIDTH = 6.5  # Inches: the text width of a page.
_SINGLE_PANEL_WIDTH = 5.0  # Inches: still legible on a phone.
_CHARACTERS_PER_INCH = 13
_LEGEND_HANDLE_WIDTH = 9  # In characters, with its padding.
_TIME_AXIS_MARGIN = 1.7  # The factor by which the logarithmic axis extends past the data.


class CurvePoint(NamedTuple):
    """The mean scores of one method in one setting.

    A point whose `psnr_db` is None is not drawn, but it still reserves its solver's color.
    """

    solver: str
    operator: str
    ratio_text: str
    noise_text: str
    noise: float
    measured_ratio: float | None
    seconds: float | None
    psnr_db: float | None
    psnr_spread_db: float | None


type _XField = Literal["measured_ratio", "noise", "seconds"]
type _CurveKey = tuple[str, str]  # The operator and the solver.


class _CurveStyle(NamedTuple):
    label: str
    color: str
    marker: str
    line_style: LineStyleType


class _Panel(NamedTuple):
    axes: Axes
    points: list[CurvePoint]


def plot_psnr_vs_ratio(points: Sequence[CurvePoint], caption: str) -> Figure:
    """Plot PSNR against the sampling ratio, with one panel per noise level."""
    figure, panels = _plot_curves(points, "measured_ratio", "Measurements per pixel", caption)
    panels[0].axes.set_xlim(left=0)
    return figure


def plot_psnr_vs_noise(points: Sequence[CurvePoint], caption: str) -> Figure:
    """Plot PSNR against the noise level, with one panel per sampling ratio."""
    figure, _ = _plot_curves(points, "noise", "Noise level (white is 1)", caption)
    return figure


def plot_psnr_vs_time(points: Sequence[CurvePoint], caption: str) -> Figure:
    """Plot PSNR against the run time, with one panel per noise level."""
    caption += "; each point is labelled with its ratio"
    figure, panels = _plot_curves(points, "seconds", "Mean seconds per solve", caption)
    times = []
    for panel in panels:
        panel_times = _get_field(panel.points, "seconds")
        positions = zip(panel_times, _get_field(panel.points, "psnr_db"), strict=True)
        for point, position in zip(panel.points, positions, strict=True):
            panel.axes.annotate(
                point.ratio_text,
                position,
                xytext=(6, -3),
                textcoords="offset points",
                fontsize=8,
                color=MUTED_COLOR,
            )
        times += panel_times
    if times:
        # The other panels share this axis.
        _configure_time_axis(panels[0].axes, times, panel_count=len(panels))
    return figure


def _get_field(points: Sequence[CurvePoint], field: str) -> list[float]:
    """Return one field of points that have a PSNR, and therefore a ratio and a time too."""
    return [getattr(point, field) for point in points]


def _configure_time_axis(axes: Axes, times: list[float], *, panel_count: int) -> None:
    axes.set(xscale="log", xlim=(min(times) / _TIME_AXIS_MARGIN, max(times) * _TIME_AXIS_MARGIN))
    # Over a wider range of times, only the powers of ten have room for a label.
    max_time_ratio = 10 if panel_count > 1 else 300
    tick_multiples = (1, 2, 5) if max(times) < max_time_ratio * min(times) else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=tick_multiples))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _plot_curves(
    points: Sequence[CurvePoint], x_field: _XField, x_label: str, caption: str
) -> tuple[Figure, list[_Panel]]:
    points_by_title = _group_by_panel(points, x_field)
    has_multiple_panels = len(points_by_title) > 1
    styles = _assign_styles(points)
    width = _MULTI_PANEL_WIDTH if has_multiple_panels else _SINGLE_PANEL_WIDTH
    line_length = int(width * _CHARACTERS_PER_INCH)
    legend_entry_length = max(len(style.label) for style in styles.values()) + _LEGEND_HANDLE_WIDTH
    legend_column_count = max(min(line_length // legend_entry_length, len(styles)), 1)
    figure, all_axes = _create_panels(
        len(points_by_title),
        width=width,
        legend_row_count=math.ceil(len(styles) / legend_column_count),
        x_label=x_label,
    )

    panels = []
    lines: dict[_CurveKey, Line2D] = {}
    for (title, panel_points), axes in zip(points_by_title.items(), all_axes, strict=True):
        panel = _Panel(axes, panel_points)
        lines |= _draw_panel(panel, styles, x_field)
        if has_multiple_panels:
            axes.set_title(title.capitalize(), loc="left", fontsize=9)
        panels.append(panel)

    figure.suptitle(fill(escape_mathtext(caption), line_length), fontsize=10)
    if lines:
        _add_legend(figure, [lines[key] for key in styles if key in lines], legend_column_count)
    return figure, panels


def _group_by_panel(points: Sequence[CurvePoint], x_field: _XField) -> dict[str, list[CurvePoint]]:
    """Return the points with a PSNR by panel title, in the order in which lines connect them."""
    is_noise_axis = x_field == "noise"
    points_by_title: dict[str, list[CurvePoint]] = {}
    for point in points:
        title = f"ratio {point.ratio_text}" if is_noise_axis else point.noise_text
        panel_points = points_by_title.setdefault(title, [])
        if point.psnr_db is not None:
            panel_points.append(point)
    for panel_points in points_by_title.values():
        panel_points.sort(key=attrgetter("noise" if is_noise_axis else "measured_ratio"))
    return points_by_title


def _assign_styles(points: Sequence[CurvePoint]) -> dict[_CurveKey, _CurveStyle]:
    """Assign a color and a marker to each solver, and a line style to each operator.

    With a single solver, the operators get the colors and markers too.
    """
    solvers = list(dict.fromkeys(point.solver for point in points))
    operators = list(dict.fromkeys(point.operator for point in points))
    styles = {}
    for operator_index, operator in enumerate(operators):
        for solver_index, solver in enumerate(solvers):
            if len(operators) == 1:
                label = solver
            elif len(solvers) == 1:
                label = operator or solver
            else:
                label = f"{solver}, {operator}"
            color_index = solver_index if len(solvers) > 1 else operator_index
            styles[operator, solver] = _CurveStyle(
                label=escape_mathtext(label),
                color=COLORS[color_index % len(COLORS)],
                marker=_MARKERS[color_index % len(_MARKERS)],
                line_style=_LINE_STYLES[operator_index % len(_LINE_STYLES)],
            )
    return styles


def _create_panels(
    panel_count: int, *, width: float, legend_row_count: int, x_label: str
) -> tuple[Figure, list[Axes]]:
    column_count = 2 if panel_count == 4 else min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    panel_height = 2.6 if panel_count == 1 else 2.3
    height = 0.9 + row_count * panel_height + 0.2 * legend_row_count
    figure, grid = create_figure(
        row_count, column_count, size=(width, height), sharex=True, sharey=True, squeeze=False
    )
    for axes in grid[:, 0]:
        axes.set_ylabel("Mean PSNR (dB)", fontsize=9)
    all_axes = list(grid.flat)
    for axes in all_axes[panel_count:]:
        axes.remove()
    for axes in all_axes[panel_count - column_count : panel_count]:  # The lowest of each column.
        axes.set_xlabel(x_label, fontsize=9)
        axes.tick_params(labelbottom=True)
    return figure, all_axes[:panel_count]


def _draw_panel(
    panel: _Panel, styles: dict[_CurveKey, _CurveStyle], x_field: _XField
) -> dict[_CurveKey, Line2D]:
    axes = panel.axes
    lines = {}
    for key, style in styles.items():
        curve = [point for point in panel.points if (point.operator, point.solver) == key]
        if not curve:
            continue
        x = _get_field(curve, x_field)
        y = _get_field(curve, "psnr_db")
        (lines[key],) = axes.plot(
            x,
            y,
            markersize=5,
            label=style.label,
            color=style.color,
            marker=style.marker,
            linestyle=style.line_style,
        )
        if curve[0].psnr_spread_db is not None:
            axes.errorbar(x, y, _get_field(curve, "psnr_spread_db"), fmt="none", color=style.color)
    if not panel.points:
        message = "No method finished on every picture"
        axes.text(0.5, 0.5, message, transform=axes.transAxes, ha="center", color=MUTED_COLOR)
    return lines


def _add_legend(figure: Figure, lines: Sequence[Line2D], column_count: int) -> None:
    # Matplotlib before 3.10 drops a label that starts with "_", so the labels are set afterwards.
    legend = figure.legend(
        lines,
        [" "] * len(lines),
        loc="outside lower center",
        frameon=False,
        fontsize=9,
        handlelength=3,
        ncols=column_count,
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set_text(line.get_label())
