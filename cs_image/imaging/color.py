"""Conversion between images and planes, and the allocation of measurements to the planes."""

from collections.abc import Iterable, Sequence

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, view_as_complex, view_as_real
from cs_image.catalog import COLORS
from cs_image.errors import InputError, check_choice

YCC_BUDGET_FRACTIONS = (0.80, 0.13, 0.07)
"""The fractions of the measurements for luma and the two chroma planes."""

# Orthonormal, so that errors and noise have the same norm in either color space.
_RGB_TO_YCC = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
# Up to this matrix size, waking the BLAS threads would only slow down the kernels.
_MAX_EINSUM_MATRIX_SIZE = 16


def resolve_color_mode(image: Array, color: str) -> tuple[Array, str]:
    """Return the image to measure and its effective color mode: "gray", "ycc" or "rgb".

    Three identical channels count as one gray channel, since counting all would overstate the
    ratio. "rgb" stands for any number of channels with equal measurement counts.
    """
    check_choice("color", color, COLORS)
    if image.ndim == 2 or image.shape[2] == 1:
        return image, "gray"
    if image.shape[2] != 3 or np.iscomplexobj(image):
        if color == "gray":
            raise InputError(
                f"color='gray' requires 3 real channels, got {image.shape[2]} channels of"
                f" {image.dtype}; use color rgb"
            )
        return image, "rgb"
    if _has_identical_channels(image):
        return (image[..., 0] if color == "gray" else image), "gray"
    if color == "gray":
        # Rounding may lift the luma of white above the maximum.
        return np.minimum(image @ _LUMA_WEIGHTS, image.max()), "gray"
    return image, color


def _has_identical_channels(image: Array) -> bool:
    red, green, blue = np.moveaxis(image, 2, 0)
    if not np.array_equal(red[0], green[0]):  # The first row rejects most color images quickly.
        return False
    return np.array_equal(red, green) and np.array_equal(red, blue)


def mix_channels(channels: Array, matrix: Array) -> Array:
    """Multiply the first axis of `channels` by `matrix`."""
    matrix = matrix.astype(channels.dtype)
    if matrix.size > _MAX_EINSUM_MATRIX_SIZE:
        return np.tensordot(matrix, channels, 1)
    return np.einsum("ij,j...->i...", matrix, channels, order="C")


def compute_principal_axes(samples: Array) -> Array:
    """Return the principal axes of (channels, n) `samples` as rows, by decreasing energy."""
    samples = samples.astype(np.float64)
    axes = np.linalg.eigh(samples @ samples.T).eigenvectors.T[::-1]
    return axes * np.copysign(1, axes.sum(axis=1, keepdims=True))


def split_planes(image: Array, color: str) -> Array:
    """Convert (H, W) or (H, W, C) to real (planes, H, W). A complex channel yields two planes."""
    channels = np.atleast_3d(image)
    if color == "gray":
        channels = channels[..., :1]
    if np.iscomplexobj(channels):
        channels = view_as_real(channels)
    height, width, plane_count = channels.shape
    planes = np.empty((plane_count, height, width), channels.dtype)

    def convert_strip(rows: slice) -> None:
        pixels = np.moveaxis(channels[rows], 2, 1)
        if color == "ycc":
            pixels = _RGB_TO_YCC.astype(planes.dtype) @ pixels
        planes[:, rows] = pixels.swapaxes(0, 1)

    parallel.map_strips(convert_strip, channels.shape)
    return planes


def merge_planes(
    planes: Iterable[Array], color: str, shape: tuple[int, ...], *, is_complex: bool = False
) -> Array:
    """Invert `split_planes`, and return an image of `shape`."""
    if is_complex:
        return view_as_complex(np.stack(list(planes), axis=2)).reshape(shape)
    planes = iter(planes)
    first_plane = next(planes)
    image = np.empty(shape, first_plane.dtype)
    if color != "ycc":
        _write_channels(image, slice(None), [first_plane, *planes])
        return image

    # One plane at a time, so that lazily computed planes are never in memory together.
    _write_channels(image, slice(0, 1), [first_plane])
    del first_plane
    for channel in (1, 2):
        _write_channels(image, slice(channel, channel + 1), [next(planes)])
    matrix = _RGB_TO_YCC.astype(image.dtype)
    parallel.map_strips(lambda rows: np.matmul(image[rows], matrix, out=image[rows]), shape)
    return image


def _write_channels(image: Array, channel_range: slice, planes: list[Array]) -> None:
    """Copy `planes` into the channels of `image`. A single plane is broadcast."""
    channels = np.atleast_3d(image)

    def write_strip(rows: slice) -> None:
        strips = np.array([plane[rows] for plane in planes])
        channels[rows, :, channel_range] = np.moveaxis(strips, 0, 2)

    parallel.map_strips(write_strip, image.shape)


def get_plane_names(color: str, count: int) -> list[str]:
    """Return the names that reports use for `count` planes in the mode `color`."""
    if count == 1:
        return ["gray"]
    if count == 3:
        return ["luma", "red-blue", "magenta-green"] if color == "ycc" else ["red", "green", "blue"]
    return [f"channel {index + 1}" for index in range(count)]


def split_budget(
    total: int, fractions: Sequence[float] | Array, max_counts: int | Array
) -> tuple[int, ...]:
    """Allocate `total` measurements in proportion to `fractions`, limited by `max_counts`.

    If `total` allows, each plane first gets one measurement, for its mean.
    """
    min_count = 1 if total >= len(fractions) else 0
    counts = np.minimum(np.full(len(fractions), min_count), max_counts)
    while remaining_count := total - int(counts.sum()):
        weights = np.where(counts < max_counts, np.maximum(fractions, 1e-9), 0)
        edges = np.round(np.cumsum(weights) / weights.sum() * remaining_count).astype(int)
        counts = np.minimum(counts + np.diff(edges, prepend=0), max_counts)
    return tuple(counts.tolist())
