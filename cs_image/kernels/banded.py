"""Separable multiplication of a plane by a banded matrix along each axis.

A matrix is stored as `starts` and `weights`: outputs 16 j to 16 j + 15 are ``weights[j].T`` times
the inputs from ``starts[j]`` on.
"""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_kernel
from cs_image.kernels.simd import LANES, load, load_masked, store, store_masked, zero_vector


@jit_kernel
def apply_banded_matrices(
    plane: Array,
    vertical_starts: Array,
    vertical_weights: Array,
    horizontal_starts: Array,
    horizontal_weights: Array,
    out: Array,
) -> None:
    """Fill `out`, which has up to 16 rows for each of `vertical_starts`, four rows at a time."""
    width = plane.shape[1]
    lines = np.zeros((4, width + LANES), plane.dtype)
    for y in range(0, len(out), 4):
        chunk, lane = divmod(y, LANES)
        for x in range(0, width, LANES):
            sum0 = sum1 = sum2 = sum3 = zero_vector(plane)
            for tap in range(vertical_weights.shape[1]):
                pixels = load_masked(plane, (vertical_starts[chunk] + tap, x), width - x)
                row_weights = vertical_weights[chunk, tap]
                sum0 += pixels * row_weights[lane]
                sum1 += pixels * row_weights[lane + 1]
                sum2 += pixels * row_weights[lane + 2]
                sum3 += pixels * row_weights[lane + 3]
            for row, total in enumerate((sum0, sum1, sum2, sum3)):
                store(lines, (row, x), total)
        for i in range(len(horizontal_starts)):
            sum0 = sum1 = sum2 = sum3 = zero_vector(plane)
            for tap in range(horizontal_weights.shape[1]):
                weights = load(horizontal_weights, (i, tap, 0))
                column = np.uintp(horizontal_starts[i] + tap)
                sum0 += weights * lines[0, column]
                sum1 += weights * lines[1, column]
                sum2 += weights * lines[2, column]
                sum3 += weights * lines[3, column]
            for row, total in enumerate((sum0, sum1, sum2, sum3)):
                if y + row < len(out):
                    store_masked(out, (y + row, i * LANES), total, out.shape[1] - i * LANES)
