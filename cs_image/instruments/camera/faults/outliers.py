"""Detect outliers among the measurements by comparison with a preview.

An outlier adds its pattern uniformly to the whole image, which is unlike any natural image. A
periodic image has similar measurements, so it is tested for before any is rejected.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.camera.faults.context import RepairContext
from cs_image.instruments.camera.faults.preview import Previewer, compute_min_block_mean
from cs_image.instruments.camera.faults.report import Fault, UnresolvedFault, format_locations
from cs_image.instruments.camera.faults.robust import compute_student_t_loss
from cs_image.operators.normalized import generate_white_noise

_MIN_FOOTPRINT = 16  # With smaller patterns, as in a raster scan, an outlier resembles a star.

_SUSPICIOUS_Z_SCORE = 2.5  # Accepted, but counted in the outlier risk.
_LATER_OUTLIER_Z_SCORE = 5  # An outlier, if there are others.
_FIRST_OUTLIER_Z_SCORE = 6  # An outlier in any case.
_TAIL_QUANTILE = 0.95  # Z-scores are scaled down if this quantile of them exceeds ...
_GAUSSIAN_TAIL_QUANTILE = 1.96  # ... its value for Gaussian residuals.
_MAX_ITER = 6
_MAX_Z_SCORE_RATIO = 3  # One iteration rejects within this factor of the largest z-score.
_ROBUST_DAMPING = 5  # The preview then follows only measurements that fit a natural image.

_MAX_NATURAL_AMPLITUDE = 0.95  # Of a measurement of a natural image, relative to the DC row.
_MAX_POSSIBLE_AMPLITUDE = 1.02  # Of any nonnegative image ...
_AMPLITUDE_MARGIN_Z_SCORE = 4  # ... plus this many standard deviations.
_MAX_NEGATIVE_FRACTION = 0.25  # No block mean is below zero by this fraction of the image mean.
_NEGATIVITY_CANDIDATE_COUNT = 4  # The largest measurements that are tested as the cause.

# Tests for a periodic image.
_MIN_COARSE_ENERGY_FRACTION = 0.13  # A natural image has this much variance in the coarse rows.
_NEGLIGIBLE_ENERGY_FRACTION = 1e-3  # Below this fraction of a candidate's, no image remains.
_MIN_HARMONIC_COUNT = 3  # A periodic image has this many harmonics ...
_HARMONIC_Z_SCORE = 3.5  # ... with residuals of this z-score.
_MODULATION_COUNT = 4  # Random modulations that find the sidebands of a pattern.
_MIN_SIDEBAND_POWER = 0.02  # Relative to the strongest sideband.
_LOCALITY_GRID_SIZE = 4  # Blocks along each axis of the modulation that tests for locality.
_MIN_LOCAL_SIDEBAND = 0.6  # A pattern that covers half of the image has a sideband this strong.
_MIN_SHADING_LOG_LIKELIHOOD = 4  # The gain of a shaded pattern over a uniform one.


class Outliers(NamedTuple):
    """The result of `detect_outliers`.

    Attributes
    ----------
    is_outlier
        True on each row to reject.
    is_ambiguous
        True on each row that resembles an outlier, but may belong to a periodic image.
    risk
        The squared image error from the most suspicious accepted row, if it is an outlier.
    """

    is_outlier: Array
    is_ambiguous: Array
    risk: float = 0.0


def detect_outliers(previewer: Previewer, y: Array, max_error: Array | float = np.inf) -> Outliers:
    """Find the outliers in `y`. A row is not suspected of an error above its `max_error`."""
    no_rows = np.zeros(y.size, bool)
    if previewer.footprint < _MIN_FOOTPRINT:
        return Outliers(is_outlier=no_rows, is_ambiguous=no_rows)

    detail = y - previewer.fit_constant(y)
    dc_amplitude = np.abs(np.nansum(y[previewer.is_dc_row])) or np.inf
    is_gross = np.abs(detail) > _MAX_NATURAL_AMPLITUDE * dc_amplitude
    is_gross &= _compute_z_scores(previewer, detail, max_error) > _SUSPICIOUS_Z_SCORE
    is_candidate, z_scores = _find_candidates(previewer, y, is_gross, max_error)
    is_suspicious = (z_scores > _SUSPICIOUS_Z_SCORE) & ~is_candidate
    if not (is_candidate | is_suspicious).any():
        return Outliers(is_outlier=no_rows, is_ambiguous=no_rows)

    inlier_y = np.where(is_candidate, np.nan, y)
    if is_candidate.any() and _is_periodic(previewer, y, inlier_y):
        margin = _AMPLITUDE_MARGIN_Z_SCORE * previewer.estimate_residual_std(detail)
        max_amplitude = _MAX_POSSIBLE_AMPLITUDE * dc_amplitude + margin
        is_impossible = is_gross & (np.abs(detail) > max_amplitude)
        return Outliers(is_outlier=is_impossible, is_ambiguous=is_candidate & ~is_impossible)

    residuals = y - previewer.predict_measurements(np.where(is_suspicious, np.nan, inlier_y))
    risk = float(np.max(residuals**2, where=is_suspicious, initial=0))
    return Outliers(is_outlier=is_candidate, is_ambiguous=no_rows, risk=risk)


def reject_outliers(context: RepairContext, values: Array, outliers: Outliers) -> Array:
    """Record `outliers` in the report, and return `values` with NaN in their rows."""
    report = context.report
    report.outlier_risk = outliers.risk
    report.reject_readings(context.reading_indices[outliers.is_outlier].ravel(), Fault.OUTLIER)
    if outliers.is_ambiguous.any():
        reading_indices = context.reading_indices[outliers.is_ambiguous].max(axis=1).tolist()
        locations = format_locations(report.readings, reading_indices)
        report.remarks.append(f"kept as those of a periodic scene, but may be spikes: {locations}")
        report.unresolved.append(UnresolvedFault.AMBIGUOUS_OUTLIERS)
    return np.where(outliers.is_outlier[:, None], np.nan, values)


def _find_candidates(
    previewer: Previewer, y: Array, is_gross: Array, max_error: Array | float
) -> tuple[Array, Array]:
    """Return a mask of the rows that a damped preview does not fit, and the others' z-scores."""
    causes_negativity = _find_negativity_cause(previewer, np.where(is_gross, np.nan, y))
    is_candidate = is_gross | (causes_negativity & np.isinf(max_error))
    is_explained = np.zeros(y.size, bool)
    for _ in range(_MAX_ITER):
        inlier_y = np.where(is_candidate, np.nan, y)
        residuals = inlier_y - previewer.predict_measurements(inlier_y, _ROBUST_DAMPING)
        z_scores = _compute_z_scores(previewer, residuals, max_error) * ~is_explained
        threshold = _LATER_OUTLIER_Z_SCORE if is_candidate.any() else _FIRST_OUTLIER_Z_SCORE
        if z_scores.max() < threshold:
            break
        # Large outliers distort the preview, so smaller ones are left to the next iteration.
        is_new = z_scores >= max(_LATER_OUTLIER_Z_SCORE, z_scores.max() / _MAX_Z_SCORE_RATIO)
        image = previewer.reconstruct_image(np.where(is_new, np.nan, inlier_y))
        is_explained |= is_new & previewer.find_structured_rows(y, image)
        is_candidate |= is_new & ~is_explained
    return is_candidate, z_scores


