"""The refiner's architecture, for both NumPy and PyTorch. training/refiner.py trains it.

It is an unrolled network of six stages. Each is a small U-Net that updates the estimate, followed
by a data consistency step. No layer has a bias, so the network is equivariant to intensity scale.

The *guide* is the reconstruction to refine. Images have shape (N, H, W), and feature maps
(N, h, w, channels).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from cs_image._util.arrays import Array

type Tensor = Any
"""A NumPy array or a PyTorch tensor."""

STAGE_COUNT = 6
FINE_CHANNELS = 32
"""The number of feature channels at half resolution."""
COARSE_CHANNELS = 64
"""The number of feature channels at quarter resolution."""
SIZE_MULTIPLE = 4
"""The height and width of a stage's input must be multiples of this."""
HALO = 32
"""An upper bound on the radius of one stage's receptive field, in pixels."""
OPERATORS = ("multilevel", "adaptive", "hadamard", "uniform")
"""The operators in the training set."""

# The sampling ratio is encoded as its linear interpolation weights on these knots.
_LOG_RATIO_KNOTS = np.log([0.01, 0.04, 0.1, 0.25, 0.6])
CONDITIONING_SIZE = len(OPERATORS) + len(_LOG_RATIO_KNOTS) + 1

# The typical ratio of image gradients to errors. It brings all inputs and outputs to one scale.
_ERROR_SCALE = 3


def encode_conditioning(operator: str, ratio: float, *, is_guided: bool = True) -> Array:
    """Encode the operator (one-hot), the sampling ratio and the use of a guide as one vector."""
    one_hot = [operator == name for name in OPERATORS]
    knot_weights = [
        np.interp(math.log(ratio), _LOG_RATIO_KNOTS, indicator)
        for indicator in np.eye(len(_LOG_RATIO_KNOTS))
    ]
    return np.array([*one_hot, *knot_weights, is_guided], np.float32)


