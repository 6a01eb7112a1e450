"""Batched Cholesky factorization and solves, with one matrix in each SIMD lane.

A matrix is a flat array of rows whose entries are vectors, so the algebra reads as it would for a
single matrix. Products are computed in register tiles of 4×4 entries.
"""

from cs_image._util.arrays import Array
from cs_image._util.processor import HAS_AVX512
from cs_image.kernels.jit import jit_inline
from cs_image.kernels.simd import LANES, Vector, load, maximum, sqrt, store, zero_vector

TILE_SIZE = 4
"""The rows and columns of a register tile. The row count of a matrix must be a multiple."""

TileRow = tuple[Vector, Vector, Vector, Vector]
Tile = tuple[TileRow, TileRow, TileRow, TileRow]
Layout = tuple[int, int, int]
"""An operand of a product: its offset, its stride in the tile, and its stride in the sum."""


@jit_inline
def _add_scaled_row(sums: TileRow, factor: Vector, row: TileRow) -> TileRow:
    return (
        sums[0] + factor * row[0],
        sums[1] + factor * row[1],
        sums[2] + factor * row[2],
        sums[3] + factor * row[3],
    )


@jit_inline
def _scale_row(factor: Vector, row: TileRow) -> TileRow:
    return factor * row[0], factor * row[1], factor * row[2], factor * row[3]


@jit_inline
def _load_row(matrix: Array, offset: int, stride: int) -> TileRow:
    return (
        load(matrix, offset),
        load(matrix, offset + stride),
        load(matrix, offset + 2 * stride),
        load(matrix, offset + 3 * stride),
    )


@jit_inline
def _store_row(matrix: Array, offset: int, stride: int, row: TileRow) -> None:
    store(matrix, offset, row[0])
    store(matrix, offset + stride, row[1])
    store(matrix, offset + 2 * stride, row[2])
    store(matrix, offset + 3 * stride, row[3])


@jit_inline
def _load_tile(matrix: Array, offset: int, pitch: int) -> Tile:
    return (
        _load_row(matrix, offset, LANES),
        _load_row(matrix, offset + pitch, LANES),
        _load_row(matrix, offset + 2 * pitch, LANES),
        _load_row(matrix, offset + 3 * pitch, LANES),
    )


@jit_inline
def _store_tile(matrix: Array, offset: int, pitch: int, tile: Tile) -> None:
    _store_row(matrix, offset, LANES, tile[0])
    _store_row(matrix, offset + pitch, LANES, tile[1])
    _store_row(matrix, offset + 2 * pitch, LANES, tile[2])
    _store_row(matrix, offset + 3 * pitch, LANES, tile[3])


@jit_inline
def _subtract_product_2x2(
    sums: TileRow, a: Array, a_layout: Layout, b: Array, b_layout: Layout, term_count: int
) -> TileRow:
    """Apply `_subtract_product` to 2×2 entries, in row-major order."""
    sum00, sum01, sum10, sum11 = sums
    for p in range(term_count):
        i = a_layout[0] + p * a_layout[2]
        j = b_layout[0] + p * b_layout[2]
        a0, a1 = load(a, i), load(a, i + a_layout[1])
        b0, b1 = load(b, j), load(b, j + b_layout[1])
        sum00 -= a0 * b0
        sum01 -= a0 * b1
        sum10 -= a1 * b0
        sum11 -= a1 * b1
    return sum00, sum01, sum10, sum11


@jit_inline
def _subtract_product_2x4(
    upper: TileRow,
    lower: TileRow,
    a: Array,
    a_layout: Layout,
    b: Array,
    b_layout: Layout,
    term_count: int,
) -> tuple[TileRow, TileRow]:
    """Apply `_subtract_product` to two rows."""
    left = (upper[0], upper[1], lower[0], lower[1])
    left = _subtract_product_2x2(left, a, a_layout, b, b_layout, term_count)
    right = (upper[2], upper[3], lower[2], lower[3])
    right = _subtract_product_2x2(right, a, a_layout, b, _skip_two_rows(b_layout), term_count)
    return (left[0], left[1], right[0], right[1]), (left[2], left[3], right[2], right[3])


@jit_inline
def _skip_two_rows(layout: Layout) -> Layout:
    return layout[0] + 2 * layout[1], layout[1], layout[2]


@jit_inline
def _subtract_product(
    tile: Tile, a: Array, a_layout: Layout, b: Array, b_layout: Layout, term_count: int
) -> Tile:
    """Return ``tile[i, j] - sum(a[i, p] * b[j, p] for p in range(term_count))``."""
    row0, row1, row2, row3 = tile
    if not HAS_AVX512:  # A whole tile does not fit in the registers.
        row0, row1 = _subtract_product_2x4(row0, row1, a, a_layout, b, b_layout, term_count)
        lower_layout = _skip_two_rows(a_layout)
        row2, row3 = _subtract_product_2x4(row2, row3, a, lower_layout, b, b_layout, term_count)
        return row0, row1, row2, row3
    for p in range(term_count):
        a_column = _load_row(a, a_layout[0] + p * a_layout[2], a_layout[1])
        b_column = _load_row(b, b_layout[0] + p * b_layout[2], b_layout[1])
        row0 = _add_scaled_row(row0, -a_column[0], b_column)
        row1 = _add_scaled_row(row1, -a_column[1], b_column)
        row2 = _add_scaled_row(row2, -a_column[2], b_column)
        row3 = _add_scaled_row(row3, -a_column[3], b_column)
    return row0, row1, row2, row3


