"""Adaptive acquisition of `Measurements`, from a camera whose patterns depend on its readings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.adaptive.rounds import ReadRound, Round
from cs_image.adaptive.selection import Selection, select_block_size, select_measurements
from cs_image.adaptive.validation import check_linearity, validate_readings
from cs_image.catalog import ADAPTIVE, Default
from cs_image.errors import check_choice, check_number
from cs_image.operators.adaptive import LappedCoefficients
from cs_image.operators.base import PictureOperator
from cs_image.operators.factory import compute_measurement_count
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.spec import Spec
from cs_image.transforms.lapped import LappedTransform

# The linearity check costs one reading, which a smaller budget cannot spare.
_MIN_CHECKED_BUDGET = 50


def measure_adaptively(
    read: Callable[[Round], ArrayLike],
    shape: tuple[int, ...],
    ratio: float = Default.ratio,
    *,
    seed: int = 0,
    color: str = Default.color,
    noise: float | None = None,
    white: float | None = None,
) -> Measurements:
    """Acquire measurements in rounds, selecting each round from the readings before it.

    Only `read` has access to the scene.

    Parameters
    ----------
    read : callable
        Receives a `Round` of patterns, and returns one reading for each, in order. The readings may
        have any gain, if it is the same for all.
    shape : tuple of int
        (H, W), or (H, W, C) for a camera that can weight the channels of each pattern.
    ratio : float, default 0.25
        The total number of readings per pixel and channel.
    seed : int, default 0
        The seed of the random mixtures.
    color : {"ycc", "rgb"}, default "ycc"
        For three channels: "ycc" displays patterns of luma and chroma, and "rgb" patterns of one
        channel each.
    noise : float, optional
        The standard deviation of a reading. By default, `recover` estimates it.
    white : float, optional
        The gain: the reading of a single-pixel pattern where the scene is white. The image then
        lies in 0..1. By default, it has the units of the readings.

    Returns
    -------
    Measurements
        The readings and their operators, for `recover` or `Measurements.save`.

    Raises
    ------
    InputError
        If `read` does not return one finite real number for each pattern, or its readings are not
        linear in the patterns.

    Examples
    --------
    >>> import cs_image
    >>> scene = cs_image.sample("camera")[::16, ::16]
    >>> def read(patterns):
    ...     return [(pattern * scene).sum() for pattern in patterns]
    >>> measurements = cs_image.measure_adaptively(read, scene.shape, ratio=0.25)
    >>> measurements.count, cs_image.recover(measurements).image.shape
    (256, (32, 32))
    """
    shape = tuple(np.ravel(shape)[:4].tolist())  # Four entries suffice to report a bad shape.
    check_image_size(shape)
    check_number("noise", noise)
    check_number("white", white, positive=True)
    check_choice("color", color, ("ycc", "rgb"))
    spec = _create_spec(shape, color=color, seed=seed, noise_std=noise, gain=white)
    budget = compute_measurement_count(ratio, math.prod(shape))
    use_linearity_check = _MIN_CHECKED_BUDGET <= budget < math.prod(shape)
    if use_linearity_check:
        budget -= 1
    check_readings: list[Array] = []

    def read_normalized(patterns: Round) -> Array:
        return validate_readings(read(patterns), len(patterns)) / np.float32(white or 1)

    def read_and_check(patterns: Round) -> Array:
        readings = read_normalized(patterns)
        is_coefficient_round = isinstance(patterns.operators[0], LappedCoefficients)
        if use_linearity_check and is_coefficient_round and not check_readings:
            noise_std = spec.noise or 0
            check_readings.append(check_linearity(read_normalized, patterns, readings, noise_std))
        return readings

    measurements = acquire_in_rounds(read_and_check, spec, budget)
    return replace(measurements, probes=np.concatenate([measurements.probes, *check_readings]))


def _create_spec(
    shape: tuple[int, ...], *, color: str, seed: int, noise_std: float | None, gain: float | None
) -> Spec:
    """Describe an acquisition whose counts are still zero. A known `gain` scales it to 0..1."""
    channel_count = math.prod(shape[2:])
    if channel_count == 1:
        color = "gray"
    elif channel_count != 3:
        color = "rgb"
    if noise_std:
        noise_std = noise_std / (gain or 1)
    return Spec(
        shape=shape,
        color=color,
        counts=(0,) * channel_count,
        operator=ADAPTIVE,
        seed=seed,
        noise=noise_std,
        min_value=None if gain is None else 0.0,
        max_value=None if gain is None else 1.0,
        depth="float" if gain is None else 16,
    )


def acquire_in_rounds(read: ReadRound, spec: Spec, budget: int) -> Measurements:
    """Acquire `budget` readings of the image that `spec` describes, and set its counts."""
    has_chroma = spec.color == "ycc"
    ratio = budget / (spec.pixel_count * spec.plane_count)
    basis = LappedTransform(spec.shape[:2], select_block_size(ratio, has_chroma=has_chroma))

    def acquire_planes(plane_indices: range, count: int) -> Selection:
        def read_planes(operators: Sequence[PictureOperator]) -> list[Array]:
            patterns = Round(
                dict(zip(plane_indices, operators, strict=True)),
                shape=spec.shape,
                color=spec.color,
                plane_count=spec.plane_count,
            )
            readings = read(patterns) if patterns else np.empty(0, np.float32)
            return patterns.split_readings(readings)

        seeds = range(spec.seed + plane_indices.start, spec.seed + plane_indices.stop)
        return select_measurements(
            read_planes, basis, seeds, count, has_chroma=has_chroma, is_sparse=spec.is_sparse
        )

    # For exact recovery, each sparse plane needs its own count, however small its amplitude.
    if spec.is_sparse and all(spec.counts):
        selections = [
            acquire_planes(range(index, index + 1), count)
            for index, count in enumerate(spec.counts)
        ]
    else:
        selections = [acquire_planes(range(spec.plane_count), budget)]
    operators = tuple(op for selection in selections for op in selection.operators)
    return Measurements(
        values=np.concatenate([y for selection in selections for y in selection.values]),
        spec=replace(spec, counts=tuple(op.count for op in operators)),
        prebuilt_operators=operators,
        probes=np.concatenate([selection.probes for selection in selections]),
    )
