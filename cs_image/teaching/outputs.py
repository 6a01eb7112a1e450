"""The objects that a notebook cell displays: a plot, a table, or a plot controlled by a slider."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from PIL import Image

from cs_image.errors import InputError, check_extra
from cs_image.files.output import StrPath
from cs_image.reports.style import encode_png, save_figure
from cs_image.reports.table import TextTable

if TYPE_CHECKING:
    import ipywidgets


@dataclass(frozen=True, repr=False)
class Plot:
    """A Matplotlib figure that a notebook can display without pyplot.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to display.
    """

    figure: Figure

    def save(self, path: StrPath) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path : str or path-like
            The file to write. Its suffix, such as .png, .pdf or .svg, selects the format.
        """
        save_figure(self.figure, path)

    def _repr_png_(self) -> bytes:
        # Matplotlib always writes RGBA, which would double the size of a notebook.
        image = Image.open(BytesIO(encode_png(self.figure))).convert("RGB")
        grayscale = image.convert("L")
        if grayscale.convert("RGB") == image:
            image = grayscale
        elif not any(axes.images for axes in self.figure.axes):
            # A palette suffices for lines and text, and takes less than half the space.
            image = image.quantize(method=Image.Quantize.MAXCOVERAGE)
        buffer = BytesIO()
        image.save(buffer, "PNG")
        return buffer.getvalue()

    def __repr__(self) -> str:
        return "<Plot>"


@dataclass(frozen=True, repr=False)
class Table:
    """A table that a notebook displays as HTML, and a console as text.

    Parameters
    ----------
    rows : mapping
        Maps the label of each row to a mapping from column labels to values. Missing values are
        left blank.
    corner : str, default ""
        The text of the top left cell.
    form : str, default ".1f"
        The format specification for floats.
    """

    rows: Mapping[Any, Mapping[Any, object]]
    corner: str = ""
    form: str = ".1f"

    def _format_cell(self, value: object) -> str:
        return format(value, self.form if isinstance(value, float) else "")

    def _to_text_table(self) -> TextTable:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        header = [self.corner, *map(str, columns)]
        rows = [
            [str(label), *(self._format_cell(row.get(column, "")) for column in columns)]
            for label, row in self.rows.items()
        ]
        return TextTable("", header, rows, label_column_count=0)

    def _repr_html_(self) -> str:
        html = self._to_text_table().to_html()
        return html.replace("<table", '<table style="font-size: 1.25em"', count=1)

    def __repr__(self) -> str:
        return "\n".join(self._to_text_table().to_lines())


@dataclass(frozen=True)
class Slider:
    """An interactive plot, as returned by `slider`.

    With a running kernel a notebook displays the widgets, and otherwise a static image of the plot.

    Attributes
    ----------
    control : ipywidgets.SelectionSlider
        The slider.
    image : ipywidgets.Image
        The current plot, as a PNG.
    container : ipywidgets.VBox
        The widget that holds both.
    """

    control: ipywidgets.SelectionSlider
    image: ipywidgets.Image
    container: ipywidgets.VBox

    def _repr_mimebundle_(self, **kwargs: object) -> dict[str, object]:
        fallback = {"image/png": bytes(self.image.value), "text/plain": "<Plot with a slider>"}
        return self.container._repr_mimebundle_(**kwargs) | fallback


def slider[T: Hashable](
    draw: Callable[[T], Plot], label: str, values: Iterable[T], *, start: T
) -> Slider:
    """Display a plot that is redrawn whenever a slider selects another value.

    Parameters
    ----------
    draw : callable
        Takes one of `values` and returns a `Plot`. It is called at most once for each value.
    label : str
        The text beside the slider.
    values : iterable
        The hashable values that the slider can select.
    start
        The value that is selected at first. It must be one of `values`.

    Returns
    -------
    Slider
        The object to display.
    """
    check_extra("ipywidgets", "notebooks")
    import ipywidgets

    values = list(values)
    if start not in values:
        raise InputError(f"start is {start!r}, which is not in values; give one of those values")

    @cache
    def render_png(value: T) -> bytes:
        return draw(value)._repr_png_()

    control = ipywidgets.SelectionSlider(
        options=[(_format_slider_value(value), value) for value in values],
        value=start,
        description=label,
        style={"description_width": "initial"},
        layout={"width": "36em", "max_width": "95%"},
    )
    image = ipywidgets.Image(value=render_png(start), layout={"align_self": "flex-start"})
    # An exception in a widget's callback would otherwise be invisible, and leave a stale image.
    error_output = ipywidgets.Output()

    @error_output.capture(clear_output=True)
    def update_image(change: Mapping[str, T]) -> None:
        image.value = render_png(change["new"])

    control.observe(update_image, "value")
    return Slider(control, image, ipywidgets.VBox([control, error_output, image]))


def _format_slider_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
