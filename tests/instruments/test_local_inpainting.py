"""`recover_pixels` where it updates only the patches that contain a missing pixel."""

import numpy as np
import pytest

from cs_image import recover, recover_pixels, sample, score
from cs_image._util import parallel
from cs_image.instruments.inpainting import patch_filter
from support.inpainting import COLOR_IMAGE, GRAY_IMAGE, SCRATCHES

pytestmark = pytest.mark.slow

CHANNEL_SCRATCHES = np.dstack([SCRATCHES, SCRATCHES[::-1], SCRATCHES.T])


@pytest.fixture
def reference_counts(monkeypatch):
    """The number of reference patches in each call of the matching kernel."""
    counts = []
    match_patches = patch_filter.match_listed_patches

    def count_and_match(plane, patch_size, references, *arguments):
        counts.append(references.size)
        match_patches(plane, patch_size, references, *arguments)

    monkeypatch.setattr(patch_filter, "match_listed_patches", count_and_match)
    return counts


@pytest.mark.parametrize(
    ("image", "missing"),
    [
        (GRAY_IMAGE, SCRATCHES),
        (COLOR_IMAGE, SCRATCHES),
        (COLOR_IMAGE, CHANNEL_SCRATCHES),
        (COLOR_IMAGE, np.random.default_rng(0).random((96, 96)) < 0.05),
    ],
)
def test_psnr_matches_the_solver_of_the_whole_image(image, missing, reference_counts):
    result = recover_pixels(image, missing)
    assert sum(reference_counts)
    expected_psnr = score(image, recover(result.measurements).image).psnr_db
    assert score(image, result.image).psnr_db > expected_psnr - 0.3
    assert (result.solver, result.status, result.misfit) == ("lowrank", "converged", 0)
    np.testing.assert_array_equal(result.image[~missing], image[~missing])
    np.testing.assert_array_equal(result.back_projection()[~missing], image[~missing])
    assert not result.back_projection()[missing].any()


def test_patch_count_follows_the_length_of_a_diagonal_scratch(reference_counts):
    totals = []
    for size in (128, 512):
        reference_counts.clear()
        recover_pixels(sample("camera")[:size, :size], np.eye(size, dtype=bool), effort="fast")
        totals.append(sum(reference_counts))
    assert totals[1] < 5 * totals[0]


@pytest.mark.parametrize("shape", [(58, 90), (59, 59), (61, 203), (203, 61)])
def test_periodic_texture_continues_into_borders_and_corners(shape):
    rows, columns = np.indices(shape)
    image = 0.5 + 0.4 * np.sin(0.5 * rows + 0.23 * columns)
    missing = np.ones(shape, bool)
    missing[1:-1, 1:-1] = False
    assert np.abs(recover_pixels(image, missing).image - image).max() < 0.05


def test_channels_of_different_scales_and_content_are_filled_independently():
    image = np.dstack([1e12 * GRAY_IMAGE, 1e-9 * COLOR_IMAGE[..., 0], np.full((96, 96), 3)])
    filled = recover_pixels(image, SCRATCHES).image
    expected = recover_pixels(COLOR_IMAGE[..., 0], SCRATCHES).image
    assert score(expected, 1e9 * filled[..., 1]).psnr_db > 50
    assert score(GRAY_IMAGE, 1e-12 * filled[..., 0]).psnr_db > 25
    np.testing.assert_allclose(filled[..., 2], 3, rtol=1e-5)


def test_empty_mask_returns_the_image():
    result = recover_pixels(COLOR_IMAGE, np.zeros((96, 96), bool))
    np.testing.assert_array_equal(result.image, COLOR_IMAGE)
    assert result.status == "converged"
    assert not result.error_map().any()


@pytest.mark.parametrize(
    "options",
    [
        {"noise": 0.02},
        {"x0": GRAY_IMAGE},
        {"sigma_end": 0.05},
        {"solver": "tv"},
        {"prior": lambda image, sigma: image},
    ],
)
def test_options_that_concern_known_pixels_use_the_whole_image(options, reference_counts):
    recover_pixels(GRAY_IMAGE, SCRATCHES, effort="fast", **options)
    assert not reference_counts


def test_callback_previews_the_whole_image_and_cancels():
    updates = []

    def cancel_third_iteration(progress):
        updates.append(progress)
        return progress.iteration == 3

    result = recover_pixels(COLOR_IMAGE, SCRATCHES, callback=cancel_third_iteration)
    assert (result.status, result.estimated_psnr_db) == ("cancelled", None)
    np.testing.assert_array_equal(updates[-1].picture(), result.image)
    assert not np.array_equal(updates[0].picture(), result.image)
    assert recover_pixels(GRAY_IMAGE, SCRATCHES, max_iter=2).status == "iteration limit"


def test_result_does_not_depend_on_the_order_of_parallel_tasks(monkeypatch):
    image, missing = sample("camera")[:, :96], np.tile(SCRATCHES, (6, 1))[:512]
    expected = recover_pixels(image, missing, effort="fast").image

    def map_in_reverse(function, items, **_):
        return [function(item) for item in list(items)[::-1]][::-1]

    monkeypatch.setattr(parallel, "map_parallel", map_in_reverse)
    np.testing.assert_array_equal(recover_pixels(image, missing, effort="fast").image, expected)


@pytest.mark.parametrize(
    ("missing", "is_random"),
    [
        (np.tile(SCRATCHES, (3, 4)), False),
        (np.tile(CHANNEL_SCRATCHES, (3, 4, 1)), False),
        (np.random.default_rng(0).random((288, 384)) < 0.05, True),
    ],
)
def test_estimates_describe_the_whole_image(missing, is_random):
    image = sample("chelsea")[:288, :384]
    result = recover_pixels(image, missing, effort="fast")
    error_map = result.error_map()
    np.testing.assert_array_equal(error_map > 0, np.atleast_3d(missing).any(axis=2))
    map_psnr_db = -10 * np.log10(np.mean(error_map**2))
    assert map_psnr_db == pytest.approx(score(image, result.image).psnr_db, abs=1.5)
    expected = pytest.approx(map_psnr_db, abs=0.1) if is_random else None
    assert result.estimated_psnr_db == expected


def test_one_hole_gives_no_estimate():
    missing = np.zeros((96, 96), bool)
    missing[40:52, 40:52] = True
    assert recover_pixels(GRAY_IMAGE, missing).estimated_psnr_db is None


def test_error_map_is_finite_if_every_pixel_lacks_a_channel():
    missing = np.add(*np.indices((96, 96)))[..., None] % 4 == np.arange(4)
    result = recover_pixels(np.dstack([COLOR_IMAGE, GRAY_IMAGE]), missing, effort="fast")
    assert np.isfinite(result.error_map()).all()
