"""The plug-and-play solves behind the cross-validation of an unstated noise level."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.noise import MeasurementSet, cross_validate_noise_std
from cs_image.operators.projection import Projection
from cs_image.solvers.image import ImageProblem, NormalizedProblem, normalize_problem
from cs_image.solvers.pnp.admm import AdmmState
from cs_image.solvers.pnp.initialization import initialize_estimate
from cs_image.solvers.pnp.schedule import SigmaScheduler
from cs_image.solvers.pnp.solver import PlugAndPlay

# A little damping keeps an ill-conditioned operator from amplifying the noise in the first solve.
_INITIAL_DAMPING = 0.1
_MAX_INITIAL_ITERATIONS = 60
# The minimum initial σ over the measurements' RMS.
_MIN_INITIAL_SIGMA = 1e-6
# The minimum final σ over the initial one.
_MIN_SIGMA_RATIO = 1e-4
# The continuation of the first solve under each candidate noise level.
_TRIAL_ITERATIONS = 7
_TRIAL_MOMENTUM = 0.4


def estimate_noise_std(problems: Sequence[ImageProblem], solver: PlugAndPlay) -> float:
    """Return the one noise level at which `solver` best predicts the holdout rows of `problems`."""
    normalized = [normalize_problem(problem) for problem in problems]
    return cross_validate_noise_std(
        [
            MeasurementSet(problem.op, problem.y, partial(_FoldSolution, problem, solver))
            for problem in normalized
        ]
    )


class _FoldSolution:
    """A solve without the rows where `is_holdout` is true, to be continued at any noise level.

    Its noise levels and residuals are in the user's units, which all problems share.
    """

    def __init__(self, problem: NormalizedProblem, solver: PlugAndPlay, is_holdout: Array) -> None:
        self._problem = problem
        self._unit = np.float64(problem.op.gain * problem.scale)
        self._is_holdout = is_holdout
        self._projection = Projection(problem.op, ~is_holdout)
        self._preset = solver.select_stack_preset(problem)
        state, self._sigma = self._run_annealing()
        self._x = state.x
        self._predicted = problem.y - state.residual
        self.residual = state.residual * is_holdout * self._unit

    def _run_annealing(self) -> tuple[AdmmState, float]:
        problem = self._problem
        denoiser = self._preset.create_denoiser()
        initial = initialize_estimate(problem, ~self._is_holdout)
        state = AdmmState(problem.op, problem.y, initial.x, initial.predicted, problem.bounds)
        sigma = max(
            initial.error_scale,
            self._compute_holdout_rmse(state.residual),
            _MIN_INITIAL_SIGMA * compute_rms(problem.y),
        )
        scheduler = SigmaScheduler(
            self._preset.schedule, sigma, _MIN_SIGMA_RATIO * sigma, track_error=True
        )
        for _ in range(_MAX_INITIAL_ITERATIONS):
            state.step(
                denoiser,
                self._projection,
                sigma=scheduler.sigma,
                damping=_INITIAL_DAMPING,
                momentum=scheduler.momentum,
            )
            scheduler.update(self._compute_holdout_rmse(state.residual))
            if scheduler.is_final_phase:
                break
        return state, scheduler.sigma

    def _compute_holdout_rmse(self, residual: Array) -> float:
        """Return the RMS of the holdout residuals, with each subband weighted by its size."""
        powers, weights = [], []
        for subband in self._problem.op.bands:
            values = residual[subband.rows][self._is_holdout[subband.rows]]
            if values.size:
                powers.append(compute_rms(values) ** 2)
                weights.append(subband.size)
        if not powers:
            return compute_rms(residual[self._is_holdout])
        return math.sqrt(np.average(powers, weights=weights))

    def compute_trial_residual(self, noise_std: float) -> Array:
        """Continue the solve at `noise_std`, and return its residual on the holdout rows."""
        problem = self._problem
        noise_std = float(noise_std / self._unit)
        denoiser = self._preset.create_denoiser()
        # σ tracked the RMS of the residuals, whose noise is no error of the image.
        sigma = math.sqrt(max(self._sigma**2 - noise_std**2, self._sigma**2 / 2))
        damping = self._preset.schedule.compute_damping(noise_std, sigma)
        state = AdmmState(problem.op, problem.y, self._x, self._predicted, problem.bounds)
        for _ in range(_TRIAL_ITERATIONS):
            state.step(
                denoiser, self._projection, sigma=sigma, damping=damping, momentum=_TRIAL_MOMENTUM
            )
        return state.residual * self._is_holdout * self._unit
