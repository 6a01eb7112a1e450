"""Recovery with a stated and with an estimated noise level."""

import numpy as np
import pytest

from cs_image import measure, reconstruct, recover, sample
from cs_image.estimation.noise import MeasurementSet, cross_validate_noise_std
from cs_image.operators.uniform import Uniform

CAMERA = sample("camera")[::2, ::2]
COLOR = sample("chelsea")[50:242, 100:292]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "tv", "fista"])
def test_estimated_noise_level_matches_stated_one_in_quality(solver):
    stated = reconstruct(CAMERA, 0.25, solver, noise=15 / 255)
    estimated = reconstruct(CAMERA, 0.25, solver, noise=15 / 255, known_noise=False)
    ignored = recover(stated.measurements, solver, noise=0)
    assert np.mean((ignored.image - CAMERA) ** 2) > 1.03 * stated.mse
    assert estimated.measurements.spec.noise is None
    assert estimated.psnr_db > stated.psnr_db - 0.5


@pytest.mark.slow
@pytest.mark.parametrize("noise_std", [0, 10 / 255])
def test_color_planes_share_an_estimate_that_matches_stated_level_in_quality(noise_std):
    stated = reconstruct(COLOR, 0.25, noise=noise_std)
    estimated = reconstruct(COLOR, 0.25, noise=noise_std, known_noise=False)
    if noise_std:  # Without noise, the image's own grain may give a small level.
        assert estimated.noise == pytest.approx(noise_std, rel=0.2)
    assert estimated.psnr_db > stated.psnr_db - 0.2
    restated = recover(estimated.measurements, noise=estimated.noise)
    np.testing.assert_allclose(restated.image, estimated.image, atol=1e-3)


def test_color_image_without_chroma_is_recovered_with_unstated_noise():
    image = np.dstack([CAMERA[::8, ::8]] * 3)
    assert recover(measure(image, 0.4, known_noise=False), "tv").status == "converged"


@pytest.mark.parametrize(
    "row_counts, expected_fold_counts",
    [
        ([500], [2]),
        ([9000], [1]),
        ([500, 200, 100], [1, 1, 1]),
        ([9000, 200, 100], [1, 1, 0]),
        ([500, 10, 100], [1, 0, 1]),
    ],
)
def test_number_of_solves_is_limited(row_counts, expected_fold_counts):
    rng = np.random.default_rng(0)
    solved_row_counts, trial_levels = [], []

    class FakeSolution:
        def __init__(self, is_holdout):
            solved_row_counts.append(is_holdout.size)
            self.residual = is_holdout * 1.0

        def compute_trial_residual(self, noise_std):
            trial_levels.append(noise_std)
            return self.residual

    measurement_sets = [
        MeasurementSet(Uniform((128, 128), count, 0), rng.standard_normal(count), FakeSolution)
        for count in row_counts
    ]
    assert cross_validate_noise_std(measurement_sets) == 0
    assert [solved_row_counts.count(count) for count in row_counts] == expected_fold_counts
    assert len(trial_levels) == 2 * len(solved_row_counts)
