"""Clean, incomplete and invalid acquisitions."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from cs_image import InputError, PatternSet, recover_readings
from support.camera import (
    ALL_KINDS,
    DARK,
    GAIN,
    compute_psnr,
    copy_clean_readings,
    get_clean_acquisition,
    get_clean_result,
    recover_faulty_readings,
    simulate_readings,
)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_clean_readings_are_not_altered_and_keep_their_units(kind):
    patterns, readings, reference = get_clean_acquisition(kind)
    result = get_clean_result(kind)
    assert not result.notes
    assert not result.rejected
    assert compute_psnr(result, reference) > 27
    assert result.image.mean() == pytest.approx(GAIN * reference.mean(), rel=0.02)
    unrepaired_psnr = compute_psnr(recover_readings(readings, patterns, repair=False), reference)
    assert compute_psnr(result, reference) == pytest.approx(unrepaired_psnr, abs=0.05)


def test_fault_report_is_immutable():
    with pytest.raises(FrozenInstanceError):
        get_clean_result("pairs").fault_report.drift = 1


def test_raster_scan_is_not_repaired_for_drift_or_outliers():
    ramp = np.add.outer(np.linspace(0.2, 0.6, 16), np.zeros(16))
    reference = ramp + 0.4 * np.eye(16)[::-1]
    readings = simulate_readings(np.eye(256), reference, noise_std=0)
    result = recover_readings(readings, np.eye(256), dark=DARK, noise=0)
    np.testing.assert_allclose(result.image, GAIN * reference, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_incomplete_acquisition_is_recovered(kind):
    readings = copy_clean_readings(kind)
    result = recover_faulty_readings(kind, readings[: readings.size // 2 + 1], max_loss_db=8)
    assert any("of its" in note for note in result.notes)
    assert not any("--" in note or "lost" in note for note in result.notes)
    # Only the Fourier patterns are in progressive order, and so already cover fine detail.
    assert (result.estimated_psnr_db is None) == (kind in ("pairs", "singles", "masks"))


@pytest.mark.parametrize("kind", ["pairs", "4 steps"])
@pytest.mark.parametrize(("mean", "std"), [(0, 0), (DARK, 1)], ids=["zero buffer", "lamp off"])
def test_dark_tail_is_equivalent_to_early_stop(kind, mean, std):
    patterns, readings, reference = get_clean_acquisition(kind)
    stopped_result = recover_readings(readings[:1600], patterns)
    tail = np.random.default_rng(0).normal(mean, std, readings.size - 1600)
    result = recover_readings(np.append(readings[:1600], tail), patterns)
    assert result.rejected == list(range(1600, readings.size))
    assert compute_psnr(result, reference) > compute_psnr(stopped_result, reference) - 0.5


@pytest.mark.parametrize("kind", ["pairs", "singles"])
def test_stuck_readings_are_rejected(kind):
    readings = copy_clean_readings(kind)
    readings[750:780] = readings[750]
    result = recover_faulty_readings(kind, readings, max_loss_db=0.7)
    assert result.rejected == list(range(750, 780))


def test_error_for_surplus_readings_names_the_first():
    patterns, readings, _ = get_clean_acquisition("pairs")
    with pytest.raises(InputError, match="reading 2049 on"):
        recover_readings(np.append(readings, 5), patterns, repair=False)


def test_readings_without_information_raise_input_error():
    patterns = PatternSet.plan((16, 16))
    with pytest.raises(InputError, match="all equal"):
        recover_readings(np.ones(128), patterns)
    incomplete_pairs = np.where(np.arange(128) % 2, np.nan, np.arange(128) % 7)
    with pytest.raises(InputError, match="too few"):
        recover_readings(incomplete_pairs, patterns)
