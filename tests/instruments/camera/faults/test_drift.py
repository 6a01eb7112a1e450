"""Drift of the lamp and of stray light."""

import numpy as np
import pytest

from support.camera import ALL_KINDS, DARK, copy_clean_readings, recover_faulty_readings


def apply_lamp_gains(readings, gains):
    return DARK + (readings - DARK) * gains


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize(
    "profile", [lambda t: t, lambda t: 4 * t * (t - 1)], ids=["linear", "quadratic"]
)
def test_lamp_drift_is_measured_and_removed(kind, profile):
    readings = copy_clean_readings(kind)
    gains = 1 + 0.05 * profile(np.linspace(0, 1, readings.size))
    result = recover_faulty_readings(kind, apply_lamp_gains(readings, gains), max_loss_db=0.6)
    assert result.drift == pytest.approx(0.05, abs=0.012)


def test_stray_light_drift_is_not_attributed_to_the_lamp():
    readings = copy_clean_readings("pairs")
    readings += np.linspace(0, 0.6, readings.size) * np.median(readings)
    result = recover_faulty_readings("pairs", readings, max_loss_db=0.1)
    assert not result.drift
    assert "stray light" in result.notes[0]


def test_step_in_lamp_brightness_is_not_treated_as_outliers():
    readings = copy_clean_readings("pairs")
    gains = 1 + 0.05 * (np.arange(readings.size) >= 700)
    result = recover_faulty_readings("pairs", apply_lamp_gains(readings, gains), max_loss_db=0.2)
    assert len(result.rejected) < 3
