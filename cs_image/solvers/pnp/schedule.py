"""Annealing of the denoiser's noise level σ, and the stopping rule."""

import math
from dataclasses import dataclass, fields, replace

from cs_image.errors import InputError, check_integer, check_number

# An error that shrinks by this factor per iteration may be converging to zero.
_LINEAR_CONVERGENCE_RATE = 0.96


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The parameters of the annealing. Every level is relative to a measured quantity.

    Attributes
    ----------
    initial_sigma_scale : float
        The initial σ, as a multiple of the estimated error of the initial estimate.
    decay : float
        The factor on σ from one iteration to the next.
    error_floor_scale : float
        The minimum σ, as a multiple of the RMS error that the holdout measurements show.
    noise_floor_scale : float
        The minimum σ, as a multiple of the standard deviation of the measurement noise.
    damping_scale : float
        The damping of the data-consistency step, as a multiple of (noise / σ)².
    min_improvement : float
        At the minimum σ, continue while an iteration reduces the error by this fraction.
    ramp_iterations : int
        After this many iterations, `min_improvement` grows in proportion to their number.
    window_size : int
        The number of iterations over which the improvement is measured.
    final_iterations : int
        The number of iterations on all measurements, the holdout rows included.
    momentum : float
        The initial extrapolation factor.
    max_error_growth : float
        The momentum is halved whenever the error grows by more than this factor.
    """

    initial_sigma_scale: float = 1.0
    decay: float = 0.88
    error_floor_scale: float = 1.05
    noise_floor_scale: float = 0.55
    damping_scale: float = 1.25
    min_improvement: float = 0.002
    ramp_iterations: int = 25
    window_size: int = 5
    final_iterations: int = 7
    momentum: float = 0.6
    max_error_growth: float = 1.0

    def __post_init__(self) -> None:
        for parameter in fields(self):
            check_number(parameter.name, getattr(self, parameter.name))
        check_integer("ramp_iterations", self.ramp_iterations, 1)
        check_integer("window_size", self.window_size, 1)
        check_integer("final_iterations", self.final_iterations, 0)
        if not 0 < self.decay < 1:
            raise InputError(f"decay must be above 0 and below 1, got {self.decay!r}")

    def compute_damping(self, noise_std: float, sigma: float) -> float:
        """Return the Tikhonov damping of the data-consistency step at `sigma`."""
        return self.damping_scale * (noise_std / sigma) ** 2

    def adapt_to_effort(self, effort: str) -> Schedule:
        """Return a shorter schedule for "fast" effort, and a longer one for "high"."""
        if effort == "fast":
            return replace(
                self,
                decay=self.decay**2,
                min_improvement=self.min_improvement * 10,
                final_iterations=3,
            )
        if effort == "high":
            return replace(self, final_iterations=self.final_iterations + 5)
        return self

    def adapt_to_incoherent_sampling(self) -> Schedule:
        """Return a slower schedule, for an operator that does not measure low frequencies in full.

        The low frequencies then converge during the annealing. The error decreases irregularly,
        and the iteration needs its momentum.
        """
        return replace(self, decay=self.decay ** (2 / 3), max_error_growth=1.03)

    def adapt_to_negligible_error(self) -> Schedule:
        """Return a faster schedule, for an error that is invisible but will not reach zero."""
        return replace(
            self,
            decay=self.decay**2,
            min_improvement=0.012,
            ramp_iterations=25,
            window_size=2,
            final_iterations=3,
        )

    def adapt_to_biased_holdout(self) -> Schedule:
        """Return a schedule for holdout rows whose error may grow while the true error shrinks."""
        return replace(self, min_improvement=min(self.min_improvement, 0.005), max_error_growth=1.2)


class SigmaScheduler:
    """The state of the annealing.

    Parameters
    ----------
    schedule : Schedule
        The parameters.
    sigma : float
        The initial σ.
    min_sigma : float
        The lower limit of σ.
    track_error : bool
        Whether the holdout error also limits σ from below.
    negligible_error : float, optional
        An RMS error below this value is lost in the quantization of the image.

    Attributes
    ----------
    sigma, momentum : float
        The values for the next iteration.
    remaining : int
        The expected number of further iterations.
    is_final_phase : bool
        Whether the annealing has ended, so that only the final iterations remain.
    """

    def __init__(
        self,
        schedule: Schedule,
        sigma: float,
        min_sigma: float,
        *,
        track_error: bool,
        negligible_error: float = 0.0,
    ) -> None:
        self.schedule = schedule
        self.sigma = sigma
        self.momentum = schedule.momentum
        self.is_final_phase = False
        self._min_sigma = min_sigma
        self._track_error = track_error
        self._negligible_error = negligible_error
        self._is_accelerated = False
        self._errors: list[float] = []
        self.remaining = self._count_iterations(min_sigma) if sigma > min_sigma else 0

    def update(self, error: float | None) -> None:
        """Advance by one iteration, whose holdout RMS `error` is None if it is unknown."""
        if self.is_final_phase:
            self.remaining -= 1
            return
        floor = self._min_sigma
        is_improving = False
        if error is not None:
            self._record_error(error)
            is_improving = self._is_improving()
            if self._track_error:
                floor = max(floor, min(self.schedule.error_floor_scale * error, self.sigma))
        decayed_sigma = self.sigma * self.schedule.decay
        self.is_final_phase = decayed_sigma <= floor and not is_improving
        if self.is_final_phase:
            self.remaining = self.schedule.final_iterations
        else:
            self.remaining = self._count_iterations(floor)
        self.sigma = max(decayed_sigma, floor)

    def _record_error(self, error: float) -> None:
        errors = self._errors
        if errors and error > self.schedule.max_error_growth * errors[-1]:
            self.momentum /= 2
        errors.append(error)
        is_plateau = len(errors) > 3 and error > _LINEAR_CONVERGENCE_RATE**2 * errors[-3]
        if error < self._negligible_error and is_plateau and not self._is_accelerated:
            self.schedule = self.schedule.adapt_to_negligible_error()
            self._is_accelerated = True

    def _is_improving(self) -> bool:
        errors, schedule = self._errors, self.schedule
        if len(errors) <= schedule.window_size:
            return True
        ramp = max(len(errors) / schedule.ramp_iterations, 1)
        max_error_ratio = (1 - schedule.min_improvement * ramp) ** schedule.window_size
        return errors[-1] < errors[-1 - schedule.window_size] * max_error_ratio

    def _count_iterations(self, target_sigma: float) -> int:
        decay_count = math.log(target_sigma / self.sigma) / math.log(self.schedule.decay)
        return max(math.ceil(decay_count), 1) + self.schedule.final_iterations
