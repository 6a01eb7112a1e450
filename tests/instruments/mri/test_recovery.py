"""`recover_kspace`: the real and the multi-coil model."""

import numpy as np
import pytest

from cs_image import dot_test, recover_kspace
from cs_image.operators.coils import Coils
from support.mri import (
    COMPLEX_IMAGE,
    MAGNITUDE,
    MAPS,
    RANDOM_MASK,
    SHAPE,
    compute_centered_fft,
    compute_snr_db,
)

SIGNED_IMAGE = MAGNITUDE - 0.5 * (MAGNITUDE > 0.7) - 1.2 * np.eye(*SHAPE)


def test_coil_operator_passes_dot_test():
    assert dot_test(Coils(MAPS, RANDOM_MASK))


@pytest.mark.parametrize(
    "reference", [COMPLEX_IMAGE, MAGNITUDE, SIGNED_IMAGE], ids=["complex", "positive", "signed"]
)
def test_single_coil_recovers_phase_or_sign(reference):
    result = recover_kspace(1e-7 * compute_centered_fft(reference) * RANDOM_MASK, noise=0)
    assert result.image.dtype == np.complex64
    assert result.status == "converged"
    zero_filled_snr = compute_snr_db(1e7 * result.back_projection(), reference)
    assert compute_snr_db(1e7 * result.image, reference) > zero_filled_snr + 5


@pytest.mark.parametrize("mask", [np.ones(56, bool), np.arange(56) > 20], ids=["full", "partial"])
def test_fully_determined_real_image_converges(mask):
    result = recover_kspace(compute_centered_fft(MAGNITUDE) * mask)
    assert result.status == "converged"
    assert compute_snr_db(result.image, MAGNITUDE) > 45


def test_slices_passed_as_coils_stall_without_error_map():
    image = COMPLEX_IMAGE
    slices = np.array([image, image[::-1], image[:, ::-1], np.roll(image, 9, 0)])
    result = recover_kspace(compute_centered_fft(slices), effort="fast")
    assert result.status == "stalled"
    assert result.error_map() is None
