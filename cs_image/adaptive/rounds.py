"""One round of an adaptive acquisition, as the sequence of patterns that a camera displays."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_float_image
from cs_image.errors import InputError
from cs_image.imaging.color import merge_planes, split_planes
from cs_image.operators.base import PictureOperator

ReadRound = Callable[["Round"], Array]
"""Maps a round to its validated readings, one for each pattern."""


class Round(Sequence[Array]):
    """The patterns of one round of `measure_adaptively`, as a lazy sequence of arrays.

    Each pattern has the shape of the image, signed values and unit norm. It is computed on access.
    Its reading is its inner product with the image.

    Parameters
    ----------
    operators : mapping of int to PictureOperator
        The operator of each plane that the round measures, by plane index.
    shape : tuple of int
        The shape of the image.
    color : {"gray", "ycc", "rgb"}
        The color mode, which defines the planes.
    plane_count : int
        The number of planes of the image.
    """

    def __init__(
        self,
        operators: Mapping[int, PictureOperator],
        *,
        shape: tuple[int, ...],
        color: str,
        plane_count: int,
    ) -> None:
        self.operators = operators
        self._shape = shape
        self._color = color
        self._plane_count = plane_count

    def __len__(self) -> int:
        return sum(op.count for op in self.operators.values())

    @overload
    def __getitem__(self, index: int) -> Array: ...

    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...

    def __getitem__(self, index: int | slice) -> Array | list[Array]:
        rows = range(len(self))  # Indexing a range resolves negative indices and checks the bounds.
        if isinstance(index, slice):
            return [self._build_pattern(row) for row in rows[index]]
        return self._build_pattern(rows[index])

    def _build_pattern(self, row: int) -> Array:
        planes = np.zeros((self._plane_count, *self._shape[:2]), np.float32)
        for plane_index, op in self.operators.items():
            if row < op.count:
                unit_vector = np.zeros(op.count, np.float32)
                unit_vector[row] = 1
                planes[plane_index] = op.adjoint(unit_vector)
                break
            row -= op.count
        return merge_planes(planes, self._color, self._shape)

    def readings_of(self, scene: ArrayLike) -> Array:
        """Simulate the readings of an ideal camera for all patterns at once.

        Parameters
        ----------
        scene : array_like
            An image with the shape of the patterns. 8-bit and 16-bit integers are scaled to 0..1.

        Returns
        -------
        ndarray of shape (len(self),)
            One reading for each pattern.
        """
        image = as_float_image(scene)
        if image.shape != self._shape:
            raise InputError(f"scene has shape {image.shape}; give one of shape {self._shape}")
        return self.measure_planes(split_planes(image, self._color))

    def measure_planes(self, planes: Array) -> Array:
        """Return the readings of an image that is already split into (planes, H, W)."""
        return np.concatenate(
            [op.forward(planes[index]) for index, op in self.operators.items() if op.count]
        )

    def split_readings(self, readings: Array) -> list[Array]:
        """Split the `readings` of this round into those of each of its `operators`."""
        edges = list(accumulate(op.count for op in self.operators.values()))
        return np.split(readings, edges[:-1])

    def replace_operators(self, operators: Mapping[int, PictureOperator]) -> Round:
        """Return a round of other `operators` on the same image."""
        return Round(operators, shape=self._shape, color=self._color, plane_count=self._plane_count)
