"""Operators with explicit entries, which allow matrix products and exact preconditioners."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.errors import InputError
from cs_image.operators.base import PictureOperator, Preconditioner, get_uncached_state

# With more rows and more columns than this, the eigendecomposition costs more than it saves.
_MAX_DECOMPOSITION_SIZE = 2500
# Eigenvalues below this fraction of the mean are lost in the rounding of float32.
_MIN_RELATIVE_EIGENVALUE = 1e-6
# The channels of an image request the same few row masks. Each entry is up to count² floats.
_MAX_CACHED_DECOMPOSITIONS = 12
# With a relative spread of the eigenvalues below this, A Aᵀ counts as a multiple of the identity.
_TIGHT_FRAME_TOLERANCE = 1e-3
# With at most this many entries, BLAS threads wait for each other longer than they compute, above
# all while another process occupies a core.
_MAX_SINGLE_THREADED_ENTRIES = 2**21
# The blocks of one parallel task. Fewer would spend their time on packing the matrix.
_BLOCKS_PER_TASK = 256
# Eliminating an excluded row stores one vector. Above this total size, iterating is cheaper.
_MAX_ELIMINATION_ENTRIES = 2**22


class _Eigendecomposition(NamedTuple):
    """The nonzero eigenvalues of A Aᵀ in ascending order, and their float32 eigenvectors."""

    eigenvalues: Array
    eigenvectors: Array


class Matrix(PictureOperator):
    """A dense float matrix of shape (count, n), on signals of any `shape` with n entries."""

    def __init__(self, entries: Array, shape: tuple[int, ...] | None = None) -> None:
        self.entries = entries
        self.count = len(entries)
        self.shape = shape or entries.shape[1:]
        self._decompositions: dict[bytes, _Eigendecomposition] = {}

    def __getstate__(self) -> dict[str, object]:
        return get_uncached_state(self) | {"_decompositions": {}}

    @cached_property
    def _float32_entries(self) -> Array:
        return self.entries.astype(np.float32, copy=False)

    @cached_property
    def _gram_matrix(self) -> Array:
        matrix = self.entries.astype(np.float64, copy=False)
        return matrix @ matrix.T

    def get_entries(self, dtype: np.dtype) -> Array:
        """Return the entries in the precision for a product with a vector of `dtype`."""
        return self._float32_entries if dtype == np.float32 else self.entries

    def _limit_threads(self) -> AbstractContextManager[None]:
        """Return a context in which BLAS uses one thread, if the matrix is small."""
        is_small = self.entries.size <= _MAX_SINGLE_THREADED_ENTRIES
        return parallel.limit_blas_threads() if is_small else nullcontext()

    def multiply_rows(self, vectors: Array, *, is_adjoint: bool) -> Array:
        """Apply the matrix, or its transpose if `is_adjoint`, to each row of `vectors`."""
        entries = self.get_entries(vectors.dtype)
        factor = entries if is_adjoint else entries.T
        products = np.empty((len(vectors), factor.shape[1]), np.result_type(vectors, factor))

        def multiply_range(start: int, stop: int) -> None:
            np.matmul(vectors[start:stop], factor, out=products[start:stop])

        task_count = max(len(vectors) // _BLOCKS_PER_TASK, 1)
        with parallel.limit_blas_threads() if task_count > 1 else self._limit_threads():
            parallel.map_ranges(multiply_range, len(vectors), math.ceil(len(vectors) / task_count))
        return products

    def forward(self, x: Array) -> Array:
        """Return the product of the matrix and the flattened `x`."""
        return self.get_entries(x.dtype) @ x.reshape(-1)

    def adjoint(self, y: Array) -> Array:
        """Return the product of the transposed matrix and `y`, in `shape`."""
        return (y @ self.get_entries(y.dtype)).reshape(self.shape)

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the exact inverse for `row_mask`, unless the matrix is too large."""
        return self.create_gram_inverse(row_mask)

    def create_gram_inverse(
        self, row_mask: Array | None, reference_eigenvalue: float | None = None
    ) -> Preconditioner | None:
        """Return the pseudoinverse of A Aᵀ + damping I, or None for a large or zero matrix.

        It is scaled to a gain of 1 at `reference_eigenvalue`, which defaults to the mean
        eigenvalue. It also accepts the concatenated measurements of several signals.
        """
        if min(self.entries.shape) > _MAX_DECOMPOSITION_SIZE:
            return None
        if row_mask is None:
            row_mask = np.ones(self.count, bool)
        eigenvalues, eigenvectors = self._get_decomposition(row_mask)
        if not eigenvalues.size:
            return None
        reference = reference_eigenvalue or eigenvalues.mean()
        is_tight = self._is_tight(eigenvalues)

        def solve(b: Array, damping: float) -> Array:
            gains = ((reference + damping) / (eigenvalues + damping)).astype(np.float32)
            if is_tight:
                return b.reshape(-1) * gains[0]
            vectors = b.reshape(-1, self.count).astype(np.float32, copy=False)
            with self._limit_threads():
                solution = (vectors @ eigenvectors * gains) @ eigenvectors.T
            return solution.reshape(-1).astype(b.dtype, copy=False)

        return solve

    def create_batch_inverse(
        self, row_masks: Array, reference_eigenvalue: float
    ) -> Preconditioner | None:
        """Return `create_gram_inverse` for several signals, each with its row of `row_masks`.

        All signals share the decomposition for all rows. An excluded measurement is replaced by
        the value that the others predict, which makes the result exact without damping. With
        damping, the system is well conditioned, and the inverse for all rows approximates it.
        """
        inverse = self.create_gram_inverse(None, reference_eigenvalue)
        if inverse is None:
            return None
        eliminations = self._compute_eliminations(row_masks)

        def solve(b: Array, damping: float) -> Array:
            if damping or not eliminations:
                return inverse(b, damping)
            vectors = b.reshape(row_masks.shape).copy()
            for index, rows, weights in eliminations:
                vectors[index, rows] -= weights @ vectors[index]
            solution = inverse(vectors, 0).reshape(row_masks.shape)
            for index, rows, weights in eliminations:  # The transpose of the loop above.
                solution[index] -= solution[index, rows] @ weights
            return solution.reshape(-1)

        return solve

    def _compute_eliminations(self, row_masks: Array) -> list[tuple[int, Array, Array]]:
        """Return each signal's index, its excluded rows h, and K[h, h]⁻¹ K[h] for K = (A Aᵀ)⁻¹."""
        eigenvalues, eigenvectors = self._get_decomposition(np.ones(self.count, bool))
        indices, rows = np.nonzero(~row_masks)
        if (
            self._is_tight(eigenvalues)
            or not 0 < rows.size * self.count <= _MAX_ELIMINATION_ENTRIES
        ):
            return []
        basis = eigenvectors.astype(np.float64)
        # Dependent rows determine each other, so the null space gets the largest gain.
        null_gain = 0.0
        if eigenvalues.size < self.count:
            null_gain = 1 / (_MIN_RELATIVE_EIGENVALUE * eigenvalues.mean())
        inverse_rows = (basis[rows] * (1 / eigenvalues - null_gain)) @ basis.T
        inverse_rows[np.arange(rows.size), rows] += null_gain
        eliminations = []
        for index in np.unique(indices):
            signal_rows, inverse = rows[indices == index], inverse_rows[indices == index]
            weights = np.linalg.solve(inverse[:, signal_rows], inverse)
            eliminations.append((index, signal_rows, weights.astype(np.float32)))
        return eliminations

    def _is_tight(self, eigenvalues: Array) -> bool:
        """Return whether these nonzero `eigenvalues` are those of a multiple of the identity."""
        is_full_rank = eigenvalues.size == self.count
        return is_full_rank and np.ptp(eigenvalues) < _TIGHT_FRAME_TOLERANCE * eigenvalues[0]

    def _get_decomposition(self, row_mask: Array) -> _Eigendecomposition:
        key = row_mask.tobytes()
        decomposition = self._decompositions.get(key)
        if decomposition is None:
            with self._limit_threads():
                decomposition = self._compute_decomposition(row_mask)
            # The dictionary is replaced and never mutated, because other threads may be reading it.
            items = [*self._decompositions.items(), (key, decomposition)]
            self._decompositions = dict(items[-_MAX_CACHED_DECOMPOSITIONS:])
        return decomposition

    def _compute_decomposition(self, row_mask: Array) -> _Eigendecomposition:
        """Decompose A Aᵀ for the rows in `row_mask`. The eigenvectors are zero on other rows."""
        if self.count <= self.entries.shape[1]:
            gram_matrix = self._gram_matrix[np.ix_(row_mask, row_mask)]
            eigenvalues, vectors = _compute_nonzero_eigenpairs(gram_matrix)
        else:  # AᵀA is smaller, and has the same nonzero eigenvalues.
            matrix = self.entries[row_mask].astype(np.float64, copy=False)
            eigenvalues, right_vectors = _compute_nonzero_eigenpairs(matrix.T @ matrix)
            vectors = matrix @ (right_vectors / np.sqrt(eigenvalues))
        eigenvectors = np.zeros((self.count, eigenvalues.size), np.float32)
        eigenvectors[row_mask] = vectors
        return _Eigendecomposition(eigenvalues, eigenvectors)


