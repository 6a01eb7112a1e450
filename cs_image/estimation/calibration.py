"""Holdout estimates for an operator that does not declare random subbands.

Synthetic images are measured and recovered linearly, so that their known error can be compared with
the residual on the holdout rows. That ratio controls the annealing. If it is also the ratio for
white noise, the rows respond to every kind of error alike, and only then is an estimate reported.
"""

import math

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.holdout import Holdout, SubbandHoldout, estimate_power
from cs_image.estimation.row_selection import (
    MIN_HOLDOUT_COUNT,
    TARGET_HOLDOUT_COUNT,
    select_distinct_rows,
)
from cs_image.estimation.wiener import WienerFilter
from cs_image.operators.base import Operator, PictureOperator
from cs_image.operators.normalized import generate_white_noise
from cs_image.operators.projection import Projection

# A direction whose eigenvalue of AᵀA is below this counts as unmeasured.
_NULL_SPACE_DAMPING = 1e-3
# The holdout can control the annealing if the pixel MSE over the holdout MSE lies in this range.
_MIN_ERROR_RATIO = 1e-3
_MAX_ERROR_RATIO = 10
# The ratios for natural and for white images of an unbiased holdout differ by at most this factor,
# plus their sampling error.
_MAX_BIAS = 1.15
# Only this fraction of a biased holdout's RMSE limits σ from below.
_BIASED_RMSE_SCALE = 0.6
# The synthetic images have seeds from this one on. Row selection uses the lower ones.
_FIRST_IMAGE_SEED = 10
# A pixel counts as unmeasured if its sensitivity is below this fraction of the mean.
_MIN_RELATIVE_SENSITIVITY = 1e-3
# A window is expected to hold this many measured pixels, so that none is empty by chance.
_PIXELS_PER_WINDOW = 16
# Thinly sampled blocks need every row. If a subband's holdout leaves them less than this fraction,
# the smaller calibrated holdout is worth its time.
_MIN_FITTED_FRACTION = 0.9


def select_holdout(op: PictureOperator, spectrum: Array | None = None) -> Holdout:
    """Select the holdout of an operator with unit-norm rows. It is empty if none is informative."""
    if op.random and sum(subband.size for subband in op.bands) > math.prod(op.shape):
        padded = PaddedHoldout(op)
        if padded.row_mask is not None and padded.row_mask.mean() >= _MIN_FITTED_FRACTION:
            return padded
    elif op.bands:
        return SubbandHoldout(op)
    row_mask, distinct_count = select_distinct_rows(op)
    if distinct_count < MIN_HOLDOUT_COUNT:
        return Holdout()
    holdout = CalibratedHoldout(op, row_mask, distinct_count, spectrum)
    return holdout if holdout.is_informative else Holdout()


class PaddedHoldout(SubbandHoldout):
    """The holdout of an operator whose subbands span a zero-padded image.

    Scaling the cropped rows to unit norm multiplies the energy of their residuals by the padded
    size over the image's size.
    """

    def __init__(self, op: PictureOperator) -> None:
        super().__init__(op)
        self._image_fraction = math.prod(op.shape) / sum(subband.size for subband in op.bands)

    def estimate_squared_error(self, residual: Array, noise_std: float) -> float | None:
        """Return ‖x − x_true‖², or None if the holdout is too small."""
        squared_error = super().estimate_squared_error(residual, noise_std)
        return None if squared_error is None else squared_error * self._image_fraction


