"""Presets: a denoiser and a schedule. The tables here hold all tuning of `lowrank`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image.denoisers.base import DenoiseFunction
from cs_image.denoisers.lowrank import LowRankDenoiser
from cs_image.operators.traits import OperatorTraits
from cs_image.solvers.pnp.schedule import Schedule


@dataclass(frozen=True)
class Preset:
    """What the plug-and-play loop runs.

    Attributes
    ----------
    create_denoiser : callable
        Returns a new denoiser ``(image, sigma) -> image``. It is called for each plane and each
        run, so a denoiser may keep state between iterations.
    schedule : Schedule
        The annealing schedule.
    is_multichannel : bool
        Whether the denoiser takes a whole (planes, H, W) stack, instead of one plane.
    """

    create_denoiser: Callable[[], DenoiseFunction]
    schedule: Schedule
    is_multichannel: bool = False


class PatchFilter(NamedTuple):
    """The arguments of one `LowRankDenoiser`."""

    patch_size: int
    stride: int
    group_size: int
    search_radius: int
    aggregated_fraction: float = 2 / 3
    rematch_interval: int = 4


class Condition(Flag):
    """The properties of a problem that select a row of the tables."""

    ANY = 0
    MASK = auto()
    """The operator selects pixels. A patch must then be large enough to span a hole."""
    CHROMA = auto()
    """The plane is chroma, or a minor principal component. A cheap filter costs 0.1 dB there."""
    INCOHERENT = auto()
    """The operator does not measure the low frequencies in full."""
    KSPACE = auto()
    """An MRI scan. Its slices are small and its samples costly, so low ratios get two filters."""
    ADAPTIVE = auto()
    """Adaptive measurements, which are costly enough to justify the last small improvements."""


class _Rule[T](NamedTuple):
    """A table row. The first row whose effort, conditions and minimum ratio all match applies."""

    effort: str
    conditions: Condition
    min_ratio: float
    value: T


_ANY = Condition.ANY
_MASK = Condition.MASK
_CHROMA = Condition.CHROMA
_INCOHERENT = Condition.INCOHERENT
_KSPACE = Condition.KSPACE
_ADAPTIVE = Condition.ADAPTIVE

# Lower ratios need larger patches and groups. The outputs of two filters are averaged.
# fmt: off
_FILTERS: tuple[_Rule[Sequence[PatchFilter]], ...] = (
    #     effort    conditions          ratio  patch, stride, group, radius[, fraction, rematch]
    _Rule("fast",   _MASK,               0,    [PatchFilter(8, 7, 16, 17)]),
    _Rule("fast",   _ANY,                0.2,  [PatchFilter(5, 4, 12, 7)]),
    _Rule("fast",   _ANY,                0.07, [PatchFilter(6, 5, 12, 7)]),
    _Rule("fast",   _ANY,                0.02, [PatchFilter(7, 6, 12, 7)]),
    _Rule("fast",   _ANY,                0,    [PatchFilter(8, 7, 12, 7)]),

    _Rule("normal", _MASK | _CHROMA,     0,    [PatchFilter(8, 7, 16, 17)]),
    _Rule("normal", _MASK,               0,    [PatchFilter(12, 8, 32, 27)]),
    _Rule("normal", _CHROMA,             0,    [PatchFilter(7, 6, 16, 12)]),
    _Rule("normal", _INCOHERENT,         0.2,  [PatchFilter(6, 4, 32, 22)]),
    _Rule("normal", _INCOHERENT,         0.07, [PatchFilter(7, 4, 32, 22)]),
    _Rule("normal", _INCOHERENT,         0.02, [PatchFilter(8, 5, 48, 22)]),
    _Rule("normal", _INCOHERENT,         0,    [PatchFilter(9, 6, 48, 22)]),
    _Rule("normal", _ADAPTIVE,           0.2,  [PatchFilter(5, 4, 24, 17, 1)]),
    _Rule("normal", _ANY,                0.2,  [PatchFilter(5, 4, 24, 17)]),
    _Rule("normal", _KSPACE,             0,    [PatchFilter(5, 4, 24, 17, 1),
                                                PatchFilter(7, 6, 32, 22, 1)]),
    _Rule("normal", _ANY,                0.07, [PatchFilter(6, 4, 24, 17, 1)]),
    _Rule("normal", _ANY,                0.02, [PatchFilter(7, 5, 40, 17, 1)]),
    _Rule("normal", _ANY,                0,    [PatchFilter(8, 6, 40, 17, 1)]),

    _Rule("high",   _MASK | _CHROMA,     0,    [PatchFilter(8, 7, 16, 17)]),
    _Rule("high",   _MASK,               0,    [PatchFilter(7, 4, 32, 22),
                                                PatchFilter(12, 8, 32, 27)]),
    _Rule("high",   _CHROMA | _ADAPTIVE, 0.2,  [PatchFilter(5, 4, 24, 17, 1)]),
    _Rule("high",   _CHROMA,             0.2,  [PatchFilter(5, 4, 24, 17)]),
    _Rule("high",   _CHROMA,             0.07, [PatchFilter(6, 4, 24, 17, 1)]),
    _Rule("high",   _CHROMA,             0.02, [PatchFilter(7, 5, 40, 17, 1)]),
    _Rule("high",   _CHROMA,             0,    [PatchFilter(8, 6, 40, 17, 1)]),
    _Rule("high",   _ANY,                0.2,  [PatchFilter(4, 3, 24, 22),
                                                PatchFilter(7, 4, 48, 27, rematch_interval=5)]),
    _Rule("high",   _ANY,                0.07, [PatchFilter(5, 3, 24, 22),
                                                PatchFilter(8, 5, 48, 27, rematch_interval=5)]),
    _Rule("high",   _ANY,                0.02, [PatchFilter(6, 4, 40, 22),
                                                PatchFilter(9, 6, 56, 27, rematch_interval=5)]),
    _Rule("high",   _ANY,                0,    [PatchFilter(7, 5, 40, 22),
                                                PatchFilter(10, 7, 56, 27, rematch_interval=5)]),
)
# fmt: on

_INPAINTING = Schedule(momentum=0.4)
_FULL_CONVERGENCE = Schedule(
    error_floor_scale=0.95, damping_scale=1.6, momentum=0.7, max_error_growth=1.02
)
# With many measurements, the last small improvements are not worth their time.
_EARLY_STOPPING = replace(_FULL_CONVERGENCE, min_improvement=0.006, ramp_iterations=75)
_FAST = replace(_FULL_CONVERGENCE, decay=_FULL_CONVERGENCE.decay**2, min_improvement=0.015)

# fmt: off
_SCHEDULES: tuple[_Rule[Schedule], ...] = (
    #     effort    conditions ratio  schedule
    _Rule("fast",   _MASK,     0,    _INPAINTING.adapt_to_effort("fast")),
    _Rule("fast",   _ANY,      0,    replace(_FAST, final_iterations=4)),

    _Rule("normal", _MASK,     0,    _INPAINTING),
    _Rule("normal", _ADAPTIVE, 0.2,  replace(_FULL_CONVERGENCE, final_iterations=8)),
    _Rule("normal", _ANY,      0.2,  replace(_EARLY_STOPPING, final_iterations=8)),
    _Rule("normal", _ANY,      0.07, replace(_FULL_CONVERGENCE, final_iterations=11)),
    _Rule("normal", _ANY,      0.02, replace(_FULL_CONVERGENCE, final_iterations=14)),
    _Rule("normal", _ANY,      0,    replace(_FULL_CONVERGENCE, final_iterations=17)),

    _Rule("high",   _MASK,     0,    _INPAINTING.adapt_to_effort("high")),
    _Rule("high",   _ADAPTIVE, 0.2,  replace(_FULL_CONVERGENCE, final_iterations=13)),
    _Rule("high",   _ANY,      0.2,  replace(_EARLY_STOPPING, final_iterations=13)),
    _Rule("high",   _ANY,      0.07, replace(_FULL_CONVERGENCE, final_iterations=16)),
    _Rule("high",   _ANY,      0.02, replace(_FULL_CONVERGENCE, final_iterations=19)),
    _Rule("high",   _ANY,      0,    replace(_FULL_CONVERGENCE, final_iterations=22)),
)
# fmt: on

# Chroma with the recovered luma as its guide. The guide supplies the edges, so a dozen iterations
# suffice. It is also fixed, so its patches are matched again only to shift an overlapping grid.
_GUIDED = Schedule(
    initial_sigma_scale=0.5,
    decay=0.75,
    error_floor_scale=0.95,
    damping_scale=0.9,
    min_improvement=0.02,
    window_size=2,
    final_iterations=4,
    max_error_growth=1.02,
)
_FAST_GUIDED = replace(_GUIDED, decay=0.6, final_iterations=3)
_SLOW_GUIDED = replace(
    _GUIDED, decay=0.85, min_improvement=0.005, window_size=4, final_iterations=8
)
_NEVER = 10**9

# fmt: off
_GUIDED_PRESETS: tuple[_Rule[tuple[PatchFilter, Schedule]], ...] = (
    #     effort    conditions ratio  filter and schedule
    _Rule("fast",   _MASK,     0,     (PatchFilter(8, 7, 16, 17, 1),         _FAST_GUIDED)),
    _Rule("fast",   _ANY,      0,     (PatchFilter(4, 4, 12, 7, 1, _NEVER),  _FAST_GUIDED)),
    _Rule("normal", _MASK,     0,     (PatchFilter(8, 7, 16, 17, 1),         _GUIDED)),
    _Rule("normal", _ANY,      0,     (PatchFilter(4, 4, 24, 12, 1, _NEVER), _GUIDED)),
    _Rule("high",   _MASK,     0,     (PatchFilter(8, 6, 24, 17, 1),         _SLOW_GUIDED)),
    _Rule("high",   _ANY,      0,     (PatchFilter(4, 3, 32, 17, 1),         _SLOW_GUIDED)),
)
# fmt: on

# The filters of the final iterations whose result is the refiner's input (its guide). At sampling
# ratios below the minimum, they are no better than the normal preset's filter.
_REFINER_GUIDE_FILTERS = (
    PatchFilter(4, 3, 16, 17, rematch_interval=9),
    PatchFilter(7, 5, 32, 22, rematch_interval=9),
)
_MIN_REFINER_GUIDE_RATIO = 0.2


def select_lowrank_preset(
    traits: OperatorTraits, effort: str, *, is_chroma: bool = False, is_noisy: bool = False
) -> Preset:
    """Look up the filters and the schedule of `lowrank` for one plane."""
    conditions = _classify_problem(traits, is_chroma=is_chroma)
    filters = _find_value(_FILTERS, effort, conditions, traits.ratio)
    schedule = _find_value(_SCHEDULES, effort, conditions, traits.ratio)
    if is_noisy and traits.family.is_builtin and _MASK not in conditions:
        schedule = _adapt_to_noise(schedule, traits.ratio)
    if _INCOHERENT in conditions:
        schedule = schedule.adapt_to_incoherent_sampling()
        if effort == "high" and not is_chroma:
            schedule = replace(schedule, decay=0.965, error_floor_scale=0.7)
    return Preset(partial(_create_lowrank_denoiser, filters), schedule)


def select_guided_preset(
    traits: OperatorTraits, effort: str, luma: Array, *, is_noisy: bool = False
) -> Preset:
    """Look up the preset of `lowrank` for both chroma planes, given the recovered `luma`."""
    conditions = _classify_problem(traits, is_chroma=True)
    patch_filter, schedule = _find_value(_GUIDED_PRESETS, effort, conditions, traits.ratio)
    if is_noisy and _MASK not in conditions:
        schedule = _adapt_to_noise(schedule, traits.ratio)
    if _INCOHERENT in conditions:
        schedule = schedule.adapt_to_incoherent_sampling()
    create_denoiser = partial(_create_guided_denoiser, patch_filter, luma)
    return Preset(create_denoiser, schedule, is_multichannel=True)


def create_refiner_guide_denoiser(traits: OperatorTraits) -> DenoiseFunction | None:
    """Return the denoiser of the final iterations before the refiner, if it has one of its own."""
    if traits.ratio < _MIN_REFINER_GUIDE_RATIO:
        return None
    return _create_lowrank_denoiser(_REFINER_GUIDE_FILTERS)


def _classify_problem(traits: OperatorTraits, *, is_chroma: bool) -> Condition:
    conditions = _CHROMA if is_chroma else _ANY
    if traits.is_mask:
        return conditions | _MASK
    if not traits.measures_low_frequencies:
        conditions |= _INCOHERENT
    if traits.is_kspace_sampling:
        conditions |= _KSPACE
    if traits.family.is_adaptive:
        conditions |= _ADAPTIVE
    return conditions


def _find_value[T](
    table: Sequence[_Rule[T]], effort: str, conditions: Condition, ratio: float
) -> T:
    return next(
        rule.value
        for rule in table
        if rule.effort == effort and rule.conditions in conditions and ratio >= rule.min_ratio
    )


def _adapt_to_noise(schedule: Schedule, ratio: float) -> Schedule:
    """Lower the final σ at high ratios, where the smoothing of the iterations accumulates."""
    factor = float(np.interp(ratio, (0.5, 0.9), (1, 0.6)))
    return replace(
        schedule,
        error_floor_scale=schedule.error_floor_scale * factor**2,
        noise_floor_scale=schedule.noise_floor_scale * factor,
        damping_scale=schedule.damping_scale / factor**0.5,
    )


def _create_lowrank_denoiser(filters: Sequence[PatchFilter]) -> DenoiseFunction:
    denoisers = [LowRankDenoiser(**patch_filter._asdict()) for patch_filter in filters]
    if len(denoisers) == 1:
        return denoisers[0]
    first, second = denoisers
    return partial(_average_denoisers, first, second)


def _create_guided_denoiser(patch_filter: PatchFilter, guide: Array) -> DenoiseFunction:
    return partial(LowRankDenoiser(**patch_filter._asdict()).denoise_guided, guide=guide)


def _average_denoisers(
    first: DenoiseFunction, second: DenoiseFunction, image: Array, sigma: float
) -> Array:
    return (first(image, sigma) + second(image, sigma)) / 2
