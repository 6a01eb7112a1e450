"""Array validation, and the only conversion of pixel values to floating point."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cs_image.errors import InputError

Array = NDArray[Any]

_NUMERIC_KINDS = "buifc"  # The values of dtype.kind for bool, integer, float and complex.


def as_numeric_array(name: str, values: object) -> Array:
    """Convert `values` to a real or complex array, copying only if necessary.

    `name` is the parameter name to use in error messages.
    """
    if np.ma.is_masked(values):
        raise InputError(
            f"{name} has masked entries, whose mask would be ignored; remove or fill them"
        )
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            f"{name} has rows of different lengths; give a rectangular array"
        ) from None
    if array.dtype.kind not in _NUMERIC_KINDS:
        type_name = type(values).__name__ if array.dtype == object else array.dtype
        raise InputError(f"{name} contains {type_name} values; give real or complex numbers")
    return array


def view_as_real(values: Array) -> Array:
    """View a complex array as real and imaginary parts, interleaved on the last axis."""
    return np.ascontiguousarray(values).view(values.real.dtype)


def view_as_complex(values: Array) -> Array:
    """View interleaved real and imaginary parts as complex: the inverse of `view_as_real`."""
    return np.ascontiguousarray(values).view(np.result_type(values, np.complex64))


def as_float_image(image: ArrayLike) -> Array:
    """Convert an (H, W) or (H, W, C) array to float32, or to complex64 if it is complex.

    uint8 and uint16 are scaled to [0, 1]. Every other dtype keeps its units.
    """
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise InputError(f"image has shape {pixels.shape}; give (H, W) or (H, W, C)")
    if pixels.dtype.kind not in _NUMERIC_KINDS:
        raise InputError(f"image has dtype {pixels.dtype}; give integers or floats")
    full_scale = get_full_scale(pixels)
    if full_scale > 1:
        return np.divide(pixels, full_scale, dtype=np.float32)
    dtype = np.complex64 if np.iscomplexobj(pixels) else np.float32
    with np.errstate(over="ignore"):  # Overflow gives infinity, which is rejected below.
        pixels = pixels.astype(dtype, copy=False)
    if not np.isfinite(pixels).all():
        row, column = np.argwhere(~np.isfinite(pixels))[0][:2]
        raise InputError(
            f"the pixel at row {row}, column {column} is NaN or infinite; replace such pixels"
        )
    return pixels


def get_full_scale(samples: Array) -> int:
    """Return the sample value that `as_float_image` maps to 1."""
    is_scaled = samples.dtype.kind == "u" and samples.itemsize <= 2
    return int(np.iinfo(samples.dtype).max) if is_scaled else 1


def as_kernel_array(array: Array, shape: tuple[int, ...]) -> Array:
    """Check the shape of `array`, and convert it to C-contiguous float32 or float64.

    The compiled kernels check neither bounds nor layout, so their input must pass through here.
    """
    if array.shape != shape:
        raise InputError(f"the array has shape {array.shape}; give one of shape {shape}")
    if np.iscomplexobj(array):
        raise InputError(
            f"the array has dtype {array.dtype}; give its real and imaginary parts separately"
        )
    if array.dtype.char in "fd" and array.flags.carray and array.dtype.isnative:
        return array
    return np.array(array, np.promote_types(array.dtype, np.float32), order="C")


def compute_rms(values: Array) -> float:
    """Return the root mean square of `values`, or 0 if it is empty.

    The sum is accumulated in float64, so that no float32 input overflows.
    """
    real_values = np.abs(values) if np.iscomplexobj(values) else values
    vector = real_values.reshape(-1)
    sum_of_squares = np.einsum("i,i", vector, vector, dtype=np.float64)
    return float(np.sqrt(sum_of_squares / max(vector.size, 1)))
