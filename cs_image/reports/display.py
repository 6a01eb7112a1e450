"""Convert images of any range and channel count, and error maps, to 8 bits for display."""

import math

import numpy as np
from PIL import Image

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_float_image
from cs_image.files.pictures import quantize_image

# From zero error to the limit. The luminance is monotonic, so the map also works in grayscale.
_COLORMAP_STOPS = np.array(
    [(0, 0, 6), (62, 15, 105), (152, 38, 104), (230, 85, 50), (250, 180, 30), (255, 253, 190)]
)
ERROR_COLORMAP = np.stack(
    [np.interp(np.linspace(0, 5, 256), range(6), channel) for channel in _COLORMAP_STOPS.T], axis=-1
).astype(np.uint8)
"""A lookup table of shape (256, 3)."""

_PREVIEW_QUANTILES = (0.001, 0.999)  # Outliers beyond these are clipped.
_ERROR_LIMIT_QUANTILE = 0.998
_MIN_RELATIVE_ERROR_LIMIT = 1e-5  # Keeps float32 rounding from being displayed as error.
# Statistics are computed on a subsample with about this many pixels along the longer side.
_RANGE_SUBSAMPLE_SIZE = 512
_ERROR_SUBSAMPLE_SIZE = 400


def to_display(pixels: Array, max_value: float = 1.0, *, min_value: float = 0.0) -> Array:
    """Map [`min_value`, `max_value`] to uint8, with shape (H, W) or (H, W, 3).

    Complex values are shown as magnitudes, and two channels as their mean. More than three
    channels are shown in false color, as the means of their first, middle and last thirds.
    """
    pixels = _reduce_channels(pixels)
    if min_value:
        pixels = pixels - np.float32(min_value)
    return quantize_image(pixels, (max_value - min_value) or 1.0)


def render_preview(pixels: Array) -> Array:
    """Map an image of unknown scale to uint8, stretching each displayed channel separately."""
    channels = []
    for channel in np.moveaxis(np.atleast_3d(_reduce_channels(pixels)), 2, 0):
        low, high = np.quantile(channel, _PREVIEW_QUANTILES).tolist()
        channels.append(to_display(channel, high, min_value=min(low, 0)))
    return np.dstack(channels)


def compute_display_range(pixels: Array, peak: float) -> tuple[float, float]:
    """Return (0, `peak`), or the range of the data if that interval would display it poorly."""
    stride = max(1, max(pixels.shape[:2]) // _RANGE_SUBSAMPLE_SIZE)
    subsample = _to_real(pixels[::stride, ::stride])
    low = float(subsample.min())
    high = float(subsample.max())
    is_in_range = -peak / 4 <= low and high <= peak * 1.5  # A reconstruction overshoots a little.
    is_visible = high > peak / 8 and high - low > peak / 64  # Unlike 12-bit data in 16 bits.
    if (is_in_range and is_visible) or high == low:
        return 0.0, peak
    return low, high


def compute_pixel_error(image: Array, reference: Array) -> Array:
    """Return the RMS difference over the channels, with shape (H, W)."""
    pixel_error = np.empty(image.shape[:2], np.float32)

    def process_strip(rows: slice) -> None:
        pixel_error[rows] = _compute_channel_rms(image[rows] - reference[rows])

    parallel.map_strips(process_strip, image.shape)
    return pixel_error


def compute_error_limit(error: Array, peak: float = 1.0) -> float:
    """Return the upper limit of an error map's scale: a round number that few pixels exceed."""
    # An odd stride does not alias with the power-of-two periods of blocks and wavelets.
    stride = max(1, max(error.shape[:2]) // _ERROR_SUBSAMPLE_SIZE) | 1
    magnitudes = _compute_channel_rms(error[::stride, ::stride])
    quantile = float(np.quantile(magnitudes, _ERROR_LIMIT_QUANTILE))
    limit = max(quantile, abs(peak) * _MIN_RELATIVE_ERROR_LIMIT) or 1.0
    return float(f"{limit:.2g}")


def render_error_map(error: Array, limit: float | None = None) -> Array:
    """Map the magnitude of `error` to uint8 RGB, from black at 0 to pale yellow at `limit`."""
    max_error = limit or compute_error_limit(error)
    colors = np.empty((*error.shape[:2], 3), np.uint8)

    def process_strip(rows: slice) -> None:
        indices = quantize_image(_compute_channel_rms(error[rows]), max_error)
        colors[rows] = ERROR_COLORMAP.take(indices, axis=0)

    parallel.map_strips(process_strip, error.shape)
    return colors


def compute_density_limit(density: Array) -> float:
    """Return the upper limit of the scale for a map of measurements per pixel."""
    return float(f"{max(float(density.max()), 0.01):.2f}")


def render_density_map(density: Array) -> Array:
    """Map the measurements per pixel to uint8 grayscale."""
    return quantize_image(density, compute_density_limit(density))


def resize_for_display(samples: Array, size: tuple[int, int]) -> Image.Image:
    """Resize uint8 samples to (width, height): nearest neighbor up, and antialiased down."""
    image = Image.fromarray(samples)
    width, height = size
    if width >= image.width and height >= image.height:
        return image.resize(size, Image.Resampling.NEAREST)
    return image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.5)


def compute_display_size(shape: tuple[int, ...], min_size: int, max_size: int) -> tuple[int, int]:
    """Return a (width, height) whose longer side is at most `max_size`.

    A small image is enlarged by an integer factor, to at least `min_size` if `max_size` allows.
    """
    height, width = shape[:2]
    longer_side = max(height, width)
    if longer_side > max_size:
        zoom = max_size / longer_side
    else:
        zoom = max(1, min(math.ceil(min_size / longer_side), max_size // longer_side))
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def _to_real(pixels: Array) -> Array:
    return as_float_image(np.abs(pixels) if np.iscomplexobj(pixels) else pixels)


def _reduce_channels(pixels: Array) -> Array:
    pixels = _to_real(pixels)
    if pixels.ndim == 3 and pixels.shape[2] < 3:
        return pixels.mean(axis=2)
    if pixels.ndim == 3 and pixels.shape[2] > 3:
        return np.dstack([third.mean(axis=2) for third in np.array_split(pixels, 3, axis=2)])
    return pixels


def _compute_channel_rms(error: Array) -> Array:
    if np.iscomplexobj(error):
        error = np.abs(error)
    if error.ndim == 2:
        return np.abs(error, dtype=np.float32)
    sum_of_squares = np.einsum("ijk,ijk->ij", error, error, dtype=np.float64)
    return np.sqrt(sum_of_squares / error.shape[2]).astype(np.float32)
