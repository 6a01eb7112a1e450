"""Inference of the channel or frame axis of an unlabeled 3-D array."""

from typing import Literal

import numpy as np

from cs_image._util.arrays import Array

ChannelAxis = Literal["first", "last"]

_MAX_COLOR_CHANNELS = 4  # A last axis up to this length always holds channels.
_MAX_SHORT_LENGTH = 16  # An axis up to this length is not spatial if both others are longer.
_MIN_LENGTH_RATIO = 4  # Nor is an axis that is this many times shorter than both others.
_CROP_SIZE = 64  # The central crop on which the roughness of each axis is measured.
_MAX_LOG_ANISOTROPY = np.log(3)  # The roughness of the two spatial axes differs by less than this.


def infer_channel_axis_from_shape(shape: tuple[int, ...]) -> ChannelAxis | None:
    """Return the non-spatial axis of a 3-D `shape`, or None if the shape is ambiguous."""
    first, middle, last = shape
    if last <= _MAX_COLOR_CHANNELS or _is_short_axis(last, first, middle):
        return "last"
    has_square_frames = middle == last and last > _MAX_SHORT_LENGTH
    if _is_short_axis(first, middle, last) or (has_square_frames and first != middle):
        return "first"
    return None


def infer_channel_axis(array: Array) -> ChannelAxis | None:
    """Return the non-spatial axis of a 3-D `array` from its shape and values, or None."""
    axis = infer_channel_axis_from_shape(array.shape)
    if axis or min(array.shape) <= _MAX_COLOR_CHANNELS:
        return axis
    # An image is about equally rough along both spatial axes. Adjacent channels or frames differ by
    # much less, or by much more.
    first, middle, last = _compute_log_roughness(array)
    anisotropy_if_last = abs(first - middle)
    anisotropy_if_first = abs(middle - last)
    is_plausible = min(anisotropy_if_last, anisotropy_if_first) < _MAX_LOG_ANISOTROPY
    is_unambiguous = abs(anisotropy_if_last - anisotropy_if_first) > _MAX_LOG_ANISOTROPY
    if is_plausible and is_unambiguous:
        return "last" if anisotropy_if_last < anisotropy_if_first else "first"
    return None


def _compute_log_roughness(array: Array) -> list[float]:
    """Return the log of the mean squared difference along each axis, in a central crop."""
    starts = [max(length - _CROP_SIZE, 0) // 2 for length in array.shape]
    region = tuple(slice(start, start + _CROP_SIZE) for start in starts)
    crop = np.abs(array[region]).astype(float)
    return [np.log(np.mean(np.diff(crop, axis=axis) ** 2) + 1e-300) for axis in range(3)]


def _is_short_axis(length: int, *other_lengths: int) -> bool:
    min_other = min(other_lengths)
    return length <= _MAX_SHORT_LENGTH < min_other or _MIN_LENGTH_RATIO * length <= min_other
