"""Low-rank filtering of patch groups, with one group in each SIMD lane.

A group is a matrix in the layout of `cs_image.kernels.cholesky`, with one patch in each row. A
patch may span several planes, whose pixels then follow each other in the row.
"""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.cholesky import TILE_SIZE, factor_gram_matrix, solve_factored_system
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    RUN_LENGTH,
    Vector,
    add_runs,
    allocate_aligned_zeros,
    gather_runs,
    load,
    load_masked,
    maximum,
    store,
    store_masked,
    zero_vector,
)

# Above 1, the weakest components get a slightly negative gain and vanish in fewer iterations.
OVER_SHRINKAGE = 1.25
# The smallest threshold that float32 resolves, as a fraction of a group's energy.
MIN_RELATIVE_THRESHOLD = 1e-6


@jit_inline
def subtract_mean_patch(
    patches: Array, first_column: int, column_count: int, mean: Array, group_size: int
) -> Vector:
    """Store the means of some columns in `mean` and subtract them. Return the remaining energy."""
    pitch = patches.size // group_size
    energy = zero_vector(patches)
    for offset in range(first_column * LANES, (first_column + column_count) * LANES, LANES):
        pixel_mean = sum_of_squares = zero_vector(patches)
        for k in range(group_size):
            pixel_mean += load(patches, k * pitch + offset)
        pixel_mean *= 1 / group_size
        store(mean, offset, pixel_mean)
        for k in range(group_size):
            centered = load(patches, k * pitch + offset) - pixel_mean
            store(patches, k * pitch + offset, centered)
            sum_of_squares += centered * centered
        energy += sum_of_squares
    return energy


@jit_inline
def _gather_planes(
    pixels: Array,
    width: int,
    plane_size: int,
    starts: Array,
    patch_size: int,
    first_plane: int,
    plane_count: int,
    patches: Array,
) -> None:
    """Copy the patches at `starts`, from some planes of the flat `pixels`, to their columns."""
    pitch = patches.size // len(starts)
    for k in range(len(starts)):
        for plane in range(first_plane, first_plane + plane_count):
            for y in range(patch_size):
                row_start = plane * plane_size + y * width
                row_offset = k * pitch + (plane * patch_size + y) * patch_size * LANES
                for x in range(0, patch_size, RUN_LENGTH):
                    gather_runs(pixels, starts[k], row_start + x, patches, row_offset + x * LANES)


@jit_inline
def _scatter_planes(
    sums: Array,
    width: int,
    plane_size: int,
    starts: Array,
    k: int,
    patch_size: int,
    plane_count: int,
    patches: Array,
) -> None:
    """Add row `k` of `patches` to the planes of the flat `sums`, at ``starts[k]``."""
    pitch = patches.size // len(starts)
    for plane in range(plane_count):
        for y in range(patch_size):
            row_start = plane * plane_size + y * width
            row_offset = k * pitch + (plane * patch_size + y) * patch_size * LANES
            for x in range(0, patch_size, RUN_LENGTH):
                offset = row_offset + x * LANES
                add_runs(sums, starts[k], row_start + x, patches, offset, patch_size - x)


@jit_inline
def _locate_patches(
    matches: Array, i: int, j: int, width: int, stride: int, window_offsets: Array, starts: Array
) -> None:
    """Set ``starts[k, lane]`` to the flat image index of each match, with the nearest last."""
    group_size = len(starts)
    for k in range(group_size):
        for lane in range(LANES):
            window_start = (i * width + j * LANES + lane) * stride
            starts[k, lane] = window_start + window_offsets[matches[i, j, group_size - 1 - k, lane]]


@jit_inline
def _find_max_lane(vector: Vector, scratch: Array) -> float:
    """Return the largest lane of a nonnegative `vector`."""
    store(scratch, 0, vector)
    max_value = 0.0
    for lane in range(LANES):
        max_value = max(max_value, scratch[lane])
    return max_value


