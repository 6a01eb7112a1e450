"""One level of the periodic orthogonal wavelet transform, streamed along rows.

An axis of odd length copies its last sample to the approximation unfiltered, which keeps the
transform orthonormal at any size. Both kernels process the row pairs `start:stop`, out of
(height + 1) // 2. `details` has the Mallat layout. `taps` holds the low-pass and the high-pass
synthesis filter. The line buffers have a margin of one filter length on each side.
"""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    deinterleave,
    interleave,
    load,
    load_masked,
    store,
    store_masked,
    zero_vector,
)


@jit_inline
def _extend_periodically(lines: Array, line: int, margin: int, period: int) -> None:
    """Continue ``lines[line, margin : margin + period]`` into the `margin` on each side."""
    if not period:
        return
    for k in range(margin):
        lines[line, margin - 1 - k] = lines[line, margin - 1 - k + period]
        lines[line, margin + period + k] = lines[line, margin + k]


@jit_inline
def _fill_periodic_indices(indices: Array, start: int, period: int) -> None:
    """Set ``indices[k] = (start + k) % period``, with a single division."""
    index = start % period
    for k in range(indices.size):
        indices[k] = index
        index = index + 1 if index + 1 < period else 0


@jit_inline
def _analyze_line(
    lines: Array, line: int, width: int, taps: Array, low_out: Array, high_out: Array, row: int
) -> None:
    """Filter ``lines[line]`` into `row` of `low_out` and `high_out`. Lines 2 and 3 are scratch."""
    tap_count = taps.shape[1]
    pair_count = width // 2
    low_out[row, width - pair_count - 1] = lines[line, tap_count + width - 1]
    _extend_periodically(lines, line, tap_count, 2 * pair_count)
    for x in range(0, pair_count + tap_count // 2, LANES):
        column = 2 * x + tap_count // 2 + 1
        even, odd = deinterleave(load(lines, (line, column)), load(lines, (line, column + LANES)))
        store(lines, (2, x), even)
        store(lines, (3, x), odd)
    for x in range(0, pair_count, LANES):
        low = high = zero_vector(lines)
        for k in range(tap_count // 2):
            even = load(lines, (2, x + k))
            odd = load(lines, (3, x + k))
            low += taps[0, 2 * k] * even + taps[0, 2 * k + 1] * odd
            high += taps[1, 2 * k] * even + taps[1, 2 * k + 1] * odd
        store_masked(low_out, (row, x), low, pair_count - x)
        store_masked(high_out, (row, width - pair_count + x), high, pair_count - x)


@jit_kernel
def analyze_level(
    source: Array, approximation: Array, details: Array, taps: Array, start: int, stop: int
) -> None:
    """Split `source` into its `approximation` and `details`."""
    height, width = source.shape
    tap_count = taps.shape[1]
    pair_count = height // 2
    lines = np.zeros((4, width + 2 * tap_count + 3 * LANES), source.dtype)
    rows = np.empty(tap_count, np.intp)
    for i in range(start, stop):
        is_unpaired = i == pair_count
        if is_unpaired:
            for x in range(width):
                lines[0, tap_count + x] = source[height - 1, x]
        else:
            _fill_periodic_indices(rows, 2 * i + 1 - tap_count // 2, 2 * pair_count)
            for x in range(0, width, LANES):
                low = high = zero_vector(lines)
                for k in range(0, tap_count, 2):
                    even = load_masked(source, (rows[k], x), width - x)
                    odd = load_masked(source, (rows[k + 1], x), width - x)
                    low += taps[0, k] * even + taps[0, k + 1] * odd
                    high += taps[1, k] * even + taps[1, k + 1] * odd
                store(lines, (0, tap_count + x), low)
                store(lines, (1, tap_count + x), high)
        for line in range(1 if is_unpaired else 2):
            low_out = details if line else approximation
            row = i + line * (height - pair_count)
            _analyze_line(lines, line, width, taps, low_out, details, row)


@jit_inline
def _synthesize_columns(
    low_source: Array,
    high_source: Array,
    rows: Array,
    high_row_offset: int,
    first_column: int,
    column_count: int,
    taps: Array,
    lines: Array,
    line: int,
) -> None:
    """Combine `rows` of `low_source` with the offset rows of `high_source`, into two `lines`."""
    tap_count = taps.shape[1]
    for x in range(0, column_count, LANES):
        upper = lower = zero_vector(lines)
        for k in range(rows.size):
            column = first_column + x
            low = load_masked(low_source, (rows[k], column), column_count - x)
            high = load_masked(high_source, (rows[k] + high_row_offset, column), column_count - x)
            tap = tap_count - 2 - 2 * k
            upper += taps[0, tap] * low + taps[1, tap] * high
            lower += taps[0, tap + 1] * low + taps[1, tap + 1] * high
        store(lines, (line, tap_count + x), upper)
        store(lines, (line + 1, tap_count + x), lower)


@jit_inline
def _synthesize_line(lines: Array, line: int, taps: Array, target: Array, row: int) -> None:
    """Combine the low-pass ``lines[line]`` and high-pass ``lines[line + 2]`` into ``target[row]``.

    Line 4 is scratch.
    """
    width = target.shape[1]
    tap_count = taps.shape[1]
    pair_count = width // 2
    phase_length = tap_count // 2
    target[row, width - 1] = lines[line, tap_count + width - pair_count - 1]
    _extend_periodically(lines, line, tap_count, pair_count)
    _extend_periodically(lines, line + 2, tap_count, pair_count)
    delay = 1 - phase_length % 2
    for x in range(0, pair_count + delay, LANES):
        left = right = zero_vector(lines)
        for k in range(phase_length):
            column = tap_count + x + k - phase_length // 2
            low = load(lines, (line, column))
            high = load(lines, (line + 2, column))
            tap = tap_count - 2 - 2 * k
            left += taps[0, tap] * low + taps[1, tap] * high
            right += taps[0, tap + 1] * low + taps[1, tap + 1] * high
        first, second = interleave(left, right)
        store(lines, (4, 2 * x), first)
        store(lines, (4, 2 * x + LANES), second)
    for x in range(0, 2 * pair_count, LANES):
        store_masked(target, (row, x), load(lines, (4, x + delay)), 2 * pair_count - x)


@jit_kernel
def synthesize_level(
    target: Array, approximation: Array, details: Array, taps: Array, start: int, stop: int
) -> None:
    """Combine `approximation` and `details` into `target`."""
    height, width = target.shape
    tap_count = taps.shape[1]
    pair_count = height // 2
    low_height, low_width = approximation.shape
    lines = np.zeros((5, width + 2 * tap_count + 3 * LANES), target.dtype)
    rows = np.empty(tap_count // 2, np.intp)
    # A filter of length 4k yields the rows (2i - 1, 2i) together; other lengths yield (2i, 2i + 1).
    delay = 1 - tap_count // 2 % 2
    for i in range(start, stop):
        is_unpaired = i == pair_count
        if is_unpaired:
            for x in range(low_width):
                lines[0, tap_count + x] = approximation[i, x]
            for x in range(width - low_width):
                lines[2, tap_count + x] = details[i, low_width + x]
        else:
            _fill_periodic_indices(rows, i - tap_count // 4, pair_count)
            for half in range(2):  # The left and the right half of the Mallat layout.
                low_source = details if half else approximation
                column_count = width - low_width if half else low_width
                _synthesize_columns(
                    low_source,
                    details,
                    rows,
                    low_height,
                    half * low_width,
                    column_count,
                    taps,
                    lines,
                    2 * half,
                )
        for line in range(1 if is_unpaired else 2):
            row = height - 1 if is_unpaired else (2 * i + line - delay) % (2 * pair_count)
            _synthesize_line(lines, line, taps, target, row)
