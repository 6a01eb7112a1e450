"""The image-dependent allocation of the budget to direct and to scrambled measurements.

Foliage and film grain are best measured coefficient by coefficient. Stripes, text and star fields
have structure that the predictor cannot see, and that a solver recovers only from random mixtures.
"""

from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array, compute_rms


class BudgetAllocation(NamedTuple):
    """An allocation of measurements, in which all values are fractions of the budget.

    Attributes
    ----------
    direct_fraction : float
        The coefficients that are measured directly.
    tier_sizes : ndarray
        The coefficients in each scrambled tier except the last, which contains all the rest.
    tier_fractions : ndarray
        The measurements of each scrambled tier.
    """

    direct_fraction: float
    tier_sizes: Array
    tier_fractions: Array


PHOTO_ALLOCATION = BudgetAllocation(0.62, np.array([0.45, 0.8]), np.array([0.25, 0.1, 0.03]))
"""For most photographs."""
STRUCTURED_ALLOCATION = BudgetAllocation(0.35, np.array([1.1, 1.4]), np.array([0.4, 0.18, 0.07]))
"""For stripes, text and sparsified images."""
FLAT_SPECTRUM_ALLOCATION = BudgetAllocation(
    0.35, np.array([1.1, 1.4]), np.array([0.32, 0.15, 0.18])
)
"""For star fields, in which the last tier has as much energy as the others."""
MULTIBAND_ALLOCATION = BudgetAllocation(0.2, np.array([1.8, 1.8]), np.array([0.62, 0.15, 0.03]))
"""For channels that are solved jointly, which share information only through mixtures."""

# Most photographs are below the start of each range, and synthetic images above its end. The
# allocation is interpolated in between.
_KURTOSIS_RANGE = (2.0, 2.4)
_SKEWNESS_RANGE = (0.16, 0.22)
_FLATNESS_RANGE = (0.44, 0.54)

_SKEWNESS_BLOCK_SIZE = 16  # In pixels.
_FLATNESS_SAMPLE_COUNT = 2**18  # Limits the cost of sorting the predictions.


def select_allocation(
    normalized_readings: Array, detail_image: Array, log_magnitudes: Array, budget: float
) -> BudgetAllocation:
    """Interpolate between the allocations, by three statistics of the measurements so far.

    Parameters
    ----------
    normalized_readings : ndarray
        The readings of the last round, divided by their predicted magnitudes.
    detail_image : ndarray of shape (H, W)
        The image of the measured coefficients, without the block means.
    log_magnitudes : ndarray
        The predicted log magnitudes of the unmeasured coefficients.
    budget : float
        The number of measurements of this plane.
    """
    flatness_weight = np.interp(_compute_flatness(log_magnitudes, budget), _FLATNESS_RANGE, (0, 1))
    kurtosis_weight = np.interp(_compute_kurtosis(normalized_readings), _KURTOSIS_RANGE, (0, 1))
    skewness_weight = np.interp(_compute_skewness(detail_image), _SKEWNESS_RANGE, (0, 1))
    structure_weight = max(flatness_weight, kurtosis_weight, skewness_weight)
    allocation = _interpolate_allocations(PHOTO_ALLOCATION, STRUCTURED_ALLOCATION, structure_weight)
    return _interpolate_allocations(allocation, FLAT_SPECTRUM_ALLOCATION, flatness_weight)


def _interpolate_allocations(
    start: BudgetAllocation, end: BudgetAllocation, weight: float
) -> BudgetAllocation:
    return BudgetAllocation(
        start.direct_fraction + weight * (end.direct_fraction - start.direct_fraction),
        start.tier_sizes + weight * (end.tier_sizes - start.tier_sizes),
        start.tier_fractions + weight * (end.tier_fractions - start.tier_fractions),
    )


def _compute_flatness(log_magnitudes: Array, budget: float) -> float:
    """Return the predicted RMS of the last tier relative to the first. It is high for stars."""
    stride = (log_magnitudes.size // _FLATNESS_SAMPLE_COUNT) | 1  # Odd, to sample all frequencies.
    descending = -np.sort(-log_magnitudes[::stride].astype(float))
    tier_edges = (np.cumsum(PHOTO_ALLOCATION.tier_sizes) * budget / stride).astype(int)
    first_tier, _, last_tier = np.split(descending, tier_edges)
    if not first_tier.size or not last_tier.size:
        return 0
    log_max = first_tier[0]
    return compute_rms(np.exp(last_tier - log_max)) / compute_rms(np.exp(first_tier - log_max))


def _compute_kurtosis(normalized_readings: Array) -> float:
    """Return E[x²] / E[|x|]². It is high for stripes, which make a few readings outliers."""
    if not normalized_readings.any():
        return 0
    return (compute_rms(normalized_readings) / np.abs(normalized_readings).mean()) ** 2


def _compute_skewness(detail_image: Array) -> float:
    """Return the mean of Σ x|x| / Σ x² over the blocks of above-median energy, in absolute value.

    It is high for marks on a uniform background, which all deviate from it in the same direction.
    """
    size = _SKEWNESS_BLOCK_SIZE
    row_count = detail_image.shape[0] // size
    column_count = detail_image.shape[1] // size
    scale = np.float32(compute_rms(detail_image) or 1)
    normalized = detail_image[: row_count * size, : column_count * size] / scale
    blocks = normalized.reshape(row_count, size, column_count, size)
    energies = np.sum(blocks * blocks, axis=(1, 3))
    signed_energies = np.sum(blocks * np.abs(blocks), axis=(1, 3))
    if energies.size <= 1:
        return 0
    is_active = energies > np.median(energies)
    if not is_active.any():
        return 0
    return abs(np.mean(signed_energies[is_active] / energies[is_active]))
