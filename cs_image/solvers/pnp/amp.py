"""Denoising-based approximate message passing (D-AMP)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.base import DenoiseFunction
from cs_image.denoisers.multichannel import PerPlaneDenoiser
from cs_image.solvers.base import Problem, SolverTraits, Step, check_boolean_options
from cs_image.solvers.image import ImageProblem, ImageSolver, NormalizedProblem, normalize_problem
from cs_image.solvers.message_passing import MessagePassing, StoppingCriterion
from cs_image.solvers.pnp.custom_denoiser import CustomDenoiser, check_prior

_STOPPING_CRITERION = StoppingCriterion(window_size=4, min_improvement=0.02, max_relative_step=0.5)
# The result is a denoised image, which is not projected onto the measurements again.
_RESIDUAL_TOLERANCE = 0.15
# The finite-difference step over σ: small enough to measure a derivative, and large enough to
# average over the discontinuities of a denoiser that matches patches.
_PROBE_SCALE = 0.1
# The minimum step over the image's RMS, which keeps it above rounding errors.
_MIN_PROBE_SCALE = 1e-5


def denoise_with_divergence(
    denoiser: DenoiseFunction, noisy: Array, sigma: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return the denoised image, and a Monte Carlo estimate of the trace of the Jacobian."""
    probe = rng.standard_normal(noisy.shape, np.float32)
    epsilon = max(_PROBE_SCALE * sigma, _MIN_PROBE_SCALE * compute_rms(noisy))
    denoised = denoiser(noisy, sigma)
    difference = denoiser(noisy + epsilon * probe, sigma) - denoised
    return denoised, float(np.vdot(probe, difference)) / epsilon


@dataclass(frozen=True, kw_only=True)
class DenoisingAmp(ImageSolver):
    """D-AMP (Metzler, Maleki and Baraniuk 2016): message passing with the denoiser `prior`.

    Each iteration calls the denoiser twice, the second time to estimate its divergence. It stops
    when the effective noise level no longer decreases. `damping` departs from the paper, and takes
    effect only once the undamped iteration fails.
    """

    prior: DenoiseFunction
    damping: bool = True
    max_iter: int = 300

    def __post_init__(self) -> None:
        super().__post_init__()
        check_prior(self.prior)
        check_boolean_options(self)

    @property
    def traits(self) -> SolverTraits:
        """The user's denoiser need not be thread-safe."""
        return SolverTraits(residual_tolerance=_RESIDUAL_TOLERANCE)

    def prepare_problem(self, problem: ImageProblem) -> Problem:
        """Normalize the problem. Its pixels are not sparse, even if its coefficients are."""
        return replace(normalize_problem(problem), is_sparse=False)

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Yield the iterates of message passing."""
        assert isinstance(problem, NormalizedProblem)
        denoiser: DenoiseFunction = CustomDenoiser(self.prior, problem.scale)
        if len(problem.op.shape) == 3:
            denoiser = PerPlaneDenoiser([denoiser] * problem.op.shape[0])
        denoise = partial(denoise_with_divergence, denoiser, rng=np.random.default_rng(0))
        return MessagePassing(problem, denoise, _STOPPING_CRITERION, damping=self.damping).steps()
