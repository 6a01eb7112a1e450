"""Structurally random projections (scrambles) of the subbands of a vector.

A scramble permutes a subband, flips random signs, applies a blockwise Walsh-Hadamard transform, and
selects a random subset of the results. docs/measurement-files.md specifies it.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from cs_image import randomness
from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.kernels.hadamard import SCRAMBLE_BLOCK_SIZE, apply_scramble
from cs_image.kernels.simd import LANES
from cs_image.operators.base import Operator, Subband

_STREAMS_PER_SUBBAND = 4  # Part of the file format: do not change.
_BLOCKS_PER_TASK = 16  # More blocks amortize the call overhead; fewer balance the threads.


class SubbandScramble(Operator):
    """An operator on concatenated `subbands` that copies the first and scrambles each other."""

    orthonormal = True

    def __init__(self, subbands: Sequence[Subband], seed: int) -> None:
        offsets = list(accumulate((subband.size for subband in subbands), initial=0))
        self.shape = (offsets[-1],)
        self.count = subbands[-1].stop
        self._direct_count = subbands[0].count

        def create_scramble(index: int) -> _Scramble:
            first_stream = (index - 1) * _STREAMS_PER_SUBBAND
            return _Scramble(subbands[index], offsets[index], seed, first_stream)

        scrambled_indices = [index for index in range(1, len(subbands)) if subbands[index].size]
        self._scrambles = parallel.map_parallel(create_scramble, scrambled_indices)

    def forward(self, x: Array) -> Array:
        """Return the measurements of the vector `x`."""
        x = as_kernel_array(x, self.shape)
        y = memory.allocate_array((self.count,), x.dtype)
        y[: self._direct_count] = x[: self._direct_count]
        self._apply_scrambles(x, y, is_adjoint=False)
        return y

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        y = as_kernel_array(y, (self.count,))
        x = memory.allocate_array(self.shape, y.dtype)
        x[: self._direct_count] = y[: self._direct_count]
        self._apply_scrambles(x, y, is_adjoint=True)
        return x

    def _apply_scrambles(self, x: Array, y: Array, *, is_adjoint: bool) -> None:
        def run_task(task: tuple[_Scramble, Array]) -> None:
            scramble, edges = task
            apply_scramble(
                x[scramble.columns],
                y[scramble.rows],
                scramble.run_starts,
                scramble.signs,
                scramble.output_indices,
                edges,
                is_adjoint,
            )

        tasks = [(scramble, edges) for scramble in self._scrambles for edges in scramble.task_edges]
        parallel.map_parallel(run_task, tasks, use_threads=x.size > parallel.MIN_PARALLEL_SIZE)


class _Scramble:
    """The arguments of `apply_scramble` for the `subband` that starts at entry `offset`."""

    def __init__(self, subband: Subband, offset: int, seed: int, first_stream: int) -> None:
        size = subband.size
        self.columns = slice(offset, offset + size)
        self.rows = subband.rows
        permutation_stream, rotation_stream, sign_stream, subset_stream = range(
            first_stream, first_stream + _STREAMS_PER_SUBBAND
        )
        # Permuting whole runs is cache-friendly, so the cost per pixel is independent of the size.
        run_count = size // LANES
        run_order = randomness.permutation(seed, permutation_stream, run_count).astype(np.uint32)
        rotations = (randomness.words(seed, rotation_stream, run_count) % LANES).astype(np.uint32)
        self.run_starts = LANES * run_order + rotations
        self.signs = randomness.signs(seed, sign_stream, size)

        # The last block absorbs the remainder.
        block_count = max(size // SCRAMBLE_BLOCK_SIZE, 1)
        block_starts = np.arange(block_count) * SCRAMBLE_BLOCK_SIZE
        column_edges = np.append(block_starts, size)
        selected = randomness.subset(seed, subset_stream, size, subband.count)
        row_edges = np.searchsorted(selected, column_edges)
        indices_in_block = selected - np.repeat(block_starts, np.diff(row_edges))
        self.output_indices = indices_in_block.astype(np.uint16)
        edges = np.column_stack([column_edges, row_edges])
        self.task_edges = [
            edges[start : start + _BLOCKS_PER_TASK + 1]
            for start in range(0, block_count, _BLOCKS_PER_TASK)
        ]
