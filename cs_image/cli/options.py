"""Options that several commands share, and parsers for option values."""

import re
from collections.abc import Collection
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option
from typer.models import OptionInfo

from cs_image.catalog import AXES, COLORS, ORDERS
from cs_image.errors import InputError, check_choice

if TYPE_CHECKING:
    from cs_image.operators.factory import Order

DEFAULT_OUTPUT_DIRECTORY = Path("results")
CUSTOM_SOLVER_HELP = "or your own, as file.py:name or module:name"
_FIGURE_FORMATS = ("png", "pdf", "svg")
_SIZE_PATTERN = r"\s*(?P<width>\d{1,9})\s*(?:[xX×]\s*(?P<height>\d{1,9}))?\s*"


def parse_number(name: str, text: str) -> float:
    """Parse a decimal number, or a fraction such as 5/255, for the option `name`."""
    try:
        return float(Fraction(text))
    except ValueError, ZeroDivisionError, OverflowError:
        raise InputError(f"{name} is {text!r}; expected a number such as 0.25 or 5/255") from None


def parse_number_or_auto(name: str, text: str) -> float | Literal["auto"]:
    """Parse a number or "auto" for the option `name`."""
    if text == "auto":
        return "auto"
    return parse_number(name, text)


def parse_size(name: str, text: str) -> tuple[int, int]:
    """Parse WIDTHxHEIGHT, or the size of a square, into (height, width)."""
    match = re.fullmatch(_SIZE_PATTERN, text)
    if match is None:
        raise InputError(f"{name} is {text!r}; expected WIDTHxHEIGHT, such as 64x48")
    width = int(match["width"])
    height = int(match["height"] or width)
    return height, width


def parse_order(text: str | None) -> Order | None:
    """Return the name of a pattern order, or the indices in the file that `text` names."""
    if text is None or text in ORDERS or not Path(text).suffix:
        return text
    from cs_image.files.readings import read_indices

    return read_indices(text)


def _parse_figure_format(text: str) -> str:
    figure_format = text.lower()
    check_choice("format", figure_format, _FIGURE_FORMATS)
    return figure_format


def append_default(description: str, default: object) -> str:
    """Append the effective default to the help of an option that is None when unset.

    The format is the one that Typer uses for an actual default value.
    """
    return f"{description}  [default: {default}]"


def create_choice_option(description: str, choices: Collection[str]) -> OptionInfo:
    """Create an option whose help lists `choices`, and for which the shell completes them."""
    return Option(
        metavar="NAME",
        description=f"{description}: {', '.join(choices)}.",
        autocompletion=lambda: list(choices),
    )


AxesOption = Annotated[str | None, create_choice_option("Layout of an ambiguous 3-D array", AXES)]
ColorOption = Annotated[str, create_choice_option("Colour basis", COLORS)]
WaveletOption = Annotated[
    str, Option(metavar="NAME", description="haar, or any dbN, symN or coifN.")
]
KeepOption = Annotated[
    float | None,
    Option(
        metavar="FRACTION", description="Sparsify: keep this fraction of the wavelet coefficients."
    ),
]
ThresholdOption = Annotated[
    float | None,
    Option(
        metavar="T",
        description="Sparsify: zero the wavelet coefficients below T; 8-bit white is 1.",
    ),
]
SeedOption = Annotated[int, Option(description="Seed of the operator.")]
ImagePathsArgument = Annotated[list[Path], Argument(metavar="IMAGE...", description="Image files.")]
OutputDirectoryOption = Annotated[
    Path, Option("--out", "-o", metavar="DIR", description="Output directory.")
]
OutputPathOption = Annotated[
    Path,
    Option("--out", "-o", description="Output directory, or the file name of the reconstruction."),
]
FigureFormatOption = Annotated[
    str,
    Option(
        "--format",
        metavar="NAME",
        description="Figure format: png, or pdf or svg with embedded fonts.",
        callback=_parse_figure_format,
        autocompletion=lambda: list(_FIGURE_FORMATS),
    ),
]
ForceOption = Annotated[
    bool, Option("--force", description="Replace files that csimage did not write from this input.")
]
JsonOption = Annotated[
    bool, Option("--json", description="Print one JSON object per input, and nothing else.")
]
