"""The plug-and-play solvers of the catalog, and the wrapper for a user's denoiser."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.base import DenoiseFunction
from cs_image.denoisers.meridian import LocalMeridian, SparseMeridian
from cs_image.denoisers.tv import TotalVariationProx
from cs_image.estimation.holdout import Holdout
from cs_image.operators.projection import Projection
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.image import NormalizedProblem
from cs_image.solvers.pnp import refinement
from cs_image.solvers.pnp.custom_denoiser import CustomDenoiser, check_prior
from cs_image.solvers.pnp.presets import (
    Preset,
    create_refiner_guide_denoiser,
    select_guided_preset,
    select_lowrank_preset,
)
from cs_image.solvers.pnp.schedule import Schedule
from cs_image.solvers.pnp.solver import PlugAndPlay
from cs_image.transforms.bases import DctBasis, PixelBasis
from cs_image.transforms.dct import TiledDct
from cs_image.transforms.wavelets import Wavelet

_MERIDIAN_SCHEDULE = Schedule(
    initial_sigma_scale=0.33,
    error_floor_scale=0.4,
    noise_floor_scale=0.37,
    damping_scale=0.15,
    min_improvement=0.005,
    final_iterations=5,
    momentum=0.4,
)
_PIECEWISE_CONSTANT_SCHEDULE = replace(_MERIDIAN_SCHEDULE, initial_sigma_scale=2, decay=0.92)
_SPARSE_SCHEDULE = Schedule(
    initial_sigma_scale=0.5,
    decay=0.91,
    error_floor_scale=0.4,
    min_improvement=0.0003,
    momentum=0.25,
)
_TV_SCHEDULE = Schedule(
    initial_sigma_scale=0.35,
    decay=0.8,
    noise_floor_scale=1.1,
    damping_scale=0.4,
    min_improvement=0.02,
    final_iterations=3,
    momentum=0.27,
)

# A holdout RMSE below this fraction of the measurements' RMS is floating-point rounding.
_EXACT_RECOVERY_TOLERANCE = 1e-5
# Above this ratio, more effort on noisy measurements would only fit more of the noise.
_MAX_NOISY_HIGH_EFFORT_RATIO = 0.9
# Chroma is also solved without its guide if its gradient has this multiple of the RMS of luma's.
# Its edges are then not those of luma. Photographs lie far below.
_MIN_UNGUIDED_GRADIENT_RATIO = 1.0
# The gradients are compared on this many rows.
_GRADIENT_ROW_COUNT = 64
# The size of the central crop on which the sparsity of the bases is compared.
_BASIS_CROP_SIZE = 256
# Try a basis if its L1 norm over that in the wavelet is below this. Photographs lie above.
_MAX_PIXEL_L1_RATIO = 1.3
_MAX_HAAR_L1_RATIO = 0.9
_MAX_DCT_L1_RATIO = 0.6


@dataclass(frozen=True, kw_only=True)
class LowRank(PlugAndPlay):
    """Nonlocal low-rank regularization: groups of similar patches have low rank.

    Chroma is filtered in the patch groups of the recovered luma. High effort passes the luma or
    grey result to the trained refiner. Where that does not apply, it averages the denoisers of two
    patch sizes.
    """

    # Its only candidate is listed if the guide is known to be poor, so it needs no margin.
    accept_error_ratio = 1.0

    @property
    def traits(self) -> SolverTraits:
        """Luma is solved first."""
        return replace(super().traits, uses_luma_guide=True)

    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Look up the preset for the problem's operator and this effort."""
        if problem.guide is None:
            return self._select_unguided_preset(problem)
        return select_guided_preset(
            problem.traits, self.effort, problem.guide, is_noisy=bool(problem.noise)
        )

    def list_candidate_presets(self, problem: NormalizedProblem, x: Array) -> list[Preset]:
        """List the unguided preset for chroma `x` whose edges are stronger than those of luma."""
        if problem.guide is None:
            return []
        min_gradient = _MIN_UNGUIDED_GRADIENT_RATIO * _compute_gradient_rms(problem.guide)
        if _compute_gradient_rms(x) <= min_gradient:
            return []
        return [self._select_unguided_preset(problem)]

    def _select_unguided_preset(self, problem: NormalizedProblem) -> Preset:
        return select_lowrank_preset(
            problem.traits, self.effort, is_chroma=problem.is_chroma, is_noisy=bool(problem.noise)
        )

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Run the plug-and-play loop and, at high effort, the refiner."""
        assert isinstance(problem, NormalizedProblem)
        if self.effort != "high":
            yield from super().steps(problem)
        elif holdout := refinement.select_refiner_holdout(problem):
            result = yield from self._solve_and_refine(problem, holdout)
            yield result
        elif problem.noise and problem.traits.ratio > _MAX_NOISY_HIGH_EFFORT_RATIO:
            yield from replace(self, effort="normal").steps(problem)
        else:
            yield from super().steps(problem)

    def _solve_and_refine(
        self, problem: NormalizedProblem, holdout: Holdout
    ) -> Generator[Step, None, Step]:
        projection = Projection(problem.op, holdout.row_mask)
        normal_preset = replace(self, effort="normal").select_preset(problem)
        annealed = yield from self.run_annealing(problem, normal_preset, projection, holdout)
        holdout_estimate = annealed.state.x
        if annealed.holdout_rmse < _EXACT_RECOVERY_TOLERANCE * compute_rms(problem.y):
            return (yield from self.run_final_phase(problem, annealed, holdout))

        guide_denoiser = create_refiner_guide_denoiser(problem.traits)
        annealed = annealed._replace(denoiser=guide_denoiser or annealed.denoiser)
        result = yield from self.run_final_phase(problem, annealed, holdout)
        refined = refinement.refine_result(problem, result, holdout_estimate, holdout)
        if refined is not None:
            return refined
        if problem.noise:  # Noise hides which of two presets is better.
            return result

        steps = self.run_annealing(problem, self.select_preset(problem), projection, holdout)
        fallback = yield from _replace_iterates(steps, result.x)
        if fallback.holdout_rmse < annealed.holdout_rmse:
            final_steps = self.run_final_phase(problem, fallback, holdout)
            result = yield from _replace_iterates(final_steps, result.x)
        return result


def _compute_gradient_rms(x: Array) -> float:
    """Return the RMS of the finite differences of a plane or a stack, on a sample of its rows."""
    stride = max(x.shape[-2] // _GRADIENT_ROW_COUNT, 1) | 1  # Odd, to sample all phases of stripes.
    rows = x[..., :-1:stride, :]
    vertical = x[..., 1::stride, :] - rows
    return math.hypot(compute_rms(vertical), compute_rms(np.diff(rows)))


def _replace_iterates[T](steps: Generator[Step, None, T], x: Array) -> Generator[Step, None, T]:
    """Yield `steps` with `x` as their iterate, so that a cancelled run returns a finished image."""
    while True:
        try:
            step = next(steps)
        except StopIteration as stop:
            return cast(T, stop.value)
        yield step._replace(x=x)


@dataclass(frozen=True, kw_only=True)
class Meridian(PlugAndPlay):
    """MBCS on images: wavelet coefficients follow a meridian distribution."""

    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Return the preset for exactly sparse images, or the one for photographs."""
        basis = problem.basis
        assert basis
        if problem.is_sparse:
            return Preset(
                partial(SparseMeridian, basis), _SPARSE_SCHEDULE.adapt_to_effort(self.effort)
            )
        return Preset(
            partial(LocalMeridian, basis.name, basis.levels, noise_std=problem.noise),
            _MERIDIAN_SCHEDULE.adapt_to_effort(self.effort),
        )

    def list_candidate_presets(self, problem: NormalizedProblem, x: Array) -> list[Preset]:
        """List other bases, for points, stripes and constant regions, which wavelets spread out."""
        basis = problem.basis
        assert basis
        if problem.is_sparse:
            return []
        sparse_schedule = _SPARSE_SCHEDULE.adapt_to_effort(self.effort)
        piecewise_schedule = _PIECEWISE_CONSTANT_SCHEDULE.adapt_to_effort(self.effort)
        pixel_ratio, haar_ratio, dct_ratio = _compute_l1_ratios(basis.name, x)
        presets = []
        if pixel_ratio < _MAX_PIXEL_L1_RATIO:
            presets.append(Preset(partial(SparseMeridian, PixelBasis()), sparse_schedule))
        if haar_ratio < _MAX_HAAR_L1_RATIO or dct_ratio < _MAX_DCT_L1_RATIO:
            haar = Wavelet("haar", basis.shape)
            presets.append(Preset(partial(SparseMeridian, haar), sparse_schedule))
            presets.append(Preset(partial(LocalMeridian, "haar", basis.levels), piecewise_schedule))
        if dct_ratio < _MAX_DCT_L1_RATIO:
            presets.append(Preset(partial(SparseMeridian, DctBasis()), sparse_schedule))
        return presets


