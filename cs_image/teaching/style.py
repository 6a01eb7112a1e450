"""The figure style of the notebooks, with text large enough for projection in a lecture hall."""

import math
import textwrap
from collections.abc import Iterable
from itertools import chain

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from cs_image.reports.style import escape_mathtext
from cs_image.teaching.outputs import Plot

FIGURE_WIDTH = 7.6
"""In inches. At the shared DPI this is about the width of a notebook cell."""
LINE_WIDTH = 2.4
"""In points."""

# In points. When a figure fills a slide 13.3 inches wide, these appear as 24 and 21 points.
_LABEL_FONT_SIZE = 14
_TICK_FONT_SIZE = 12
_CHARACTERS_PER_INCH = 9  # At the label font size.
_MAX_LEGEND_WIDTH = 0.98  # As a fraction of the figure's width.


def wrap_text(text: str, max_width: float) -> str:
    """Wrap plain `text` to lines of at most about `max_width` inches, and escape its mathtext."""
    max_length = max(int(max_width * _CHARACTERS_PER_INCH), 1)
    paragraphs = (textwrap.wrap(paragraph, max_length) for paragraph in str(text).splitlines())
    return "\n".join(escape_mathtext(line) for line in chain.from_iterable(paragraphs))


def set_legend(figure: Figure, handles: Iterable[Artist], labels: Iterable[str]) -> None:
    """Replace the figure's legend by one below the axes, with as few rows as fit its width."""
    handles = list(handles)
    labels = list(labels)
    for row_count in range(1, len(labels) + 1):
        figure.legends.clear()
        legend = figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=math.ceil(len(labels) / row_count),
            frameon=False,
            fontsize=_LABEL_FONT_SIZE,
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
        )
        for line in legend.get_lines():
            line.set_linewidth(max(line.get_linewidth(), LINE_WIDTH))
        if legend.get_window_extent().width < _MAX_LEGEND_WIDTH * figure.bbox.width:
            return


def for_a_hall(figure: Figure) -> Plot:
    """Enlarge all text in a figure, so that it is legible when projected in a lecture hall.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        Any figure. It is modified in place.

    Returns
    -------
    Plot
        The same figure, ready for display in a notebook.
    """
    for axes in figure.axes:
        axes.tick_params(which="both", labelsize=_TICK_FONT_SIZE)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(_LABEL_FONT_SIZE)
            axis.get_offset_text().set_fontsize(_TICK_FONT_SIZE)
    for parent in (figure, *figure.axes):
        for child in parent.get_children():
            if isinstance(child, Text | Legend):
                for text in child.findobj(Text):
                    text.set_fontsize(_LABEL_FONT_SIZE)
    return Plot(figure)
