"""Elementwise and stencil kernels over whole planes."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    absolute,
    load,
    load_masked,
    maximum,
    minimum,
    sqrt,
    store,
    store_masked,
    zero_vector,
)

# The projected gradient method on the TV dual converges for step sizes below 1/4.
_TV_STEP_SIZE = 0.24


@jit_inline
def _reflect_index(index: int, length: int) -> int:
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@jit_kernel
def fill_symmetric_padding(plane: Array, top: int, left: int, out: Array) -> None:
    """Fill `out` with `plane` at (top, left), reflected at its edges.

    `top` may be negative. The full width of `plane` must fit in `out`.
    """
    height, width = plane.shape
    padding_width = out.shape[1] - width
    source_columns = np.empty(padding_width, np.intp)
    for k in range(padding_width):
        column = k if k < left else k + width
        source_columns[k] = _reflect_index(column - left, width)
    for y in range(len(out)):
        row = _reflect_index(y - top, height)
        for x in range(0, width, LANES):
            store_masked(out, (y, left + x), load_masked(plane, (row, x), width - x), width - x)
        for k in range(padding_width):
            column = k if k < left else k + width
            out[y, column] = plane[row, source_columns[k]]


@jit_kernel
def shrink_meridian(
    coefficients: Array,
    guide: Array,
    variance_floor: float,
    delta_scale: float,
    weight: float,
    start_row: int,
    out: Array,
) -> None:
    """Fill `out` with c V / (V + weight), where V = (δ + a) a, for the rows from `start_row` on.

    a² is `variance_floor` plus the mean square of `guide` over a 3×3 neighborhood, and δ is
    `delta_scale` times its mean magnitude there.
    """
    height, width = guide.shape
    column_sums = np.zeros((2, width + 2 * LANES), guide.dtype)
    for y in range(start_row, start_row + len(out)):
        for x in range(0, width, LANES):
            squares = magnitudes = zero_vector(guide)
            for k in range(3):
                row = min(max(y + k - 1, 0), height - 1)
                value = load_masked(guide, (row, x), width - x)
                squares += value * value
                magnitudes += absolute(value)
            store(column_sums, (0, x + 1), squares)
            store(column_sums, (1, x + 1), magnitudes)
        for x in range(0, width, LANES):
            squares = load(column_sums, (0, x))
            squares += load(column_sums, (0, x + 1))
            squares += load(column_sums, (0, x + 2))
            magnitudes = load(column_sums, (1, x))
            magnitudes += load(column_sums, (1, x + 1))
            magnitudes += load(column_sums, (1, x + 2))
            a = sqrt(squares * (1 / 9) + variance_floor)
            variance = (magnitudes * (delta_scale / 9) + a) * a
            shrunk = load_masked(coefficients, (y, x), width - x) * variance / (variance + weight)
            store_masked(out, (y - start_row, x), shrunk, width - x)


@jit_kernel
def update_tv_dual(
    image: Array, dual: Array, next_dual: Array, weight: float, out: Array, start: int, stop: int
) -> None:
    """Take one projected gradient step on the dual of |x - image|² / 2 + weight TV(x).

    `dual` has shape (2, H + 1, W + 1): the vertical and the horizontal component, after a first
    row and column of zeros. For the rows `start:stop`, the step is written to `next_dual`, and the
    primal image of `dual` to `out`.
    """
    height, width = image.shape
    primal_rows = np.zeros((2, width + 2 * LANES), image.dtype)
    for y in range(start, stop + 1):
        current = y % 2
        previous = 1 - current
        row = min(y, height - 1)
        for x in range(0, width, LANES):
            count = width - x
            vertical = load_masked(dual, (0, row + 1, x + 1), count)
            vertical -= load_masked(dual, (0, row, x + 1), count)
            horizontal = load_masked(dual, (1, row + 1, x + 1), count)
            horizontal -= load_masked(dual, (1, row + 1, x), count)
            primal = load_masked(image, (row, x), count) + weight * (vertical + horizontal)
            store(primal_rows, (current, x), primal)
        primal_rows[current, width] = primal_rows[current, width - 1]
        if y == start:  # The gradient of a row needs the row after it.
            continue
        for x in range(0, width, LANES):
            count = width - x
            pixel = load(primal_rows, (previous, x))
            step_size = _TV_STEP_SIZE / weight
            vertical = load_masked(dual, (0, y, x + 1), count)
            vertical += step_size * (load(primal_rows, (current, x)) - pixel)
            horizontal = load_masked(dual, (1, y, x + 1), count)
            horizontal += step_size * (load(primal_rows, (previous, x + 1)) - pixel)
            scale = 1 / sqrt(maximum(vertical * vertical + horizontal * horizontal, 1))
            store_masked(next_dual, (0, y, x + 1), vertical * scale, count)
            store_masked(next_dual, (1, y, x + 1), horizontal * scale, count)
            store_masked(out, (y - 1, x), pixel, count)


@jit_kernel
def clip_and_extrapolate(
    min_value: float,
    max_value: float,
    momentum: float,
    denoised: Array,
    previous: Array,
    x: Array,
    extrapolated: Array,
) -> None:
    """Set `x` to `denoised`, moved halfway into the value range, and extrapolate it.

    `extrapolated` becomes x + momentum (x - previous). All arrays are flat. Full clipping would
    counteract the denoiser where an image is exactly black or white.
    """
    for i in range(0, x.size, LANES):
        count = x.size - i
        value = load_masked(denoised, i, count)
        value = (value + minimum(max_value, maximum(min_value, value))) * 0.5
        store_masked(x, i, value, count)
        change = value - load_masked(previous, i, count)
        store_masked(extrapolated, i, value + momentum * change, count)


@jit_kernel
def update_residuals(
    momentum: float,
    y: Array,
    predicted: Array,
    correction: Array,
    residual: Array,
    extrapolated_residual: Array,
    target: Array,
) -> float:
    """Update ADMM's three residual vectors in place, and return the sum of squares of `residual`.

    `predicted` is A x for the new estimate, and `correction` is the change in the measurements
    that the preceding projection made. `target`, the right-hand side of the next projection,
    becomes `extrapolated_residual` plus the dual variable.
    """
    sum_of_squares = 0.0
    beta = np.float32(momentum)
    for i in range(y.size):
        new_residual = y[i] - predicted[i]
        dual = correction[i] - extrapolated_residual[i] + new_residual
        extrapolated_residual[i] = new_residual + beta * (new_residual - residual[i])
        next_target = extrapolated_residual[i] + dual
        residual[i] = new_residual
        target[i] = next_target
        sum_of_squares += np.float64(new_residual) ** 2
    return sum_of_squares
