"""Operators on lapped DCT coefficients that were selected for one image."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from cs_image import randomness
from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.errors import InputError, check_choice, check_integer
from cs_image.kernels.hadamard import copy_indexed
from cs_image.operators.base import PictureOperator, RandomOperator, Subband
from cs_image.operators.combinators import RowSubset
from cs_image.operators.scramble import SubbandScramble
from cs_image.operators.state import OperatorState, StatefulOperator
from cs_image.transforms.lapped import LappedTransform

PADDING_TIER = 255
"""The tier of an entry of the padded transform that holds no coefficient."""
FREQUENCY_COUNT = 16
"""The lowest frequencies of a block, along each axis, that the probes and the predictor cover."""
PROBE_CELL_SIZE = 4
"""The frequencies that one probe covers along each axis."""

_PROBE_BLOCK_SPAN = 4  # The blocks that one probe covers along each axis.
_PROBE_STREAM = 64  # The random stream of the probes' signs, above those of the scrambles.
_BLOCK_SIZES = (16, 32, 64)  # Those that the file format allows.
_MAX_TIER_COUNT = 8  # The limit of the file format.
_COEFFICIENTS_PER_TASK = 2**18  # More amortize the call overhead; fewer balance the threads.


@dataclass(frozen=True, eq=False)
class TierAssignment:
    """The tier of each coefficient of a plane, and the measurement count of each tier.

    The coefficients of tier 0 are measured directly. Each other tier is scrambled.
    """

    basis: LappedTransform
    tiers: Array = field(repr=False)
    counts: tuple[int, ...]

    def to_bytes(self) -> bytes:
        """Encode the tiers as a measurement file stores them."""
        return zlib.compress(self.tiers[self.tiers != PADDING_TIER].tobytes())

    @classmethod
    def from_bytes(
        cls, data: bytes, shape: tuple[int, ...], block_size: int, counts: tuple[int, ...]
    ) -> TierAssignment:
        """Decode the output of `to_bytes` for a plane of `shape`, and validate it."""
        check_choice("block", repr(block_size), [repr(size) for size in _BLOCK_SIZES])
        check_integer("the tier count", len(counts), 1, _MAX_TIER_COUNT)
        basis = LappedTransform(shape, block_size)
        pixel_count = shape[0] * shape[1]
        # The length limit protects against a decompression bomb.
        labels = np.frombuffer(zlib.decompressobj().decompress(data, pixel_count + 1), np.uint8)
        tier_sizes = np.bincount(labels, minlength=len(counts)).tolist()
        is_consistent = (
            labels.size == pixel_count
            and len(tier_sizes) == len(counts)
            and tier_sizes[0] == counts[0]
        )
        if not is_consistent:
            raise InputError(
                f"its choices do not match the shape {shape} and the tier counts {counts};"
                " use the original file"
            )
        for tier, (count, tier_size) in enumerate(zip(counts, tier_sizes, strict=True)):
            check_integer(f"the measurement count of tier {tier}", count, 0, tier_size)
        tiers = np.full(basis.padded_shape, PADDING_TIER, np.uint8)
        tiers[~basis.padding_mask] = labels
        return cls(basis, tiers, counts)

    def compute_density(self) -> Array:
        """Return the measurements per pixel as (H, W). A tier's count is spread evenly over it."""
        tier_densities = np.zeros(PADDING_TIER + 1, np.float32)
        for tier, count in enumerate(self.counts):
            tier_size = int(np.count_nonzero(self.tiers == tier))
            tier_densities[tier] = count / max(tier_size, 1)
        heights, widths = self.basis.block_lengths
        block_counts = self.basis.view_as_blocks(tier_densities[self.tiers]).sum(axis=(2, 3))
        block_densities = (block_counts / np.outer(heights, widths)).astype(np.float32)
        return block_densities.repeat(heights, axis=0).repeat(widths, axis=1)


class LappedCoefficients(PictureOperator):
    """The coefficients at the flat `indices` of `basis`, directly or through `scramble`."""

    orthonormal = True

    def __init__(
        self, basis: LappedTransform, indices: Array, scramble: SubbandScramble | None = None
    ) -> None:
        self.shape = basis.shape
        self.count = scramble.count if scramble else indices.size
        self.basis = basis
        self.indices = indices.astype(np.uint32)
        self._scramble = scramble

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        coefficients = self.basis.forward(x)
        values = memory.allocate_array(self.indices.shape, coefficients.dtype)
        self._copy_coefficients(coefficients, values, is_adjoint=False)
        return self._scramble.forward(values) if self._scramble else values

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        y = as_kernel_array(y, (self.count,))
        coefficients = np.zeros(self.basis.padded_shape, y.dtype)
        values = self._scramble.adjoint(y) if self._scramble else y
        self._copy_coefficients(coefficients, values, is_adjoint=True)
        del values  # Release the buffer before the transform allocates.
        return self.basis.inverse(coefficients)

    def _copy_coefficients(self, coefficients: Array, values: Array, *, is_adjoint: bool) -> None:
        flat = coefficients.reshape(-1)

        def copy_range(start: int, stop: int) -> None:
            copy_indexed(flat, self.indices[start:stop], values[start:stop], is_adjoint)

        parallel.map_ranges(copy_range, self.indices.size, _COEFFICIENTS_PER_TASK)


