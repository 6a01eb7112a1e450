"""The diagnostic plot of a camera's readings against time, with the detected faults."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cs_image._util.arrays import Array, view_as_real
from cs_image.instruments.camera.faults.report import Fault, FaultReport
from cs_image.reports.style import COLORS, create_figure, escape_mathtext
from cs_image.reports.text import MUTED_COLOR, TEXT_COLOR

_FAULT_MARKERS = "ox^+vsD"  # One per member of `Fault`.
_MAX_ANNOTATION_COUNT = 12  # With more rejected readings, none is annotated.
_ZOOM_TAIL_FRACTION = 0.04  # The lower panel cuts off this fraction of the readings at each end.
_MARGIN_FRACTION = 0.1  # Of a panel's vertical range.


def plot_diagnostics(report: FaultReport, title: str = "") -> Figure:
    """Plot all valid readings in the upper panel, and those near the baseline in the lower one.

    A rejected reading outside a panel's range is drawn on its edge.
    """
    signal = view_as_real(report.readings.values).mean(axis=1)
    line_numbers = np.array(report.get_line_numbers(range(signal.size)))
    figure, (overview, zoomed) = create_figure(2, size=(10, 5.6), sharex=True)
    _draw_panel(overview, report, line_numbers, signal, tail_fraction=0)
    _draw_panel(zoomed, report, line_numbers, signal, tail_fraction=_ZOOM_TAIL_FRACTION)
    overview.set_ylabel("reading")
    zoomed.set_ylabel("near the level")
    zoomed.set_xlabel("line of the file" if report.readings.line_numbers else "reading")

    if len(report.rejections) <= _MAX_ANNOTATION_COUNT:
        for index in report.rejected_indices:
            y = np.clip(np.nan_to_num(signal[index], nan=-np.inf), *overview.get_ylim())
            overview.annotate(
                str(line_numbers[index]),
                xy=(line_numbers[index], y),
                xytext=(5, 4),
                textcoords="offset points",
                fontsize=8,
            )

    handles, labels = overview.get_legend_handles_labels()
    handle_by_label = dict(zip(labels, handles, strict=True))  # Removes duplicate labels.
    figure.legend(
        handle_by_label.values(),
        handle_by_label,
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    if title:
        figure.suptitle(escape_mathtext(title))
    return figure


def _draw_panel(
    axes: Axes, report: FaultReport, line_numbers: Array, signal: Array, *, tail_fraction: float
) -> None:
    is_valid = ~np.isin(np.arange(signal.size), report.rejected_indices)
    low, high = np.nanquantile(signal[is_valid], [tail_fraction, 1 - tail_fraction])
    margin = _MARGIN_FRACTION * (high - low) or 1
    y_min = low - margin
    y_max = high + margin
    axes.plot(
        line_numbers[is_valid], signal[is_valid], ".", ms=2.5, color=MUTED_COLOR, label="readings"
    )
    if report.baseline is not None:
        axes.plot(
            line_numbers[report.baseline.reading_indices],
            report.baseline.values,
            color=COLORS[0],
            lw=2,
            label=f"level, with {report.drift:.1%} of drift" if report.drift else "level",
        )
    for fault, marker, color in zip(Fault, _FAULT_MARKERS, COLORS[1:], strict=False):
        indices = report.get_fault_indices(fault)
        if indices:
            axes.plot(
                line_numbers[indices],
                np.nan_to_num(signal[indices], nan=y_min).clip(y_min, y_max),
                marker,
                label=f"{fault} ({len(indices)})",
                color=color,
                mfc="none",
                mew=1.5,
                clip_on=False,
            )
    for gap in report.gaps:
        axes.axvline(
            line_numbers[gap.reading_index], color=TEXT_COLOR, ls="--", lw=1, label="a lost reading"
        )
    axes.set_ylim(y_min, y_max)
