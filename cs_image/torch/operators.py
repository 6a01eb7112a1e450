"""Random operators for a batch of planes, assembled on the device from the designs' choices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cs_image.torch.bases import build_hadamard_matrix
from cs_image.torch.dataset import CROP_SIZE
from cs_image.torch.designs import Design, Selection
from cs_image.torch.projection import GROUP_SIZE, SimulatedOperator
from cs_image.unrolled.conditioning import compute_row_weights

_PLANE_SIZE = CROP_SIZE**2
_DIRECT_SUBBAND = 3  # Sorts after the three mixed subbands.


class OperatorSampler:
    """Draws operators for consecutive runs of `plane_counts` planes, one run for each design."""

    def __init__(
        self, designs: Sequence[Design], plane_counts: Sequence[int], device: torch.device
    ) -> None:
        self._designs, self._plane_counts = designs, list(plane_counts)
        self._positions = torch.arange(_PLANE_SIZE, device=device)
        self._hadamard = torch.tensor(build_hadamard_matrix(GROUP_SIZE)).float().to(device)
        is_local = torch.tensor([design.has_local_mixtures for design in designs])
        self._is_local = is_local.repeat_interleave(torch.tensor(plane_counts))[:, None].to(device)

    def sample_operator(self, planes: Tensor, ratios: Tensor) -> SimulatedOperator:
        """Draw an operator for the (P, S, S) reference `planes` at their (P, 1) `ratios`."""
        selection = self._sample_selection(planes, ratios)
        measured, sizes = (selection.layout * _PLANE_SIZE).split([3, 2], 1)
        direct_count = (ratios * _PLANE_SIZE - measured.sum(1, keepdim=True)).round().clamp(min=0)
        mixed_count = (_PLANE_SIZE - direct_count) // GROUP_SIZE * GROUP_SIZE
        ends = ((sizes / GROUP_SIZE).round().cumsum(1) * GROUP_SIZE).minimum(mixed_count)
        order = self._sample_order(selection.priorities, direct_count, ends)
        inverse_order = torch.empty_like(order).scatter_(1, order, self._positions.expand_as(order))

        sizes = torch.cat([torch.zeros_like(mixed_count), ends, mixed_count], 1).diff()
        densities = measured / sizes.clamp(min=1)
        mixed_density = densities.gather(1, _label_subbands(self._positions, ends))
        is_mixed = self._positions < mixed_count
        is_direct = self._positions >= _PLANE_SIZE - direct_count
        row_mask = is_direct | (is_mixed & self._sample_rows(mixed_density))
        direct_density = self._compute_direct_density(is_direct.gather(1, inverse_order))
        density = torch.where(is_direct, direct_density.gather(1, order), mixed_density)
        return SimulatedOperator(
            row_basis=selection.row_basis,
            column_basis=selection.column_basis,
            order=order,
            inverse_order=inverse_order,
            signs=2.0 * (torch.rand_like(density) < 0.5) - 1,
            is_mixed=is_mixed,
            row_mask=row_mask,
            row_weights=row_mask * compute_row_weights(torch, density),
            hadamard=self._hadamard,
        )

    def _sample_selection(self, planes: Tensor, ratios: Tensor) -> Selection:
        counts = self._plane_counts
        runs = zip(self._designs, planes.split(counts), ratios.split(counts), strict=True)
        selections = [design.sample_selection(*inputs) for design, *inputs in runs]
        return Selection(*(torch.cat(field) for field in zip(*selections, strict=True)))

    def _compute_direct_density(self, is_direct: Tensor) -> Tensor:
        runs = zip(self._designs, is_direct.split(self._plane_counts), strict=True)
        return torch.cat([design.compute_direct_density(mask) for design, mask in runs])

    def _sample_order(self, priorities: Tensor, direct_count: Tensor, ends: Tensor) -> Tensor:
        """Sort the coefficients by subband, and shuffle them within it."""
        ranked = priorities.flatten(1).argsort(1)
        subbands = _label_subbands(self._positions, direct_count + ends)
        subbands = torch.where(self._positions < direct_count, _DIRECT_SUBBAND, subbands)
        draws = torch.rand(ranked.shape, device=ranked.device)
        fractions = torch.where(self._is_local, self._positions / _PLANE_SIZE, draws)
        return ranked.gather(1, (subbands + 0.99 * fractions).argsort(1))

    def _sample_rows(self, density: Tensor) -> Tensor:
        """Select rows by systematic sampling, which gives each subband its measurement count."""
        start = torch.rand_like(density[:, :1])
        before = (self._positions * density + start).floor()
        after = ((self._positions + 1) * density + start).floor()
        permutation = torch.rand(GROUP_SIZE, device=density.device).argsort()
        return (after > before).view(-1, GROUP_SIZE)[:, permutation].reshape(density.shape)


def _label_subbands(positions: Tensor, ends: Tensor) -> Tensor:
    return (positions >= ends[:, :1]).long() + (positions >= ends[:, 1:])
