"""Norms, thresholding and order statistics of flat vectors.

Scalars are returned as Python floats. Unlike NumPy's float64, those do not promote float32 arrays.
"""

import math

import numpy as np

from cs_image._util.arrays import Array

_ZERO_TOLERANCE = 1e-6  # Entries up to this fraction of the largest count as roundoff.


def dot(a: Array, b: Array) -> float:
    """Return the inner product of two real arrays of equal size."""
    return float(np.vdot(a, b))


def l1_norm(values: Array) -> float:
    """Return the sum of the magnitudes."""
    return float(np.abs(values).sum())


def l2_norm(values: Array) -> float:
    """Return the Euclidean norm."""
    return math.sqrt(dot(values, values))


def max_norm(values: Array) -> float:
    """Return the largest magnitude."""
    return float(np.abs(values).max())


def get_epsilon(values: Array) -> float:
    """Return the machine epsilon of the array's dtype."""
    return float(np.finfo(values.dtype).eps)


def soft_threshold(values: Array, threshold: float | Array) -> Array:
    """Move each entry towards zero by at most `threshold`: the proximal operator of the L1 norm."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)


def hard_threshold(values: Array, count: int) -> Array:
    """Return a copy in which all but the `count` entries of largest magnitude are zero."""
    support = find_largest_indices(values, count)
    thresholded = np.zeros_like(values)
    thresholded[support] = values[support]
    return thresholded


def find_largest_indices(values: Array, count: int) -> Array:
    """Return the indices, in ascending order, of the `count` entries of largest magnitude."""
    pivot = values.size - min(count, values.size)
    return np.sort(np.argpartition(np.abs(values), pivot)[pivot:])


def find_kth_magnitude(values: Array, k: float) -> float:
    """Return the magnitude that ``int(k)`` entries exceed, or the smallest if k is too large."""
    index = max(values.size - 1 - int(k), 0)
    return float(np.partition(np.abs(values), index)[index])


def count_significant_entries(x: Array) -> int:
    """Count the entries that are larger than roundoff, relative to the largest."""
    return int(np.count_nonzero(np.abs(x) > _ZERO_TOLERANCE * max_norm(x)))
