"""The minimum-norm correction that makes a signal consistent with its measurements."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cs_image._util import memory
from cs_image._util.arrays import Array, compute_rms
from cs_image.operators.base import Operator, Preconditioner, get_uncached_state

# A residual whose Rayleigh quotient is below this fraction of the largest so far is numerically
# outside the range of the operator, so no iteration can reduce it.
_MIN_RELATIVE_RAYLEIGH_QUOTIENT = 1e-9
# A smaller inner product may have lost its terms to underflow in float32.
_MIN_FLOAT32_DOT = 1e-20


class Correction(NamedTuple):
    """The dual variable `w`, the signal x = Aᵀw, and `predicted` = A x on the active rows."""

    w: Array
    x: Array
    predicted: Array


class Projection:
    """The minimizer of ‖A x − b‖² + damping·‖x‖² over the rows of `op` in `row_mask`, or all rows.

    With orthonormal rows it takes one product. Otherwise it runs the preconditioned conjugate
    residual method on (A Aᵀ + damping I) w = b. Unlike conjugate gradients, that never increases
    the residual, even if the rows are linearly dependent or the system is inconsistent.
    """

    def __init__(self, op: Operator, row_mask: Array | None = None) -> None:
        self.op = op
        self.row_mask = row_mask
        self.excluded_rows = np.empty(0, int) if row_mask is None else np.flatnonzero(row_mask == 0)
        # Fill the cache now, so that concurrent calls do not repeat a factorization.
        _ = self._preconditioner

    def __getstate__(self) -> dict[str, object]:
        return get_uncached_state(self)

    @cached_property
    def _preconditioner(self) -> Preconditioner | None:
        return None if self.op.orthonormal else self.op.preconditioner(self.row_mask)

    def apply_row_mask(self, y: Array) -> Array:
        """Return a copy of `y` with zeros on the excluded rows."""
        y = memory.copy_array(y)
        y[self.excluded_rows] = 0
        return y

    def __call__(
        self,
        b: Array,
        damping: float = 0.0,
        *,
        warm_start: Correction | None = None,
        tolerance: float = 1e-3,
        max_iter: int = 40,
        min_step_rms: float = 0.0,
    ) -> Correction:
        """Solve for the right-hand side `b`.

        Parameters
        ----------
        b : ndarray of shape (count,)
            The measurements to fit, usually a residual.
        damping : float
            The weight of ‖x‖².
        warm_start : Correction, optional
            The solution for a similar `b`. It is used if it has a smaller residual than zero has.
        tolerance : float
            Stop at this residual norm, relative to that of `b`.
        max_iter : int
            The maximum number of iterations, each of which takes one product in each direction.
        min_step_rms : float
            Stop after a step that changes x by less than this RMS.

        Returns
        -------
        Correction
            The solution.
        """
        b = self.apply_row_mask(b)
        if self.op.orthonormal:
            if damping:
                b /= 1 + damping
            return Correction(w=b, x=self.op.adjoint(b), predicted=b)

        state = _ConjugateResidualState(self, b, damping)
        target_energy = tolerance**2 * state.compute_residual_energy()
        if warm_start is not None:
            state.apply_warm_start(warm_start)
        for _ in range(max_iter):
            residual_energy = state.compute_residual_energy()
            if residual_energy <= target_energy or not state.take_step(residual_energy):
                break
            if min_step_rms and state.compute_step_rms() < min_step_rms:
                break
        return state.solution

    def apply_preconditioner(self, b: Array, damping: float) -> Array:
        """Return the preconditioned `b` on the active rows, or `b` without a preconditioner."""
        if self._preconditioner is None:
            return b
        return self.apply_row_mask(self._preconditioner(b, damping))


class _ConjugateResidualState:
    """The state of the preconditioned conjugate residual method on M w = b, M = A Aᵀ + damping I.

    Each vector w is stored as a `Correction`, so that x and A x need no extra products.
    """

    def __init__(self, projection: Projection, b: Array, damping: float) -> None:
        self._projection = projection
        self._damping = damping
        self.solution = Correction(
            w=np.zeros_like(b), x=np.zeros(projection.op.shape, b.dtype), predicted=np.zeros_like(b)
        )
        self._residual = b
        self._preconditioned_residual = projection.apply_preconditioner(b, damping)
        self._direction: Correction | None = None
        self._step_size = 0.0
        self._previous_curvature = 0.0
        self._max_rayleigh_quotient = 0.0

    def compute_residual_energy(self) -> float:
        """Return the squared norm of the residual, in the metric of the preconditioner."""
        return _compute_dot(self._residual, self._preconditioned_residual)

    def compute_step_rms(self) -> float:
        """Return the RMS change in x that the last step made."""
        assert self._direction is not None
        return abs(self._step_size) * compute_rms(self._direction.x)

    def apply_warm_start(self, warm_start: Correction) -> None:
        """Replace the zero solution by `warm_start`, if that reduces the residual."""
        residual = self._residual - warm_start.predicted - self._damping * warm_start.w
        preconditioned = self._projection.apply_preconditioner(residual, self._damping)
        if _compute_dot(residual, preconditioned) < self.compute_residual_energy():
            self.solution = warm_start
            self._residual = residual
            self._preconditioned_residual = preconditioned

    def take_step(self, residual_energy: float) -> bool:
        """Run one iteration. Return False, without changing the solution, on a breakdown or NaN."""
        projection = self._projection
        z = self._preconditioned_residual
        x = projection.op.adjoint(z)
        direction = Correction(
            w=z, x=x, predicted=projection.apply_row_mask(projection.op.forward(x))
        )
        curvature = _compute_dot(z, self._apply_system_matrix(direction))
        min_quotient = _MIN_RELATIVE_RAYLEIGH_QUOTIENT * self._max_rayleigh_quotient
        if not curvature > min_quotient * residual_energy:
            return False
        self._max_rayleigh_quotient = max(self._max_rayleigh_quotient, curvature / residual_energy)
        if self._direction is not None:
            beta = curvature / self._previous_curvature
            direction = _add_scaled(direction, beta, self._direction)
        self._direction = direction
        self._previous_curvature = curvature

        residual_change = self._apply_system_matrix(direction)
        preconditioned_change = projection.apply_preconditioner(residual_change, self._damping)
        change_energy = _compute_dot(residual_change, preconditioned_change)
        if not change_energy > 0:
            return False
        self._step_size = _compute_dot(self._residual, preconditioned_change) / change_energy
        self.solution = _add_scaled(self.solution, self._step_size, direction)
        self._residual = self._residual - self._step_size * residual_change
        self._preconditioned_residual = z - self._step_size * preconditioned_change
        return True

    def _apply_system_matrix(self, vector: Correction) -> Array:
        return vector.predicted + self._damping * vector.w


def _compute_dot(a: Array, b: Array) -> float:
    """Return a·b by fast pairwise summation, or in float64 if that overflows or underflows."""
    with np.errstate(all="ignore"):
        product = float(np.sum(a * b))
    if _MIN_FLOAT32_DOT < abs(product) < np.inf:
        return product
    return float(np.einsum("i,i", a, b, dtype=float))


def _add_scaled(a: Correction, factor: float, b: Correction) -> Correction:
    return Correction(
        w=a.w + factor * b.w, x=a.x + factor * b.x, predicted=a.predicted + factor * b.predicted
    )
