"""The selection of adaptive measurements, which accesses the image only through a read function.

The coarsest coefficients are measured first. Each later round measures the coefficients that are
predicted to be largest. The rest is ranked into tiers, and each tier is measured by a scramble.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.adaptive.budget import (
    MULTIBAND_ALLOCATION,
    STRUCTURED_ALLOCATION,
    BudgetAllocation,
    select_allocation,
)
from cs_image.adaptive.features import PlaneObservations
from cs_image.adaptive.network import STAGE_COUNT, predict_log_magnitudes
from cs_image.imaging.color import split_budget
from cs_image.operators.adaptive import (
    PADDING_TIER,
    Adaptive,
    LappedCoefficients,
    Probes,
    TierAssignment,
    view_low_frequencies,
)
from cs_image.operators.base import PictureOperator
from cs_image.operators.density import select_smallest
from cs_image.transforms.lapped import LappedTransform

ReadPlanes = Callable[[Sequence[PictureOperator]], Sequence[Array]]
"""Maps one operator for each plane to its readings of that plane."""

# The growth of the measured coefficients in each round. Less adapts better, but takes more rounds.
_GROWTH_FACTOR = 1.35
# The probes are skipped if they would take more than this fraction of the budget.
_MAX_PROBE_FRACTION = 0.06
# They are also skipped above this ratio, where little is left to select.
_MAX_PROBED_RATIO = 0.7
# The ratio of the luma plane is about this multiple of that of the whole image.
_LUMA_RATIO_FACTOR = 2.4
_BLOCKS_PER_TASK = 512  # More blocks amortize the call overhead; fewer balance the threads.
_MIN_ROWS_PER_TASK = 8 * STAGE_COUNT  # Limits the overhead of the halo.


class Selection(NamedTuple):
    """The operator and the readings of each plane, and the readings of all probes."""

    operators: list[Adaptive]
    values: list[Array]
    probes: Array


def select_block_size(ratio: float, *, has_chroma: bool) -> int:
    """Return the block size of the transform, which is larger at lower ratios."""
    luma_ratio = ratio * _LUMA_RATIO_FACTOR if has_chroma else ratio
    if luma_ratio > 0.05:
        return 16
    if luma_ratio > 0.005:
        return 32
    return 64


def select_measurements(
    read: ReadPlanes,
    basis: LappedTransform,
    seeds: range,
    budget: int,
    *,
    has_chroma: bool,
    is_sparse: bool,
) -> Selection:
    """Acquire exactly `budget` readings in total, from one plane for each of the `seeds`."""
    sampler = _AdaptiveSampler(read, basis, seeds)
    plane_count = len(seeds)
    use_probes = budget <= _MAX_PROBED_RATIO * plane_count * math.prod(basis.shape)
    probe_readings = sampler.measure_probes(
        plane_count=1 if has_chroma else plane_count,
        max_count=_MAX_PROBE_FRACTION * budget if use_probes else 0,
    )
    budget -= probe_readings.size

    # A solver finds exact zeros, and the structure that channels share, only from mixtures.
    allocation = None
    if is_sparse:
        allocation = STRUCTURED_ALLOCATION
    elif plane_count > 1 and not has_chroma:
        allocation = MULTIBAND_ALLOCATION

    # Every allocation that `select_allocation` returns measures at least this many directly.
    initial_count = round((allocation or STRUCTURED_ALLOCATION).direct_fraction * budget)
    sampler.measure_coarsest(min(max(initial_count, plane_count), budget))
    normalized_readings = sampler.measure_largest(initial_count)
    if allocation is None:
        allocation = sampler.select_allocation(normalized_readings, budget)
    sampler.measure_largest(round(allocation.direct_fraction * budget))
    operators, values = sampler.measure_tiers(budget, allocation)
    return Selection(operators, values, probe_readings)


class _AdaptiveSampler:
    """The state of an adaptive acquisition of several planes, which compete for one budget."""

    def __init__(self, read: ReadPlanes, basis: LappedTransform, seeds: range) -> None:
        self._read = read
        self._basis = basis
        self._seeds = seeds
        self._planes = [PlaneObservations(basis) for _ in seeds]
        self._direct_count = 0
        self._predictions: Array | None = None

    def measure_probes(self, plane_count: int, max_count: float) -> Array:
        """Read the probes of the first `plane_count` planes, unless they exceed `max_count`."""
        probes = [Probes(self._basis, seed) for seed in self._seeds[:plane_count]]
        if not 0 < sum(op.count for op in probes) <= max_count:
            return np.empty(0, np.float32)
        empty_operator = LappedCoefficients(self._basis, np.empty(0, int))
        readings = self._read([*probes, *[empty_operator] * (len(self._planes) - plane_count)])
        for plane, op, y in zip(self._planes, probes, readings, strict=False):
            plane.record_probes(op, y)
        return np.concatenate(readings)

    def measure_coarsest(self, max_count: int) -> None:
        """Read the DC coefficient of each block, then its two gradients, up to `max_count`."""
        is_unmeasured = np.array([plane.is_unmeasured for plane in self._planes])
        frequency_sums = np.indices(is_unmeasured.shape[-2:]).sum(axis=0, dtype=np.int8)
        excluded_priority = -99  # Below that of any frequency.
        priorities = np.where(is_unmeasured, -frequency_sums, excluded_priority)
        coarsest_count = int(np.count_nonzero(priorities >= -1))
        self._measure_by_priority(priorities, min(max_count, coarsest_count))

    def measure_largest(self, target_count: int) -> Array:
        """Read the coefficients with the largest predictions, until `target_count` are measured.

        Return the readings of the last round, divided by their predicted magnitudes.
        """
        unmeasured_count = sum(int(plane.is_unmeasured.sum()) for plane in self._planes)
        target_count = min(target_count, self._direct_count + unmeasured_count)
        total_growth = max(target_count / self._direct_count, 1)
        round_count = math.ceil(math.log(total_growth, _GROWTH_FACTOR))
        round_targets = np.geomspace(self._direct_count, max(target_count, 1), round_count + 1)[1:]
        normalized_readings = np.empty(0)
        for round_target in round_targets:
            count = round(round_target) - self._direct_count
            if count:
                readings, log_magnitudes = self._measure_by_priority(self._get_predictions(), count)
                normalized_readings = readings / np.exp(log_magnitudes, dtype=float)
        return normalized_readings

    def select_allocation(self, normalized_readings: Array, budget: int) -> BudgetAllocation:
        """Select the allocation from the first plane, with its fraction of the budget so far."""
        plane = self._planes[0]
        budget_fraction = plane.list_measured_values().size / self._direct_count
        return select_allocation(
            normalized_readings,
            detail_image=plane.synthesize_detail_image(),
            log_magnitudes=self._get_predictions()[0][plane.is_unmeasured],
            budget=budget_fraction * budget,
        )

    def measure_tiers(
        self, budget: int, allocation: BudgetAllocation
    ) -> tuple[list[Adaptive], list[Array]]:
        """Spend the rest of `budget` on scrambles. Return each plane's operator and readings."""
        tiers = self._assign_tiers(budget, allocation)
        counts = self._allocate_tier_counts(tiers, budget, allocation)
        operators = [
            Adaptive(TierAssignment(self._basis, plane_tiers, plane_counts), seed)
            for plane_tiers, plane_counts, seed in zip(tiers, counts, self._seeds, strict=True)
        ]
        scrambled_readings = self._read([op.select_scrambled_rows() for op in operators])
        values = [
            np.concatenate([plane.list_measured_values(), readings])
            for plane, readings in zip(self._planes, scrambled_readings, strict=True)
        ]
        return operators, values

    def _measure_by_priority(self, priorities: Array, count: int) -> tuple[Array, Array]:
        """Read the `count` coefficients of highest priority. Return readings and priorities."""
        mask = select_smallest(-priorities.reshape(-1), count).reshape(len(self._planes), -1)
        plane_indices = [np.flatnonzero(plane_mask) for plane_mask in mask]
        operators = [
            LappedCoefficients(self._basis, plane.to_transform_indices(indices))
            for plane, indices in zip(self._planes, plane_indices, strict=True)
        ]
        readings = self._read(operators)
        for plane, indices, y in zip(self._planes, plane_indices, readings, strict=True):
            plane.record_coefficients(indices, y)
        self._direct_count += count
        self._predictions = None
        return np.concatenate(readings), priorities.reshape(mask.shape)[mask]

    def _get_predictions(self) -> Array:
        """Return the predicted log magnitude of each coefficient, or -∞ if it is measured."""
        if self._predictions is None:
            self._predictions = self._compute_predictions()
        return self._predictions

    def _compute_predictions(self) -> Array:
        predictions = np.empty((len(self._planes), *self._planes[0].values.shape), np.float32)
        row_count, column_count = self._basis.grid_shape
        rows_per_task = max(_BLOCKS_PER_TASK // column_count, _MIN_ROWS_PER_TASK)

        def predict_strip(task: tuple[int, int]) -> None:
            plane_index, start = task
            plane = self._planes[plane_index]
            stop = start + rows_per_task
            top_halo = min(start, STAGE_COUNT)
            features = plane.compute_features(slice(start - top_halo, stop + STAGE_COUNT))
            strip = predict_log_magnitudes(features)[top_halo : top_halo + rows_per_task]
            out = predictions[plane_index, start:stop]
            out[...] = strip.reshape(out.shape) + math.log(plane.scale)

        tasks = [
            (plane_index, start)
            for plane_index in range(len(self._planes))
            for start in range(0, row_count, rows_per_task)
        ]
        parallel.map_parallel(PlaneObservations.update_statistics, self._planes)
        with parallel.limit_blas_threads():
            parallel.map_parallel(predict_strip, tasks)
        for plane, plane_predictions in zip(self._planes, predictions, strict=True):
            np.copyto(plane_predictions, -np.inf, where=~plane.is_unmeasured)
        return predictions

    def _assign_tiers(self, budget: int, allocation: BudgetAllocation) -> Array:
        """Return the tier of each coefficient, as (planes, padded H, padded W).

        Frequencies above those that the predictor covers are in the last tier.
        """
        predictions = self._get_predictions()
        last_tier = len(allocation.tier_fractions)
        labels = np.full(predictions.shape, last_tier, np.uint8)
        cumulative_size = 0
        for tier_size in allocation.tier_sizes:
            cumulative_size += round(tier_size * budget)
            labels -= select_smallest(-predictions.reshape(-1), cumulative_size).reshape(
                labels.shape
            )
        tiers = np.full((len(self._planes), *self._basis.padded_shape), last_tier, np.uint8)
        for plane, plane_labels, plane_tiers in zip(self._planes, labels, tiers, strict=True):
            # The measured coefficients get tier 0.
            view_low_frequencies(self._basis, plane_tiers)[...] = plane_labels * plane.is_unmeasured
        tiers[:, self._basis.padding_mask] = PADDING_TIER
        return tiers

    def _allocate_tier_counts(
        self, tiers: Array, budget: int, allocation: BudgetAllocation
    ) -> list[tuple[int, ...]]:
        """Return the measurement counts of all tiers, including tier 0, for each plane."""
        tier_count = len(allocation.tier_fractions) + 1
        sizes = np.array(
            [np.bincount(plane.ravel(), minlength=tier_count)[:tier_count] for plane in tiers]
        )
        direct_sizes, *scrambled_sizes = sizes.T  # Each has one entry per plane.
        tier_totals = split_budget(
            budget - self._direct_count,
            fractions=allocation.tier_fractions,
            max_counts=np.sum(scrambled_sizes, axis=1),
        )
        scrambled_counts = [
            split_budget(total, fractions=plane_sizes, max_counts=plane_sizes)
            for total, plane_sizes in zip(tier_totals, scrambled_sizes, strict=True)
        ]
        return list(zip(direct_sizes.tolist(), *scrambled_counts, strict=True))
