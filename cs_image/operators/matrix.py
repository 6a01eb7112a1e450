"""Operators on flat vectors, and the properties of them that the sparse solvers need."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.operators.base import Operator
from cs_image.operators.dense import Matrix
from cs_image.operators.external import ExternalOperator, OperatorLike

_ENTRIES_PER_TASK = 2**16  # More entries amortize the call overhead; fewer balance the threads.
_MAX_BLOCK_COUNT = 4  # More blocks save copies when columns are added, but slow down each product.
_ENERGY_PROBE_COUNT = 8  # Each probe costs one product, and reduces the variance of the estimate.
_MAX_EXACT_NORM_ENTRIES = 1024  # Up to this size, an SVD is faster than the Lanczos iteration.
_LANCZOS_TOLERANCE = 1e-6

_lipschitz_cache: WeakKeyDictionary[Operator, float] = WeakKeyDictionary()


class ColumnSubset(Operator):
    """A growing subset of the columns of `matrix`, in the order of `indices`.

    Gathering columns is slow, so each is copied only once, into a contiguous block.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.count = matrix.count
        self.indices = np.empty(0, np.intp)
        self.shape = (0,)
        self._blocks: list[tuple[slice, Array]] = []

    def add_columns(self, indices: Array) -> None:
        """Append those of the distinct column `indices` that are not yet in the subset."""
        new_indices = np.setdiff1d(indices, self.indices, assume_unique=True)
        if not new_indices.size:
            return
        entries = self.matrix.entries
        block = np.empty((self.count, new_indices.size), entries.dtype)

        def gather_rows(start: int, stop: int) -> None:
            # The default mode would buffer the output.
            entries[start:stop].take(new_indices, axis=1, out=block[start:stop], mode="clip")

        parallel.map_ranges(gather_rows, self.count, _ENTRIES_PER_TASK // new_indices.size)
        columns = slice(self.indices.size, self.indices.size + new_indices.size)
        self._blocks.append((columns, block))
        self.indices = np.concatenate([self.indices, new_indices])
        self.shape = self.indices.shape
        if len(self._blocks) > _MAX_BLOCK_COUNT:
            merged = np.hstack([block for _, block in self._blocks])
            self._blocks = [(slice(self.indices.size), merged)]

    def forward(self, x: Array) -> Array:
        """Return the combination of the columns with the coefficients `x`."""
        products = [block @ x[columns] for columns, block in self._blocks]
        return np.sum(products, axis=0, dtype=x.dtype)

    def adjoint(self, y: Array) -> Array:
        """Return the inner product of each column with `y`."""
        return np.concatenate([y @ block for _, block in self._blocks], dtype=y.dtype)


def as_operator(matrix: OperatorLike) -> Operator:
    """Convert a matrix or a linear operator to an `Operator` on flat vectors.

    Parameters
    ----------
    matrix : array_like, sparse matrix, LinearOperator or Operator
        The linear map. An array is stored in float64.

    Returns
    -------
    Operator
        The real operator. A complex measurement becomes two adjacent real ones.

    Raises
    ------
    InputError
        If `matrix` is not finite, or its adjoint does not match it.

    Examples
    --------
    >>> as_operator([[1.0, 2.0]]).forward(np.array([3.0, 4.0]))
    array([11.])
    """
    return ExternalOperator(matrix).to_vector_operator(use_float64=True)


def to_dense_array(op: Operator, max_entry_count: int) -> Array | None:
    """Return `op` as a float64 matrix, or None if that has more than `max_entry_count` entries."""
    column_count = op.shape[0]
    if op.count * column_count > max_entry_count:
        return None
    if isinstance(op, Matrix):
        return op.entries.astype(np.float64, copy=False)
    if op.count > column_count:
        return np.array([op.forward(unit_vector) for unit_vector in np.eye(column_count)]).T
    return np.array([op.adjoint(unit_vector) for unit_vector in np.eye(op.count)])


def estimate_column_energy(op: Operator) -> float:
    """Return the mean squared column norm. For a matrix-free operator it is a random estimate."""
    column_count = op.shape[0]
    if op.orthonormal:
        return op.count / column_count
    if isinstance(op, Matrix):
        return float(np.linalg.norm(op.entries)) ** 2 / column_count
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (_ENERGY_PROBE_COUNT, op.count))
    return float(np.mean([np.mean(op.adjoint(probe) ** 2) for probe in probes]))


def lipschitz(op: Operator) -> float:
    """Compute ‖A‖₂², the Lipschitz constant of the gradient of ½‖Ax − y‖².

    Parameters
    ----------
    op : Operator
        An operator on flat vectors.

    Returns
    -------
    float
        The largest eigenvalue of A Aᵀ. It is cached for each operator.
    """
    if op.orthonormal:
        return 1.0
    if isinstance(op, ColumnSubset):  # The subset grows, but the full matrix bounds its norm.
        return lipschitz(op.matrix)
    if op not in _lipschitz_cache:
        _lipschitz_cache[op] = _compute_max_eigenvalue(op)
    return _lipschitz_cache[op]


def _compute_max_eigenvalue(op: Operator) -> float:
    # The Lanczos iteration needs at least two rows, so a single row is always made dense.
    max_entry_count = _MAX_EXACT_NORM_ENTRIES if op.count > 1 else op.shape[0]
    matrix = to_dense_array(op, max_entry_count)
    if matrix is not None:
        return float(np.linalg.norm(matrix, 2)) ** 2
    # ARPACK's tolerance becomes absolute for tiny eigenvalues, so scale them to about 1.
    scale = estimate_column_energy(op)
    gram_operator = LinearOperator(
        (op.count, op.count), matvec=lambda y: op.forward(op.adjoint(y)) / scale, dtype=np.float64
    )
    v0 = np.random.default_rng(0).standard_normal(op.count)
    (eigenvalue,) = eigsh(
        gram_operator, 1, v0=v0, tol=_LANCZOS_TOLERANCE, return_eigenvectors=False
    )
    return scale * float(eigenvalue)
