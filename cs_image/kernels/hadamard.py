"""The fast Walsh-Hadamard transform, and the structurally random projection built on it."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    allocate_aligned_zeros,
    load,
    rotate_lanes,
    store,
    zero_vector,
)

# The inputs that a scramble mixes into each output. Part of the file format: do not change.
_TRANSFORM_LENGTH = 1024
SCRAMBLE_BLOCK_SIZE = _TRANSFORM_LENGTH * LANES
"""The entries in a block of a scramble, which holds `LANES` interleaved transforms."""


@jit_inline
def _apply_butterflies(array: Array, start: int, size: int, stride: int) -> None:
    """Transform ``array[start : start + size]`` in place, unnormalized.

    The slice holds `stride` interleaved signals.
    """
    while stride < size:
        if stride >= LANES and 4 * stride <= size:  # Radix 4, on vectors.
            for base in range(start, start + size, 4 * stride):
                for i in range(base, base + stride, LANES):
                    a = load(array, i)
                    b = load(array, i + stride)
                    c = load(array, i + 2 * stride)
                    d = load(array, i + 3 * stride)
                    store(array, i, (a + b) + (c + d))
                    store(array, i + stride, (a - b) + (c - d))
                    store(array, i + 2 * stride, (a + b) - (c + d))
                    store(array, i + 3 * stride, (a - b) - (c - d))
            stride *= 4
        else:  # Radix 2, on scalars.
            for base in range(start, start + size, 2 * stride):
                for j in range(np.uintp(base), np.uintp(base + stride)):
                    k = j + np.uintp(stride)
                    array[j], array[k] = array[j] + array[k], array[j] - array[k]
            stride *= 2


@jit_inline
def _add_scaled_entries(
    array: Array, target: int, source: int, size: int, a: float, b: float
) -> None:
    """Set `size` entries from `target` on to `a` times themselves plus `b` times the `source`."""
    a, b = array.dtype.type(a), array.dtype.type(b)
    for i in range(0, size, LANES):
        store(array, target + i, load(array, target + i) * a + load(array, source + i) * b)


@jit_inline
def _apply_truncated_transform(array: Array, size: int, is_inverse: bool) -> None:
    """Multiply `LANES` interleaved signals by the leading block of Sylvester's matrix, in place.

    Split a signal into a head h of 2ᵏ entries and a shorter tail t. Its transform is p = H(h + t)
    and q = p − 2 H t, where t is zero-padded and p is truncated as needed. H t is the same problem
    on the tail, so the cost is that of one full transform for each set bit of the length.
    """
    span = LANES
    while 2 * span <= size:
        span *= 2
    start = 0
    while span >= LANES:  # From the first head to the last.
        if size & span:
            tail = start + span
            if is_inverse:
                _add_scaled_entries(array, tail, start, size - tail, -0.5, 0.5)
            else:
                _add_scaled_entries(array, start, tail, size - tail, 1.0, 1.0)
            _apply_butterflies(array, start, span, LANES)
            if is_inverse:
                _add_scaled_entries(array, start, start, span, LANES / span, 0.0)
            start = tail
        span //= 2
    span = LANES
    while span <= size:  # From the last head to the first.
        if size & span:
            tail = start
            start -= span
            if is_inverse:
                _add_scaled_entries(array, start, tail, size - tail, 1.0, -1.0)
            else:
                _add_scaled_entries(array, tail, start, size - tail, -2.0, 1.0)
        span *= 2


@jit_kernel
def transform_walsh_rows(x: Array, permutation: Array, is_inverse: bool, out: Array) -> None:
    """Write the unnormalized transform of row i of `x`, or its inverse, to column i of `out`.

    Entry (j, k) of the matrix is entry ``(permutation[j], permutation[k])`` of Sylvester's. The
    rows may have any length.
    """
    row_count, length = x.shape
    block = allocate_aligned_zeros(length * LANES, x.dtype)
    tile = allocate_aligned_zeros(LANES * LANES, x.dtype)
    for start in range(0, row_count, LANES):
        lane_count = min(LANES, row_count - start)
        # Transposing through a tile touches each cache line of `x` and of `block` once.
        for left in range(0, length, LANES):
            column_count = min(LANES, length - left)
            for lane in range(lane_count):
                row = x[start + lane, left:]
                for j in range(column_count):
                    tile[np.uintp(j * LANES + lane)] = row[j]
            for j in range(column_count):
                store(block, permutation[left + j] * LANES, load(tile, j * LANES))
        _apply_truncated_transform(block, block.size, is_inverse)
        for j in range(length):
            if lane_count == LANES:
                store(out[j], start, load(block, permutation[j] * LANES))
            else:
                for lane in range(lane_count):
                    out[j, start + lane] = block[permutation[j] * LANES + lane]


@jit_inline
def _mix_block(block: Array, signs: Array, size: int, is_adjoint: bool) -> None:
    """Flip signs and transform the first 2ᵏ entries, then the last 2ᵏ if `size` exceeds 2ᵏ."""
    span = 1
    while 2 * span <= size:
        span *= 2
    stride = max(span // _TRANSFORM_LENGTH, 1)
    scale = block.dtype.type(np.sqrt(stride / span))
    stage_count = 1 if span == size else 2
    for step in range(stage_count):
        stage = stage_count - 1 - step if is_adjoint else step
        start = stage * (size - span)
        if is_adjoint:
            _apply_butterflies(block, start, span, stride)
        for i in range(np.uintp(start), np.uintp(start + span)):
            block[i] *= scale * signs[i]
        if not is_adjoint:
            _apply_butterflies(block, start, span, stride)


@jit_inline
def _gather_block(x: Array, run_starts: Array, start: int, size: int, block: Array) -> None:
    """Fill `block` with entries ``start : start + size`` of the permuted `x`."""
    for i, run_start in enumerate(run_starts):
        store(block, i * LANES, rotate_lanes(load(x, run_start & -LANES), run_start))
    for i in range(size - size % LANES, size):  # A partial run is not permuted.
        block[i] = x[start + i]


@jit_inline
def _scatter_block(x: Array, run_starts: Array, start: int, size: int, block: Array) -> None:
    """Invert `_gather_block`."""
    for i, run_start in enumerate(run_starts):
        run = rotate_lanes(load(block, i * LANES), LANES - run_start % LANES)
        store(x, run_start & -LANES, run)
    for i in range(size - size % LANES, size):
        x[start + i] = block[i]


@jit_kernel
def apply_scramble(
    x: Array,
    y: Array,
    run_starts: Array,
    signs: Array,
    output_indices: Array,
    edges: Array,
    is_adjoint: bool,
) -> None:
    """Compute `y` from `x`, or `x` from `y` if `is_adjoint`, block by block.

    A run is 16 aligned entries. Run i of the permuted vector is the run of `x` that contains entry
    ``run_starts[i]``, rotated to start there. Block b is entries ``edges[b, 0] : edges[b + 1, 0]``
    of the permuted vector, and its `output_indices` become ``y[edges[b, 1] : edges[b + 1, 1]]``.
    Indices are unsigned, which avoids Numba's check for negative ones.
    """
    block = allocate_aligned_zeros(min(2 * SCRAMBLE_BLOCK_SIZE, x.size + LANES), x.dtype)
    for b in range(len(edges) - 1):
        start = edges[b, 0]
        size = edges[b + 1, 0] - start
        rows = range(np.uintp(edges[b, 1]), np.uintp(edges[b + 1, 1]))
        block_run_starts = run_starts[start // LANES : (start + size) // LANES]
        if is_adjoint:
            for i in range(0, size, LANES):
                store(block, i, zero_vector(block))
            for row in rows:
                block[output_indices[row]] = y[row]
        else:
            _gather_block(x, block_run_starts, start, size, block)
        _mix_block(block, signs[start:], size, is_adjoint)
        if is_adjoint:
            _scatter_block(x, block_run_starts, start, size, block)
        else:
            for row in rows:
                y[row] = block[output_indices[row]]


@jit_kernel
def copy_indexed(x: Array, indices: Array, values: Array, is_adjoint: bool) -> None:
    """Set ``values = x[indices]``, or ``x[indices] = values`` if `is_adjoint` (uint32 indices)."""
    for i, index in enumerate(indices):
        if is_adjoint:
            x[index] = values[i]
        else:
            values[i] = x[index]
