"""Binarization of a user's mask, which may be painted, antialiased or a label image."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation

from cs_image._util.arrays import Array, as_float_image, as_numeric_array
from cs_image.errors import InputError

_MASK_THRESHOLD = 0.1  # A mask value within this of 0 is black, and within this of 1 white.
_MAX_GRAY_FRACTION = 0.5  # With more gray pixels, the array is an image rather than a mask.
_EDGE_WINDOW_SIZE = 5  # Faint values within this window of a stroke are its antialiased edge ...
_MIN_EDGE_CONTRAST = 1e-3  # ... if they exceed the background by this much.
_MAX_SCALED_LABEL = 0.2  # Labels in an integer type stay below this after scaling to 0..1.
_MAX_LABEL = 50  # Other integers below this are labels too, not gray levels.


def find_missing_pixels(
    name: Literal["missing", "known"], mask: ArrayLike, image_shape: tuple[int, ...]
) -> Array:
    """Binarize the mask argument `name`. A partly covered pixel counts as missing."""
    array = _validate_mask(name, mask, image_shape)
    if array.dtype == bool and array.ndim == 2:
        is_marked = array if name == "missing" else ~array
        return is_marked if len(image_shape) == 2 else is_marked[..., None]
    levels = _normalize_mask(array)
    coverage = levels if name == "missing" else 1 - levels
    is_per_channel = array.shape == image_shape and (array.dtype == bool or image_shape[2:] != (3,))
    if not is_per_channel:  # A stroke of any color marks all channels, on black as on white.
        coverage = coverage.max(axis=2, keepdims=True)

    is_stroke = coverage > _MASK_THRESHOLD
    gray_fraction = np.mean(is_stroke & (coverage < 1 - _MASK_THRESHOLD))
    if gray_fraction > _MAX_GRAY_FRACTION:
        raise InputError(
            f"the {name} mask is mostly gray ({gray_fraction:.0%} of its pixels); provide a"
            " black-and-white mask, not the image"
        )
    # Faint values next to a stroke are its edge. Elsewhere they are compression artifacts.
    is_near_stroke = binary_dilation(is_stroke, np.ones((_EDGE_WINDOW_SIZE, _EDGE_WINDOW_SIZE, 1)))
    is_edge = is_near_stroke & (coverage > coverage.min() + _MIN_EDGE_CONTRAST)
    is_missing = is_stroke | is_edge
    return is_missing if len(image_shape) == 3 else is_missing[..., 0]


def _validate_mask(name: str, mask: ArrayLike, image_shape: tuple[int, ...]) -> Array:
    array = as_numeric_array(name, mask)
    if array.ndim not in (2, 3) or array.shape[:2] != image_shape[:2]:
        mask_size = "×".join(map(str, array.shape[1::-1]))
        raise InputError(
            f"the {name} mask is {mask_size} and the image {image_shape[1]}×{image_shape[0]};"
            " provide a mask of the same size"
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"the {name} mask contains NaN or infinity; use true and false, or white and black"
        )
    return array


def _normalize_mask(mask: Array) -> Array:
    """Return the mask as (H, W, C) in 0..1. In a label image, every nonzero label becomes 1."""
    levels = np.atleast_3d(np.abs(as_float_image(mask)))
    max_level = float(levels.max())
    has_small_integers = 1 < max_level < _MAX_LABEL and not (levels % 1).any()
    if max_level < _MAX_SCALED_LABEL or has_small_integers:
        return np.sign(levels)
    return levels / max_level