class Adaptive(LappedCoefficients, RandomOperator, StatefulOperator):
    """All measurements that a `TierAssignment` specifies, with one subband for each tier."""

    def __init__(self, assignment: TierAssignment, seed: int) -> None:
        self.assignment = assignment
        tier_indices = [
            np.flatnonzero(assignment.tiers == tier).astype(np.uint32)
            for tier in range(len(assignment.counts))
        ]
        row_ranges = pairwise(accumulate(assignment.counts, initial=0))
        self.bands = tuple(
            Subband(start, stop, indices.size)
            for (start, stop), indices in zip(row_ranges, tier_indices, strict=True)
        )
        scramble = SubbandScramble(self.bands, seed)
        super().__init__(assignment.basis, np.concatenate(tier_indices), scramble)

    @classmethod
    def export_state(cls, operators: Sequence[Self]) -> OperatorState:
        """Return the block size, and the tier counts and compressed tiers of each plane."""
        assignments = [op.assignment for op in operators]
        return OperatorState(
            fields={
                "block": assignments[0].basis.block_size,
                "tiers": [assignment.counts for assignment in assignments],
            },
            streams=[assignment.to_bytes() for assignment in assignments],
        )

    @classmethod
    def restore_operators(
        cls, state: OperatorState, *, shape: tuple[int, ...], counts: tuple[int, ...], seed: int
    ) -> tuple[Self, ...]:
        """Decode the tier assignment of each plane, and rebuild its operator."""
        block_size = state.fields.get("block", 0)
        tier_counts = state.fields.get("tiers", [])
        totals = tuple(sum(plane_counts) for plane_counts in tier_counts)
        if totals != counts:
            raise InputError(
                f"its choices have {totals} measurements, but counts is {counts};"
                " use the original file"
            )
        assignments = [
            TierAssignment.from_bytes(stream, shape, block_size, tuple(plane_counts))
            for stream, plane_counts in zip(state.streams, tier_counts, strict=True)
        ]
        return tuple(cls(assignment, seed + index) for index, assignment in enumerate(assignments))

    def select_scrambled_rows(self) -> PictureOperator:
        """Return the operator of the rows after tier 0."""
        return RowSubset(self, np.arange(self.count) >= self.bands[0].count)


class Probes(PictureOperator):
    """One random-sign sum over each cell of coefficients, except the lowest-frequency cells.

    A cell spans 4×4 frequencies in 4×4 blocks. The probes reveal stripes and texture that the
    low-frequency coefficients do not predict.
    """

    orthonormal = True

    def __init__(self, basis: LappedTransform, seed: int) -> None:
        self.shape = basis.shape
        self._basis = basis
        is_coefficient = self._view_low_frequencies(~basis.padding_mask)
        signs = randomness.signs(seed, _PROBE_STREAM, is_coefficient.size)
        self._signs = signs.reshape(is_coefficient.shape) * is_coefficient
        self._cell_sizes = _sum_cells(is_coefficient)
        self._cell_mask = self._cell_sizes > 0
        self._cell_mask[..., 0, 0] = False
        self.count = int(np.count_nonzero(self._cell_mask))

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        sums = _sum_cells(self._signs * self._view_low_frequencies(self._basis.forward(x)))
        return sums[self._cell_mask] / np.sqrt(self._cell_sizes[self._cell_mask])

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        cells = self._scatter_to_cells(y) / np.sqrt(np.maximum(self._cell_sizes, 1))
        cells = self.repeat_over_blocks(cells)
        values = cells.repeat(PROBE_CELL_SIZE, axis=2).repeat(PROBE_CELL_SIZE, axis=3)
        coefficients = np.zeros(self._basis.padded_shape, y.dtype)
        self._view_low_frequencies(coefficients)[...] = self._signs * values
        return self._basis.inverse(coefficients)

    def estimate_unmeasured_rms(self, y: Array, coefficients: Array, is_measured: Array) -> Array:
        """Estimate the RMS of the unmeasured coefficients in each cell, from the probes `y`.

        The estimate is a probe's sum without the measured `coefficients`, divided by the square
        root of the number of remaining terms. It is 0 where there is no probe or no such term.
        """
        sums = self._scatter_to_cells(y) * np.sqrt(self._cell_sizes)
        residuals = sums - _sum_cells(self._signs * coefficients)
        unmeasured_counts = self._cell_sizes - _sum_cells(is_measured & (self._signs != 0))
        has_estimate = self._cell_mask & (unmeasured_counts > 0)
        return np.abs(residuals) / np.sqrt(np.where(has_estimate, unmeasured_counts, np.inf))

    def repeat_over_blocks(self, cells: Array) -> Array:
        """Upsample the first two axes of `cells`, from groups of blocks to single blocks."""
        row_count, column_count = self._basis.grid_shape
        rows = cells.repeat(_PROBE_BLOCK_SPAN, axis=0)[:row_count]
        return rows.repeat(_PROBE_BLOCK_SPAN, axis=1)[:, :column_count]

    def _scatter_to_cells(self, y: Array) -> Array:
        cells = np.zeros(self._cell_sizes.shape, y.dtype)
        cells[self._cell_mask] = y
        return cells

    def _view_low_frequencies(self, coefficients: Array) -> Array:
        return view_low_frequencies(self._basis, coefficients)


def view_low_frequencies(basis: LappedTransform, coefficients: Array) -> Array:
    """Return a (block rows, block columns, 16, 16) view of each block's lowest frequencies."""
    return basis.view_as_blocks(coefficients)[..., :FREQUENCY_COUNT, :FREQUENCY_COUNT]


def _sum_cells(blocks: Array) -> Array:
    sums = blocks if blocks.dtype.kind == "f" else blocks.astype(np.float32)
    cell_shape = (_PROBE_BLOCK_SPAN, _PROBE_BLOCK_SPAN, PROBE_CELL_SIZE, PROBE_CELL_SIZE)
    for axis, length in enumerate(cell_shape):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], length), axis)
    return sums
