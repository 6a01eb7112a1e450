"""The expected error at each pixel, estimated without the original image.

The error concentrates where the image has detail that similar patches do not predict, and where the
operator has little sensitivity. Their product gives the shape, and the MSE estimate the scale.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from cs_image._util.arrays import Array
from cs_image.denoisers.lowrank import LowRankDenoiser
from cs_image.imaging import color
from cs_image.imaging.interpolation import interpolate_thin_plate
from cs_image.operators.base import PictureOperator
from cs_image.operators.normalized import Normalized, generate_white_noise
from cs_image.operators.projection import Projection

# Detail counts as unpredictable if a denoiser removes it at a σ of this multiple of the RMSE.
_SIGMA_SCALE = 2.5
# The (Gaussian width, exponent) of each factor of the texture model.
_NARROW_RESIDUAL_TERM = 3, 0.22
_WIDE_RESIDUAL_TERM = 8, 0.58
_ROUGHNESS_TERM = 1, 0.58
# In a hole, the squared error grows as this power of the distance to the nearest measured pixel.
_HOLE_DISTANCE_EXPONENT = 0.9
# A result is smoother than its original. Downscaled by this factor, it is about as hard to recover.
_DOWNSCALE_FACTOR = 1.5
# The true MSE is usually this multiple of the one that such a simulation gives.
_SIMULATION_BIAS = 1.7
_MAX_DAMPING = 100
# The Gaussian width that averages out the variance of the random probes.
_PROBE_SMOOTHING = 6
# The principal axes of the channels are computed from about this many pixels.
_AXES_SAMPLE_COUNT = 4096


def estimate_error_map(
    planes: Array,
    op: PictureOperator,
    noise_std: float,
    mse: float | None,
    simulate_mse: Callable[[Array], float],
) -> Array:
    """Estimate the RMS error of each pixel over its channels.

    Parameters
    ----------
    planes : ndarray
        The recovered image, as (planes, H, W).
    op : PictureOperator
        The operator of the first plane, or of the whole stack.
    noise_std : float
        The standard deviation of the measurement noise.
    mse : float or None
        The estimated mean squared error. If it is None, a simulation estimates it.
    simulate_mse : callable
        Measures and recovers the given planes in the same way, and returns the MSE of that.

    Returns
    -------
    ndarray
        The (H, W) map in float32.
    """
    simulated_planes = None
    if mse is None:
        simulated_planes = np.array([_downscale_plane(plane) for plane in planes])
        mse = _SIMULATION_BIAS * simulate_mse(simulated_planes)
    rmse = math.sqrt(mse)
    if not rmse:
        return np.zeros(planes.shape[1:], np.float32)

    unmeasured_weights, is_measured = _estimate_unmeasured_weights(op, noise_std / rmse)
    squared_errors = unmeasured_weights * _estimate_texture_weights(planes, rmse, is_measured)
    reference_errors = squared_errors
    if simulated_planes is not None:  # The operator's holes covered other content there.
        texture_weights = _estimate_texture_weights(
            simulated_planes, rmse, np.ones_like(is_measured)
        )
        reference_errors = unmeasured_weights * texture_weights
    reference_mean = reference_errors.mean(dtype=float) or 1
    return (rmse * np.sqrt(squared_errors / reference_mean)).astype(np.float32)


def _downscale_plane(plane: Array) -> Array:
    """Shrink the content of `plane` about an off-centre point, and mirror it into the rest."""
    offset = [size * ((1 - _DOWNSCALE_FACTOR) / 2 + 1 / 16) for size in plane.shape]
    downscaled = ndimage.affine_transform(plane, [_DOWNSCALE_FACTOR] * 2, offset, mode="mirror")
    return downscaled.clip(plane.min(), plane.max())


def _estimate_unmeasured_weights(op: PictureOperator, relative_noise: float) -> tuple[Array, Array]:
    """Return how much of an error at each pixel is unmeasured, and where any of it is measured."""
    normalized = Normalized(op)
    damping = min((relative_noise / normalized.gain) ** 2, _MAX_DAMPING)
    projection = Projection(normalized)
    probes = [np.sign(generate_white_noise(op.shape, seed)) for seed in (1, 2)]
    projected = [
        projection(normalized.forward(probe), damping, tolerance=0.01, max_iter=12).x
        for probe in probes
    ]

    def average_planes(arrays: list[Array]) -> Array:
        return np.mean(np.reshape(arrays, (-1, *op.shape[-2:])), axis=0)

    response = average_planes([x**2 for x in projected])
    diagonal = average_planes([probe * x for probe, x in zip(probes, projected, strict=True)])
    unmeasured_fraction = 1 - diagonal
    # Only for a mask, whose response is constant, do the probes give the exact diagonal.
    if np.ptp(response[response > 0]) > 1e-4 * response.max():
        smoothed = ndimage.gaussian_filter(unmeasured_fraction, _PROBE_SMOOTHING)
        unmeasured_fraction = smoothed.clip(0.01, 1)
        is_measured = ndimage.binary_closing(response > 1e-9 * response.mean(), border_value=1)
    else:
        is_measured = response > 0
    distances = np.maximum(ndimage.distance_transform_edt(~is_measured), 1)
    return unmeasured_fraction.clip(0) * distances**_HOLE_DISTANCE_EXPONENT, is_measured


def _estimate_texture_weights(planes: Array, rmse: float, is_measured: Array) -> Array:
    """Return the relative squared error that the image's texture predicts at each pixel."""
    stride = planes[0].size // _AXES_SAMPLE_COUNT | 1  # An odd stride avoids sampling one column.
    samples = planes.reshape(len(planes), -1)[:, ::stride]
    axes = color.compute_principal_axes(samples - samples.mean(axis=1, keepdims=True))[:3]
    components = color.mix_channels(planes / np.float32(rmse), axes)
    sigma = _SIGMA_SCALE * math.sqrt(max(len(planes) / 3, 1))
    residual_energy = sum(_compute_method_noise(component, sigma) ** 2 for component in components)
    roughness = sum(ndimage.laplace(component) ** 2 for component in components) ** 0.25

    log_weights = np.zeros(is_measured.shape, np.float32)
    for energy, (width, exponent) in (
        (residual_energy, _NARROW_RESIDUAL_TERM),
        (residual_energy, _WIDE_RESIDUAL_TERM),
        (roughness, _ROUGHNESS_TERM),
    ):
        smoothed = ndimage.gaussian_filter(energy, width)
        log_weights += exponent * np.log(smoothed + 1e-3 * smoothed.mean() + 1e-12)
    # The result has no texture inside a hole, so the weights there come from its surroundings.
    is_near_measured = ndimage.maximum_filter(is_measured, 3)
    return np.exp(interpolate_thin_plate(log_weights, is_near_measured))


def _compute_method_noise(plane: Array, sigma: float) -> Array:
    """Return what the low-rank denoiser removes from `plane`."""
    denoiser = LowRankDenoiser(patch_size=6, stride=4, group_size=24, search_radius=17)
    return plane - denoiser(plane, sigma)
