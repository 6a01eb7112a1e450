"""Estimate an image's error by K-fold cross-validation over frequency-ordered measurements.

For the small images of a single-pixel camera, a solver's own holdout has too few rows. Instead,
each fold is held out in turn, a power law in the frequency is fitted to its residuals, and that
law is summed over the unmeasured frequencies.

Throughout, `radii` are the squared frequencies of the measured rows, and `all_radii` those of the
complete basis, in ascending order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array

_MAX_FOLD_COUNT = 5  # Each fold costs one solve, and holds at most 1/5 of the rows.
_TARGET_HOLDOUT_COUNT = 1500  # So many held-out rows suffice, so large problems use fewer folds.
_COARSE_QUANTILE = 0.01  # Frequencies up to this quantile are never held out.
_MIN_FINE_ROW_COUNT = 12  # Required in the upper two thirds of the frequencies.

_PRIOR_EXPONENT = -1.2  # The residual power falls with about this power of the frequency ...
_PRIOR_EXPONENT_STD = 0.5  # ... with this standard deviation.
_PRIOR_AMPLITUDE_PRECISION = 1e-3  # Of the log amplitude, which is nearly unconstrained.
_FISHER_SCORING_ITER = 20
_ROW_COUNT_EXPONENT = 0.4  # The result uses all rows, and its error falls with this power of them.

# An estimate is discarded beyond any of these limits.
_MAX_RELATIVE_UNCERTAINTY = 0.35  # Two standard errors of the estimate / the estimate.
_MAX_RELATIVE_OUTLIER_RISK = 0.6  # The error that an undetected outlier could add / the estimate.
_MIN_RELATIVE_RMSE = 0.0056  # RMSE / peak, or 45 dB. So exact an image follows no power law.


def covers_fine_detail(radii: Array, all_radii: Array) -> bool:
    """Return whether enough high frequencies are measured for an estimate.

    Coarse rows do not predict fine ones: an estimate from them alone can be 10 dB too high.
    """
    lower_tercile, upper_tercile = np.quantile(all_radii, [1 / 3, 2 / 3])
    fine_row_count = np.count_nonzero(radii > lower_tercile)
    return bool(fine_row_count >= _MIN_FINE_ROW_COUNT and (radii > upper_tercile).any())


def assign_interleaved_folds(is_eligible: Array, fold_count: int) -> Array:
    """Return each row's fold index in round-robin order, or -1 where not `is_eligible`."""
    return np.where(is_eligible, np.arange(is_eligible.size) % fold_count, -1)


