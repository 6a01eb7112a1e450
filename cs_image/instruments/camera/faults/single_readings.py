"""Repair single readings. Without group sums, every check relies on a preview."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.camera.acquisition import MeasurementTable
from cs_image.instruments.camera.faults.context import RepairContext
from cs_image.instruments.camera.faults.drift import DriftModel, fit_drift_model
from cs_image.instruments.camera.faults.outliers import detect_outliers, reject_outliers
from cs_image.instruments.camera.faults.preview import Previewer
from cs_image.instruments.camera.faults.report import Fault, UnresolvedFault
from cs_image.instruments.camera.faults.robust import score_improvement
from cs_image.instruments.camera.faults.white_frame import repair_white_frame
from cs_image.instruments.camera.layout import FrameLayout

_MIN_LOG_EVIDENCE = 4  # The gain in log-likelihood that establishes drift.
_MAX_RELATIVE_DRIFT = 0.4  # A fit that ranges over more of the light is not accepted as drift.
_DRIFT_ITER = 2  # Alternations between the drift fit and the preview.
_DRIFT_MODE_COUNT = 2  # The least certain modes of the drift, which the solver refits.
_MIN_RELATIVE_TRANSMISSION = 0.1  # Each nonnegative mask passes this fraction of the mean's light.
_MIN_DISTINCT_FRACTION = 1 / 8  # A sparse image has fewer distinct readings, and all of them tie.
_MIN_CLIPPED_TIE_RATIO = 1.5  # Ties at an extreme value / the most ties at any other value.


def repair_single_readings(
    context: RepairContext, *, has_global_patterns: bool
) -> MeasurementTable:
    """Return the measurements after repairing outliers, clipping and drift.

    Without `has_global_patterns`, the patterns scan across the image, whose content is then
    indistinguishable from drift. Only outliers are removed in that case.
    """
    previewer = context.previewer
    values = context.layout.combine_readings(context.groups)
    if has_global_patterns and not previewer.is_dc_row.any():
        values = _reject_clipped_readings(context, values)

    y = values.mean(axis=1)
    model = _fit_plausible_drift(context, y)
    if not has_global_patterns:
        model = model.drop_basis()
    offset = model.fit_offset(y)
    values = reject_outliers(context, values, detect_outliers(previewer, y - offset))
    if not has_global_patterns:
        return MeasurementTable(values)

    y = values.mean(axis=1)
    model, detail = _refine_drift(context, y, previewer.predict_out_of_fold(y - offset))
    return _remove_drift(context, values, model, detail)


def fit_measurement_drift(y: Array, layout: FrameLayout, previewer: Previewer) -> DriftModel:
    """Fit the offset and drift of `y`, with the response to a constant image as a covariate."""
    return fit_drift_model(
        y,
        layout.times,
        previewer.estimate_residual_std,
        covariate=previewer.flat_response if previewer.measures_mean else None,
        sensitivities=_compute_lamp_sensitivities(previewer),
    )


def _has_nonnegative_masks(previewer: Previewer) -> bool:
    """Return whether every row has a substantial positive response to a constant image."""
    response = previewer.flat_response
    min_response = _MIN_RELATIVE_TRANSMISSION * response.mean()
    return previewer.measures_mean and bool(response.min() > min_response > 0)


def _compute_lamp_sensitivities(previewer: Previewer) -> Array | float:
    """Return each row's sensitivity to lamp drift, which for a mask is its transmission."""
    if _has_nonnegative_masks(previewer):
        return previewer.flat_response / previewer.flat_response.mean()
    return 1.0


