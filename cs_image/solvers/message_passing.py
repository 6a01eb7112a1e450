"""Approximate message passing (AMP) with any denoiser for white Gaussian noise."""

import math
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.operators.combinators import reshape_operator
from cs_image.operators.matrix import estimate_column_energy, lipschitz
from cs_image.solvers.base import Problem, Step, is_consistent

type DivergenceDenoiser = Callable[[Array, float], tuple[Array, float]]
"""Takes a noisy signal and its noise level σ. Returns the estimate and the Jacobian's trace."""

_MAX_GROWTH_DAMPED = 1.5  # If σ grows by more than this factor, restart with a smaller step size.
_MAX_GROWTH_UNDAMPED = 1e3  # Without damping, report divergence beyond this factor.
# The smallest step size, as a fraction of the stable one. A slower run would never finish.
_MIN_STEP_SIZE_FRACTION = 1 / 16
# An estimate whose divergence is this fraction of m has enough degrees of freedom to fit any y.
_SATURATION_FRACTION = 0.97


class StoppingCriterion(NamedTuple):
    """The thresholds at which message passing has converged."""

    window_size: int
    """σ is averaged over windows of this many iterations, divided by the step size."""
    min_improvement: float
    """σ has stopped decreasing if its mean changes by less than this fraction between windows."""
    max_relative_step: float
    """x is stationary if the RMS of an undamped update is at most this times the noise level."""


