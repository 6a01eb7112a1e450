"""Create and save Matplotlib figures in the shared style, without changing global settings."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cs_image.errors import check_choice
from cs_image.files.output import StrPath, atomic_write
from cs_image.reports.text import MUTED_COLOR, TEXT_COLOR, replace_unprintable

# The colorblind-safe palette of Okabe and Ito, followed by three colors of Paul Tol's.
COLORS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
)
GRID_COLOR = "#d5d9e0"
"""The color of grid lines and filled areas."""
DPI = 130
_VECTOR_DPI = 300  # The resolution of raster images inside a vector figure.
_VECTOR_RC_PARAMS: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType. Publishers reject the default, Type 3.
    "pdf.use14corefonts": False,
    "svg.fonttype": "none",  # Keep text as text.
    "svg.hashsalt": "csimage",  # Without a salt, the element IDs are random.
}
# The metadata entry of each vector format that would make the output depend on the date.
_DATE_METADATA_KEYS = {"pdf": "CreationDate", "svg": "Date"}

type AxisSharing = bool | Literal["none", "all", "row", "col"]


def create_figure(
    row_count: int = 1,
    column_count: int = 1,
    *,
    size: tuple[float, float] | None = None,
    sharex: AxisSharing = False,
    sharey: AxisSharing = False,
    squeeze: bool = True,
    **subplot_options: Any,
) -> tuple[Figure, Any]:
    """Create a figure with a grid of styled axes, like `matplotlib.pyplot.subplots`.

    Parameters
    ----------
    row_count, column_count : int, default 1
        The shape of the grid.
    size : tuple of float, optional
        The width and height in inches. By default they follow from the shape of the grid.
    sharex, sharey, squeeze, **subplot_options
        Passed to `matplotlib.figure.Figure.subplots`.

    Returns
    -------
    figure : matplotlib.figure.Figure
        A figure with constrained layout that is not registered with pyplot.
    axes : matplotlib.axes.Axes or ndarray of Axes
    """
    size = size or (1.6 + 4.4 * column_count, 0.8 + 3.2 * row_count)
    figure = Figure(figsize=size, dpi=DPI, layout="constrained", facecolor="white")
    grid = figure.subplots(
        row_count, column_count, sharex=sharex, sharey=sharey, squeeze=squeeze, **subplot_options
    )
    for axes in figure.axes:
        style_axes(axes)
    return figure, grid


def style_axes(axes: Axes) -> None:
    """Apply the shared style to axes that `create_figure` did not create."""
    axes.set_prop_cycle(color=COLORS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(MUTED_COLOR)
    axes.tick_params(which="both", color=MUTED_COLOR, labelcolor=TEXT_COLOR, labelsize=9)
    axes.grid(color=GRID_COLOR, linewidth=0.5)
    axes.set_axisbelow(True)


def escape_mathtext(text: object) -> str:
    """Escape user-provided text, such as a file name, so that Matplotlib draws it literally."""
    return replace_unprintable(text).replace("$", r"\$")


def save_figure(figure: Figure, path: StrPath) -> None:
    """Write a figure atomically, replacing any file at `path`.

    In PDF and SVG, text remains text, its TrueType fonts are embedded, and the output is
    reproducible byte for byte.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to save.
    path : str or path-like
        Its suffix selects the format. Without a suffix, the format is PNG.

    Raises
    ------
    InputError
        If Matplotlib does not support the format.
    """
    figure_format = Path(path).suffix[1:].lower() or "png"
    with atomic_write(path) as file:
        file.write(encode_figure(figure, figure_format))


def encode_png(figure: Figure) -> bytes:
    """Return the contents of the figure's PNG file."""
    return encode_figure(figure, "png")


def encode_figure(figure: Figure, figure_format: str) -> bytes:
    """Return the contents of the file that `save_figure` writes for a format such as "pdf"."""
    check_choice("figure format", figure_format, figure.canvas.get_supported_filetypes())
    buffer = BytesIO()
    with warnings.catch_warnings():
        # A character of a file name that the font lacks is drawn as a box, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if figure_format in _DATE_METADATA_KEYS:
            metadata = {_DATE_METADATA_KEYS[figure_format]: None}
            with rc_context(_VECTOR_RC_PARAMS):
                figure.savefig(buffer, format=figure_format, dpi=_VECTOR_DPI, metadata=metadata)
        else:
            figure.savefig(buffer, format=figure_format, dpi=DPI)
    if figure_format == "svg":
        from cs_image.reports.svg_fonts import embed_fonts

        return embed_fonts(buffer.getvalue())
    return buffer.getvalue()
