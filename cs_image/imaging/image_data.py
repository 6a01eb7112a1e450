"""Pixels with the metadata that is needed to score a result and to write it in the same format."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_float_image, as_numeric_array, get_full_scale
from cs_image.catalog import AXES
from cs_image.errors import InputError, check_choice
from cs_image.imaging.axes import infer_channel_axis

Depth = Literal[8, 16, "float"]

# Rounding may take a floating-point image in 0..1 past its limits by this relative amount.
_RANGE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class ImageData:
    """An image and its storage metadata.

    Attributes
    ----------
    pixels : ndarray of shape (H, W) or (H, W, C)
        The pixels, as `as_float_image` returns them.
    depth : {8, 16, "float"}
        The bit depth in which to write a result.
    profile : bytes or None
        The ICC profile of the pixels. None means sRGB.
    notes : tuple of str
        What the reader converted or discarded, for the report.
    stored_peak : float or None
        The peak value, if the storage format determines it.
    is_quantized : bool
        Whether the pixels were stored as integers of `depth` bits.
    """

    pixels: Array
    depth: Depth = 8
    profile: bytes | None = None
    notes: tuple[str, ...] = ()
    stored_peak: float | None = None
    is_quantized: bool = False

    @classmethod
    def from_array(cls, image: ArrayLike | ImageData, axes: str | None = None) -> ImageData:
        """Convert an array, which is channels-last unless `axes` says otherwise."""
        if isinstance(image, ImageData):
            return image
        samples = move_channels_last(as_numeric_array("the image", image), axes)
        pixels = as_float_image(samples)
        peak = infer_peak(samples)
        full_scale = get_full_scale(samples)
        depth = _infer_depth(full_scale, peak)
        return cls(pixels, depth, stored_peak=peak, is_quantized=full_scale > 1)

    @property
    def peak(self) -> float:
        """The peak value for PSNR, in the units of `pixels`."""
        return self.stored_peak or infer_peak(self.pixels)

    @property
    def suffix(self) -> str:
        """The file extension of the default lossless format for this image."""
        return get_default_suffix(self.pixels.shape, self.depth)


def _infer_depth(full_scale: int, peak: float) -> Depth:
    if full_scale == 65535:
        return 16
    return 8 if peak in (1, 255) else "float"


def get_default_suffix(shape: tuple[int, ...], depth: int | str) -> str:
    """Return the extension of the most common format that stores such an image losslessly."""
    channel_count = math.prod(shape[2:])
    return ".png" if depth != "float" and channel_count in (1, 3) else ".tif"


def move_channels_last(array: Array, axes: str | None) -> Array:
    """Return `array` as (H, W, C). Without `axes`, reject one that appears channels-first."""
    if axes is not None:
        check_choice("axes", axes, AXES)
    if array.ndim != 3 or not array.size or array.dtype.kind not in "buifc":
        return array
    if axes is None and infer_channel_axis(array) == "first":
        raise InputError(
            f"the shape {array.shape} looks channels-first; give --axes chw if it is, hwc if it is"
            " channels-last, or frames for the first frame of a stack (in Python, axes=)"
        )
    if axes == "frames":
        return array[0]
    if axes == "chw":
        return np.moveaxis(array, 0, 2)
    return array


def compute_value_range(pixels: Array) -> float:
    """Return the width of the smallest interval that contains zero and all `pixels`."""
    if np.iscomplexobj(pixels):
        pixels = np.abs(pixels)
    return max(float(pixels.max()), 0) - min(float(pixels.min()), 0)


def infer_peak(samples: Array) -> float:
    """Infer the peak value of `samples`, in the units of ``as_float_image(samples)``.

    It is the full range for 8-bit integers, and otherwise the smallest 2ᵏ − 1 that covers the data.
    The range of 16-bit integers is not used, because most cameras fill only 10, 12 or 14 bits.
    """
    value_range: float
    if samples.dtype.kind in "ui" and samples.itemsize == 1:
        value_range = 255
    else:
        value_range = compute_value_range(samples)
    if samples.dtype.kind in "fc":
        value_range *= 1 - _RANGE_TOLERANCE
    bit_count = max(math.ceil(value_range).bit_length(), 1)
    return (2**bit_count - 1) / get_full_scale(samples)
