"""Error estimates from measurements that the solver has not fitted."""

import math
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.estimation.row_selection import MIN_HOLDOUT_COUNT, select_subband_rows
from cs_image.operators.base import PictureOperator

# An estimate with a larger relative standard error than this is not reported.
_MAX_RELATIVE_STANDARD_ERROR = 0.3


def compute_mean_squares(residuals: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the mean square of each consecutive segment of these `lengths`, and its variance."""
    squares = np.square(residuals, dtype=float)
    segments = np.arange(lengths.size).repeat(lengths)
    second_moments = np.bincount(segments, squares) / lengths
    fourth_moments = np.bincount(segments, squares**2) / lengths
    # If a few edges cause most of the error, the variance exceeds that of Gaussian residuals.
    variances = np.maximum(2 * second_moments**2, fourth_moments - second_moments**2)
    return second_moments, variances / lengths


class Estimate(NamedTuple):
    """An estimated value and the variance of that estimate."""

    value: float
    variance: float

    @property
    def is_reliable(self) -> bool:
        """Whether it is precise enough to report."""
        return self.variance <= (_MAX_RELATIVE_STANDARD_ERROR * self.value) ** 2


def estimate_power(residuals: Array, noise_std: float) -> Estimate:
    """Estimate the mean square of holdout `residuals` without their noise."""
    (mean_square,), (variance,) = compute_mean_squares(residuals, np.array([residuals.size]))
    return Estimate(max(float(mean_square) - noise_std**2, 0), float(variance))


class Holdout:
    """The rows that a solver leaves out until its final iterations. This base class has none.

    Both methods take the residual y − Ax of an x that was fitted without the holdout rows, and
    estimate the error of the final result, which uses all rows.

    Attributes
    ----------
    row_mask : ndarray or None
        True on the rows that the solver may fit, or None for all rows.
    is_unbiased : bool
        Whether the holdout rows are a representative sample of the unmeasured directions.
    """

    row_mask: Array | None = None
    is_unbiased = True

    def estimate_rmse(self, residual: Array, noise_std: float) -> float | None:
        """Return the RMS error per pixel, accurately enough to control the annealing."""
        return None

    def estimate_squared_error(self, residual: Array, noise_std: float) -> float | None:
        """Return ‖x − x_true‖², or None if the estimate is not reliable enough to report."""
        return None


class SubbandHoldout(Holdout):
    """A few rows from each undersampled subband.

    For a random operator, their residuals are an unbiased sample of the subband's unmeasured error.
    """

    def __init__(self, op: PictureOperator) -> None:
        self.is_unbiased = op.random
        self._dimension_count = sum(subband.size for subband in op.bands)
        rows_by_subband = select_subband_rows(op)
        self._rows = np.concatenate([np.empty(0, int), *rows_by_subband.values()])
        self._holdout_counts = np.array([len(rows) for rows in rows_by_subband.values()], int)
        self._measured_counts = np.array([subband.count for subband in rows_by_subband], int)
        sizes = np.array([subband.size for subband in rows_by_subband], int)
        self._unmeasured_counts = sizes - self._measured_counts

        others = [subband for subband in op.bands if subband not in rows_by_subband]
        self._other_measured_count = sum(subband.count for subband in others)
        self._has_unobserved_subband = any(subband.count < subband.size for subband in others)

        # A few residuals can all be small by chance, which also understates their variance.
        sample_counts = self._holdout_counts * math.prod(op.shape[:-2])
        self._variance_inflation = (sample_counts / np.maximum(sample_counts - 2, 0.5)) ** 2

        self._fitted_fraction = 1.0
        if rows_by_subband:
            self.row_mask = np.ones(op.count, bool)
            self.row_mask[self._rows] = False
            self._fitted_fraction = float(self.row_mask.mean())

    def estimate_rmse(self, residual: Array, noise_std: float) -> float | None:
        """Return the RMS error per pixel, or None without holdout rows."""
        if not self._rows.size:
            return None
        return math.sqrt(
            self._sum_subband_errors(residual, noise_std).value / self._dimension_count
        )

    def estimate_squared_error(self, residual: Array, noise_std: float) -> float | None:
        """Return ‖x − x_true‖², or None if the holdout is biased or too small."""
        if not self.is_unbiased:
            return None
        estimate = self._sum_subband_errors(residual, noise_std)
        return estimate.value if estimate.is_reliable else None

    def _sum_subband_errors(self, residual: Array, noise_std: float) -> Estimate:
        mean_squares, variances = compute_mean_squares(residual[self._rows], self._holdout_counts)
        noise_variance = noise_std**2
        unmeasured_errors = np.maximum(mean_squares - noise_variance, 0)
        # A measured dimension combines the denoiser's prediction with a noisy measurement.
        combined_variances = unmeasured_errors + noise_variance if noise_std else 1
        measured_errors = unmeasured_errors * noise_variance / combined_variances
        total = (
            self._unmeasured_counts @ unmeasured_errors
            + self._measured_counts @ measured_errors
            + self._other_measured_count * noise_variance
        )

        is_below_noise = 4 * mean_squares < noise_variance
        is_noise_overstated = np.any(is_below_noise & (self._holdout_counts >= MIN_HOLDOUT_COUNT))
        if self._has_unobserved_subband or is_noise_overstated:
            variance = math.inf
        else:
            variance = float(self._unmeasured_counts**2.0 @ (variances * self._variance_inflation))
        # The result also uses the holdout rows, and its error is about proportional to 1 / count.
        fraction = self._fitted_fraction
        return Estimate(float(total) * fraction, variance * fraction**2)
