"""Validate and replace the reading of the white frame.

Among single readings, it alone separates the image mean from the dark offset. As the brightest
frame, it is also the first to clip.
"""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.camera.faults.context import RepairContext
from cs_image.instruments.camera.faults.preview import compute_min_block_mean
from cs_image.instruments.camera.faults.report import Fault, UnresolvedFault

_DC_TOLERANCE = 0.03  # The DC row may differ from its expected value by this fraction.
_MAX_NEGATIVE_Z_SCORE = 0.4  # No block mean is below zero by this many image deviations.
_MAX_DARK_FRACTION = 0.25  # If readings tie at the maximum, a larger dark offset implies clipping.
_MIN_DISTINCT_FRACTION = 1 / 8  # With fewer distinct readings, ties are no evidence of clipping.
_MAX_ROUND_FRACTION = 0.05  # If more readings are round numbers, a round maximum is no evidence.


def repair_white_frame(context: RepairContext, values: Array, expected_dc: Array) -> Array:
    """Return `values` with the DC row replaced, if its reading is clipped or an outlier.

    `expected_dc` is each channel's DC value according to the baseline. It is correct if the dark
    offset is known or zero.
    """
    previewer = context.previewer
    report = context.report
    y = values.mean(axis=1)
    dc_row = int(np.argmax(previewer.is_dc_row))
    expected_mean = expected_dc.mean()
    if abs(y[dc_row] - expected_mean) <= _DC_TOLERANCE * abs(expected_mean):
        return values

    polarity = np.sign(np.nan_to_num(y[dc_row], nan=expected_mean)) or 1
    readings = polarity * context.signal[:, 0]
    # The fraction of the baseline that is dark offset, if the white frame's reading is right.
    dark_fraction = 1 - y[dc_row] / (expected_mean or np.inf)
    is_maximum = readings[dc_row] >= np.nanmax(np.where(np.isnan(y), -np.inf, readings))
    is_saturated = (readings == readings[dc_row]) & is_maximum & (dark_fraction > 0)
    if context.dark is None and _is_plausible(context, polarity * y, is_saturated, dark_fraction):
        return values

    report.reject_readings(context.reading_indices[is_saturated, 0], Fault.CLIPPED)
    report.reject_readings(context.reading_indices[[dc_row], 0], Fault.OUTLIER)
    values = np.where(previewer.is_dc_row[:, None], expected_dc, values)
    is_clipped = is_saturated & ~previewer.is_dc_row
    if is_clipped.any():
        # A clipped value is a lower bound, so it is kept unless the preview predicts a larger one.
        unclipped_y = np.where(is_clipped, np.nan, values.mean(axis=1))
        predicted = previewer.predict_measurements(unclipped_y)
        values[is_clipped & (polarity * predicted > polarity * y)] = np.nan
        report.unresolved.append(UnresolvedFault.CLIPPED_COARSE_PATTERNS)
    return impute_dc_row(context, values, expected_dc, polarity)


def impute_dc_row(
    context: RepairContext, values: Array, expected_dc: Array, polarity: float | None = None
) -> Array:
    """Return `values` with `expected_dc` in the DC row.

    If the dark offset is unknown, the row is then adjusted so that the preview's black level lies
    between zero and half of its range. `polarity` is the sign of the detector's gain, by default
    that of `expected_dc`.
    """
    previewer = context.previewer
    values = np.where(previewer.is_dc_row[:, None], expected_dc, values)
    expected_mean = expected_dc.mean()
    if context.dark is not None or not expected_mean:
        return values

    context.report.remarks.append("without the white frame, the mean brightness is a guess")
    context.report.unresolved.append(UnresolvedFault.UNKNOWN_MEAN)
    sign = np.sign(expected_mean) if polarity is None else polarity
    image = sign * previewer.reconstruct_image(values.mean(axis=1))
    low, high = np.quantile(image, [0.01, 0.99])
    excess = low - np.clip(low, 0, (high - low) / 2)
    values[previewer.is_dc_row] *= 1 - sign * excess * previewer.flat_response.max() / expected_mean
    return values


def _is_plausible(
    context: RepairContext, y: Array, is_saturated: Array, dark_fraction: float
) -> bool:
    """Return whether a dark offset, rather than a fault, explains the white frame's reading.

    `is_saturated` marks the readings that tie with it at the maximum.
    """
    readings = context.signal[:, 0]
    if np.isnan(dark_fraction):
        return False
    if is_saturated.any() and _is_full_scale(readings, is_saturated):
        return False
    has_fine_resolution = np.unique(readings).size > _MIN_DISTINCT_FRACTION * readings.size
    has_few_ties = 1 < np.count_nonzero(is_saturated) < readings.size / 5
    if has_fine_resolution and has_few_ties and dark_fraction > _MAX_DARK_FRACTION:
        return False
    image = context.previewer.reconstruct_image(y)
    return compute_min_block_mean(image) >= -_MAX_NEGATIVE_Z_SCORE * float(image.std())


def _is_full_scale(readings: Array, is_maximum: Array) -> bool:
    """Return whether the maximum is a round number, such as 4095 or 10.0, unlike most readings."""
    magnitudes = np.where(readings == 0, np.nan, np.abs(readings))
    doubled_mantissas = 2 * magnitudes / 10 ** np.floor(np.log10(magnitudes))
    is_round_decimal = np.abs(doubled_mantissas - np.rint(doubled_mantissas)) < 1e-9
    is_binary_maximum = np.log2(magnitudes + 1) % 1 == 0
    is_round = is_round_decimal | is_binary_maximum
    return bool(is_round[is_maximum].all() and is_round.mean() < _MAX_ROUND_FRACTION)
