"""The split of measurements into the problems that a solver receives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_float_image, as_numeric_array
from cs_image.errors import InputError, check_number
from cs_image.imaging import color
from cs_image.multichannel.grouping import compute_thumbnail, group_channels
from cs_image.multichannel.subspace import MAX_COMPONENT_COUNT, SpectralAnalysis, SpectralSubspace
from cs_image.operators.base import PictureOperator
from cs_image.operators.combinators import BlockDiagonal
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.scale_checks import check_stated_noise
from cs_image.pipeline.spec import Spec
from cs_image.solvers.config import SolverConfig
from cs_image.solvers.image import UNBOUNDED, ImageProblem
from cs_image.solvers.pnp.initialization import compute_linear_estimate
from cs_image.solvers.pnp.methods import LowRank
from cs_image.solvers.pnp.noise import estimate_noise_std

# Mixing channels costs the square of their number, so a larger group is split.
_MAX_GROUP_SIZE = 256
# In the orthonormal YCC basis, the luma of a grey pixel is this multiple of its value.
_LUMA_GAIN = math.sqrt(3)
# The solver that cross-validates an unstated noise level, whichever solver recovers the image.
_NOISE_SOLVER = LowRank(effort="fast")


@dataclass(frozen=True)
class Subproblem:
    """A problem, and the planes of the image that its solution gives.

    With a `subspace`, the problem's unknowns are principal components of those planes.
    """

    problem: ImageProblem
    plane_indices: list[int]
    subspace: SpectralSubspace | None = None

    def extract_unknown(self, planes: Array) -> Array:
        """Return the problem's x, given all `planes` of the image."""
        x = planes[self.plane_indices]
        if self.subspace:
            x = color.mix_channels(x, self.subspace.axes)
        return x.reshape(self.problem.op.shape)

    def restore_planes(self, x: Array) -> Array:
        """Return the planes at `plane_indices`, given the problem's x."""
        stack = x.reshape(-1, *x.shape[-2:])
        if not self.subspace:
            return stack
        planes = color.mix_channels(stack, self.subspace.axes.T)
        remainder = self.subspace.remainder
        return planes if remainder is None else planes + remainder


def get_stated_noise(spec: Spec, config: SolverConfig) -> float | None:
    """Return the noise level of `config` or else of `spec`, or None if it must be estimated."""
    noise = spec.noise if config.noise is None else config.noise
    if noise is None or noise == "auto":
        return None
    check_number("noise", noise)
    return float(noise)


def split_problems(
    measurements: Measurements, config: SolverConfig, *, join_channels: bool
) -> list[Subproblem]:
    """Return one problem per operator or, with `join_channels`, per group of correlated channels.

    Each problem has its noise level, which is estimated if it is not stated, and its part of x0.
    """
    spec = measurements.spec
    stated_noise = get_stated_noise(spec, config)
    if config.noise is not None and stated_noise is not None:
        check_stated_noise(stated_noise, spec, measurements.values)
    initial_planes = None
    if config.x0 is not None:
        initial_planes = color.split_planes(_validate_x0(config.x0, spec), spec.color)

    subproblems = _split_by_operator(measurements)
    if join_channels and spec.color == "rgb" and not spec.is_sparse:
        subproblems = list(_join_channels(subproblems, stated_noise))
    noise = stated_noise
    if noise is None and spec.color == "ycc":
        # The planes share one level. Luma has the most rows, and chroma gives the tightest bound.
        noise = estimate_noise_std([part.problem for part in subproblems], _NOISE_SOLVER)
    return [_set_noise_and_x0(part, noise, initial_planes) for part in subproblems]


def _set_noise_and_x0(
    subproblem: Subproblem, common_noise: float | None, initial_planes: Array | None
) -> Subproblem:
    noise = subproblem.subspace.noise_std if subproblem.subspace else common_noise
    if noise is None:
        noise = estimate_noise_std([subproblem.problem], _NOISE_SOLVER)
    x0 = None if initial_planes is None else subproblem.extract_unknown(initial_planes)
    return replace(subproblem, problem=replace(subproblem.problem, noise=noise, start=x0))


