"""Plots that several experiments share."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cs_image._util.arrays import Array
from cs_image.reports.style import COLORS, create_figure

_PANEL_INCHES = 2.3
_TITLE_LINE_INCHES = 0.21


def draw_spikes(axes: Axes, x: Array, title: str, color: str = COLORS[0]) -> None:
    """Draw the nonzeros of `x` as a stem plot."""
    support = np.flatnonzero(x)
    axes.axhline(0, color=color, linewidth=0.6)
    axes.vlines(support, 0, x[support], color=color, linewidth=0.8)
    axes.set_xlim(0, x.size)
    axes.set_title(title, loc="left", fontsize=10)
    axes.grid(visible=False)


def plot_image_grid(images: Mapping[str, Array], row_count: int = 1) -> Figure:
    """Show `images`, clipped to [0, 1], with their keys as titles."""
    column_count = len(images) // row_count
    title_line_count = 1 + max(title.count("\n") for title in images)
    row_height = _PANEL_INCHES + _TITLE_LINE_INCHES * title_line_count
    size = (_PANEL_INCHES * column_count, row_height * row_count)
    figure, _ = create_figure(row_count, column_count, size=size)
    for axes, (title, image) in zip(figure.axes, images.items(), strict=True):
        axes.imshow(np.clip(image, 0, 1), cmap="gray", vmin=0, vmax=1, interpolation="none")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return figure
