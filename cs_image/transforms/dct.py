"""The orthonormal DCT-II of the tiles of a plane, with the coefficients grouped by subband."""

import math
from collections import defaultdict
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.kernels.dct import transform_tiles
from cs_image.transforms.dct_plan import build_dct_plan

_TILES_PER_TASK = 2  # More tiles amortize the call overhead; fewer balance the threads.


class _Task(NamedTuple):
    """Tiles of one shape, in the format of `transform_tiles`."""

    tile_shape: tuple[int, int]
    tiles: Array


class TiledDct:
    """A DCT of each tile, into a flat spectrum that lists one subband after another.

    Within a subband, the coefficients are in the row-major order of the plane.

    Parameters
    ----------
    row_edges, column_edges : list of int
        The tile boundaries along each axis, from 0 to the length of the axis.
    labels : ndarray of shape (H, W)
        The subband index of each coefficient.
    """

    def __init__(self, row_edges: list[int], column_edges: list[int], labels: Array) -> None:
        self.shape = labels.shape
        self._runs, run_counts = _encode_runs(row_edges, column_edges, labels)
        self._tasks = _create_tasks(row_edges, column_edges, run_counts)

    def forward(self, plane: Array) -> Array:
        """Return the flat spectrum of `plane`."""
        plane = as_kernel_array(plane, self.shape)
        spectrum = memory.allocate_array((plane.size,), plane.dtype)
        self._apply_transform(plane, spectrum, is_inverse=False)
        return spectrum

    def inverse(self, spectrum: Array) -> Array:
        """Return the plane that has this flat `spectrum`."""
        spectrum = as_kernel_array(spectrum, (math.prod(self.shape),))
        plane = memory.allocate_array(self.shape, spectrum.dtype)
        self._apply_transform(plane, spectrum, is_inverse=True)
        return plane

    def _apply_transform(self, plane: Array, spectrum: Array, *, is_inverse: bool) -> None:
        def run_task(task: _Task) -> None:
            height, width = task.tile_shape
            vertical_plan = build_dct_plan(height, plane.dtype.char, is_inverse)
            horizontal_plan = build_dct_plan(width, plane.dtype.char, is_inverse)
            transform_tiles(
                plane, spectrum, task.tiles, self._runs, vertical_plan, horizontal_plan, is_inverse
            )

        use_threads = plane.size > parallel.MIN_PARALLEL_SIZE / 2
        parallel.map_parallel(run_task, self._tasks, use_threads=use_threads)


def _encode_runs(
    row_edges: list[int], column_edges: list[int], labels: Array
) -> tuple[Array, Array]:
    """Run-length encode `labels`, breaking the runs at the tile boundaries.

    Return the runs in the format of `transform_tiles`, sorted by tile, and the count in each tile.
    """
    flat_labels = labels.reshape(-1)
    is_run_start = np.ones(labels.shape, bool)
    np.not_equal(flat_labels[1:], flat_labels[:-1], out=is_run_start.reshape(-1)[1:])
    is_run_start[:, column_edges[:-1]] = True
    starts = np.flatnonzero(is_run_start)
    lengths = np.diff(starts, append=labels.size)

    subband_order = flat_labels[starts].argsort(stable=True)
    spectrum_offsets = np.empty_like(starts)
    spectrum_offsets[subband_order] = np.cumsum(lengths[subband_order]) - lengths[subband_order]

    rows, columns = np.divmod(starts, labels.shape[1])
    tile_rows = np.digitize(rows, row_edges) - 1
    tile_columns = np.digitize(columns, column_edges) - 1
    rows_in_tile = rows - np.take(row_edges, tile_rows)
    columns_in_tile = columns - np.take(column_edges, tile_columns)
    runs = np.column_stack([rows_in_tile, columns_in_tile, spectrum_offsets, lengths])
    tile_indices = tile_rows * (len(column_edges) - 1) + tile_columns
    return runs[tile_indices.argsort(stable=True)].astype(np.int32), np.bincount(tile_indices)


def _create_tasks(row_edges: list[int], column_edges: list[int], run_counts: Array) -> list[_Task]:
    """Group the tiles by shape, and split each group into tasks."""
    width = column_edges[-1]
    regions = product(pairwise(row_edges), pairwise(column_edges))
    run_ranges = pairwise([0, *np.cumsum(run_counts).tolist()])
    tiles_by_shape = defaultdict(list)
    for ((top, bottom), (left, right)), run_range in zip(regions, run_ranges, strict=True):
        tiles_by_shape[bottom - top, right - left].append((top * width + left, *run_range))
    return [
        _Task(tile_shape, np.array(tiles[start : start + _TILES_PER_TASK]))
        for tile_shape, tiles in tiles_by_shape.items()
        for start in range(0, len(tiles), _TILES_PER_TASK)
    ]
