"""The padding and the contract that all denoisers share."""

import numpy as np
import pytest

from cs_image import Wavelet, sample
from cs_image.denoisers.base import pad_symmetric
from cs_image.denoisers.lowrank import LowRankDenoiser
from cs_image.denoisers.meridian import LocalMeridian, SparseMeridian
from cs_image.denoisers.tv import TotalVariationProx
from support.operators import KERNEL_SHAPES, generate_plane


@pytest.mark.parametrize("shape", KERNEL_SHAPES)
def test_symmetric_padding_matches_numpy(shape):
    plane = generate_plane(shape)
    expected = np.pad(plane, ((5, 20), (19, 3)), "symmetric")
    np.testing.assert_array_equal(pad_symmetric(plane, 5, 19, expected.shape), expected)


@pytest.mark.parametrize(
    ("create_denoiser", "sigma"),
    [
        (LowRankDenoiser, 0.05),
        (LocalMeridian, 0.03),
        (lambda: SparseMeridian(Wavelet("db8", (128, 128))), 0.03),
        (TotalVariationProx, 0.03),
    ],
)
def test_denoiser_reduces_error_and_preserves_input(create_denoiser, sigma):
    reference = sample("camera")[100:228, 200:328]
    noisy = reference + np.random.default_rng(0).normal(0, 0.05, (128, 128)).astype(np.float32)
    original = noisy.copy()
    denoised = create_denoiser()(noisy, sigma)
    assert np.mean((denoised - reference) ** 2) < 0.7 * 0.05**2
    np.testing.assert_array_equal(noisy, original)
