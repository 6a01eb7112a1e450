"""The initial estimate for the family "dense", whose back-projection is mostly aliasing."""

import torch
from torch import Tensor

from cs_image.torch.bases import build_dct_basis
from cs_image.torch.dataset import CROP_SIZE
from cs_image.torch.projection import SimulatedOperator, project_planes

_CORRELATION_LENGTH = 32  # Pixels.
_SPECTRUM_EXPONENT = -1.3
_ITERATION_COUNT = 20
_DAMPING = 1e-5
_MIN_ENERGY = 1e-20


class WienerEstimator:
    """Computes C Aᵀ(A C Aᵀ)⁻¹ y by conjugate gradients, with C diagonal in the DCT."""

    def __init__(self, device: torch.device) -> None:
        basis = build_dct_basis(CROP_SIZE)
        self._dct = torch.tensor(basis.matrix).float().to(device)
        frequencies = torch.tensor(basis.frequencies / (2 * CROP_SIZE)).float().to(device)
        radii = frequencies[:, None].hypot(frequencies)
        self._spectrum = (1 + (_CORRELATION_LENGTH * radii) ** 2) ** _SPECTRUM_EXPONENT

    def estimate_planes(self, operator: SimulatedOperator, target: Tensor) -> Tensor:
        """Return estimates of the zero-mean (P, S, S) `target`, consistent with A `target`."""
        residual = direction = project_planes(operator, target)
        x, energy = torch.zeros_like(residual), _compute_dot(residual, residual)
        for _ in range(_ITERATION_COUNT):
            smoothed = self._apply_covariance(direction)
            product = project_planes(operator, smoothed)
            step_size = energy / _compute_dot(direction, product.add(direction, alpha=_DAMPING))
            x = x.addcmul(step_size, smoothed)
            residual = residual.addcmul(step_size, product, value=-1)
            previous_energy, energy = energy, _compute_dot(residual, residual)
            direction = residual.addcmul(energy / previous_energy, direction)
        return x + project_planes(operator, target - x)

    def _apply_covariance(self, planes: Tensor) -> Tensor:
        return self._dct.T @ (self._dct @ planes @ self._dct.T * self._spectrum) @ self._dct


def _compute_dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True) + _MIN_ENERGY
