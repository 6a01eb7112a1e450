"""The note on readings that were matched to the wrong patterns."""

import numpy as np
import pytest

from cs_image import recover_readings
from support.camera import CROP, HADAMARD_MATRIX, simulate_readings


def collect_notes(readings, patterns):
    return " ".join(recover_readings(readings, patterns, (32, 32), solver="tv").notes)


@pytest.mark.slow
def test_wrong_pattern_order_is_reported():
    signed_readings = simulate_readings(HADAMARD_MATRIX, CROP)
    assert collect_notes(signed_readings, "natural") == ""
    assert collect_notes(signed_readings, "sequency-2d").endswith("--patterns natural")

    pair_frames = np.stack([HADAMARD_MATRIX > 0, HADAMARD_MATRIX < 0], axis=1)[:400]
    pair_readings = simulate_readings(pair_frames.reshape(800, -1), CROP)
    assert collect_notes(pair_readings, "natural") == "the readings were taken as +/- pairs"

    shuffled_readings = np.random.default_rng(0).permutation(signed_readings)
    assert "order of the patterns" in collect_notes(shuffled_readings, "natural")

    matrix = np.random.default_rng(0).integers(0, 2, (400, 1024))
    shifted_readings = np.roll(simulate_readings(matrix, CROP), 1)
    assert "order of the patterns" in collect_notes(shifted_readings, matrix)
