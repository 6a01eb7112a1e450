"""The coil model of a scan: sensitivity maps, coil compression and noise whitening."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.instruments.mri.espirit import estimate_sensitivity_maps, normalize_vectors
from cs_image.instruments.mri.noise import compute_whitening_matrix
from cs_image.instruments.mri.scan import Scan, as_coil_array

_MAX_VIRTUAL_COIL_COUNT = 12  # So many principal components hold nearly all of the signal.
_MIN_WHITENED_COIL_COUNT = 3  # With fewer coils, noise cannot be separated from signal.


class CoilModel(NamedTuple):
    """Each physical coil's map, and the rows that mix them into virtual coils with white noise."""

    maps: Array
    mixing: Array


def build_coil_model(scan: Scan, provided_maps: ArrayLike | None) -> CoilModel:
    """Compress and whiten the coils, and estimate their maps unless they are provided."""
    mixing = _compute_compression_matrix(scan)
    if provided_maps is None:
        maps = _estimate_physical_maps(scan, mixing)
    else:
        maps = _validate_maps(provided_maps, scan)
    if len(mixing) < _MIN_WHITENED_COIL_COUNT:
        return CoilModel(maps, mixing)

    whitening = compute_whitening_matrix(scan.mix_coils(mixing), np.tensordot(mixing, maps, 1))
    if whitening is not None:
        mixing = whitening @ mixing
        if provided_maps is None:
            maps = _estimate_physical_maps(scan, mixing)
    return CoilModel(maps, mixing)


def _compute_compression_matrix(scan: Scan) -> Array:
    if scan.coil_count <= _MAX_VIRTUAL_COIL_COUNT:
        return np.eye(scan.coil_count, dtype=np.complex64)
    components, _, _ = np.linalg.svd(scan.samples[:, scan.mask], full_matrices=False)
    return components[:, :_MAX_VIRTUAL_COIL_COUNT].conj().T


def _estimate_physical_maps(scan: Scan, mixing: Array) -> Array:
    """Estimate the maps of the virtual coils, and convert them back to the physical coils."""
    if len(mixing) == 1:
        return np.ones_like(scan.samples)
    virtual_maps = estimate_sensitivity_maps(scan.mix_coils(mixing))
    return normalize_vectors(np.tensordot(np.linalg.pinv(mixing), virtual_maps, 1), axis=0)


def _validate_maps(provided_maps: ArrayLike, scan: Scan) -> Array:
    maps = as_coil_array("maps", provided_maps)
    if maps.shape != scan.samples.shape:
        raise InputError(
            f"maps has shape {maps.shape} and kspace {scan.samples.shape};"
            " provide one map of the image's size per coil"
        )
    if not np.isfinite(maps).all() or not maps.any():
        raise InputError("maps is all zero, or contains NaN or infinity; correct it, or omit it")
    return maps
