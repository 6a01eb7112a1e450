"""A lapped cosine transform: a block DCT without blocking artifacts.

It is the modulated lapped transform with a sine window, modified at the image borders.
docs/measurement-files.md specifies it.
"""

import math
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.kernels.banded import apply_banded_matrices
from cs_image.kernels.simd import LANES
from cs_image.transforms.dct_plan import build_dct_matrix

_PIXELS_PER_TASK = 2**17  # More pixels amortize the call overhead; fewer balance the threads.


class LappedTransform:
    """An orthonormal transform from (H, W) to `block_size` × `block_size` coefficients per block.

    The blocks along an axis have nearly equal lengths of at most `block_size`. The coefficients of
    a shorter block are padded with zeros, which `padding_mask` marks.
    """

    def __init__(self, shape: tuple[int, ...], block_size: int) -> None:
        self.shape = shape
        self.block_size = block_size
        self.block_lengths = [np.diff(_compute_block_edges(length, block_size)) for length in shape]
        self.grid_shape = len(self.block_lengths[0]), len(self.block_lengths[1])
        self.padded_shape = self.grid_shape[0] * block_size, self.grid_shape[1] * block_size

    @property
    def padding_mask(self) -> Array:
        """An array of `padded_shape` that is true where there is no coefficient."""
        frequencies = np.arange(self.block_size)
        rows, columns = (frequencies >= lengths[:, None] for lengths in self.block_lengths)
        return np.logical_or.outer(rows.ravel(), columns.ravel())

    @property
    def dc_gains(self) -> Array:
        """The DC coefficient of each block, for an image of ones."""
        axis_gains = []
        for length in self.shape:
            matrix = _build_axis_matrices(length, self.block_size, np.dtype(np.float32)).forward
            dc_weights = matrix.weights[:: self.block_size // LANES, :, 0]
            axis_gains.append(dc_weights.sum(axis=1))
        return np.outer(*axis_gains)

    def view_as_blocks(self, coefficients: Array) -> Array:
        """Return a view indexed by (block row, block column, row frequency, column frequency)."""
        size = self.block_size
        return coefficients.reshape(self.grid_shape[0], size, -1, size).swapaxes(1, 2)

    def forward(self, plane: Array) -> Array:
        """Return the coefficients of `plane`, with `padded_shape`."""
        plane = as_kernel_array(plane, self.shape)
        vertical, horizontal = self._get_axis_matrices(plane.dtype)
        return _apply_separable(plane, vertical.forward, horizontal.forward, self.padded_shape)

    def inverse(self, coefficients: Array) -> Array:
        """Return the plane that has these `coefficients`."""
        coefficients = as_kernel_array(coefficients, self.padded_shape)
        vertical, horizontal = self._get_axis_matrices(coefficients.dtype)
        return _apply_separable(coefficients, vertical.inverse, horizontal.inverse, self.shape)

    def _get_axis_matrices(self, dtype: np.dtype) -> list[_AxisMatrices]:
        return [_build_axis_matrices(length, self.block_size, dtype) for length in self.shape]


class _BandedMatrix(NamedTuple):
    """A matrix in the format of `apply_banded_matrices`."""

    starts: Array
    weights: Array

    @classmethod
    def from_coordinates(
        cls, rows: Array, columns: Array, entries: Array, shape: tuple[int, int]
    ) -> _BandedMatrix:
        chunks, lanes = np.divmod(rows, LANES)
        starts = np.full(math.ceil(shape[0] / LANES), shape[1])
        np.minimum.at(starts, chunks, columns)
        bandwidth = int((columns - starts[chunks]).max()) + 1
        starts = np.minimum(starts, shape[1] - bandwidth)
        weights = np.zeros((len(starts), bandwidth, LANES), entries.dtype)
        weights[chunks, columns - starts[chunks], lanes] = entries
        return cls(starts, weights)


class _AxisMatrices(NamedTuple):
    forward: _BandedMatrix
    inverse: _BandedMatrix


def _apply_separable(
    source: Array, vertical: _BandedMatrix, horizontal: _BandedMatrix, shape: tuple[int, ...]
) -> Array:
    """Return ``vertical @ source @ horizontal.T``, which has `shape`."""
    out = memory.allocate_array(shape, source.dtype)

    def transform_chunks(start: int, stop: int) -> None:
        apply_banded_matrices(
            source,
            vertical.starts[start:stop],
            vertical.weights[start:stop],
            horizontal.starts,
            horizontal.weights,
            out[start * LANES : stop * LANES],
        )

    chunks_per_task = _PIXELS_PER_TASK // (LANES * shape[1])
    parallel.map_ranges(transform_chunks, len(vertical.starts), chunks_per_task)
    return out


def _compute_block_edges(length: int, block_size: int) -> Array:
    """Split an axis into the minimum number of blocks, of nearly equal length."""
    block_count = math.ceil(length / block_size)
    return np.arange(block_count + 1) * length // block_count


@lru_cache(maxsize=8)
def _build_axis_matrices(length: int, block_size: int, dtype: np.dtype) -> _AxisMatrices:
    edges = _compute_block_edges(length, block_size)
    overlap = int(np.diff(edges).min()) // 2
    block_rows, block_columns, block_entries = [], [], []
    for block_index, (start, stop) in enumerate(pairwise(edges.tolist())):
        left_overlap = overlap if start > 0 else 0
        right_overlap = overlap if stop < length else 0
        functions = _build_basis_functions(stop - start, left_overlap, right_overlap)
        frequencies, positions = np.indices(functions.shape).reshape(2, -1)
        block_rows.append(frequencies + block_index * block_size)
        block_columns.append(positions + start - left_overlap)
        block_entries.append(functions.ravel())
    rows = np.concatenate(block_rows)
    columns = np.concatenate(block_columns)
    entries = np.concatenate(block_entries).astype(dtype)
    padded_length = block_size * len(block_rows)
    return _AxisMatrices(
        forward=_BandedMatrix.from_coordinates(rows, columns, entries, (padded_length, length)),
        inverse=_BandedMatrix.from_coordinates(columns, rows, entries, (length, padded_length)),
    )


@cache
def _build_basis_functions(length: int, left_overlap: int, right_overlap: int) -> Array:
    """Return the basis functions of one block as rows, which extend into its neighbors."""
    folding = np.eye(left_overlap + length + right_overlap)
    for overlap, edge in ((left_overlap, left_overlap), (right_overlap, left_overlap + length)):
        left = folding[edge - overlap : edge][::-1]
        right = folding[edge : edge + overlap]
        angles = np.pi / 4 * (1 - (np.arange(overlap)[:, None] + 0.5) / overlap)
        cos, sin = np.cos(angles), np.sin(angles)
        left[...], right[...] = cos * left - sin * right, cos * right + sin * left
    dct_matrix = build_dct_matrix(length, dct_type=4 if right_overlap else 2)
    functions = dct_matrix @ folding[left_overlap : left_overlap + length]
    # After this Householder reflection, a constant image has only DC coefficients, even at borders.
    normal = functions.sum(axis=1)
    normal[0] += np.linalg.norm(normal)
    functions -= np.outer(normal, normal @ functions) * (2 / (normal @ normal))
    functions[0] *= -1
    return functions