def _find_negativity_cause(previewer: Previewer, y: Array) -> Array:
    """Return a mask of the one row, if any, that makes a block of the back-projection negative."""
    op = previewer.op
    rows = np.arange(y.size)
    y = np.sign(np.nansum(y[previewer.is_dc_row])) * np.nan_to_num(y)
    image = op.adjoint(y)
    lower_bound = -_MAX_NEGATIVE_FRACTION * image.mean()
    if op.orthonormal and compute_min_block_mean(image) < lower_bound:
        rows_by_magnitude = np.argsort(-np.abs(y) * ~previewer.is_dc_row)
        for row in rows_by_magnitude[:_NEGATIVITY_CANDIDATE_COUNT]:
            if compute_min_block_mean(op.adjoint(y * (rows != row))) > lower_bound / 4:
                return rows == row
    return np.zeros(y.size, bool)


def _compute_z_scores(previewer: Previewer, residuals: Array, max_error: Array | float) -> Array:
    """Return |residual| / std, or zero for the DC row, for NaN, and above `max_error`."""
    residuals = np.where(previewer.is_dc_row, np.nan, residuals)
    z_scores = np.abs(residuals) / previewer.estimate_residual_std(residuals)
    tail_ratio = float(np.nanquantile(z_scores, _TAIL_QUANTILE)) / _GAUSSIAN_TAIL_QUANTILE
    return np.where(np.abs(residuals) < max_error, z_scores / max(tail_ratio, 1), 0)


