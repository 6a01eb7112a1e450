"""Kernels of inpainting, whose cost follows a list of pixels or patches and not the image size."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.cholesky import factor_gram_matrix, solve_factored_system
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.lowrank import MIN_RELATIVE_THRESHOLD, OVER_SHRINKAGE, subtract_mean_patch
from cs_image.kernels.simd import (
    LANES,
    RUN_LENGTH,
    add_runs,
    allocate_aligned_zeros,
    gather_runs,
    load,
    maximum,
    store,
    zero_vector,
)

WINDOW_SIZE = 3 * LANES
"""The number of candidate positions along each axis of the search window."""


@jit_inline
def _compute_laplacian(plane: Array, y: int, x: int) -> float:
    """Return the Laplacian at (y, x), with the edges of `plane` reflected."""
    height, width = plane.shape
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    vertical = plane[max(y - 1, 0), x] + plane[min(y + 1, height - 1), x]
    horizontal = plane[y, max(x - 1, 0)] + plane[y, min(x + 1, width - 1)]
    return float(vertical + horizontal - 4 * plane[y, x])


@jit_kernel
def compute_bending_gradient(plane: Array, indices: Array, tension: float, out: Array) -> None:
    """Set `out` to Δ² plane − tension Δ plane at the ascending flat `indices`."""
    width = plane.shape[1]
    y = 0
    for i, index in enumerate(indices):
        while index >= (y + 1) * width:
            y += 1
        x = index - y * width
        vertical = _compute_laplacian(plane, y - 1, x) + _compute_laplacian(plane, y + 1, x)
        horizontal = _compute_laplacian(plane, y, x - 1) + _compute_laplacian(plane, y, x + 1)
        out[i] = vertical + horizontal - (4 + tension) * _compute_laplacian(plane, y, x)


@jit_inline
def _compare_window_row(
    pixels: Array, width: int, patch_size: int, reference: int, first: int, distances: Array
) -> None:
    """Set `distances` to those from the patch at `reference` to the patches from `first` on."""
    sum0 = sum1 = sum2 = zero_vector(pixels)
    for y in range(patch_size):
        for offset in range(y * width, y * width + patch_size):
            pixel = pixels[np.uintp(reference + offset)]
            difference0 = load(pixels, first + offset) - pixel
            difference1 = load(pixels, first + offset + LANES) - pixel
            difference2 = load(pixels, first + offset + 2 * LANES) - pixel
            sum0 += difference0 * difference0
            sum1 += difference1 * difference1
            sum2 += difference2 * difference2
    store(distances, 0, sum0)
    store(distances, LANES, sum1)
    store(distances, 2 * LANES, sum2)


@jit_kernel
def match_listed_patches(
    plane: Array, patch_size: int, references: Array, penalty: float, matches: Array
) -> None:
    """Set ``matches[i]`` to the patches nearest to ``references[i]``, with the nearest last.

    A patch is the flat index of its top left pixel. `penalty` is added to the squared difference
    for each pixel of distance. The search window is shifted to lie inside `plane`, which must be at
    least ``WINDOW_SIZE + patch_size - 1`` pixels high and wide.
    """
    height, width = plane.shape
    pixels = plane.reshape(-1)
    group_size = matches.shape[1]
    distances = np.empty(WINDOW_SIZE, np.float32)
    best = np.empty(group_size, np.float32)
    for i, reference in enumerate(references):
        y, x = divmod(reference, width)
        top = min(max(y - WINDOW_SIZE // 2, 0), height - patch_size + 1 - WINDOW_SIZE)
        left = min(max(x - WINDOW_SIZE // 2, 0), width - patch_size + 1 - WINDOW_SIZE)
        best[:] = np.inf
        matches[i] = reference
        for row_index in range(WINDOW_SIZE):
            # Starting near the reference finds good matches early, which saves insertions.
            row = top + (max(y - top - 2, 0) + row_index) % WINDOW_SIZE
            first = row * width + left
            _compare_window_row(pixels, width, patch_size, reference, first, distances)
            for column in range(WINDOW_SIZE):
                if distances[column] >= best[0]:
                    continue
                squared_radius = (row - y) ** 2 + (left + column - x) ** 2
                distance = distances[column] + penalty * np.sqrt(np.float32(squared_radius))
                if distance >= best[0]:
                    continue
                k = 1
                while k < group_size and best[k] > distance:
                    best[k - 1] = best[k]
                    matches[i, k - 1] = matches[i, k]
                    k += 1
                best[k - 1] = distance
                matches[i, k - 1] = first + column


@jit_inline
def _gather_groups(
    pixels: Array, starts: Array, rows: Array, patch_size: int, patches: Array
) -> None:
    """Copy the patches at `starts`, whose rows have the flat offsets `rows`, to `patches`."""
    pitch = patches.size // len(starts)
    for k in range(len(starts)):
        for row in range(rows.size):
            for x in range(0, patch_size, RUN_LENGTH):
                offset = k * pitch + (row * patch_size + x) * LANES
                gather_runs(pixels, starts[k], rows[row] + x, patches, offset)


@jit_inline
def _scatter_patches(
    sums: Array, starts: Array, k: int, rows: Array, patch_size: int, source: Array
) -> None:
    """Add the 16 patches in `source` to the flat `sums`, at ``starts[k]``."""
    for row in range(rows.size):
        for x in range(0, patch_size, RUN_LENGTH):
            offset = (row * patch_size + x) * LANES
            add_runs(sums, starts[k], rows[row] + x, source, offset, patch_size - x)


@jit_kernel
def filter_listed_groups(
    planes: Array,
    patch_size: int,
    matches: Array,
    threshold: float,
    aggregated_count: int,
    sums: Array,
) -> None:
    """Filter the groups of `match_listed_patches`, and add the nearest patches of each to `sums`.

    The filter is that of `kernels.lowrank`, on patches that span all `planes`. `sums` has one more
    plane, for the weights. A run may overrun a patch, so no patch may include the last row.
    """
    plane_count, height, width = planes.shape
    group_count, group_size = matches.shape
    pixels = planes.reshape(-1)
    flat_sums = sums.reshape(-1)
    column_count = plane_count * patch_size * patch_size
    pitch = ((column_count + RUN_LENGTH) | 1) * LANES
    patches = allocate_aligned_zeros(group_size * pitch, np.float32)
    solution = allocate_aligned_zeros(group_size * pitch, np.float32)
    factor = allocate_aligned_zeros(group_size * (group_size + 1) * LANES, np.float32)
    mean = allocate_aligned_zeros(pitch, np.float32)
    output = allocate_aligned_zeros(pitch + patch_size * patch_size * LANES, np.float32)
    is_used = allocate_aligned_zeros(LANES, np.float32)
    starts = np.empty((group_size, LANES), np.intp)
    # The rows of a patch in all planes, and then in the plane of the weights.
    rows = np.empty((plane_count + 1) * patch_size, np.intp)
    for row in range(rows.size):
        rows[row] = (row // patch_size * height + row % patch_size) * width

    for first in range(0, group_count, LANES):
        for lane in range(LANES):  # Surplus lanes repeat the last group, with a weight of zero.
            is_used[lane] = first + lane < group_count
            for k in range(group_size):
                starts[k, lane] = matches[min(first + lane, group_count - 1), k]
        _gather_groups(pixels, starts, rows[:-patch_size], patch_size, patches)
        energy = subtract_mean_patch(patches, 0, column_count, mean, group_size)
        ridge = maximum(energy * MIN_RELATIVE_THRESHOLD, threshold)
        rank = factor_gram_matrix(patches, column_count, ridge, factor, group_size)
        solve_factored_system(factor, patches, column_count, solution, group_size, aggregated_count)

        weight = load(is_used, 0) / (3 + rank)
        for offset in range(column_count * LANES, rows.size * patch_size * LANES, LANES):
            store(output, offset, weight)
        for k in range(group_size - aggregated_count, group_size):
            for offset in range(0, column_count * LANES, LANES):
                patch = load(mean, offset) + load(patches, k * pitch + offset)
                removed = OVER_SHRINKAGE * ridge * load(solution, k * pitch + offset)
                store(output, offset, weight * (patch - removed))
            _scatter_patches(flat_sums, starts, k, rows, patch_size, output)