def _reject_clipped_readings(context: RepairContext, values: Array) -> Array:
    """Exclude readings that tie at the minimum or the maximum far more often than elsewhere."""
    readings = context.signal[:, 0]
    unique_values, counts = np.unique(readings[~np.isnan(readings)], return_counts=True)
    if unique_values.size < _MIN_DISTINCT_FRACTION * readings.size:
        return values
    extremes = unique_values[[0, -1]]
    is_limit = counts[[0, -1]] > _MIN_CLIPPED_TIE_RATIO * counts[1:-1].max()
    is_clipped = np.isin(readings, extremes[is_limit])
    context.report.reject_readings(context.reading_indices[is_clipped, 0], Fault.CLIPPED)
    return np.where(is_clipped[:, None], np.nan, values)


def _fit_plausible_drift(context: RepairContext, y: Array) -> DriftModel:
    """Fit the drift of `y`. If it is too large for a working lamp, fit a constant instead."""
    model = fit_measurement_drift(y, context.layout, context.previewer)
    offset = model.fit_offset(y)
    dc_amplitude = np.abs(np.nansum((y - offset[context.first_row])[context.previewer.is_dc_row]))
    if context.layout.is_half_lit and 0 < _MAX_RELATIVE_DRIFT * dc_amplitude < np.ptp(offset):
        context.report.unresolved.append(UnresolvedFault.LAMP_FAILURE)
        return model.drop_basis()
    return model


def _refine_drift(context: RepairContext, y: Array, predicted: Array) -> tuple[DriftModel, Array]:
    """Refit the drift to what the preview does not predict.

    Return the model, and the part of `y` that is due to the image's detail.
    """
    previewer = context.previewer
    for _ in range(_DRIFT_ITER):
        detail = np.where(previewer.is_dc_row, 0, predicted - previewer.fit_constant(predicted))
        model = _fit_plausible_drift(context, y - detail)
        if model.log_evidence < _MIN_LOG_EVIDENCE:
            return model.drop_basis(), detail
        detrended_y = y - model.fit_offset(y - detail)
        predicted = previewer.predict_out_of_fold(detrended_y)

    # All Hadamard patterns are on in one corner, so a bright spot there also resembles drift.
    constant_model = model.drop_basis()
    centered_y = y - constant_model.fit_offset(y - detail)
    null_residuals = centered_y - previewer.predict_out_of_fold(centered_y)
    residuals = detrended_y - predicted
    residual_std = previewer.estimate_residual_std(residuals)
    if score_improvement(residuals, null_residuals, residual_std) > 0:
        return model, detail
    return constant_model, detail


def _remove_drift(
    context: RepairContext, values: Array, model: DriftModel, detail: Array
) -> MeasurementTable:
    """Subtract the drifting offset, repair the white frame, and divide by the lamp's gain."""
    previewer = context.previewer
    is_dc_row = previewer.is_dc_row
    weight = float(context.layout.weights[0, 0])
    mean_part, offset = model.decompose_signal(values - detail[:, None])
    initial_offset = offset[context.first_row]
    values = values - offset

    offset_change = (offset - initial_offset).mean(axis=1)
    baseline = initial_offset.mean() + offset_change / _compute_lamp_sensitivities(previewer)
    if _has_nonnegative_masks(previewer):
        baseline = (baseline + mean_part.mean()) / weight
        initial_light = baseline[context.first_row] - context.dark_offset
    else:
        baseline = baseline / weight
        initial_light = 0.0  # Unknown, unless there is a white frame.
    if context.layout.is_half_lit and is_dc_row.any():
        values = repair_white_frame(context, values, initial_offset - context.dark_offset * weight)
        mean_part[is_dc_row] = values[is_dc_row]
        initial_light = values[is_dc_row].mean() / weight

    gains = context.estimate_lamp_gains(baseline, initial_light)
    values = initial_offset + mean_part + (values - mean_part) / gains[:, None]
    if not model.log_evidence:
        return MeasurementTable(values)
    if not context.report.drift:
        context.report.remarks.append("the readings' offset drifted, which was removed")
    drift_modes = tuple(model.compute_uncertainty_modes()[:_DRIFT_MODE_COUNT])
    return MeasurementTable(values, drift_modes=drift_modes)
