"""Block compressed sensing: one matrix on every square block, as in most published tables."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cs_image import randomness
from cs_image._util import parallel
from cs_image._util.arrays import Array, as_kernel_array, as_numeric_array
from cs_image.errors import InputError
from cs_image.operators.base import Preconditioner, Subband
from cs_image.operators.dense import Matrix, Patterns
from cs_image.operators.gaussian import orthonormalize_rows
from cs_image.operators.state import OperatorState, StatefulOperator

DEFAULT_BLOCK_SIZE = 33
"""The block size of a seeded matrix. Part of the file format: do not change."""
MAX_BLOCK_SIZE = 128


def validate_block_matrix(matrix: ArrayLike) -> Array:
    """Validate a custom (m, B²) `matrix`, and return it in float32."""
    array = as_numeric_array("matrix", matrix)
    if array.ndim != 2 or not array.size or np.iscomplexobj(array):
        raise InputError(
            f"matrix has dtype {array.dtype} and shape {array.shape};"
            " give a real one of shape (m, B*B)"
        )
    row_count, column_count = array.shape
    if row_count > column_count or not _is_perfect_square(column_count):
        is_transposed = row_count > column_count and _is_perfect_square(row_count)
        hint = "transpose it" if is_transposed else "check the variable that holds it"
        raise InputError(
            f"matrix has {row_count} rows and {column_count} columns, but needs one column for each"
            f" pixel of a square block and at most as many rows; {hint}"
        )
    if column_count > MAX_BLOCK_SIZE**2:
        raise InputError(
            f"matrix has the block size {math.isqrt(column_count)}, which is more than"
            f" {MAX_BLOCK_SIZE}; for the matrix of a whole image, use Measurements.from_operator"
        )
    with np.errstate(over="ignore"):
        entries = array.astype(np.float32)
    if not np.isfinite(entries).all() or not entries.any():
        raise InputError(
            "matrix is all zero in float32, or contains NaN or infinity; check its entries"
        )
    return entries


def _is_perfect_square(value: int) -> bool:
    return math.isqrt(value) ** 2 == value


def get_block_size(matrix: Array | None) -> int:
    """Return the block size of a custom `matrix`, or the default for None."""
    return DEFAULT_BLOCK_SIZE if matrix is None else math.isqrt(matrix.shape[1])


def count_blocks(shape: tuple[int, ...], block_size: int) -> int:
    """Return the number of blocks that cover a plane of `shape`."""
    return math.ceil(shape[0] / block_size) * math.ceil(shape[1] / block_size)


class _BlockGroup(NamedTuple):
    """The blocks that have the same extent in the image, and the columns that apply to them."""

    block_indices: Array
    submatrix: Matrix


class Block(StatefulOperator):
    """One matrix applied to each block of the image, which is flattened in row-major order.

    The image is zero-padded at the bottom and on the right to a whole number of blocks. Without a
    custom `matrix`, a Gaussian matrix with orthonormal rows is drawn from `seed`.
    """

    def __init__(
        self, shape: tuple[int, ...], count: int, seed: int, matrix: Array | None = None
    ) -> None:
        self.shape = shape
        self.count = count
        self.matrix = matrix
        self._seed = seed
        block_size = get_block_size(matrix)
        block_count = count_blocks(shape, block_size)
        row_count, remainder = divmod(count, block_count)
        matches_matrix = matrix is None or row_count == len(matrix)
        if remainder or not 0 < row_count <= block_size**2 or not matches_matrix:
            raise InputError(
                f"count={count} does not fit the {block_count} blocks of shape={shape};"
                " give the block count times the row count of the matrix"
            )
        if matrix is None:
            samples = randomness.normal(seed, 0, row_count * block_size**2)
            with parallel.limit_blas_threads():
                matrix = orthonormalize_rows(samples.reshape(row_count, -1))
            if row_count < block_size**2:
                # The rows are a random orthonormal sample of the space of padded images.
                self.random = True
                self.bands = (Subband(0, count, block_count * block_size**2),)
        self._patterns = matrix.reshape(row_count, block_size, block_size)
        height, width = shape
        self._padding = [(0, -height % block_size), (0, -width % block_size)]
        padded_shape = (height + self._padding[0][1], width + self._padding[1][1])
        self._padded_operator = Patterns(self._patterns, padded_shape)
        self._block_groups = self._group_blocks_by_extent()

    @classmethod
    def export_state(cls, operators: Sequence[Self]) -> OperatorState:
        """Return the custom matrix, which all planes share, if there is one."""
        return OperatorState(matrix=operators[0].matrix)

    @classmethod
    def restore_operators(
        cls, state: OperatorState, *, shape: tuple[int, ...], counts: tuple[int, ...], seed: int
    ) -> tuple[Self, ...]:
        """Rebuild the operators of a custom matrix. Seeded ones have no state."""
        if state.matrix is None:
            return ()
        matrix = validate_block_matrix(state.matrix)
        return tuple(cls(shape, count, seed, matrix) for count in counts)

    def __getstate__(self) -> dict[str, object]:
        # These hold up to six copies of the matrix, and `__setstate__` rebuilds them.
        derived_names = ("_patterns", "_padded_operator", "_block_groups")
        return {name: value for name, value in vars(self).items() if name not in derived_names}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        Block.__init__(self, self.shape, self.count, self._seed, self.matrix)

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`, block by block."""
        padded = np.pad(as_kernel_array(x, self.shape), self._padding)
        return self._padded_operator.forward(padded)

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        height, width = self.shape
        return np.ascontiguousarray(self._padded_operator.adjoint(y)[:height, :width])

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the inverse of each block, which is exact for `row_mask` without damping."""
        row_count = len(self._patterns)
        mean_eigenvalue = float(np.square(self._patterns, dtype=float).sum()) / row_count
        if row_mask is None:
            row_mask = np.ones(self.count, bool)
        inverses = []
        for group in self._block_groups:
            row_masks = row_mask.reshape(-1, row_count)[group.block_indices]
            with parallel.limit_blas_threads():
                inverse = group.submatrix.create_batch_inverse(row_masks, mean_eigenvalue)
            if inverse is None:
                return None
            inverses.append((group.block_indices, inverse))

        @parallel.limit_blas_threads()
        def solve(b: Array, damping: float) -> Array:
            blocks = b.reshape(-1, row_count)
            solution = np.zeros_like(blocks)
            for indices, inverse in inverses:
                solution[indices] = inverse(blocks[indices], damping).reshape(len(indices), -1)
            return solution.reshape(-1)

        return solve

    def _group_blocks_by_extent(self) -> list[_BlockGroup]:
        """Group the blocks by their extent. One that overhangs the image uses fewer columns."""
        row_count, block_size, _ = self._patterns.shape
        heights, widths = (
            np.minimum(length - np.arange(0, length, block_size), block_size)
            for length in self.shape
        )
        return [
            _BlockGroup(
                block_indices=np.flatnonzero(np.outer(heights == height, widths == width)),
                submatrix=Matrix(self._patterns[:, :height, :width].reshape(row_count, -1)),
            )
            for height in np.unique(heights)
            for width in np.unique(widths)
        ]
