"""Fit the drift of the lamp's brightness, or of the detector's offset, over time.

The drift is a Gaussian process, expanded in radial basis functions. Its length scale and amplitude
maximize the marginal likelihood, so the fit follows precise readings closely, and stays smooth
through noisy ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cs_image._util.arrays import Array
from cs_image.instruments.camera.faults.robust import estimate_robust_std

# Candidate length scales, in acquisition durations, and the log-likelihood penalty of each.
_PENALTY_BY_LENGTH_SCALE = {2.0: 0, 0.6: 1, 0.25: 3, 0.1: 6}
# Candidate amplitudes, relative to the smallest that the readings could resolve.
_AMPLITUDES = np.geomspace(1, 1e5, 26)
_OUTLIER_Z_SCORE = 3  # The weight of a residual decays beyond this many standard deviations.
_MAX_REWEIGHTING_ITER = 3
_MEDIAN_WINDOW_SIZE = 15  # Groups in the running median that follows steps of the baseline.
_MIN_STEP_Z_SCORE = 1.5  # The running median replaces the smooth fit beyond this deviation.
_MAX_RELATIVE_STEP = 0.2  # A larger step of the baseline is a fault, such as a blocked beam.


@dataclass(frozen=True)
class DriftModel:
    """A weighted Bayesian regression on covariates, a constant, and a drift basis.

    Attributes
    ----------
    covariates
        Columns that are fitted without a prior, and are not part of the drift.
    basis
        Columns whose coefficients have a standard normal prior. There are none without drift.
    weights
        The reciprocal standard deviation of each row, reduced for outliers.
    log_evidence
        The gain in log marginal likelihood from `basis`.
    """

    covariates: Array
    basis: Array
    weights: Array
    log_evidence: float = 0.0

    def decompose_signal(self, y: Array) -> tuple[Array, Array]:
        """Return the covariates' part of `y`, and its offset plus drift, for each column."""
        design, precision = self._build_normal_equations()
        coefficients = np.linalg.solve(precision, (design.T * self.weights**2) @ np.nan_to_num(y))
        split = self.covariates.shape[1]
        return design[:, :split] @ coefficients[:split], design[:, split:] @ coefficients[split:]

    def fit_offset(self, y: Array) -> Array:
        """Return the offset plus drift of `y` at each row."""
        return self.decompose_signal(y)[1]

    def compute_residuals(self, y: Array) -> Array:
        """Return `y` minus the whole fit."""
        covariate_part, offset = self.decompose_signal(y)
        return y - (covariate_part + offset)

    def compute_uncertainty_modes(self) -> Array:
        """Return the principal components of the drift's posterior error as rows, largest first.

        Each is scaled to one standard deviation.
        """
        basis_size = self.basis.shape[1]
        _, precision = self._build_normal_equations()
        covariance = np.linalg.inv(precision)[-basis_size:, -basis_size:]
        errors = (self.basis - self.basis.mean(axis=0)) @ np.linalg.cholesky(covariance)
        modes, singular_values, _ = np.linalg.svd(errors, full_matrices=False)
        return (modes * singular_values).T

    def drop_basis(self) -> DriftModel:
        """Return the model with a constant offset and no drift."""
        return replace(self, basis=self.basis[:, :0], log_evidence=0.0)

    def _build_normal_equations(self) -> tuple[Array, Array]:
        """Return the design matrix, and the posterior precision of its coefficients."""
        unpenalized = np.c_[self.covariates, np.ones(len(self.weights))]
        unpenalized /= np.linalg.norm(unpenalized * self.weights[:, None], axis=0) + 1e-300
        design = np.c_[unpenalized, self.basis]
        prior_precision = np.where(np.arange(design.shape[1]) < unpenalized.shape[1], 1e-12, 1.0)
        return design, (design.T * self.weights**2) @ design + np.diag(prior_precision)


