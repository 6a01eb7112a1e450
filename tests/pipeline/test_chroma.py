"""Luma-guided recovery of chroma."""

from dataclasses import replace

import numpy as np
import pytest

from cs_image import measure, reconstruct, recover, sample
from cs_image.imaging.color import split_planes
from cs_image.solvers.pnp.methods import LowRank

IMAGE = sample("astronaut")[60:188, 160:288]


class UnguidedLowRank(LowRank):
    @property
    def traits(self):
        return replace(super().traits, uses_luma_guide=False)


def compute_chroma_mse(image):
    return np.mean(split_planes(image - IMAGE, "ycc")[1:] ** 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"operator": "uniform"}, {"operator": "hadamard"}, {"noise": 0.02}],
    ids=["multilevel", "uniform", "hadamard", "noise"],
)
def test_guided_chroma_is_better_than_separate_chroma(options):
    measurements = measure(IMAGE, 0.25, **options)
    separate = recover(measurements, UnguidedLowRank()).image
    assert compute_chroma_mse(recover(measurements).image) < 0.9 * compute_chroma_mse(separate)


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [0.1, 0.25])
def test_edges_between_colors_of_equal_luma_are_as_sharp_as_without_guide(ratio):
    rows, columns = np.indices((128, 128))
    is_red = (rows + columns // 2) // 11 % 2 == 0
    image = np.where(is_red[..., None], [0.8, 0.2, 0.2], [0.2, 0.8, 0.2])

    def compute_mean_psnr(solver):
        return np.mean([reconstruct(image, ratio, solver, seed=seed).psnr_db for seed in range(3)])

    assert compute_mean_psnr(LowRank) > compute_mean_psnr(UnguidedLowRank) - 0.5


def test_guide_follows_the_scale_of_the_image():
    signed = IMAGE[:64, :64] - 0.5
    expected = reconstruct(signed).rsnr_db
    for scale in (1e-20, 1e20):
        assert reconstruct(signed * scale).rsnr_db == pytest.approx(expected, abs=0.1)


def test_run_that_is_cancelled_during_luma_returns_a_color_image():
    result = reconstruct(IMAGE, callback=lambda progress: progress.iteration == 2)
    assert result.status == "cancelled"
    assert compute_chroma_mse(result.image) < 0.1 * np.mean(split_planes(IMAGE, "ycc")[1:] ** 2)


def test_max_iter_bounds_the_iterations_of_the_image():
    assert reconstruct(IMAGE, max_iter=3).iterations == 3
