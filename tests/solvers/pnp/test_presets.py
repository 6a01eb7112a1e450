"""The preset tables of `lowrank`, and the preset interface."""

from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from cs_image import InputError, reconstruct, sample
from cs_image.catalog import EFFORTS
from cs_image.denoisers.tv import TotalVariationProx
from cs_image.operators.traits import get_operator_family
from cs_image.solvers.pnp import PlugAndPlay, Preset, Schedule
from cs_image.solvers.pnp.presets import select_lowrank_preset

CAMERA = sample("camera")[::4, ::4]


def create_traits(ratio, family="multilevel", **overrides):
    values = {"is_mask": False, "measures_low_frequencies": True, "is_kspace_sampling": False}
    return SimpleNamespace(ratio=ratio, family=get_operator_family(family), **(values | overrides))


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("ratio", [0, 0.02, 0.07, 0.2, 1])
def test_every_combination_of_traits_has_a_denoising_preset(effort, ratio):
    noise = np.random.default_rng(0).standard_normal((24, 24), np.float32)
    for family, is_mask, is_coherent, is_kspace, is_chroma in product(
        ["multilevel", "adaptive"], *[[False, True]] * 4
    ):
        traits = create_traits(
            ratio,
            family,
            is_mask=is_mask,
            measures_low_frequencies=is_coherent,
            is_kspace_sampling=is_kspace,
        )
        preset = select_lowrank_preset(traits, effort, is_chroma=is_chroma)
        assert preset.create_denoiser()(noise, 4.0).std() < noise.std() / 2


def test_patch_size_grows_as_ratio_decreases():
    ratios = 0.2, 0.19, 0.07, 0.069, 0.02, 0.019
    presets = [select_lowrank_preset(create_traits(ratio), "normal") for ratio in ratios]
    assert [preset.create_denoiser().patch_size for preset in presets] == [5, 6, 6, 7, 7, 8]


def test_subclass_uses_the_candidate_preset_with_least_holdout_error():
    @dataclass(frozen=True, kw_only=True)
    class Identity(PlugAndPlay):
        def select_preset(self, problem):
            return Preset(lambda: lambda image, sigma: image.copy(), Schedule())

    @dataclass(frozen=True, kw_only=True)
    class IdentityOrTv(Identity):
        def list_candidate_presets(self, problem, x):
            return [Preset(TotalVariationProx, Schedule(momentum=0.3))]

    baseline = reconstruct(CAMERA, solver=Identity)
    assert reconstruct(CAMERA, solver=IdentityOrTv).psnr_db > baseline.psnr_db + 2


def create_solver(denoise):
    class CustomSolver(PlugAndPlay):
        def select_preset(self, problem):
            return Preset(lambda: denoise, Schedule())

    return CustomSolver


def test_preset_denoiser_may_return_float64():
    single = create_solver(lambda image, sigma: image.copy())
    double = create_solver(lambda image, sigma: image.astype(np.float64))
    expected = reconstruct(CAMERA, solver=single).image
    np.testing.assert_array_equal(reconstruct(CAMERA, solver=double).image, expected)


@pytest.mark.parametrize("denoise", [lambda image, sigma: None, lambda image, sigma: image[1:]])
def test_invalid_output_of_preset_denoiser_is_rejected(denoise):
    with pytest.raises(InputError, match="the denoiser returned shape"):
        reconstruct(CAMERA, solver=create_solver(denoise))


@pytest.mark.parametrize(
    ("name", "value"), [("decay", 1), ("decay", 0), ("final_iterations", -1), ("window_size", 0)]
)
def test_invalid_schedule_is_rejected(name, value):
    with pytest.raises(InputError, match=name):
        Schedule(**{name: value})