def fit_drift_model(
    y: Array,
    times: Array,
    estimate_std: Callable[[Array], Array | float],
    *,
    covariate: Array | None = None,
    sensitivities: Array | float = 1.0,
) -> DriftModel:
    """Fit the drift of `y` by iteratively reweighted least squares, ignoring NaN and outliers.

    `estimate_std` returns the standard deviations of residuals. The drift affects each row in
    proportion to its entry in `sensitivities`.
    """
    valid_times = times[~np.isnan(y)]
    times = np.clip((times - valid_times.min()) / (np.ptp(valid_times) or 1), 0, 1)
    bases = {
        length_scale: _build_rbf_basis(times, length_scale) * np.reshape(sensitivities, (-1, 1))
        for length_scale in _PENALTY_BY_LENGTH_SCALE
    }
    covariates = np.empty((len(y), 0)) if covariate is None else covariate[:, None]
    residuals = y - np.nanmedian(y)
    for iteration in range(_MAX_REWEIGHTING_ITER):
        std = estimate_std(residuals) + 1e-8 * np.nanmax(np.abs(y)) + 1e-150
        attenuation = np.hypot(1, (residuals / (_OUTLIER_Z_SCORE * std)) ** 2)
        constant_model = DriftModel(
            covariates=covariates,
            basis=covariates[:, :0],
            weights=np.nan_to_num(1 / std / attenuation),
        )
        model = _select_basis(constant_model, np.nan_to_num(y), bases)
        residuals = model.compute_residuals(y)
        # The first weights ignore the covariate, so with one they cannot yet rule out drift.
        if not model.log_evidence and (iteration > 0 or covariate is None):
            break
    return model


def fit_baseline(group_means: Array, times: Array) -> Array:
    """Return the smooth drift of `group_means`, plus any step that many groups have in common."""
    baseline = fit_drift_model(group_means, times, estimate_robust_std).fit_offset(group_means)
    time_order = np.argsort(times)
    observed = np.where(np.isnan(group_means), baseline, group_means)[time_order]
    smooth = baseline[time_order]
    padded = np.pad(observed, _MEDIAN_WINDOW_SIZE // 2, "reflect")
    running_median = np.median(sliding_window_view(padded, _MEDIAN_WINDOW_SIZE), axis=1)
    step_sizes = np.abs(running_median - smooth)
    is_significant = step_sizes > _MIN_STEP_Z_SCORE * estimate_robust_std(observed - running_median)
    is_closer = np.abs(observed - running_median) < np.abs(observed - smooth)
    is_plausible = step_sizes < _MAX_RELATIVE_STEP * np.abs(smooth)
    is_step = is_significant & is_closer & is_plausible
    baseline[time_order] = np.where(is_step, running_median, smooth)
    return baseline


def _select_basis(constant_model: DriftModel, y: Array, bases: dict[float, Array]) -> DriftModel:
    """Add the basis and amplitude with the largest evidence, if any beats `constant_model`."""
    columns = np.column_stack([y, *bases.values()])
    columns = constant_model.compute_residuals(columns) * constant_model.weights[:, None]
    gram = columns.T @ columns
    best_model = constant_model
    start = 1  # Column 0 is y.
    for length_scale, basis in bases.items():
        block = slice(start, start + basis.shape[1])
        start = block.stop
        eigenvalues, eigenvectors = np.linalg.eigh(gram[block, block])
        prior_variances = _AMPLITUDES[:, None] ** 2 / (eigenvalues.max() or 1)
        variance_ratios = 1 + prior_variances * eigenvalues.clip(0)
        explained = prior_variances * (gram[0, block] @ eigenvectors) ** 2 / variance_ratios
        log_evidences = np.sum(explained - np.log(variance_ratios), axis=1) / 2
        log_evidences -= _PENALTY_BY_LENGTH_SCALE[length_scale]
        if log_evidences.max() > best_model.log_evidence:
            amplitude = np.sqrt(prior_variances[np.argmax(log_evidences)])
            best_model = replace(
                constant_model, basis=basis * amplitude, log_evidence=float(log_evidences.max())
            )
    return best_model


def _build_rbf_basis(times: Array, length_scale: float) -> Array:
    """Return Gaussian radial basis functions as columns, each shifted to be zero at time 0."""
    centers = np.arange(-1.5 * length_scale, 1 + 2 * length_scale, 0.7 * length_scale)
    basis = np.exp(-((np.subtract.outer(times, centers) / length_scale) ** 2))
    return basis - np.exp(-((centers / length_scale) ** 2))
