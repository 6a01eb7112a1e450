"""A convolutional layer with 1×1 or 3×3 filters, on channels-last feature maps."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.processor import HAS_AVX512
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import LANES, Vector, load, store, zero_vector

FILTER_GROUP_SIZE = 2 * LANES if HAS_AVX512 else LANES
"""The number of output channels that are accumulated in registers together."""


@jit_inline
def _copy_row(source: Array, target: Array) -> None:
    for i in range(source.size):
        target[i] = source[i]


@jit_inline
def _store_sums(sums: tuple[Vector, ...], out: Array, y: int, left: int, group: int) -> None:
    """Store the low vectors of four pixels from (y, left) on, then their high vectors if any."""
    for k, total in enumerate(sums):
        column = left + k % 4
        channel = k // 4 * LANES
        if column < out.shape[1] and channel < FILTER_GROUP_SIZE:
            store(out, (y, column, group * FILTER_GROUP_SIZE + channel), total)


@jit_kernel
def convolve(x: Array, filters: Array, out: Array) -> None:
    """Convolve `x` (H, W, C) into `out` (H, W, outputs), with zero padding.

    `filters` has shape (outputs / FILTER_GROUP_SIZE, k, k C, FILTER_GROUP_SIZE) for k × k filters.
    """
    height, width, channel_count = x.shape
    radius = filters.shape[1] // 2
    # A ring buffer of zero-padded rows: row y is line y % 3.
    lines = np.zeros((3, width + 5, channel_count), x.dtype).reshape(3, -1)
    for y in range(-1, height):
        if y + 1 < height:
            _copy_row(x[y + 1].reshape(-1), lines[(y + 1) % 3, channel_count:])
        if y < 0:
            continue
        for group in range(len(filters)):
            for left in range(0, width, 4):
                low0 = low1 = low2 = low3 = high0 = high1 = high2 = high3 = zero_vector(x)
                for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                    taps = filters[group, row - y + radius]
                    input0 = lines[row % 3, (left + 1 - radius) * channel_count :]
                    input1 = input0[channel_count:]
                    input2 = input0[2 * channel_count :]
                    input3 = input0[3 * channel_count :]
                    for tap in range(np.uintp(len(taps))):
                        low_weights = load(taps, (tap, 0))
                        low0 += low_weights * input0[tap]
                        low1 += low_weights * input1[tap]
                        low2 += low_weights * input2[tap]
                        low3 += low_weights * input3[tap]
                        if HAS_AVX512:
                            high_weights = load(taps, (tap, LANES))
                            high0 += high_weights * input0[tap]
                            high1 += high_weights * input1[tap]
                            high2 += high_weights * input2[tap]
                            high3 += high_weights * input3[tap]
                sums = (low0, low1, low2, low3, high0, high1, high2, high3)
                _store_sums(sums, out, y, left, group)
