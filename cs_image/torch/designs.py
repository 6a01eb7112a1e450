"""Sampling designs that imitate csimage's operators: which coefficients to measure, and how.

A design ranks the coefficients of a separable basis. The first are measured directly. The rest
form three subbands, each measured by random mixtures at its own density.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cs_image.torch import bases
from cs_image.torch.dataset import CROP_SIZE

# The layouts of the operator "multilevel", in ten-thousandths of the coefficients: the ratio, the
# measured parts of the three mixed subbands, and the unmeasured parts of the first two.
_MULTILEVEL_LAYOUTS = (
    (0, 0, 0, 0, 0, 0),
    (100, 18, 4, 1, 110, 400),
    (400, 235, 45, 3, 620, 2000),
    (1000, 500, 150, 12, 1700, 2300),
    (2500, 1400, 350, 100, 2400, 2150),
    (5000, 2400, 650, 170, 2100, 1850),
    (7500, 2600, 900, 230, 1100, 1000),
    (10000, 0, 0, 0, 0, 0),
)
_LAYOUT_UNIT = 10000
_TILE_BOUNDARIES = (64, 80, 96, 112, 128)
# The layouts of the operator "adaptive", as fractions of its budget for mixtures: the measured
# parts of the three mixed subbands, and the sizes of the first two.
_NARROW_ADAPTIVE_LAYOUT = (0.25, 0.1, 0.03, 0.45, 0.8)
_BROAD_ADAPTIVE_LAYOUT = (0.4, 0.18, 0.07, 1.1, 1.4)
_UNMEASURED_PER_BUDGET = 1.7  # Limits that budget at high ratios.
# The imitation of its predictor, which averages whitened magnitudes over neighboring coefficients.
_NEIGHBOR_BLOCK_SIGMA, _NEIGHBOR_FREQUENCY_SIGMA = 0.6, 1.6
_WHITENING_EXPONENT = 1.15
_FREQUENCY_WEIGHT, _PREDICTION_WEIGHT = 1.25, 1.9
_MIN_PREDICTION, _PREDICTION_ERROR_STD = 1e-6, 0.1
_MAX_COARSE_RADIUS, _COARSE_BONUS = 2, 9  # Each block's lowest frequencies rank first.
_SEQUENCY_EXPONENT = 2.5
_ZIGZAG_PROBABILITY = 0.12
_CAKE_CUTTING_PROBABILITY = 0.12
_BLOCK_SIZE = 32
_RING_COUNT = 17  # Half-octaves up to the diagonal Nyquist frequency of a crop.


class Selection(NamedTuple):
    """A design's random choices for P planes of S × S pixels.

    Attributes
    ----------
    row_basis, column_basis : (P, S, S) tensor
        The basis of each axis.
    priorities : (P, S, S) tensor
        The coefficients rank in ascending order of these.
    layout : (P, 5) tensor
        The measurement counts of the three mixed subbands and the sizes of the first two, per
        pixel.
    """

    row_basis: Tensor
    column_basis: Tensor
    priorities: Tensor
    layout: Tensor


class Design:
    """The base class of the designs.

    Parameters
    ----------
    sample_indices : (P,) tensor
        The image that each plane belongs to, counted from 0.
    basis : Basis
        The basis of both axes.
    """

    family: str
    """The element of `OPERATOR_FAMILIES` that the network is conditioned on."""
    has_local_mixtures = False
    """Whether a mixture combines coefficients of consecutive ranks instead of random ones."""

    def __init__(self, sample_indices: Tensor, basis: bases.Basis) -> None:
        self._sample_indices = sample_indices
        self._device = sample_indices.device
        self._matrix = self._to_device(basis.matrix)
        self._frequencies = self._to_device(basis.frequencies)
        self._radii = self._frequencies[:, None].hypot(self._frequencies)

    def sample_selection(self, planes: Tensor, ratios: Tensor) -> Selection:
        """Draw the choices for the (P, S, S) reference `planes` at their (P, 1) `ratios`."""
        matrix = self._matrix.expand_as(planes)
        return Selection(matrix, matrix, self._sample_priorities(planes), self._get_layout(ratios))

    def compute_direct_density(self, is_direct: Tensor) -> Tensor:
        """Return the subband density of each directly measured coefficient, with shape (P, S²)."""
        return torch.ones_like(is_direct, dtype=torch.float32)

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        raise NotImplementedError

    def _get_layout(self, ratios: Tensor) -> Tensor:
        return ratios.new_zeros(len(ratios), 5)

    def _sample_per_image(self) -> Tensor:
        """Return (P, 1) uniform values in [0, 1), equal for the planes of one image."""
        return torch.rand(len(self._sample_indices), 1, device=self._device)[self._sample_indices]

    def _to_device(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values), dtype=torch.float32, device=self._device)


class MultilevelDesign(Design):
    """DCT coefficients ranked by frequency. Each axis has a tile boundary with probability 1/2."""

    family = "multilevel"

    def __init__(self, sample_indices: Tensor) -> None:
        untiled = bases.build_dct_basis(CROP_SIZE)
        super().__init__(sample_indices, untiled)
        tilings = [bases.build_dct_basis(size, CROP_SIZE - size) for size in _TILE_BOUNDARIES]
        tilings += [untiled] * len(tilings)
        self._tiling_matrices = self._to_device([basis.matrix for basis in tilings])
        self._tiling_frequencies = self._to_device([basis.frequencies for basis in tilings])
        ratios, *columns = np.transpose(_MULTILEVEL_LAYOUTS)
        grid = np.arange(_LAYOUT_UNIT + 1)
        layouts = np.stack([np.interp(grid, ratios, column) for column in columns], 1)
        layouts[:, 3:] += layouts[:, :2]
        self._layouts = self._to_device(layouts / _LAYOUT_UNIT)

    def sample_selection(self, planes: Tensor, ratios: Tensor) -> Selection:
        """Draw the tiling of each axis, and look up the layout of each ratio."""
        row_basis, row_frequencies = self._sample_tiling()
        column_basis, column_frequencies = self._sample_tiling()
        radii = row_frequencies[:, :, None].hypot(column_frequencies[:, None])
        priorities = radii + 0.01 * torch.rand_like(planes)  # Breaks ties.
        layout = self._layouts[(ratios[:, 0] * _LAYOUT_UNIT).long()]
        return Selection(row_basis, column_basis, priorities, layout)

    def _sample_tiling(self) -> tuple[Tensor, Tensor]:
        tiling_count = len(self._tiling_matrices)
        index = (self._sample_per_image()[:, 0] * tiling_count).long() % tiling_count
        return self._tiling_matrices[index], self._tiling_frequencies[index]


class AdaptiveDesign(Design):
    """Lapped coefficients ranked by a noisy prediction from their neighbors' magnitudes."""

    family = "adaptive"

    def __init__(self, sample_indices: Tensor) -> None:
        super().__init__(sample_indices, bases.build_lapped_basis())
        block, frequency = np.divmod(np.arange(CROP_SIZE), bases.LAPPED_BLOCK_SIZE)
        block_distances = np.subtract.outer(block, block) / _NEIGHBOR_BLOCK_SIGMA
        frequency_distances = np.subtract.outer(frequency, frequency) / _NEIGHBOR_FREQUENCY_SIGMA
        kernel = np.exp(-0.5 * (block_distances**2 + frequency_distances**2))
        kernel[kernel < np.finfo(np.float32).eps] = 0  # Subnormal numbers are slow on a CPU.
        self._kernel = self._to_device(kernel / kernel.sum(1, keepdims=True))
        self._center_weights = self._kernel.diagonal().outer(self._kernel.diagonal())
        self._block_radii = self._radii * bases.LAPPED_BLOCK_SIZE / CROP_SIZE
        coarse_bonus = _COARSE_BONUS * (self._block_radii < _MAX_COARSE_RADIUS)
        self._base_priorities = _FREQUENCY_WEIGHT * self._block_radii.log() - coarse_bonus
        self._narrow_layout = self._to_device(_NARROW_ADAPTIVE_LAYOUT)
        self._broad_layout = self._to_device(_BROAD_ADAPTIVE_LAYOUT)

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        coefficients = self._matrix @ planes @ self._matrix.T
        magnitudes = (coefficients.abs() * self._block_radii**_WHITENING_EXPONENT).sqrt()
        predictions = self._kernel @ magnitudes @ self._kernel.T - self._center_weights * magnitudes
        scores = _PREDICTION_WEIGHT * predictions.clamp(min=_MIN_PREDICTION).log()
        return self._base_priorities - scores + _PREDICTION_ERROR_STD * torch.randn_like(planes)

    def _get_layout(self, ratios: Tensor) -> Tensor:
        budget = ratios.minimum((1 - ratios) / _UNMEASURED_PER_BUDGET)
        breadth = self._sample_per_image() ** 3
        return budget * (self._narrow_layout + breadth * (self._broad_layout - self._narrow_layout))


