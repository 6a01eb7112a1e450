"""Image recovery problems, their normalization, and the interface of solvers for them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cs_image._util.arrays import Array, as_kernel_array, compute_rms
from cs_image._util.fields import get_field_values
from cs_image.operators.base import PictureOperator
from cs_image.operators.normalized import Normalized
from cs_image.operators.traits import CUSTOM_FAMILY, OperatorFamily, OperatorTraits
from cs_image.solvers.base import Problem, Solver
from cs_image.transforms.wavelets import Wavelet

UNBOUNDED = -math.inf, math.inf
# Outside this range of magnitudes, squares or their sums underflow or overflow in float32.
_MIN_SAFE_MAGNITUDE = 1e-4
_MAX_SAFE_MAGNITUDE = 1e7


@dataclass(frozen=True, kw_only=True)
class ImageProblem(Problem):
    """A problem whose unknown is an (H, W) plane or a (planes, H, W) stack.

    Attributes
    ----------
    basis : Wavelet or None
        The wavelet basis to which `is_sparse` refers, and in which sparse solvers work.
    is_chroma : bool
        Whether the plane holds colour differences.
    bounds : tuple of float
        The minimum and the maximum of the pixel values.
    spectrum : ndarray or None
        For a stack of correlated planes, their first principal axis.
    family : OperatorFamily
        The family of `op`.
    quantization_step : float
        The step between the values that a pixel can have, or 0 if they are continuous.
    """

    op: PictureOperator = field(kw_only=False)
    basis: Wavelet | None = None
    is_chroma: bool = False
    bounds: tuple[float, float] = UNBOUNDED
    spectrum: Array | None = None
    family: OperatorFamily = CUSTOM_FAMILY
    quantization_step: float = 0.0


@dataclass(frozen=True, kw_only=True)
class NormalizedProblem(ImageProblem):
    """An image problem in float32, with unit-norm rows and pixels of moderate magnitude.

    Attributes
    ----------
    scale : float
        The factor from this problem's pixel values to the user's units.
    guide : ndarray or None
        For the stack of chroma planes, the recovered luma in this problem's units.
    """

    op: Normalized = field(kw_only=False)
    scale: float
    guide: Array | None = None

    @cached_property
    def traits(self) -> OperatorTraits:
        """The properties of the operator."""
        return OperatorTraits(self.op, self.family)


def is_safe_in_float32(magnitude: float) -> bool:
    """Return whether values of this RMS `magnitude` can be squared and summed in float32."""
    return not magnitude or _MIN_SAFE_MAGNITUDE < magnitude < _MAX_SAFE_MAGNITUDE


def normalize_problem(problem: ImageProblem) -> NormalizedProblem:
    """Rescale the operator and the unknown of `problem`, and convert it to float32."""
    op = Normalized(problem.op)
    magnitude = compute_rms(problem.y) / op.gain
    # Scaling by a power of two is exact.
    scale = 1.0 if is_safe_in_float32(magnitude) else 2.0 ** round(math.log2(magnitude))
    y_scale = op.gain * scale
    y = problem.y if y_scale == 1 else np.divide(problem.y, y_scale, dtype=float)
    min_value, max_value = problem.bounds
    values = get_field_values(problem, ImageProblem)
    values.update(
        op=op,
        y=as_kernel_array(y.astype(np.float32, copy=False), y.shape),
        noise=problem.noise / y_scale,
        bounds=(min_value / scale, max_value / scale),
        start=None if problem.start is None else problem.start / np.float32(scale),
    )
    return NormalizedProblem(**values, scale=scale)


def attach_luma_guide(luma_problem: Problem, chroma_problem: Problem, luma: Array) -> Problem:
    """Return `chroma_problem` with the solution `luma` of `luma_problem` as its guide."""
    assert isinstance(luma_problem, NormalizedProblem)
    assert isinstance(chroma_problem, NormalizedProblem)
    factor = luma_problem.scale / chroma_problem.scale
    return replace(chroma_problem, guide=luma if factor == 1 else luma * np.float32(factor))


@dataclass(frozen=True, kw_only=True)
class ImageSolver(Solver):
    """A solver that `recover` can run. By default its `steps` takes a `NormalizedProblem`."""

    def prepare_problem(self, problem: ImageProblem) -> Problem:
        """Convert `problem` to the form that `steps` takes."""
        return normalize_problem(problem)

    def to_pixels(self, prepared: Problem, x: Array, *, is_final: bool = False) -> Array:
        """Convert an iterate of the `prepared` problem to pixels in the user's units."""
        assert isinstance(prepared, NormalizedProblem)
        return x if prepared.scale == 1 else x * np.float32(prepared.scale)
