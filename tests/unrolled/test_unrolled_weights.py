"""Weight files: round trips, quantization and invalid input."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cs_image.errors import InputError
from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.weights import (
    Coverage,
    TrainedNetwork,
    read_network,
    write_network,
)


@pytest.fixture
def network():
    config = NetworkConfig(2, 4, 8, 1, 1, 0)
    rng = np.random.default_rng(0)
    shapes = config.get_weight_shapes()
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    coverage = Coverage({"multilevel": (0.01, 0.75)}, max_relative_sigma=0.1)
    return TrainedNetwork(config, weights, coverage, {"step_count": 3})


@pytest.fixture
def path(tmp_path, network):
    write_network(tmp_path / "weights.npz", network)
    return tmp_path / "weights.npz"


def replace_entries(path, entries):
    """Replace entries of an NPZ file, and delete those whose value is None."""
    with np.load(path) as archive:
        arrays = dict(archive) | entries
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def test_unquantized_round_trip_is_exact(path, network):
    write_network(path, network, quantize=False)
    loaded = read_network(path)
    assert loaded.config == network.config
    assert loaded.coverage == network.coverage
    assert loaded.provenance == network.provenance
    np.testing.assert_equal(loaded.weights, network.weights)


def test_quantization_error_is_at_most_half_a_step_of_each_channel(path, network):
    network.weights["down"][0, 0] = 0
    network.weights["down"][0, 1] *= 1e-3
    write_network(path, network)
    for name, array in read_network(path).weights.items():
        expected = network.weights[name]
        channel_axes = tuple(range(2, expected.ndim))
        step = np.abs(expected).max(channel_axes, keepdims=True) / 127
        assert array.dtype == np.float32
        assert (np.abs(array - expected) <= 0.501 * step).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "other"}, "not a csimage network weights file"),
        ({"format_version": 2}, "format_version=2"),
        ({"config": {"stage_count": 2}}, "fine_channels"),
        ({"config": None}, "invalid weight file"),
        ({"coverage": {}}, "'ratio_ranges' is missing"),
        ({"coverage": {"ratio_ranges": {"mri": [0.1, 1]}, "max_relative_sigma": 0}}, "'mri'"),
        ({"coverage": {"ratio_ranges": {"dense": [0.5, 0.1]}, "max_relative_sigma": 0}}, "within"),
        ({"coverage": {"ratio_ranges": {}, "max_relative_sigma": -1}}, "max_relative_sigma"),
    ],
)
def test_reader_rejects_invalid_metadata(path, fields, message):
    with np.load(path) as archive:
        metadata = json.loads(str(archive["metadata"]))
    replace_entries(path, {"metadata": json.dumps(metadata | fields)})
    with pytest.raises(InputError, match=message):
        read_network(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"metadata": None}, "not a csimage network weights file"),
        ({"metadata": "{"}, "corrupt"),
        ({"up": None}, "missing or unexpected weights: up"),
        ({"up.scale": None}, "'up.scale' is missing"),
        ({"embedding": np.zeros(3)}, r"'embedding' has shape \(3,\)"),
        ({"embedding": np.full((34, 64), np.nan)}, "non-finite"),
        ({"embedding": np.zeros((34, 64), complex)}, "dtype complex128"),
        ({"embedding": np.array([{}])}, "allow_pickle=False"),
    ],
)
def test_reader_rejects_invalid_arrays(path, entries, message):
    replace_entries(path, entries)
    with pytest.raises(InputError, match=message):
        read_network(path)


@pytest.mark.parametrize("byte_count", [0, 10, 2000])
def test_reader_rejects_truncated_file(path, byte_count):
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match="corrupt"):
        read_network(path)


def test_missing_paths_raise_input_error(tmp_path, network):
    with pytest.raises(InputError, match="cannot read"):
        read_network(tmp_path / "missing.npz")
    with pytest.raises(InputError, match="cannot write"):
        write_network(tmp_path / "missing" / "weights.npz", network)


def test_config_rejects_zero_stages(network):
    with pytest.raises(InputError, match="stage_count"):
        replace(network.config, stage_count=0)


def test_coverage_checks_family_ratio_and_noise(network):
    assert network.coverage.is_supported("multilevel", 0.25, 0.1)
    assert not network.coverage.is_supported("fourier", 0.25)
    assert not network.coverage.is_supported("multilevel", 0.9)
    assert not network.coverage.is_supported("multilevel", 0.25, 0.2)