class _VariableDensityDesign(Design):
    """Direct measurements only. The subbands are half-octave rings."""

    def __init__(self, sample_indices: Tensor, basis: bases.Basis) -> None:
        super().__init__(sample_indices, basis)
        self._rings = (2 * self._radii.clamp(min=1).log2()).long().flatten()
        members = torch.nn.functional.one_hot(self._rings, _RING_COUNT).float()
        self._ring_averages = members / members.sum(0).clamp(min=1)

    def compute_direct_density(self, is_direct: Tensor) -> Tensor:
        return (is_direct.float() @ self._ring_averages)[:, self._rings]


class HadamardDesign(_VariableDensityDesign):
    """Walsh patterns, at random with a density that falls with sequency, or in a fixed order."""

    family = "hadamard"

    def __init__(self, sample_indices: Tensor) -> None:
        super().__init__(sample_indices, bases.build_walsh_basis())

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        u, v = self._frequencies[:, None], self._frequencies
        draws, choice = torch.rand_like(planes), self._sample_per_image()[..., None]
        fixed_order = torch.where(choice < _ZIGZAG_PROBABILITY, u + v, (u + 1) * (v + 1))
        is_fixed = choice < _ZIGZAG_PROBABILITY + _CAKE_CUTTING_PROBABILITY
        return torch.where(is_fixed, fixed_order + draws, draws * self._radii**_SEQUENCY_EXPONENT)


