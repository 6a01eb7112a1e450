"""The PyTorch back end of `cs_image.unrolled.network`, and the initialization of its weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.network import BOX_SIZE, Backend, run_stage

# Residual branches and the output start small, so that an untrained stage is nearly the identity.
_RESIDUAL_GAIN = 0.1
_OUTPUT_GAIN = 0.02
_EMBEDDING_STD = 0.5
_MAX_BOX_MATRIX_SIZE = 256  # The box filter of a training crop is two small matrix products.


def _convolve_features(x: Tensor, weight: Tensor) -> Tensor:
    if weight.shape[1] == 1:
        return x @ weight.flatten(1).T
    result = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), padding=1)
    return result.permute(0, 2, 3, 1)


def _cast_tensor(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype)


def _compute_local_mean(x: Tensor) -> Tensor:
    height, width = x.shape[-2:]
    if max(height, width) <= _MAX_BOX_MATRIX_SIZE:
        return _build_box_matrix(height, x) @ x @ _build_box_matrix(width, x).T
    radius = BOX_SIZE // 2
    x = functional.avg_pool2d(x, (BOX_SIZE, 1), 1, (radius, 0), count_include_pad=False)
    return functional.avg_pool2d(x, (1, BOX_SIZE), 1, (0, radius), count_include_pad=False)


def _build_box_matrix(size: int, like: Tensor) -> Tensor:
    radius = BOX_SIZE // 2
    window = like.new_ones(size, size).triu(-radius).tril(radius)
    return window / window.sum(1, keepdim=True)


TORCH_BACKEND = Backend(torch, _convolve_features, torch.relu, _cast_tensor, _compute_local_mean)


def initialize_weights(config: NetworkConfig, seed: int = 0) -> dict[str, np.ndarray]:
    """Return random float32 weights from which to train a network of this `config`."""
    rng = np.random.default_rng(seed)
    return {
        name: _get_initial_std(name, shape) * rng.standard_normal(shape, np.float32)
        for name, shape in config.get_weight_shapes().items()
    }


def _get_initial_std(name: str, shape: tuple[int, ...]) -> float:
    if name == "modulation":
        return 0.0
    if name == "embedding":
        return _EMBEDDING_STD
    unit_gain_std = 1 / math.sqrt(math.prod(shape[2:]))
    if name == "output":
        return _OUTPUT_GAIN * unit_gain_std
    return _RESIDUAL_GAIN * unit_gain_std if name.endswith(("_b", "up")) else unit_gain_std


def compile_training_stage() -> Callable[..., tuple[Tensor, Tensor, Tensor]]:
    """Return `run_stage` compiled for training, with one graph for all stages."""
    compiled_stage = torch.compile(run_stage, dynamic=False)

    def run_compiled_stage(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        *parameters, high_pass, correction, fine, coarse = arguments
        # The first stage's inputs are constants, which would need a graph of their own.
        inputs = [
            x if x.requires_grad else x.detach().requires_grad_().clone()
            for x in (high_pass, correction, fine, coarse)
        ]
        return compiled_stage(*parameters, *inputs)

    return run_compiled_stage
