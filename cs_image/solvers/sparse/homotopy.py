"""Exact basis pursuit by homotopy, which follows the lasso's piecewise linear solution path."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, qr_delete, qr_insert, solve_triangular

from cs_image._util.arrays import Array
from cs_image.solvers.sparse.numerics import dot

_WEIGHT_TOLERANCE = 1e-11  # Differences in the weight below this fraction of ‖Aᵀy‖∞ are roundoff.
_SLOPE_TOLERANCE = 1e-9  # A correlation whose slope is this near ±1 never reaches the bound.
_RANK_TOLERANCE = 1e-10  # A column that would take the reciprocal condition below this is skipped.
_ZERO_TOLERANCE = 1e-13  # Entries below this fraction of the largest are set to 0 at the end.


class Homotopy:
    """The lasso's solution as its weight decreases from ‖Aᵀy‖∞.

    The path ends when ‖Ax − y‖ has fallen to `radius`, or the weight to 0. Ties between columns can
    lead to a wrong path, so the caller must check the optimality of `x` and `multiplier`.

    Attributes
    ----------
    x : ndarray
        The solution, once `trace_path` is exhausted.
    multiplier : ndarray
        The Lagrange multiplier ν, for which −Aᵀν is a subgradient of ‖x‖₁. It is set at the same
        time.
    """

    def __init__(self, A: Array, y: Array, radius: float) -> None:
        self.x = np.zeros(A.shape[1])
        self.multiplier = np.zeros(A.shape[0])
        self._matrix = A
        self._y = y
        self._radius = radius

    def trace_path(self) -> Iterator[Array]:
        """Yield x at each breakpoint of the path. Reaching one takes a matvec with Aᵀ."""
        A = self._matrix
        x = self.x
        residual = self._y.astype(np.float64)
        correlations = self._y @ A
        first_index = int(np.argmax(np.abs(correlations)))
        active_set = _ActiveSet(A, first_index)
        weight = abs(float(correlations[first_index]))
        roundoff = _WEIGHT_TOLERANCE * weight
        max_breakpoint_count = 8 * min(A.shape) + 7
        for _ in range(max_breakpoint_count):
            support = active_set.indices
            # The derivatives of x on its support, of Ax and of AᵀAx as the weight decreases.
            direction, A_direction = active_set.solve_direction(np.sign(correlations[support]))
            slopes = A_direction @ A
            entry_steps = _compute_entry_steps(correlations, slopes, weight)
            entry_steps[active_set.is_excluded] = np.inf
            entry_steps[support] = np.inf
            exit_steps = _compute_exit_steps(x[support], direction, correlations[support])
            entering = int(np.argmin(entry_steps))
            leaving = int(np.argmin(exit_steps))

            step = max(min(entry_steps[entering], exit_steps[leaving]), 0.0)
            final_step = min(weight, _compute_step_to_radius(residual, A_direction, self._radius))
            is_final = step >= final_step - roundoff
            if is_final:
                step = final_step
            x[support] += step * direction
            residual = residual - step * A_direction
            correlations = correlations - step * slopes
            weight = weight - step
            if is_final:
                break

            if exit_steps[leaving] <= entry_steps[entering]:
                x[support[leaving]] = 0.0
                active_set.remove_column(leaving)
            else:
                active_set.add_column(entering)
            yield x.copy()
        x[np.abs(x) < _ZERO_TOLERANCE * np.abs(x).max()] = 0
        # As the weight tends to 0, residual / weight tends to the derivative of Ax.
        self.multiplier = -residual / weight if weight > roundoff else -A_direction


class _ActiveSet:
    """The columns in the support, with their thin QR factorization."""

    def __init__(self, A: Array, first_index: int) -> None:
        self.indices = [first_index]
        # The columns that were found to be linearly dependent on the current support.
        self.is_excluded = np.zeros(A.shape[1], bool)
        self._matrix = A
        self._q, self._r = np.linalg.qr(A[:, self.indices])

    def solve_direction(self, signs: Array) -> tuple[Array, Array]:
        """Return d = (BᵀB)⁻¹·signs and Bd, where B holds the active columns."""
        coordinates = solve_triangular(self._r, signs, trans="T", check_finite=False)
        return solve_triangular(self._r, coordinates, check_finite=False), self._q @ coordinates

    def add_column(self, index: int) -> None:
        """Add column `index` of A, or exclude it if it depends linearly on the active columns."""
        size = len(self.indices)
        if size >= len(self._matrix):
            self.is_excluded[index] = True
            return
        column = self._matrix[:, index]
        try:
            self._q, self._r = qr_insert(
                self._q,
                self._r,
                column,
                size,
                which="col",
                rcond=_RANK_TOLERANCE,
                check_finite=False,
            )
        except LinAlgError:
            self.is_excluded[index] = True
        else:
            self.indices.append(index)

    def remove_column(self, position: int) -> None:
        """Remove the column at `position` in `indices`."""
        del self.indices[position]
        self.is_excluded[:] = False
        q, r = qr_delete(self._q, self._r, position, which="col", check_finite=False)
        size = len(self.indices)
        self._q = q[:, :size]
        self._r = r[:size]


def _compute_entry_steps(correlations: Array, slopes: Array, weight: float) -> Array:
    """Return for each column the decrease in the weight at which |correlation| equals it."""
    max_slope = 1 - _SLOPE_TOLERANCE
    with np.errstate(divide="ignore", invalid="ignore"):
        to_upper = np.where(slopes < max_slope, (weight - correlations) / (1 - slopes), np.inf)
        to_lower = np.where(slopes > -max_slope, (weight + correlations) / (1 + slopes), np.inf)
        return np.minimum(to_upper, to_lower)


def _compute_exit_steps(x: Array, direction: Array, correlations: Array) -> Array:
    """Return for each active entry the decrease in the weight at which it crosses zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(direction * correlations < 0, -x / direction, np.inf)


def _compute_step_to_radius(residual: Array, A_direction: Array, radius: float) -> float:
    """Return the smallest t with ‖residual − t·A_direction‖ = `radius`, or infinity if none."""
    curvature = dot(A_direction, A_direction)
    if radius == 0 or curvature == 0:
        return np.inf
    # Expand around the minimizer: the difference of two large squares would lose a small radius.
    minimizer = dot(residual, A_direction) / curvature
    min_residual = residual - minimizer * A_direction
    discriminant = radius**2 - dot(min_residual, min_residual)
    return minimizer - (discriminant / curvature) ** 0.5 if discriminant >= 0 else np.inf
