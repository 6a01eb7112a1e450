"""The plug-and-play loop, which turns any denoiser into a solver."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.catalog import EFFORTS
from cs_image.denoisers.base import DenoiseFunction
from cs_image.denoisers.multichannel import (
    MAX_DENOISER_COUNT,
    MultichannelDenoiser,
    PerPlaneDenoiser,
)
from cs_image.errors import check_choice, check_number
from cs_image.estimation.calibration import select_holdout
from cs_image.estimation.holdout import Holdout
from cs_image.operators.projection import Projection
from cs_image.solvers.base import (
    Problem,
    SolverTraits,
    Step,
    compute_relative_residual,
    is_consistent,
)
from cs_image.solvers.image import ImageProblem, ImageSolver, NormalizedProblem
from cs_image.solvers.pnp.admm import AdmmState
from cs_image.solvers.pnp.initialization import initialize_estimate
from cs_image.solvers.pnp.presets import Preset
from cs_image.solvers.pnp.schedule import Schedule, SigmaScheduler

# The initial error is taken to be at least this multiple of the measurement noise.
_MIN_INITIAL_NOISE_SCALE = 4
# Below this fraction of the measurements' RMS, σ is lost in the rounding of float32.
_MIN_RELATIVE_SIGMA = 3e-7
# The initial over the final σ, if neither holdout rows nor noise determine the final one.
_DEFAULT_SIGMA_RANGE = 40
# A warm start is near its optimum from the first iteration on, so a short window suffices.
_WARM_START_WINDOW_SIZE = 3
# The search ends once the best holdout RMSE is below this fraction of the first preset's.
_STOP_ERROR_RATIO = 0.01
# A denoised image whose residual exceeds this `is_consistent` tolerance has not converged.
_DENOISED_RESIDUAL_TOLERANCE = 0.3
# An error below this fraction of the quantization step hardly changes the saved image.
_NEGLIGIBLE_ERROR_SCALE = 0.12
# The same for chroma, whose error only adds to the nearly always larger one of luma.
_NEGLIGIBLE_CHROMA_ERROR_SCALE = 0.2
# Clip and project again while more than this fraction of the pixels is out of bounds.
_MAX_OUT_OF_BOUNDS_FRACTION = 0.03
_MAX_CLIP_ITERATIONS = 5
# That fraction is estimated from the pixels at this stride.
_BOUNDS_SAMPLE_STRIDE = 17


class AnnealingResult(NamedTuple):
    """The state of a preset after its annealing, which has not used the holdout rows."""

    state: AdmmState
    denoiser: DenoiseFunction
    scheduler: SigmaScheduler
    holdout_rmse: float


@dataclass(frozen=True, kw_only=True)
class PlugAndPlay(ImageSolver):
    """Plug-and-play ADMM with momentum and an annealed denoising level σ.

    Each iteration takes a data-consistency step and then denoises. σ decreases until it is small
    beside the error that holdout measurements show, and the annealing continues while that error
    decreases. A few final iterations use all measurements. `progress` is ‖y − Ax‖ / ‖y‖.

    Parameters
    ----------
    effort : {"fast", "normal", "high"}
        The trade-off between time and quality.
    sigma_start, sigma_end : float, optional
        Fix the first and the last σ, in the image's units.
    """

    effort: str = "normal"
    sigma_start: float | None = None
    sigma_end: float | None = None
    tol: float = 0.0
    max_iter: int = 1000

    accept_error_ratio: ClassVar[float] = 0.9
    """A candidate preset replaces the best one below this fraction of that one's holdout RMSE."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("effort", self.effort, EFFORTS)
        check_number("sigma_start", self.sigma_start, positive=True)
        check_number("sigma_end", self.sigma_end, positive=True)

    @property
    def traits(self) -> SolverTraits:
        """A positive `tol` ends the run before the result is consistent."""
        return SolverTraits(
            is_thread_safe=True,
            solves_channels_jointly=True,
            enforces_consistency=not self.tol,
            metric_is_relative_residual=True,
            estimates_error=True,
        )

    @abstractmethod
    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Select the denoiser and the schedule.

        Parameters
        ----------
        problem : NormalizedProblem
            The problem, with the operator's `traits`.

        Returns
        -------
        Preset
            The preset for one plane. The loop extends it to a stack of planes.
        """

    def list_candidate_presets(self, problem: NormalizedProblem, x: Array) -> list[Preset]:
        """List further presets to try. The one with the least holdout error gives the result.

        Parameters
        ----------
        problem : NormalizedProblem
            The problem.
        x : ndarray
            The estimate from the first preset.

        Returns
        -------
        list of Preset
            The candidates, each for one plane. By default there are none.
        """
        return []

    def select_stack_preset(self, problem: NormalizedProblem) -> Preset:
        """Return the preset of `select_preset`, with a denoiser for all planes of `problem`."""
        preset = self.select_preset(problem)
        if problem.spectrum is None:
            return self._extend_to_stack(problem, preset, preset)
        chroma_preset = self.select_preset(replace(problem, is_chroma=True))
        return self._extend_to_stack(problem, preset, chroma_preset)

    def _extend_to_stack(
        self, problem: ImageProblem, preset: Preset, minor_preset: Preset
    ) -> Preset:
        if len(problem.op.shape) == 2 or preset.is_multichannel:
            return preset
        create_denoiser = partial(self._create_stack_denoiser, problem, preset, minor_preset)
        return Preset(create_denoiser, preset.schedule)

    def _create_stack_denoiser(
        self, problem: ImageProblem, preset: Preset, minor_preset: Preset
    ) -> DenoiseFunction:
        """Denoise uncorrelated planes separately, and correlated ones as principal components."""
        plane_count = problem.op.shape[0]
        if problem.spectrum is None:
            return PerPlaneDenoiser([preset.create_denoiser() for _ in range(plane_count)])
        minor_count = min(plane_count, MAX_DENOISER_COUNT) - 1
        denoisers = [preset.create_denoiser()]
        denoisers += [minor_preset.create_denoiser() for _ in range(minor_count)]
        return MultichannelDenoiser(denoisers, self.traits.is_thread_safe)

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Anneal each candidate preset without the holdout rows, then finalize the best one."""
        assert isinstance(problem, NormalizedProblem)
        holdout = select_holdout(problem.op, problem.spectrum)
        best = yield from self._anneal_presets(problem, holdout)
        result = yield from self.run_final_phase(problem, best, holdout)
        yield result

    def _anneal_presets(
        self, problem: NormalizedProblem, holdout: Holdout
    ) -> Generator[Step, None, AnnealingResult]:
        projection = Projection(problem.op, holdout.row_mask)
        preset = self.select_stack_preset(problem)
        best = yield from self.run_annealing(problem, preset, projection, holdout)
        first_rmse = best.holdout_rmse
        if not first_rmse:  # No holdout error can rank the candidates.
            return best
        for plane_preset in self.list_candidate_presets(problem, best.state.x):
            if best.holdout_rmse <= _STOP_ERROR_RATIO * first_rmse:
                break
            preset = self._extend_to_stack(problem, plane_preset, plane_preset)
            candidate = yield from self.run_annealing(problem, preset, projection, holdout)
            if candidate.holdout_rmse < self.accept_error_ratio * best.holdout_rmse:
                best = candidate
        return best

    def run_annealing(
        self, problem: NormalizedProblem, preset: Preset, projection: Projection, holdout: Holdout
    ) -> Generator[Step, None, AnnealingResult]:
        """Iterate on the rows of `projection`, which exclude the `holdout`, until σ is final."""
        denoiser = preset.create_denoiser()
        initial = initialize_estimate(problem, holdout.row_mask)
        schedule = preset.schedule
        if not holdout.is_unbiased:
            schedule = schedule.adapt_to_biased_holdout()
        if initial.is_warm_start:
            schedule = replace(schedule, window_size=_WARM_START_WINDOW_SIZE)
        scheduler = self._create_scheduler(
            problem, schedule, initial.error_scale, has_holdout=holdout.row_mask is not None
        )
        state = AdmmState(problem.op, problem.y, initial.x, initial.predicted, problem.bounds)
        del initial  # Frees the initial estimate after the first iteration.

        rmse = None
        while scheduler.remaining and not scheduler.is_final_phase:
            _run_iteration(state, denoiser, projection, scheduler, problem.noise)
            rmse = holdout.estimate_rmse(state.residual, problem.noise)
            scheduler.update(rmse)
            yield Step(state.x, state.relative_residual, remaining=scheduler.remaining + 1)
        return AnnealingResult(state, denoiser, scheduler, rmse or 0.0)

    def run_final_phase(
        self, problem: NormalizedProblem, annealed: AnnealingResult, holdout: Holdout
    ) -> Generator[Step, None, Step]:
        """Run the final iterations on all rows, and return the result as a step."""
        op, y, noise = problem.op, problem.y, problem.noise
        state, denoiser, scheduler, _ = annealed
        squared_error = None
        if problem.start is None:  # A user's x0 may have been fitted to the holdout rows.
            squared_error = holdout.estimate_squared_error(state.residual, noise)
        if squared_error is not None:
            squared_error *= problem.scale**2

        projection = Projection(op)
        while scheduler.remaining:
            _run_iteration(state, denoiser, projection, scheduler, noise)
            scheduler.update(None)
            yield Step(state.x, state.relative_residual, remaining=scheduler.remaining + 1)

        # The last projection makes any image consistent, so the denoised one is judged first.
        x, residual = state.x, state.residual
        is_invertible = op.orthonormal and op.count == x.size
        is_fixed_point = (
            problem.is_chroma
            or is_invertible
            or is_consistent(y, residual, noise, _DENOISED_RESIDUAL_TOLERANCE)
        )
        if not noise:
            x, residual = project_onto_measurements(problem, projection, x, residual)
        return Step(
            x,
            progress=compute_relative_residual(y, residual if is_fixed_point else state.residual),
            remaining=0,
            squared_error=squared_error,
            settled=is_fixed_point and is_consistent(y, residual, noise),
        )

    def _create_scheduler(
        self,
        problem: NormalizedProblem,
        schedule: Schedule,
        initial_error: float,
        *,
        has_holdout: bool,
    ) -> SigmaScheduler:
        noise, scale = problem.noise, problem.scale
        if self.sigma_start:
            sigma = self.sigma_start / scale
        else:
            initial_error = max(initial_error, _MIN_INITIAL_NOISE_SCALE * noise)
            sigma = schedule.initial_sigma_scale * initial_error

        if self.sigma_end:
            min_sigma = self.sigma_end / scale
        elif noise or has_holdout:
            min_sigma = schedule.noise_floor_scale * noise
        else:
            min_sigma = sigma / _DEFAULT_SIGMA_RANGE
        min_sigma = max(min_sigma, _MIN_RELATIVE_SIGMA * compute_rms(problem.y))

        if self.sigma_end:
            return SigmaScheduler(schedule, sigma, min_sigma, track_error=False)
        fraction = _NEGLIGIBLE_CHROMA_ERROR_SCALE if problem.is_chroma else _NEGLIGIBLE_ERROR_SCALE
        negligible_error = problem.quantization_step / scale * fraction
        return SigmaScheduler(
            schedule, sigma, min_sigma, track_error=True, negligible_error=negligible_error
        )


