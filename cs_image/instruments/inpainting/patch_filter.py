"""The low-rank filter, restricted to the patches that contain a missing pixel."""

from itertools import pairwise

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.kernels.holes import WINDOW_SIZE, filter_listed_groups, match_listed_patches

_PATCH_SIZE = 12  # A patch must span a hole.
_STRIDE = 8  # A smaller stride gains nothing. It is at least half of the patch size.
# The (group size, aggregated count) of the first principal component, and of the others.
_MAJOR_GROUP = 32, 24
_MINOR_GROUP = 16, 12
# These two are in units of the noise energy of a patch, (patch_size σ)².
_DISTANCE_PENALTY = 0.02  # Added to a candidate's squared difference for each pixel of distance.
_THRESHOLD_SCALE = 0.35  # A component with this energy is attenuated by about one half.
_REMATCH_INTERVAL = 4  # The calls that use the same matches.
_GRID_SHIFT = 3, 5  # The patch grid moves by these (rows, columns) at each search.
# The groups of a strip of this height overlap only those of the adjacent strips.
_STRIP_HEIGHT = 2 * WINDOW_SIZE

MIN_IMAGE_SIZE = WINDOW_SIZE + _PATCH_SIZE - 1
"""The minimum height and width of an image, which must contain a search window."""


class HoleFilter:
    """Denoises the pixels at the flat `indices` of a (components, H, W) image, and no others.

    The first component selects the groups of similar patches for all components.
    """

    def __init__(self, components: Array, indices: Array) -> None:
        component_count, self._height, self._width = components.shape
        self._indices = indices
        self._planes = np.pad(components, [(0, 0), (0, 1), (0, 0)])  # The kernel overruns a row.
        self._sums = np.zeros((max(component_count, 2), *self._planes.shape[1:]), np.float32)
        self._matches_by_strip: list[Array] = []
        self._call_count = 0

    def __call__(self, values: Array, sigma: float) -> Array:
        """Write the (components, pixels) `values` into the image, and return them denoised."""
        self._planes.reshape(len(values), -1)[:, self._indices] = values
        noise_energy = (_PATCH_SIZE * sigma) ** 2
        match_index, calls_since_match = divmod(self._call_count, _REMATCH_INTERVAL)
        self._call_count += 1
        if not calls_since_match:
            self._match_patches(self._list_references(match_index), noise_energy)
        parts = (self._planes[:1], _MAJOR_GROUP), (self._planes[1:], _MINOR_GROUP)
        return np.concatenate(
            [
                self._filter_planes(planes, *group, noise_energy)
                for planes, group in parts
                if planes.size
            ]
        )

    def _list_references(self, match_index: int) -> Array:
        """Return the ascending flat indices of the grid's patches that contain a missing pixel."""
        rows, columns = np.divmod(self._indices, self._width)
        row_shift, column_shift = (match_index * shift % _STRIDE for shift in _GRID_SHIFT)
        tops = _find_patch_starts(rows, row_shift, self._height)
        lefts = _find_patch_starts(columns, column_shift, self._width)
        return np.unique(tops[:, None] * self._width + lefts)

    def _match_patches(self, references: Array, noise_energy: float) -> None:
        plane = self._planes[0, :-1]
        group_size, _ = _MAJOR_GROUP

        def match_strip(bounds: tuple[int, int]) -> Array:
            start, stop = np.searchsorted(references, bounds)
            matches = np.empty((stop - start, group_size), np.intp)
            penalty = _DISTANCE_PENALTY * noise_energy
            match_listed_patches(plane, _PATCH_SIZE, references[start:stop], penalty, matches)
            return matches

        strip_size = _STRIP_HEIGHT * self._width
        strips = pairwise(range(0, plane.size + strip_size, strip_size))
        self._matches_by_strip = parallel.map_parallel(match_strip, strips)

    def _filter_planes(
        self, planes: Array, group_size: int, aggregated_count: int, noise_energy: float
    ) -> Array:
        sums = self._sums[: len(planes) + 1]
        flat_sums = sums.reshape(len(sums), -1)
        flat_sums[:, self._indices] = 0  # The sums at other pixels are never read.
        threshold = _THRESHOLD_SCALE * noise_energy

        def filter_strip(matches: Array) -> None:
            nearest = np.ascontiguousarray(matches[:, -group_size:])
            filter_listed_groups(planes, _PATCH_SIZE, nearest, threshold, aggregated_count, sums)

        for parity in (0, 1):
            parallel.map_parallel(filter_strip, self._matches_by_strip[parity::2])
        totals = flat_sums[:, self._indices]
        return totals[:-1] / totals[-1]


def _find_patch_starts(coordinates: Array, shift: int, length: int) -> Array:
    """Return the starts of the first and the last patch that cover each coordinate, as two rows."""
    cells = (coordinates + shift - np.array([[_PATCH_SIZE - _STRIDE], [0]])) // _STRIDE
    return np.clip(cells * _STRIDE - shift, 0, length - _PATCH_SIZE)
