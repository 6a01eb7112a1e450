"""A table of formatted cells, which renders as Markdown, HTML or aligned text."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

_COLUMN_SEPARATOR = "   "
_UINT16_MAX = 65535


class TextTable(NamedTuple):
    """A table of strings. Only HTML and LaTeX show `spans`, `sections` and `bold`.

    Attributes
    ----------
    caption : str
        The text above the table, or "".
    header : sequence of str
        The column titles.
    rows : sequence of sequence of str
        The cells.
    label_column_count : int
        The number of leading columns that are left-aligned. The others hold numbers.
    spans : sequence of (str, int)
        The title and the column count of each group of numeric columns.
    sections : mapping of int to str, optional
        Section titles, by the index of the row that they precede.
    bold : collection of (int, int)
        The (row, column) of each emphasized cell.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1
    spans: Sequence[tuple[str, int]] = ()
    sections: Mapping[int, str] | None = None
    bold: Collection[tuple[int, int]] = ()

    def to_markdown(self) -> str:
        """Return the caption and a pipe table."""
        rule = [
            "---" if column < self.label_column_count else "--:"
            for column in range(len(self.header))
        ]
        lines = (f"| {' | '.join(row)} |" for row in (self.header, rule, *self.rows))
        return f"{self.caption}\n\n".lstrip() + "\n".join(lines)

    def to_html(self) -> str:
        """Return a ``<table>`` element, without the caption."""
        # Imported here, because console tables must not pay for importing Matplotlib.
        from cs_image.reports.page import render_template

        return render_template("table.html.jinja", table=self)

    def to_lines(self) -> list[str]:
        """Return lines with aligned columns and a rule under the header, without the caption."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * width for width in widths]
        return [self._align_cells(row, widths) for row in (self.header, rule, *self.rows)]

    def _align_cells(self, cells: Sequence[str], widths: Sequence[int]) -> str:
        padded_cells = [
            cell.ljust(width) if column < self.label_column_count else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return _COLUMN_SEPARATOR.join(padded_cells).rstrip()


def format_peak(peak: float) -> str:
    """Format a peak as ``--peak`` accepts it: as "N/65535" if it is a 16-bit level below 1."""
    level = peak * _UINT16_MAX
    is_integer_level = level > 1e-3 and abs(level - round(level)) < 1e-3
    if peak < 1 and is_integer_level:
        return f"{level:.0f}/{_UINT16_MAX}"
    return f"{peak:.7g}"
