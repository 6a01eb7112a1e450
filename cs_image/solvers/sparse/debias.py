"""Debiasing: a least-squares refit that removes the shrinkage of an L1 solution."""

from cs_image._util.arrays import Array
from cs_image.solvers.base import Problem
from cs_image.solvers.sparse.least_squares import LeastSquares
from cs_image.solvers.sparse.numerics import (
    count_significant_entries,
    find_largest_indices,
    get_epsilon,
)

# A fit with nearly as many unknowns as measurements would amplify the noise.
_MIN_ROWS_PER_UNKNOWN_SPARSE = 2
_MIN_ROWS_PER_UNKNOWN_COMPRESSIBLE = 8
_MAX_CG_ITER = 200


def debias(problem: Problem, x: Array) -> Array:
    """Return a copy of `x` in which the nonzeros are refitted by least squares.

    If the problem is underdetermined, only the m/2 largest entries are refitted, or the m/8 largest
    of a compressible x. The others keep their values.
    """
    support_size = count_significant_entries(x)
    if support_size == 0:
        return x.copy()
    row_count = problem.op.count
    if row_count < x.size:
        rows_per_unknown = (
            _MIN_ROWS_PER_UNKNOWN_SPARSE
            if problem.is_sparse
            else _MIN_ROWS_PER_UNKNOWN_COMPRESSIBLE
        )
        support_size = min(support_size, max(row_count // rows_per_unknown, 1))
    support = find_largest_indices(x, support_size)
    return LeastSquares(problem).solve_on_support(
        x, support, tol=get_epsilon(x) ** 0.6, max_iter=_MAX_CG_ITER
    )