class FourierDesign(_VariableDensityDesign):
    """Random frequencies, with a density that falls as their second to third power."""

    family = "fourier"

    def __init__(self, sample_indices: Tensor) -> None:
        super().__init__(sample_indices, bases.build_fourier_basis())
        self._cycle_counts = self._frequencies.long() // 2

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        # The cosine and the sine of a frequency share one draw.
        draws = torch.rand_like(planes)[:, self._cycle_counts][:, :, self._cycle_counts]
        return draws * self._radii ** (2 + self._sample_per_image()[..., None])


class UniformDesign(Design):
    """Mixtures of random pixels."""

    family = "dense"
    has_local_mixtures = True

    def __init__(self, sample_indices: Tensor) -> None:
        super().__init__(sample_indices, bases.build_pixel_basis())

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        return torch.rand_like(planes)

    def _get_layout(self, ratios: Tensor) -> Tensor:
        zeros = torch.zeros_like(ratios)
        return torch.cat([ratios, zeros, zeros, torch.ones_like(ratios), zeros], 1)


class BlockDesign(UniformDesign):
    """Mixtures of random pixels of one block."""

    def _sample_priorities(self, planes: Tensor) -> Tensor:
        block = torch.arange(CROP_SIZE, device=self._device) // _BLOCK_SIZE
        block_indices = block[:, None] * (CROP_SIZE // _BLOCK_SIZE) + block
        return block_indices + 0.9 * torch.rand_like(planes)


DESIGNS: dict[str, Callable[[Tensor], Design]] = {
    "multilevel": MultilevelDesign,
    "adaptive": AdaptiveDesign,
    "hadamard": HadamardDesign,
    "fourier": FourierDesign,
    "uniform": UniformDesign,
    "block": BlockDesign,
}
"""The designs by operator name, with those of the family "dense" last."""
