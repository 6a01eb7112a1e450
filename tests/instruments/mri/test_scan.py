"""The layouts of k-space that scanners and their software use."""

import numpy as np
import pytest
from skimage.data import shepp_logan_phantom

from cs_image import InputError, recover_kspace
from support.mri import (
    COMPLEX_IMAGE,
    FULL_KSPACE,
    KSPACE,
    LINE_MASK,
    PHOTO,
    RANDOM_MASK,
    compute_centered_fft,
    compute_snr_db,
)


@pytest.mark.slow
@pytest.mark.parametrize("reference", [COMPLEX_IMAGE, PHOTO], ids=["with margin", "no margin"])
@pytest.mark.parametrize("zero_frequency", ["centre", "corner"])
@pytest.mark.parametrize("origin", ["centre", "corner"])
def test_zero_frequency_and_origin_are_detected(reference, zero_frequency, origin):
    image = np.fft.ifftshift(reference) if origin == "centre" else reference
    kspace = np.fft.fft2(image, norm="ortho")
    kspace *= np.fft.ifftshift(RANDOM_MASK)
    if zero_frequency == "centre":
        kspace = np.fft.fftshift(kspace)
    result = recover_kspace(kspace, effort="fast")
    assert compute_snr_db(result.image, reference) > 19
    assert len(result.notes) == (zero_frequency == "corner") + (zero_frequency != origin)


def test_axis_without_margin_is_shifted_with_the_other_axis():
    phantom = shepp_logan_phantom()[::5, ::5]
    result = recover_kspace(np.fft.fftshift(np.fft.fft2(phantom, norm="ortho")))
    assert compute_snr_db(result.image, phantom) > 60


@pytest.mark.slow
def test_explicit_origin_overrides_detection():
    wrapped = np.fft.fftshift(COMPLEX_IMAGE)
    kspace = compute_centered_fft(wrapped) * RANDOM_MASK
    result = recover_kspace(kspace, origin="centre", effort="fast")
    assert compute_snr_db(result.image, wrapped) > 19


@pytest.mark.slow
def test_mask_undersamples_full_kspace_with_coils_last():
    expected = recover_kspace(KSPACE, effort="fast").image
    result = recover_kspace(np.moveaxis(FULL_KSPACE, 0, 2), LINE_MASK, effort="fast")
    np.testing.assert_array_equal(result.image, expected)


@pytest.mark.parametrize(
    ("kspace", "mask", "message"),
    [
        (PHOTO, None, "no phase"),
        (0 * KSPACE, None, "zero wherever"),
        (KSPACE[None].repeat(2, 0), None, "one slice"),
        (KSPACE, LINE_MASK[:50], "mask has shape"),
        (KSPACE, np.fft.ifftshift(LINE_MASK), "centered"),
    ],
)
def test_invalid_scan_is_rejected(kspace, mask, message):
    with pytest.raises(InputError, match=message):
        recover_kspace(kspace, mask)
