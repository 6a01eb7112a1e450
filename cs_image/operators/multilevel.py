"""The default operator, which samples more densely at the frequencies where images have energy.

All constants of this module are part of the file format: do not change them.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.operators.base import RandomOperator, Subband
from cs_image.operators.density import select_smallest
from cs_image.operators.scramble import SubbandScramble
from cs_image.transforms.dct import TiledDct

# With tiles, the cost of the DCT per pixel depends on neither the image size nor its prime factors.
_TILE_SIZE = 256
# The integer frequency that corresponds to the Nyquist limit.
_FREQUENCY_SCALE = 1024
# In a smaller image, the highest frequencies of a tile are not moved to the first subband.
_MIN_SIZE_FOR_CORNERS = 32
_LAYOUT_DENOMINATOR = 10000


class _Layout(NamedTuple):
    """Coefficient counts for one budget, in units of 1 / `_LAYOUT_DENOMINATOR` of all coefficients.

    The first subband is fully measured, and gets the rest of the budget. The fourth subband
    contains all remaining coefficients.
    """

    budget: int
    second_measured: int
    second_unmeasured: int
    third_measured: int
    third_unmeasured: int
    fourth_measured: int


_LAYOUTS = (
    _Layout(0, 0, 0, 0, 0, 0),
    _Layout(100, 18, 110, 4, 400, 1),
    _Layout(400, 235, 620, 45, 2000, 3),
    _Layout(1000, 500, 1700, 150, 2300, 12),
    _Layout(2500, 1400, 2400, 350, 2150, 100),
    _Layout(5000, 2400, 2100, 650, 1850, 170),
    _Layout(7500, 2600, 1100, 900, 1000, 230),
    _Layout(10000, 0, 0, 0, 0, 0),
)


class Multilevel(RandomOperator):
    """The lowest DCT coefficients, and scrambles of three higher subbands at decreasing ratios."""

    def __init__(self, shape: tuple[int, int], count: int, seed: int) -> None:
        self.shape = shape
        self.count = count
        self.bands = _compute_subbands(math.prod(shape), count)
        row_edges = _compute_tile_edges(shape[0])
        column_edges = _compute_tile_edges(shape[1])
        labels = _assign_subbands(_compute_squared_radii(row_edges, column_edges), self.bands)
        self._dct = TiledDct(row_edges, column_edges, labels.reshape(shape))
        self._scramble = SubbandScramble(self.bands, seed)

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        return self._scramble.forward(self._dct.forward(x))

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        return self._dct.inverse(self._scramble.adjoint(y))


def _interpolate_layout(pixel_count: int, count: int) -> _Layout:
    """Interpolate `_LAYOUTS` linearly, in exact integer arithmetic, to absolute counts."""
    scaled_count = count * _LAYOUT_DENOMINATOR
    lower, upper = next(
        (lower, upper)
        for lower, upper in pairwise(_LAYOUTS)
        if scaled_count <= upper.budget * pixel_count
    )
    offset = scaled_count - lower.budget * pixel_count
    interval = upper.budget - lower.budget
    return _Layout._make(
        (low * pixel_count * interval + (high - low) * offset) // (interval * _LAYOUT_DENOMINATOR)
        for low, high in zip(lower, upper, strict=True)
    )


def _compute_subbands(pixel_count: int, count: int) -> tuple[Subband, ...]:
    layout = _interpolate_layout(pixel_count, count)
    first_measured = count - layout.second_measured - layout.third_measured - layout.fourth_measured
    fourth_unmeasured = pixel_count - count - layout.second_unmeasured - layout.third_unmeasured
    subbands = []
    start = 0
    for measured_count, unmeasured_count in (
        (first_measured, 0),
        (layout.second_measured, layout.second_unmeasured),
        (layout.third_measured, layout.third_unmeasured),
        (layout.fourth_measured, fourth_unmeasured),
    ):
        stop = start + measured_count
        subbands.append(Subband(start, stop, size=measured_count + unmeasured_count))
        start = stop
    return tuple(subbands)


def _compute_tile_edges(length: int) -> list[int]:
    """Split an axis into tiles. The last tile absorbs the remainder."""
    tile_count = max(length // _TILE_SIZE, 1)
    return [*range(0, tile_count * _TILE_SIZE, _TILE_SIZE), length]


def _compute_axis_frequencies(edges: list[int]) -> Array:
    tile_frequencies = [
        np.arange(length, dtype=np.int32) * _FREQUENCY_SCALE // length
        for length in np.diff(edges).tolist()
    ]
    return np.concatenate(tile_frequencies)


def _list_tile_borders(edges: list[int]) -> list[int]:
    """Return the first and the last index of every tile along an axis."""
    return [*edges[:-1], *(edge - 1 for edge in edges[1:])]


def _compute_squared_radii(row_edges: list[int], column_edges: list[int]) -> Array:
    """Return the squared frequency of each coefficient, as a flat array of integers."""
    squared_radii = np.add.outer(
        _compute_axis_frequencies(row_edges) ** 2, _compute_axis_frequencies(column_edges) ** 2
    )
    # The finest stripes and the checkerboard of each tile rank directly after its DC coefficient.
    # That costs three measurements, and an image that consists of them would otherwise be lost.
    if min(squared_radii.shape) >= _MIN_SIZE_FOR_CORNERS:
        corners = np.ix_(_list_tile_borders(row_edges), _list_tile_borders(column_edges))
        squared_radii[corners] = np.minimum(squared_radii[corners], 1)
    return squared_radii.reshape(-1)


def _assign_subbands(squared_radii: Array, subbands: tuple[Subband, ...]) -> Array:
    """Return the subband index of each coefficient. Ties are broken by index."""
    labels = np.zeros(squared_radii.size, np.uint8)
    for cumulative_size in accumulate(subband.size for subband in subbands[:-1]):
        labels += ~select_smallest(squared_radii, cumulative_size)
    return labels
