"""Training problems, generated on the device with static shapes, so a CUDA graph can hold them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from cs_image.errors import InputError
from cs_image.torch.augmentation import CropSampler
from cs_image.torch.dataset import PatchDataset
from cs_image.torch.designs import DESIGNS
from cs_image.torch.operators import OperatorSampler
from cs_image.torch.projection import (
    SimulatedOperator,
    build_plane_layout,
    pack_planes,
    project_planes,
    unpack_planes,
)
from cs_image.torch.wiener import WienerEstimator
from cs_image.unrolled.conditioning import OPERATOR_FAMILIES, encode_condition
from cs_image.unrolled.weights import Coverage

_YCC_DIRECTIONS = ((1.0, 1.0, 1.0), (1.0, 0.0, -1.0), (1.0, -2.0, 1.0))
# The log ratio has a triangular distribution. Dense operators map it to a narrower range.
_MIN_RATIO, _MODAL_RATIO, _MAX_RATIO = 0.005, 0.25, 0.85
_DENSE_RATIO_OFFSET, _DENSE_RATIO_SCALE = 0.04, 0.7
_MIN_PLANE_RATIO = 0.001
# The ratios that the distribution covers well: it vanishes at its limits.
_RATIO_COVERAGE, _DENSE_RATIO_COVERAGE = (0.01, 0.75), (0.05, 0.55)
_PLANE_BUDGETS = (2.4, 0.39, 0.21)  # Each YCC plane's ratio over the image's.
_LOG2_CHROMA_BUDGET_RANGE = (-0.7, 0.5)
_EQUAL_BUDGET_PROBABILITY = 0.12
_NOISE_PROBABILITY = 0.2
_MIN_SIGMA, _MAX_SIGMA = 0.7 / 255, 28 / 255


class Batch(NamedTuple):
    """N training problems, with P present planes of S × S pixels.

    Attributes
    ----------
    reference, x0 : (N, 3, S, S) tensor
        The zero-mean YCC images, and their initial estimates.
    condition, sigma : (N, CONDITION_SIZE) and (N,) tensor
        The arguments of `run_network`.
    target, noise_energy, operator
        The arguments of `build_data_consistency_step`.
    """

    reference: Tensor
    x0: Tensor
    condition: Tensor
    sigma: Tensor
    target: Tensor
    noise_energy: Tensor
    operator: SimulatedOperator

    def list_tensors(self) -> list[Tensor]:
        """Return all tensors, including the operator's."""
        return [*self[:-1], *self.operator]


