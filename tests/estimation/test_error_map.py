"""The map of the expected error."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

import cs_image
from cs_image import Measurements, measure, read_image, reconstruct, recover, sample, score
from cs_image.catalog import OPERATORS

PORTRAIT = sample("astronaut")[40:232:4, 130:322:4]


def compute_map_psnr(error_map):
    return -10 * np.log10(np.mean(error_map**2))


def average_blocks(values):
    return values.reshape(len(values) // 8, 8, -1, 8).mean(axis=(1, 3)).ravel()


@pytest.mark.parametrize("operator", [name for name in OPERATORS if name != "gaussian"])
def test_error_map_correlates_with_true_error_and_sums_to_estimate(operator):
    image = sample("camera")[:256:2, 128:384:2]
    result = reconstruct(image, 0.25, operator=operator, effort="fast")
    error_map = result.error_map()
    squared_errors = (result.image - image) ** 2
    assert spearmanr(average_blocks(error_map**2), average_blocks(squared_errors)).statistic > 0.8
    map_psnr = compute_map_psnr(error_map)
    if result.estimated_psnr_db is not None:
        assert map_psnr == pytest.approx(result.estimated_psnr_db, abs=0.01)
    assert abs(map_psnr - result.psnr_db) < 3


@pytest.mark.slow
def test_error_map_marks_unmeasured_region_of_external_operator():
    image = sample("camera")[64:192:2, 192:320:2]
    A = np.random.default_rng(0).normal(size=(1500, 64, 64))
    A[:, 20:40, 20:40] = 0
    result = recover(Measurements.from_operator(A, np.tensordot(A, image), noise=0), "mbcs")
    error_map = result.error_map()
    assert result.estimated_psnr_db is None
    assert error_map[25:35, 25:35].mean() > 1.8 * np.median(error_map)
    assert abs(compute_map_psnr(error_map) - score(image, result.image).psnr_db) < 5


@pytest.mark.slow
def test_camera_error_map_follows_flip_and_calibration():
    patterns = cs_image.PatternSet.plan((48, 48), ratio=0.3)
    readings = np.reshape(list(patterns.frames()), (-1, 48 * 48)) @ PORTRAIT[..., 1].ravel()
    result = cs_image.recover_readings(readings, patterns)
    flipped = cs_image.recover_readings(readings, patterns, flip="vertical")
    assert np.allclose(result.error_map()[::-1], flipped.error_map())
    calibrated = result.fit_to_reference(3 * result.image)
    assert np.allclose(calibrated.error_map(), 3 * result.error_map(), rtol=0.01)


def test_recover_command_saves_error_map_without_overwriting(csimage):
    measure(PORTRAIT).save("portrait.npz")
    (record,) = csimage("recover", "portrait.npz", "--error-map", "map.png", "--json").records
    assert read_image("map.png").shape == (48, 48, 3)
    assert record["error_map_limit"] > 0
    assert read_image(record["comparison"]).shape[1] > 3 * 256

    Path("mine.png").write_bytes(b"mine")
    result = csimage("recover", "portrait.npz", "--error-map", "mine.png")
    result.assert_input_error("exists already")
    result = csimage("recover", "portrait.npz", "--error-map", "a.png", "-o", "a.png")
    result.assert_input_error("another result")
