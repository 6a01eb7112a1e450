"""Full-reference image quality metrics: MSE, R-SNR, PSNR and SSIM."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_float_image, get_full_scale
from cs_image.errors import InputError, check_number
from cs_image.imaging.image_data import ImageData
from cs_image.kernels.ssim import compute_ssim_map

_SSIM_WINDOW_SIZE = 7  # The default of scikit-image.
_PIXELS_PER_TASK = 2**17  # More pixels amortize the call overhead; fewer stay in the cache.
_MIN_ROWS_PER_TASK = 32  # Limits the overhead of the rows that adjacent tasks share.
# No solver recovers an image up to a gain this large, so such a gain indicates different units.
_MAX_GAIN = 8
_GAIN_SAMPLE_COUNT = 100_000  # The gain is estimated from about this many pixels.


@dataclass(frozen=True)
class Scores:
    """The quality of an image relative to a reference.

    Attributes
    ----------
    mse : float
        The mean squared error, in the squared units of the image.
    rsnr_db : float
        The reconstruction SNR, 10 log10(|x|² / |x - x̂|²). It is infinite for identical images.
    psnr_db : float
        The peak SNR, 10 log10(peak² / mse). It is infinite for identical images.
    ssim : float
        The mean structural similarity in 7×7 windows, which is the default of scikit-image.
    peak : float
        The peak value for PSNR and SSIM.
    channels : tuple of Scores
        The scores of each channel.
    """

    mse: float
    rsnr_db: float
    psnr_db: float
    ssim: float
    peak: float
    channels: tuple[Scores, ...] = ()


def compute_decibels(signal_power: float, error_power: float) -> float:
    """Return the power ratio in dB: +∞ without error, and otherwise -∞ without signal."""
    if not error_power:
        return math.inf
    if not signal_power:
        return -math.inf
    return 10 * math.log10(signal_power / error_power)


def check_shapes_match(reference_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless the shapes are equal. (H, W) is equivalent to (H, W, 1)."""
    if (*reference_shape, 1)[:3] != (*image_shape, 1)[:3]:
        raise InputError(
            f"the reference has shape {reference_shape} and the result has shape {image_shape};"
            " give the image that was measured"
        )


def score(
    reference: ArrayLike | ImageData, picture: ArrayLike, peak: float | None = None
) -> Scores:
    """Compute the MSE, R-SNR, PSNR and SSIM of an image relative to a reference.

    Both inputs are scaled as in `measure`, so an 8-bit array is comparable with a result in 0..1.
    For complex images, SSIM compares the magnitudes.

    Parameters
    ----------
    reference : array_like of shape (H, W) or (H, W, C)
        The ground truth.
    picture : array_like
        The image to evaluate, with the shape of `reference`.
    peak : float, optional
        The peak value for PSNR and SSIM. By default, it is inferred from `reference`.

    Returns
    -------
    Scores
        The scores over all channels, with those of each channel in ``channels``.

    Raises
    ------
    InputError
        If the shapes differ, or the two images are clearly on different scales.

    Examples
    --------
    >>> import cs_image
    >>> camera = cs_image.sample("camera")
    >>> round(cs_image.score(camera, camera + 0.01).psnr_db)
    40
    """
    check_number("peak", peak, positive=True)
    reference_data = ImageData.from_array(reference, "hwc")
    raw_image = np.asarray(picture)
    image = as_float_image(raw_image)
    check_shapes_match(reference_data.pixels.shape, image.shape)
    raw_reference = reference.pixels if isinstance(reference, ImageData) else np.asarray(reference)

    gain = _estimate_gain(reference_data.pixels, image)
    if not 1 / _MAX_GAIN < gain < _MAX_GAIN:
        image = image * np.float32(_find_unit_conversion(raw_reference, raw_image, gain))
    full_scale = get_full_scale(raw_reference)
    if peak and peak > 1 and full_scale > 1:  # `peak` is in the units of the raw integers.
        peak /= full_scale
    return compute_scores(reference_data.pixels, image, peak or reference_data.peak)


