"""Detect dropped and duplicated readings, which misalign all later readings with their frames."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.camera.faults.drift import fit_baseline
from cs_image.instruments.camera.faults.preview import Previewer
from cs_image.instruments.camera.faults.robust import (
    compute_student_t_loss,
    estimate_robust_std,
    score_improvement,
)
from cs_image.instruments.camera.layout import FrameLayout

MAX_SYNC_ERROR_COUNT = 6  # Each further one would cost another search.
_BURST_DIVISOR = 10  # One burst spans at most one in so many readings.
_TRIAL_FRAME_COUNT = 8  # Positions at which a sync error is tried. Each costs one preview.
_REFINEMENT_COUNT = 3  # Iterations that refine the position of the best trial.

# Standard errors by which a sync error must improve the fit.
_CERTAIN_Z_SCORE = 4.5  # Without other evidence.
_LIKELY_Z_SCORE = 1.5  # If the reading count indicates it.

_AMBIGUOUS_LOG_LIKELIHOOD = 2.5  # A position within this of the best one is possible too ...
_MAX_AMBIGUITY_RADIUS = 12  # ... if it is within this many groups of it.

# The standard deviation of log |a/b| for Gaussian a and b, inflated because neighboring ratios have
# a group sum in common.
_LOG_RATIO_STD = 1.3 * np.pi / 2
_MAX_LOG_RATIO = 4  # Limits the influence of one group.
_SEGMENT_PENALTY = 0.3  # Per group, so that a segment ends where its evidence does.
_MIN_RELATIVE_SEGMENT_SCORE = 0.6  # A shift is a candidate above this fraction of the best score.
_MIN_FINAL_SEGMENT_END = 0.9  # A segment that ends beyond this fraction has no later sync error.


class SyncError(NamedTuple):
    """A misalignment: from `frame` on, each reading's index is larger by `shift`.

    `shift` is negative for dropped readings. The frames in the half-open range `ambiguous_frames`
    may lie on either side of the error, so they are not used.
    """

    frame: int
    shift: int
    ambiguous_frames: tuple[int, int] = (0, 0)


class _Segment(NamedTuple):
    """Consecutive groups in time order, and their summed evidence over the root of their number."""

    score: float
    first: int
    last: int


def map_frames_to_readings(
    frame_count: int, reading_count: int, sync_errors: Sequence[SyncError] = ()
) -> Array:
    """Return the reading index of each frame, or -1 for a dropped or ambiguous reading."""
    indices = np.arange(frame_count)
    for error in sync_errors:
        indices[error.frame :] += error.shift
    for error in sync_errors:
        dropped_count = max(-error.shift, 0)
        indices[error.frame : error.frame + dropped_count] = -1
        indices[slice(*error.ambiguous_frames)] = -1
    return np.where(indices < reading_count, indices, -1).clip(-1)


class Aligner:
    """A greedy search for the sync errors in one channel's `readings`.

    `detrend` converts grouped readings to measurements without offset and drift, and returns them
    together with the measurements of the best constant image.

    In the methods, `accepted` holds the sync errors found so far, and `surplus` is the number of
    excess readings that those do not explain, or None if the expected count is unknown.
    """

    def __init__(
        self,
        readings: Array,
        layout: FrameLayout,
        previewer: Previewer,
        detrend: Callable[[Array], tuple[Array, Array]],
    ) -> None:
        self._reading_count = readings.size
        self._padded_readings = np.append(readings, np.nan)  # Index -1 selects NaN.
        self._layout = layout
        self._previewer = previewer
        self._detrend = detrend
        start_frames = layout.frame_indices.min(axis=1)
        self._time_order = np.argsort(start_frames, kind="stable")
        self._start_frames = start_frames[self._time_order]
        self._end_frame = min(readings.size, layout.frame_count)

    def find_sync_errors(self, total_surplus: int | None) -> list[SyncError]:
        """Return the sync errors by frame. `total_surplus` is readings minus frames, if known."""
        accepted: list[SyncError] = []
        surplus = total_surplus
        while len(accepted) < MAX_SYNC_ERROR_COUNT:
            error = None
            if self._layout.group_size > 1:
                error = self._detect_from_group_sums(accepted, surplus)
            if error is None and surplus != 0:
                error = self._detect_from_preview(accepted, surplus)
            if error is None:
                break
            accepted.append(error)
            if surplus is not None:
                surplus -= error.shift
        return sorted(accepted)

    def _detect_from_group_sums(
        self, accepted: list[SyncError], surplus: int | None
    ) -> SyncError | None:
        """Find a segment whose group sums are far more constant after a shift by one reading."""
        log_variation = self._compute_log_sum_variation(accepted)
        segment_by_shift = {}
        for shift in (-1, 1):
            shifted = self._compute_log_sum_variation([*accepted, SyncError(0, shift)])
            evidence = np.nan_to_num(log_variation - shifted).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
            segment_by_shift[shift] = _find_max_segment(evidence)
        best_score = max(segment.score for segment in segment_by_shift.values())
        if best_score < _CERTAIN_Z_SCORE * _LOG_RATIO_STD:
            return None

        # In pairs, a dropped and a duplicated reading give the same sums. The preview decides.
        candidates = []
        end_frames = []
        for shift, segment in segment_by_shift.items():
            if segment.score > _MIN_RELATIVE_SEGMENT_SCORE * best_score:
                candidates.append(SyncError(int(self._start_frames[segment.first]), shift))
                end_frames.append(int(self._start_frames[segment.last]))
        end_frame = min(end_frames)
        if surplus and self._is_possible_burst(surplus):
            bursts = [
                SyncError(candidate.frame, surplus)
                for candidate in candidates
                if (surplus - candidate.shift) % self._layout.frames_per_pattern == 0
            ]
            candidates = list(dict.fromkeys([*candidates, *bursts]))

        is_last_error = end_frame > _MIN_FINAL_SEGMENT_END * self._end_frame
        if is_last_error and abs(surplus or 0) <= MAX_SYNC_ERROR_COUNT:
            # The reading count then determines the shift.
            candidates = [error for error in candidates if error.shift == surplus] or candidates
        best = min(
            candidates, key=lambda error: self._score_alignment([*accepted, error], end_frame)
        )
        return self._refine_position(accepted, best, end_frame)

    def _detect_from_preview(
        self, accepted: list[SyncError], surplus: int | None
    ) -> SyncError | None:
        """Find a sync error that group sums cannot reveal, as among single readings."""
        # A slightly wrong reading count is evidence of a sync error, and determines its sign.
        is_indicated = surplus is not None and abs(surplus) <= MAX_SYNC_ERROR_COUNT
        trials = self._list_trial_errors(surplus, is_indicated=is_indicated)
        scores = [self._score_alignment([*accepted, trial]) for trial in trials]
        if not is_indicated and min(scores) > self._score_alignment(accepted):
            return None

        error = trials[np.argmin(scores)]
        for _ in range(_REFINEMENT_COUNT):
            error = self._refine_position(accepted, error, self._end_frame)
        residuals = self._compute_holdout_residuals([*accepted, error])
        null_residuals = self._compute_holdout_residuals(accepted)
        residual_std = self._previewer.estimate_residual_std(residuals)
        if not is_indicated:
            min_z_score = _CERTAIN_Z_SCORE
        elif error.shift < 0:  # Too few readings can also mean an early stop.
            min_z_score = _LIKELY_Z_SCORE
        else:
            min_z_score = -_LIKELY_Z_SCORE
        z_score = score_improvement(residuals, null_residuals, residual_std)
        return error if z_score > min_z_score else None

    def _list_trial_errors(self, surplus: int | None, *, is_indicated: bool) -> list[SyncError]:
        """List the plausible shifts at a grid of frames that is denser near the start."""
        stride = self._layout.frames_per_pattern
        shifts = [-stride, stride]
        if surplus and is_indicated:
            if surplus % stride:
                stride = 1
            shifts = [stride if surplus > 0 else -stride]
        if surplus and self._is_possible_burst(surplus) and surplus % stride == 0:
            shifts = list(dict.fromkeys([*shifts, surplus]))
        fractions = (np.arange(_TRIAL_FRAME_COUNT) / _TRIAL_FRAME_COUNT) ** 1.5
        frames = ((self._end_frame * fractions).astype(int) + stride) // stride * stride
        return [SyncError(frame, shift) for frame in frames.tolist() for shift in shifts]

    def _is_possible_burst(self, surplus: int) -> bool:
        """Return whether one sync error could account for the whole `surplus`."""
        return abs(surplus) <= max(self._end_frame // _BURST_DIVISOR, MAX_SYNC_ERROR_COUNT)

    def _refine_position(
        self, accepted: list[SyncError], error: SyncError, end_frame: int
    ) -> SyncError:
        """Move `error` to its maximum-likelihood change point, no later than `end_frame`."""
        frames_per_pattern = self._layout.frames_per_pattern
        pattern_starts = self._start_frames // frames_per_pattern * frames_per_pattern
        log_likelihoods = self._score_change_points(accepted, error, pattern_starts, end_frame)
        best = int(np.argmax(log_likelihoods))
        is_near = np.abs(np.arange(log_likelihoods.size) - best) <= _MAX_AMBIGUITY_RADIUS
        is_likely = log_likelihoods > log_likelihoods[best] - _AMBIGUOUS_LOG_LIKELIHOOD
        possible_frames = pattern_starts[is_near & is_likely]

        # It is unknown which frame of a pattern is affected, so whole patterns are discarded.
        dropped_count = max(-error.shift, 0)
        discarded_count = 0
        if dropped_count or frames_per_pattern > 2:
            pattern_count = math.ceil((dropped_count + frames_per_pattern - 1) / frames_per_pattern)
            discarded_count = pattern_count * frames_per_pattern
        return SyncError(
            frame=int(pattern_starts[best]),
            shift=error.shift,
            ambiguous_frames=(int(possible_frames[0]), int(possible_frames[-1]) + discarded_count),
        )

    def _score_change_points(
        self, accepted: list[SyncError], error: SyncError, frames: Array, end_frame: int
    ) -> Array:
        """Return the log-likelihood, up to a constant, that `error` occurs at each of `frames`."""
        layout = self._layout
        groups = self._group_readings([*accepted, error])
        predicted, residual_std = self._predict_measurements(groups, error.frame)
        sums = np.where(layout.times <= end_frame, groups.sum(axis=1), np.nan)
        expected_sums = fit_baseline(sums, layout.times) if layout.group_size > 1 else sums
        min_sum_std = 0.01 * np.median(residual_std) / layout.noise_gain
        sum_std = estimate_robust_std(sums - expected_sums) + min_sum_std
        is_in_range = self._start_frames <= end_frame

        def compute_cumulative_loss(sync_errors: list[SyncError]) -> Array:
            groups = self._group_readings(sync_errors)
            residuals = layout.combine_readings(groups) - predicted
            loss = compute_student_t_loss(residuals / residual_std)
            if layout.group_size > 1:
                sum_residuals = groups.sum(axis=1) - expected_sums
                loss = np.nan_to_num(loss) + compute_student_t_loss(sum_residuals / sum_std)
            loss = np.nan_to_num(loss, nan=1)[self._time_order] * is_in_range
            return np.append(0, np.cumsum(loss))

        unshifted_loss = compute_cumulative_loss(accepted)
        shifted_loss = compute_cumulative_loss([*accepted, SyncError(0, error.shift)])
        dropped_count = max(-error.shift, 0)
        # The total loss is that of the unshifted groups before the change point, plus that of all
        # shifted groups (a constant), minus that of the shifted groups before they resume.
        log_likelihoods = (
            shifted_loss[np.searchsorted(frames, frames + dropped_count)]
            - unshifted_loss[np.searchsorted(frames, frames)]
        )
        log_likelihoods[~is_in_range] = -np.inf
        if error.shift > 0:
            reading_std = residual_std[self._time_order] / layout.noise_gain
            log_likelihoods += self._score_duplicates(accepted, error.shift, frames, reading_std)
        return log_likelihoods

    def _predict_measurements(self, groups: Array, error_frame: int) -> tuple[Array, Array]:
        """Return out-of-fold predictions, including offset and drift, and their residual std.

        Rows near `error_frame` are excluded, so that the result does not favor that position.
        """
        layout = self._layout
        previewer = self._previewer
        y, _ = self._detrend(groups)
        radius = _MAX_AMBIGUITY_RADIUS * layout.frames_per_pattern
        is_excluded = (np.abs(layout.times - error_frame) < radius) & ~previewer.is_dc_row
        predicted = previewer.predict_out_of_fold(np.where(is_excluded, np.nan, y))
        residual_std = previewer.estimate_residual_std(y - predicted)
        offsets = layout.combine_readings(groups) - y
        valid_rows = np.flatnonzero(~np.isnan(offsets))
        predicted += np.interp(np.arange(y.size), valid_rows, offsets[valid_rows])
        return predicted, residual_std

    def _score_duplicates(
        self, accepted: list[SyncError], shift: int, frames: Array, reading_std: Array
    ) -> Array:
        """Return the log-likelihood gain at `frames` from a reading that equals its duplicate."""
        differences = np.abs(self._padded_readings - np.roll(self._padded_readings, -shift))
        indices = self._map_frames(accepted)[frames]
        min_differences = np.fmin.reduce(
            [
                differences.take(indices - lag, mode="wrap")
                for lag in range(self._layout.frames_per_pattern)
            ]
        )
        return np.nan_to_num(np.log1p(reading_std / (min_differences + 1e-3 * reading_std)))

    def _score_alignment(
        self, sync_errors: Sequence[SyncError], end_frame: float = math.inf
    ) -> float:
        """Return the total variation of the preview from the rows up to `end_frame`.

        Absent rows are imputed from a constant image, so that all alignments are comparable.
        """
        y, constant_y = self._detrend(self._group_readings(sync_errors))
        is_absent = np.isnan(y) | (self._layout.times > end_frame)
        return self._previewer.estimate_min_variation(np.where(is_absent, constant_y, y))

    def _compute_log_sum_variation(self, sync_errors: Sequence[SyncError]) -> Array:
        """Return the log difference between each group's sum and that of the next group but one."""
        sums = self._group_readings(sync_errors).sum(axis=1)[self._time_order]
        differences = np.abs(sums - np.roll(sums, -2))
        return np.log(differences + 1e-7 * np.nanmedian(np.abs(sums)) + 1e-300)

    def _compute_holdout_residuals(self, sync_errors: Sequence[SyncError]) -> Array:
        y, _ = self._detrend(self._group_readings(sync_errors))
        return y - self._previewer.predict_out_of_fold(y)

    def _map_frames(self, sync_errors: Sequence[SyncError]) -> Array:
        return map_frames_to_readings(self._layout.frame_count, self._reading_count, sync_errors)

    def _group_readings(self, sync_errors: Sequence[SyncError]) -> Array:
        return self._padded_readings[self._map_frames(sync_errors)[self._layout.frame_indices]]


def _find_max_segment(evidence: Array) -> _Segment:
    """Return the maximum subarray of the penalized `evidence`."""
    prefix_sums = np.append(0, np.cumsum(evidence - _SEGMENT_PENALTY))
    stop = int(np.argmax(prefix_sums - np.minimum.accumulate(prefix_sums)))
    start = int(np.argmin(prefix_sums[: stop + 1]))
    score = float(evidence[start:stop].sum() / np.sqrt(stop - start + 4))
    return _Segment(score=score, first=start, last=max(stop - 1, 0))
