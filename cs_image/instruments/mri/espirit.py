"""Coil sensitivity maps from the calibration region, by ESPIRiT.

Small windows of k-space, taken across all coils, lie in a subspace. The projection onto it is a
convolution, and so a matrix at each pixel, whose leading eigenvector holds the sensitivities there.

References
----------
Uecker et al., "ESPIRiT: an eigenvalue approach to autocalibrating parallel MRI", Magnetic
Resonance in Medicine 71, 2014.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.instruments.mri.scan import Scan

_MAX_WINDOW_SIZE = 6  # Samples along each axis of a calibration window.
_MIN_CALIBRATION_SIZE = 7  # Lines along each axis. Fewer give too few windows for the subspace.
_MIN_RELATIVE_SINGULAR_VALUE = 0.02  # Singular vectors below this are not part of the subspace.
_POWER_ITER = 8
_PIXELS_PER_TASK = 4096  # Limits the memory of the per-pixel matrices.


def estimate_sensitivity_maps(scan: Scan) -> Array:
    """Return maps of shape (coils, H, W), with unit norm and an arbitrary phase at each pixel."""
    rows, columns = scan.find_calibration_region()
    if min(rows.size, columns.size) < _MIN_CALIBRATION_SIZE:
        raise InputError(
            f"the fully sampled center of k-space is {rows.size}×{columns.size}, but estimating"
            f" coil maps requires {_MIN_CALIBRATION_SIZE}×{_MIN_CALIBRATION_SIZE}; provide the maps"
        )
    kernel = _compute_projection_kernel(scan.samples[:, rows[:, None], columns])
    height, width = scan.mask.shape
    row_lag_count, column_lag_count, coil_count, _ = kernel.shape
    kernel_by_row = np.tensordot(_build_inverse_dft_matrix(height, row_lag_count), kernel, 1)
    column_dft = _build_inverse_dft_matrix(width, column_lag_count)
    maps = np.moveaxis(scan.compute_low_resolution_images(), 0, 2).copy()

    def run_power_iteration(start: int, stop: int) -> None:
        row_count = stop - start
        matrices = column_dft @ kernel_by_row[start:stop].reshape(row_count, column_lag_count, -1)
        matrices = matrices.reshape(row_count, width, coil_count, coil_count)
        for _ in range(_POWER_ITER):
            vectors = normalize_vectors(maps[start:stop], axis=2)
            vectors = np.einsum("yxab,yxb->yxa", matrices, vectors)
            maps[start:stop] = normalize_vectors(vectors, axis=2)

    parallel.map_ranges(run_power_iteration, height, _PIXELS_PER_TASK // width)
    return np.ascontiguousarray(np.moveaxis(maps, 2, 0))


def normalize_vectors(vectors: Array, axis: int) -> Array:
    """Scale the nonzero vectors along `axis` to unit norm."""
    norms = np.linalg.norm(vectors, axis=axis, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def _compute_projection_kernel(calibration: Array) -> Array:
    """Return the projection's convolution kernel, as (row lags, column lags, coils, coils)."""
    coil_count = len(calibration)
    window_shape = [min(_MAX_WINDOW_SIZE, (size + 1) // 3) for size in calibration.shape[1:]]
    normalized = calibration / np.abs(calibration).max()
    windows = sliding_window_view(normalized, (coil_count, *window_shape))
    calibration_matrix = windows.reshape(-1, windows[0, 0, 0].size)
    _, singular_values, basis = np.linalg.svd(calibration_matrix, full_matrices=False)
    basis = basis[singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]]
    lag_counts = [2 * size - 1 for size in window_shape]
    spectra = np.fft.fft2(basis.reshape(-1, coil_count, *window_shape), lag_counts)
    cross_spectra = np.einsum("kayx,kbyx->yxab", spectra, spectra.conj())
    return np.fft.ifft2(cross_spectra, axes=(0, 1)).astype(np.complex64)


def _build_inverse_dft_matrix(size: int, lag_count: int) -> Array:
    """Return the (size, lag_count) matrix that evaluates a k-space kernel at each pixel."""
    cycles = np.outer(np.arange(size) / size, np.fft.fftfreq(lag_count, 1 / lag_count))
    return np.exp(2j * np.pi * cycles).astype(np.complex64)
