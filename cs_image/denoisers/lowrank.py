"""The nonlocal low-rank denoiser: a group of similar patches spans few dimensions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.denoisers.base import fill_padded
from cs_image.kernels.cholesky import TILE_SIZE
from cs_image.kernels.lowrank import filter_groups, normalize_sums
from cs_image.kernels.matching import ROW_BATCH_SIZE, match_patches
from cs_image.kernels.simd import LANES, RUN_LENGTH, TAG_MASK

# These three are in units of the noise energy of a patch, (patch_size σ)².
_DISTANCE_PENALTY = 0.02  # Added to a candidate's squared difference for each pixel of distance.
_THRESHOLD_SCALE = 0.35  # A component with this energy is attenuated by about one half.
_FLAT_THRESHOLD_SCALE = 0.12  # Groups with less energy per patch are replaced by their mean.

# The guide's weight in a group. A larger one copies more of its texture into the other planes.
_GUIDE_WEIGHT = 0.17
# The guided component threshold, over the largest component energy of a group of pure noise.
_GUIDED_THRESHOLD_SCALE = 0.5
_GUIDED_FLAT_THRESHOLD_SCALE = 0.12  # As above, with the noise energy of all filtered planes.
_GUIDED_DISTANCE_PENALTY = 0.005  # As above, for distances on the weighted guide.

# With 5 × one of these buckets, no two candidates in a row or column of the window share a bucket.
_BUCKET_PRIMES = (13, 17, 29, 37, 41, 53, 59, 67)


class _Thresholds(NamedTuple):
    """The energies that control matching and filtering at one noise level."""

    component: float
    flat: float
    distance_penalty: float


@dataclass
class LowRankDenoiser:
    """Group each patch with its nearest neighbors, shrink weak components, and average the patches.

    An instance is stateful: it reuses its matches, and shifts the patch grid when it matches again.

    Attributes
    ----------
    patch_size : int
        The width of a patch, in pixels.
    stride : int
        The distance between reference patches, at most `patch_size`.
    group_size : int
        The number of patches in a group, a multiple of 4.
    search_radius : int
        The radius of the search window: 2, 7, 12, 17, 22 or 27.
    rematch_interval : int
        The number of calls that use the same matches.
    aggregated_fraction : float
        The fraction of each group, nearest first, that contributes to the average.
    """

    patch_size: int = 6
    stride: int = 4
    group_size: int = 16
    search_radius: int = 12
    rematch_interval: int = 4
    aggregated_fraction: float = 2 / 3

    def __post_init__(self) -> None:
        self._window_size = 2 * self.search_radius + 1
        # The kernels rely on these conditions and do not check them.
        assert self.stride <= self.patch_size <= self.search_radius + 1
        assert self.group_size % TILE_SIZE == 0
        assert self._window_size % ROW_BATCH_SIZE == 0
        assert self._window_size**2 <= TAG_MASK

        self._call_count = 0
        requested_count = round(self.aggregated_fraction * self.group_size)
        self._aggregated_count = math.ceil(requested_count / TILE_SIZE) * TILE_SIZE
        prime = next(prime for prime in _BUCKET_PRIMES if prime > self.group_size)
        self._bucket_count = ROW_BATCH_SIZE * prime

    def __call__(self, image: Array, sigma: float) -> Array:
        """Denoise an (H, W) `image` whose noise has the standard deviation `sigma`."""
        noise_energy = (self.patch_size * sigma) ** 2
        thresholds = _Thresholds(
            component=_THRESHOLD_SCALE * noise_energy,
            flat=_FLAT_THRESHOLD_SCALE * noise_energy,
            distance_penalty=_DISTANCE_PENALTY * noise_energy,
        )
        return self._filter_planes(image[None], None, thresholds)[0]

    def denoise_guided(self, stack: Array, sigma: float, guide: Array) -> Array:
        """Denoise a (planes, H, W) `stack` jointly, given a cleaner (H, W) `guide`.

        The patches are matched on the guide, and each row of a group's matrix holds a patch of
        every plane and of the guide. The guide's edges then form strong components, which carry
        the planes' edges through the filter.
        """
        patch_area = self.patch_size**2
        column_count = len(stack) * patch_area
        max_noise_energy = (sigma * (math.sqrt(column_count) + math.sqrt(self.group_size))) ** 2
        thresholds = _Thresholds(
            component=_GUIDED_THRESHOLD_SCALE * max_noise_energy,
            flat=_GUIDED_FLAT_THRESHOLD_SCALE * column_count * sigma**2,
            distance_penalty=_GUIDED_DISTANCE_PENALTY * patch_area * sigma**2,
        )
        return self._filter_planes(stack, guide, thresholds)

    def _filter_planes(self, stack: Array, guide: Array | None, thresholds: _Thresholds) -> Array:
        """Filter `stack` in groups that are matched on `guide`, or else on its only plane."""
        stack = as_kernel_array(stack.astype(np.float32, copy=False), stack.shape)
        planes = [*stack] if guide is None else [*stack, as_kernel_array(guide, stack.shape[1:])]
        height, width = stack.shape[1:]
        match_index, calls_since_match = divmod(self._call_count, self.rematch_interval)
        self._call_count += 1
        is_rematch = calls_since_match == 0

        row_count = math.ceil(height / self.stride)
        vector_count = math.ceil(width / (self.stride * LANES))
        halo = self._window_size + self.patch_size
        padded_shape = (
            row_count * self.stride + halo,
            vector_count * LANES * self.stride + halo + RUN_LENGTH,
        )
        top, left = self._compute_grid_offset(match_index)
        padded = memory.allocate_array((len(planes), *padded_shape), np.float32)
        for plane, padded_plane in zip(planes, padded, strict=True):
            fill_padded(plane, top, left, padded_plane)
        if guide is not None:
            padded[-1] *= _GUIDE_WEIGHT
        if is_rematch:
            self._matches = np.empty((row_count, vector_count, self.group_size, LANES), np.uint16)

        sums = memory.allocate_like(padded[: len(stack)])
        weights = memory.allocate_like(padded[0])
        use_threads = stack.size > parallel.MIN_PARALLEL_SIZE
        parallel.map_parallel(lambda array: array.fill(0), (sums, weights), use_threads=use_threads)
        self._accumulate_patches(padded, thresholds, sums, weights, is_rematch=is_rematch)

        out = padded.reshape(-1)[: stack.size].reshape(stack.shape)  # Reuse the buffer.

        def normalize_strip(rows: slice) -> None:
            for plane_sums, plane in zip(sums, out, strict=True):
                normalize_sums(
                    plane_sums, weights, self.patch_size, top + rows.start, left, plane[rows]
                )

        parallel.map_strips(normalize_strip, (height, width))
        return out

    def _compute_grid_offset(self, match_index: int) -> tuple[int, int]:
        """Return the (top, left) padding, which cycles through the shifts of the patch grid."""
        # A shift larger than the overlap of the patches would leave the last pixels uncovered.
        shift_count = min(self.patch_size - self.stride + 1, self.stride)
        vertical_shift = match_index % shift_count
        horizontal_shift = (match_index + match_index // shift_count) % shift_count
        return self.search_radius + vertical_shift, self.search_radius + horizontal_shift

    def _accumulate_patches(
        self,
        padded: Array,
        thresholds: _Thresholds,
        sums: Array,
        weights: Array,
        *,
        is_rematch: bool,
    ) -> None:
        """Filter all groups of the `padded` planes, and add them to `sums` and `weights`."""
        offsets = np.arange(self._window_size) - self.search_radius
        distances = np.hypot(offsets[:, None], offsets)
        penalty = (thresholds.distance_penalty * distances).astype(np.float32)
        rows_per_strip = math.ceil((self._window_size + self.patch_size) / self.stride)

        plane_count, _, padded_width = sums.shape
        pixel_rows = padded.reshape(-1, padded_width)
        sum_rows = sums.reshape(-1, padded_width)

        def process_strip(first_row: int) -> None:
            matches = self._matches[first_row : first_row + rows_per_strip]
            top = first_row * self.stride
            if is_rematch:
                match_patches(
                    padded[-1, top:],
                    self.patch_size,
                    self.stride,
                    penalty,
                    self._bucket_count,
                    matches,
                )
            filter_groups(
                image=pixel_rows[top:],
                patch_size=self.patch_size,
                stride=self.stride,
                window_size=self._window_size,
                matches=matches,
                threshold=thresholds.component,
                aggregated_count=self._aggregated_count,
                flat_threshold=thresholds.flat,
                sums=sum_rows[top:],
                weights=weights[top:],
                plane_size=weights.size,
                plane_count=plane_count,
                guide_count=len(padded) - plane_count,
            )

        # A strip overlaps only its neighbors, so the even strips run together, then the odd ones.
        for start in (0, rows_per_strip):
            first_rows = range(start, len(self._matches), 2 * rows_per_strip)
            parallel.map_parallel(process_strip, first_rows)