def _estimate_gain(reference: Array, image: Array) -> float:
    """Return the least-squares factor from `image` to `reference`, or 1 if uncorrelated."""
    stride = 1 + 2 * (reference.size // (2 * _GAIN_SAMPLE_COUNT))  # Odd, to sample all columns.
    reference_samples = np.ravel(reference)[::stride].astype(complex)
    image_samples = np.ravel(image)[::stride].astype(complex)
    inner_product = abs(np.vdot(reference_samples, image_samples))
    reference_energy = np.vdot(reference_samples, reference_samples).real
    image_energy = np.vdot(image_samples, image_samples).real
    is_correlated = inner_product**2 > reference_energy * image_energy / 2
    return float(inner_product / image_energy) if is_correlated else 1.0


def _find_unit_conversion(raw_reference: Array, raw_image: Array, gain: float) -> float:
    """Return the conversion of integer units that explains `gain` to within a factor of 2.

    Integers may represent their own values or the range 0..1. The other image decides which.
    """
    for reference_unit in _list_possible_units(raw_reference):
        for image_unit in _list_possible_units(raw_image):
            if 0.5 < gain * image_unit / reference_unit < 2:
                return reference_unit / image_unit
    raise InputError(
        f"the reference is about {gain:.3g} times the image, so they are on different scales;"
        " convert them to the same units"
    )


def _list_possible_units(samples: Array) -> list[float]:
    """Return the factors by which ``as_float_image(samples)`` may be misscaled."""
    if samples.dtype.kind not in "ui":
        return [1.0]
    full_scale = get_full_scale(samples)
    if full_scale > 1:
        return [1.0, 1 / full_scale]
    return [1.0, 255.0, 65535.0]


def compute_scores(reference: Array, image: Array, peak: float) -> Scores:
    """Compute the result of `score` for floating-point images that are on the same scale."""
    reference_planes = np.moveaxis(np.atleast_3d(reference), 2, 0)
    image_planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    statistics = np.array(
        [
            _compute_plane_statistics(reference_plane, plane, peak)
            for reference_plane, plane in zip(reference_planes, image_planes, strict=True)
        ]
    )
    channels = tuple(_create_scores(row, peak) for row in statistics)
    return _create_scores(statistics.mean(axis=0), peak, channels)


def _create_scores(statistics: Array, peak: float, channels: tuple[Scores, ...] = ()) -> Scores:
    signal_power, error_power, ssim = statistics.tolist()
    return Scores(
        mse=error_power * peak**2,
        rsnr_db=compute_decibels(signal_power, error_power),
        psnr_db=compute_decibels(1, error_power),
        ssim=ssim,
        peak=peak,
        channels=channels,
    )


def _compute_plane_statistics(reference: Array, plane: Array, peak: float) -> Array:
    """Return the signal power, the MSE and the SSIM of one plane, normalized to a peak of 1."""
    height, width = reference.shape
    window_height = min(_SSIM_WINDOW_SIZE, height)
    window_width = min(_SSIM_WINDOW_SIZE, width)
    is_complex = np.iscomplexobj(reference) or np.iscomplexobj(plane)
    dtype = np.complex128 if is_complex else np.float64

    def sum_strip(start: int, stop: int) -> list[float]:
        rows = slice(start, stop + window_height - 1)  # With the halo of the SSIM window.
        expected = np.multiply(reference[rows], 1 / peak, dtype=dtype, order="C")
        actual = np.multiply(plane[rows], 1 / peak, dtype=dtype, order="C")
        error = (expected - actual)[: stop - start]
        if is_complex:
            expected, actual, error = np.abs(expected), np.abs(actual), np.abs(error)
        ssim_map = np.empty((max(len(expected) - window_height + 1, 0), width - window_width + 1))
        compute_ssim_map(expected, actual, window_height, window_width, ssim_map)
        signal = expected[: stop - start]
        return [
            np.einsum("ij,ij", signal, signal),
            np.einsum("ij,ij", error, error),
            ssim_map.sum(),
        ]

    rows_per_task = max(_PIXELS_PER_TASK // width, _MIN_ROWS_PER_TASK)
    totals = np.sum(parallel.map_ranges(sum_strip, height, rows_per_task), axis=0)
    window_count = (height - window_height + 1) * (width - window_width + 1)
    return totals / [reference.size, reference.size, window_count]
