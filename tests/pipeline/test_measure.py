"""The simulated sensor."""

import math

import numpy as np
import pytest

from cs_image import InputError, Measurements, Wavelet, measure, reconstruct, sample

CAMERA = sample("camera")[::2, ::2]
CROP = sample("camera")[100:164, 200:264]
CAT = sample("chelsea")[60:188, 120:248]


def test_budget_follows_nonzero_counts():
    options = {"wavelet": "haar", "threshold": 0.1, "color": "rgb"}
    coefficients = [Wavelet("haar", (128, 128)).forward(CAT[..., k]) for k in range(3)]
    nonzero_counts = [np.count_nonzero(abs(plane) >= 0.1) for plane in coefficients]
    expected = [round(2 * s * math.log(128**2 / s)) for s in nonzero_counts]
    counts = np.array(measure(CAT, 0.25, **options).spec.counts)
    np.testing.assert_allclose(counts / counts.sum(), np.divide(expected, sum(expected)), atol=1e-3)
    assert list(measure(CAT, "auto", **options).spec.counts) == expected


def test_ratio_counts_every_measured_value():
    assert measure(CAT, 0.25).values.shape == (CAT.size // 4,)
    gray_as_rgb = np.dstack([CROP] * 3)
    result = reconstruct(gray_as_rgb, 0.25)
    assert result.measurements.values.size == CROP.size // 4
    assert result.image.shape == gray_as_rgb.shape
    assert reconstruct(CAT, 0.25, "tv", color="gray").image.shape == CAT.shape[:2]


def test_default_ratio_is_a_quarter():
    assert measure(CROP).ratio == 0.25


@pytest.mark.parametrize("function", [measure, reconstruct])
@pytest.mark.parametrize("ratio", [0.25, 0.3])
def test_ratio_that_disagrees_with_block_matrix_is_rejected(function, ratio):
    with pytest.raises(InputError, match=f"32/64, got ratio={ratio}"):
        function(CROP, ratio, operator="block", matrix=np.eye(32, 64))


@pytest.mark.parametrize("ratio", [None, 0.5])
def test_block_matrix_sets_ratio(ratio):
    assert measure(CROP, ratio, operator="block", matrix=np.eye(32, 64)).ratio == 0.5


def test_noise_has_given_level_and_independent_seed():
    def extract_noise(**seeds):
        return measure(CAMERA, noise=0.05, **seeds).values - measure(CAMERA, **seeds).values

    noise = extract_noise()
    assert noise.std() == pytest.approx(0.05, rel=0.03)
    np.testing.assert_allclose(extract_noise(seed=1), noise, atol=1e-4)
    assert abs(np.corrcoef(extract_noise(noise_seed=1), noise)[0, 1]) < 0.05


def test_bits_quantizes_values():
    results = [reconstruct(CAMERA, solver="mbcs", bits=bits) for bits in (4, 8, 16)]
    assert np.unique(results[0].measurements.values).size <= 16
    assert results[0].psnr_db < results[1].psnr_db < results[2].psnr_db
    assert results[2].psnr_db == pytest.approx(reconstruct(CAMERA, solver="mbcs").psnr_db, abs=0.05)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ([1.0, 2.0], "shape"),
        (np.zeros((0, 4)), "shape"),
        ([["a"]], "real or complex"),
        ([[0, np.inf]], "column 1"),
    ],
)
def test_invalid_image_is_rejected(image, message):
    with pytest.raises(InputError, match=message):
        measure(image)


def test_value_count_must_match_operator():
    op = measure(CROP).operators[0]
    with pytest.raises(InputError, match=f"takes {op.count}"):
        Measurements.from_operator(op, np.zeros(5))
