"""`recover_readings` on readings without faults."""

import numpy as np
import pytest

from cs_image import Measurements, Patterns, recover, recover_readings, score
from support.camera import (
    CROP,
    DARK,
    GAIN,
    HADAMARD_MATRIX,
    PHOTO,
    PLANNED_KINDS,
    compute_correlation,
    compute_psnr,
    get_clean_acquisition,
    get_clean_result,
    simulate_readings,
)


@pytest.mark.parametrize("gain", [1e-9, 3e7, -2.0])
def test_image_scales_with_magnitude_of_gain(gain):
    readings = simulate_readings(HADAMARD_MATRIX, CROP, gain=gain, dark=5 * gain)
    image = recover_readings(readings, "natural", (32, 32)).image
    assert np.abs(image / abs(gain) - CROP).mean() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "gaussian", "uneven", "repeated", "tall"])
def test_custom_matrix_need_not_be_orthonormal_or_zero_mean(kind):
    rng = np.random.default_rng(1)
    binary = rng.integers(0, 2, (1500 if kind == "tall" else 450, 1024))
    matrix = {
        "gaussian": rng.normal(0, 20, binary.shape),
        "uneven": binary * rng.uniform(0.5, 2, (len(binary), 1)),
        "repeated": np.vstack([binary, binary[:100]]),
    }.get(kind, binary)
    result = recover_readings(simulate_readings(matrix, CROP, noise_std=0.05), matrix)
    assert np.abs(result.image / GAIN - CROP).mean() < 0.04
    assert not result.notes


@pytest.mark.slow
def test_known_dark_reading_determines_mean_of_raster_scan():
    readings = simulate_readings(np.eye(1024), CROP, noise_std=0)
    result = recover_readings(readings, np.eye(1024), dark=DARK, noise=0)
    np.testing.assert_allclose(result.image, GAIN * CROP, atol=1e-3)


@pytest.mark.slow
def test_named_order_has_same_units_for_binary_frames_and_for_differences():
    for frames in (HADAMARD_MATRIX, HADAMARD_MATRIX > 0):
        readings = simulate_readings(frames, CROP, noise_std=0.01)
        assert compute_psnr(recover_readings(readings, "natural", (32, 32)), CROP) > 40


@pytest.mark.slow
@pytest.mark.parametrize("patterns", ["natural", HADAMARD_MATRIX], ids=["named", "matrix"])
def test_ratio_selects_mostly_coarse_patterns(patterns):
    readings = simulate_readings(HADAMARD_MATRIX, CROP)
    result = recover_readings(readings, patterns, (32, 32), ratio=0.25)
    assert result.measurement_count == 256
    assert compute_correlation(result.image, CROP) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("kind", PLANNED_KINDS)
def test_estimated_psnr_is_accurate(kind):
    reference = get_clean_acquisition(kind).reference
    result = get_clean_result(kind).fit_to_reference(reference)
    assert result.estimated_psnr_db == pytest.approx(score(reference, result.image).psnr_db, abs=2)


def test_noise_is_measured_from_pair_sums():
    assert get_clean_result("pairs").noise == pytest.approx(GAIN * 0.05, rel=0.1)


@pytest.mark.slow
def test_block_imager_is_recovered_as_an_operator():
    reference = PHOTO[:, :48]
    stack = np.random.default_rng(0).standard_normal((90, 16, 16))
    blocks = [
        reference[top : top + 16, left : left + 16]
        for top in range(0, 64, 16)
        for left in range(0, 48, 16)
    ]
    readings = [simulate_readings(stack, block, gain=1, dark=0, noise_std=0.1) for block in blocks]
    measurements = Measurements.from_operator(Patterns(stack, (64, 48)), np.concatenate(readings))
    assert np.abs(recover(measurements).image - reference).mean() < 0.03
    assert np.abs(measurements.back_projection() - reference).mean() > 0.2
