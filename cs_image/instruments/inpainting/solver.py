"""`lowrank` for a small fraction of missing pixels, in a time that follows the damaged area."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.imaging.color import compute_principal_axes, mix_channels
from cs_image.imaging.interpolation import interpolate_thin_plate
from cs_image.instruments.inpainting.patch_filter import MIN_IMAGE_SIZE, HoleFilter
from cs_image.multichannel.grouping import compute_thumbnail, group_channels
from cs_image.operators.base import Operator
from cs_image.operators.pixels import KnownPixels
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.problems import get_stated_noise
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.config import SolverConfig
from cs_image.solvers.factory import resolve_solver
from cs_image.solvers.image import ImageProblem, ImageSolver
from cs_image.solvers.pnp.methods import LowRank

# With more missing samples, few patches are intact and the solver of the whole image is better.
_MAX_MISSING_FRACTION = 0.25
# More channels gain from the spectral subspace of the solver of the whole image.
_MAX_CHANNEL_COUNT = 4
_ITERATION_COUNTS = {"fast": 8, "normal": 20, "high": 40}
# The first and the last σ over the RMS of the pixel differences. Wide holes need a high first one.
_INITIAL_SIGMA_SCALE = 2.0
_FINAL_SIGMA_SCALE = 0.1
_MOMENTUM = 0.8
_DIFFERENCE_LAG = 2  # The distance, in pixels, over which the differences are taken.
_DIFFERENCE_SAMPLE_COUNT = 2**18  # A larger image is sampled at about this many pixels.


@dataclass(frozen=True, kw_only=True)
class _HoleProblem(Problem):
    """A problem whose unknown is the (channels, pixels) array of the pixels that lack a sample.

    Attributes
    ----------
    image_problem : ImageProblem
        The problem of the whole image.
    indices : ndarray
        The flat indices of those pixels in a plane.
    is_known : ndarray
        The (channels, H, W) mask of the known samples.
    """

    image_problem: ImageProblem
    indices: Array
    is_known: Array = field(repr=False)

    def create_planes(self) -> Array:
        """Return the (channels, H, W) image, with zeros at the missing samples."""
        problem = self.image_problem
        return problem.op.adjoint(problem.y).reshape(self.is_known.shape)


@dataclass(frozen=True, kw_only=True)
class LocalLowRank(ImageSolver):
    """Low-rank inpainting that updates only the missing pixels, for exact known pixels.

    Each iteration filters the groups of the patches that contain a missing pixel, and extrapolates.
    σ decreases geometrically. `progress` is the relative change of the missing pixels.
    """

    effort: str = "normal"
    tol: float = 0.0

    @property
    def traits(self) -> SolverTraits:
        """`ShiftedMaskMseEstimator` replaces the refit, whose holdout pixels are isolated."""
        return SolverTraits(estimates_error=True)

    def prepare_problem(self, problem: ImageProblem) -> Problem:
        """Restrict `problem`, whose operator is a pixel mask, to the pixels that lack a sample."""
        is_known = find_known_samples(problem.op)
        indices = np.flatnonzero(~is_known.all(axis=0))
        is_sample_known = is_known.reshape(len(is_known), -1)[:, indices]
        op = KnownPixels(is_sample_known.shape, np.flatnonzero(is_sample_known))
        samples = problem.op.adjoint(problem.y).reshape(len(is_known), -1)[:, indices]
        return _HoleProblem(
            op, op.forward(samples), image_problem=problem, indices=indices, is_known=is_known
        )

    def to_pixels(self, prepared: Problem, x: Array, *, is_final: bool = False) -> Array:
        """Return the whole image, with `x` in its holes."""
        assert isinstance(prepared, _HoleProblem)
        planes = prepared.create_planes()
        planes.reshape(len(x), -1)[:, prepared.indices] = x
        return planes

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Interpolate the holes, then anneal."""
        assert isinstance(problem, _HoleProblem)
        if not problem.indices.size:
            yield Step(np.empty(problem.op.shape, np.float32), progress=0.0)
            return
        x, filters = _initialize_filters(problem)
        op, bounds = problem.op, problem.image_problem.bounds
        is_missing = ~find_known_samples(op)[0]
        count = _ITERATION_COUNTS[self.effort]
        extrapolated = x
        sigma_scales = np.geomspace(_INITIAL_SIGMA_SCALE, _FINAL_SIGMA_SCALE, count)
        for iteration, sigma_scale in enumerate(sigma_scales, 1):
            denoised = np.empty_like(x)
            for group_filter in filters:
                channels = group_filter.channels
                denoised[channels] = group_filter(extrapolated[channels], float(sigma_scale))
            previous, x = x, np.where(is_missing, denoised.clip(*bounds), x)
            change = x - previous
            extrapolated = x + _MOMENTUM * change
            progress = compute_rms(change) / (compute_rms(x) or 1)
            yield Step(x, progress, remaining=count - iteration, settled=iteration == count)


