"""Least squares on a support or with a diagonal prior, by Cholesky or by conjugate gradients."""

import numpy as np
from scipy.linalg.blas import dtrsv

from cs_image._util.arrays import Array
from cs_image.operators.dense import Matrix
from cs_image.operators.matrix import estimate_column_energy, to_dense_array
from cs_image.solvers.base import Problem
from cs_image.solvers.sparse.base import has_wavelet_basis
from cs_image.solvers.sparse.numerics import dot, find_kth_magnitude, get_epsilon

MAX_DENSE_ENTRIES = 2**19
"""The largest m·n for which a matrix-free operator is converted to a dense array."""

_MAX_CHOLESKY_FLOPS = 5e9  # The multiplications of one factorization: some tenths of a second.
# Conjugate gradients for a weighted problem stop early, since the outer iteration continues from
# their result.
_WEIGHTED_CG_TOL = 0.05
_WEIGHTED_CG_MAX_ITER = 30


class LeastSquares:
    """The least-squares subproblems of one `Problem`.

    They are solved by a Cholesky factorization if A is small enough, and otherwise by
    preconditioned conjugate gradients (CG).

    Attributes
    ----------
    problem : Problem
        The problem that supplies A and y.
    column_energy : float
        The mean squared norm of the columns of A.
    matrix : ndarray or None
        A as a dense float64 array, or None for a large matrix-free operator.
    """

    def __init__(self, problem: Problem) -> None:
        op = problem.op
        self.problem = problem
        self.column_energy = estimate_column_energy(op)
        max_entry_count = op.entries.size if isinstance(op, Matrix) else MAX_DENSE_ENTRIES
        self.matrix = to_dense_array(op, max_entry_count)

    def solve_on_support(self, x: Array, support: Array, *, tol: float, max_iter: int) -> Array:
        """Minimize ‖Ax − y‖ over the entries of `x` in `support`, with the others held fixed.

        CG stops once the gradient has fallen to `tol` times its initial norm, or after `max_iter`
        iterations. A factorization ignores both.
        """
        if self.matrix is None or not self._is_cholesky_affordable(support.size):
            support_mask = np.zeros_like(x)
            support_mask[support] = 1
            return _run_conjugate_gradients(
                self.problem, x, preconditioner=support_mask, tol=tol, max_iter=max_iter
            )
        x = x.copy()
        y = self.problem.y
        columns = self.matrix[:, support]
        residual = y - self.matrix @ x
        self.problem.matvec_counter.add(1)
        if has_wavelet_basis(self.problem):
            # Without a ridge term, nearly collinear wavelets would get huge values that cancel.
            weight = 0.1 * self.column_energy * dot(residual, residual) / dot(y, y)
            x[support] = self._solve_ridge(columns, residual + columns @ x[support], weight)
            self.problem.matvec_counter.add(support.size / x.size)
        else:
            x[support] += self._solve_ridge(columns, residual, weight=0.0)
        return x

    def solve_weighted(self, x0: Array, variances: Array, weight: float) -> Array:
        """Minimize ‖Ax − y‖² + weight·Σ x²/variances.

        The minimizer is DAᵀ(ADAᵀ + weight·I)⁻¹y with D = diag(variances). CG only approaches it,
        starting from `x0`.
        """
        if self.matrix is None or not self._is_cholesky_affordable(x0.size):
            return self._solve_weighted_by_cg(x0, variances, weight)
        x = np.zeros_like(x0)
        active = np.flatnonzero(variances > 1e-200 * variances.max())
        if active.size:
            stds = np.sqrt(variances[active], dtype=np.float64)
            columns = self.matrix if active.size == x.size else self.matrix.take(active, axis=1)
            x[active] = stds * self._solve_ridge(columns * stds, self.problem.y, weight)
        return x

    def _solve_weighted_by_cg(self, x0: Array, variances: Array, weight: float) -> Array:
        energy = self.column_energy
        epsilon = get_epsilon(x0)
        # A weight far below the smaller variances hardly changes the solution, but stalls CG.
        typical_variance = find_kth_magnitude(variances, self.problem.op.count / 2)
        roundoff_weight = epsilon**2 * dot(x0, x0) / x0.size * energy
        weight = max(weight, 0.02 * energy * typical_variance, roundoff_weight)
        penalties = weight / np.maximum(variances, epsilon * weight / energy)
        return _run_conjugate_gradients(
            self.problem,
            x0,
            preconditioner=1 / (energy + penalties),
            penalties=penalties,
            tol=_WEIGHTED_CG_TOL,
            max_iter=_WEIGHTED_CG_MAX_ITER,
        )

    def _is_cholesky_affordable(self, column_count: int) -> bool:
        row_count = self.problem.op.count
        return row_count * column_count * min(row_count, column_count) <= _MAX_CHOLESKY_FLOPS

    def _solve_ridge(self, columns: Array, y: Array, weight: float) -> Array:
        """Solve a ridge problem on a subset of the columns, and count its cost in matvecs."""
        # Each row of the Gram matrix takes one matvec with the subset, and y takes another.
        subset_matvec_count = min(columns.shape) + 1
        total_column_count = self.problem.op.shape[0]
        self.problem.matvec_counter.add(subset_matvec_count * columns.shape[1] / total_column_count)
        return _solve_ridge_by_cholesky(columns, y, weight)


def _solve_ridge_by_cholesky(B: Array, y: Array, weight: float) -> Array:
    """Minimize ‖Bc − y‖² + weight·‖c‖² over c, by factorizing the smaller of BBᵀ and BᵀB."""
    is_wide = B.shape[1] > B.shape[0]
    gram = B @ B.T if is_wide else B.T @ B
    # The lower bounds keep the matrix positive definite if the columns are linearly dependent.
    gram.flat[:: len(gram) + 1] += max(weight, 1e-15 * gram.trace(), np.finfo(float).tiny)
    upper = np.linalg.cholesky(gram).T
    right_hand_side = y if is_wide else y @ B
    # cho_solve would start SciPy's BLAS threads, which then compete with NumPy's for the cores.
    solution = dtrsv(upper, dtrsv(upper, right_hand_side, trans=1))
    return solution @ B if is_wide else solution


def _run_conjugate_gradients(
    problem: Problem,
    x: Array,
    *,
    preconditioner: Array,
    penalties: Array | None = None,
    tol: float,
    max_iter: int,
) -> Array:
    """Minimize ‖Ax − y‖² + Σ penalties·x² by CG on the normal equations, starting from `x`.

    `preconditioner` is diagonal, and x stays fixed where it is zero. Every iteration lowers the
    objective, so stopping early is safe.
    """
    op = problem.op
    residual = op.adjoint(problem.y - op.forward(x))  # That of the normal equations.
    if penalties is not None:
        residual -= penalties * x
    direction = preconditioner * residual
    squared_norm = dot(residual, direction)
    target_squared_norm = tol**2 * squared_norm
    for _ in range(max_iter):
        hessian_product = op.adjoint(op.forward(direction))
        if penalties is not None:
            hessian_product += penalties * direction
        curvature = dot(direction, hessian_product)
        if squared_norm <= target_squared_norm or curvature <= 0:
            break
        step_size = squared_norm / curvature
        x = x + step_size * direction
        residual -= step_size * hessian_product
        preconditioned = preconditioner * residual
        previous_squared_norm = squared_norm
        squared_norm = dot(residual, preconditioned)
        if squared_norm <= target_squared_norm:
            break
        direction = preconditioned + squared_norm / previous_squared_norm * direction
    return x
