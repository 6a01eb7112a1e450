"""Weight files: a network's architecture, quantized weights, coverage and provenance.

A weight file is an NPZ archive. Its entry "metadata" is a JSON object with the keys "format",
"format_version", "config", "coverage" and "provenance". The other entries are those of
`NetworkConfig.get_weight_shapes`. Each is a float array, or an int8 array with an entry
"<name>.scale" that holds one factor for each stage and output channel.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs_image.errors import InputError
from cs_image.unrolled.archive import read_archive, write_archive
from cs_image.unrolled.conditioning import OPERATOR_FAMILIES
from cs_image.unrolled.config import NetworkConfig

FORMAT_NAME = "csimage network weights"
FORMAT_VERSION = 1

_FLOAT16_WEIGHT_NAMES = ("input", "output", "embedding", "modulation")  # Small, so not quantized.
_MAX_INT8 = 127
_SCALE_SUFFIX = ".scale"


@dataclass(frozen=True)
class Coverage:
    """The problems that a network was trained for.

    Attributes
    ----------
    ratio_ranges : mapping
        For each operator family served, the lowest and the highest ratio of the whole image.
    max_relative_sigma : float
        The highest standard deviation of the noise in a measurement by a unit-norm row, over
        the range of the image's values. The lowest is 0.
    """

    ratio_ranges: Mapping[str, tuple[float, float]]
    max_relative_sigma: float

    def __post_init__(self) -> None:
        for family, (low, high) in self.ratio_ranges.items():
            if family not in OPERATOR_FAMILIES:
                raise InputError(f"ratio_ranges has the unknown operator family {family!r}")
            if not 0 < low <= high <= 1:
                raise InputError(f"ratio_ranges[{family!r}] is not within (0, 1]: {(low, high)}")
        if not 0 <= self.max_relative_sigma < math.inf:
            raise InputError(f"max_relative_sigma must be >= 0, got {self.max_relative_sigma}")

    def is_supported(self, family: str, ratio: float, relative_sigma: float = 0.0) -> bool:
        """Return whether the operator family, the ratio and the noise are all within range."""
        if family not in self.ratio_ranges:
            return False
        low, high = self.ratio_ranges[family]
        return low <= ratio <= high and relative_sigma <= self.max_relative_sigma


@dataclass(frozen=True)
class TrainedNetwork:
    """The contents of a weight file.

    Attributes
    ----------
    config : NetworkConfig
        The architecture.
    weights : mapping
        Float32 arrays with the shapes of `config.get_weight_shapes()`.
    coverage : Coverage
        The problems that the weights serve.
    provenance : mapping
        How the weights were trained, as JSON-serializable values.
    """

    config: NetworkConfig
    weights: Mapping[str, np.ndarray]
    coverage: Coverage
    provenance: Mapping[str, Any]

    def __post_init__(self) -> None:
        check_weights(self.config, self.weights)


def check_weights(config: NetworkConfig, weights: Mapping[str, np.ndarray]) -> None:
    """Raise InputError unless `weights` are finite and have the names and shapes of `config`."""
    expected_shapes = config.get_weight_shapes()
    if names := sorted(expected_shapes.keys() ^ weights.keys()):
        raise InputError(f"missing or unexpected weights: {', '.join(names)}")
    for name, array in weights.items():
        if array.shape != (shape := expected_shapes[name]):
            raise InputError(f"weight {name!r} has shape {array.shape}, expected {shape}")
        if not np.isfinite(array).all():
            raise InputError(f"weight {name!r} has non-finite values")


def write_network(path: Path | str, network: TrainedNetwork, *, quantize: bool = True) -> None:
    """Write a weight file, and replace `path` atomically.

    Parameters
    ----------
    path : path-like
        The destination.
    network : TrainedNetwork
        What to write.
    quantize : bool, optional
        Whether to store int8 and float16 instead of float32, at about a quarter of the size.

    Raises
    ------
    InputError
        If `path` cannot be written.
    """
    header = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "config": asdict(network.config),
        "coverage": asdict(network.coverage),
        "provenance": dict(network.provenance),
    }
    arrays = _quantize_weights(network.weights) if quantize else network.weights
    write_archive(Path(path), header, arrays, compress=True)


def read_network(path: Path | str) -> TrainedNetwork:
    """Read a weight file, and convert its weights to float32.

    Raises
    ------
    InputError
        If the file is unreadable, corrupt, of another format or version, or inconsistent.
    """
    header, arrays = read_archive(Path(path), FORMAT_NAME, FORMAT_VERSION)
    try:
        ranges = dict(header["coverage"]["ratio_ranges"])
        coverage = Coverage(
            {family: (low, high) for family, (low, high) in ranges.items()},
            header["coverage"]["max_relative_sigma"],
        )
        config = NetworkConfig(**header["config"])
        weights = _dequantize_weights(arrays)
        return TrainedNetwork(config, weights, coverage, dict(header["provenance"]))
    except KeyError as error:
        raise InputError(f"{path} is an invalid weight file: {error} is missing") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is an invalid weight file: {error}") from error


def _quantize_weights(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, array in weights.items():
        if name in _FLOAT16_WEIGHT_NAMES:
            arrays[name] = array.astype(np.float16)
            continue
        scale = np.abs(array).max(axis=(2, 3, 4), keepdims=True) / _MAX_INT8
        arrays[name] = np.rint(array / np.where(scale > 0, scale, 1)).astype(np.int8)
        arrays[name + _SCALE_SUFFIX] = scale.astype(np.float32)
    return arrays


def _dequantize_weights(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    weights = {}
    for name, array in arrays.items():
        if name.endswith(_SCALE_SUFFIX):
            continue
        if array.dtype == np.int8:
            array = array * arrays[name + _SCALE_SUFFIX]
        if array.dtype.kind != "f":
            raise InputError(f"weight {name!r} has dtype {array.dtype}, expected int8 or float")
        weights[name] = array.astype(np.float32)
    return weights
