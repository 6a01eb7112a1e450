"""Joint recovery of correlated channels."""

import numpy as np
import pytest
from scipy.sparse import random_array

from cs_image import Measurements, measure, reconstruct, recover, sample
from support.cubes import (
    PORTRAIT,
    compute_psnr,
    create_cube,
    measure_line_profile,
    recover_separately,
)


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["multilevel", "uniform"])
def test_correlated_channels_from_file_gain_from_joint_recovery(operator, tmp_path):
    cube = create_cube(12)
    measurements = measure(cube, 0.15, operator=operator)
    measurements.save(tmp_path / "cube.npz")
    result = recover(Measurements.load(tmp_path / "cube.npz"))
    psnr = compute_psnr(cube, result.image)
    assert psnr > compute_psnr(cube, recover_separately(measurements)) + 4
    assert abs(result.estimated_psnr_db - psnr) < 2


def test_uncorrelated_and_empty_channels_lose_nothing():
    text = sample("text")[:144:3, :144:3]
    cat = sample("chelsea")[:144:3, :144:3, 0]
    cube = np.dstack([PORTRAIT[..., 0], text, 0 * text, cat / 1000])
    measurements = measure(cube, 0.3)
    joint_mse = np.mean((recover(measurements).image - cube) ** 2, axis=(0, 1))
    separate_mse = np.mean((recover_separately(measurements) - cube) ** 2, axis=(0, 1))
    assert (joint_mse <= 1.05 * separate_mse).all()


def test_feature_of_one_channel_stays_in_that_channel():
    result = reconstruct(create_cube(20, line_height=0.15), 0.2)
    assert np.allclose(measure_line_profile(result.image), [0, 0.15, 0], atol=0.025)


@pytest.mark.slow
def test_operator_on_all_channels_at_once():
    cube = create_cube(6)
    sampler = np.random.default_rng(0).standard_normal
    A = random_array((3000, cube.size), density=0.004, rng=0, data_sampler=sampler)
    measurements = Measurements.from_operator(A, A @ cube.ravel(), cube.shape, noise=0)
    assert compute_psnr(cube, recover(measurements, effort="fast").image) > 27
