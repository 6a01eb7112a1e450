"""Validation of the readings that a user's camera returns."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, compute_rms
from cs_image.adaptive.rounds import ReadRound, Round
from cs_image.errors import InputError
from cs_image.operators.dense import Patterns

# The relative error that the linearity check tolerates, which allows for a drifting light source.
_LINEARITY_TOLERANCE = 0.2


def validate_readings(returned: ArrayLike | Iterator[float] | None, pattern_count: int) -> Array:
    """Return what the user's `read` function `returned` as finite, flat float32 readings."""
    readings = np.asarray(list(returned) if isinstance(returned, Iterator) else returned)
    if readings.size != pattern_count or readings.dtype.kind not in "uif":
        actual = "None" if returned is None else f"{readings.size:,} {readings.dtype} values"
        raise InputError(
            f"read returned {actual} for {pattern_count:,} patterns;"
            " return one real number for each"
        )
    with np.errstate(over="ignore"):
        readings = readings.astype(np.float32).reshape(-1)
    invalid_indices = np.flatnonzero(~np.isfinite(readings))
    if invalid_indices.size:
        raise InputError(
            f"read returned NaN or infinity for pattern {invalid_indices[0]} of a round;"
            " repeat a failed reading before returning"
        )
    return readings


def check_linearity(read: ReadRound, patterns: Round, readings: Array, noise_std: float) -> Array:
    """Read one more pattern whose reading follows from `readings`, and raise unless it matches.

    Any readings of independent patterns are consistent with some image, so only a dependent pattern
    can reveal a fault. It is -Aᵀy / |y| for the plane with the most energy, and must read -|y|.
    Return that reading, as an array of size 1.
    """
    plane_readings = patterns.split_readings(readings)
    plane_index = int(np.argmax([np.square(y, dtype=float).sum() for y in plane_readings]))
    y = plane_readings[plane_index]
    norm = compute_rms(y) * math.sqrt(y.size)
    if norm:
        weights = -y / np.float32(norm)
    else:  # Any pattern of this round must read zero.
        weights = np.zeros_like(y)
        weights[0] = 1
    pattern = patterns.operators[plane_index].adjoint(weights)
    check_readings = read(patterns.replace_operators({plane_index: Patterns(pattern[None])}))
    (actual,) = check_readings

    # Noise biases |y| by about n σ² / |y|, but does not bias the new reading. 4 σ covers the rest.
    noise_margin = (y.size / (norm or 1) * noise_std + 4) * noise_std
    if abs(actual + norm) > _LINEARITY_TOLERANCE * norm + 2 * noise_margin:
        raise InputError(
            f"the readings contradict each other: a check pattern read {actual:.3g}, but they"
            f" predict {-norm:.3g}; verify their order, their sign and their linearity, or give"
            " noise if they are very noisy"
        )
    return check_readings
