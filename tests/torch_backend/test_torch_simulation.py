"""The training set and the simulated operators."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import cs_image
from cs_image.errors import InputError
from cs_image.torch.dataset import CROP_SIZE, build_dataset
from cs_image.torch.designs import DESIGNS
from cs_image.torch.graphics import GRAPHIC_SIZE, draw_graphic
from cs_image.torch.operators import OperatorSampler
from cs_image.torch.projection import (
    analyze_planes,
    build_data_consistency_step,
    project_planes,
    synthesize_planes,
)
from cs_image.torch.simulation import Simulator

CPU = torch.device("cpu")


def build_noise_image(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def sample_operator(name, planes, ratios):
    torch.manual_seed(0)
    sampler = OperatorSampler([DESIGNS[name](torch.arange(len(planes)))], [len(planes)], CPU)
    return sampler.sample_operator(planes, torch.tensor(ratios)[:, None])


@pytest.fixture(scope="module")
def problem():
    torch.manual_seed(0)
    dataset = build_dataset([build_noise_image(200, 210)])
    simulator = Simulator(dataset, {"multilevel": 1, "uniform": 1}, CPU)
    return simulator.sample_batch(), simulator.layout


def test_crops_lie_inside_their_image():
    height, width = 200, 230  # Too small for any reduced scale.
    dataset = build_dataset([build_noise_image(height, width)] * 2, graphics_fraction=0)
    image_indices, origins = np.divmod(dataset.origins, height * width)
    tops, lefts = np.divmod(origins, dataset.strides)
    assert set(image_indices) == {0, 1}
    assert tops.max() == height - CROP_SIZE
    assert lefts.max() == width - CROP_SIZE


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "no training image"),
        ([build_noise_image(100, 300)], "no training image"),
        ([np.zeros((200, 200, 3), np.uint8)], "no training image"),
        ([np.zeros((200, 200), np.uint8)], r"images\[0\] must be uint8 with shape"),
    ],
)
def test_dataset_rejects_unusable_images(images, message):
    with pytest.raises(InputError, match=message):
        build_dataset(images)


def test_graphics_are_not_uniform():
    rng = np.random.default_rng(0)
    for _ in range(12):
        graphic = draw_graphic(np.zeros((8, 8, 3), np.uint8), rng)
        assert graphic.shape == (GRAPHIC_SIZE, GRAPHIC_SIZE, 3)
        assert graphic.std((0, 1)).max() > 1


@pytest.mark.parametrize("name", DESIGNS)
def test_operator_is_an_orthogonal_projection_of_the_requested_rank(name):
    ratios = [0.01, 0.3, 1.0]
    planes = torch.randn(len(ratios), CROP_SIZE, CROP_SIZE)
    operator = sample_operator(name, planes, ratios)
    rows = analyze_planes(operator, planes)
    projected = project_planes(operator, planes)
    np.testing.assert_allclose(operator.row_mask.float().mean(1), ratios, atol=2e-4)
    np.testing.assert_allclose(rows.norm(dim=1), planes.norm(dim=(1, 2)), rtol=1e-4)
    np.testing.assert_allclose(synthesize_planes(operator, rows), planes, atol=1e-4)
    np.testing.assert_allclose(project_planes(operator, projected), projected, atol=1e-4)


def test_multilevel_back_projection_error_matches_the_real_operator():
    image = np.array(cs_image.sample("camera")[100 : 100 + CROP_SIZE, 150 : 150 + CROP_SIZE], "f4")
    real_operator = cs_image.operator("multilevel", image.shape, ratio=0.25)
    expected_error = np.linalg.norm(real_operator.adjoint(real_operator.forward(image)) - image)
    planes = torch.from_numpy(image)[None]
    projected = project_planes(sample_operator("multilevel", planes, [0.25]), planes)
    assert (projected - planes).norm().item() == pytest.approx(expected_error, rel=0.05)


def test_initial_estimate_is_consistent_and_grayscale_has_no_chroma(problem):
    batch, layout = problem
    enforce_data = build_data_consistency_step(
        batch.operator, layout, batch.target, batch.noise_energy
    )
    _, correction = enforce_data(batch.x0)
    assert correction.abs().max() < 1e-4
    assert not batch.reference[0, 1:].any()
    assert not enforce_data(torch.randn_like(batch.x0))[0][0, 1:].any()
    assert batch.reference[1, 1:].any()


def test_data_consistency_gradient_is_the_adjoint_of_its_linear_part(problem):
    batch, layout = problem
    enforce_data = build_data_consistency_step(
        batch.operator, layout, 0 * batch.target, 0 * batch.noise_energy
    )
    x = torch.randn_like(batch.x0).requires_grad_()
    product = sum((output * torch.randn_like(output)).sum() for output in enforce_data(x))
    (gradient,) = torch.autograd.grad(product, x)
    assert (gradient * x).sum().item() == pytest.approx(product.item(), abs=0.05)
