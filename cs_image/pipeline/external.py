"""Conversion of a user's operator and values to real operators on planes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cs_image._util.arrays import Array, as_numeric_array
from cs_image._util.limits import check_image_size
from cs_image.errors import InputError
from cs_image.operators.base import PictureOperator
from cs_image.operators.external import ExternalOperator
from cs_image.pipeline.spec import CUSTOM, Spec


def convert_external_measurements(
    A: Any,
    values: ArrayLike,
    shape: tuple[int, ...] | None,
    *,
    noise: float | None,
    dtype: DTypeLike,
    is_nonnegative: bool,
    wavelet: str,
    is_sparse: bool,
) -> tuple[Array, Spec, tuple[PictureOperator, ...]]:
    """Validate the arguments of `Measurements.from_operator`, and return its first three fields."""
    external = ExternalOperator(A)
    is_complex_image = _is_complex_image(dtype, is_nonnegative=is_nonnegative)
    y = _reshape_to_columns(as_numeric_array("y", values), external.row_count)
    image_shape, input_shape = _resolve_shapes(shape, external, channel_count=y.shape[1])
    has_complex_values = external.is_complex or is_complex_image
    if y.imag.any() and not has_complex_values:
        raise InputError(
            "y is complex but A is real, so the image is complex; give dtype=np.complex64"
        )

    # A real operator on one channel measures its real and imaginary parts as separate planes.
    is_interleaved = external.is_complex or (is_complex_image and len(input_shape) == 3)
    op = external.to_image_operator(
        input_shape, is_complex_signal=is_complex_image and is_interleaved
    )
    parts = [y.real.T, y.imag.T] if has_complex_values else [y.real.T]
    values_by_operator = np.stack(parts, axis=2 if is_interleaved else 1).reshape(-1, op.count)
    operator_count = len(values_by_operator)
    spec = Spec(
        shape=image_shape,
        color="gray" if math.prod(image_shape[2:]) == 1 else "rgb",
        counts=(op.count,) * operator_count,
        operator=CUSTOM,
        wavelet=wavelet,
        is_sparse=is_sparse,
        noise=noise,
        min_value=0.0 if is_nonnegative else None,
        is_complex=is_complex_image,
    )
    return values_by_operator.reshape(-1).astype(np.float64), spec, (op,) * operator_count


def _is_complex_image(dtype: DTypeLike, *, is_nonnegative: bool) -> bool:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fc":
        raise InputError(f"dtype must be a float or complex type, got {dtype}")
    if dtype.kind == "c" and is_nonnegative:
        raise InputError(f"nonnegative=True requires a real image, got dtype={dtype}")
    return dtype.kind == "c"


def _reshape_to_columns(values: Array, row_count: int) -> Array:
    """Return one column per channel. The values of a single channel may have any shape."""
    has_columns = values.ndim == 2 and len(values) == row_count and values.size > 0
    if values.size != row_count and not has_columns:
        raise InputError(
            f"values has shape {values.shape}, but the operator takes {row_count} measurements;"
            " give one value for each row, or a column of them for each channel"
        )
    y = values.reshape(row_count, -1)
    invalid_rows, _ = np.nonzero(~np.isfinite(y))
    if invalid_rows.size:
        raise InputError(f"y[{invalid_rows[0]}] is NaN or infinite; remove it and its row of A")
    return y


def _resolve_shapes(
    shape: tuple[int, ...] | None, external: ExternalOperator, channel_count: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the image's shape, and that of the part which the operator takes at once."""
    if shape is None and len(external.shape) == 1:
        raise InputError(
            f"A has {external.column_count:,} columns and shape=None; give the image's shape=(H, W)"
        )
    shape = external.shape if shape is None else tuple(np.ravel(shape).tolist())
    check_image_size(shape)
    plane_shape = shape[:2]
    is_transposed = plane_shape == external.shape[::-1] and plane_shape != external.shape
    if is_transposed:
        raise InputError(f"A takes {external.shape}, got shape={shape}; shape is (H, W)")

    measures_one_plane = math.prod(plane_shape) == external.column_count
    if measures_one_plane and shape[2:] in ((), (channel_count,)):
        image_shape = (*plane_shape, channel_count) if channel_count > 1 else shape
        return image_shape, plane_shape
    if math.prod(shape) != external.column_count or channel_count > 1:
        raise InputError(
            f"A has {external.column_count:,} columns and y has {channel_count}, which do not fit"
            f" shape={shape}; A needs a column for each pixel ({math.prod(plane_shape):,}), and y"
            " one for each channel"
        )
    return shape, shape
