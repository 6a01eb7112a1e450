"""Decide which rows of a text table are frames, that is, readings or missing readings.

A blank line or a word may be a missing reading or part of the file's layout. A wrong decision
shifts every later reading against its pattern. Each ambiguous row therefore gets a kind and a
default decision, and rows that agree in both are decided together, by the expected frame count.
docs/readings.md lists the rules.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.files.text_cells import MAX_QUOTED_LENGTH, NUMBER, find_numeric_columns
from cs_image.files.text_tables import MIN_INDEX_LENGTH, ParsedTable, is_heading, is_index_column

_FRAME_COUNT_MULTIPLE = 32  # Frame counts are often a multiple of this, and seldom by chance.
_SKIPPED_STEP_RATIO = 1.5  # An index step above this multiple of the median skips a frame.


class _RowKind(Enum):
    LEADING = auto()  # Just above the first data row.
    TRAILING = auto()  # Just below the last data row.
    NUMBERED_HEADER = auto()  # A first row of "0" or "0,1,2", as pandas writes.
    TITLE = auto()  # A first data row whose cell count is not that of the table.
    SEGMENT_BREAK = auto()  # Between segments of equal length.
    GAP = auto()  # Elsewhere between data rows.


class _Ambiguity(NamedTuple):
    """A kind of row, and whether it is a frame by default; None if there is no default."""

    kind: _RowKind
    is_frame: bool | None


type _AmbiguousRows = Iterator[tuple[_Ambiguity, int]]

# Excluding these rows is reported even if the frame count confirms it.
_ALWAYS_REPORTED = {
    _Ambiguity(_RowKind.NUMBERED_HEADER, is_frame=False),
    _Ambiguity(_RowKind.SEGMENT_BREAK, is_frame=False),
}


def select_frame_rows(
    table: ParsedTable, expected_counts: Sequence[int], *, is_growing: bool
) -> tuple[list[int], list[str]]:
    """Return the indices of the rows that are frames, and notes on the ambiguous ones.

    The default decisions apply, unless reversing as few of them as possible gives one of the
    `expected_counts`. `InputError` is raised if a row remains undecided.
    """
    groups: dict[_Ambiguity, list[int]] = defaultdict(list)
    for ambiguity, row in _find_ambiguous_rows(table, include_trailing=bool(expected_counts)):
        groups[ambiguity].append(row)
    certain_rows = set(table.data_rows).difference(*groups.values())
    included = {ambiguity for ambiguity in groups if ambiguity.is_frame}
    undecided = [ambiguity for ambiguity in groups if ambiguity.is_frame is None]
    reported = set(groups)

    for toggled in _iter_subsets(list(groups)):
        candidate = included ^ set(toggled)
        frame_count = len(certain_rows) + sum(len(groups[ambiguity]) for ambiguity in candidate)
        if _is_plausible_count(frame_count, expected_counts, is_growing=is_growing):
            reported = {*included, *toggled, *undecided, *_ALWAYS_REPORTED}
            included = candidate
            undecided = []
            if not expected_counts:
                # A round frame count is enough to question a default, but not to reverse it.
                undecided = [ambiguity for ambiguity in toggled if ambiguity.is_frame is not None]
            break
    if undecided:
        raise InputError(_describe_undecided_row(table, groups[undecided[0]][0]))

    notes = []
    for ambiguity, rows in groups.items():
        if ambiguity in reported:
            decision = "counted" if ambiguity in included else "did not count"
            notes.append(f"{_describe_rows(table, rows)} {decision} as a reading")
    frame_rows = certain_rows.union(*(groups[ambiguity] for ambiguity in included))
    return sorted(frame_rows), notes


def _iter_subsets(ambiguities: list[_Ambiguity]) -> Iterator[tuple[_Ambiguity, ...]]:
    """Yield every subset in order of increasing size. There are fewer than ten ambiguities."""
    for size in range(len(ambiguities) + 1):
        yield from combinations(ambiguities, size)


def _is_plausible_count(
    frame_count: int, expected_counts: Sequence[int], *, is_growing: bool
) -> bool:
    if expected_counts:
        return frame_count in expected_counts
    return frame_count % _FRAME_COUNT_MULTIPLE == 0 and not is_growing


def _find_ambiguous_rows(table: ParsedTable, *, include_trailing: bool) -> _AmbiguousRows:
    row_steps = np.diff(table.data_rows)
    row_stride = int(np.median(row_steps)) if row_steps.size else 1  # 2 if double-spaced.
    gap_indices = np.flatnonzero(row_steps > row_stride)

    adjacent_rows = {}
    if include_trailing:
        adjacent_rows[_RowKind.TRAILING] = table.data_rows[-1] + row_stride
    adjacent_rows[_RowKind.LEADING] = table.data_rows[0] - row_stride
    adjacent_rows = {
        kind: row
        for kind, row in adjacent_rows.items()
        if 0 <= row < len(table.rows) and not is_heading(table.rows[row])
    }

    index_column = None
    if adjacent_rows or gap_indices.size:  # Otherwise the cost of parsing is avoided.
        first_column = table.parse_values(table.data_rows)[:, 0]
        if is_index_column(first_column):
            index_column = first_column

    for kind, row in adjacent_rows.items():
        # If the table has an index, every frame has an entry in it.
        if index_column is None or table.columns[0] in find_numeric_columns(table.rows[row]):
            is_undecided = kind is _RowKind.LEADING and _is_like_missing_reading(table, row)
            yield _Ambiguity(kind, is_frame=None if is_undecided else False), row
    if ambiguity := _classify_first_row(table):
        yield ambiguity, table.data_rows[0]
    yield from _classify_gap_rows(table, gap_indices, row_stride, index_column)


def _is_like_missing_reading(table: ParsedTable, row: int) -> bool:
    """Return whether a row is a repeated word or a quoted blank, or ends in a number."""
    cells = table.rows[row]
    is_placeholder = table.rows.count(cells) > 1 if any(cells) else table.signatures[row] == '""'
    return is_placeholder or table.columns[-1] in find_numeric_columns(cells)


def _classify_first_row(table: ParsedTable) -> _Ambiguity | None:
    """Return an ambiguity if the first data row may be a header or a title."""
    first_row, *other_rows = table.data_rows
    cells = table.rows[first_row]
    typical_length = len(table.typical_row)
    if first_row == 0 and other_rows and cells == [str(column) for column in range(typical_length)]:
        # pandas numbers its columns, and writes every float with a decimal point.
        last_cells = (table.rows[row][-1] for row in other_rows)
        has_point = {"." in cell for cell in last_cells if NUMBER.fullmatch(cell)}
        if has_point == {False}:
            return _Ambiguity(_RowKind.NUMBERED_HEADER, is_frame=None)
        return _Ambiguity(_RowKind.NUMBERED_HEADER, is_frame=has_point != {True})
    is_too_short = len(cells) <= table.columns[-1]
    is_too_long = typical_length == 1 and len(cells) > 1
    if is_too_short or is_too_long:
        return _Ambiguity(_RowKind.TITLE, is_frame=None)
    return None


def _classify_gap_rows(
    table: ParsedTable, gap_indices: Array, row_stride: int, index_column: Array | None
) -> _AmbiguousRows:
    """Classify the rows between segments. Gap i follows the row ``data_rows[gap_indices[i]]``."""
    data_rows = table.data_rows
    segment_lengths = np.diff([-1, *gap_indices, len(data_rows) - 1])
    common_length, common_count = Counter(segment_lengths).most_common(1)[0]
    has_equal_segments = common_length % 2 == 0 and common_count > max(len(segment_lengths) / 2, 1)
    index_step = None if index_column is None else np.nanmedian(np.diff(index_column))
    header_signatures = {
        table.signatures[row] for row in range(data_rows[0]) if any(table.rows[row])
    }

    for number, gap in enumerate(gap_indices):
        gap_rows = range(
            data_rows[gap] + row_stride, data_rows[gap + 1] - row_stride + 1, row_stride
        )
        last_header_row = max(
            (row for row in gap_rows if table.signatures[row] in header_signatures), default=0
        )
        for row in gap_rows:
            cells = table.rows[row]
            is_text = len(cells) > len(table.typical_row) or is_heading(cells)
            if row <= last_header_row and (is_text or len(gap_rows) > 1):
                continue  # The segment repeats the file's header.
            if has_equal_segments and common_length in segment_lengths[number : number + 2]:
                yield _Ambiguity(_RowKind.SEGMENT_BREAK, is_frame=False), row
            elif index_column is not None and index_step is not None:
                step = index_column[gap + 1] - index_column[gap]
                is_skipped = bool(step > _SKIPPED_STEP_RATIO * index_step > 0)
                yield _Ambiguity(_RowKind.GAP, is_frame=is_skipped), row
            elif is_text:
                yield _Ambiguity(_RowKind.GAP, is_frame=None), row
            else:
                yield _Ambiguity(_RowKind.GAP, is_frame=len(cells) > table.columns[-1]), row


def _describe_undecided_row(table: ParsedTable, row: int) -> str:
    fix = "replace it with NaN, or remove it"
    if row < table.data_rows[0] + MIN_INDEX_LENGTH:
        line_number = table.line_numbers[row]
        fix = f"pass --skip-rows {line_number} if the readings start below it, or {fix}"
    return f"{_describe_rows(table, [row])} may or may not be a reading; {fix}"


def _describe_rows(table: ParsedTable, rows: list[int]) -> str:
    excerpt = " ".join(table.rows[rows[0]]).strip()[:MAX_QUOTED_LENGTH] or "blank"
    description = f"line {table.line_numbers[rows[0]]} ({excerpt})"
    if len(rows) > 1:
        description += f" and {len(rows) - 1} more"
    return description
