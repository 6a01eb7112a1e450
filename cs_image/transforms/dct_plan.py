"""The factorization of a DCT-II of any length into the plan that the DCT kernel executes."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.dct import ACCUMULATOR_COUNT, DctPlan
from cs_image.kernels.simd import LANES

# Up to this length, one dense matrix is faster than two transforms of half the length.
_MAX_LEAF_LENGTH = 16
_SQRT_HALF = math.sqrt(0.5)
_TRANSPOSED_ENTRIES = [0, 2, 1, 3]  # Of a flattened 2×2 matrix.


def build_dct_matrix(length: int, dct_type: Literal[2, 4]) -> Array:
    """Return the orthonormal matrix of the DCT-II or the DCT-IV."""
    frequencies = np.arange(length) + (0.5 if dct_type == 4 else 0)
    rows = np.cos(np.outer(frequencies, np.arange(length) + 0.5) * np.pi / length)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class _Rotations(NamedTuple):
    """(n, 2) pairs of slots, and the (n, 4) entries of the orthogonal matrix of each pair."""

    pairs: Array
    matrices: Array


class _Leaf(NamedTuple):
    """A dense matrix that transforms the values in `slots`."""

    slots: Array
    matrix: Array


class _Factorization:
    """An in-place DCT-II as pair rotations, then small dense matrices, then more rotations.

    A DCT-II splits into a DCT-II and a DCT-IV of half the length, and a DCT-IV into two DCT-IIs.
    Every factor is orthogonal, so rounding errors do not grow (Plonka and Tasche, 2005). A slot is
    an index into the signal that is being transformed in place.
    """

    def __init__(self, length: int) -> None:
        self.pre_rotations: list[_Rotations] = []
        self.leaves: list[_Leaf] = []
        self.post_rotations: list[_Rotations] = []
        self.output_slots = self._factor_dct2(np.arange(length))

    def _factor_dct2(self, slots: Array) -> Array:
        """Append a DCT-II of the values in `slots`. Return the slot of each coefficient."""
        length = slots.size
        half = length // 2
        if length <= _MAX_LEAF_LENGTH:
            return self._add_leaf(slots, build_dct_matrix(length, dct_type=2))
        sums = slots[: length - half]
        differences = slots[::-1][:half]
        butterfly = (_SQRT_HALF, _SQRT_HALF, _SQRT_HALF, -_SQRT_HALF)
        self.pre_rotations.append(_build_rotations(slots[:half], differences, butterfly))
        output_slots = np.empty_like(slots)
        if length % 2:
            column_scales = np.where(np.arange(length) < half, math.sqrt(2), 1)
            folded = build_dct_matrix(length, dct_type=2) * column_scales
            output_slots[::2] = self._add_leaf(sums, folded[::2, : length - half])
            output_slots[1::2] = self._add_leaf(differences, folded[1::2, :half])
        else:
            output_slots[::2] = self._factor_dct2(sums)
            output_slots[1::2] = self._factor_dct4(differences)
        return output_slots

    def _factor_dct4(self, slots: Array) -> Array:
        """Append a DCT-IV of the values in `slots`. Return the slot of each coefficient."""
        length = slots.size
        half = length // 2
        if length <= _MAX_LEAF_LENGTH or length % 2:
            return self._add_leaf(slots, build_dct_matrix(length, dct_type=4))
        angles = (np.arange(half) + 0.5) * np.pi / (2 * length)
        signs = (-1) ** np.arange(half)
        cos, sin = np.cos(angles), np.sin(angles)
        head = slots[:half]
        tail = slots[::-1][:half]
        twiddle = (cos, sin, signs * sin, -signs * cos)
        self.pre_rotations.append(_build_rotations(head, tail, twiddle))
        first = self._factor_dct2(head)
        second = self._factor_dct2(tail)[::-1]
        butterfly = (_SQRT_HALF, -_SQRT_HALF, _SQRT_HALF, _SQRT_HALF)
        self.post_rotations.append(_build_rotations(first[1:], second[:-1], butterfly))
        return np.column_stack([first, second]).ravel()

    def _add_leaf(self, slots: Array, matrix: Array) -> Array:
        self.leaves.append(_Leaf(slots, matrix))
        return slots


def _build_rotations(first: Array, second: Array, entries: tuple[float | Array, ...]) -> _Rotations:
    """Pair the slots `first` and `second`. A scalar among the four `entries` applies to all."""
    matrices = np.column_stack([np.broadcast_to(entry, first.shape) for entry in entries])
    return _Rotations(np.column_stack([first, second]), matrices)


def _concatenate_rotations(stages: list[_Rotations], *, is_inverse: bool) -> _Rotations:
    """Join `stages` into one sequence, which is reversed and transposed if `is_inverse`."""
    pairs = np.concatenate([np.empty((0, 2), int), *(stage.pairs for stage in stages)])
    matrices = np.concatenate([np.empty((0, 4)), *(stage.matrices for stage in stages)])
    if is_inverse:
        return _Rotations(pairs[::-1], matrices[::-1, _TRANSPOSED_ENTRIES])
    return _Rotations(pairs, matrices)


def _pack_leaf_matrix(matrix: Array) -> Array:
    """Flatten an (inputs, outputs) matrix in column blocks of `ACCUMULATOR_COUNT`, zero-padded."""
    padded = np.pad(matrix, ((0, 0), (0, -len(matrix) % ACCUMULATOR_COUNT)))
    return padded.reshape(len(matrix), -1, ACCUMULATOR_COUNT).swapaxes(0, 1).ravel()


@lru_cache(maxsize=32)
def build_dct_plan(length: int, dtype: str, is_inverse: bool) -> DctPlan:
    """Return the plan for one axis. The inverse applies the transposed factors in reverse order."""
    factors = _Factorization(length)
    pre_rotations = _concatenate_rotations(factors.pre_rotations, is_inverse=is_inverse)
    post_rotations = _concatenate_rotations(factors.post_rotations, is_inverse=is_inverse)
    input_slots = np.arange(length)
    output_slots = factors.output_slots
    if is_inverse:
        pre_rotations, post_rotations = post_rotations, pre_rotations
        input_slots, output_slots = output_slots, input_slots

    # Before the leaves, a slot is a row of the tile. After them, it is a row of their results.
    leaf_slots = np.concatenate([leaf.slots for leaf in factors.leaves])
    tile_rows = input_slots.argsort()
    result_rows = leaf_slots.argsort()
    pairs = np.concatenate([tile_rows[pre_rotations.pairs], result_rows[post_rotations.pairs]])
    rotation_matrices = np.concatenate([pre_rotations.matrices, post_rotations.matrices])

    leaf_matrices = [
        _pack_leaf_matrix(leaf.matrix if is_inverse else leaf.matrix.T) for leaf in factors.leaves
    ]
    leaf_edges = np.cumsum([0, *(leaf.slots.size for leaf in factors.leaves)])
    matrix_offsets = np.cumsum([0, *map(len, leaf_matrices[:-1])])
    return DctPlan(
        rotation_pairs=pairs,
        rotation_matrices=rotation_matrices.astype(dtype, order="C"),
        pre_rotation_count=len(pre_rotations.pairs),
        leaves=np.column_stack([leaf_edges[:-1], leaf_edges[1:], matrix_offsets]),
        leaf_rows=tile_rows[leaf_slots],
        leaf_matrices=np.concatenate(leaf_matrices).astype(dtype),
        output_offsets=np.pad(result_rows[output_slots] * LANES, (0, LANES)),
    )