def _run_iteration(
    state: AdmmState,
    denoiser: DenoiseFunction,
    projection: Projection,
    scheduler: SigmaScheduler,
    noise_std: float,
) -> None:
    state.step(
        denoiser,
        projection,
        sigma=scheduler.sigma,
        damping=scheduler.schedule.compute_damping(noise_std, scheduler.sigma),
        momentum=scheduler.momentum,
    )


def project_onto_measurements(
    problem: ImageProblem, projection: Projection, x: Array, residual: Array
) -> tuple[Array, Array]:
    """Return x made exactly consistent with the measurements, and its residual.

    The true image also lies within the bounds, so alternating projections only reduce the error.
    """
    for iteration in range(_MAX_CLIP_ITERATIONS + 1):
        if iteration:
            x = np.clip(x, *problem.bounds, out=x)
            residual = problem.y - problem.op.forward(x)
        correction = projection(residual, tolerance=1e-5)
        x = np.add(x, correction.x, out=correction.x)
        residual = residual - correction.predicted
        del correction
        sample = x.reshape(-1)[::_BOUNDS_SAMPLE_STRIDE]
        out_of_bounds_fraction = np.mean(sample != np.clip(sample, *problem.bounds))
        if not problem.op.orthonormal or out_of_bounds_fraction <= _MAX_OUT_OF_BOUNDS_FRACTION:
            break
    return x, residual
