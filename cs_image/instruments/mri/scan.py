"""Convert k-space from the layouts that users store to one canonical layout."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_numeric_array
from cs_image._util.limits import check_image_size
from cs_image.catalog import ORIGINS
from cs_image.errors import InputError, check_choice

_MAX_CALIBRATION_RADIUS = 12  # Lines on each side of zero frequency in the calibration region.
_MAX_CORNER_DISTANCE = 1 / 16  # A peak within this fraction of an axis's end is not centered.
_MAX_ZERO_FRACTION = 0.1  # If more of the mask's samples are zero, it does not match the data.
_MIN_SAMPLED_PEAK_POWER = 1e-3  # The mask must include a sample with this fraction of the peak.
_MAX_MARGIN_BRIGHTNESS = 0.3  # A line below this fraction of another's brightness is background.
_MIN_SEAM_RATIO = 1.5  # The image's border has a jump of this multiple of that opposite to it.
_AXIS_NAMES = ("rows", "columns")


@dataclass(frozen=True)
class Scan:
    """One slice of k-space, with zero frequency and the image origin at index (0, 0).

    Attributes
    ----------
    samples
        The orthonormal `fft2` of each coil image, as (coils, H, W), and zero where not sampled.
    mask
        True where k-space was sampled, as (H, W).
    notes
        Messages on how the input's layout was interpreted.
    """

    samples: Array
    mask: Array
    notes: tuple[str, ...] = ()

    @classmethod
    def from_kspace(cls, kspace: ArrayLike, mask: ArrayLike | None, origin: str | None) -> Scan:
        """Validate the arguments of `recover_kspace`, and undo any `fftshift` in either domain."""
        samples = as_coil_array("the k-space", kspace)
        if origin is not None:
            check_choice("origin", origin, ORIGINS)
        is_sampled = _resolve_mask(samples, mask)
        samples = np.where(is_sampled, samples, 0)

        notes = []
        centered_axes = _find_centered_axes(samples)
        if len(centered_axes) < 2:
            notes.append("zero frequency was found in the corner, not the centre")
        scan = cls(
            samples=np.fft.ifftshift(samples, [axis + 1 for axis in centered_axes]),
            mask=np.fft.ifftshift(is_sampled, centered_axes),
        )

        if origin is not None:
            shifted_axes = [0, 1] if origin == "centre" else []
        else:
            # Centered k-space usually has a centered image origin too, but not always.
            wrapped_axes = _find_wrapped_axes(scan.shift_image(centered_axes))
            shifted_axes = sorted(set(centered_axes) ^ set(wrapped_axes))
            if wrapped_axes:
                names = " and ".join(_AXIS_NAMES[axis] for axis in wrapped_axes)
                notes.append(
                    f"the picture was split across its edges, so its {names} were moved by"
                    " half; --origin decides otherwise"
                )
        return replace(scan.shift_image(shifted_axes), notes=tuple(notes))

    @property
    def coil_count(self) -> int:
        """The number of receiver coils."""
        return len(self.samples)

    def shift_image(self, axes: Iterable[int]) -> Scan:
        """Return the scan of the image after `fftshift` along `axes`."""
        samples = self.samples
        for axis in axes:
            size = samples.shape[axis + 1]
            ramp = np.exp(-2j * np.pi * np.arange(size) * (size // 2) / size).astype(np.complex64)
            samples = samples * np.expand_dims(ramp, 1 - axis)
        return replace(self, samples=samples)

    def mix_coils(self, mixing: Array) -> Scan:
        """Return the scan of the virtual coils that the rows of `mixing` define."""
        return replace(self, samples=np.tensordot(mixing, self.samples, 1))

    def find_calibration_region(self) -> tuple[Array, Array]:
        """Return the row and column indices of the fully sampled block around zero frequency.

        The block grows by one line on each side, vertically and horizontally in turn.
        """
        radii = [0, 0]
        for _ in range(_MAX_CALIBRATION_RADIUS):
            for axis in (0, 1):
                candidate = radii.copy()
                candidate[axis] += 1
                is_inside = (2 * np.array(candidate) < self.mask.shape).all()
                if is_inside and self.mask[np.ix_(*_list_block_indices(candidate))].all():
                    radii = candidate
        return _list_block_indices(radii)

    def compute_coil_images(self) -> Array:
        """Return the zero-filled image of each coil."""
        return scipy.fft.ifft2(self.samples, norm="ortho")

    def compute_low_resolution_images(self) -> Array:
        """Return each coil's image from the calibration region alone.

        The triangular window has a nonnegative kernel, so a nonnegative image stays nonnegative.
        """
        rows, columns = self.find_calibration_region()
        window = np.zeros(self.mask.shape, np.float32)
        triangles = (1 - np.abs(indices) / (indices[-1] + 1) for indices in (rows, columns))
        window[np.ix_(rows, columns)] = np.outer(*triangles)
        return scipy.fft.ifft2(self.samples * window, norm="ortho")


def as_coil_array(name: str, data: ArrayLike) -> Array:
    """Convert one slice to complex64 (coils, H, W). The coil axis is the shorter outer one."""
    stored = as_numeric_array(name, data)
    array = np.squeeze(stored)
    if np.isrealobj(array) and array.ndim > 2 and array.shape[-1] == 2:
        array = array[..., 0] + 1j * array[..., 1]  # The layout of `torch.view_as_real`.
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name} has shape {stored.shape}; provide one slice, as (H, W) or (coils, H, W)"
        )
    array = array.reshape(-1, *array.shape[-2:])
    if array.shape[2] < min(array.shape[:2]):
        array = np.moveaxis(array, 2, 0)
    check_image_size((*array.shape[1:], 2 * len(array)))
    with np.errstate(over="ignore"):
        return array.astype(np.complex64, order="C")


def _list_block_indices(radii: list[int]) -> tuple[Array, Array]:
    row_radius, column_radius = radii
    return np.arange(-row_radius, row_radius + 1), np.arange(-column_radius, column_radius + 1)


def _resolve_mask(samples: Array, mask: ArrayLike | None) -> Array:
    """Return the (H, W) sampling mask, by default the nonzero samples, and validate the data."""
    has_data = (np.isfinite(samples) & (samples != 0)).any(axis=0)
    if mask is None:
        is_sampled = has_data
    else:
        is_sampled = _broadcast_mask(np.squeeze(as_numeric_array("mask", mask)) != 0, has_data)

    if not (is_sampled & has_data).any():
        raise InputError("kspace is zero wherever it was sampled; check it and its mask")
    if not np.isfinite(samples[:, is_sampled]).all():
        raise InputError("kspace has samples that are NaN or infinite; exclude them from the mask")
    zero_fraction = np.mean(~has_data[is_sampled])
    if zero_fraction > _MAX_ZERO_FRACTION:
        raise InputError(
            f"kspace is zero at {zero_fraction:.0%} of the samples that mask selects; check that"
            " both are centered, or omit the mask"
        )
    power = _sum_coil_powers(np.where(has_data, samples, 0))
    if power[is_sampled].max() <= _MIN_SAMPLED_PEAK_POWER * power.max():
        raise InputError(
            "mask excludes the center of k-space; check that both are centered, or neither"
        )
    if not samples.imag.any() and samples.real.min() >= 0:
        raise InputError(
            "kspace is real and nonnegative, so it has no phase; provide complex k-space rather"
            " than an image"
        )
    return is_sampled


def _broadcast_mask(mask: Array, has_data: Array) -> Array:
    """Expand a mask of samples or of whole lines to (H, W).

    If a mask of lines fits both axes, the one that overlaps `has_data` more is used.
    """
    if mask.ndim == 3 and mask.shape[1:] == has_data.shape and (mask == mask[0]).all():
        mask = mask[0]
    if mask.shape == has_data.shape:
        return mask
    height, width = has_data.shape
    candidates = []
    if mask.shape == (width,):
        candidates.append(np.broadcast_to(mask[None, :], has_data.shape))
    if mask.shape == (height,):
        candidates.append(np.broadcast_to(mask[:, None], has_data.shape))
    if not candidates:
        raise InputError(
            f"mask has shape {mask.shape}; provide shape {has_data.shape}, or one entry per line"
        )
    return max(candidates, key=lambda candidate: np.count_nonzero(candidate & has_data))


def _sum_coil_powers(coil_data: Array) -> Array:
    return np.square(np.abs(coil_data), dtype=float).sum(axis=0)


def _find_centered_axes(samples: Array) -> list[int]:
    """Return the axes along which the k-space peak, at zero frequency, is not near an end."""
    power = _sum_coil_powers(samples)
    peak_indices = np.unravel_index(power.argmax(), power.shape)
    return [
        axis
        for axis, (index, size) in enumerate(zip(peak_indices, power.shape, strict=True))
        if min(index, size - index) > _MAX_CORNER_DISTANCE * size
    ]


def _find_wrapped_axes(scan: Scan) -> list[int]:
    """Return the axes along which the image has its margin or its border in the middle."""
    blurred = np.sqrt(_sum_coil_powers(scan.compute_low_resolution_images()))
    zero_filled = np.sqrt(_sum_coil_powers(scan.compute_coil_images()))
    is_wrapped = [_detect_wraparound(blurred, zero_filled, axis) for axis in (0, 1)]
    # Software shifts both axes or neither, so an undecided axis follows the other one.
    return [
        axis
        for axis in (0, 1)
        if (is_wrapped[1 - axis] if is_wrapped[axis] is None else is_wrapped[axis])
    ]


def _detect_wraparound(blurred: Array, zero_filled: Array, axis: int) -> bool | None:
    """Return whether the magnitude images are shifted by half along `axis`, or None if unclear."""
    half = blurred.shape[axis] // 2
    for average in (np.mean, np.median):
        edge = average(blurred.take(0, axis))
        middle = average(blurred.take(half, axis))
        if min(edge, middle) < _MAX_MARGIN_BRIGHTNESS * max(edge, middle):
            return bool(middle < edge)

    # Without an empty margin, the true border is where adjacent lines differ most.
    jumps = np.median(np.abs(zero_filled - np.roll(zero_filled, 1, axis)), axis=1 - axis)
    edge_jump = jumps[:2].max()
    middle_jump = jumps[half : half + 2].max()
    max_jump = jumps.max()
    is_either_largest = max(edge_jump, middle_jump) == max_jump
    if is_either_largest and max_jump > _MIN_SEAM_RATIO * min(edge_jump, middle_jump):
        return bool(middle_jump > edge_jump)
    return None
