"""Block matching, with 16 adjacent reference patches in the lanes of each vector."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.processor import HAS_AVX512
from cs_image.kernels.jit import jit_inline, jit_kernel
from cs_image.kernels.simd import (
    LANES,
    TAG_MASK,
    Vector,
    allocate_aligned_zeros,
    embed_tag,
    load,
    maximum,
    minimum,
    store,
    zero_vector,
)

ROW_BATCH_SIZE = 5
"""The rows of a search window that are compared together. Such candidates share their loads."""


@jit_inline
def _split_phases(image: Array, stride: int, pitch: int, phases: Array) -> None:
    """Set ``phases[y, phase * pitch + x] = image[y, x * stride + phase]``.

    In this polyphase layout, one load serves 16 reference patches.
    """
    for y in range(len(phases)):
        for phase in range(stride):
            column_count = (image.shape[1] - phase + stride - 1) // stride
            for x in range(min(pitch, column_count)):
                phases[y, np.uintp(phase * pitch + x)] = image[y, np.uintp(x * stride + phase)]


@jit_inline
def _copy_column(
    phases: Array, top: int, left: int, row_count: int, out: Array, offset: int
) -> None:
    for y in range(row_count):
        store(out, offset + y * LANES, load(phases, (top + y, left)))


@jit_inline
def _compute_distances(
    references: Array, ring: Array, column_offsets: Array, dy: int
) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """Return the squared distances to the five candidates from row `dy` on.

    Their columns are at `column_offsets` in `ring`.
    """
    total0 = total1 = total2 = total3 = total4 = zero_vector(ring)
    reference_offset = 0
    for column_offset in column_offsets:
        start = column_offset + dy * LANES
        row0 = load(ring, start)
        row1 = load(ring, start + LANES)
        row2 = load(ring, start + 2 * LANES)
        row3 = load(ring, start + 3 * LANES)
        # Separate accumulators let the processor overlap this column with the previous one.
        sum0 = sum1 = sum2 = sum3 = sum4 = zero_vector(ring)
        if not HAS_AVX512:  # There are too few registers for both sets of accumulators.
            sum0, sum1, sum2, sum3, sum4 = total0, total1, total2, total3, total4
            total0 = total1 = total2 = total3 = total4 = zero_vector(ring)
        for y in range(column_offsets.size):
            offset = start + y * LANES
            if not HAS_AVX512:  # Reloading is faster than spilling registers.
                row0 = load(ring, offset)
                row1 = load(ring, offset + LANES)
                row2 = load(ring, offset + 2 * LANES)
                row3 = load(ring, offset + 3 * LANES)
            pixel = load(references, reference_offset)
            row4 = load(ring, offset + 4 * LANES)
            sum0 += (row0 - pixel) * (row0 - pixel)
            sum1 += (row1 - pixel) * (row1 - pixel)
            sum2 += (row2 - pixel) * (row2 - pixel)
            sum3 += (row3 - pixel) * (row3 - pixel)
            sum4 += (row4 - pixel) * (row4 - pixel)
            row0, row1, row2, row3 = row1, row2, row3, row4
            reference_offset += LANES
        total0 += sum0
        total1 += sum1
        total2 += sum2
        total3 += sum3
        total4 += sum4
    return total0, total1, total2, total3, total4


@jit_inline
def _insert_sorted(candidates: Array, best: Array) -> None:
    """Insert five `candidates` into the ascending `best`, without branches.

    Each position retains the minimum and forwards the other values to the next position.
    """
    d0 = load(candidates, (0, 0))
    d1 = load(candidates, (1, 0))
    d2 = load(candidates, (2, 0))
    d3 = load(candidates, (3, 0))
    d4 = load(candidates, (4, 0))
    for k in range(len(best)):
        smallest = load(best, (k, 0))
        smallest, d0 = minimum(d0, smallest), maximum(d0, smallest)
        smallest, d1 = minimum(d1, smallest), maximum(d1, smallest)
        smallest, d2 = minimum(d2, smallest), maximum(d2, smallest)
        smallest, d3 = minimum(d3, smallest), maximum(d3, smallest)
        smallest, d4 = minimum(d4, smallest), maximum(d4, smallest)
        store(best, (k, 0), smallest)


@jit_inline
def _search_column(
    references: Array,
    ring: Array,
    column_offsets: Array,
    penalty: Array,
    dx: int,
    buckets: Array,
    bucket: int,
) -> int:
    """Update `buckets`, from `bucket` on, with the candidates in column `dx` of the window.

    Return the bucket of the next candidate.
    """
    window_size = len(penalty)
    for dy in range(0, window_size, ROW_BATCH_SIZE):
        distances = _compute_distances(references, ring, column_offsets, dy)
        for k, distance in enumerate(distances):
            candidate = embed_tag(distance + penalty[dy + k, dx], (dy + k) * window_size + dx)
            store(buckets, (bucket + k, 0), minimum(candidate, load(buckets, (bucket + k, 0))))
        bucket = bucket + ROW_BATCH_SIZE if bucket + ROW_BATCH_SIZE < len(buckets) else 0
    return bucket


@jit_inline
def _extract_tags(bits: Array, matches: Array, i: int, j: int) -> None:
    for k in range(matches.shape[2]):
        for lane in range(LANES):
            matches[i, j, k, lane] = bits[k, lane] & TAG_MASK


@jit_kernel
def match_patches(
    image: Array, patch_size: int, stride: int, penalty: Array, bucket_count: int, matches: Array
) -> None:
    """Set ``matches[i, j, k, lane]`` to the k-th nearest patch of reference (i, 16 j + lane).

    The search window of that reference starts at ``image[i * stride, (16 j + lane) * stride]`` and
    has the shape of `penalty`, which is added to the distances. A match is a flat index into it.

    Sorting costs more than comparing, so the candidates are assigned to buckets round-robin, in
    column-major order, and only the nearest of each bucket is sorted. `bucket_count` is a multiple
    of `ROW_BATCH_SIZE`.
    """
    row_count, vector_count, group_size, _ = matches.shape
    window_size = len(penalty)
    radius = window_size // 2
    extent = window_size + patch_size - 1  # The pixels that a window covers along each axis.
    pitch = vector_count * LANES + (window_size + patch_size) // stride + 1
    phases = np.zeros(((row_count - 1) * stride + extent, stride * pitch), image.dtype)
    _split_phases(image, stride, pitch, phases)

    # Loads that straddle two cache lines are slow, so the active columns go in an aligned ring.
    phase_columns = np.empty(extent, np.intp)
    ring_offsets = np.empty(extent, np.intp)
    for x in range(extent):
        phase_columns[x] = x % stride * pitch + x // stride
        ring_offsets[x] = x % patch_size * extent * LANES
    ring = allocate_aligned_zeros(patch_size * extent * LANES, np.float32)
    references = allocate_aligned_zeros(patch_size * patch_size * LANES, np.float32)

    distance_count = group_size + bucket_count
    distances = allocate_aligned_zeros(distance_count * LANES, np.float32).reshape(-1, LANES)
    best = distances[:group_size]
    buckets = distances[group_size:]
    distance_bits = distances.view(np.int32)
    for j in range(vector_count):
        for i in range(row_count):
            top = i * stride
            for k in range(distance_count):
                store(distances, (k, 0), zero_vector(distances) + np.inf)
            for x in range(patch_size):
                left = phase_columns[radius + x] + j * LANES
                offset = x * patch_size * LANES
                _copy_column(phases, top + radius, left, patch_size, references, offset)
            bucket = 0
            for x in range(extent):
                left = phase_columns[x] + j * LANES
                _copy_column(phases, top, left, extent, ring, ring_offsets[x])
                dx = x + 1 - patch_size
                if dx >= 0:
                    columns = ring_offsets[dx : x + 1]
                    bucket = _search_column(references, ring, columns, penalty, dx, buckets, bucket)
            for first_bucket in range(0, bucket_count, ROW_BATCH_SIZE):
                _insert_sorted(buckets[first_bucket:], best)
            _extract_tags(distance_bits, matches, i, j)