class _ChannelGroupFilter:
    """A `HoleFilter` on the principal components of correlated `channels`, at a unit scale."""

    def __init__(self, planes: Array, channels: list[int], indices: Array) -> None:
        self.channels = channels
        planes = planes[channels]
        # Errors concentrate at edges, so their colors and heights matter, not those of large areas.
        differences = _sample_differences(planes)
        self._axes = compute_principal_axes(differences)
        self._detail_rms = compute_rms(differences) or 1.0
        self._mean = planes.mean(axis=(1, 2))[:, None]
        planes -= self._mean[..., None]
        planes /= self._detail_rms
        self._filter = HoleFilter(mix_channels(planes, self._axes), indices)

    def __call__(self, values: Array, sigma_scale: float) -> Array:
        components = mix_channels((values - self._mean) / self._detail_rms, self._axes)
        denoised = mix_channels(self._filter(components, sigma_scale), self._axes.T)
        return denoised * self._detail_rms + self._mean


def find_known_samples(op: Operator) -> Array:
    """Return the (channels, H, W) mask of the samples that the pixel mask `op` measures."""
    return op.adjoint(np.ones(op.count, np.float32)).reshape(-1, *op.shape[-2:]) > 0


def _sample_differences(planes: Array) -> Array:
    """Return the (channels, n) differences of pixels along some rows and some columns."""
    step = planes[0].size // _DIFFERENCE_SAMPLE_COUNT | 1
    lines = planes[:, ::step], planes.swapaxes(1, 2)[:, ::step]
    differences = [line[..., _DIFFERENCE_LAG:] - line[..., :-_DIFFERENCE_LAG] for line in lines]
    return np.hstack([array.reshape(len(planes), -1) for array in differences])


def _initialize_filters(problem: _HoleProblem) -> tuple[Array, list[_ChannelGroupFilter]]:
    """Return the smooth interpolation of the holes, and a filter for each group of channels."""
    planes = problem.create_planes()

    def interpolate_plane(index: int) -> None:
        planes[index] = interpolate_thin_plate(planes[index], problem.is_known[index])

    parallel.map_parallel(interpolate_plane, range(len(planes)))
    groups = group_channels(compute_thumbnail(planes))
    filters = [_ChannelGroupFilter(planes, group.channels, problem.indices) for group in groups]
    return planes.reshape(len(planes), -1)[:, problem.indices], filters


def select_local_solver(measurements: Measurements, config: SolverConfig) -> LocalLowRank | None:
    """Return the local form of the solver in `config`, or None if it must see the whole image.

    Other solvers, noise, `x0` and the options of the annealing all concern the known pixels too.
    """
    spec = measurements.spec
    solver = resolve_solver(config, is_sparse=False)
    if not isinstance(solver, LowRank):
        return None
    is_applicable = (
        solver == LowRank(effort=solver.effort, max_iter=solver.max_iter)
        and config.x0 is None
        and get_stated_noise(spec, config) == 0
        and min(spec.counts) > (1 - _MAX_MISSING_FRACTION) * spec.pixel_count
        and spec.plane_count <= _MAX_CHANNEL_COUNT
        and min(spec.shape[:2]) >= MIN_IMAGE_SIZE
    )
    return LocalLowRank(effort=solver.effort, max_iter=solver.max_iter) if is_applicable else None
