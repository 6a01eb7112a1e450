"""Estimate and whiten multi-coil noise, which differs between coils and is correlated.

A *mode* is an eigenvector of the coils' covariance at high frequencies.
"""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.mri.espirit import normalize_vectors
from cs_image.instruments.mri.scan import Scan

_HIGH_FREQUENCY_QUANTILE = 0.8  # Samples above this quantile of the frequency give the covariance.
_MIN_NOISE_RATIO = 1.5  # Whiten only if a mode has this multiple of the typical noise.
_RESIDUAL_RATIO_MARGIN = 1.3  # Allows for the low-resolution residual underestimating the noise.
_MAX_MAP_OVERLAP = 0.9  # Limits the correction for noise that the maps absorb.
_MIN_SINGLE_COIL_WEIGHT = 0.9  # A mode with this weight on one coil consists of that coil ...
_MIN_SINGLE_COIL_RATIO = 2  # ... and is noise if it is this multiple of the next mode.


def estimate_noise_std(scan: Scan) -> float:
    """Return the median mode's RMS. At high frequencies, the weaker modes hold only noise."""
    _, mode_rms = _compute_high_frequency_modes(scan)
    return float(mode_rms[len(mode_rms) // 2])


def compute_whitening_matrix(scan: Scan, maps: Array) -> Array | None:
    """Return the matrix that equalizes the coils' noise, or None if it is nearly white already.

    A strong mode at high frequencies may be signal, and a residual of the maps at low frequencies
    may be their own error. Only noise appears in both.
    """
    modes, mode_rms = _compute_high_frequency_modes(scan)
    high_frequency_ratios = _divide_by_noise_floor(mode_rms)
    residual_ratios = _divide_by_noise_floor(_estimate_map_residuals(scan, maps, modes))
    noise_ratios = np.minimum(high_frequency_ratios, _RESIDUAL_RATIO_MARGIN * residual_ratios)
    noise_ratios = np.maximum(noise_ratios, 1)
    # Estimated maps absorb one very noisy coil, but signal is never confined to a single coil.
    is_single_coil = np.abs(modes[:, 0]).max() > _MIN_SINGLE_COIL_WEIGHT
    if is_single_coil and mode_rms[0] > _MIN_SINGLE_COIL_RATIO * mode_rms[1]:
        noise_ratios[0] = max(high_frequency_ratios[0], 1)
    if noise_ratios.max() < _MIN_NOISE_RATIO:
        return None
    return ((modes / noise_ratios) @ modes.conj().T).astype(np.complex64)


def _compute_high_frequency_modes(scan: Scan) -> tuple[Array, Array]:
    """Return the modes as columns, strongest first, and the RMS of each per real component."""
    frequencies = np.hypot.outer(*map(np.fft.fftfreq, scan.mask.shape))
    min_frequency = np.quantile(frequencies[scan.mask], _HIGH_FREQUENCY_QUANTILE)
    samples = scan.samples[:, scan.mask & (frequencies >= min_frequency)]
    covariance = samples.astype(complex) @ samples.conj().T / (2 * samples.shape[1])
    variances, modes = np.linalg.eigh(covariance)
    return modes[:, ::-1], np.sqrt(np.maximum(variances[::-1], 0))


def _estimate_map_residuals(scan: Scan, maps: Array, modes: Array) -> Array:
    """Return each mode's median magnitude in the low-resolution images, orthogonal to `maps`."""
    images = scan.compute_low_resolution_images()
    unit_maps = normalize_vectors(maps, axis=0)
    residuals = images - unit_maps * (unit_maps.conj() * images).sum(axis=0)
    mode_residuals = modes.conj().T @ residuals.reshape(scan.coil_count, -1)
    # The projection also removes the part of a mode's noise that is parallel to the maps.
    overlaps = modes.conj().T @ unit_maps.reshape(scan.coil_count, -1)
    absorbed_fractions = np.minimum(np.mean(np.abs(overlaps) ** 2, axis=1), _MAX_MAP_OVERLAP)
    return np.median(np.abs(mode_residuals), axis=1) / np.sqrt(1 - absorbed_fractions)


def _divide_by_noise_floor(magnitudes: Array) -> Array:
    """Divide by the mean over the weaker half of the modes."""
    return magnitudes / (magnitudes[len(magnitudes) // 2 :].mean() or np.inf)
