"""Read a single-pixel camera's readings and patterns. docs/readings.md specifies the formats."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_numeric_array
from cs_image.errors import InputError, check_choice, check_integer
from cs_image.files.containers import (
    ARRAY_SUFFIXES,
    Shape,
    read_array,
    read_wavelengths,
    translate_read_errors,
)
from cs_image.files.output import StrPath
from cs_image.files.text_rows import select_frame_rows
from cs_image.files.text_tables import ParsedTable, is_index_column

_MAX_TEXT_BYTES = 500_000_000
# Only the numbers matter, and they are identical in all 8-bit encodings.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "latin_1"]
# With fewer rows, the settings and index of a growing file are indistinguishable from readings.
_MIN_GROWING_ROW_COUNT = 16
# Up to this many columns, a row may be evenly spaced by chance, so it is not taken as a spectrum.
_MAX_NON_SPECTRAL_COLUMN_COUNT = 8
_WAVELENGTH_CHECK_ROW_COUNT = 9  # The wavelength row is the only evenly spaced one among these.
_MIN_UNIT_STEP_FRACTION = 0.9  # A frame counter increases by exactly 1 more often than this.
_MAX_LISTED_COLUMNS = 12  # In an error message.
_MAX_EMPTY_COLUMN_NOTES = 9
_WAVELENGTH_NAME = re.compile(r"\s*(\d+(?:[.,]\d*)?)\s*(?:nm|[µu]m|cm-1)?\s*")


@dataclass(frozen=True)
class Readings:
    """A table of detector readings.

    Attributes
    ----------
    values : ndarray
        Shape (frames, channels), with NaN for a missing reading.
    notes : tuple of str
        The decisions that were made in parsing the file, for the report.
    line_numbers : tuple of int
        The line of each frame, counted from 1. Empty if frames do not correspond to lines.
    wavelengths : tuple of float
        The wavelength of each channel, if the file provides them.
    """

    values: Array
    notes: tuple[str, ...] = ()
    line_numbers: tuple[int, ...] = ()
    wavelengths: tuple[float, ...] = ()

    @classmethod
    def from_array(
        cls, data: Readings | ArrayLike, expected_counts: Sequence[int] = ()
    ) -> Readings:
        """Convert an array with frames along either axis; `expected_counts` helps to find it."""
        if isinstance(data, Readings):
            return data
        if isinstance(data, np.ma.MaskedArray):
            data = np.where(data.mask, np.nan, data.data)
        array = as_numeric_array("the table of readings", data)
        values = np.squeeze(array)
        if values.ndim not in (1, 2) or values.size < 2:
            raise InputError(
                f"the readings have shape {array.shape};"
                " pass one row, one column, or a column for each channel"
            )
        values = np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1)
        values = values.astype(complex) if values.imag.any() else values.real.astype(float)
        if _is_transposed(values, expected_counts):
            values = values.T
        return _extract_wavelength_row(cls(values), expected_counts)


def read_readings(
    path: StrPath,
    *,
    variable: str | None = None,
    columns: Sequence[str] = (),
    decimal: str | None = None,
    skip_rows: int = 0,
    contains_patterns: bool = False,
    expected_counts: Sequence[int] = (),
    is_growing: bool = False,
) -> Readings:
    """Read the readings from a text, NPY, NPZ, MAT or HDF5 file.

    Parameters
    ----------
    path : str or path-like
        Any suffix other than those of the array formats means text.
    variable : str, optional
        The array to read from a file that contains several.
    columns : sequence of str, optional
        Column names, or numbers from 1 among the numeric columns. By default, all but indices.
    decimal : {".", ","}, optional
        The decimal mark. By default it is detected.
    skip_rows : int, default 0
        The number of lines to skip at the top.
    contains_patterns : bool, default False
        Whether the file also contains the patterns, so that the readings are its only vector.
    expected_counts : sequence of int, optional
        The frame counts that are compatible with the patterns. They resolve ambiguous rows.
    is_growing : bool, default False
        Whether the text is still being written. Its incomplete last line is then ignored, and no
        readings are returned until there are 16.

    Returns
    -------
    Readings
    """
    path = Path(path)
    check_choice("decimal mark", decimal or ".", (".", ","))
    check_integer("skip-rows", skip_rows, 0)
    with translate_read_errors(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            readings = _read_array_readings(path, variable, contains_patterns, expected_counts)
            return _select_columns(readings, [], columns)

        table = _read_text_table(path, decimal=decimal, skip_rows=skip_rows, is_growing=is_growing)
        if is_growing and len(table.data_rows) < _MIN_GROWING_ROW_COUNT:
            return Readings(np.empty((0, 1)))
        readings, column_names = _parse_text_readings(table, expected_counts, is_growing=is_growing)
        return _select_columns(readings, column_names, columns)


def read_patterns(path: StrPath, variable: str | None = None) -> Array:
    """Read a matrix or stack of patterns, or Hadamard indices with an optional row counter."""
    array = _read_pattern_array(path, variable)
    if array.shape[1:] == (2,) and is_index_column(array[:, 0]) and np.diff(array[:, 0]).all():
        return array[:, 1]
    return array


def read_frequencies(path: StrPath, variable: str | None = None) -> Array:
    """Read spatial frequencies, and transpose a (2, N) table to (N, 2)."""
    array = _read_pattern_array(path, variable)
    is_transposed = array.ndim == 2 and len(array) == 2 and array.shape[1] > 2
    return array.T if is_transposed else array


def read_indices(path: StrPath) -> Array:
    """Read a 1-D list of pattern indices."""
    indices = np.squeeze(read_patterns(path))
    if indices.ndim != 1:
        raise InputError(f"{path} has shape {indices.shape}; save a 1-D list of pattern indices")
    return indices


def _read_array_readings(
    path: Path, variable: str | None, contains_patterns: bool, expected_counts: Sequence[int]
) -> Readings:
    array = read_array(
        path,
        variable,
        selection_hint="choose with --variable from",
        is_candidate=_is_vector if contains_patterns else None,
    )
    readings = Readings.from_array(array, expected_counts)
    wavelengths = read_wavelengths(path, channel_count=readings.values.shape[1])
    if wavelengths is None:
        return readings
    return replace(readings, wavelengths=tuple(wavelengths.tolist()))


def _parse_text_readings(
    table: ParsedTable, expected_counts: Sequence[int], *, is_growing: bool
) -> tuple[Readings, list[str]]:
    """Return the readings in all numeric columns, and the names of those if frames are rows."""
    frame_rows, notes = select_frame_rows(table, expected_counts, is_growing=is_growing)
    values = table.parse_values(frame_rows)
    if values.size < 2 or (not is_growing and _is_transposed(values, expected_counts)):
        return Readings.from_array(values, expected_counts), []

    line_numbers = tuple(table.line_numbers[row] for row in frame_rows)
    readings = Readings(values, notes=tuple(notes), line_numbers=line_numbers)
    readings = _extract_wavelength_row(readings, expected_counts)
    readings = _insert_skipped_frames(readings, expected_counts)
    column_names = table.get_column_names(frame_rows[0])
    if not readings.wavelengths:
        readings = replace(readings, wavelengths=tuple(map(_parse_wavelength, column_names)))
    return readings, column_names


def _read_pattern_array(path: StrPath, variable: str | None) -> Array:
    path = Path(path)
    suffix = path.suffix.lower()
    with translate_read_errors(path):
        if suffix in ARRAY_SUFFIXES:
            array = read_array(
                path,
                variable,
                selection_hint="choose with --patterns-variable from",
                is_candidate=lambda shape: not _is_vector(shape),
            )
            is_matlab_stack = array.ndim == 3 and suffix == ".mat"  # (H, W, count)
            return np.moveaxis(array, 2, 0) if is_matlab_stack else array

        table = _read_text_table(path)
        table_rows = range(table.data_rows[0], table.data_rows[-1] + 1)
        rows = [row for row in table_rows if any(table.rows[row])]
        values = table.parse_values(rows)
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        if incomplete.size:
            line_number = table.line_numbers[rows[incomplete[0]]]
            raise InputError(f"line {line_number} lacks a number; correct or remove it")
        return values


def _read_text_table(
    path: Path, *, decimal: str | None = None, skip_rows: int = 0, is_growing: bool = False
) -> ParsedTable:
    from charset_normalizer import from_path

    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise InputError(f"it exceeds the limit of {_MAX_TEXT_BYTES // 10**6} MB for text; use NPY")
    text = str(from_path(path, cp_isolation=_ENCODINGS, threshold=math.inf).best())
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if is_growing:
        text = text[: text.rfind("\n") + 1]
    table = ParsedTable(text, decimal, skip_rows)
    if not is_growing and ("\0" in text or not table.data_rows):
        raise InputError("it contains no numbers as text; save it as CSV with one reading per line")
    return table


def _is_vector(shape: Shape) -> bool:
    return max(shape) == math.prod(shape)


def _is_transposed(values: Array, expected_counts: Sequence[int]) -> bool:
    """Return whether the frames are the columns of `values`.

    A spectrum may have more channels than frames, so the longer axis is only the last criterion.
    """
    row_count, column_count = values.shape
    if row_count in expected_counts:
        return False
    first_column = values[:, 0]
    has_frame_counter = (
        row_count > 1 and (np.diff(first_column) == 1).all() and first_column[0] in (0, 1)
    )
    # One row or one column may hold the wavelengths.
    has_expected_columns = column_count in expected_counts or column_count - 1 in expected_counts
    has_spectra_in_columns = (
        has_expected_columns
        and row_count - 1 not in expected_counts
        and column_count > _MAX_NON_SPECTRAL_COLUMN_COUNT
        and not has_frame_counter
    )
    if has_spectra_in_columns:
        return True
    # An increasing first column that is not a spectrum or its wavelengths is an index.
    if is_index_column(first_column):
        return False
    return column_count in expected_counts or column_count > row_count


def _extract_wavelength_row(readings: Readings, expected_counts: Sequence[int]) -> Readings:
    """Move the first row to `wavelengths` if it is evenly spaced, and the next rows are not."""
    frame_count, column_count = readings.values.shape
    if column_count <= _MAX_NON_SPECTRAL_COLUMN_COUNT or frame_count in expected_counts:
        return readings
    steps = np.diff(readings.values[:_WAVELENGTH_CHECK_ROW_COUNT, 1:].real, axis=1)
    steps *= np.sign(steps[:, :1])
    is_evenly_spaced = 2 * steps.min(axis=1) > steps.max(axis=1)
    if not is_evenly_spaced[0] or is_evenly_spaced[1:].any():
        return readings
    return replace(
        readings,
        values=readings.values[1:],
        line_numbers=readings.line_numbers[1:],
        wavelengths=tuple(readings.values[0].real.tolist()),
    )


def _parse_wavelength(column_name: str) -> float:
    """Return the number in a name such as "532.1 nm", or NaN."""
    match = _WAVELENGTH_NAME.fullmatch(column_name)
    return float(match[1].replace(",", ".")) if match else math.nan


def _insert_skipped_frames(readings: Readings, expected_counts: Sequence[int]) -> Readings:
    """Insert a missing reading for each value that a frame counter in the first column skips."""
    frame_count = len(readings.values)
    steps = np.diff(readings.values[:, 0])
    has_integer_steps = steps.size and ((steps >= 1) & (steps % 1 == 0)).all()
    is_counter = has_integer_steps and np.mean(steps == 1) > _MIN_UNIT_STEP_FRACTION
    if not is_counter or frame_count in expected_counts:
        return readings
    max_frame_count = max(expected_counts, default=2 * frame_count)
    if not steps.size < steps.sum() < max_frame_count:
        return readings

    source_rows = np.repeat(np.arange(frame_count), np.append(1, steps).astype(int))
    is_present = np.diff(source_rows, append=-1) != 0
    skipped_count = source_rows.size - frame_count
    note = f"the index skips {skipped_count} rows, which count as missing readings"
    return replace(
        readings,
        values=np.where(is_present[:, None], readings.values[source_rows], np.nan),
        notes=(*readings.notes, note),
        line_numbers=tuple(np.take(readings.line_numbers, source_rows).tolist()),
    )


def _select_columns(readings: Readings, names: list[str], requested: Sequence[str]) -> Readings:
    """Keep the `requested` columns, or by default those that hold data."""
    if not names:
        names = [f"column {column + 1}" for column in range(readings.values.shape[1])]
    notes = list(readings.notes)
    if requested:
        columns = _resolve_columns(names, requested)
    else:
        columns, exclusion_notes = _detect_data_columns(readings.values, names)
        notes += exclusion_notes
    if len(columns) > 2:
        notes.append(f"{len(columns)} columns were taken as channels; --column picks among them")
    return replace(
        readings,
        values=readings.values[:, columns],
        notes=tuple(notes),
        wavelengths=_select_wavelengths(readings.wavelengths, columns),
    )


def _resolve_columns(names: list[str], requested: Sequence[str]) -> list[int]:
    """Return the index of each requested name or 1-based number. Names take precedence."""
    indices = {str(index + 1): index for index in range(len(names))}
    indices |= {name: index for index, name in enumerate(names)}
    for column in requested:
        if column not in indices:
            raise InputError(
                f"it has no column {column!r}; choose with --column from: {_format_columns(names)}"
            )
    return [indices[column] for column in requested]


def _detect_data_columns(values: Array, names: list[str]) -> tuple[list[int], list[str]]:
    """Return the columns that are not indices, empty or settings, and notes on the others."""
    index_columns = []
    empty_columns = []
    data_columns = []
    for column, column_values in enumerate(values.T):
        if is_index_column(column_values):
            index_columns.append(column)
        elif np.isnan(column_values).all():
            empty_columns.append(column)
        else:
            data_columns.append(column)
    if not data_columns:
        raise InputError("its columns are empty or only increase; add the column of readings")

    inner_empty_columns = [
        column for column in empty_columns if data_columns[0] < column < data_columns[-1]
    ]
    notes = [
        f"{names[column]} holds no number, so it was left out"
        for column in inner_empty_columns[:_MAX_EMPTY_COLUMN_NOTES]
    ]
    notes += [
        f"{names[column]} only rises, so it was left out as an index" for column in index_columns
    ]

    if len(data_columns) <= 3:
        # A constant column is a setting, or a timestamp that has not advanced yet.
        varying_columns = [
            column for column in data_columns if len(np.unique(values[:, column])) > 1
        ]
        data_columns = varying_columns or data_columns
    if len(data_columns) == 2:
        raise InputError(
            "two columns may be + and -, or a signal and a monitor; choose one or both with"
            f" --column from: {_format_columns(names)}. For numbers such as 12,5 pass --decimal ,"
        )
    return data_columns, notes


def _select_wavelengths(wavelengths: tuple[float, ...], columns: list[int]) -> tuple[float, ...]:
    """Return the wavelengths of `columns`, or () unless they describe a spectrum."""
    if not wavelengths or len(columns) <= 3:
        return ()
    selected = np.take(wavelengths, columns)
    is_numbering = selected[0] in (0, 1)
    if is_numbering or not np.isfinite(selected).all():
        return ()
    return tuple(selected.tolist())


def _format_columns(names: list[str]) -> str:
    listed_names = names[:_MAX_LISTED_COLUMNS]
    return ", ".join(f"{number} ({name})" for number, name in enumerate(listed_names, 1))