@dataclass(frozen=True)
class Network:
    """The U-Nets of all stages, on one array backend.

    Attributes
    ----------
    xp : module
        `numpy` or `torch`.
    weights : mapping
        The weights by "STAGE.LAYER", as in weights.npz. "STAGE.traits" is the matrix that embeds
        the conditioning vector. The others are convolutions, stored as (outputs, taps × inputs).
    convolve : callable
        ``convolve(features, layer_weights)`` applies one convolution.
    """

    xp: ModuleType
    weights: Mapping[str, Tensor]
    convolve: Callable[[Tensor, Tensor], Tensor]

    def stack_inputs(self, x: Tensor, correction: Tensor, guide_difference: Tensor) -> Tensor:
        """Return the (N, H, W, 4) input of a stage.

        It holds the gradient of `x` rather than `x`, which makes a stage invariant to an offset.
        """
        vertical_gradient = self.xp.diff(x, axis=1, append=x[:, -1:])
        horizontal_gradient = self.xp.diff(x, axis=2, append=x[:, :, -1:])
        channels = [
            vertical_gradient,
            horizontal_gradient,
            _ERROR_SCALE * correction,
            _ERROR_SCALE * guide_difference,
        ]
        return self.xp.stack(channels, -1)

    def apply_stage(
        self,
        stage_index: int,
        inputs: Tensor,
        state: Tensor | None,
        conditioning: Tensor,
        noise_std: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the update to the estimate, and the hidden state for the next stage."""

        def apply_layer(name: str, features: Tensor) -> Tensor:
            return self.convolve(features, self.weights[f"{stage_index}.{name}"])

        def apply_residual_block(name: str, features: Tensor) -> Tensor:
            hidden = self._apply_relu(apply_layer(f"{name}.1", features))
            return features + apply_layer(f"{name}.2", hidden)

        embedding = (conditioning @ self.weights[f"{stage_index}.traits"])[:, None, None]
        fine_modulation = embedding[..., :FINE_CHANNELS]
        coarse_modulation = embedding[..., FINE_CHANNELS:-FINE_CHANNELS]
        noise_embedding = embedding[..., -FINE_CHANNELS:]

        fine = apply_layer("in", _space_to_depth(inputs))
        fine = fine + noise_embedding * noise_std[:, None, None, None]
        if state is not None:
            fine = state + fine
        fine = apply_residual_block("before", fine * (1 + fine_modulation))

        coarse = apply_layer("down", _space_to_depth(fine)) * (1 + coarse_modulation)
        coarse = apply_residual_block("first", coarse)
        coarse = apply_residual_block("second", coarse)

        fine = fine + _depth_to_space(apply_layer("up", coarse))
        fine = apply_residual_block("after", fine)
        update = _depth_to_space(apply_layer("out", fine))[..., 0] / _ERROR_SCALE
        return update, fine

    def _apply_relu(self, features: Tensor) -> Tensor:
        """Apply ReLU in place."""
        if self.xp is np:
            return np.maximum(features, 0, out=features)
        return features.relu_()


def run_stages(
    x0: Tensor,
    guide: Tensor | None,
    apply_stage: Callable[[int, Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]],
    compute_correction: Callable[[Tensor], tuple[Tensor, Tensor]],
) -> Tensor:
    """Run the unrolled network.

    Parameters
    ----------
    x0 : Tensor
        The initial estimate.
    guide : Tensor or None
        The reconstruction to refine. It is None in the first phase of training.
    apply_stage : callable
        ``apply_stage(stage_index, x, correction, state)`` returns the update to `x` and the next
        hidden state. `correction` is that of the previous data consistency step.
    compute_correction : callable
        ``compute_correction(x)`` returns the minimum-norm change that makes `x` consistent with
        the measurements, and the step size to apply it with.

    Returns
    -------
    Tensor
        The output of the last stage, averaged with `guide` if there is one.
    """
    initial_correction, _ = compute_correction(x0)
    x = x0 + initial_correction
    correction = 0 * x0
    state = None
    for stage_index in range(STAGE_COUNT):
        update, state = apply_stage(stage_index, x, correction, state)
        x = x + update
        correction, step_size = compute_correction(x)
        x = x + step_size * correction
    return x if guide is None else (x + guide) / 2


def initialize_estimate(operator: str, guide: Array) -> Array:
    """Return `x0` for `run_stages`.

    Zero, which becomes the back-projection, is better than the guide because its errors are
    different. The exception is "uniform", whose back-projection is dominated by noise.
    """
    return guide if operator == "uniform" else np.zeros_like(guide)


def apply_dihedral(
    x: Tensor, dihedral_index: int, xp: ModuleType, *, inverse: bool = False
) -> Tensor:
    """Apply one of the eight symmetries of a square to images, or its inverse.

    Bit 0 of `dihedral_index` flips horizontally, bit 1 flips vertically, and bit 2 then transposes.
    """
    flipped_axes = []
    if dihedral_index & 1:
        flipped_axes.append(-1)
    if dihedral_index & 2:
        flipped_axes.append(-2)
    is_transposed = dihedral_index & 4
    if not is_transposed:
        return xp.flip(x, flipped_axes)
    if inverse:
        return xp.flip(x.swapaxes(-1, -2), flipped_axes)
    return xp.flip(x, flipped_axes).swapaxes(-1, -2)


def compute_step_size(residual_power: float, noise_std: float) -> float:
    """Return the fraction of the mean squared residual that the noise does not account for."""
    noise_power = noise_std**2
    return 1 - noise_power / residual_power if residual_power > noise_power else 0.0


def _space_to_depth(features: Tensor) -> Tensor:
    """Halve the height and width, by moving each 2×2 cell into the channels."""
    batch_size, height, width, channels = features.shape
    cells = features.reshape(batch_size, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    return cells.reshape(batch_size, height // 2, width // 2, 4 * channels)


def _depth_to_space(features: Tensor) -> Tensor:
    """Double the height and width: the inverse of `_space_to_depth`."""
    batch_size, height, width, channels = features.shape
    cells = features.reshape(batch_size, height, width, 2, channels // 2).swapaxes(2, 3)
    return cells.reshape(batch_size, 2 * height, 2 * width, channels // 4)
