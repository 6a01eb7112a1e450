"""The lasso by projected gradient: the method of Guo and Li (2015) and those they compare with.

With x = u − v and z = (u, v) ≥ 0, the objective is the smooth F(z) = ½‖Ax − y‖² + weight·Σz. The
methods share one loop. They differ in the step size, the search direction, and the reference value
of the nonmonotone line search. Below, s is the last change in z and l that in the gradient of F.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, NamedTuple, override

import numpy as np

from cs_image._util.arrays import Array
from cs_image.solvers.base import Problem
from cs_image.solvers.sparse.base import Iterate
from cs_image.solvers.sparse.lasso import Lasso
from cs_image.solvers.sparse.numerics import dot

# Guo and Li bound the step size by 1e±10. Here the bounds are relative to the first step size, so
# that they do not depend on the units.
_STEP_SIZE_RANGE = 1e10
_MAX_REFERENCE_WINDOW = 10  # The number of objective values whose maximum SPG must improve on.
_MEAN_REFERENCE_DECAY = 0.8  # Zhang and Hager's η. At 0 the line search would be monotone.
_SHORT_STEP_WINDOW = 3  # NSGPBB takes the smallest of this many recent short step sizes.
_MIN_CONJUGATE_DESCENT = 1e-3  # SCG's direction needs this fraction of the slope of SPG's.


class _SecantPair(NamedTuple):
    """The changes s and l of the last iteration."""

    step: Array
    """s, of shape (2, n)."""
    gradient_change: Array
    """The half of l that belongs to u. The half that belongs to v is its negative."""
    curvature: float
    """sᵀl, which is positive."""


type _StepSizeRule = Callable[[_SecantPair], float]
type _ReferenceRule = Callable[[float], float]


def _compute_long_step_size(secant: _SecantPair) -> float:
    """Return the long Barzilai-Borwein step size, sᵀs / sᵀl."""
    return dot(secant.step, secant.step) / secant.curvature


class _AlternatingStepSize:
    """Switches between the long and the short Barzilai-Borwein step size by their ratio."""

    def __init__(self, *, free_only: bool) -> None:
        self._free_only = free_only
        self._short_step_sizes: deque[float] = deque(maxlen=_SHORT_STEP_WINDOW)
        self._switch_ratio = 0.5

    def __call__(self, secant: _SecantPair) -> float:
        # Each entry of the gradient change occurs in l once for u and once for v.
        multiplicity = np.count_nonzero(secant.step, axis=0) if self._free_only else 2
        squared_norm = dot(multiplicity * secant.gradient_change, secant.gradient_change)
        long_step_size = _compute_long_step_size(secant)
        short_step_size = secant.curvature / squared_norm if squared_norm else long_step_size
        self._short_step_sizes.append(short_step_size)
        if short_step_size <= self._switch_ratio * long_step_size:
            self._switch_ratio *= 0.9
            return min(self._short_step_sizes)
        self._switch_ratio *= 1.1
        return long_step_size


class _MaxReference:
    """The maximum of the most recent objective values."""

    def __init__(self) -> None:
        self._objectives: deque[float] = deque(maxlen=_MAX_REFERENCE_WINDOW)

    def __call__(self, objective: float) -> float:
        self._objectives.append(objective)
        return max(self._objectives)


class _MeanReference:
    """The exponentially weighted mean of all objective values."""

    def __init__(self) -> None:
        self._weighted_sum = 0.0
        self._total_weight = 0.0

    def __call__(self, objective: float) -> float:
        self._weighted_sum = _MEAN_REFERENCE_DECAY * self._weighted_sum + objective
        self._total_weight = _MEAN_REFERENCE_DECAY * self._total_weight + 1
        return self._weighted_sum / self._total_weight


def _project_direction(z: Array, direction: Array) -> Array:
    """Overwrite `direction` with max(z + direction, 0) − z, avoiding the roundoff of that sum."""
    return np.maximum(direction, -z, out=direction)


def _compute_initial_step_size(problem: Problem, z: Array, z_gradient: Array) -> float:
    """Return the step size of an exact line search along the projected gradient."""
    projected = np.where(z > 0, z_gradient, np.minimum(z_gradient, 0))
    A_projected = problem.op.forward(projected[0] - projected[1])
    if not A_projected.any():
        return 0.0
    return dot(projected, projected) / dot(A_projected, A_projected)


@dataclass(frozen=True, kw_only=True)
class Spg(Lasso):
    """Spectral projected gradient.

    It takes long Barzilai-Borwein steps, and halves each until F is below the largest of its last
    ten values.

    References
    ----------
    .. [1] Birgin, Martínez and Raydan, "Nonmonotone spectral projected gradient methods on convex
       sets", 2000.
    """

    image_defaults = MappingProxyType({"tol": 0.05, "max_iter": 3000, "max_size": 2**23})
    accumulates_roundoff = True
    sufficient_decrease: ClassVar[float] = 1e-4
    """The constant of the Armijo condition."""

    def create_step_size_rule(self) -> _StepSizeRule:
        """Return a function that takes each secant pair, and returns the next step size."""
        return _compute_long_step_size

    def create_reference_rule(self) -> _ReferenceRule:
        """Return a function that takes each value of F, and returns the line search's reference."""
        return _MaxReference()

    def compute_direction(
        self, z: Array, z_gradient: Array, step_size: float, secant: _SecantPair | None
    ) -> Array:
        """Return a search direction d for which z + d ≥ 0."""
        return _project_direction(z, -step_size * z_gradient)

    @override
    def generate_iterates(
        self, problem: Problem, weight: float, initial: Iterate
    ) -> Iterator[Iterate]:
        op = problem.op
        x, residual, gradient = initial
        z = np.maximum(np.stack([x, -x]), 0)
        z_gradient = np.stack([weight + gradient, weight - gradient])
        step_size = _compute_initial_step_size(problem, z, z_gradient)
        min_step_size = step_size / _STEP_SIZE_RANGE
        max_step_size = step_size * _STEP_SIZE_RANGE
        update_step_size = self.create_step_size_rule()
        update_reference = self.create_reference_rule()
        # F minus its initial value, since F itself would lose the small changes to roundoff.
        objective = 0.0
        secant = None
        while True:
            direction = self.compute_direction(z, z_gradient, step_size, secant)
            A_direction = op.forward(direction[0] - direction[1])
            slope = dot(z_gradient, direction)
            curvature = dot(A_direction, A_direction)
            if slope >= 0:
                yield Iterate(z[0] - z[1], residual, gradient)
                return
            max_increase = max(update_reference(objective) - objective, 0)
            length = self._backtrack_line(slope, curvature, max_increase)
            objective += length * slope + length**2 * curvature / 2
            direction *= length
            z += direction
            residual = residual + length * A_direction
            previous_gradient = gradient
            gradient = op.adjoint(residual)
            np.add(weight, gradient, out=z_gradient[0])
            np.subtract(weight, gradient, out=z_gradient[1])
            yield Iterate(z[0] - z[1], residual, gradient)
            if curvature:
                secant = _SecantPair(
                    step=direction,
                    gradient_change=gradient - previous_gradient,
                    curvature=length**2 * curvature,
                )
                step_size = min(max(update_step_size(secant), min_step_size), max_step_size)
            else:
                secant = None
                step_size = max_step_size

    def _backtrack_line(self, slope: float, curvature: float, max_increase: float) -> float:
        """Return the first of 1, ½, ¼, ... that satisfies the nonmonotone Armijo condition.

        F is quadratic along the direction, so the search takes no matvecs.
        """
        slope_scale = 1 - self.sufficient_decrease
        length = 1.0
        while slope_scale * length * slope + length**2 * curvature / 2 > max_increase:
            length /= 2
        return length


