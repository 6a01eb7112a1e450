"""Convert an acquisition's readings to measurements, repairing the faults in them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cs_image._util.arrays import Array, view_as_complex, view_as_real
from cs_image.errors import InputError
from cs_image.instruments.camera.acquisition import MIN_OVERLOAD, Acquisition, MeasurementTable
from cs_image.instruments.camera.faults.alignment import (
    MAX_SYNC_ERROR_COUNT,
    Aligner,
    SyncError,
    map_frames_to_readings,
)
from cs_image.instruments.camera.faults.context import RepairContext
from cs_image.instruments.camera.faults.grouped_readings import repair_grouped_readings
from cs_image.instruments.camera.faults.outliers import detect_outliers, reject_outliers
from cs_image.instruments.camera.faults.preview import Previewer
from cs_image.instruments.camera.faults.report import (
    Fault,
    FaultReport,
    FaultReportBuilder,
    Gap,
    UnresolvedFault,
    format_locations,
)
from cs_image.instruments.camera.faults.single_readings import (
    fit_measurement_drift,
    repair_single_readings,
)
from cs_image.instruments.camera.layout import FrameLayout

_MIN_SAMPLE_COUNT = 48  # With fewer values, no fault can be distinguished from chance.
_MAX_OVERLOAD_FRACTION = 0.5  # If more readings look like overloads, that is just their scale.
_MIN_STUCK_LENGTH = 10  # So many equal consecutive readings are a fault ...
_MAX_TIE_FRACTION = 0.1  # ... if a smaller fraction of all values repeats at once.
_MAX_OUTLIER_FRACTION = 0.15  # With more outliers and clipped readings, some go undetected.
_MIN_GLOBAL_COVERAGE = 0.25  # Patterns that cover less of the image scan across it.


@dataclass(frozen=True)
class RepairResult:
    """The measurements, the report on their faults, and the sync errors for later reuse."""

    table: MeasurementTable
    report: FaultReport
    sync_errors: tuple[SyncError, ...] = ()


def repair_readings(
    acquisition: Acquisition, dark: float | None, sync_errors: Sequence[SyncError] | None = None
) -> RepairResult:
    """Apply all repairs. Known `sync_errors` skip the search for them."""
    layout = acquisition.layout
    report = FaultReportBuilder(acquisition.readings)
    readings = _mask_stuck_readings(_mask_invalid_readings(report), report)
    if isinstance(acquisition.op, np.ndarray):
        return _combine_raw_readings(acquisition)
    if _count_complete_groups(readings, layout) < _MIN_SAMPLE_COUNT:
        return _combine_raw_readings(acquisition)

    previewer = Previewer(acquisition.op)
    min_footprint = _MIN_GLOBAL_COVERAGE * math.prod(acquisition.op.shape)
    has_global_patterns = layout.is_half_lit or previewer.footprint > min_footprint
    if sync_errors is None and has_global_patterns:
        detrend = partial(_detrend_groups, layout=layout, previewer=previewer)
        aligner = Aligner(readings.mean(axis=1), layout, previewer, detrend)
        sync_errors = aligner.find_sync_errors(acquisition.surplus)
    sync_errors = tuple(sync_errors or ())
    total_shift = sum(error.shift for error in sync_errors)
    _check_reading_count(acquisition, total_shift)
    _record_sync_errors(report, sync_errors, layout.frame_count)

    groups, reading_indices = _group_readings(readings, layout, sync_errors)
    context = RepairContext(
        groups=groups,
        reading_indices=reading_indices,
        layout=layout,
        previewer=previewer,
        dark=dark,
        report=report,
    )
    table = _repair_aligned_readings(context, has_global_patterns=has_global_patterns)

    unexplained_deficit = total_shift - (acquisition.surplus or 0)
    if layout.group_size == 1 and 0 < unexplained_deficit <= MAX_SYNC_ERROR_COUNT:
        report.unresolved.append(UnresolvedFault.UNLOCATED_GAP)
    faults = report.fault_by_index.values()
    outlier_count = sum(fault in (Fault.OUTLIER, Fault.CLIPPED) for fault in faults)
    if outlier_count > _MAX_OUTLIER_FRACTION * len(readings):
        report.unresolved.append(UnresolvedFault.TOO_MANY_OUTLIERS)
    return RepairResult(_restore_dtype(table, acquisition), report.build_report(), sync_errors)


def discard_repairs(acquisition: Acquisition, repaired: RepairResult) -> RepairResult:
    """Return the unrepaired measurements, flagged if the repairs would have changed them."""
    raw = _combine_raw_readings(acquisition)
    if repaired.report.notes == raw.report.notes:
        table = replace(raw.table, reading_noise_std=repaired.table.reading_noise_std)
        return replace(repaired, table=table, report=raw.report)
    report = replace(raw.report, unresolved=(UnresolvedFault.REPAIR_DISABLED,))
    return replace(repaired, table=raw.table, report=report)


def _combine_raw_readings(acquisition: Acquisition) -> RepairResult:
    """Return the measurements with only missing readings and overloads excluded."""
    report = FaultReportBuilder(acquisition.readings)
    groups, _ = _group_readings(_mask_invalid_readings(report), acquisition.layout)
    _check_reading_count(acquisition, total_shift=0)
    table = MeasurementTable(acquisition.layout.combine_readings(groups))
    return RepairResult(_restore_dtype(table, acquisition), report.build_report())


def _repair_aligned_readings(
    context: RepairContext, *, has_global_patterns: bool
) -> MeasurementTable:
    layout = context.layout
    if layout.group_size == 1:
        return repair_single_readings(context, has_global_patterns=has_global_patterns)
    if has_global_patterns:
        return repair_grouped_readings(context)
    # Pairs that scan across the image have no common baseline.
    outliers = detect_outliers(context.previewer, layout.combine_readings(context.signal))
    values = layout.combine_readings(context.groups)
    return MeasurementTable(reject_outliers(context, values, outliers))


def _mask_invalid_readings(report: FaultReportBuilder) -> Array:
    """Return the readings as real channels, with NaN in all if one is missing or an overload."""
    readings = view_as_real(report.readings.values)
    is_overload = (np.abs(readings) >= MIN_OVERLOAD).any(axis=1)
    is_overload &= is_overload.mean() < _MAX_OVERLOAD_FRACTION
    is_missing = np.isnan(readings).any(axis=1)
    report.reject_readings(np.flatnonzero(is_overload), Fault.OVERLOAD)
    report.reject_readings(np.flatnonzero(is_missing), Fault.MISSING)
    is_invalid = is_overload | is_missing
    valid_readings = readings[~is_invalid]
    if len(valid_readings) >= _MIN_SAMPLE_COUNT and not np.ptp(valid_readings, axis=0).any():
        raise InputError(
            f"the readings are all equal to {valid_readings[0, 0]:g};"
            " check the detector, the lamp and --column"
        )
    return np.where(is_invalid[:, None], np.nan, readings)


def _mask_stuck_readings(readings: Array, report: FaultReportBuilder) -> Array:
    """Set long runs of one value, such as a buffer's zeros, to NaN if ties are otherwise rare."""
    signal = readings.mean(axis=1)
    run_boundaries = np.flatnonzero(np.r_[True, signal[1:] != signal[:-1], True])
    run_lengths = np.diff(run_boundaries)
    has_rare_ties = (
        np.unique(signal).size >= _MIN_SAMPLE_COUNT and np.mean(run_lengths > 1) < _MAX_TIE_FRACTION
    )
    is_stuck = np.repeat((run_lengths >= _MIN_STUCK_LENGTH) & has_rare_ties, run_lengths)
    report.reject_readings(np.flatnonzero(is_stuck), Fault.STUCK)
    return np.where(is_stuck[:, None], np.nan, readings)