def _compute_nonzero_eigenpairs(gram_matrix: Array) -> tuple[Array, Array]:
    """Return the eigenpairs without the numerically zero ones, which dependent rows cause."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
    threshold = _MIN_RELATIVE_EIGENVALUE * eigenvalues.sum() / max(eigenvalues.size, 1)
    is_nonzero = eigenvalues > threshold
    return eigenvalues[is_nonzero], eigenvectors[:, is_nonzero]


class Patterns(PictureOperator):
    """An operator whose measurements are the inner products of the image with real patterns.

    Parameters
    ----------
    patterns : array_like of shape (count, h, w)
        The patterns, which may have any real values.
    shape : tuple of int, optional
        The (H, W) of the image, by default (h, w). A larger multiple of (h, w) describes a block
        imager: every block is measured with the same patterns, and the measurements are ordered
        block by block, in row-major order.

    Raises
    ------
    InputError
        If the patterns are not real, not finite or all zero, or do not tile `shape`.

    Examples
    --------
    >>> masks = np.random.default_rng(0).integers(0, 2, (50, 16, 16))
    >>> Patterns(masks, shape=(32, 64)).count
    400
    """

    def __init__(self, patterns: ArrayLike, shape: tuple[int, int] | None = None) -> None:
        stack = np.asarray(patterns)
        if stack.ndim != 3 or not stack.size or stack.dtype.kind not in "buif":
            raise InputError(
                f"patterns has dtype {stack.dtype} and shape {stack.shape};"
                " give a real array of shape (count, h, w)"
            )
        self._block_shape = stack.shape[1:]
        self.shape = tuple(shape or self._block_shape)
        if len(self.shape) != 2 or np.remainder(self.shape, self._block_shape).any():
            raise InputError(
                f"patterns of shape {self._block_shape} do not tile shape={self.shape};"
                " give a multiple of their shape"
            )
        self._grid_shape = (
            self.shape[0] // self._block_shape[0],
            self.shape[1] // self._block_shape[1],
        )
        entries = as_float_matrix(stack.reshape(len(stack), -1))
        invalid_indices = np.flatnonzero(~np.isfinite(entries.sum(axis=1)))
        if invalid_indices.size:
            raise InputError(
                f"pattern {invalid_indices[0] + 1} contains NaN or infinity; replace or remove it"
            )
        if not entries.any():
            raise InputError("the patterns are all zero; check the variable that holds them")
        self._matrix = Matrix(entries)
        self.count = math.prod(self._grid_shape) * len(stack)

    def forward(self, x: Array) -> Array:
        """Compute the inner product of each pattern with each block.

        Parameters
        ----------
        x : ndarray of shape (H, W)
            The image.

        Returns
        -------
        ndarray of shape (count,)
            The measurements.
        """
        x = as_kernel_array(x, self.shape)
        block_rows, block_columns = self._grid_shape
        blocks = x.reshape(block_rows, self._block_shape[0], block_columns, -1).swapaxes(1, 2)
        vectors = blocks.reshape(-1, *self._matrix.shape)
        return self._matrix.multiply_rows(vectors, is_adjoint=False).reshape(-1)

    def adjoint(self, y: Array) -> Array:
        """Compute the sum of the patterns in each block, weighted by the measurements.

        Parameters
        ----------
        y : ndarray of shape (count,)
            The measurements.

        Returns
        -------
        ndarray of shape (H, W)
            The back-projection.
        """
        y = as_kernel_array(y, (self.count,))
        vectors = self._matrix.multiply_rows(y.reshape(-1, self._matrix.count), is_adjoint=True)
        blocks = vectors.reshape(*self._grid_shape, *self._block_shape)
        return blocks.swapaxes(1, 2).reshape(self.shape)

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the inverse of A Aᵀ + damping I, unless the patterns are too many.

        Parameters
        ----------
        row_mask : ndarray of bool with shape (count,), or None
            The rows that are in use. A block imager ignores it, and inverts for all rows.

        Returns
        -------
        callable or None
            A function ``(b, damping) -> w``.
        """
        is_single_block = self._grid_shape == (1, 1)
        return self._matrix.preconditioner(row_mask if is_single_block else None)

    def compute_squared_radii(self) -> Array:
        """Estimate the squared frequency of each row, from how often its pattern crosses its mean.

        Returns
        -------
        ndarray of shape (count,)
            The sum over both axes of the squared number of crossings.
        """
        entries = self._matrix.entries
        is_above_mean = entries > entries.mean(axis=1, keepdims=True)
        is_above_mean = is_above_mean.reshape(-1, *self._block_shape)
        vertical_crossings = np.diff(is_above_mean, axis=1).sum(axis=(1, 2))
        horizontal_crossings = np.diff(is_above_mean, axis=2).sum(axis=(1, 2))
        return np.tile(vertical_crossings**2 + horizontal_crossings**2, math.prod(self._grid_shape))


def as_float_matrix(entries: Array) -> Array:
    """Return contiguous float64 for double or extended precision, and otherwise float32.

    Masks and other integers thereby take half the memory.
    """
    is_double = entries.dtype.type in (np.double, np.longdouble)
    return np.ascontiguousarray(entries, np.float64 if is_double else np.float32)
