"""Console output: results go to stdout, and everything else to stderr."""

import codecs
import io
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO

from cs_image._util.serialization import dump_strict_json
from cs_image.reports.table import TextTable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

type Record = dict[str, Any]
"""The JSON object that ``--json`` prints for one input."""

_ERROR_HANDLER_NAME = "csimage"
_ASCII_TRANSLITERATIONS = {
    "×": "x",
    "±": "+/-",
    "–": "-",
    "−": "-",
    "²": "^2",
    "α": "alpha",
    "β": "beta",
    "γ": "gamma",
    "δ": "delta",
    "λ": "lambda",
    "σ": "sigma",
}


def configure_output_encoding() -> None:
    """Transliterate the characters that the encoding of stdout or stderr lacks.

    Windows, for example, encodes redirected output in a legacy code page.
    """
    codecs.register_error(_ERROR_HANDLER_NAME, _transliterate_unencodable)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ERROR_HANDLER_NAME)


def _transliterate_unencodable(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    replacement = "".join(
        _ASCII_TRANSLITERATIONS.get(character) or _escape_character(character)
        for character in error.object[error.start : error.end]
    )
    return replacement, error.end


def _escape_character(character: str) -> str:
    """Return the Python escape sequence of `character`, without quotes."""
    return ascii(character)[1:-1]


def escape_control_characters(text: object) -> str:
    """Escape unprintable characters, so that a file name cannot inject terminal commands."""
    return "".join(
        character if character.isprintable() else _escape_character(character)
        for character in str(text)
    )


@cache
def _get_console(*, stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_line(text: object = "") -> None:
    """Print one line of the result to stdout."""
    _get_console(stderr=False).print(escape_control_characters(text), soft_wrap=True)


def print_diagnostic(text: object) -> None:
    """Print one line to stderr."""
    _get_console(stderr=True).print(escape_control_characters(text), soft_wrap=True)


def print_error(error: object) -> None:
    """Print an error message to stderr, prefixed with the program name."""
    print_diagnostic(f"csimage: {error}")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, label_column_count: int = 1
) -> None:
    """Print a table whose first `label_column_count` columns are text and the others numbers."""
    titles = [escape_control_characters(title) for title in header]
    cells = [[escape_control_characters(cell) for cell in row] for row in rows]
    table = TextTable(caption="", header=titles, rows=cells, label_column_count=label_column_count)
    for line in table.to_lines():
        print_line(line)


def print_json(record: Record, file: TextIO | None = None) -> None:
    """Print `record` as one line of strict JSON, by default to stdout."""
    print(dump_strict_json(record), file=file, flush=True)


def create_progress_bar() -> Progress:
    """Create a transient progress bar on stderr, which is disabled unless that is a terminal."""
    from rich import progress

    console = _get_console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
