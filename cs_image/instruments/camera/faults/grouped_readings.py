"""Repair pairs and phases. All groups have the same mean, so a deviating mean reveals a fault."""

import math

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.instruments.camera.acquisition import MeasurementTable
from cs_image.instruments.camera.faults.context import RepairContext
from cs_image.instruments.camera.faults.drift import fit_baseline
from cs_image.instruments.camera.faults.outliers import detect_outliers, reject_outliers
from cs_image.instruments.camera.faults.report import Fault
from cs_image.instruments.camera.faults.robust import estimate_robust_std, score_improvement
from cs_image.instruments.camera.faults.white_frame import impute_dc_row

# A group's mean may deviate from the baseline by the sum of these terms.
_MAX_Z_SCORE = 6  # Standard deviations of all group means.
_NONLINEARITY_TOLERANCE = 0.03  # Of the group's own amplitude, as no detector is exactly linear.
_NEGLIGIBLE_ERROR_FRACTION = 0.3  # Of the median amplitude.

_MAX_BASELINE_SCATTER = 1 / 4  # Of the median amplitude, for custom patterns to be complementary.
_DARK_LIGHT_LOSS = 0.6  # A group that has lost this fraction of the initial light is dark.
_MIN_LIT_GROUP_COUNT = 9  # Groups from which the initial light and the baseline are estimated.
_MIN_BLOCKED_MEAN_ERROR = 0.7  # Of a blocked group's mean, relative to its second largest residual.
_MIN_ATTRIBUTED_DRIFT = 0.1  # From this drift on, lamp drift and stray light are distinguished.


def repair_grouped_readings(context: RepairContext) -> MeasurementTable:
    """Return the measurements after repairing outliers, clipping and drift."""
    layout = context.layout
    is_dc_row = context.previewer.is_dc_row
    signal = context.signal
    group_means = signal.mean(axis=1)
    lit_means = np.where(_find_dark_groups(context), np.nan, group_means)
    baseline = fit_baseline(lit_means, layout.times)
    mean_std = estimate_robust_std(lit_means - baseline)
    amplitudes = np.abs(signal - group_means[:, None]).max(axis=1)
    tolerance = _compute_mean_tolerance(context, baseline, mean_std, amplitudes)
    is_valid = np.abs(group_means - baseline) <= tolerance

    # The two frames of a custom pair need not sum to a white frame.
    is_complementary = layout.is_half_lit or mean_std < _MAX_BASELINE_SCATTER * np.nanmedian(
        amplitudes
    )
    is_faulty = ~is_valid & ~np.isnan(signal).all(axis=1)
    if not is_faulty.any():
        groups = context.groups
    elif is_complementary:
        groups = _replace_faulty_readings(context, baseline, is_valid, np.flatnonzero(is_faulty))
    else:
        reading_indices = context.reading_indices[~is_valid & ~np.isnan(group_means)]
        context.report.reject_readings(reading_indices.ravel(), Fault.OUTLIER)
        groups = np.where(is_valid[:, None, None], context.groups, np.nan)

    values = layout.combine_readings(groups)
    channel_baselines = _fit_channel_baselines(context, baseline, is_valid)
    if layout.is_half_lit and np.isnan(values[is_dc_row]).any():
        light = channel_baselines[is_dc_row][0] - context.dark_offset
        values = impute_dc_row(context, values, light * np.abs(layout.weights[is_dc_row]).sum())
    values = values / _estimate_drift_gains(context, baseline, values.mean(axis=1))[:, None]

    y = values.mean(axis=1)
    has_replaced_readings = (~is_valid & ~np.isnan(y) & ~is_dc_row).any()
    if has_replaced_readings or not is_complementary:
        # A valid mean bounds the error of its group's measurement.
        max_error = np.where(is_valid, tolerance * layout.group_size * layout.noise_gain, np.inf)
        values = reject_outliers(context, values, detect_outliers(context.previewer, y, max_error))

    if not layout.is_half_lit:
        return MeasurementTable(values)
    mean_residuals = (context.groups.mean(axis=1) - channel_baselines)[is_valid]
    noise_std = compute_rms(mean_residuals) * math.sqrt(layout.group_size)
    return MeasurementTable(values, reading_noise_std=noise_std)


