"""Normal quantiles of random 64-bit words, from a lookup table and a Taylor expansion."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_kernel

CELL_BITS = 14
"""The leading bits of a word that select its cell in the table."""


@jit_kernel
def compute_normal_quantiles(words: Array, centers: Array, slopes: Array, out: Array) -> None:
    """Fill `out` with the normal quantile of the top 52 bits of each word.

    `centers` and `slopes` hold the quantile and its derivative at the center of each cell. The
    error is below 1e-13, except in the outer 1% of the cells at each end.
    """
    shift = np.uint64(64 - CELL_BITS)
    for i, word in enumerate(words):
        cell = word >> shift
        offset = np.int64((word - (cell << shift)) >> np.uint64(12))
        x = centers[cell]
        d = slopes[cell] * ((offset + 0.5) * 2.0**-52 - 0.5 / 2**CELL_BITS)
        # The fourth-order expansion around x, in Horner form.
        out[i] = x + d * (
            1 + d * (x / 2 + d * ((1 + 2 * x * x) / 6 + d * x * (7 + 6 * x * x) / 24))
        )