@jit_kernel
def filter_groups(
    image: Array,
    patch_size: int,
    stride: int,
    window_size: int,
    matches: Array,
    threshold: float,
    aggregated_count: int,
    flat_threshold: float,
    sums: Array,
    weights: Array,
    plane_size: int,
    plane_count: int,
    guide_count: int,
) -> None:
    """Filter the groups of `match_patches`, and add the nearest patches of each to `sums`.

    A component of energy λ is multiplied by 1 - 1.25 t / (λ + t), where t is `threshold`. If 16
    adjacent groups all have less energy per patch than `flat_threshold`, each is replaced by its
    mean. The nearest `aggregated_count` patches of a group are aggregated. A group of low rank
    retains less noise, so it gets a larger weight. The weight of each patch is added to `weights`
    at its top left corner.

    `image` and `sums` hold `plane_count` planes, `plane_size` elements apart. In `image`, these are
    followed by `guide_count` planes that contribute to the components but are not filtered.
    """
    row_count, vector_count, group_size, _ = matches.shape
    width = image.shape[1]
    patch_area = patch_size * patch_size
    output_columns = plane_count * patch_area
    guide_columns = guide_count * patch_area
    pixels = image.reshape(-1)
    flat_sums = sums.reshape(-1)
    flat_weights = weights.reshape(-1)
    # An odd pitch spreads a column over the cache sets. The padding absorbs the overrun of a run.
    pitch = ((output_columns + guide_columns + RUN_LENGTH) | 1) * LANES
    factor_pitch = (group_size + 1) * LANES
    patches = allocate_aligned_zeros(group_size * pitch, np.float32)
    solution = allocate_aligned_zeros(group_size * pitch, np.float32)
    factor = allocate_aligned_zeros(group_size * factor_pitch, np.float32)
    mean = allocate_aligned_zeros(pitch, np.float32)
    lane_values = np.empty(LANES, np.float32)
    starts = np.empty((group_size, LANES), np.intp)
    window_offsets = np.empty(window_size * window_size, np.intp)
    for tag in range(window_offsets.size):
        window_offsets[tag] = tag // window_size * width + tag % window_size

    for j in range(vector_count):
        for i in range(row_count):
            _locate_patches(matches, i, j, width, stride, window_offsets, starts)
            _gather_planes(pixels, width, plane_size, starts, patch_size, 0, plane_count, patches)
            energy = subtract_mean_patch(patches, 0, output_columns, mean, group_size)
            max_energy = _find_max_lane(energy, lane_values)

            # The output is weight * mean + patch_gain * patches - solution_gain * solution.
            zeros = zero_vector(patches)
            if max_energy < flat_threshold * group_size:
                output_count = TILE_SIZE
                weight = zeros + aggregated_count / TILE_SIZE / 4
                patch_gain = solution_gain = zeros
            else:
                if guide_count:
                    _gather_planes(
                        pixels,
                        width,
                        plane_size,
                        starts,
                        patch_size,
                        plane_count,
                        guide_count,
                        patches,
                    )
                    energy += subtract_mean_patch(
                        patches, output_columns, guide_columns, mean, group_size
                    )
                    max_energy = _find_max_lane(energy, lane_values)
                # If float32 cannot resolve the threshold, a higher one would bias the result. The
                # filter 1 - (t / (λ + t))² takes two solves, but barely changes strong components.
                is_second_order = max_energy * MIN_RELATIVE_THRESHOLD > threshold
                raised = maximum(energy * MIN_RELATIVE_THRESHOLD * 4, 5 * threshold)
                ridge = raised if is_second_order else zeros + threshold
                column_count = output_columns + guide_columns
                rank = factor_gram_matrix(patches, column_count, ridge, factor, group_size)
                output_count = aggregated_count
                weight = patch_gain = 1 / (3 + rank)
                shrinkage = ridge if is_second_order else zeros + OVER_SHRINKAGE
                solution_gain = weight * ridge * shrinkage
                # As a loop, the inlined solver is compiled only once.
                solve_count = 2 if is_second_order else 1
                for solve_index in range(solve_count):
                    source = solution if solve_index else patches
                    solved_count = output_count if solve_index == solve_count - 1 else group_size
                    solve_factored_system(
                        factor, source, output_columns, solution, group_size, solved_count
                    )

            store(lane_values, 0, weight)
            for k in range(group_size - output_count, group_size):
                for pixel_offset in range(0, output_columns * LANES, LANES):
                    offset = k * pitch + pixel_offset
                    filtered = (
                        weight * load(mean, pixel_offset)
                        + patch_gain * load(patches, offset)
                        - solution_gain * load(solution, offset)
                    )
                    store(patches, offset, filtered)
                _scatter_planes(
                    flat_sums, width, plane_size, starts, k, patch_size, plane_count, patches
                )
                for lane in range(LANES):
                    flat_weights[np.uintp(starts[k, lane])] += lane_values[lane]


@jit_kernel
def normalize_sums(
    sums: Array, weights: Array, patch_size: int, top: int, left: int, out: Array
) -> None:
    """Set `out` to ``sums[top:, left:]`` divided by the weights of the patches over each pixel."""
    height, width = out.shape
    column_sums = np.empty(width + patch_size + 2 * LANES, np.float32)
    for y in range(height):
        for x in range(0, width + patch_size - 1, LANES):
            total = zero_vector(column_sums)
            for k in range(patch_size):
                index = (top + y - k, left - patch_size + 1 + x)
                total += load_masked(weights, index, width + patch_size - 1 - x)
            store(column_sums, x, total)
        for x in range(0, width, LANES):
            total = zero_vector(column_sums)
            for k in range(patch_size):
                total += load(column_sums, x + k)
            average = load_masked(sums, (top + y, left + x), width - x) / total
            store_masked(out, (y, x), average, width - x)
