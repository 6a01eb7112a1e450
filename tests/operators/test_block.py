"""Block compressed sensing, with a seeded or a custom matrix."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from cs_image import (
    InputError,
    Measurements,
    measure,
    operator,
    reconstruct,
    recover,
    sample,
    score,
    write_picture,
)
from cs_image.estimation.calibration import select_holdout
from cs_image.operators.block import Block
from cs_image.operators.normalized import Normalized
from cs_image.operators.projection import Projection
from support import reference
from support.operators import OPERATOR_SHAPES, assert_valid_operator

FIXTURES = Path(__file__).parents[1] / "fixtures"
GRAY_IMAGE = sample("camera")[80:150, 180:260]
COLOR_IMAGE = sample("chelsea")[80:116, 150:190]
PHI = reference.generate_gaussian_matrix(64, 256, seed=1)


@pytest.mark.parametrize("shape", [*OPERATOR_SHAPES, (66, 33)])
def test_block_operator_passes_dot_test(shape):
    assert_valid_operator(operator("block", shape, 0.3, seed=5))


@pytest.mark.parametrize("shape", [(70, 80), (32, 48), (5, 17)])
def test_custom_matrix_multiplies_each_padded_block_in_row_major_order(shape):
    image = GRAY_IMAGE[: shape[0], : shape[1]]
    measurements = measure(image, operator="block", matrix=PHI)
    expected = reference.measure_blocks(image, PHI)
    np.testing.assert_allclose(measurements.values, expected, atol=1e-5)
    assert measurements.ratio == len(expected) / image.size


@pytest.mark.parametrize("shape", [(40, 38), (35, 34), (20, 3)])
def test_projection_with_holdout_rows_takes_one_iteration(shape):
    op = Block(shape, 64 * math.prod(math.ceil(length / 16) for length in shape), 0, PHI)
    rng = np.random.default_rng(0)
    row_mask = rng.random(op.count) > 0.05
    y = op.forward(rng.standard_normal(shape, np.float32))
    correction = Projection(op, row_mask)(y, max_iter=1)
    np.testing.assert_allclose(op.forward(correction.x)[row_mask], y[row_mask], atol=2e-3)


def test_blocks_split_across_tasks_keep_their_order():
    image = sample("camera")[:401, :370]
    measurements = measure(image, operator="block", matrix=PHI)
    np.testing.assert_allclose(measurements.values, reference.measure_blocks(image, PHI), atol=1e-5)


@pytest.mark.parametrize("shape", [(132, 132), (100, 100), (120, 110)])
def test_error_estimate_does_not_depend_on_padding(shape):
    op = Normalized(operator("block", shape, 0.25))
    holdout = select_holdout(op)
    image = np.random.default_rng(1).standard_normal(shape, np.float32)
    y = op.forward(image)
    residual = y - op.forward(Projection(op, holdout.row_mask)(y).x)
    expected = np.sum(np.square(image - Projection(op)(y).x))
    assert holdout.estimate_squared_error(residual, 0) == pytest.approx(expected, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "tv"])
def test_partial_blocks_at_the_edge_are_recovered(solver):
    result = reconstruct(GRAY_IMAGE, solver=solver, operator="block")
    assert result.status == "converged"
    assert result.psnr_db > 27
    assert score(GRAY_IMAGE[66:], result.image[66:]).psnr_db > 30


@pytest.mark.slow
def test_full_sampling_of_partial_blocks_converges():
    result = reconstruct(GRAY_IMAGE[:40, :40], 1.0, "tv", operator="block")
    assert result.status == "converged"
    assert result.psnr_db > 100


def test_thinly_sampled_blocks_hold_out_few_rows():
    holdout = select_holdout(Normalized(operator("block", (100, 100), 0.02)))
    assert holdout.row_mask.mean() >= 0.9


@pytest.mark.slow
def test_scaled_and_binary_matrices_match_orthonormal_quality():
    baseline_psnr_db = reconstruct(GRAY_IMAGE, operator="block", matrix=PHI).psnr_db
    masks = np.random.default_rng(0).random((64, 256)) < 0.5
    for matrix in (1e-5 * PHI, 1e5 * PHI, masks):
        result = reconstruct(GRAY_IMAGE, operator="block", matrix=matrix)
        assert result.psnr_db > baseline_psnr_db - 1.5


@pytest.mark.slow
def test_version_4_file_rebuilds_seeded_matrices():
    stored = Measurements.load(FIXTURES / "v4-block.npz")
    rgb_to_ycc = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
    planes = rgb_to_ycc @ COLOR_IMAGE.mT
    expected = []
    for index, count in enumerate(stored.spec.counts):
        matrix = reference.generate_gaussian_matrix(count // 4, 33**2, seed=7 + index)
        expected += reference.measure_blocks(planes[:, index], matrix)
    np.testing.assert_allclose(stored.values, expected, atol=1e-4)
    np.testing.assert_allclose(stored.apply_operators(COLOR_IMAGE), stored.values, atol=1e-4)
    assert score(COLOR_IMAGE, recover(stored).image).psnr_db > 24


@pytest.mark.slow
def test_version_4_file_stores_custom_matrix():
    path = FIXTURES / "v4-block-matrix.npz"
    with np.load(path) as file:
        matrix = file["matrix"].reshape(json.loads(file["spec"].item())["matrix_shape"])
        expected = reference.measure_blocks(GRAY_IMAGE, matrix)
        np.testing.assert_allclose(file["values"], expected, atol=1e-4)
    stored = Measurements.load(path)
    np.testing.assert_allclose(stored.apply_operators(GRAY_IMAGE), stored.values, atol=1e-4)
    assert score(GRAY_IMAGE, recover(stored).image).psnr_db > 25


@pytest.mark.slow
def test_recover_command_does_not_need_the_matrix_file(csimage):
    write_picture("image.png", COLOR_IMAGE)
    savemat("phi.mat", {"phi": PHI, "other": np.eye(3)})
    arguments = "image.png", "--operator", "block", "--matrix", "phi.mat", "--json"
    (reconstructed,) = csimage("reconstruct", *arguments).records
    assert reconstructed["measurements"] == 3 * 9 * 64

    csimage("measure", *arguments, "-o", "m.npz")
    Path("phi.mat").unlink()
    (recovered,) = csimage("recover", "m.npz", "--reference", "image.png", "--json").records
    assert recovered["psnr_db"] == reconstructed["psnr_db"]
    assert "check the name" in csimage("reconstruct", *arguments).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": PHI.T}, "transpose it"),
        ({"matrix": PHI[:, 1:]}, "square block"),
        ({"matrix": PHI * 1j}, "real one"),
        ({"matrix": PHI * np.nan}, "NaN"),
        ({"matrix": np.ones((1, 129**2))}, "more than 128"),
        ({"matrix": PHI, "ratio": 0.1}, "sets the ratio"),
        ({"matrix": PHI, "operator": "uniform"}, "requires operator='block'"),
    ],
)
def test_invalid_matrix_is_rejected_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        measure(GRAY_IMAGE, **{"operator": "block"} | options)
