"""The initial estimate of an image, and the scale of its error."""

import math
from typing import NamedTuple

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.wiener import WienerFilter, fit_constant_image
from cs_image.imaging.interpolation import interpolate_thin_plate
from cs_image.operators.base import Operator, PictureOperator
from cs_image.operators.projection import Projection
from cs_image.solvers.image import ImageProblem, NormalizedProblem, normalize_problem

# The error scale of a Wiener estimate lies between these multiples of its contrast. σ must start
# high enough to change whole objects.
_MIN_WIENER_ERROR_SCALE = 1.3
_MAX_WIENER_ERROR_SCALE = 2.5
# The same for an interpolation between known pixels, which has the correct low frequencies.
_INTERPOLATION_ERROR_SCALE = 0.4
# The minimum error scale of a user's x0, over that of the default estimate.
_WARM_START_ERROR_RATIO = 0.25
# Ignore an x0 whose residual exceeds this multiple of that of a constant image.
_MAX_WARM_START_RESIDUAL_RATIO = 1.2
# With fewer directly measured frequencies than this, an omitted one can hold a strong edge.
_MIN_FREQUENCY_COUNT = 2500
# The error scale is then raised by at most this factor.
_MAX_OMITTED_FREQUENCY_FACTOR = 4


class InitialEstimate(NamedTuple):
    """An image `x`, its measurements `predicted`, and the expected RMS of its error."""

    x: Array
    predicted: Array
    error_scale: float
    is_warm_start: bool = False


def initialize_estimate(problem: NormalizedProblem, row_mask: Array | None) -> InitialEstimate:
    """Return the user's x0 if it is plausible, or else an estimate from the rows in `row_mask`."""
    default = _compute_default_estimate(problem, row_mask)
    if problem.start is None:
        return default
    predicted = problem.op.forward(problem.start)
    residual_rms = _compute_mean_free_rms(problem.op, problem.y - predicted)
    constant_residual_rms = _compute_mean_free_rms(problem.op, problem.y)
    if residual_rms > _MAX_WARM_START_RESIDUAL_RATIO * constant_residual_rms:
        return default
    min_error_scale = _WARM_START_ERROR_RATIO * default.error_scale
    error_scale = max(min_error_scale, min(residual_rms, default.error_scale))
    return InitialEstimate(problem.start, predicted, error_scale, is_warm_start=True)


def compute_linear_estimate(problem: ImageProblem) -> Array:
    """Return a quick linear estimate of the image, in the units of `problem`."""
    normalized = normalize_problem(problem)
    initial = _compute_default_estimate(normalized, None)
    x = initial.x
    if normalized.traits.measures_low_frequencies:
        residual = normalized.y - initial.predicted
        x = x + Projection(normalized.op)(residual, tolerance=0.05, max_iter=5).x
    return x * normalized.scale


def _compute_mean_free_rms(op: Operator, residual: Array) -> float:
    """Return the RMS of `residual` apart from an error in the mean, which one step corrects."""
    return compute_rms(residual - fit_constant_image(op, residual)[1])


def _compute_default_estimate(
    problem: NormalizedProblem, row_mask: Array | None
) -> InitialEstimate:
    """Estimate the low frequencies, which a denoiser corrects far more slowly than high ones."""
    op, y = problem.op, problem.y
    constant, predicted = fit_constant_image(op, y)
    residual = y - predicted
    if op.bands and problem.traits.measures_low_frequencies:
        return InitialEstimate(constant, predicted, _estimate_subband_error(op, residual))
    if problem.traits.is_mask:
        x = _interpolate_pixels(op, y, row_mask)
        return InitialEstimate(x, op.forward(x), _INTERPOLATION_ERROR_SCALE * _compute_contrast(x))
    x = WienerFilter(op, row_mask, problem.spectrum).estimate_image(y, problem.noise)
    contrast = _compute_contrast(x)
    error_scale = max(compute_rms(residual), _MIN_WIENER_ERROR_SCALE * contrast)
    return InitialEstimate(x, op.forward(x), min(error_scale, _MAX_WIENER_ERROR_SCALE * contrast))


def _estimate_subband_error(op: PictureOperator, residual: Array) -> float:
    """Return the largest RMS of `residual` among the undersampled subbands."""
    undersampled = [subband for subband in op.bands if subband.count < subband.size]
    if not undersampled:
        return 0.0
    error = max(compute_rms(residual[subband.rows]) for subband in undersampled)
    if residual.size >= _MIN_FREQUENCY_COUNT or all(subband.is_mixed for subband in op.bands):
        return error
    contrast = compute_rms(residual) * (residual.size / math.prod(op.shape)) ** 0.5
    return max(error, min(contrast, _MAX_OMITTED_FREQUENCY_FACTOR * error))


def _interpolate_pixels(op: Operator, y: Array, row_mask: Array | None) -> Array:
    weights = np.ones_like(y) if row_mask is None else row_mask.astype(y.dtype)
    stack_shape = -1, *op.shape[-2:]
    planes = op.adjoint(y * weights).reshape(stack_shape)
    is_known = op.adjoint(weights).reshape(stack_shape) > 0.5

    def interpolate_plane(index: int) -> Array:
        return interpolate_thin_plate(planes[index], is_known[index])

    return np.reshape(parallel.map_parallel(interpolate_plane, range(len(planes))), op.shape)


def _compute_contrast(x: Array) -> float:
    return compute_rms(x - x.mean(axis=(-2, -1), keepdims=True))
