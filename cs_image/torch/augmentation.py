"""Random augmented crops, generated on the device without synchronization."""

import numpy as np
import torch
from torch import Tensor

from cs_image.torch.dataset import CROP_SIZE, PatchDataset

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_CHANNEL_SHUFFLE_PROBABILITY = 0.25
_STRIPES_PROBABILITY = 0.1
_CHROMA_BLUR_PROBABILITY = 0.4
_GRAIN_PROBABILITY = 0.3
_MAX_GRAIN_STD = 2.5 / 255
_LOG2_GAMMA_RANGE = (-0.5, 0.4)
_BLUR_SIGMAS = (0.01,) * 13 + (0.4, 0.45, 0.5, 0.6, 0.7, 0.9, 1.3)  # 0.01 is the identity.
_CHROMA_BLUR_SIGMAS = (0.7, 0.9, 1.3)
_FIELD_SIGMA = 14.0
_FIELD_GAIN = 45.0  # Gives white noise smoothed by _FIELD_SIGMA a standard deviation near 1.
_MAX_STRIPE_FREQUENCY = 3.1  # Radians per pixel.


class CropSampler:
    """Draws batches of `sample_count` crops from a dataset, which it copies to the `device`."""

    def __init__(self, dataset: PatchDataset, sample_count: int, device: torch.device) -> None:
        self._count, self._device = sample_count, device
        self._pixels, self._origins, self._strides = (
            torch.as_tensor(array, device=device) for array in dataset
        )
        self._index = torch.arange(CROP_SIZE, device=device)
        self._luma_weights = torch.tensor(_LUMA_WEIGHTS, device=device)[:, None, None]
        self._blurs = _build_gaussian_matrices(_BLUR_SIGMAS, device)
        self._chroma_blurs = _build_gaussian_matrices(_CHROMA_BLUR_SIGMAS, device)
        self._field_blurs = _build_gaussian_matrices((_FIELD_SIGMA,), device)

    def sample_crops(self) -> Tensor:
        """Return (sample_count, 3, CROP_SIZE, CROP_SIZE) RGB crops with values in [0, 1]."""
        x = self._add_stripes(self._read_crops())
        # Cameras and JPEG files keep less detail in chroma than in luma.
        luma = self.compute_luma(x)
        subsampled = luma + self._apply_blur(x - luma, self._chroma_blurs)
        x = torch.where(self._sample_uniform() < _CHROMA_BLUR_PROBABILITY, subsampled, x)
        gamma = self._sample_uniform(*_LOG2_GAMMA_RANGE).exp2()
        x = self._apply_blur(x, self._blurs).clamp(0, 1) ** gamma
        return self._add_grain(x).clamp(0, 1)

    def compute_luma(self, rgb: Tensor) -> Tensor:
        """Convert (N, 3, H, W) RGB images to (N, 1, H, W) grayscale."""
        return (rgb * self._luma_weights).sum(1, keepdim=True)

    def _sample_uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.empty(self._count, 1, 1, 1, device=self._device).uniform_(low, high)

    def _read_crops(self) -> Tensor:
        """Gather crops, each with a random dihedral transform and possibly permuted channels."""
        crop = torch.randint(len(self._origins), (self._count, 1, 1, 1), device=self._device)
        index, reversed_index = self._index, CROP_SIZE - 1 - self._index
        rows = torch.where(self._sample_uniform() < 0.5, index, reversed_index).mT
        columns = torch.where(self._sample_uniform() < 0.5, index, reversed_index)
        offsets = rows * self._strides[crop] + columns
        offsets = torch.where(self._sample_uniform() < 0.5, offsets, offsets.mT)
        permutation = torch.rand(self._count, 3, 1, 1, device=self._device).argsort(1)
        is_shuffled = self._sample_uniform() < _CHANNEL_SHUFFLE_PROBABILITY
        channels = torch.where(is_shuffled, permutation, index[:3, None, None])
        return self._pixels[self._origins[crop] + offsets, channels].contiguous() / 255

    def _apply_blur(self, x: Tensor, matrices: Tensor) -> Tensor:
        matrix = matrices[torch.randint(len(matrices), (self._count, 1), device=self._device)]
        return matrix @ x @ matrix.mT

    def _sample_smooth_field(self) -> Tensor:
        noise = torch.randn(self._count, 1, CROP_SIZE, CROP_SIZE, device=self._device)
        return _FIELD_GAIN * self._apply_blur(noise, self._field_blurs)

    def _add_stripes(self, x: Tensor) -> Tensor:
        """Add warped stripes, as in fabrics and facades, which are rare in photographs."""
        uniform = self._sample_uniform
        max_frequency = _MAX_STRIPE_FREQUENCY * uniform(0.2, 1)
        ramp = uniform(-1, 1) * self._index[:, None] + uniform(-1, 1) * self._index
        phase = max_frequency * ramp + uniform(0, 9) * self._sample_smooth_field()
        region = (4 * (self._sample_smooth_field() + uniform(-1, 0.7))).clamp(0, 1)
        contrast = (uniform() < _STRIPES_PROBABILITY) * uniform(0.1, 0.5)
        return (x * (1 + contrast * region * phase.cos())).clamp(0, 1)

    def _add_grain(self, x: Tensor) -> Tensor:
        uniform = self._sample_uniform
        grain = torch.randn_like(x[:, :1]) + uniform(0, 0.6) * torch.randn_like(x)
        return x + (uniform() < _GRAIN_PROBABILITY) * uniform(0, _MAX_GRAIN_STD) * grain


def _build_gaussian_matrices(sigmas: tuple[float, ...], device: torch.device) -> Tensor:
    distances = np.subtract.outer(np.arange(CROP_SIZE), np.arange(CROP_SIZE))
    kernels = np.exp(-0.5 * (distances / np.array(sigmas)[:, None, None]) ** 2)
    kernels /= kernels.sum(2, keepdims=True)
    kernels[kernels < np.finfo(np.float32).eps] = 0  # Subnormal numbers are slow on a CPU.
    return torch.as_tensor(kernels, dtype=torch.float32, device=device)
