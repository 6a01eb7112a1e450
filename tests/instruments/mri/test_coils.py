"""Sensitivity maps, coil compression and noise whitening."""

import numpy as np
import pytest

from cs_image import InputError, recover_kspace
from support.mri import (
    COMPLEX_IMAGE,
    KSPACE,
    LINE_MASK,
    MAGNITUDE,
    MAPS,
    build_coil_maps,
    compute_centered_fft,
    compute_snr_db,
    generate_complex_noise,
)


@pytest.mark.slow
@pytest.mark.parametrize(("coil_count", "min_snr_db"), [(2, 22), (6, 25), (20, 25)])
def test_estimated_maps_reproduce_the_coil_images(coil_count, min_snr_db):
    coil_images = build_coil_maps(coil_count) * COMPLEX_IMAGE
    noise = generate_complex_noise(coil_images.shape, 0.005)
    result = recover_kspace((compute_centered_fft(coil_images) + noise) * LINE_MASK)
    assert compute_snr_db(result.maps * result.image, coil_images) > min_snr_db
    assert result.status == "converged"
    assert result.estimated_psnr_db is None


def test_provided_maps_need_not_be_normalized():
    maps = 5 * build_coil_maps(6)
    result = recover_kspace(compute_centered_fft(maps * COMPLEX_IMAGE) * LINE_MASK, maps=maps)
    assert compute_snr_db(result.image, COMPLEX_IMAGE) > 30


@pytest.mark.slow
@pytest.mark.parametrize(("noise_ratio", "maps"), [(3, None), (12, MAPS)])
def test_noisy_coil_is_downweighted(noise_ratio, maps):
    white_noise = generate_complex_noise(KSPACE.shape, 0.01) * LINE_MASK
    uneven_noise = white_noise.copy()
    uneven_noise[0] *= noise_ratio

    def compute_magnitude_snr(noise):
        return compute_snr_db(np.abs(recover_kspace(KSPACE + noise, maps=maps).image), MAGNITUDE)

    assert compute_magnitude_snr(uneven_noise) > compute_magnitude_snr(white_noise) - 1


def test_maps_for_other_coil_count_are_rejected():
    with pytest.raises(InputError, match="one map"):
        recover_kspace(KSPACE, maps=MAPS[:3])


def test_scan_without_calibration_region_requires_maps():
    with pytest.raises(InputError, match="provide the maps"):
        recover_kspace(KSPACE * (np.arange(56) % 2 == 0))
