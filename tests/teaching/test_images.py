"""Test images, baselines and the simulated single-pixel camera."""

import numpy as np
import pytest

from cs_image import InputError, PatternSet, measure, teaching
from cs_image.teaching.images import LowPass
from support.teaching import COLOR_IMAGE, GRAY_IMAGE


def test_shrunk_averages_blocks_of_color_image():
    expected = COLOR_IMAGE[:, :39].reshape(8, 3, 13, 3, 3).mean(axis=(1, 3))
    assert np.allclose(teaching.shrunk(COLOR_IMAGE, 3), expected)


def test_low_pass_has_orthonormal_rows():
    op = LowPass(GRAY_IMAGE.shape, 100)
    y = np.random.default_rng(1).standard_normal(100)
    assert np.allclose(op.forward(op.adjoint(y)), y)
    assert op.forward(GRAY_IMAGE) @ y == pytest.approx(np.sum(GRAY_IMAGE * op.adjoint(y)), abs=1e-4)


@pytest.mark.parametrize("image", [GRAY_IMAGE, COLOR_IMAGE], ids=["gray", "color"])
def test_low_frequencies_uses_measurement_counts_of_measure(image):
    assert teaching.low_frequencies(image).spec.counts == measure(image).spec.counts
    assert np.allclose(teaching.low_frequencies(image, 1).back_projection(), image, atol=1e-5)


def test_reconstruct_apart_is_consistent_with_rgb_measurements():
    recovered = teaching.reconstruct_apart(COLOR_IMAGE, 0.5, "tv")
    actual = measure(recovered, 0.5, color="rgb").values
    expected = measure(COLOR_IMAGE, 0.5, color="rgb").values
    assert np.std(actual - expected) < 0.03
    # Unrelated measurements would differ by far more than that bound.
    assert np.std(expected - np.roll(expected, 1)) / 5 > 0.03


@pytest.mark.parametrize("pairs", [True, False])
def test_photodiode_sums_lit_pixels(pairs):
    patterns = PatternSet.plan(GRAY_IMAGE.shape, 0.5, pairs=pairs)
    expected = [GRAY_IMAGE[frame].sum() for frame in patterns.frames()]
    assert np.allclose(teaching.photodiode(GRAY_IMAGE, patterns), expected, atol=1e-3)
    noisy = teaching.photodiode(GRAY_IMAGE, patterns, noise=2)
    assert np.std(noisy - expected) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: teaching.gray_sample("camera", 0), "shrink is 0"),
        (lambda: teaching.shrunk(GRAY_IMAGE, 25), "shrink is 25"),
        (lambda: teaching.photodiode(COLOR_IMAGE, PatternSet.plan((24, 40))), "scene has shape"),
    ],
)
def test_invalid_argument_error_names_parameter(call, message):
    with pytest.raises(InputError, match=message):
        call()
