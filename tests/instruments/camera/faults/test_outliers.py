"""Outliers and clipped readings, and valid readings that resemble them."""

import numpy as np
import pytest

from cs_image import recover_readings
from support.camera import (
    ALL_KINDS,
    CROP,
    DARK,
    GAIN,
    compute_psnr,
    copy_clean_readings,
    recover_faulty_readings,
    simulate_acquisition,
)

ROWS, COLUMNS = np.indices((32, 32))
STRUCTURED_IMAGES = {
    "point": 1.0 * ((ROWS == 5) & (COLUMNS == 9)),
    "corner spot": 1.0 * ((ROWS < 2) & (COLUMNS < 2)),
    "disk": 1.0 * (np.hypot(ROWS - 16, COLUMNS - 16) < 6),
    "checkerboard": (ROWS // 8 + COLUMNS // 8) % 2.0,
    "shaded checkerboard": (ROWS // 4 + COLUMNS // 4) % 2 * (0.4 + COLUMNS / 60),
    "bars": 0.1 + 0.8 * (COLUMNS // 3 % 2),
    "periodic occlusion": CROP * (COLUMNS % 8 > 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_outliers_and_invalid_readings_are_rejected(kind):
    faulty_indices = [40, 131, 222, 299, 390]
    readings = copy_clean_readings(kind)
    readings[faulty_indices] = [0, 1.3 * readings[131], np.nan, -9.9e37, 3e6]
    assert recover_faulty_readings(kind, readings, max_loss_db=0.7).rejected == faulty_indices


@pytest.mark.parametrize("kind", ["pairs", "4 steps"])
def test_readings_of_blocked_beam_are_rejected(kind):
    readings = copy_clean_readings(kind)
    readings[1200:1224] = DARK
    result = recover_faulty_readings(kind, readings, max_loss_db=0.7)
    assert result.rejected == list(range(1200, 1224))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pairs", "3 steps", "masks"])
def test_clipped_readings_are_rejected(kind):
    readings = copy_clean_readings(kind)
    full_scale = np.sort(readings)[-9]
    result = recover_faulty_readings(kind, np.minimum(readings, full_scale), max_loss_db=0.7)
    assert "clipped" in result.notes[0]
    assert len(result.rejected) >= 5


@pytest.mark.parametrize("kind", ["pairs", "singles"])
@pytest.mark.parametrize("noise_std", [0, 0.03])
@pytest.mark.parametrize("name", STRUCTURED_IMAGES)
def test_structured_image_causes_no_false_positives(kind, noise_std, name):
    patterns, readings, _ = simulate_acquisition(kind, STRUCTURED_IMAGES[name], noise_std)
    result = recover_readings(readings, patterns, solver="tv", noise=GAIN * noise_std)
    assert not result.rejected
    assert result.drift < 0.002


def test_quantization_causes_no_false_positives():
    patterns, readings, _ = simulate_acquisition("4 steps", CROP, noise_std=0.2)
    assert not recover_readings(np.rint(readings / GAIN), patterns).rejected


def test_outlier_in_one_channel_does_not_degrade_the_others():
    color_image = np.dstack([CROP, CROP.T, 1 - CROP])
    patterns, readings, _ = simulate_acquisition("pairs", color_image)
    clean_psnr = compute_psnr(recover_readings(readings, patterns), color_image)
    readings[77, 1] = 0
    readings[300, 2] = np.nan
    result = recover_readings(readings, patterns)
    assert result.rejected == [77, 300]
    assert compute_psnr(result, color_image) > clean_psnr - 0.3
