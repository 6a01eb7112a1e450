"""The adapter that runs a solver for sparse vectors on an image's wavelet coefficients."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.operators.base import Operator
from cs_image.operators.combinators import Composed, OffsetInvariant
from cs_image.operators.normalized import Normalized
from cs_image.solvers.base import Problem, Solver, SolverTraits, Step
from cs_image.solvers.image import ImageProblem, ImageSolver, is_safe_in_float32
from cs_image.transforms.wavelets import Wavelet

# A sparse model treats the many small coefficients of a photograph as noise.
_RESIDUAL_TOLERANCE = 0.15
# For an operator gain outside this range, the solver works in float64.
_MIN_FLOAT32_GAIN = 0.01
_MAX_FLOAT32_GAIN = 100


def create_synthesis_operator(op: Operator, basis: Wavelet) -> Composed:
    """Return `op` composed with the inverse wavelet transform, on a flat coefficient vector."""
    return Composed(
        op,
        (math.prod(op.shape),),
        synthesize=partial(_transform_planes, basis.inverse, op.shape, op.shape),
        analyze=partial(_transform_planes, basis.forward, op.shape, (-1,)),
    )


def _transform_planes(
    transform: Callable[[Array], Array],
    image_shape: tuple[int, ...],
    output_shape: tuple[int, ...],
    x: Array,
) -> Array:
    x = x.reshape(image_shape)
    transformed = transform(x) if x.ndim == 2 else np.array([transform(plane) for plane in x])
    return transformed.reshape(output_shape)


@dataclass(frozen=True, kw_only=True)
class CoefficientProblem(Problem):
    """A problem on wavelet coefficients, with the image problem that it was derived from."""

    image_problem: ImageProblem
    constant_response: Array | None
    """The measurements of an image of ones, if they were projected out of the problem."""


@dataclass(frozen=True, kw_only=True)
class WaveletDomainSolver(ImageSolver):
    """Runs the `inner` solver on the image's wavelet coefficients.

    If the rows share a large mean, as masks of 0 and 1 do, that direction dominates the gradient.
    For a solver that supports it, the direction is projected out, and the image's mean fitted last.
    """

    inner: Solver
    debias: bool = False

    @property
    def traits(self) -> SolverTraits:
        """The traits of the inner solver that carry over to images."""
        return SolverTraits(
            is_thread_safe=self.inner.traits.is_thread_safe,
            enforces_consistency=self.inner.traits.enforces_consistency,
            residual_tolerance=_RESIDUAL_TOLERANCE,
        )

    def prepare_problem(self, problem: ImageProblem) -> Problem:
        """Return the equivalent problem on a flat vector of coefficients."""
        assert problem.basis
        op = problem.op
        normalized_op = Normalized(op)
        has_moderate_gain = _MIN_FLOAT32_GAIN < normalized_op.gain < _MAX_FLOAT32_GAIN
        use_float32 = has_moderate_gain and is_safe_in_float32(compute_rms(problem.y))
        y = problem.y.astype(np.float32 if use_float32 else np.float64, copy=False)

        constant_response = None
        if self._should_remove_mean(normalized_op):
            constant_response = op.forward(np.ones(op.shape))
            op = OffsetInvariant(op, constant_response)
            y = op.reduce_measurements(y)

        synthesis = create_synthesis_operator(op, problem.basis)
        start = None if problem.start is None else synthesis.analyze(problem.start.astype(y.dtype))
        return CoefficientProblem(
            synthesis,
            y,
            problem.noise,
            start=start,
            is_sparse=problem.is_sparse,
            image_problem=problem,
            constant_response=constant_response,
        )

    def _should_remove_mean(self, op: Normalized) -> bool:
        traits = self.inner.traits
        # With one row or one pixel, nothing would remain after the mean.
        has_detail = op.count > 1 and math.prod(op.shape) > 1
        is_possible = traits.supports_mean_removal and traits.enforces_consistency and has_detail
        return is_possible and op.compute_dominant_mean_response() is not None

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Yield the iterates of the inner solver."""
        return self.inner.steps(problem)

    def to_pixels(self, prepared: Problem, x: Array, *, is_final: bool = False) -> Array:
        """Synthesize the image from its coefficients, and restore its mean."""
        assert isinstance(prepared, CoefficientProblem) and isinstance(prepared.op, Composed)
        if is_final and self.debias:
            from cs_image.solvers.sparse.debias import debias  # Imports scipy.linalg.

            x = debias(prepared, x)
        pixels = prepared.op.synthesize(x)
        response = prepared.constant_response
        if response is not None:
            residual = prepared.image_problem.y - prepared.image_problem.op.forward(pixels)
            pixels = pixels + response @ residual / (response @ response)
        return pixels.astype(np.float32, copy=False)