def _split_by_operator(measurements: Measurements) -> list[Subproblem]:
    spec, parts = measurements.spec, measurements.parts
    basis = spec.build_basis()
    planes_per_operator = spec.plane_count // len(parts)
    gain = _LUMA_GAIN if spec.color == "ycc" else 1.0
    min_value, max_value = spec.bounds
    subproblems = []
    for index, (op, y) in enumerate(parts):
        is_chroma = spec.color == "ycc" and index > 0
        problem = ImageProblem(
            op,
            y,
            is_sparse=spec.is_sparse,
            basis=basis,
            is_chroma=is_chroma,
            bounds=UNBOUNDED if is_chroma else (min_value * gain, max_value * gain),
            family=spec.family,
            quantization_step=spec.quantization_step,
        )
        first_plane = index * planes_per_operator
        plane_indices = list(range(first_plane, first_plane + planes_per_operator))
        subproblems.append(Subproblem(problem, plane_indices))
    return subproblems


def _join_channels(subproblems: list[Subproblem], noise: float | None) -> Iterator[Subproblem]:
    op = subproblems[0].problem.op
    has_shared_operator = all(subproblem.problem.op is op for subproblem in subproblems)
    if len(op.shape) == 3:
        return map(_attach_spectrum, subproblems)
    if has_shared_operator and len(subproblems) > MAX_COMPONENT_COUNT:
        return _reduce_channels(subproblems, noise)
    return _stack_correlated_channels(subproblems)


def _reduce_channels(subproblems: list[Subproblem], noise: float | None) -> Iterator[Subproblem]:
    """Yield problems on the principal components of many channels that share one operator."""
    template = subproblems[0].problem
    y = np.array([subproblem.problem.y for subproblem in subproblems])
    analysis = SpectralAnalysis(template.op, y, _estimate_channel_noise)
    for channels in analysis.group_channels():
        subspace = analysis.fit_subspace(channels, noise)
        if subspace is None:
            yield from _stack_correlated_channels([subproblems[index] for index in channels])
            continue
        components = [replace(template, y=values) for values in subspace.axes @ y[channels]]
        problem = _stack_problems(components, spectrum=np.eye(len(components))[0])
        yield Subproblem(replace(problem, bounds=UNBOUNDED), channels, subspace)


def _estimate_channel_noise(op: PictureOperator, y: Array) -> float:
    return estimate_noise_std([ImageProblem(op, y, is_sparse=False)], _NOISE_SOLVER)


def _stack_correlated_channels(subproblems: list[Subproblem]) -> Iterator[Subproblem]:
    if len(subproblems) == 1:
        yield from subproblems
        return
    thumbnails = [compute_thumbnail(compute_linear_estimate(part.problem)) for part in subproblems]
    for group in group_channels(np.array(thumbnails)):
        group_size = len(group.channels)
        chunk_count = math.ceil(group_size / _MAX_GROUP_SIZE)
        for chunk in np.array_split(np.arange(group_size), chunk_count):
            members = [subproblems[group.channels[index]] for index in chunk]
            problem = _stack_problems([member.problem for member in members], group.spectrum[chunk])
            yield Subproblem(problem, [member.plane_indices[0] for member in members])


def _stack_problems(problems: list[ImageProblem], spectrum: Array) -> ImageProblem:
    if len(problems) == 1:
        return problems[0]
    return replace(
        problems[0],
        op=BlockDiagonal([problem.op for problem in problems]),
        y=np.concatenate([problem.y for problem in problems]),
        spectrum=spectrum / np.linalg.norm(spectrum),
    )


def _attach_spectrum(subproblem: Subproblem) -> Subproblem:
    """Treat the planes of an inseparable operator as correlated if a majority of them are."""
    groups = group_channels(compute_thumbnail(compute_linear_estimate(subproblem.problem)))
    largest = max(groups, key=lambda group: len(group.channels))
    plane_count = len(subproblem.plane_indices)
    if 2 * len(largest.channels) <= plane_count:
        return subproblem
    spectrum = np.zeros(plane_count)
    spectrum[largest.channels] = largest.spectrum
    return replace(subproblem, problem=replace(subproblem.problem, spectrum=spectrum))


def _validate_x0(x0: ArrayLike, spec: Spec) -> Array:
    array = as_numeric_array("x0", x0)
    if array.shape not in (spec.shape, (math.prod(spec.shape),)):
        raise InputError(f"x0 has shape {array.shape}; give an image of shape {spec.shape}")
    if np.iscomplexobj(array) and not spec.is_complex:
        raise InputError("x0 is complex, but the image is real; give its real part")
    image = as_float_image(array.reshape(spec.shape))
    return image.astype(np.complex64) if spec.is_complex else image
