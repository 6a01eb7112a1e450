"""The two-dimensional DCT of tiles, on 16 columns at a time.

`cs_image.transforms.dct` builds the `DctPlan` for an axis of any length; this module executes it.
"""

from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.processor import HAS_AVX512
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    allocate_aligned_zeros,
    load,
    load_masked,
    store,
    store_masked,
    transpose_block,
    zero_vector,
)

ACCUMULATOR_COUNT = 8 if HAS_AVX512 else 4
"""The outputs of a leaf that are computed together. Leaf matrices are padded to a multiple."""


class DctPlan(NamedTuple):
    """A DCT along one axis: pair rotations, then small dense matrices (leaves), then rotations."""

    rotation_pairs: Array
    """(n, 2) row indices: into the tile before the leaves, and into their results after them."""
    rotation_matrices: Array
    """(n, 4) entries of the 2×2 matrix of each pair."""
    pre_rotation_count: int
    """The number of rotations that precede the leaves."""
    leaves: Array
    """For each leaf: its start and stop in `leaf_rows`, and its offset in `leaf_matrices`."""
    leaf_rows: Array
    """The rows of the tile that the leaves read. Its size is the length of the axis."""
    leaf_matrices: Array
    output_offsets: Array
    """The offset of each output coefficient in the results of the leaves."""


@jit_inline
def _rotate_pairs(array: Array, offset: int, pitch: int, pairs: Array, matrices: Array) -> None:
    for k in range(len(pairs)):
        i = offset + pairs[k, 0] * pitch
        j = offset + pairs[k, 1] * pitch
        first = load(array, i)
        second = load(array, j)
        store(array, i, matrices[k, 0] * first + matrices[k, 1] * second)
        store(array, j, matrices[k, 2] * first + matrices[k, 3] * second)


@jit_inline
def _apply_leaf(
    tile: Array, offset: int, pitch: int, rows: Array, matrix: Array, out: Array
) -> None:
    """Multiply the `rows` of `tile` by `matrix`, into consecutive vectors of `out`."""
    matrix_offset = np.uintp(0)
    for k in range(0, rows.size * LANES, ACCUMULATOR_COUNT * LANES):
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = zero_vector(tile)
        for row in rows:
            x = load(tile, offset + row * pitch)
            weights = matrix[matrix_offset:]
            sum0 += weights[0] * x
            sum1 += weights[1] * x
            sum2 += weights[2] * x
            sum3 += weights[3] * x
            if HAS_AVX512:
                sum4 += weights[4] * x
                sum5 += weights[5] * x
                sum6 += weights[6] * x
                sum7 += weights[7] * x
            matrix_offset += np.uintp(ACCUMULATOR_COUNT)
        for j, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
            if j < ACCUMULATOR_COUNT:
                store(out, k + j * LANES, total)


@jit_inline
def _transform_columns(
    tile: Array, width: int, pitch: int, plan: DctPlan, scratch: Array, out: Array
) -> None:
    """Transform the columns of `tile`, which is overwritten, into the rows of `out`."""
    pairs, matrices, split, leaves, leaf_rows, leaf_matrices, output_offsets = plan
    for x in range(0, width, LANES):
        _rotate_pairs(tile, x, pitch, pairs[:split], matrices[:split])
        for k in range(len(leaves)):
            start = leaves[k, 0]
            stop = leaves[k, 1]
            matrix = leaf_matrices[leaves[k, 2] :]
            _apply_leaf(tile, x, pitch, leaf_rows[start:stop], matrix, scratch[start * LANES :])
        _rotate_pairs(scratch, 0, LANES, pairs[split:], matrices[split:])
        for y in range(0, leaf_rows.size, LANES):
            transpose_block(scratch, output_offsets[y:], out, x * pitch + y, pitch)


@jit_inline
def _copy_run(
    source: Array, source_start: int, target: Array, target_start: int, length: int, reverse: bool
) -> None:
    """Copy `length` elements from `source` to `target`, or in the `reverse` direction."""
    if reverse:
        source, target = target, source
        source_start, target_start = target_start, source_start
    for k in range(0, length, LANES):
        values = load_masked(source, source_start + k, length - k)
        store_masked(target, target_start + k, values, length - k)


@jit_kernel
def transform_tiles(
    plane: Array,
    spectrum: Array,
    tiles: Array,
    runs: Array,
    vertical_plan: DctPlan,
    horizontal_plan: DctPlan,
    is_inverse: bool,
) -> None:
    """Fill the flat `spectrum` from equally sized tiles of `plane`, or the reverse if `is_inverse`.

    A row of `tiles` holds the flat index of the tile's first pixel, and the start and stop of its
    `runs`. A run is a sequence of consecutive coefficients. Its row in `runs` holds its row and
    column in the tile, its index in `spectrum`, and its length.
    """
    height = vertical_plan.leaf_rows.size
    width = horizontal_plan.leaf_rows.size
    pixels = plane.reshape(-1)
    row_vector_count = (height + LANES - 1) // LANES
    column_vector_count = (width + LANES - 1) // LANES
    # An odd number of vectors per row spreads a column over the cache sets.
    pitch = (max(row_vector_count, column_vector_count) | 1) * LANES
    tile = allocate_aligned_zeros(row_vector_count * LANES * pitch, plane.dtype)
    transposed = allocate_aligned_zeros(column_vector_count * LANES * pitch, plane.dtype)
    scratch = allocate_aligned_zeros((pitch + ACCUMULATOR_COUNT) * LANES, plane.dtype)
    for i in range(len(tiles)):
        # Read the tile and transform it, then write it. As a loop, each copy is compiled once.
        for is_writing in (False, True):
            if is_writing == is_inverse:
                for y in range(height):
                    row_start = tiles[i, 0] + y * plane.shape[1]
                    _copy_run(pixels, row_start, tile, y * pitch, width, is_writing)
            else:
                for run in range(tiles[i, 1], tiles[i, 2]):
                    run_start = runs[run, 0] * pitch + runs[run, 1]
                    _copy_run(spectrum, runs[run, 2], tile, run_start, runs[run, 3], is_writing)
            if not is_writing:
                _transform_columns(tile, width, pitch, vertical_plan, scratch, transposed)
                _transform_columns(transposed, height, pitch, horizontal_plan, scratch, tile)