@jit_inline
def _solve_triangular_tile(
    tile: Tile, factor: Array, offset: int, row_stride: int, column_stride: int
) -> Tile:
    """Return L⁻¹ `tile` by forward substitution.

    L[i, j] is ``factor[offset + i * row_stride + j * column_stride]``, and its diagonal is stored
    as reciprocals.
    """
    l0 = _load_row(factor, offset, column_stride)
    l1 = _load_row(factor, offset + row_stride, column_stride)
    l2 = _load_row(factor, offset + 2 * row_stride, column_stride)
    l3 = _load_row(factor, offset + 3 * row_stride, column_stride)

    x0 = _scale_row(l0[0], tile[0])

    x1 = _add_scaled_row(tile[1], -l1[0], x0)
    x1 = _scale_row(l1[1], x1)

    x2 = _add_scaled_row(tile[2], -l2[0], x0)
    x2 = _add_scaled_row(x2, -l2[1], x1)
    x2 = _scale_row(l2[2], x2)

    x3 = _add_scaled_row(tile[3], -l3[0], x0)
    x3 = _add_scaled_row(x3, -l3[1], x1)
    x3 = _add_scaled_row(x3, -l3[2], x2)
    x3 = _scale_row(l3[3], x3)
    return x0, x1, x2, x3


@jit_inline
def _factor_diagonal_tile(factor: Array, offset: int, pitch: int, ridge: Vector) -> Vector:
    """Replace a tile S by the Cholesky factor of S + ridge I, with reciprocals on its diagonal.

    Return the sum of ridge / pivot, which approximates the nullity of S.
    """
    nullity = zero_vector(factor)
    for k in range(TILE_SIZE):
        pivot_row_offset = offset + k * pitch
        reciprocal = 1 / sqrt(maximum(load(factor, pivot_row_offset + k * LANES), 0) + ridge)
        nullity += ridge * reciprocal * reciprocal
        pivot_row = _scale_row(reciprocal, _load_row(factor, pivot_row_offset, LANES))
        _store_row(factor, pivot_row_offset, LANES, pivot_row)
        for i in range(k + 1, TILE_SIZE):
            row_offset = offset + i * pitch
            multiplier = -load(factor, pivot_row_offset + i * LANES)
            row = _add_scaled_row(_load_row(factor, row_offset, LANES), multiplier, pivot_row)
            _store_row(factor, row_offset, LANES, row)
        store(factor, pivot_row_offset + k * LANES, reciprocal)
    return nullity


@jit_inline
def factor_gram_matrix(
    x: Array, column_count: int, ridge: Vector, factor: Array, row_count: int
) -> Vector:
    """Set `factor` to the upper Cholesky factor of x xᵀ + ridge I. Return x's approximate rank."""
    x_pitch = x.size // row_count
    factor_pitch = factor.size // row_count
    rank = zero_vector(x) + row_count
    zero_row = (zero_vector(x), zero_vector(x), zero_vector(x), zero_vector(x))
    for i in range(0, row_count, TILE_SIZE):
        diagonal_offset = i * (factor_pitch + LANES)
        factor_columns_i = (i * LANES, LANES, factor_pitch)
        for j in range(i, row_count, TILE_SIZE):
            rows_i = (i * x_pitch, x_pitch, LANES)
            rows_j = (j * x_pitch, x_pitch, LANES)
            zero_tile = (zero_row, zero_row, zero_row, zero_row)
            negated = _subtract_product(zero_tile, x, rows_i, x, rows_j, column_count)
            tile = (
                _scale_row(-1, negated[0]),
                _scale_row(-1, negated[1]),
                _scale_row(-1, negated[2]),
                _scale_row(-1, negated[3]),
            )
            factor_columns_j = (j * LANES, LANES, factor_pitch)
            tile = _subtract_product(tile, factor, factor_columns_i, factor, factor_columns_j, i)
            if j > i:
                tile = _solve_triangular_tile(tile, factor, diagonal_offset, LANES, factor_pitch)
            _store_tile(factor, i * factor_pitch + j * LANES, factor_pitch, tile)
            if j == i:
                rank -= _factor_diagonal_tile(factor, diagonal_offset, factor_pitch, ridge)
    return maximum(rank, 0)


@jit_inline
def solve_factored_system(
    factor: Array, x: Array, column_count: int, out: Array, row_count: int, output_row_count: int
) -> None:
    """Set the last `output_row_count` rows of `out` to those of (UᵀU)⁻¹ x, with U the `factor`.

    `out` and `x` may be the same array.
    """
    x_pitch = x.size // row_count
    factor_pitch = factor.size // row_count
    for j in range(0, column_count * LANES, TILE_SIZE * LANES):
        # Forward substitution with Uᵀ.
        for i in range(0, row_count, TILE_SIZE):
            tile = _load_tile(x, i * x_pitch + j, x_pitch)
            factor_layout = (i * LANES, LANES, factor_pitch)
            tile = _subtract_product(tile, factor, factor_layout, out, (j, LANES, x_pitch), i)
            diagonal_offset = i * (factor_pitch + LANES)
            tile = _solve_triangular_tile(tile, factor, diagonal_offset, LANES, factor_pitch)
            _store_tile(out, i * x_pitch + j, x_pitch, tile)
        # Back substitution with U, which is forward substitution with negative strides.
        for i in range(row_count - 1, row_count - output_row_count, -TILE_SIZE):
            diagonal_offset = i * (factor_pitch + LANES)
            offset = i * x_pitch + j
            factor_layout = (diagonal_offset + LANES, -factor_pitch, LANES)
            out_layout = (offset + x_pitch, LANES, x_pitch)
            tile = _load_tile(out, offset, -x_pitch)
            tile = _subtract_product(
                tile, factor, factor_layout, out, out_layout, row_count - 1 - i
            )
            tile = _solve_triangular_tile(tile, factor, diagonal_offset, -factor_pitch, -LANES)
            _store_tile(out, offset, -x_pitch, tile)
