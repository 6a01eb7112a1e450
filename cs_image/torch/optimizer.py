"""Muon for the hidden convolutions and Adam for the rest, with all state in device tensors."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

_ADAM_WEIGHT_NAMES = ("output", "embedding", "modulation")
_ADAM_RATE_FACTOR = 1 / 3
_ADAM_BETA1, _ADAM_BETA2 = 0.9, 0.98
_MUON_MOMENTUM = 0.93
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATION_COUNT = 5
_EPSILON = 1e-8


def orthogonalize_matrices(x: Tensor) -> Tensor:
    """Move the singular values of a stack of matrices close to 1, by Newton-Schulz iteration."""
    if x.shape[1] > x.shape[2]:
        return orthogonalize_matrices(x.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm(dim=(1, 2), keepdim=True) + _EPSILON**2)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(_NEWTON_SCHULZ_ITERATION_COUNT):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, polynomial, x, beta=linear)
    return x.float()


class Optimizer:
    """Updates `weights` in place, without synchronization, so a CUDA graph can hold the update.

    Attributes
    ----------
    learning_rate : 0-d tensor
        The spectral norm of a Muon update. It starts at 0; set it with `fill_`.
    state : dict of tensors
        Everything that a checkpoint needs besides the weights.
    """

    def __init__(self, weights: Mapping[str, Tensor], weight_decay: float) -> None:
        self._weights, self._weight_decay = weights, weight_decay
        self.learning_rate = weights["output"].new_zeros(())
        self.state = {"update_count": torch.zeros_like(self.learning_rate)}
        for name, weight in weights.items():
            self.state[f"momentum.{name}"] = torch.zeros_like(weight)
        for name in _ADAM_WEIGHT_NAMES:
            self.state[f"variance.{name}"] = torch.zeros_like(weights[name])

    @torch.no_grad()
    def update_weights(self, gradients: Sequence[Tensor]) -> None:
        """Apply `gradients`, in the order of the weights.

        They are normalized jointly, so that no batch dominates the momentum, and non-finite
        elements count as 0.
        """
        gradients = [gradient.nan_to_num(0, 0, 0) for gradient in gradients]
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm() + _EPSILON
        self.state["update_count"] += 1
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
            if name in _ADAM_WEIGHT_NAMES:
                update = self._compute_adam_update(name, gradient / norm)
            else:
                update = self._compute_muon_update(name, gradient / norm)
            weight.addcmul_(update, self.learning_rate, value=-1)

    def _compute_muon_update(self, name: str, gradient: Tensor) -> Tensor:
        momentum = self.state[f"momentum.{name}"].lerp_(gradient, 1 - _MUON_MOMENTUM)
        nesterov_momentum = gradient.lerp(momentum, _MUON_MOMENTUM)
        update = orthogonalize_matrices(nesterov_momentum.flatten(2)).reshape(gradient.shape)
        return update.add(self._weights[name], alpha=self._weight_decay)

    def _compute_adam_update(self, name: str, gradient: Tensor) -> Tensor:
        momentum = self.state[f"momentum.{name}"].lerp_(gradient, 1 - _ADAM_BETA1)
        variance = self.state[f"variance.{name}"].lerp_(gradient.square(), 1 - _ADAM_BETA2)
        count = self.state["update_count"]
        momentum = momentum / (1 - (math.log(_ADAM_BETA1) * count).exp())
        variance = variance / (1 - (math.log(_ADAM_BETA2) * count).exp())
        return _ADAM_RATE_FACTOR * momentum / (variance.sqrt() + _EPSILON)