class CalibratedHoldout(Holdout):
    """Holdout rows whose relation to the pixel error is calibrated on synthetic images."""

    row_mask: Array

    def __init__(
        self, op: Operator, row_mask: Array, distinct_count: int, spectrum: Array | None
    ) -> None:
        self.row_mask = row_mask
        self._op = op
        self._pixel_count = math.prod(op.shape)
        self._fitted_projection = Projection(op, row_mask)
        self._full_projection = Projection(op)
        self._holdout_count = int(np.count_nonzero(~row_mask))
        self._duplication_factor = self._holdout_count / distinct_count

        image_count = 1 if distinct_count >= 2 * TARGET_HOLDOUT_COUNT else 2
        self._error_ratio = self._simulate_error_ratio(image_count, spectrum)
        self.is_informative = _MIN_ERROR_RATIO < self._error_ratio < _MAX_ERROR_RATIO
        self.is_unbiased = False
        if self.is_informative:
            bias = self._compute_white_error_ratio(_NULL_SPACE_DAMPING) / self._error_ratio
            max_bias = _MAX_BIAS + 2 * math.sqrt(2 / (image_count * distinct_count))
            self.is_unbiased = 1 / max_bias < bias < max_bias

    def estimate_rmse(self, residual: Array, noise_std: float) -> float | None:
        """Return the RMS error per pixel, reduced if the holdout is biased."""
        power = estimate_power(residual[~self.row_mask], noise_std)
        rmse = math.sqrt(power.value * self._error_ratio)
        return rmse if self.is_unbiased else _BIASED_RMSE_SCALE * rmse

    def estimate_squared_error(self, residual: Array, noise_std: float) -> float | None:
        """Return ‖x − x_true‖², or None if it is imprecise or some errors are unobservable."""
        power = estimate_power(residual[~self.row_mask], noise_std)
        power = power._replace(variance=power.variance * self._duplication_factor)
        if not (self.is_unbiased and power.is_reliable and power.value):
            return None
        if _has_unmeasured_region(self._op):
            return None
        damping = max(noise_std**2 / power.value, _NULL_SPACE_DAMPING)
        error_ratio = self._compute_white_error_ratio(damping)
        # The result also uses the holdout rows, and its error is about proportional to 1 / count.
        return power.value * error_ratio * self._pixel_count * float(self.row_mask.mean())

    def _simulate_error_ratio(self, image_count: int, spectrum: Array | None) -> float:
        """Return the pixel MSE over the holdout MSE, for synthetic natural images."""
        op = self._op
        wiener = WienerFilter(op, self.row_mask, spectrum)
        pixel_mse = holdout_mse = 0.0
        for seed in range(_FIRST_IMAGE_SEED, _FIRST_IMAGE_SEED + image_count):
            image = wiener.synthesize_image(generate_white_noise(op.shape, seed))
            error = image - wiener.estimate_image(op.forward(image))
            error = self._remove_row_space(self._fitted_projection, error, _NULL_SPACE_DAMPING)
            holdout_mse += compute_rms(op.forward(error)[~self.row_mask]) ** 2
            final_error = self._remove_row_space(self._full_projection, error, _NULL_SPACE_DAMPING)
            pixel_mse += compute_rms(final_error) ** 2
        return pixel_mse / holdout_mse if holdout_mse else math.inf

    def _compute_white_error_ratio(self, damping: float) -> float:
        """Return that ratio for white images, whose noise has `damping` times their variance."""
        probe = generate_white_noise(self._op.shape, 0)
        unmeasured = self._remove_row_space(self._full_projection, probe, damping)
        pixel_mse = np.vdot(probe, unmeasured) / self._pixel_count

        signs = np.sign(generate_white_noise((self._op.count,), 0)) * ~self.row_mask
        row_probe = self._op.adjoint(signs)
        unpredicted = self._remove_row_space(self._fitted_projection, row_probe, damping)
        holdout_mse = np.vdot(row_probe, unpredicted) / self._holdout_count
        return float(pixel_mse / holdout_mse) if holdout_mse > 0 else math.inf

    def _remove_row_space(self, projection: Projection, x: Array, damping: float) -> Array:
        """Return the component of x that the rows of `projection` do not determine."""
        return x - projection(self._op.forward(x), damping).x


def _has_unmeasured_region(op: Operator) -> bool:
    """Return whether no row covers some region, where a real image's error is unbounded."""
    from scipy.ndimage import uniform_filter

    sensitivity = sum(op.adjoint(generate_white_noise((op.count,), seed)) ** 2 for seed in range(4))
    sensitivity = np.reshape(sensitivity, (-1, *op.shape[-2:])).sum(axis=0)
    min_sensitivity = _MIN_RELATIVE_SENSITIVITY * sensitivity.mean()
    measured_fraction = np.mean(sensitivity > min_sensitivity)
    window_size = math.ceil(math.sqrt(_PIXELS_PER_WINDOW / measured_fraction))
    margin = window_size // 2
    window_means = uniform_filter(sensitivity, window_size)[margin:-margin, margin:-margin]
    return bool(window_means.min(initial=np.inf) < min_sensitivity)
