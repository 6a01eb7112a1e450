"""The quality and the stopping behaviour of the plug-and-play solvers."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_tv_chambolle

from cs_image import InputError, reconstruct, sample

CAMERA = sample("camera")[::2, ::2]
CROP = sample("camera")[100:164, 200:264]
BLURRED_UINT8 = np.rint(255 * gaussian_filter(sample("camera")[::4, ::4], 3)).astype(np.uint8)


@pytest.mark.slow
def test_psnr_increases_with_effort():
    fast, normal, high = (reconstruct(CAMERA, effort=e).psnr_db for e in ("fast", "normal", "high"))
    assert fast < normal < high


def test_mbcs_exceeds_l1_by_published_margin():
    mbcs = reconstruct(CAMERA, 0.25, "mbcs", operator="uniform")
    fista = reconstruct(CAMERA, 0.25, "fista", operator="uniform")
    assert fista.status == "converged"
    assert mbcs.rsnr_db > fista.rsnr_db + 4.1


@pytest.mark.slow
def test_lowrank_iterates_on_synthetic_images_while_error_decreases():
    rng = np.random.default_rng(0)
    stars = np.zeros((256, 256))
    stars.flat[rng.choice(stars.size, 600, replace=False)] = rng.uniform(0.2, 1, 600)
    assert reconstruct(stars).psnr_db > 87
    assert reconstruct(np.indices((256, 256)).sum(axis=0) % 2.0).psnr_db > 60
    assert reconstruct(0.25 + np.indices((256, 128)).sum(axis=0) % 2 * 0.4).psnr_db > 100


@pytest.mark.parametrize("background", [0, 0.2])
def test_mbcs_recovers_point_sources(background):
    stars = background + 0.8 * (np.random.default_rng(3).random((128, 128)) < 0.02)
    result = reconstruct(stars, solver="mbcs")
    assert result.status == "converged"
    assert result.psnr_db > 80


@pytest.mark.slow
@pytest.mark.parametrize(("size", "stripe_width"), [(64, 8), (128, 32), (200, 13)])
def test_mbcs_recovers_wide_stripes_of_equal_luma(size, stripe_width):
    is_red = np.arange(size)[:, None] // stripe_width % 2 == 0
    stripes = np.tile(np.where(is_red, [0.8, 0.2, 0.2], [0.2, 0.8, 0.2]), (size, 1, 1))
    assert reconstruct(stripes, solver="mbcs").psnr_db > 40


def test_psnr_increases_with_ratio_of_noisy_measurements():
    image = sample("camera")[::4, ::4]
    low, high = (reconstruct(image, ratio, noise=0.06).psnr_db for ratio in (0.5, 0.9))
    assert high > low + 0.3


@pytest.mark.parametrize("solver", ["lowrank", "mbcs"])
def test_iterations_stop_below_quantization_step(solver):
    from_integers = reconstruct(BLURRED_UINT8, 0.9, solver)
    from_floats = reconstruct(BLURRED_UINT8 / np.float32(255), 0.9, solver)
    assert from_integers.iterations < from_floats.iterations
    np.testing.assert_array_equal(np.rint(255 * from_integers.image), BLURRED_UINT8)


def test_sparsified_uint8_image_is_recovered_exactly():
    assert reconstruct(BLURRED_UINT8, "auto", keep=0.03).psnr_db > 100


def test_custom_denoiser_receives_image_units_and_is_validated():
    maxima, sigmas = [], []

    def denoise(image, sigma):
        maxima.append(image.max())
        sigmas.append(sigma)
        return denoise_tv_chambolle(image.astype(float), weight=sigma)

    result = reconstruct(CROP * 255, prior=denoise)
    assert result.mse < np.mean((result.back_projection() - CROP * 255) ** 2)
    assert maxima[-1] > 100
    assert sigmas[0] > sigmas[-1] > 1
    with pytest.raises(InputError, match="returned shape"):
        reconstruct(CROP, prior=lambda image, sigma: image[1:])
    assert reconstruct(CROP, prior=lambda image, sigma: image * np.nan).status == "diverged"


def test_sigma_start_and_sigma_end_fix_the_schedule():
    sigmas = []

    def record_sigma(image, sigma):
        sigmas.append(sigma)
        return image

    reconstruct(CROP, prior=record_sigma, sigma_start=0.2, sigma_end=0.1)
    assert (sigmas[0], sigmas[-1]) == (0.2, 0.1)