class MessagePassing:
    """The AMP iteration, with adaptive damping.

    For columns of unit norm and σ = rms(z), it repeats::

        x ← denoiser(x + Aᵀz, σ)
        z ← y − Ax + z·divergence/m

    The last term is the Onsager correction. If A has independent Gaussian entries, it makes x + Aᵀz
    equal to the true signal plus white noise of standard deviation σ. With other operators the
    iteration may diverge or oscillate.

    `progress` is the larger of ‖z‖/‖y‖ and ‖y − Ax‖/‖y‖.

    Parameters
    ----------
    problem : Problem
        Supplies A, y and the optional start.
    denoiser : callable
        Maps ``(noisy, sigma)`` to the estimate and the divergence of the denoiser at `noisy`.
    criterion : StoppingCriterion
        When to stop before `progress` reaches the solver's `tol`.
    damping : bool
        Whether x and z take only a fraction of each update once the iteration diverges or
        oscillates. Damping does not change the fixed points.
    min_relative_sigma : float, default 0
        The lower bound on σ, as a fraction of rms(y). With a non-Gaussian operator z can vanish at
        a wrong x, which then keeps drifting. So σ is held at this bound, and `progress` stays above
        it until x is stationary.
    """

    def __init__(
        self,
        problem: Problem,
        denoiser: DivergenceDenoiser,
        criterion: StoppingCriterion,
        *,
        damping: bool,
        min_relative_sigma: float = 0.0,
    ) -> None:
        self._problem = problem
        self._denoiser = denoiser
        self._criterion = criterion
        self._use_damping = damping
        self._min_relative_sigma = min_relative_sigma
        op = problem.op
        self._flat_op = op if len(op.shape) == 1 else reshape_operator(op, (math.prod(op.shape),))
        self._column_energy = estimate_column_energy(self._flat_op)

    def steps(self) -> Iterator[Step]:
        """Yield the steps, restarting with a smaller step size whenever the iteration diverges."""
        op = self._problem.op
        y = self._problem.y
        if self._problem.start is None:
            x = np.zeros(op.shape, y.dtype)
            z = y
        else:
            x = self._problem.start
            z = y - op.forward(x)
        if not z.any():
            yield Step(x, progress=0.0)
            return
        if self._column_energy == 0:
            yield Step(x, progress=1.0)
            return
        step_size: float | None = 1.0
        while step_size:
            step_size = yield from self._run_attempt(x, z, step_size)

    @cached_property
    def _stable_step_size(self) -> float:
        """The step size with which the update overshoots along no singular vector of A."""
        return min(self._column_energy / lipschitz(self._flat_op), 1)

    def _can_reduce_step_size(self, step_size: float) -> bool:
        if not self._use_damping:
            return False
        # The first test avoids computing ‖A‖ before it is needed.
        return step_size == 1 or step_size > _MIN_STEP_SIZE_FRACTION * self._stable_step_size

    def _run_attempt(
        self, x: Array, z: Array, step_size: float
    ) -> Generator[Step, None, float | None]:
        """Yield the steps from `x` and `z`. Return the step size to restart with, or None."""
        op = self._problem.op
        y = self._problem.y
        criterion = self._criterion
        column_norm = math.sqrt(self._column_energy)
        sigma = compute_rms(z)
        y_scale = compute_rms(y) or sigma
        min_sigma = self._min_relative_sigma * y_scale
        max_growth = _MAX_GROWTH_DAMPED if self._use_damping else _MAX_GROWTH_UNDAMPED
        max_sigma = max_growth * max(sigma, y_scale)
        best_step = Step(x, progress=sigma / y_scale)
        window: list[float] = []
        previous_mean = math.inf
        while True:
            noisy = x + op.adjoint(z) / self._column_energy
            estimate, divergence = self._denoiser(noisy, sigma / column_norm)
            residual = y - op.forward(estimate)
            update = estimate - x
            x = x + step_size * update
            z = z + step_size * (residual + (divergence / op.count - 1) * z)
            z_rms = compute_rms(z)

            # With damping, z would vanish at any x that fits y, however dense. So σ does not
            # decrease while the estimate is saturated.
            is_saturated = step_size < 1 and self._is_saturated(divergence)
            sigma = max(z_rms, sigma if is_saturated else 0.0, min_sigma)
            if math.isnan(sigma) or sigma > max_sigma:
                return (yield from self._abort_attempt(best_step, sigma, step_size))

            is_stationary = compute_rms(update) <= criterion.max_relative_step * sigma / column_norm
            progress = max(sigma if is_saturated else z_rms, compute_rms(residual)) / y_scale
            if not is_stationary:
                progress = max(progress, 2 * self._min_relative_sigma)
            step = Step(estimate, progress)
            best_step = step if progress < best_step.progress else best_step

            window.append(sigma)
            if len(window) >= criterion.window_size / step_size:
                mean = float(np.mean(window))
                window.clear()
                if max(mean, previous_mean) < 1.01 * self._min_relative_sigma * y_scale:
                    yield step  # σ has been at its lower bound for two windows.
                    return None
                if is_stationary and abs(mean - previous_mean) <= criterion.min_improvement * mean:
                    yield step._replace(settled=self._is_solution(residual, is_saturated))
                    return None
                has_stagnated = mean > (1 - criterion.min_improvement) * previous_mean
                if has_stagnated and not is_stationary and self._can_reduce_step_size(step_size):
                    step_size /= 2  # The iteration oscillates.
                previous_mean = mean
            yield step

    def _abort_attempt(
        self, best_step: Step, sigma: float, step_size: float
    ) -> Generator[Step, None, float | None]:
        """Yield the best step of an attempt that diverged, and return as `_run_attempt` does."""
        if math.isfinite(sigma) and self._can_reduce_step_size(step_size):
            yield best_step
            return min(step_size / 2, self._stable_step_size)
        yield best_step._replace(progress=math.nan)
        return None

    def _is_saturated(self, divergence: float) -> bool:
        """Return whether an estimate with this divergence could fit any y, sparse or not."""
        op = self._problem.op
        is_underdetermined = op.count < self._flat_op.shape[0]
        return is_underdetermined and divergence >= _SATURATION_FRACTION * op.count

    def _is_solution(self, residual: Array, is_saturated: bool) -> bool:
        """Return whether a stationary x has converged. A sparse x must fit y within the noise."""
        problem = self._problem
        if not problem.is_sparse:
            return True
        return not is_saturated and is_consistent(problem.y, residual, problem.noise, tolerance=0)
