"""`recover_pixels`."""

import numpy as np
import pytest
from scipy.sparse import eye_array
from skimage.restoration import inpaint_biharmonic

from cs_image import InputError, Measurements, recover, recover_pixels, score
from support.inpainting import COLOR_IMAGE, GRAY_IMAGE, SCRATCHES


@pytest.mark.slow
@pytest.mark.parametrize("missing", [SCRATCHES, np.random.default_rng(0).random((96, 96)) < 0.8])
def test_inpainting_exceeds_biharmonic_psnr_and_preserves_known_pixels(missing):
    damaged = GRAY_IMAGE * ~missing
    result = recover_pixels(damaged, missing)
    biharmonic_psnr = score(GRAY_IMAGE, inpaint_biharmonic(damaged, missing)).psnr_db
    assert score(GRAY_IMAGE, result.image).psnr_db > biharmonic_psnr + 0.5
    assert result.status == "converged"
    np.testing.assert_array_equal(result.image[~missing], GRAY_IMAGE[~missing])


@pytest.mark.slow
def test_all_mask_representations_yield_the_same_image():
    expected = recover_pixels(COLOR_IMAGE, SCRATCHES, effort="fast").image
    assert score(COLOR_IMAGE, expected).psnr_db > 33

    channel_mask = np.repeat(SCRATCHES[..., None], 3, axis=2)
    red_on_black = (SCRATCHES[..., None] * [255, 0, 0]).astype(np.uint8)
    red_on_white = (255 - SCRATCHES[..., None] * [0, 255, 255]).astype(np.uint8)
    labels = SCRATCHES * np.arange(1, 97) % 19 + SCRATCHES
    for image, masks in [
        (np.where(channel_mask, 1e9, COLOR_IMAGE), {"known": ~SCRATCHES}),
        (np.where(channel_mask, np.nan, COLOR_IMAGE), {}),
        (np.ma.array(COLOR_IMAGE, mask=channel_mask), {}),
        (COLOR_IMAGE, {"missing": red_on_black}),
        (COLOR_IMAGE, {"known": red_on_white}),
        (COLOR_IMAGE, {"missing": labels}),
    ]:
        np.testing.assert_array_equal(recover_pixels(image, **masks, effort="fast").image, expected)


def test_antialiased_edge_of_a_stroke_counts_as_missing():
    mask = np.zeros((96, 96), np.uint8)
    mask[40:46] = 9
    mask[41:45] = 255
    assert recover_pixels(np.where(mask, 50, GRAY_IMAGE), mask, effort="fast").image.max() <= 1


@pytest.mark.slow
def test_mask_may_differ_between_channels():
    mosaic = (np.add(*np.indices((96, 96)))[..., None] + np.arange(3)) % 3 == 0
    result = recover_pixels(COLOR_IMAGE * mosaic, known=mosaic)
    assert score(COLOR_IMAGE, result.image).psnr_db > 35
    np.testing.assert_array_equal(result.image[mosaic], COLOR_IMAGE[mosaic])


@pytest.mark.slow
def test_specified_noise_is_removed_from_known_pixels():
    noisy = GRAY_IMAGE + np.random.default_rng(0).normal(0, 0.05, GRAY_IMAGE.shape)
    denoised = recover_pixels(noisy, SCRATCHES, noise=0.05).image
    assert np.std((denoised - GRAY_IMAGE)[~SCRATCHES]) < 0.7 * 0.05


@pytest.mark.slow
def test_custom_mask_operator_reaches_the_same_psnr():
    A = 3 * eye_array(96 * 96, format="csr")[np.flatnonzero(~SCRATCHES)]
    measurements = Measurements.from_operator(A, A @ GRAY_IMAGE.ravel(), GRAY_IMAGE.shape, noise=0)
    expected_psnr = score(GRAY_IMAGE, recover_pixels(GRAY_IMAGE, SCRATCHES).image).psnr_db
    assert score(GRAY_IMAGE, recover(measurements).image).psnr_db > expected_psnr - 0.3


@pytest.mark.parametrize("known", [np.eye(96) > 0, np.arange(96 * 96).reshape(96, 96) == 7])
def test_very_few_known_pixels_yield_a_finite_image(known):
    assert np.isfinite(recover_pixels(GRAY_IMAGE, known=known, effort="fast").image).all()


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"missing": SCRATCHES[:, :90]}, "90×96 and the image 96×96"),
        ({"missing": np.ones((96, 96))}, "no pixel is known"),
        ({"known": np.zeros((96, 96))}, "no pixel is known"),
        ({"missing": COLOR_IMAGE}, "mostly gray"),
        ({"missing": SCRATCHES, "known": SCRATCHES}, "not both"),
        ({}, "no pixel is NaN"),
    ],
)
def test_invalid_mask_is_rejected(masks, message):
    with pytest.raises(InputError, match=message):
        recover_pixels(GRAY_IMAGE, **masks)