def _find_dark_groups(context: RepairContext) -> Array:
    """Return a mask of the groups that have lost most of the initial light."""
    group_means = context.signal.mean(axis=1)
    ordered_means = group_means[np.argsort(context.layout.times)]
    ordered_means = ordered_means[~np.isnan(ordered_means)]
    initial_mean = np.median(ordered_means[: max(ordered_means.size // 8, _MIN_LIT_GROUP_COUNT)])
    white_readings = context.signal[context.previewer.is_dc_row, 0]
    initial_light = np.inf
    if white_readings.size and context.layout.is_half_lit:
        initial_light = abs(white_readings[0] - initial_mean)
    is_dark = np.abs(group_means - initial_mean) > _DARK_LIGHT_LOSS * initial_light
    lit_count = np.count_nonzero(~is_dark & ~np.isnan(group_means))
    return is_dark & (lit_count > _MIN_LIT_GROUP_COUNT)


def _compute_mean_tolerance(
    context: RepairContext, baseline: Array, mean_std: float, amplitudes: Array
) -> Array:
    """Return the largest deviation from `baseline` at which each group's mean is valid."""
    signal = context.signal
    quantization_step = np.diff(np.unique(signal[~np.isnan(signal)])).min(initial=np.inf)
    sum_tolerance = _NONLINEARITY_TOLERANCE * amplitudes
    sum_tolerance += _NEGLIGIBLE_ERROR_FRACTION * np.nanmedian(amplitudes)
    sum_tolerance += 2 * quantization_step  # A converter's least significant digit may always flip.
    rounding_error = 1e-7 * np.abs(baseline)
    return _MAX_Z_SCORE * mean_std + sum_tolerance / context.layout.group_size + rounding_error


def _replace_faulty_readings(
    context: RepairContext, baseline: Array, is_valid: Array, faulty_rows: Array
) -> Array:
    """Return the groups with the worst reading of each faulty row inferred from the baseline."""
    signal = context.signal
    report = context.report
    residuals = np.abs(signal - _predict_readings(context, baseline, is_valid))
    worst_columns = np.argmax(_score_readings(context, residuals, is_valid)[faulty_rows], axis=1)
    worst_indices = context.reading_indices[faulty_rows, worst_columns]
    mean_errors = signal[faulty_rows].mean(axis=1) - baseline[faulty_rows]
    is_at_maximum = signal[faulty_rows, worst_columns] >= np.nanmax(signal[is_valid])
    report.reject_readings(worst_indices[is_at_maximum & (mean_errors < 0)], Fault.CLIPPED)
    report.reject_readings(worst_indices, Fault.OUTLIER)

    channel_baselines = _fit_channel_baselines(context, baseline, is_valid)[faulty_rows]
    expected_sums = context.layout.group_size * channel_baselines
    groups = context.groups.copy()
    groups[faulty_rows, worst_columns] = 0
    groups[faulty_rows, worst_columns] = expected_sums - groups[faulty_rows].sum(axis=1)

    # A blocked beam affects the other readings of the group as well, so nothing can be inferred.
    second_residuals, max_residuals = np.sort(residuals[faulty_rows], axis=1)[:, -2:].T
    is_blocked = 2 * second_residuals > max_residuals
    is_blocked &= np.abs(mean_errors) > _MIN_BLOCKED_MEAN_ERROR * second_residuals
    blocked_rows = faulty_rows[is_blocked]
    report.reject_readings(context.reading_indices[blocked_rows].ravel(), Fault.OUTLIER)
    groups[blocked_rows] = np.nan
    return groups


def _predict_readings(context: RepairContext, baseline: Array, is_valid: Array) -> Array:
    """Predict every group's readings from a preview of the valid groups."""
    layout = context.layout
    previewer = context.previewer
    is_dc_row = previewer.is_dc_row
    y = np.where(is_valid, layout.combine_readings(context.signal), np.nan)
    predicted = baseline[:, None] + layout.synthesize_readings(previewer.predict_measurements(y))
    if not is_valid[is_dc_row].all():
        # The preview cannot predict the white frame, but it has about twice the baseline's light.
        dc_readings = layout.synthesize_readings(previewer.flat_response * is_dc_row)[is_dc_row]
        dc_baseline = baseline[is_dc_row, None]
        light = dc_baseline - context.dark_offset
        predicted[is_dc_row] = dc_baseline + light * dc_readings / dc_readings.max()
    return predicted


def _score_readings(context: RepairContext, residuals: Array, is_valid: Array) -> Array:
    """Return a score that is largest for the faulty reading of a group.

    A missing reading ranks first. Next is a value that recurs among the invalid groups, as the
    output of a clipping converter does, and then the largest residual.
    """
    signal = context.signal
    unique_values, counts = np.unique(signal[~is_valid], return_counts=True)
    groups_per_reading = 2 if context.layout.group_size == 3 else 1
    is_recurring = np.isin(signal, unique_values[counts > groups_per_reading])
    scores = residuals + 1e3 * np.nanmax(residuals) * is_recurring
    return np.where(np.isnan(signal), np.inf, scores)


def _fit_channel_baselines(context: RepairContext, baseline: Array, is_valid: Array) -> Array:
    """Return each channel's baseline, as an affine function of the common `baseline`."""
    normalized = (baseline - baseline.mean()) / (np.abs(baseline).max() or 1)
    design = np.c_[np.ones_like(baseline), normalized]
    group_means = context.groups.mean(axis=1)
    return design @ (np.linalg.pinv(design[is_valid], 1e-9) @ group_means[is_valid])


def _estimate_drift_gains(context: RepairContext, baseline: Array, y: Array) -> Array:
    """Return the lamp's gain at each measurement, or ones if stray light explains the drift."""
    layout = context.layout
    previewer = context.previewer
    is_dc_row = previewer.is_dc_row
    if context.dark is None and layout.is_half_lit and np.isfinite(y[is_dc_row]).any():
        dc_readings = layout.synthesize_readings(np.where(is_dc_row, np.nan_to_num(y), 0))
        initial_light = float(dc_readings[is_dc_row][0, 0])
    else:
        initial_light = baseline[context.first_row] - context.dark_offset
    gains = context.estimate_lamp_gains(baseline, initial_light)
    if np.ptp(gains) < _MIN_ATTRIBUTED_DRIFT:
        return gains

    def compute_relative_residuals(y: Array) -> Array:
        return (y - previewer.predict_out_of_fold(y)) / previewer.estimate_residual_std(y)

    lamp_residuals = compute_relative_residuals(y / gains)
    stray_light_residuals = compute_relative_residuals(y)
    residual_std = previewer.estimate_residual_std(stray_light_residuals)
    # The lamp is the likelier cause, so stray light has to fit better by a standard error.
    if score_improvement(lamp_residuals, stray_light_residuals, residual_std) > -1:
        return gains
    context.report.drift = 0
    context.report.remarks.append("the stray light drifted, which the differences cancel")
    return np.ones_like(gains)
