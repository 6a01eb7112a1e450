"""The one-dimensional orthonormal bases of the simulated operators. Rows are basis vectors."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg

from cs_image.torch.dataset import CROP_SIZE

LAPPED_BLOCK_SIZE = 16

_WALSH_BLOCK_SIZE = 64  # The largest power of two that divides CROP_SIZE.


class Basis(NamedTuple):
    """A (CROP_SIZE, CROP_SIZE) matrix, and each row's frequency in half-cycles per crop."""

    matrix: np.ndarray
    frequencies: np.ndarray


def build_dct_basis(*tile_sizes: int) -> Basis:
    """Return the DCT-II of adjacent tiles, whose sizes must add up to `CROP_SIZE`."""
    matrix = scipy.linalg.block_diag(*(_build_dct_matrix(size) for size in tile_sizes))
    frequencies = np.concatenate([np.arange(size) * CROP_SIZE / size for size in tile_sizes])
    return Basis(matrix, frequencies)


def build_lapped_basis() -> Basis:
    """Return the lapped cosine transform of the adaptive operator."""
    overlap = np.arange(LAPPED_BLOCK_SIZE // 2)
    angles = np.pi / 4 + np.pi * (overlap + 0.5) / (2 * LAPPED_BLOCK_SIZE)
    folding = np.eye(CROP_SIZE)
    for edge in range(LAPPED_BLOCK_SIZE, CROP_SIZE, LAPPED_BLOCK_SIZE):
        left, right = edge - 1 - overlap, edge + overlap
        folding[left, left] = folding[right, right] = np.sin(angles)
        folding[right, left] = np.cos(angles)
        folding[left, right] = -np.cos(angles)
    dct_types = [4] * (CROP_SIZE // LAPPED_BLOCK_SIZE - 1) + [2]
    blocks = [_build_dct_matrix(LAPPED_BLOCK_SIZE, dct_type) for dct_type in dct_types]
    frequencies = (np.arange(CROP_SIZE) % LAPPED_BLOCK_SIZE + 0.5) * len(blocks)
    return Basis(scipy.linalg.block_diag(*blocks) @ folding, frequencies)


def build_walsh_basis() -> Basis:
    """Return Walsh functions in sequency order, extended to `CROP_SIZE` by a DCT across blocks."""
    hadamard = build_hadamard_matrix(_WALSH_BLOCK_SIZE)
    walsh = hadamard[np.argsort(np.count_nonzero(np.diff(hadamard), axis=1))]
    across_blocks = _build_dct_matrix(CROP_SIZE // _WALSH_BLOCK_SIZE)
    rows = [np.kron(envelope, function) for function in walsh for envelope in across_blocks]
    return Basis(np.array(rows), np.arange(CROP_SIZE))


def build_fourier_basis() -> Basis:
    """Return the real DFT: the constant, then the cosine and the sine of each frequency."""
    index = np.arange(CROP_SIZE)
    cycle_counts = (index + 1) // 2
    phases = 2 * np.pi * np.outer(cycle_counts, index) / CROP_SIZE
    is_cosine = (index % 2 == 1) | (index == 0)
    matrix = np.where(is_cosine[:, None], np.cos(phases), np.sin(phases))
    return Basis(matrix / np.linalg.norm(matrix, axis=1, keepdims=True), 2 * cycle_counts)


def build_pixel_basis() -> Basis:
    """Return the identity."""
    return Basis(np.eye(CROP_SIZE), np.zeros(CROP_SIZE))


def build_hadamard_matrix(size: int) -> np.ndarray:
    """Return the orthonormal, symmetric Sylvester matrix. `size` must be a power of two."""
    return scipy.linalg.hadamard(size) / np.sqrt(size)


def _build_dct_matrix(size: int, dct_type: int = 2) -> np.ndarray:
    return scipy.fft.dct(np.eye(size), dct_type, norm="ortho", axis=0)
