"""`PatternSet`: Fourier patterns, the progressive order, and manifests of every version."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from cs_image import InputError, PatternSet, recover_readings, score
from support.camera import PHOTO

# Manifests that a release wrote. They are never regenerated.
FIXTURES = Path(__file__).parents[2] / "fixtures"
FRAME_DIGESTS = {
    "v1-manifest": "ed45f449e1173e3b",
    "v2-manifest-fourier": "3eed5e59ec15451b",
    "v2-manifest-progressive": "c572866131beafd6",
}


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(("name", "digest"), FRAME_DIGESTS.items())
def test_stored_manifest_yields_the_released_frames(name, digest):
    frames = np.array(list(PatternSet.load(FIXTURES / f"{name}.json").frames()), np.uint8)
    assert hashlib.sha256(frames.tobytes()).hexdigest().startswith(digest)


@pytest.mark.parametrize("name", FRAME_DIGESTS)
def test_stored_manifest_is_saved_with_the_same_keys_in_the_same_order(tmp_path, name):
    PatternSet.load(FIXTURES / f"{name}.json").save(tmp_path, stack=True)
    expected = read_json(FIXTURES / f"{name}.json")
    assert list(read_json(tmp_path / "manifest.json").items()) == list(expected.items())


def test_default_patterns_are_saved_as_version_1(tmp_path):
    PatternSet.plan((12, 16), 0.25, seed=7, display=(30, 40)).save(tmp_path / "new", stack=True)
    assert read_json(tmp_path / "new/manifest.json") == read_json(FIXTURES / "v1-manifest.json")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "its format"),
        ({"version": 3}, "version is 3"),
        ({"gamma": 2.2}, "unknown keys: gamma"),
        ({"seed": 8}, "indices do not match"),
    ],
)
def test_invalid_manifest_is_rejected(tmp_path, changes, message):
    manifest = read_json(FIXTURES / "v1-manifest.json") | changes
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        PatternSet.load(tmp_path)


def test_interrupted_save_leaves_no_files(tmp_path):
    def raise_interrupt(written_count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        PatternSet.plan((8, 8)).save(tmp_path / "patterns", done=raise_interrupt)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("basis", ["hadamard", "fourier"])
def test_prefix_of_progressive_order_is_a_variable_density_set(basis):
    def list_indices(order, ratio):
        patterns = PatternSet.plan((20, 24), ratio, order=order, basis=basis, seed=3)
        return patterns.waves.indices.tolist()

    expected = list_indices("variable-density", 0.15)
    assert sorted(list_indices("progressive", 0.5)[: len(expected)]) == sorted(expected)


@pytest.mark.slow
def test_fourier_patterns_exceed_psnr_of_low_pass_inverse_transform():
    patterns = PatternSet.plan(PHOTO.shape, basis="fourier")
    result = recover_readings([np.sum(frame * PHOTO) for frame in patterns.frames()], patterns)
    radii = np.hypot.outer(np.fft.fftfreq(64), np.fft.fftfreq(64))
    low_pass = np.fft.ifft2(np.fft.fft2(PHOTO) * (radii <= np.quantile(radii, 0.25))).real
    assert score(PHOTO, result.image).psnr_db > score(PHOTO, low_pass).psnr_db + 2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 4}, "basis fourier"),
        ({"basis": "fourier", "steps": 5}, "3 or 4"),
        ({"basis": "fourier", "pairs": False}, "3 or 4"),
        ({"basis": "fourier", "order": "zig-zag"}, "progressive"),
        ({"basis": "fourier", "order": [(0, 0), (0.25, 1)]}, "whole cycles"),
        ({"basis": "fourier", "order": [1, 2, 3]}, "two numbers"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        next(PatternSet.plan((8, 8), **options).frames())