class Simulator:
    """Draws batches of problems. The samples are alternately grayscale and color.

    Parameters
    ----------
    dataset : PatchDataset
        The source of the reference images.
    sample_counts : mapping
        The samples per batch of each key of `DESIGNS`. With fewer than two, an operator is
        simulated only in grayscale or only in color.
    device : torch.device
        Where to generate the problems.

    Attributes
    ----------
    layout : PlaneLayout
        The planes of every batch.
    coverage : Coverage
        The problems that training on these batches prepares a network for.
    """

    def __init__(
        self, dataset: PatchDataset, sample_counts: Mapping[str, int], device: torch.device
    ) -> None:
        _check_sample_counts(sample_counts)
        counts = {name: sample_counts[name] for name in DESIGNS if sample_counts.get(name)}
        self._count, self._device = sum(counts.values()), device
        self._is_color = torch.arange(self._count, device=device) % 2 == 1
        self.layout = build_plane_layout(self._is_color)
        self._sample_indices = self.layout.source_indices // 3

        designs, plane_counts, families = [], [], list[str]()
        for name, count in counts.items():
            indices = self._sample_indices - len(families)
            indices = indices[(indices >= 0) & (indices < count)]
            designs.append(DESIGNS[name](indices))
            plane_counts.append(len(indices))
            families += [designs[-1].family] * count
        self._families = torch.tensor(list(map(OPERATOR_FAMILIES.index, families)), device=device)
        self._is_dense = self._families == OPERATOR_FAMILIES.index("dense")
        self._dense_plane_count = int(self._is_dense[self._sample_indices].sum())
        ratio_ranges = {
            family: _DENSE_RATIO_COVERAGE if family == "dense" else _RATIO_COVERAGE
            for family in families
        }
        self.coverage = Coverage(ratio_ranges, max_relative_sigma=_MAX_SIGMA)

        self._crops = CropSampler(dataset, self._count, device)
        self._operators = OperatorSampler(designs, plane_counts, device)
        self._wiener = WienerEstimator(device)
        directions = torch.tensor(_YCC_DIRECTIONS, device=device)
        self._ycc = directions / directions.norm(dim=1, keepdim=True)
        self._budgets = torch.tensor(_PLANE_BUDGETS, device=device)
        self._is_chroma = torch.arange(3, device=device) > 0

    @torch.no_grad()
    def sample_batch(self) -> Batch:
        """Draw new images, operators, ratios and noise from the device's global generator."""
        planes = self._sample_planes()
        ratios, sigma = self._sample_plane_ratios(), self._sample_sigma()
        operator = self._operators.sample_operator(
            planes, pack_planes(self.layout, ratios)[:, None]
        )
        plane_sigma = sigma[self._sample_indices, None]
        target = planes + plane_sigma[..., None] * torch.randn_like(planes)
        return Batch(
            reference=unpack_planes(self.layout, planes),
            x0=unpack_planes(self.layout, self._initialize_planes(operator, target)),
            condition=encode_condition(torch, self._families, ratios, self._is_color, sigma > 0),
            sigma=sigma,
            target=target,
            noise_energy=plane_sigma**2 * operator.row_mask.sum(1, keepdim=True),
            operator=operator,
        )

    def _sample_uniform(self, *shape: int) -> Tensor:
        return torch.rand(self._count, *shape, device=self._device)

    def _sample_planes(self) -> Tensor:
        rgb = self._crops.sample_crops()
        gray = _quantize_to_8_bits(self._crops.compute_luma(rgb))
        ycc = (_quantize_to_8_bits(rgb)[:, None] * self._ycc[..., None, None]).sum(2)
        images = torch.where(self._is_color[:, None, None, None], ycc, gray)
        planes = pack_planes(self.layout, images)
        return planes - planes.mean((1, 2), keepdim=True)

    def _sample_image_ratios(self) -> Tensor:
        low, mode, high = map(math.log, (_MIN_RATIO, _MODAL_RATIO, _MAX_RATIO))
        # Stratified quantiles lower the variance of the gradient.
        quantiles = (self._sample_uniform().argsort() + self._sample_uniform()) / self._count
        rising = low + (quantiles * (high - low) * (mode - low)).sqrt()
        falling = high - ((1 - quantiles).clamp(min=0) * (high - low) * (high - mode)).sqrt()
        ratios = torch.where(rising < mode, rising, falling).exp()
        dense_ratios = _DENSE_RATIO_OFFSET + _DENSE_RATIO_SCALE * ratios
        return torch.where(self._is_dense, dense_ratios, ratios)

    def _sample_plane_ratios(self) -> Tensor:
        low, high = _LOG2_CHROMA_BUDGET_RANGE
        log2_factors = (low + (high - low) * self._sample_uniform(3)) * self._is_chroma
        is_equal = (self._sample_uniform() < _EQUAL_BUDGET_PROBABILITY) | ~self._is_color
        budgets = torch.where(is_equal[:, None], 1.0, self._budgets * log2_factors.exp2())
        ratios = self._sample_image_ratios()[:, None] * budgets
        luma_excess = (ratios[:, :1] - 1).clamp(min=0)
        return (ratios + luma_excess / 2 * self._is_chroma).clamp(_MIN_PLANE_RATIO, 1)

    def _sample_sigma(self) -> Tensor:
        sigma = _MIN_SIGMA * (math.log(_MAX_SIGMA / _MIN_SIGMA) * self._sample_uniform()).exp()
        return sigma * (self._sample_uniform() < _NOISE_PROBABILITY)

    def _initialize_planes(self, operator: SimulatedOperator, target: Tensor) -> Tensor:
        x0 = project_planes(operator, target)
        if count := self._dense_plane_count:
            fields = {name: field[-count:] for name, field in operator._asdict().items()}
            dense_operator = SimulatedOperator(**fields | {"hadamard": operator.hadamard})
            x0[-count:] = self._wiener.estimate_planes(dense_operator, target[-count:])
        return x0


def _quantize_to_8_bits(x: Tensor) -> Tensor:
    return (x * 255).round() / 255


def _check_sample_counts(sample_counts: Mapping[str, int]) -> None:
    has_known_keys = sample_counts.keys() <= DESIGNS.keys()
    counts = sample_counts.values()
    if not has_known_keys or not any(counts) or min(counts) < 0:
        raise InputError(
            f"sample_counts must map some of {', '.join(DESIGNS)} to counts >= 0 with a positive "
            f"sum, got {dict(sample_counts)}"
        )
