"""The structural similarity index (SSIM)."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_kernel
from cs_image.kernels.simd import LANES, load, load_masked, store, store_masked, zero_vector

# The stabilizing constants of Wang et al. (2004), 0.01² and 0.03², for a peak of 1.
_C1 = 1e-4
_C2 = 9e-4


@jit_kernel
def compute_ssim_map(a: Array, b: Array, window_height: int, window_width: int, out: Array) -> None:
    """Fill `out` with the SSIM of every window of two float64 planes whose peak is 1."""
    width = a.shape[1]
    area = window_height * window_width
    column_sums = np.zeros((4, width + 2 * LANES))
    bessel_correction = area / max(area - 1, 1)
    for y in range(len(out)):
        for x in range(0, width, LANES):
            sum_a = sum_b = squares = products = zero_vector(column_sums)
            for k in range(window_height):
                pixel_a = load_masked(a, (y + k, x), width - x)
                pixel_b = load_masked(b, (y + k, x), width - x)
                sum_a += pixel_a
                sum_b += pixel_b
                squares = squares + pixel_a * pixel_a + pixel_b * pixel_b
                products += pixel_a * pixel_b
            store(column_sums, (0, x), sum_a)
            store(column_sums, (1, x), sum_b)
            store(column_sums, (2, x), squares)
            store(column_sums, (3, x), products)
        for x in range(0, out.shape[1], LANES):
            sum_a = sum_b = squares = products = zero_vector(column_sums)
            for k in range(x, x + window_width):
                sum_a += load(column_sums, (0, k))
                sum_b += load(column_sums, (1, k))
                squares += load(column_sums, (2, k))
                products += load(column_sums, (3, k))
            mean_product = sum_a * sum_b * area**-2.0
            squared_means = (sum_a * sum_a + sum_b * sum_b) * area**-2.0
            covariance = (products * (1 / area) - mean_product) * bessel_correction
            variances = (squares * (1 / area) - squared_means) * bessel_correction
            numerator = (2 * mean_product + _C1) * (2 * covariance + _C2)
            denominator = (squared_means + _C1) * (variances + _C2)
            store_masked(out, (y, x), numerator / denominator, out.shape[1] - x)
