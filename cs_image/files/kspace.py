"""Read the k-space, sampling mask and coil sensitivity maps of an MRI scan. See docs/mri.md."""

import math
from pathlib import Path
from typing import Literal

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.limits import check_memory
from cs_image.errors import InputError
from cs_image.files.containers import (
    ARRAY_SUFFIXES,
    HDF5_SUFFIXES,
    open_variable,
    translate_read_errors,
)
from cs_image.files.pictures import read_mask

type _Role = Literal["k-space", "mask", "maps"]

# The conventional names of each array in a file that contains several.
_DEFAULT_NAMES: dict[_Role, tuple[str, ...]] = {
    "k-space": ("kspace", "ksp", "k_space", "kdata", "k", "data"),
    "mask": ("mask", "mask_matrix", "pattern"),
    "maps": ("maps", "smaps", "sens", "csm", "sensitivities"),
}
_BART_SUFFIXES = (".cfl", ".hdr")
# BART's first four axes are x, y, z and coils.
_BART_AXIS_COUNT = 16
_BART_SLICE_AXIS = 13


def read_kspace(
    path: Path, variable: str | None, slice_index: int | None
) -> tuple[Array, list[str]]:
    """Return one slice, by default the middle one, and a note with its index in a stack."""
    return _read_slice(path, "k-space", variable, slice_index)


def read_sensitivity_maps(path: Path, slice_index: int | None) -> Array:
    """Return the coil sensitivity maps of one slice."""
    maps, _ = _read_slice(path, "maps", None, slice_index)
    return maps


def read_sampling_mask(path: Path) -> Array:
    """Read a sampling mask from an array file, or from an image in which white means sampled."""
    if path.suffix.lower() in (*ARRAY_SUFFIXES, *_BART_SUFFIXES):
        mask, _ = _read_slice(path, "mask", None, None)
        return mask
    intensity = np.atleast_3d(read_mask(path)).max(axis=2)
    return intensity > intensity.max() / 2


def _read_slice(
    path: Path, role: _Role, variable_name: str | None, slice_index: int | None
) -> tuple[Array, list[str]]:
    """Read one slice.

    A 3-D array is taken to hold coils, unless it is in fastMRI's layout or `slice_index` is
    provided. For maps, `slice_index` applies only to fastMRI and 4-D arrays.
    """
    suffix = path.suffix.lower()
    requested_index = None if role == "maps" else slice_index
    with translate_read_errors(path):
        if suffix in _BART_SUFFIXES:
            return _extract_slice(_read_bart(path, is_kspace=role == "k-space"), requested_index)
        if suffix not in ARRAY_SUFFIXES:
            raise InputError(f"save the {role} as NPY, NPZ, MAT, HDF5 or CFL")

        hint = "choose with --variable from" if role == "k-space" else f"save the {role} alone"
        with open_variable(
            path, variable_name, selection_hint=hint, default_names=_DEFAULT_NAMES[role]
        ) as variable:
            is_fastmri = suffix in HDF5_SUFFIXES and variable.name == "kspace"
            if is_fastmri and len(variable.shape) in (3, 4):
                index, notes = _resolve_slice_index(variable.shape[0], slice_index)
                return variable.load(index), notes
            array = np.squeeze(variable.load(()))

        if np.isrealobj(array) and array.ndim > 2 and array.shape[-1] == 2:
            array = array[..., 0] + 1j * array[..., 1]
        is_stack = array.ndim == 4 or (array.ndim == 3 and requested_index is not None)
        if not is_stack:
            return array, []
        # MATLAB users put the image axes first.
        has_image_axes_first = max(array.shape[2:]) < min(array.shape[:2])
        if has_image_axes_first:
            array = np.moveaxis(array, 2, 0)
        return _extract_slice(array, slice_index)


def _extract_slice(stack: Array, slice_index: int | None) -> tuple[Array, list[str]]:
    index, notes = _resolve_slice_index(len(stack), slice_index)
    return np.array(stack[index]), notes


def _resolve_slice_index(slice_count: int, slice_index: int | None) -> tuple[int, list[str]]:
    index = slice_count // 2 if slice_index is None else slice_index
    last_index = slice_count - 1
    if not 0 <= index <= last_index:
        raise InputError(f"it has no slice {index}; pass a --slice from 0 to {last_index}")
    if slice_count == 1:
        return index, []
    return index, [f"slice {index} of 0 to {last_index} was used; --slice chooses"]


def _read_bart_dimensions(header_path: Path) -> list[int]:
    if not header_path.is_file():
        raise InputError(f"its header {header_path.name} is missing; copy it to the same directory")
    lines = [line.strip() for line in header_path.read_text("latin_1").splitlines()]
    dimensions = [int(size) for size in lines[lines.index("# Dimensions") + 1].split()]
    return (dimensions + [1] * _BART_AXIS_COUNT)[:_BART_AXIS_COUNT]


def _read_bart(path: Path, *, is_kspace: bool) -> Array:
    """Read a BART CFL/HDR pair as (slices, coils, H, W)."""
    dimensions = _read_bart_dimensions(path.with_suffix(".hdr"))
    data_path = path.with_suffix(".cfl")
    byte_count = data_path.stat().st_size
    if byte_count != 8 * math.prod(dimensions):
        raise InputError(
            f"it has {byte_count:,} bytes, which do not fit its header; copy both files again"
        )
    other_dimensions = dimensions[4:_BART_SLICE_AXIS] + dimensions[_BART_SLICE_AXIS + 1 :]
    if math.prod(other_dimensions) > 1:
        raise InputError(
            f"it has the dimensions {dimensions}; keep one echo, frame and set of maps"
        )
    check_memory(3 * byte_count, "it", "save one slice")

    array = np.fromfile(data_path, "<c8").reshape(*dimensions[:4], -1, order="F")
    spatial_dimensions = dimensions[:3]
    if min(spatial_dimensions) == 1:
        return array.take(0, axis=spatial_dimensions.index(1)).transpose(3, 2, 0, 1)
    volume = array[..., 0]
    if is_kspace:
        # The readout axis is always fully sampled, so its inverse DFT separates the slices.
        is_sampled = (volume != 0).any(axis=0)
        volume = np.fft.ifft(np.fft.ifftshift(volume, 0), axis=0, norm="ortho")
        volume = np.fft.fftshift(volume, 0)
        volume *= is_sampled
    return volume.transpose(0, 3, 1, 2)
