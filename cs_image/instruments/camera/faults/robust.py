"""Statistics of residuals that tolerate outliers and NaN."""

import math

import numpy as np

from cs_image._util.arrays import Array

_SCALE_QUANTILE = 0.8  # Tolerates 20% of outliers, and more ties at zero than the median does.
_GAUSSIAN_SCALE_QUANTILE = 1.2816  # That quantile of |N(0, 1)|.


def estimate_robust_std(residuals: Array) -> float:
    """Estimate the standard deviation of zero-mean Gaussian residuals; 0 if all are NaN."""
    magnitudes = np.abs(residuals[~np.isnan(residuals)])
    if not magnitudes.size:
        return 0.0
    rank = int(_SCALE_QUANTILE * magnitudes.size)
    return float(np.partition(magnitudes, rank)[rank]) / _GAUSSIAN_SCALE_QUANTILE


def compute_student_t_loss(z_scores: Array) -> Array:
    """Return the negative log-likelihood under Student's t with four degrees of freedom."""
    return 2.5 * np.log1p(z_scores**2 / 4)


def score_improvement(residuals: Array, null_residuals: Array, residual_std: Array) -> float:
    """Return by how many standard errors `residuals` has a lower loss than `null_residuals`."""
    null_loss = compute_student_t_loss(null_residuals / residual_std)
    improvements = null_loss - compute_student_t_loss(residuals / residual_std)
    improvements = improvements[~np.isnan(improvements)]
    return float(improvements.sum() / math.sqrt(np.sum(improvements**2) + 1e-2))
