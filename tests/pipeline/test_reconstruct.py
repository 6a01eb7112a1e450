"""`reconstruct` across solvers, operators, shapes and colour modes."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

from cs_image import InputError, reconstruct, sample
from cs_image.catalog import OPERATORS, SOLVERS

CAMERA = sample("camera")[::2, ::2]
CROP = sample("camera")[100:164, 200:264]
CAT = sample("chelsea")[60:188, 120:248]
MAIN_SOLVERS = ["lowrank", "mbcs", "tv", "fista", "ista"]


@pytest.mark.slow
def test_solver_ranking_matches_documentation():
    psnr = {name: reconstruct(CAMERA, 0.25, name).psnr_db for name in MAIN_SOLVERS}
    assert psnr["lowrank"] > 31.2
    assert psnr["mbcs"] > 29.5
    assert psnr["tv"] > 29
    assert psnr["lowrank"] > psnr["mbcs"] > psnr["fista"] + 3
    assert psnr["fista"] == pytest.approx(psnr["ista"], abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["multilevel", "uniform"])
@pytest.mark.parametrize("image", [CAMERA, CAT], ids=["gray", "color"])
def test_sparsified_image_is_recovered_exactly(operator, image):
    result = reconstruct(image, 0.25, wavelet="haar", keep=0.05, operator=operator)
    assert result.solver == "mbcs"
    assert result.rsnr_db > 60
    assert 15 < result.scores_against_original.rsnr_db < 40


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "shape", [(29, 31), (8, 8, 3), (1, 17), (1, 1), (1, 1, 3), (9, 7, 1), (9, 7, 5)]
)
def test_shape_is_preserved(solver, shape):
    result = reconstruct(np.random.default_rng(0).random(shape), 0.3, solver, max_iter=60)
    assert result.image.shape == shape
    assert result.image.dtype == np.float32
    assert np.isfinite(result.image).all()
    assert np.isfinite([result.mse, result.ssim]).all()


@pytest.mark.parametrize("solver", MAIN_SOLVERS)
@pytest.mark.parametrize("operator", ["multilevel", "uniform"])
@pytest.mark.parametrize("value", [0, 0.6])
def test_constant_image_is_recovered(solver, operator, value):
    result = reconstruct(np.full((32, 48), value), 0.25, solver, operator=operator)
    assert result.mse < 1e-6
    assert not math.isnan(result.rsnr_db + result.ssim)


@pytest.mark.slow
@pytest.mark.parametrize("solver", MAIN_SOLVERS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_ratio_one_recovers_image_exactly(solver, operator):
    image = CAT[:29, :31]
    result = reconstruct(image, 1, solver, operator=operator)
    np.testing.assert_allclose(result.image, image, atol=0.5 / 255)


@pytest.mark.parametrize("solver", ["ista", "nsgpbb"])
def test_single_pixel_is_recovered_from_a_block(solver):
    result = reconstruct(np.full((1, 1), 0.6), 0.5, solver, operator="block")
    np.testing.assert_allclose(result.image, 0.6, atol=0.01)


@pytest.mark.parametrize("solver", MAIN_SOLVERS)
def test_result_is_invariant_to_dtype_and_scale(solver):
    uint8 = np.rint(CROP * 255).astype(np.uint8)
    images = [uint8, uint8.astype(np.uint16) * 257, uint8.astype(int), uint8 / 255, uint8 * 1.0]
    images += [uint8 * 257.0, uint8 * 1e-20, uint8 * 1e20]
    rsnr = [reconstruct(image, 0.25, solver).rsnr_db for image in images]
    assert np.ptp(rsnr[:6]) < 0.05
    assert np.ptp(rsnr) < 0.1


def test_floats_keep_their_units_and_sign():
    result = reconstruct(CROP * 3000 - 1000, 0.5)
    assert result.image.min() < -800
    assert result.rsnr_db > 25


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-20, 1e20])
@pytest.mark.parametrize(
    "create_options",
    [
        lambda unit: {"max_iter": 500},
        lambda unit: {"solver": "tv", "sigma_start": 0.1 * unit, "sigma_end": 0.01 * unit},
        lambda unit: {"solver": "spg", "weight": 0.02 * unit},
        lambda unit: {"solver": "mbcs-paper", "delta": 0.1 * unit, "weight": 1e-4 * unit**2},
        lambda unit: {"prior": lambda image, sigma: np.round(image / unit, 1) * unit},
    ],
)
def test_options_are_in_image_units_at_any_scale(create_options, scale):
    image = sample("camera")[::8, ::8] - 0.1
    unscaled = reconstruct(image, **create_options(1))
    scaled = reconstruct(image * scale, **create_options(scale))
    assert scaled.rsnr_db == pytest.approx(unscaled.rsnr_db, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("stripe_width", [1, 8])
@pytest.mark.parametrize("color", ["ycc", "rgb"])
def test_stripes_of_equal_luma_keep_their_color(stripe_width, color):
    is_red = np.arange(64) // stripe_width % 2 == 0
    stripes = np.tile(np.where(is_red[:, None], [0.8, 0.2, 0.2], [0.2, 0.8, 0.2]), (64, 1, 1))
    image = reconstruct(stripes, 0.25, "mbcs", color=color).image
    assert np.mean((image[..., 0] > image[..., 1]) == is_red) > 0.9


@pytest.mark.slow
def test_color_mode_ranking_matches_documentation():
    separate_mse = np.mean([reconstruct(CAT[..., k]).mse for k in range(3)])
    assert reconstruct(CAT).mse < reconstruct(CAT, color="rgb").mse < separate_mse / 1.5


def test_multispectral_image_is_scored_per_channel():
    result = reconstruct(np.dstack([CAT[:64, :64], CROP, CROP.T]), 0.3, "mbcs")
    assert len(result.scores.channels) == 5
    assert min(channel.psnr_db for channel in result.scores.channels) > 27


@pytest.mark.slow
def test_result_is_independent_of_process_and_thread_count(tmp_path):
    code = (
        "import cs_image, numpy, sys; r = cs_image.reconstruct(cs_image.sample('chelsea'),"
        "effort='fast', seed=9); numpy.savez(sys.argv[1], r.measurements.values, r.image)"
    )
    environment = os.environ | {"CSIMAGE_THREADS": "5"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "r.npz"], check=True, env=environment)
    expected = reconstruct(sample("chelsea"), effort="fast", seed=9)
    with np.load(tmp_path / "r.npz") as actual:
        np.testing.assert_array_equal(actual["arr_0"], expected.measurements.values)
        np.testing.assert_array_equal(actual["arr_1"], expected.image)


def test_callback_receives_previews_and_cancels():
    shapes = []

    def cancel_at_third_iteration(progress):
        shapes.append(progress.picture().shape)
        return progress.iteration == 3

    result = reconstruct(CAT, callback=cancel_at_third_iteration)
    assert (result.status, result.iterations, shapes) == ("cancelled", 3, [CAT.shape] * 3)
    assert reconstruct(CROP, max_iter=2).status == "iteration limit"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": 0}, "ratio"),
        ({"ratio": math.nan}, "ratio"),
        ({"ratio": "auto"}, "keep or threshold"),
        ({"solver": "mbsc"}, "did you mean mbcs"),
        ({"solver": lambda x, s: x}, "called sigma"),
        ({"operator": "dense"}, "unknown operator"),
        ({"order": "natural"}, "hadamard"),
        ({"keep": 0.1, "threshold": 0.1}, "only one"),
        ({"keep": 2}, "keep"),
        ({"threshold": 50}, "drops every"),
        ({"noise": 5}, "5/255"),
        ({"seed": -1}, "seed"),
        ({"bits": 0}, "bits"),
        ({"levels": 0}, "levels"),
        ({"effort": "most"}, "effort"),
        ({"wieght": 1}, "no option"),
        ({"callback": 3}, "callback"),
        ({"debias": True}, "sparse solvers"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        reconstruct(CROP, **options)
