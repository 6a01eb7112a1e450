"""`fit` on synthetic coefficients and on photographs."""

import json
import pickle

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cs_image.fitting.distributions import FAMILIES
from cs_image.fitting.fit import fit
from cs_image.imaging.samples import sample
from cs_image.reports.fit_page import render_fit_page
from cs_image.transforms.wavelets import Wavelet
from support.distributions import DISTRIBUTIONS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CAMERA = sample("camera")[::2, ::2]


@pytest.mark.parametrize("key", FAMILIES)
def test_fit_identifies_the_generating_family(key):
    result = fit(Wavelet("db8", (256, 256), 4).inverse(DISTRIBUTIONS[key].sample((256, 256))))
    assert result.best_of_all == key
    assert result.channels[0].fits[key].distribution.scale == pytest.approx(0.03, rel=0.06)
    if key in ("meridian", "laplacian"):
        assert result.best == key


def test_photograph_is_meridian_and_matches_pywavelets():
    levels = pywt.wavedec2(CAMERA.astype(float), "db8", "periodization", 4)[1:]
    details = np.concatenate([subband.ravel() for level in levels for subband in level])
    result = fit(CAMERA)
    (channel,) = result.channels
    assert result.best == "meridian" and "pooled, the meridian fits better" in result.summary
    assert channel.fits["laplacian"].distribution.scale == pytest.approx(
        np.abs(details).mean(), 1e-3
    )
    assert channel.histogram.estimate_quartile_delta() == pytest.approx(
        stats.iqr(details) / 2, 1e-3
    )
    assert len(channel.subbands) == 12


def test_laplacian_subbands_with_different_scales_pool_to_meridian():
    wavelet = Wavelet("db8", (256, 256), 4)
    coefficients = DISTRIBUTIONS["laplacian"].sample((256, 256))
    for subband in wavelet.subbands:
        coefficients[subband.region] *= 4**subband.level
    result = fit(wavelet.inverse(coefficients))
    assert (result.best, result.subband_wins) == ("meridian", {"meridian": 0, "laplacian": 12})
    assert result.subband_advantage < 0 < result.advantage
    assert result.channels[0].scale_ratio == pytest.approx(64, rel=0.15)
    assert "But subband by subband, the Laplacian fits better in 12 of 12." in result.summary
    assert f"a factor of up to {result.channels[0].scale_ratio:.1f}" in result.explanation


@pytest.mark.slow
def test_advantage_is_independent_of_units():
    advantages = [fit(CAMERA * scale).advantage for scale in (1, 65535, 1e-20)]
    assert advantages == pytest.approx([advantages[0]] * 3, abs=1e-3)


@pytest.mark.slow
def test_zeros_of_flat_regions_are_excluded_and_counted():
    padded = np.pad(CAMERA, 128, constant_values=0.7)
    result = fit(padded, wavelet="haar")
    assert result.advantage == pytest.approx(fit(CAMERA, wavelet="haar").advantage, abs=1e-3)
    assert "were left out" in result.notes[-1]
    histogram = fit(padded).channels[0].histogram
    assert histogram.zero_count > 0.6 * padded.size


def test_sparsification_preserves_the_laplacian_scale():
    image = Wavelet("db8", (128, 128), 4).inverse(DISTRIBUTIONS["laplacian"].sample((128, 128)))
    result = fit(image, keep=0.1)
    assert result.channels[0].fits["laplacian"].distribution.scale == pytest.approx(0.03, rel=0.03)
    assert "below the threshold" in result.notes[-1]


@pytest.mark.parametrize("image", [np.zeros((1, 1)), np.full((29, 31, 3), (0.1, 0.5, 0.9))])
def test_image_without_detail_has_no_best_family(image):
    result = fit(image)
    assert result.best is None
    assert "nothing to fit" in render_fit_page(result, "flat")


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 4)),
    st.sampled_from([2, 256]),
    st.sampled_from(["haar", "db8"]),
    st.sampled_from([{}, {"keep": 0.3}, {"keep": 1}, {"threshold": 0}, {"threshold": 99}]),
)
def test_all_results_are_finite(shape, level_count, wavelet, sparsity):
    image = np.random.default_rng(shape).integers(0, level_count, shape) / (level_count - 1)
    result = fit(image, wavelet=wavelet, **sparsity)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["best"] == result.best
    for fits in (channel.fits for channel in result.channels if channel.fits):
        assert fits["generalized-cauchy"].log_likelihood >= fits["meridian"].log_likelihood - 1e-9


@pytest.mark.parametrize("image", [sample("chelsea")[:32, :32], np.zeros((4, 4))])
def test_result_round_trips_through_pickle(image):
    result = fit(image, levels=1, keep=0.5)
    restored = pickle.loads(pickle.dumps(result))
    assert restored.to_dict() == result.to_dict()
