"""Match a camera's readings to its patterns, and infer what the caller left unspecified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.errors import InputError
from cs_image.files.readings import Readings
from cs_image.instruments.camera.bases import HadamardSequence
from cs_image.instruments.camera.config import CameraConfig
from cs_image.instruments.camera.faults.alignment import MAX_SYNC_ERROR_COUNT
from cs_image.instruments.camera.layout import FrameLayout
from cs_image.instruments.camera.patterns import PatternSet
from cs_image.operators.dense import Patterns
from cs_image.operators.fourier import FourierParts
from cs_image.operators.hadamard import Hadamard

type CameraOperator = Hadamard | FourierParts | Patterns
type PatternSource = PatternSet | Path | Patterns | str | ArrayLike
"""The `patterns` argument of `recover_readings`."""

MIN_OVERLOAD = 1e30  # Meters report an overload as 9.9E37 or a similar value.
_MIN_PAIR_COUNT = 16  # With fewer, equal sums are no evidence of pairs.
_MAX_PAIR_SUM_VARIATION = 0.4  # Median change of the pair sums / median difference within a pair.


@dataclass(frozen=True)
class Acquisition:
    """A camera's readings, with the patterns that they were taken with.

    Attributes
    ----------
    op
        The measurement operator. Complex patterns remain an array of shape (count, H, W).
    layout
        The map from readings to the measurements of `op`.
    readings
        The raw readings.
    expected_reading_count
        The number of readings of the complete acquisition, if the patterns determine it.
    is_transposed
        Whether `op` acts on the transposed image.
    is_from_pattern_set
        Whether a `PatternSet` specified the order and pairing, which are then not questioned.
    """

    op: CameraOperator | Array
    layout: FrameLayout
    readings: Readings
    expected_reading_count: int | None
    is_transposed: bool = False
    is_from_pattern_set: bool = False

    @property
    def requires_complex_image(self) -> bool:
        """Whether the readings are complex although the patterns are real."""
        return np.iscomplexobj(self.readings.values) and not isinstance(self.op, np.ndarray)

    @property
    def reading_count(self) -> int:
        """The number of readings, including invalid ones."""
        return len(self.readings.values)

    @property
    def surplus(self) -> int | None:
        """`reading_count` minus `expected_reading_count`, if the latter is known."""
        if self.expected_reading_count is None:
            return None
        return self.reading_count - self.expected_reading_count

    @property
    def notes(self) -> list[str]:
        """Messages on how the readings were interpreted."""
        notes = list(self.readings.notes)
        if self.layout.group_size == 2 and not self.is_from_pattern_set:
            notes.append("the readings were taken as +/- pairs")
        return notes


@dataclass(frozen=True)
class MeasurementTable:
    """The measurements that an acquisition's readings combine to, as the solver receives them.

    Attributes
    ----------
    values
        Shape (measurements, channels), with NaN in each excluded row.
    reading_noise_std
        The noise of one reading, if the scatter of the group means reveals it.
    drift_modes
        Curves that may remain in `values`, with amplitudes that only the image can determine.
    """

    values: Array
    reading_noise_std: float | None = None
    drift_modes: Sequence[Array] = ()


def list_expected_reading_counts(patterns: PatternSource) -> list[int]:
    """List the numbers of readings that are consistent with `patterns`; none for a named order."""
    if isinstance(patterns, PatternSet):
        if patterns.frames_each == 2:  # Two columns may hold the + and - readings.
            return [patterns.frame_count, patterns.count]
        return [patterns.frame_count]
    if isinstance(patterns, Path | str):
        return []
    if isinstance(patterns, Patterns):
        pattern_counts = [patterns.count]
    else:
        shape = np.squeeze(patterns).shape
        pattern_counts = [shape[0], shape[-1]] if len(shape) > 1 else list(shape)
    return [count * group_size for count in pattern_counts for group_size in (1, 2)]


def match_readings(
    readings: ArrayLike | Readings, patterns: PatternSource, config: CameraConfig
) -> Acquisition:
    """Validate `readings` against `patterns`, and build the operator and the frame layout."""
    if isinstance(patterns, Path):
        patterns = PatternSet.load(patterns)
    readings = Readings.from_array(readings, list_expected_reading_counts(patterns))
    if config.pairs and _has_pairs_in_columns(readings.values, patterns):
        readings = _interleave_columns(readings)
    if config.size is not None:
        check_image_size(config.size)

    if isinstance(patterns, PatternSet):
        _check_geometry_options(patterns.shape, config)
        acquisition = _match_pattern_set(readings, patterns, config.pairs)
    elif isinstance(patterns, Patterns):
        _check_geometry_options(patterns.shape, config)
        acquisition = _match_custom_patterns(readings, patterns, config.pairs)
    elif isinstance(patterns, str):
        acquisition = _match_hadamard_order(readings, patterns, config)
    elif np.squeeze(patterns).ndim == 1:
        acquisition = _match_hadamard_order(readings, np.ravel(patterns), config)
    else:
        acquisition = _match_pattern_array(readings, np.asarray(patterns), config)

    if (acquisition.surplus or 0) > MAX_SYNC_ERROR_COUNT:
        raise InputError(
            f"there are {acquisition.reading_count} readings, but the patterns have"
            f" {acquisition.expected_reading_count} frames; check that both are from the same run"
        )
    return replace(acquisition, is_transposed=config.column_major)


def _check_geometry_options(shape: tuple[int, ...], config: CameraConfig) -> None:
    if config.column_major or config.size not in (None, shape):
        raise InputError(
            f"the patterns define their own size {shape} and layout, got size={config.size} and"
            f" column_major={config.column_major}; omit both options"
        )


def _match_pattern_set(readings: Readings, patterns: PatternSet, pairs: bool | None) -> Acquisition:
    if pairs is not None and pairs != (patterns.frames_each == 2):
        raise InputError(
            f"pairs={pairs} contradicts the patterns, whose frame count per pattern is"
            f" {patterns.frames_each}; omit that option"
        )
    sequence = patterns.waves
    displayed_count = max(len(readings.values) // patterns.frames_each, 1)
    if patterns.is_progressive and displayed_count < patterns.count - MAX_SYNC_ERROR_COUNT:
        sequence = replace(patterns, count=displayed_count).waves
    return Acquisition(
        op=sequence.operator,
        layout=sequence.layout,
        readings=readings,
        expected_reading_count=patterns.frame_count,
        is_from_pattern_set=True,
    )


def _match_pattern_array(readings: Readings, array: Array, config: CameraConfig) -> Acquisition:
    stack = _build_pattern_stack(array, len(readings.values), config)
    if not stack.imag.any():
        return _match_custom_patterns(readings, Patterns(stack.real), config.pairs)
    if not np.iscomplexobj(readings.values):
        raise InputError(
            "the patterns are complex but the readings are real; provide both parts of the readings"
        )
    return _match_custom_patterns(readings, stack, config.pairs)


def _match_custom_patterns(
    readings: Readings, op: Patterns | Array, pairs: bool | None
) -> Acquisition:
    pattern_count = len(op) if isinstance(op, np.ndarray) else op.count
    if pairs is None:
        pairs = _infer_pairs(readings.values, pattern_count)
    layout = FrameLayout.from_display_order(np.arange(pattern_count), pairs=pairs)
    return Acquisition(
        op=op,
        layout=layout,
        readings=readings,
        expected_reading_count=pattern_count * layout.frames_per_pattern,
    )


def _match_hadamard_order(
    readings: Readings, order: str | Array, config: CameraConfig
) -> Acquisition:
    """Match a named order, whose pattern count follows from the readings, or a list of indices."""
    if config.size is None:
        raise InputError("a pattern order does not define the image size; provide --size, as 32x32")
    height, width = config.size
    values = readings.values
    is_named = isinstance(order, str)
    pairs = config.pairs
    if pairs is None:
        pairs = _has_constant_pair_sums(values) if is_named else _infer_pairs(values, len(order))
    pattern_count = math.ceil(len(values) / (2 if pairs else 1)) if is_named else len(order)
    pixel_count = height * width
    if pattern_count > pixel_count + MAX_SYNC_ERROR_COUNT:
        raise InputError(
            f"there are {len(values)} readings, but size {width}x{height} has only {pixel_count}"
            " patterns; check --size, or provide --pairs if + and - alternate"
        )
    sequence = HadamardSequence(
        shape=(width, height) if config.column_major else (height, width),
        count=min(pattern_count, pixel_count),
        order=order,
        seed=config.seed,
        pairs=pairs,
    )
    layout = sequence.layout
    if not pairs and not _is_from_binary_frames(values, config.dark):
        layout = replace(layout, weights=layout.weights / 2, is_half_lit=False)
    is_count_known = not is_named or pattern_count >= pixel_count
    return Acquisition(
        op=sequence.operator,
        layout=layout,
        readings=readings,
        expected_reading_count=layout.frame_count if is_count_known else None,
    )


def _has_pairs_in_columns(values: Array, patterns: PatternSource) -> bool:
    """Return whether paired readings have + and - in two columns, rather than two channels."""
    if values.shape[1] != 2:
        return False
    if isinstance(patterns, str):
        return True
    expected_counts = list_expected_reading_counts(patterns)
    if len(values) in expected_counts:
        return 2 * len(values) in expected_counts
    return _has_constant_pair_sums(values.reshape(-1, 1))


def _interleave_columns(readings: Readings) -> Readings:
    line_numbers = tuple(np.repeat(readings.line_numbers, 2).tolist())
    return replace(readings, values=readings.values.reshape(-1, 1), line_numbers=line_numbers)


def _infer_pairs(values: Array, pattern_count: int) -> bool:
    """Return whether the readings are +/- pairs, from their number or else from their sums."""
    reading_count = len(values)
    is_one_per_pattern = abs(reading_count - pattern_count) <= MAX_SYNC_ERROR_COUNT
    if is_one_per_pattern and reading_count != 2 * pattern_count:
        return False
    return reading_count > pattern_count or _has_constant_pair_sums(values)


def _has_constant_pair_sums(values: Array) -> bool:
    """Return whether consecutive pairs of readings all sum to the same total light."""
    signal = values.real.mean(axis=1)
    # A dropped reading misaligns all later pairs, so the first quarter is also tested alone.
    for pair_count in (len(signal) // 2, len(signal) // 8):
        positive = signal[0 : 2 * pair_count : 2]
        negative = signal[1 : 2 * pair_count : 2]
        sums = positive + negative
        is_valid = ~np.isnan(sums)
        if np.count_nonzero(is_valid) < _MIN_PAIR_COUNT:
            return False
        # Differences of consecutive sums are insensitive to drift.
        sum_variation = np.median(np.abs(np.diff(sums[is_valid])))
        amplitude = np.median(np.abs(positive - negative)[is_valid])
        if sum_variation < _MAX_PAIR_SUM_VARIATION * amplitude:
            return True
    return False


def _is_from_binary_frames(values: Array, dark: float | None) -> bool:
    """Return whether single readings are of 0/1 frames, rather than subtracted pairs for ±1.

    With 0/1 frames the baseline is half of the total light above `dark`, and no reading deviates
    from the baseline by more than that.
    """
    signal = values.real.mean(axis=1) - (dark or 0)
    valid = signal[~np.isnan(signal)]
    baseline = np.median(valid) if valid.size else 0
    coarsest = signal[:4]
    deviations = np.nan_to_num(np.where(np.abs(coarsest) < MIN_OVERLOAD, coarsest - baseline, 0))
    return bool(abs(baseline) > np.abs(deviations).max() / 2)


def _build_pattern_stack(array: Array, reading_count: int, config: CameraConfig) -> Array:
    """Convert a matrix or a stack, with patterns on its first or last axis, to (count, h, w)."""
    if array.ndim not in (2, 3):
        raise InputError(f"patterns has shape {array.shape}; provide a matrix or a 3-D stack")
    shape = config.size

    def score_orientation(candidate: Array) -> tuple[bool, bool]:
        matches_size = shape is None or math.prod(shape) == candidate[0].size
        count_error = min(abs(reading_count - k * len(candidate)) for k in (1, 2))
        return matches_size, count_error <= MAX_SYNC_ERROR_COUNT

    stack = max(array, np.moveaxis(array, -1, 0), key=score_orientation)
    if shape and stack.shape[1:] not in (shape, (math.prod(shape),)):
        raise InputError(
            f"patterns has shape {array.shape}, which does not match size"
            f" {shape[1]}x{shape[0]}; provide --size as WIDTHxHEIGHT"
        )
    if stack.ndim == 3:
        return stack.swapaxes(1, 2) if config.column_major else stack
    height, width = shape or _infer_square_shape(stack.shape[1])
    if config.column_major:
        return stack.reshape(-1, width, height)
    return stack.reshape(-1, height, width)


def _infer_square_shape(pixel_count: int) -> tuple[int, int]:
    size = math.isqrt(pixel_count)
    if size * size != pixel_count:
        raise InputError(f"patterns of {pixel_count} pixels are not square; provide --size")
    return size, size