def select_folds(
    acquisition_indices: Array, radii: Array, all_radii: Array, final_row_count: int
) -> list[Array]:
    """Return a mask of the held-out rows for each fold.

    A row's fold depends only on its entry in `acquisition_indices` and on `final_row_count`, so it
    stays the same while an acquisition grows.
    """
    stride = max(_MAX_FOLD_COUNT, final_row_count // _TARGET_HOLDOUT_COUNT)
    fold_count = min(_MAX_FOLD_COUNT, math.ceil(_TARGET_HOLDOUT_COUNT * stride / final_row_count))
    is_coarse = radii <= np.quantile(all_radii, _COARSE_QUANTILE)
    if fold_count == 1:  # A large problem solves far faster with all of its coarse rows.
        is_coarse |= radii < _find_fully_sampled_radius(radii, all_radii)
    return [(acquisition_indices % stride == fold) & ~is_coarse for fold in range(fold_count)]


def estimate_mse(
    compute_fold_residuals: Callable[[int], Array],
    folds: list[Array],
    radii: Array,
    all_radii: Array,
    *,
    noise_std: float,
    outlier_risk: float,
    peak: float,
) -> float | None:
    """Return the mean squared error per pixel, or None if the estimate is too uncertain.

    ``compute_fold_residuals(k)`` returns y − Ax with one column per channel, for an x recovered
    without the rows of ``folds[k]``. `outlier_risk` is the squared error that an undetected outlier
    could add.
    """
    fold_residuals = parallel.map_parallel(compute_fold_residuals, range(len(folds)))
    is_undersampled = radii >= _find_fully_sampled_radius(radii, all_radii)
    row_masks = [fold & is_undersampled for fold in folds]
    holdout_radii = np.concatenate([radii[row_mask] for row_mask in row_masks])
    holdout_powers = np.concatenate(
        [
            np.abs(residuals[row_mask]) ** 2
            for residuals, row_mask in zip(fold_residuals, row_masks, strict=True)
        ]
    ).mean(axis=1)
    if not holdout_powers.any():
        return None

    noise_variance = noise_std**2
    law = _fit_power_law(holdout_radii, holdout_powers, noise_variance)
    measured_powers = law.compute_power(radii)
    unmeasured_error = max(law.compute_power(all_radii).sum() - measured_powers.sum(), 0)
    unmeasured_error *= (1 - folds[0].mean()) ** _ROW_COUNT_EXPONENT
    # A measured row keeps the error of a Wiener filter.
    measured_error = np.sum(measured_powers * noise_variance / (measured_powers + noise_variance))
    total_error = unmeasured_error + measured_error

    # A few large residuals, as a periodic image has, make the mean uncertain.
    relative_powers = holdout_powers / (law.compute_power(holdout_radii) + noise_variance)
    standard_error = np.std(relative_powers) / math.sqrt(relative_powers.size)
    is_precise = 2 * standard_error < _MAX_RELATIVE_UNCERTAINTY
    is_robust = outlier_risk < _MAX_RELATIVE_OUTLIER_RISK * total_error
    is_fully_sampled = radii.size == all_radii.size
    is_plausible = total_error > all_radii.size * (_MIN_RELATIVE_RMSE * peak) ** 2
    if is_precise and is_robust and (is_plausible or is_fully_sampled):
        return float(total_error / all_radii.size)
    return None


def _find_fully_sampled_radius(radii: Array, all_radii: Array) -> float:
    """Return the squared frequency below which all rows are measured, at most the median one.

    Residuals below it are not representative of the unmeasured rows.
    """
    measured_counts = np.searchsorted(np.sort(radii), all_radii, "right")
    is_undersampled = measured_counts <= np.arange(all_radii.size)
    first_undersampled = all_radii[is_undersampled].min(initial=all_radii[-1])
    return float(min(first_undersampled, np.median(radii)))


@dataclass(frozen=True)
class _PowerLaw:
    """a·fᵇ, with `coefficients` (log a, b) and the frequency f relative to `reference_radius`."""

    coefficients: Array
    reference_radius: float

    def compute_power(self, radii: Array) -> Array:
        return np.exp(_build_design_matrix(radii, self.reference_radius) @ self.coefficients)


def _build_design_matrix(radii: Array, reference_radius: float) -> Array:
    return np.c_[np.ones(radii.size), np.log((radii + 1) / (reference_radius + 1)) / 2]


def _fit_power_law(radii: Array, powers: Array, noise_variance: float) -> _PowerLaw:
    """Return the MAP law, for squared Gaussian residuals of variance a·fᵇ + `noise_variance`."""
    reference_radius = np.median(radii)
    design = _build_design_matrix(radii, reference_radius)
    prior_log_amplitude = np.log(np.mean(powers / np.exp(_PRIOR_EXPONENT * design[:, 1])))
    prior_mean = np.array([prior_log_amplitude, _PRIOR_EXPONENT])
    prior_precision = np.diag([_PRIOR_AMPLITUDE_PRECISION, _PRIOR_EXPONENT_STD**-2])
    coefficients = prior_mean
    for _ in range(_FISHER_SCORING_ITER):
        signal_variances = np.exp(design @ coefficients)
        variances = signal_variances + noise_variance
        signal_fractions = signal_variances / variances
        gradient = design.T @ ((powers / variances - 1) * signal_fractions) / 2
        gradient -= prior_precision @ (coefficients - prior_mean)
        information = (design.T * signal_fractions**2) @ design / 2 + prior_precision
        coefficients = coefficients + np.linalg.solve(information, gradient).clip(-1, 1)
    return _PowerLaw(coefficients, reference_radius)