def _is_periodic(previewer: Previewer, y: Array, inlier_y: Array) -> bool:
    """Return whether the rows excluded from `inlier_y` are a periodic image or occluder."""
    if not previewer.is_coarse_row.any():  # Random patterns correlate with no periodic image.
        return False
    is_candidate = np.isnan(inlier_y) & ~np.isnan(y)
    energies = np.nan_to_num(y - previewer.fit_constant(inlier_y)) ** 2
    inlier_energies = energies * ~is_candidate
    inlier_energy = inlier_energies.sum()
    if inlier_energies[previewer.is_coarse_row].sum() < _MIN_COARSE_ENERGY_FRACTION * inlier_energy:
        return True
    dc_energy = np.nansum(y**2 * previewer.is_dc_row) or np.inf
    if inlier_energy < _NEGLIGIBLE_ENERGY_FRACTION * min(energies[is_candidate].max(), dc_energy):
        return True

    # The remaining tests look for sidebands of the largest candidate in the other residuals.
    residuals = np.where(previewer.is_dc_row, np.nan, y - previewer.predict_measurements(inlier_y))
    is_largest = np.arange(y.size) == np.argmax(np.nan_to_num(np.abs(residuals)) * is_candidate)
    pattern = previewer.op.adjoint(np.where(is_largest, residuals, 0))
    residuals = np.where(is_largest, np.nan, residuals)
    return (
        _has_harmonics(previewer, pattern, residuals)
        or _is_localized(previewer, pattern, residuals)
        or _is_shaded(previewer, pattern, residuals, inlier_y)
    )


def _find_sidebands(
    previewer: Previewer, pattern: Array, generate_modulation: Callable[[int], Array]
) -> Array:
    """Return a mask of the rows that respond to `pattern` under random amplitude modulation."""
    modulations = (generate_modulation(seed) for seed in range(_MODULATION_COUNT))
    responses = [previewer.op.forward(pattern * modulation) for modulation in modulations]
    powers = np.sum(np.square(responses), axis=0)
    return powers > _MIN_SIDEBAND_POWER * np.max(powers)


def _has_harmonics(previewer: Previewer, pattern: Array, residuals: Array) -> bool:
    """Return whether patterns with the same vertical or horizontal factor have large residuals."""
    magnitudes = np.abs(residuals)
    is_significant = magnitudes > _HARMONIC_Z_SCORE * previewer.estimate_residual_std(residuals)
    is_strong = is_significant & (magnitudes > np.abs(previewer.op.forward(pattern)).max() / 4)
    height, width = pattern.shape
    for axis, line_shape in enumerate([(1, width), (height, 1)]):
        is_harmonic = _find_sidebands(previewer, pattern, partial(generate_white_noise, line_shape))
        if np.count_nonzero(is_significant & is_harmonic) >= _MIN_HARMONIC_COUNT:
            return True
        # Few patterns are pure stripes, so two independent outliers seldom both hit one.
        is_striped = pattern.std(axis=axis).mean() < pattern.std() / 10
        if is_striped and (is_strong & is_harmonic).any():
            return True
    return False


def _is_localized(previewer: Previewer, pattern: Array, residuals: Array) -> bool:
    """Return whether `pattern` is absent from half of the image, which gives a strong sideband."""
    block_rows, block_columns = (
        _LOCALITY_GRID_SIZE * np.arange(size) // size for size in pattern.shape
    )

    def generate_block_modulation(seed: int) -> Array:
        grid = generate_white_noise((_LOCALITY_GRID_SIZE, _LOCALITY_GRID_SIZE), seed)
        return grid[np.ix_(block_rows, block_columns)]

    is_sideband = _find_sidebands(previewer, pattern, generate_block_modulation)
    amplitude = np.abs(previewer.op.forward(pattern)).max()
    return bool((np.abs(residuals[is_sideband]) > _MIN_LOCAL_SIDEBAND * amplitude).any())


def _is_shaded(previewer: Previewer, pattern: Array, residuals: Array, inlier_y: Array) -> bool:
    """Return whether the amplitude of `pattern` is proportional to the local image brightness."""
    op = previewer.op
    shading = op.adjoint(np.nan_to_num(inlier_y) * (previewer.is_coarse_row | previewer.is_dc_row))
    sidebands = op.forward(pattern * (shading / (shading.mean() or np.inf) - 1))
    residual_std = previewer.estimate_residual_std(residuals)
    uniform_loss = compute_student_t_loss(residuals / residual_std)
    shaded_loss = compute_student_t_loss((residuals - sidebands) / residual_std)
    return bool(np.nansum(uniform_loss - shaded_loss) > _MIN_SHADING_LOG_LIKELIHOOD)
