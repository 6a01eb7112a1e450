"""Variable-density sampling, for operators that measure frequencies directly."""

from itertools import pairwise

import numpy as np

from cs_image import randomness
from cs_image._util.arrays import Array
from cs_image.operators.base import Subband


def sample_variable_density(
    squared_radii: Array, count: int, seed: int, draw_indices: Array | None = None
) -> tuple[Array, tuple[Subband, ...]]:
    """Select `count` entries with the density min(1, (r0 / r)^2.5), given r² in integers.

    Return the result of `group_into_rings`. Entries with the same value in the ascending
    `draw_indices` share one random number, so they are selected together.
    """
    priorities = compute_priorities(squared_radii, seed, draw_indices)
    return group_into_rings(squared_radii, select_smallest(priorities, count))


def group_into_rings(squared_radii: Array, mask: Array) -> tuple[Array, tuple[Subband, ...]]:
    """Return the indices of `mask` from low to high frequency, and their rings as subbands.

    The first ring is the fully sampled center, and each further ring doubles the area.
    """
    indices = np.flatnonzero(mask)
    indices = indices[np.argsort(squared_radii[indices], kind="stable")]

    # `area_edges` counts the entries inside each ring boundary, whether sampled or not.
    size = squared_radii.size
    sorted_radii = np.sort(squared_radii)
    first_gap_radius = squared_radii.min(where=~mask, initial=sorted_radii[-1] + 1)
    area_edges = [0, int(np.searchsorted(sorted_radii, first_gap_radius))]
    while area_edges[-1] < size:
        # The last ring absorbs a remainder that is too small for a ring of its own.
        is_last = 3 * area_edges[-1] >= size
        outer_radius = sorted_radii[-1] if is_last else sorted_radii[2 * area_edges[-1]]
        area_edges.append(int(np.searchsorted(sorted_radii, outer_radius, "right")))

    inner_radii = sorted_radii[[edge for edge in area_edges if edge < size]]
    row_edges = [*np.searchsorted(squared_radii[indices], inner_radii).tolist(), indices.size]
    rings = zip(pairwise(row_edges), pairwise(area_edges), strict=True)
    subbands = tuple(
        Subband(start, stop, size=outer - inner, is_mixed=False)
        for (start, stop), (inner, outer) in rings
    )
    return indices, subbands


def compute_priorities(squared_radii: Array, seed: int, draw_indices: Array | None = None) -> Array:
    """Return the random keys of which `sample_variable_density` selects the smallest."""
    if draw_indices is None:
        words = randomness.words(seed, 0, squared_radii.size)
    else:
        words = randomness.words(seed, 0, int(draw_indices[-1]) + 1)[draw_indices]
    priorities = (words >> np.uint64(12)) + 0.5
    # This is r^2.5. Square roots are correctly rounded on every machine, unlike powers.
    priorities *= squared_radii
    priorities *= np.sqrt(np.sqrt(squared_radii))
    return priorities


def select_smallest(keys: Array, count: int) -> Array:
    """Return a mask of the `count` smallest `keys`. Ties are broken by index."""
    if count >= keys.size:
        return np.ones(keys.size, bool)
    threshold = np.partition(keys, count)[count]
    mask = keys < threshold
    tie_count = count - np.count_nonzero(mask)
    mask[np.flatnonzero(keys == threshold)[:tie_count]] = True
    return mask


def compute_squared_radius_grid(
    row_frequencies: Array, column_frequencies: Array, shape: tuple[int, ...]
) -> Array:
    """Return the integer r² of every pair of frequencies, each in cycles per its own axis."""
    max_length = max(shape)
    vertical = row_frequencies * max_length // shape[0]
    horizontal = column_frequencies * max_length // shape[1]
    return np.add.outer(vertical**2, horizontal**2)