def _compute_l1_ratios(wavelet_name: str, x: Array) -> list[float]:
    """Return the L1 norms of a central crop in pixels, Haar and DCT, over that in the wavelet."""
    plane = x.reshape(-1, *x.shape[-2:])[0]
    top, left = (max(size - _BASIS_CROP_SIZE, 0) // 2 for size in plane.shape)
    crop = PixelBasis().forward(plane[top : top + _BASIS_CROP_SIZE, left : left + _BASIS_CROP_SIZE])
    height, width = crop.shape
    dct = TiledDct([0, height], [0, width], np.zeros(crop.shape, np.uint8))
    bases = Wavelet(wavelet_name, crop.shape), PixelBasis(), Wavelet("haar", crop.shape), dct
    wavelet_norm, *other_norms = (float(np.abs(basis.forward(crop)).sum()) for basis in bases)
    return [norm / wavelet_norm if wavelet_norm else math.inf for norm in other_norms]


@dataclass(frozen=True, kw_only=True)
class TotalVariation(PlugAndPlay):
    """The image of least total variation that is consistent with the measurements."""

    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Return the proximal operator of total variation as the denoiser."""
        return Preset(TotalVariationProx, _TV_SCHEDULE.adapt_to_effort(self.effort))


@dataclass(frozen=True)
class Denoiser(PlugAndPlay):
    """A user's denoiser as a solver, in the plug-and-play loop of "lowrank".

    Parameters
    ----------
    prior : callable
        A function ``(image, sigma) -> image``. It receives one float32 (H, W) plane at a time and
        the standard deviation of the noise to remove, both in the image's units.
    effort : {"fast", "normal", "high"}, optional
        The length of the annealing schedule.
    sigma_start, sigma_end : float, optional
        Fix the first and the last σ, in the image's units.

    Examples
    --------
    >>> import cs_image
    >>> from scipy.ndimage import median_filter
    >>> median = cs_image.Denoiser(lambda image, level: median_filter(image, 3), effort="fast")
    >>> cs_image.reconstruct(cs_image.sample("text"), solver=median).psnr_db > 30
    True
    """

    prior: DenoiseFunction = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_prior(self.prior)

    @property
    def traits(self) -> SolverTraits:
        """The user's function is never called from two threads at once."""
        return replace(super().traits, is_thread_safe=False)

    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Return the user's function with the default schedule."""
        schedule = Schedule()
        if not problem.traits.measures_low_frequencies:
            schedule = schedule.adapt_to_incoherent_sampling()
        create_denoiser = partial(CustomDenoiser, self.prior, problem.scale)
        return Preset(create_denoiser, schedule.adapt_to_effort(self.effort))
