"""The optimizer and the trainer, for a few steps on the CPU."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from cs_image.errors import InputError
from cs_image.torch.dataset import build_dataset
from cs_image.torch.network import initialize_weights
from cs_image.torch.optimizer import Optimizer, orthogonalize_matrices
from cs_image.torch.options import TrainingOptions
from cs_image.torch.simulation import Simulator
from cs_image.torch.step import TrainingStep
from cs_image.torch.trainer import train_network
from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.weights import read_network, write_network

CONFIG = NetworkConfig(1, 8, 8, 0, 1, 0)
OPTIONS = TrainingOptions(600, max_step_count=2, sample_counts={"multilevel": 1})


@pytest.fixture(scope="module")
def dataset():
    cells = np.random.default_rng(0).integers(0, 256, (25, 25, 3), np.uint8)
    return build_dataset([cells.repeat(8, 0).repeat(8, 1)])


def build_trainable_weights():
    weights = initialize_weights(CONFIG)
    return {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}


@pytest.mark.parametrize("shape", [(2, 8, 24), (2, 24, 8)])
def test_orthogonalized_singular_values_are_near_one(shape):
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(1e-4 * torch.randn(shape)))
    np.testing.assert_allclose(singular_values, 1, atol=0.35)


def test_optimizer_ignores_non_finite_gradients():
    weights = build_trainable_weights()
    optimizer = Optimizer(weights, weight_decay=0)
    optimizer.learning_rate.fill_(0.1)
    optimizer.update_weights([torch.full_like(weight, torch.nan) for weight in weights.values()])
    torch.testing.assert_close(weights, build_trainable_weights())


def test_steps_raise_the_psnr_of_a_fixed_batch(dataset):
    weights = build_trainable_weights()
    optimizer = Optimizer(weights, weight_decay=0)
    simulator = Simulator(dataset, OPTIONS.sample_counts, torch.device("cpu"))
    step = TrainingStep(CONFIG, weights, simulator, optimizer, OPTIONS)
    optimizer.learning_rate.fill_(0.03)
    psnrs = []
    for _ in range(15):
        torch.manual_seed(0)
        step.psnr_sum.zero_()
        step.run()
        psnrs.append(step.psnr_sum.item())
    assert psnrs[-1] > psnrs[0] + 0.1


def test_trained_network_records_its_coverage_and_provenance(dataset, tmp_path):
    write_network(tmp_path / "weights.npz", train_network(dataset, CONFIG, OPTIONS))
    network = read_network(tmp_path / "weights.npz")
    assert list(network.coverage.ratio_ranges) == ["multilevel"]
    assert network.provenance["step_count"] == 2


def test_training_stops_after_the_duration(dataset):
    options = replace(OPTIONS, duration_seconds=1e-6, max_step_count=None)
    assert train_network(dataset, CONFIG, options).provenance["step_count"] == 1


def test_fine_tuning_starts_from_the_initial_weights_and_leaves_them_unchanged(dataset):
    initial_weights = initialize_weights(CONFIG, seed=5)
    network = train_network(dataset, CONFIG, OPTIONS, initial_weights=initial_weights)
    assert 0 < np.abs(network.weights["down"] - initial_weights["down"]).max() < 0.02
    np.testing.assert_equal(initial_weights, initialize_weights(CONFIG, seed=5))


def test_training_resumes_from_the_checkpoint(dataset, tmp_path):
    path, reports = tmp_path / "checkpoint.npz", []
    first = train_network(dataset, CONFIG, OPTIONS, checkpoint_path=path)
    restored = train_network(dataset, CONFIG, OPTIONS, checkpoint_path=path)
    np.testing.assert_equal(restored.weights, first.weights)

    options = replace(OPTIONS, max_step_count=4, report_interval_seconds=0)
    train_network(dataset, CONFIG, options, checkpoint_path=path, report_progress=reports.append)
    assert [report.step_count for report in reports] == [3, 4]
    with np.load(path) as checkpoint:
        assert checkpoint["update_count"] == 4
    with pytest.raises(InputError, match="another architecture"):
        train_network(dataset, replace(CONFIG, stage_count=2), OPTIONS, checkpoint_path=path)


def test_non_finite_loss_raises_without_writing_a_checkpoint(dataset, tmp_path):
    path = tmp_path / "checkpoint.npz"
    weights = {name: 1e30 * array for name, array in initialize_weights(CONFIG).items()}
    with pytest.raises(FloatingPointError, match="step 1"):
        train_network(dataset, CONFIG, OPTIONS, initial_weights=weights, checkpoint_path=path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"device": "cuda:99"}, "device='cuda:99' is unavailable"),
        ({"device": "abacus"}, "device='abacus' is unavailable"),
        ({"duration_seconds": 0}, "duration_seconds"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"sample_counts": {"radon": 1}}, "sample_counts"),
        ({"sample_counts": {}}, "sample_counts"),
    ],
)
def test_invalid_options_raise_input_error(dataset, fields, message):
    with pytest.raises(InputError, match=message):
        train_network(dataset, CONFIG, replace(OPTIONS, **fields))
