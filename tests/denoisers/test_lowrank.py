"""The low-rank denoiser, against a plain-NumPy implementation."""

import numpy as np
import pytest

from cs_image import sample
from cs_image.denoisers import lowrank
from cs_image.denoisers.lowrank import LowRankDenoiser
from support import reference
from support.operators import generate_plane


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patch_size", "stride", "group_size"), [(5, 4, 16), (4, 3, 8), (10, 7, 12)]
)
def test_denoiser_matches_singular_value_shrinkage(patch_size, stride, group_size):
    image = sample("camera")[100:160, 200:270] + 0.05 * generate_plane((60, 70))
    denoiser = LowRankDenoiser(patch_size, stride, group_size, search_radius=12)
    expected = reference.denoise_low_rank(
        image,
        sigma=0.02,
        patch_size=patch_size,
        stride=stride,
        group_size=group_size,
        search_radius=12,
        bucket_count=denoiser._bucket_count,
        aggregated_count=denoiser._aggregated_count,
        threshold_scale=lowrank._THRESHOLD_SCALE,
        distance_penalty=lowrank._DISTANCE_PENALTY,
    )
    errors = np.abs(denoiser(image, 0.02) - expected)
    assert np.median(errors) < 1e-5
    # Nearly tied matches may rank differently, since the kernel's distances have 11 mantissa bits.
    assert errors.max() < 0.01


def test_flat_regions_are_denoised():
    image = 0.5 + np.random.default_rng(0).normal(0, 0.002, (64, 128)).astype(np.float32)
    assert np.std(LowRankDenoiser()(image, 0.02)) < 0.3 * np.std(image)


def denoise_guided(stack, guide):
    denoiser = LowRankDenoiser(patch_size=4, stride=4, group_size=24, aggregated_fraction=1)
    return denoiser.denoise_guided(stack, 0.05, guide)


def test_guide_preserves_faint_texture_that_it_shares():
    guide = np.random.default_rng(0).standard_normal((64, 70), np.float32)
    stack = np.array([0.05 * guide, -0.03 * guide])
    guided_error = np.linalg.norm(denoise_guided(stack, guide) - stack)
    unguided_error = np.linalg.norm(denoise_guided(stack, np.zeros_like(guide)) - stack)
    assert guided_error < 0.6 * unguided_error


def test_guide_adds_no_texture_to_constant_planes():
    guide = np.random.default_rng(0).standard_normal((64, 70), np.float32)
    constant = np.full((2, *guide.shape), 0.25, np.float32)
    np.testing.assert_allclose(denoise_guided(constant, guide), constant, atol=1e-6)