def _group_readings(
    readings: Array, layout: FrameLayout, sync_errors: Sequence[SyncError] = ()
) -> tuple[Array, Array]:
    """Return each measurement's readings, NaN where absent, and their indices, -1 where absent."""
    index_by_frame = map_frames_to_readings(layout.frame_count, len(readings), sync_errors)
    reading_indices = index_by_frame[layout.frame_indices]
    groups = np.where(reading_indices[..., None] < 0, np.nan, readings[reading_indices])
    return groups, reading_indices


def _count_complete_groups(readings: Array, layout: FrameLayout) -> int:
    groups, _ = _group_readings(readings[:, :1], layout)
    return int(np.isfinite(groups.sum(axis=1)).sum())


def _detrend_groups(
    groups: Array, *, layout: FrameLayout, previewer: Previewer
) -> tuple[Array, Array]:
    """Return the measurements without offset and drift, and those of the best constant image."""
    y = layout.combine_readings(groups)
    if layout.group_size > 1:  # The weights cancel the offset.
        return y, previewer.fit_constant(y)
    constant_y, offset = fit_measurement_drift(y, layout, previewer).decompose_signal(y)
    return y - offset, constant_y


def _restore_dtype(table: MeasurementTable, acquisition: Acquisition) -> MeasurementTable:
    """Merge the real and imaginary channels, if the readings are complex."""
    if np.iscomplexobj(acquisition.readings.values):
        return replace(table, values=view_as_complex(table.values))
    return table


def _check_reading_count(acquisition: Acquisition, total_shift: int) -> None:
    """Reject surplus readings that sync errors with this `total_shift` do not account for."""
    if acquisition.surplus is None:
        return
    excess_count = acquisition.surplus - total_shift
    if excess_count > 0:
        first_excess_index = acquisition.reading_count - excess_count
        location = format_locations(acquisition.readings, [first_excess_index])
        raise InputError(
            f"there are {acquisition.reading_count} readings for {acquisition.layout.frame_count}"
            f" frames, and the {excess_count} in excess cannot be located; if they are the last,"
            f" from {location} on, remove them"
        )


def _record_sync_errors(
    report: FaultReportBuilder, sync_errors: Sequence[SyncError], frame_count: int
) -> None:
    reading_count = len(report.readings.values)
    # Without the ambiguous ranges, so that the readings in them keep their indices.
    exact_errors = [SyncError(error.frame, error.shift) for error in sync_errors]
    index_by_frame = map_frames_to_readings(frame_count, reading_count, exact_errors)
    for frame, shift, ambiguous_frames in sync_errors:
        previous_index = int(index_by_frame[:frame].max(initial=-1))
        reading_index = min(previous_index + 1, reading_count - abs(shift))
        if shift > 0:
            report.reject_readings(reading_index + np.arange(shift), Fault.DUPLICATED)
        else:
            report.gaps.append(Gap(reading_index, dropped_count=-shift))
        report.reject_readings(index_by_frame[slice(*ambiguous_frames)], Fault.MISALIGNED)
