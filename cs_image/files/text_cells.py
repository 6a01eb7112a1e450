"""Split lines of text into cells, and parse numbers in the notations that instruments write."""

import csv
import math
import re

from cs_image.errors import InputError

_PREFIX_EXPONENTS = {
    "f": -15,
    "p": -12,
    "n": -9,
    "u": -6,
    "μ": -6,
    "m": -3,
    "k": 3,
    "M": 6,
    "G": 9,
}
UNIT = re.compile(r"([fpnuμmkMG]?)(?:[VAWJs]|Hz|lx|cps)(?i:dc|ac|pp|rms)?")
"""A unit with an optional SI prefix, such as "mV" or "Vrms"."""
NUMERAL = re.compile(r"[-+]?(?:\d+(?:[., ]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
"""A number with either decimal mark, and optional thousands separators and exponent."""
NUMBER = re.compile(rf"({NUMERAL.pattern}) ?(?:{UNIT.pattern}|[fpnuμmkMG])?")
"""A numeral, which is group 1, and an optional unit or bare prefix."""

# A numeral that can be read as having thousands separators. Group 1 is the separator.
_GROUPED_NUMERAL = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_INTEGER_BELOW_1000 = re.compile(r"[-+]?[1-9]\d?\d?")
# What meters, spreadsheets and C libraries write in place of a value.
_MISSING_VALUE = re.compile(
    r"(?i)[-+]?(nan|inf|infinity|ovld?|ovf|ofl|o\.?l|(over|under) ?(load|flow|range)?|sat(urated)?"
    r"|err(or)?|time ?out|invalid|missing|#?n/?a|null|none|#[a-z/0]+[!?]|1\.#\w+)"
)
_OTHER_MARK = {".": ",", ",": "."}
MAX_QUOTED_LENGTH = 40  # Characters of a cell or a line that a message quotes.


def split_cells(line: str, delimiter: str) -> list[str]:
    """Split a line into at least one stripped cell. The delimiter " " means any whitespace."""
    is_whitespace = delimiter == " "
    if '"' not in line:  # The common case, which is much faster without the csv module.
        return [*map(str.strip, line.split(None if is_whitespace else delimiter))] or [""]
    if is_whitespace:
        line = line.strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [*map(str.strip, cells)]


def get_cell(cells: list[str], column: int) -> str:
    """Return a cell, or "" if the row is too short."""
    return cells[column] if column < len(cells) else ""


def find_numeric_columns(cells: list[str]) -> tuple[int, ...]:
    """Return the indices of the cells that hold a number or a missing-value marker."""
    return tuple(
        column
        for column, cell in enumerate(cells)
        if NUMBER.fullmatch(cell) or _MISSING_VALUE.fullmatch(cell)
    )


def detect_decimal_mark(columns: list[list[str]]) -> str:
    """Return the decimal mark of the first unambiguous cell, or "." if no cell has a mark.

    Cells with an exponent are ignored, because meters write their overload value, 9.9E37, with a
    point in any locale.
    """
    ambiguous_numeral = ""
    for cells in columns:
        numeral = ""
        for cell in cells:
            if ("." not in cell and "," not in cell) or "e" in cell.lower():
                continue
            match = NUMBER.fullmatch(cell)
            if not match:
                continue
            numeral = match[1]
            marks = re.findall("[.,]", numeral)
            if len(marks) > 1:  # The first one separates thousands.
                return _OTHER_MARK[marks[0]]
            if not _GROUPED_NUMERAL.fullmatch(numeral):
                return marks[0]
        # Every mark is followed by three digits. A point is still taken as the decimal mark,
        # unless the column mixes such numbers with short integers, as in "801" and "1.297".
        if "," in numeral or (numeral and any(map(_INTEGER_BELOW_1000.fullmatch, cells))):
            ambiguous_numeral = numeral
    if ambiguous_numeral:
        raise InputError(
            f"the mark in {ambiguous_numeral} may separate thousands; pass --decimal , or ."
        )
    return "."


def parse_cell(cell: str, decimal_mark: str, line_number: int) -> float:
    """Return the number in a cell, without applying its unit, or NaN for a blank or a word."""
    try:
        if decimal_mark == ".":
            return float(cell)
        # A point must not be accepted as the decimal mark, so make float() reject it.
        return float(cell.replace(".", "?").replace(",", "."))
    except ValueError:
        match = NUMBER.fullmatch(cell)
    if not match:
        has_digit_before_letters = re.match(r"[^A-Za-z]*\d", cell)
        if has_digit_before_letters and not _MISSING_VALUE.fullmatch(cell):
            raise InputError(
                f"line {line_number} contains {cell[:MAX_QUOTED_LENGTH]!r}, which is not a valid"
                " number; correct it"
            )
        return math.nan

    numeral = match[1].replace(" ", "")
    separator = _OTHER_MARK[decimal_mark]
    grouped = _GROUPED_NUMERAL.fullmatch(numeral)
    if grouped and grouped[1] == separator:
        numeral = numeral.replace(separator, "")
    elif separator in numeral and "e" not in numeral.lower():
        raise InputError(
            f"line {line_number} contains {cell!r}, but the file's decimal mark is {decimal_mark!r}"
        )
    return float(numeral.replace(",", "."))


def parse_unit_scale(cells: list[str], column: int) -> float:
    """Return the factor of the SI prefix in a number's cell or the next, or 0 for a non-number."""
    match = NUMBER.fullmatch(get_cell(cells, column))
    if not match:
        return 0
    unit = cells[column][match.end(1) :].strip()
    next_cell = get_cell(cells, column + 1)
    if not unit and UNIT.fullmatch(next_cell):
        unit = next_cell
    return 10.0 ** _PREFIX_EXPONENTS.get(unit[:1], 0)
