"""The result of a reproduction: a figure, and tables of published against measured values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, SupportsFloat
from urllib.parse import quote

from matplotlib.figure import Figure

from cs_image.files.output import StrPath, atomic_write
from cs_image.reports.style import save_figure
from cs_image.reports.table import TextTable


@dataclass(frozen=True)
class Report:
    """The result of `reproduce`.

    Attributes
    ----------
    title : str
        The name of the experiment.
    figure : matplotlib.figure.Figure
        The experiment's figure.
    tables : sequence of TextTable
        The published and the measured values.
    """

    title: str
    figure: Figure
    tables: Sequence[TextTable]

    def markdown(self) -> str:
        """Return the title and the tables as Markdown."""
        return "\n\n".join([f"# {self.title}", *(table.to_markdown() for table in self.tables)])

    def save(self, figure: StrPath, text: StrPath) -> None:
        """Write the figure, and the tables with a link to it.

        Parameters
        ----------
        figure : str or path
            The path of the figure, ending in .png, .pdf or .svg.
        text : str or path
            The path of the Markdown file, in the same directory.
        """
        save_figure(self.figure, figure)
        link = f"[{self.title}]({quote(Path(figure).name)})"
        if Path(figure).suffix.lower() != ".pdf":  # Markdown cannot embed a PDF.
            link = f"!{link}"
        with atomic_write(text) as file:
            file.write(f"{self.markdown()}\n\n{link}\n".encode())

    def _repr_markdown_(self) -> str:
        return self.markdown()


class Claim(NamedTuple):
    """A statement in a publication, the corresponding measurement, and whether they agree."""

    published: str
    measured: str
    is_confirmed: bool


def tabulate_claims(claims: Iterable[Claim]) -> TextTable:
    """Build a table with one row for each claim."""
    rows = [
        (claim.published, claim.measured, "yes" if claim.is_confirmed else "no") for claim in claims
    ]
    header = ("Published", "Measured", "Holds")
    return TextTable("Published against measured", header, rows, label_column_count=3)


def format_cells(values: Iterable[SupportsFloat], format_spec: str) -> list[str]:
    """Format each of `values` as a table cell."""
    return [format(value, format_spec) for value in values]
