"""Error estimates from holdout measurements."""

from dataclasses import replace

import numpy as np
import pytest

import cs_image
from cs_image import Measurements, measure, reconstruct, recover, sample, score
from cs_image.estimation.calibration import select_holdout
from cs_image.operators.normalized import Normalized
from cs_image.operators.projection import Projection

CAMERA = sample("camera")[::2, ::2]
CROP = sample("camera")[100:164, 200:264]
CAT = sample("chelsea")[:256, :256]


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("name", ["multilevel", "uniform", "fourier", "blocks"])
def test_holdout_estimates_known_squared_error(name, noise):
    rng = np.random.default_rng(0)
    blocks = cs_image.Patterns(rng.standard_normal((64, 16, 16)), (256, 256))
    op = Normalized(blocks if name == "blocks" else cs_image.operator(name, (256, 256)))
    holdout = select_holdout(op)
    assert 300 < np.count_nonzero(~holdout.row_mask) < 400

    # The Wiener estimates of a white image, without the holdout rows and with them.
    reference = 0.1 * rng.standard_normal(op.shape, np.float32)
    y = op.forward(reference) + rng.normal(0, noise, op.count).astype(np.float32)
    damping = (noise / 0.1) ** 2
    partial_estimate = Projection(op, holdout.row_mask)(y, damping).x
    full_estimate = Projection(op)(y, damping).x
    squared_error = holdout.estimate_squared_error(y - op.forward(partial_estimate), noise)
    assert squared_error == pytest.approx(np.sum((full_estimate - reference) ** 2), rel=0.3)


def test_error_below_noise_has_no_estimate():
    op = cs_image.operator("uniform", (128, 128))
    residual = np.random.default_rng(0).normal(0, 1, op.count)
    assert select_holdout(op).estimate_squared_error(residual, 1) is None


def test_holdout_is_empty_for_tiny_or_complete_operator():
    assert select_holdout(cs_image.operator("uniform", (16, 16))).row_mask is None
    assert select_holdout(cs_image.operator("uniform", (64, 64), ratio=1)).row_mask is None


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "fista"])
@pytest.mark.parametrize("image", [CAMERA, CAT], ids=["gray", "color"])
def test_estimated_psnr_matches_true_psnr(solver, image):
    result = reconstruct(image, 0.25, solver)
    assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1)


def test_fully_measured_plane_does_not_prevent_estimate():
    result = reconstruct(CAT, 0.5, "mbcs")
    assert result.measurements.spec.counts[0] == 256**2
    assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1)


def test_tiny_image_and_nonrandom_order_have_no_estimate():
    assert reconstruct(CROP[:12, :12]).estimated_psnr_db is None
    assert reconstruct(CROP, operator="hadamard", order="zig-zag").estimated_psnr_db is None


def test_few_holdout_rows_give_no_estimate():
    image = sample("camera")[::8, ::8]
    results = [reconstruct(image, 0.1, "tv", seed=seed) for seed in range(6)]
    assert [result.estimated_psnr_db for result in results] == [None] * 6
    assert reconstruct(image, 0.25, "tv").estimated_psnr_db


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["multilevel", "hadamard", "uniform"])
@pytest.mark.parametrize("ratio", [0.25, 0.75, 1])
def test_estimate_includes_quantization_error_of_large_values(tmp_path, operator, ratio):
    measure(CAMERA, ratio, operator=operator, bits=8).save(tmp_path / "a.npz")
    result = recover(Measurements.load(tmp_path / "a.npz"), "mbcs")
    assert result.estimated_psnr_db == pytest.approx(score(CAMERA, result.image).psnr_db, abs=2.5)


def test_unrecorded_quantization_gives_no_estimate():
    measurements = measure(CAMERA, 0.75, bits=8)
    unrecorded = replace(measurements, spec=replace(measurements.spec, rounding=0))
    assert recover(unrecorded, "tv").estimated_psnr_db is None


def test_measurements_inconsistent_with_noise_level_give_no_estimate():
    image = sample("camera")[::4, ::4]
    assert recover(measure(image, bits=2), "tv").estimated_psnr_db is None
    assert recover(measure(image), "tv", noise=0.9).estimated_psnr_db is None
