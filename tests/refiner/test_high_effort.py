"""Reconstruction at effort="high": when the refiner runs, and when its result is accepted."""

import numpy as np
import pytest

from cs_image import reconstruct, sample
from cs_image.refiner import network
from cs_image.solvers.pnp import refinement

pytestmark = pytest.mark.slow

CAMERA = sample("camera")[60:188, 150:278]
STARS = (np.random.default_rng(0).random((64, 64)) < 0.01) * 0.8


def compute_psnr_gain(image, **options):
    """Return the PSNR at high effort minus the PSNR at normal effort."""
    normal = reconstruct(image, **options)
    high = reconstruct(image, effort="high", **options)
    return high.psnr_db - normal.psnr_db


@pytest.mark.parametrize(
    ("image", "options"),
    [
        *((CAMERA, {"operator": name}) for name in network.OPERATORS),
        (CAMERA[:101, :127], {"operator": "hadamard"}),
        (CAMERA, {"ratio": 0.1}),
        (sample("astronaut")[30:180, 150:301], {"ratio": 0.1}),
    ],
)
def test_refiner_improves_psnr_and_stays_consistent(image, options):
    result = reconstruct(image, effort="high", **options)
    assert result.psnr_db > reconstruct(image, **options).psnr_db + 0.2
    assert result.status == "converged"
    assert result.misfit < 0.005
    if result.estimated_psnr_db is not None:
        assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1.5)


@pytest.mark.parametrize("noise_std", [5 / 255, 15 / 255, 40 / 255])
def test_refiner_does_not_reduce_psnr_with_noise(noise_std):
    assert compute_psnr_gain(CAMERA, noise=noise_std) > -0.1


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e12, 0), (1, -300)])
def test_error_is_invariant_to_gain_and_offset(gain, offset):
    def compute_error_std(image, scale):
        result = reconstruct(image, effort="high")
        return np.std(result.image / scale - image / scale)

    expected = compute_error_std(CAMERA - 0.5, scale=1)
    actual = compute_error_std(gain * (CAMERA + offset - 0.5), scale=gain)
    assert actual == pytest.approx(expected, rel=0.02)


def test_refiner_is_skipped_when_noise_dominates_the_holdout_error():
    stripes = 0.5 + 0.4 * np.sin(np.add.outer(0.5 * np.arange(256), 0.9 * np.arange(256)))
    assert compute_psnr_gain(stripes, ratio=0.1, noise=0.02) > -0.1


def test_refiner_does_not_overfit_noise_at_full_sampling():
    assert compute_psnr_gain(CAMERA, ratio=1, noise=0.06) > -0.1


def test_iteration_limit_during_the_fallback_keeps_the_first_result(monkeypatch):
    monkeypatch.setattr(refinement, "refine_result", lambda *args, **kwargs: None)
    normal = reconstruct(CAMERA)
    stopped = reconstruct(CAMERA, effort="high", max_iter=normal.iterations + 2)
    assert stopped.status == "iteration limit"
    assert stopped.psnr_db > normal.psnr_db - 0.1


def test_hallucinated_detail_is_rejected(monkeypatch):
    def add_false_detail(guide, *args, **kwargs):
        envelope = np.float32(0.1) * np.roll(CAMERA - 0.5, 30, axis=0)
        return (guide + envelope * np.cos(2 * np.arange(128))).astype(np.float32)

    normal = reconstruct(CAMERA)
    monkeypatch.setattr(refinement, "refine_plane", add_false_detail)
    result = reconstruct(CAMERA, effort="high")
    assert result.psnr_db >= normal.psnr_db
    assert result.iterations > 1.5 * normal.iterations
    assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1.5)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        pytest.param(CAMERA[:64, :64], {"operator": "fourier"}, id="untrained operator"),
        pytest.param(
            CAMERA[:64, :64], {"operator": "hadamard", "order": "zig-zag"}, id="fixed order"
        ),
        pytest.param(CAMERA[:8, :8], {}, id="too few measurements"),
        pytest.param(STARS, {}, id="exact recovery"),
    ],
)
def test_refiner_is_skipped_when_unverifiable_or_unnecessary(monkeypatch, image, options):
    def fail_test(*args, **kwargs):
        pytest.fail("refine_plane was called")

    monkeypatch.setattr(refinement, "refine_plane", fail_test)
    assert reconstruct(image, effort="high", **options).status == "converged"
