"""Locate the table of numbers in a text file, as instruments and spreadsheets save it."""

import re
from collections import Counter
from itertools import repeat
from unicodedata import normalize

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.files.text_cells import (
    NUMBER,
    NUMERAL,
    UNIT,
    detect_decimal_mark,
    find_numeric_columns,
    get_cell,
    parse_cell,
    parse_unit_scale,
    split_cells,
)

MIN_INDEX_LENGTH = 8  # Fewer values than this may increase monotonically by chance.
_OVERLOAD_THRESHOLD = 1e37  # SCPI meters report an overload as 9.9E37.
_MIN_INCREASES_PER_RESTART = 6  # An index that restarts more often is taken to be data.

_STARTS_WITH_LETTER = re.compile(r"[^\W\d]")
_SUMMARY_LABEL = re.compile(r"(?i)(sub|grand )?(total|sum|mean|average)")
_HEADING_WORD = re.compile(
    r"(?i)volt|signal|value|read|data|count|power|intens|diode|detect|meas|\bch|^[a-z]$|[(\[:]"
    r"|total|sum|mean|average|\bend|done|stop|finish|^\W{4}"
)
# Spreadsheet errors, such as "#N/A" and "####", are not comments.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]{3}|#{2,}$)|%|//)")
# A token of a space-delimited line: a number, a date or time, or a unit.
_SPACE_DELIMITED_TOKEN = re.compile(rf"({NUMERAL.pattern}(?<!,)|\d+[-:/][-:/.\d]+|{UNIT.pattern})")
# Map typographic minus signs to "-", and delete thousands separators and byte-order marks.
_TYPOGRAPHY_TO_ASCII = str.maketrans("−–", "--", "\xa0\u202f\u2009'’\ufeff")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class ParsedTable:
    """The cells of a text, and the location of its numeric table.

    Parameters
    ----------
    text : str
        The contents of the file, with normalized newlines.
    decimal_mark : {".", ","} or None
        If None, it is detected.
    skip_rows : int
        The number of lines to skip at the top.

    Attributes
    ----------
    rows : list of list of str
        The cells of each line, except comments and skipped lines.
    line_numbers : list of int
        The line of each row, counted from 1.
    signatures : list of str
        Each row's text with every digit replaced by 0. Rows with one signature have the same
        structure, so it is analyzed only once.
    columns : tuple of int
        The columns of the table, which are those that hold most of the numbers.
    data_rows : list of int
        The rows that have a number or a missing-value marker in the table's first column, or a
        label like that of the other data rows.
    typical_row : list of str
        The cells of the middle data row.
    """

    def __init__(self, text: str, decimal_mark: str | None, skip_rows: int) -> None:
        self._decimal_mark = decimal_mark
        self.line_numbers, lines = _split_lines(text, skip_rows)
        delimiter = _detect_delimiter(lines, decimal_mark)
        self.rows = [split_cells(line, delimiter) for line in lines]
        self.signatures = "\n".join(lines).translate(_DIGITS_TO_ZERO).split("\n")

        numeric_columns = {
            signature: find_numeric_columns(split_cells(signature, delimiter))
            for signature in set(self.signatures)
        }
        row_counts = Counter(numeric_columns[signature] for signature in self.signatures)
        columns = max(row_counts, key=lambda layout: row_counts[layout] * len(layout)) or (0,)
        first_column = columns[0]
        numeric_row_count = row_counts.total() - row_counts[()]
        is_horizontal = numeric_row_count < MIN_INDEX_LENGTH < len(columns)
        if is_horizontal:  # A blank cell within the row is a missing reading.
            columns = tuple(range(first_column, columns[-1] + 1))
        self.columns = columns

        self.data_rows = [
            row
            for row, signature in enumerate(self.signatures)
            if first_column in numeric_columns[signature]
        ]
        self.typical_row = [""]
        if self.data_rows:
            self.typical_row = self.rows[self.data_rows[len(self.data_rows) // 2]]
        if first_column > 0:
            typical_label = self.typical_row[0]
            if is_horizontal and not typical_label:
                raise InputError(
                    "its row starts with a blank cell; write NaN if that is a reading, or remove it"
                )
            self._drop_metadata_rows(typical_label)
            self._add_labeled_rows(typical_label)

    def get_column_names(self, first_row: int) -> list[str]:
        """Return the column names from the last non-blank row above `first_row`."""
        header = next(filter(any, reversed(self.rows[:first_row])), [])
        return [get_cell(header, column) or f"column {column + 1}" for column in self.columns]

    def parse_values(self, row_indices: list[int]) -> Array:
        """Return the table's values in these rows, with NaN for blanks, words and infinities.

        A column that mixes SI prefixes is converted to the unit without a prefix.
        """
        rows = [self.rows[index] for index in row_indices]
        line_numbers = [self.line_numbers[index] for index in row_indices]
        signatures = [self.signatures[index] for index in row_indices]
        cells_by_column = [[get_cell(row, column) for row in rows] for column in self.columns]
        decimal_mark = self._decimal_mark or detect_decimal_mark(cells_by_column)

        next_column = self.columns[-1] + 1
        for row, line_number in zip(rows, line_numbers, strict=True):
            if len(row) > next_column and NUMBER.fullmatch(row[next_column]):
                raise InputError(
                    f"line {line_number} has an extra number; remove it, or pass --decimal ,"
                )

        values = np.array(
            [
                list(map(parse_cell, cells, repeat(decimal_mark), line_numbers))
                for cells in cells_by_column
            ]
        )
        row_by_signature = dict(zip(signatures, rows, strict=True))
        for column, column_values in zip(self.columns, values, strict=True):
            scales = {
                signature: parse_unit_scale(row, column)
                for signature, row in row_by_signature.items()
            }
            has_mixed_prefixes = len(set(scales.values()) - {0}) > 1
            if has_mixed_prefixes:
                column_values *= [scales[signature] for signature in signatures]
        return np.where(np.isfinite(values), values, np.nan).T

    def _drop_metadata_rows(self, typical_label: str) -> None:
        """Drop summaries, and settings such as "Samples, 512" if data rows have no text label."""
        has_settings = self.columns[0] == 1 and not _STARTS_WITH_LETTER.match(typical_label)
        metadata_label = _STARTS_WITH_LETTER if has_settings else _SUMMARY_LABEL
        if not metadata_label.match(typical_label):
            self.data_rows = [
                row for row in self.data_rows if not metadata_label.match(self.rows[row][0])
            ]

    def _add_labeled_rows(self, typical_label: str) -> None:
        """Add rows that have no number, but a timestamp or file name like the data rows'."""
        if not re.search(r"\d", typical_label):
            return
        label_pattern = re.compile(re.sub(r"\d+", r"\\d+", re.escape(typical_label)))
        labeled_rows = {
            row for row, cells in enumerate(self.rows) if label_pattern.fullmatch(cells[0])
        }
        for row in labeled_rows - set(self.data_rows):
            if not is_heading(self.rows[row][self.columns[0] :]):
                self.data_rows.append(row)
        self.data_rows.sort()


def is_heading(cells: list[str]) -> bool:
    """Return whether a row contains a word that is typical of headers, footers or rules."""
    return any(map(_HEADING_WORD.search, cells))


def is_index_column(column: Array) -> bool:
    """Return whether a column increases monotonically, as an index or a timestamp does.

    It may repeat a rounded value, and may restart from its first value in each segment.
    """
    values = column.real[np.abs(column) < _OVERLOAD_THRESHOLD]
    if len(values) < MIN_INDEX_LENGTH or column.imag.any():
        return False
    differences = np.diff(values)
    restart_values = values[1:][differences < 0]
    if not (restart_values == values[0]).all():
        return False
    return bool((differences > 0).sum() > _MIN_INCREASES_PER_RESTART * len(restart_values))


def _split_lines(text: str, skip_rows: int) -> tuple[list[int], list[str]]:
    """Return the numbers and the text of the lines that are neither skipped nor comments."""
    text = normalize("NFKC", text.translate(_TYPOGRAPHY_TO_ASCII)).removesuffix("\n")
    if text.startswith("[") and text.endswith("]"):  # A printed list.
        text = text[1:-1]
    lines = text.split("\n")
    indices = [index for index in range(skip_rows, len(lines)) if not _COMMENT.match(lines[index])]
    return [index + 1 for index in indices], [lines[index] for index in indices]


def _detect_delimiter(lines: list[str], decimal_mark: str | None) -> str:
    """Detect the delimiter from the middle of the file, which is clear of titles and footers."""
    lines_with_digits = list(filter(re.compile(r"\d").search, lines))
    if not lines_with_digits:
        return " "
    middle_line = lines_with_digits[len(lines_with_digits) // 2].strip(" ")
    for delimiter in ";\t|":
        if delimiter in middle_line:
            return delimiter
    if "," not in middle_line or decimal_mark == ",":
        return " "
    if " " in middle_line and all(map(_SPACE_DELIMITED_TOKEN.fullmatch, middle_line.split())):
        return " "
    if NUMBER.fullmatch(middle_line) and _has_decimal_commas(lines, len(lines_with_digits)):
        return " "
    return ","


def _has_decimal_commas(lines: list[str], numeric_line_count: int) -> bool:
    """Return whether lines such as "12,5" are single numbers rather than two columns.

    They are if the header or a data line has no comma, unless the parts before the commas form
    an index.
    """
    indices = [index for index, line in enumerate(lines) if NUMBER.fullmatch(line.strip())]
    integer_parts = np.array(
        [parse_cell(lines[index].strip().partition(",")[0], ".", index + 1) for index in indices]
    )
    header_index = max(indices[0] - 1, 0)
    has_line_without_comma = any(
        lines[index].strip() and "," not in lines[index] for index in [header_index, *indices]
    )
    is_majority = 2 * len(indices) > numeric_line_count
    return has_line_without_comma and is_majority and not is_index_column(integer_parts)
