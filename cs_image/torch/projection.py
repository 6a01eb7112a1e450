"""Applying a simulated operator: its transform, and the differentiable data-consistency step."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cs_image.unrolled.conditioning import compute_step_size
from cs_image.unrolled.network import DataConsistencyStep

GROUP_SIZE = 64
"""The number of coefficients that one Hadamard transform mixes."""


class SimulatedOperator(NamedTuple):
    """For each of P planes of S × S pixels, a subset of the rows of an orthonormal transform.

    The transform is a separable basis, a permutation, random signs, and a Hadamard transform of
    some groups of `GROUP_SIZE` coefficients.

    Attributes
    ----------
    row_basis, column_basis, hadamard : (P, S, S), (P, S, S) and (GROUP_SIZE, GROUP_SIZE) tensor
        The matrices of the transform.
    order, inverse_order, signs, is_mixed : (P, S²) tensor
        The permutation, its inverse, the signs, and where the Hadamard transform applies.
    row_mask, row_weights : (P, S²) tensor
        Which rows are measured, and their `compute_row_weights`, which is 0 for the others.
    """

    row_basis: Tensor
    column_basis: Tensor
    order: Tensor
    inverse_order: Tensor
    signs: Tensor
    is_mixed: Tensor
    row_mask: Tensor
    row_weights: Tensor
    hadamard: Tensor


class PlaneLayout(NamedTuple):
    """The map between N images of three planes and the P planes that are not absent chroma.

    Attributes
    ----------
    source_indices : (P,) tensor
        Each plane's index among the 3 N planes of the images.
    plane_indices, is_present : (N, 3) tensor
        The inverse map, and where it is defined.
    """

    source_indices: Tensor
    plane_indices: Tensor
    is_present: Tensor


def build_plane_layout(is_color: Tensor) -> PlaneLayout:
    """Return the layout of a batch, from the (N,) boolean tensor `is_color`."""
    is_present = torch.stack([torch.ones_like(is_color), is_color, is_color], 1)
    plane_indices = is_present.flatten().cumsum(0).view(-1, 3) - 1
    return PlaneLayout(is_present.flatten().nonzero()[:, 0], plane_indices, is_present)


def pack_planes(layout: PlaneLayout, images: Tensor) -> Tensor:
    """Select the (P, ...) present planes of an (N, 3, ...) tensor."""
    return images.flatten(0, 1)[layout.source_indices]


def unpack_planes(layout: PlaneLayout, planes: Tensor) -> Tensor:
    """Arrange (P, S, S) planes as (N, 3, S, S) images, with zeros for absent chroma."""
    return planes[layout.plane_indices] * layout.is_present[..., None, None]


def analyze_planes(operator: SimulatedOperator, planes: Tensor) -> Tensor:
    """Apply all rows of the transform, measured or not: (P, S, S) to (P, S²)."""
    coefficients = (operator.row_basis @ planes @ operator.column_basis.mT).flatten(1)
    return _mix_groups(operator, coefficients.gather(1, operator.order) * operator.signs)


def synthesize_planes(operator: SimulatedOperator, rows: Tensor) -> Tensor:
    """Apply the adjoint of `analyze_planes`, which is also its inverse."""
    coefficients = (_mix_groups(operator, rows) * operator.signs).gather(1, operator.inverse_order)
    return operator.row_basis.mT @ coefficients.view_as(operator.row_basis) @ operator.column_basis


def project_planes(operator: SimulatedOperator, planes: Tensor) -> Tensor:
    """Return AᵀA `planes`."""
    return synthesize_planes(operator, analyze_planes(operator, planes) * operator.row_mask)


def _mix_groups(operator: SimulatedOperator, values: Tensor) -> Tensor:
    mixed = values.reshape(-1, GROUP_SIZE) @ operator.hadamard
    return torch.where(operator.is_mixed, mixed.view_as(values), values)


def _compute_forward(
    operator: SimulatedOperator,
    layout: PlaneLayout,
    target: Tensor,
    noise_energy: Tensor,
    x: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    planes = pack_planes(layout, x)
    # Subtracting first keeps the rounding error of TF32 products relative to the small difference.
    residual = analyze_planes(operator, target - planes) * operator.row_mask
    step_size = compute_step_size(torch, residual.square().sum(1, keepdim=True), noise_energy)
    planes = planes + synthesize_planes(operator, step_size * residual)
    correction = synthesize_planes(operator, operator.row_weights * residual)
    return unpack_planes(layout, planes), unpack_planes(layout, correction), step_size


def _compute_backward(
    operator: SimulatedOperator,
    layout: PlaneLayout,
    step_size: Tensor,
    x_gradient: Tensor,
    correction_gradient: Tensor,
) -> Tensor:
    planes = pack_planes(layout, x_gradient)
    correction = pack_planes(layout, correction_gradient)
    rows = analyze_planes(operator, planes) * operator.row_mask * step_size
    rows = rows + analyze_planes(operator, correction) * operator.row_weights
    return unpack_planes(layout, planes - synthesize_planes(operator, rows))


class _DataConsistency(torch.autograd.Function):
    """The step size counts as a constant, so the backward pass needs no activations or scatters."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, compute_forward: Callable, compute_backward: Callable
    ) -> tuple[Tensor, Tensor]:
        x, correction, context.step_size = compute_forward(x.detach().contiguous())
        context.compute_backward = compute_backward
        return x, correction

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        contiguous_gradients = [gradient.contiguous() for gradient in gradients]
        return context.compute_backward(context.step_size, *contiguous_gradients), None, None


def build_data_consistency_step(
    operator: SimulatedOperator,
    layout: PlaneLayout,
    target: Tensor,
    noise_energy: Tensor,
    *,
    use_compiler: bool = False,
) -> DataConsistencyStep:
    """Return the `enforce_data` argument of `run_network`.

    Parameters
    ----------
    operator, layout
        The operator of each plane, and the planes of each image.
    target : (P, S, S) tensor
        The reference plus noise, so that y = A `target`.
    noise_energy : (P, 1) tensor
        The measurement count times sigma².
    use_compiler : bool, optional
        Whether to use `torch.compile`.
    """
    forward: Callable = _compute_forward
    backward: Callable = _compute_backward
    if use_compiler:
        forward, backward = _compile_function(forward), _compile_function(backward)
    forward = partial(forward, operator, layout, target, noise_energy)
    backward = partial(backward, operator, layout)
    return lambda x: _DataConsistency.apply(x, forward, backward)


@cache
def _compile_function(function: Callable) -> Callable:
    return torch.compile(function, dynamic=False)