@dataclass(frozen=True, kw_only=True)
class Nspg(Spg):
    """SPG whose line search must take F below its exponentially weighted mean.

    References
    ----------
    .. [1] Zhang and Hager, "A nonmonotone line search technique and its application to
       unconstrained optimization", 2004.
    """

    sufficient_decrease = 0.25

    @override
    def create_reference_rule(self) -> _ReferenceRule:
        return _MeanReference()


@dataclass(frozen=True, kw_only=True)
class Nsgpbb(Nspg):
    """NSPG that alternates long and short Barzilai-Borwein steps (Guo and Li 2015).

    Parameters
    ----------
    free_only : bool, default False
        Whether the short step size sᵀl / lᵀl omits from l the entries of z that stayed at their
        bounds, which otherwise make it needlessly short. This departs from the paper.
    """

    free_only: bool = False

    @override
    def create_step_size_rule(self) -> _StepSizeRule:
        return _AlternatingStepSize(free_only=self.free_only)


@dataclass(frozen=True, kw_only=True)
class Scg(Spg):
    """SPG along a spectral conjugate direction, whenever that still descends after projection.

    For the gradient g and the step size α, the direction is −αg + βs with β = (αl − s)ᵀg / sᵀl
    [1]_, taken over the entries of z that are off their bounds. This is csimage's own method, and
    not the SCG of Zhang and Zhu.

    References
    ----------
    .. [1] Birgin and Martínez, "A spectral conjugate gradient method for unconstrained
       optimization", 2001.
    """

    @override
    def compute_direction(
        self, z: Array, z_gradient: Array, step_size: float, secant: _SecantPair | None
    ) -> Array:
        steepest = super().compute_direction(z, z_gradient, step_size, secant)
        if secant is None:
            return steepest
        is_free = z > 0
        free_gradient = z_gradient * is_free
        l_dot_g = dot(secant.gradient_change, free_gradient[0] - free_gradient[1])
        s_dot_g = dot(secant.step, free_gradient)
        beta = (step_size * l_dot_g - s_dot_g) / secant.curvature
        conjugate = _project_direction(z, beta * secant.step * is_free - step_size * z_gradient)
        max_slope = _MIN_CONJUGATE_DESCENT * dot(z_gradient, steepest)
        return conjugate if dot(z_gradient, conjugate) <= max_slope else steepest
