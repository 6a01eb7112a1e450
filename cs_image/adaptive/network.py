"""The small network that predicts the magnitude of each unmeasured coefficient.

It operates on the grid of blocks. training/predictor.py trains it through the same `run_network`.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from cs_image._util.arrays import Array

STAGE_COUNT = 2
"""The message-passing stages. Each extends the receptive field by one block in every direction."""

Tensor = Any
"""A NumPy array or a PyTorch tensor."""
Weights = Mapping[str, Tensor]


def run_network(
    features: Tensor, weights: Weights, gather_neighbors: Callable[[Tensor], Tensor]
) -> Tensor:
    """Map (..., block rows, block columns, features) to the 256 log magnitudes of each block.

    `gather_neighbors` concatenates the channels of each 3×3 neighborhood of blocks.
    """

    def apply_layer(name: str, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]) @ weights[name] + weights[f"{name}.bias"]
        return rows.reshape(*x.shape[:-1], -1)

    # The layer names are the keys of predictor.npz: "tell" computes a block's outgoing message,
    # "hear" aggregates the incoming ones, and "mix" computes the residual update.
    state = apply_layer("in", features).clip(min=0)
    for stage in range(STAGE_COUNT):
        messages = gather_neighbors(apply_layer(f"tell{stage}", state))
        hidden = (state + apply_layer(f"hear{stage}", messages)).clip(min=0)
        state = state + apply_layer(f"mix{stage}", hidden)
    return apply_layer("out", state.clip(min=0))


def predict_log_magnitudes(features: Array) -> Array:
    """Run the network in NumPy, with the packaged weights."""
    return run_network(features, _load_weights(), _gather_neighbors)


def _gather_neighbors(x: Array) -> Array:
    row_count, column_count, channel_count = x.shape
    padded = np.zeros((row_count + 2, column_count + 2, channel_count), x.dtype)
    padded[1:-1, 1:-1] = x
    neighbors = [padded[dy : dy + row_count, dx : dx + column_count] for dy, dx in np.ndindex(3, 3)]
    return np.concatenate(neighbors, axis=2)


@cache
def _load_weights() -> Weights:
    with files(__package__).joinpath("predictor.npz").open("rb") as file:
        return {name: array.astype(np.float32) for name, array in np.load(file).items()}
