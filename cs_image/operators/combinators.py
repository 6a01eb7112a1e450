"""Operators that are built from other operators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import methodcaller

import numpy as np

from cs_image._util import memory
from cs_image._util.arrays import Array
from cs_image.operators.base import Operator, PictureOperator, Preconditioner


class Composed(PictureOperator):
    """`op` after a linear change of variables.

    Parameters
    ----------
    op : Operator
        The outer operator.
    shape : tuple of int
        The shape of the new signal.
    synthesize, analyze : callable
        The map from the new signal to the signal of `op`, and its adjoint. The operator can be
        pickled if these can, so pass bound methods or partials, and not lambdas.
    is_unitary : bool
        Whether `synthesize` is unitary, which preserves `orthonormal`, `bands` and `random`.
    """

    def __init__(
        self,
        op: Operator,
        shape: tuple[int, ...],
        synthesize: Callable[[Array], Array],
        analyze: Callable[[Array], Array],
        *,
        is_unitary: bool = True,
    ) -> None:
        self._op = op
        self.synthesize = synthesize
        self.analyze = analyze
        self.shape = shape
        self.count = op.count
        self.orthonormal = is_unitary and op.orthonormal
        if is_unitary and isinstance(op, PictureOperator):
            self.bands = op.bands
            self.random = op.random

    def forward(self, x: Array) -> Array:
        """Return the measurements of ``synthesize(x)``."""
        return self._op.forward(self.synthesize(x))

    def adjoint(self, y: Array) -> Array:
        """Return `analyze` of the back-projection of `y`."""
        return self.analyze(self._op.adjoint(y))

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the preconditioner of the outer operator."""
        return self._op.preconditioner(row_mask)


def reshape_operator(op: Operator, shape: tuple[int, ...]) -> Composed:
    """Return `op` on signals of another `shape`, with their entries in the same order."""
    return Composed(
        op,
        shape,
        synthesize=methodcaller("reshape", op.shape),
        analyze=methodcaller("reshape", shape),
    )


class BlockDiagonal(PictureOperator):
    """An operator on a (planes, H, W) stack that measures each plane with its entry of `ops`."""

    def __init__(self, ops: Sequence[PictureOperator]) -> None:
        edges = list(accumulate((op.count for op in ops), initial=0))
        row_ranges = [slice(start, stop) for start, stop in pairwise(edges)]
        self._blocks = list(zip(ops, row_ranges, strict=True))
        self.shape = (len(ops), *ops[0].shape)
        self.count = edges[-1]
        self.orthonormal = all(op.orthonormal for op in ops)
        self.random = all(op.random for op in ops)
        self.bands = tuple(
            replace(subband, start=rows.start + subband.start, stop=rows.start + subband.stop)
            for op, rows in self._blocks
            for subband in op.bands
        )

    def forward(self, x: Array) -> Array:
        """Return the concatenated measurements of the planes of `x`."""
        pairs = zip(self._blocks, x, strict=True)
        return np.concatenate([op.forward(plane) for (op, _), plane in pairs])

    def adjoint(self, y: Array) -> Array:
        """Return the stack of back-projections."""
        stack = memory.allocate_array(self.shape, y.dtype)
        for plane, (op, rows) in zip(stack, self._blocks, strict=True):
            plane[...] = op.adjoint(y[rows])
        return stack

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the block-diagonal preconditioner, or None if any plane has none."""
        blocks = []
        for op, rows in self._blocks:
            precondition = op.preconditioner(None if row_mask is None else row_mask[rows])
            if precondition is None:
                return None
            blocks.append((precondition, rows))

        def solve(b: Array, damping: float) -> Array:
            return np.concatenate([precondition(b[rows], damping) for precondition, rows in blocks])

        return solve


class _ReducedOperator(PictureOperator):
    """`op` followed by a map with orthonormal rows, which ends by selecting `row_mask`."""

    def __init__(self, op: PictureOperator, row_mask: Array) -> None:
        self._op = op
        self._row_mask = row_mask
        self.shape = op.shape
        self.count = int(np.count_nonzero(row_mask))
        self.orthonormal = op.orthonormal
        self.random = op.random
        new_rows = np.append(0, np.cumsum(row_mask))
        self.bands = tuple(
            replace(subband, start=int(new_rows[subband.start]), stop=int(new_rows[subband.stop]))
            for subband in op.bands
        )

    def reduce_measurements(self, y: Array) -> Array:
        """Map the measurements of `op` to those of this operator, along the first axis."""
        return y[self._row_mask]

    def _expand_measurements(self, y: Array) -> Array:
        """Apply the adjoint of `reduce_measurements`."""
        expanded = np.zeros(self._op.count, y.dtype)
        expanded[self._row_mask] = y
        return expanded

    def forward(self, x: Array) -> Array:
        """Return the reduced measurements of `x`."""
        return self.reduce_measurements(self._op.forward(x))

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        return self._op.adjoint(self._expand_measurements(y))

    def _reduce_preconditioner(self, full_row_mask: Array) -> Preconditioner | None:
        """Restrict the preconditioner of `op`, for `full_row_mask`, to the reduced measurements."""
        precondition = self._op.preconditioner(full_row_mask)
        if precondition is None:
            return None

        def solve(b: Array, damping: float) -> Array:
            return self.reduce_measurements(precondition(self._expand_measurements(b), damping))

        return solve


class RowSubset(_ReducedOperator):
    """The rows of `op` where `row_mask` is true."""

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the preconditioner of `op` for the rows that both masks select."""
        if row_mask is None:
            return self._reduce_preconditioner(self._row_mask)
        return self._reduce_preconditioner(self._expand_measurements(row_mask))


class OffsetInvariant(_ReducedOperator):
    """`op` with one row fewer, and invariant to any multiple of `offset` in its measurements.

    A Householder reflection maps `offset` to the last measurement, which is then dropped. That
    preserves orthonormal rows and white noise, and changes each other row only slightly.
    """

    def __init__(self, op: PictureOperator, offset: Array) -> None:
        super().__init__(op, np.arange(op.count) < op.count - 1)
        normal = offset.astype(np.float64)
        normal[-1] += math.copysign(np.linalg.norm(normal), normal[-1])
        self._normal = normal * (math.sqrt(2) / np.linalg.norm(normal))

    def reduce_measurements(self, y: Array) -> Array:
        """Map the measurements of `op` to those of this operator, along the first axis."""
        return self._apply_reflection(y)[:-1]

    def _expand_measurements(self, y: Array) -> Array:
        return self._apply_reflection(super()._expand_measurements(y))

    def _apply_reflection(self, y: Array) -> Array:
        return (y - np.multiply.outer(self._normal, self._normal @ y)).astype(y.dtype)

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the preconditioner of `op` for `row_mask` and the dropped row."""
        if row_mask is None:
            row_mask = np.ones(self.count, bool)
        return self._reduce_preconditioner(np.append(row_mask, True))
