"""Cross-validation of a noise level that the user has not stated.

A quick solve without some measurements is continued twice: without noise, and at an upper bound on
the noise. The predictions of the levels in between are interpolated. Too low a level fits the noise
and too high a level blurs, and both predict the holdout rows worse.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.row_selection import assign_random_folds
from cs_image.operators.base import PictureOperator

_FOLD_COUNT = 6
# Further folds or sets are solved only while fewer measurements than this have been predicted.
_TARGET_PREDICTION_COUNT = 1200
# The solves of a single set. Two cost about as much as the recovery of a small image.
_MAX_SOLVED_FOLDS = 2
# Several sets get one solve each, and this many are solved even if the first has enough rows.
_MIN_SOLVED_SETS = 2
# With fewer rows to hold out than this, the noise is taken to be zero.
_MIN_ELIGIBLE_COUNT = 40
# The candidate levels, as fractions of an upper bound. The first one is no noise.
_CANDIDATE_FRACTIONS = np.array([0, 0.3, 0.55, 0.8, 1.0])
# The predictions are taken to be linear in this power of the level.
_INTERPOLATION_EXPONENT = 1.25
# A subband bounds the noise if it has this many holdout residuals.
_MIN_SUBBAND_RESIDUAL_COUNT = 30
# The RMS of Gaussian noise is below this multiple of its median magnitude.
_MEDIAN_TO_RMS_BOUND = 1.7
# The residual is white if the lowest subband has less than this multiple of the highest one's.
_MAX_WHITE_RESIDUAL_RATIO = 1.6
# With fewer directly measured frequencies than this, image detail hardly decays between subbands.
_MIN_DECAYING_FREQUENCY_COUNT = 8000
# The upper limit of the significance, in standard errors, that rejects zero noise.
_MAX_SIGNIFICANCE = 1.5
# A row's losses are divided by its mean loss plus this multiple of the median.
_LOSS_SCALE_OFFSET = 8


class FoldSolution(Protocol):
    """A solve without one fold of the rows. Its residuals are zero on all other rows."""

    residual: Array

    def compute_trial_residual(self, noise_std: float) -> Array:
        """Return the residual after the solve has been continued at `noise_std`."""


class MeasurementSet(NamedTuple):
    """The measurements `y` of an operator with unit-norm rows, and a way to solve them.

    `solve_fold` takes a boolean mask of holdout rows, and solves without them. It must be
    thread-safe.
    """

    op: PictureOperator
    y: Array
    solve_fold: Callable[[Array], FoldSolution]


class _FoldSelection(NamedTuple):
    """The mask of the holdout rows of each fold to solve in a measurement set."""

    measurement_set: MeasurementSet
    holdout_masks: list[Array]


class _SolvedSet(NamedTuple):
    """The solved folds of one measurement set, and the bounds that their residuals give."""

    op: PictureOperator
    folds: list[FoldSolution]
    is_holdout: Array
    subband_bounds: list[float]
    max_noise_std: float


def cross_validate_noise_std(measurement_sets: Sequence[MeasurementSet]) -> float:
    """Estimate the standard deviation of the noise, which is the same in all sets.

    Parameters
    ----------
    measurement_sets : sequence of MeasurementSet
        The sets, in descending order of importance.

    Returns
    -------
    float
        The mean of the candidate levels, weighted by how well each predicts the holdout rows.
    """
    solved_sets = parallel.map_parallel(_solve_folds, _select_folds(measurement_sets))
    if not solved_sets:
        return 0.0
    tightest = min(solved_sets, key=lambda solved: solved.max_noise_std)
    max_noise_std = tightest.max_noise_std
    if not max_noise_std:
        return 0.0

    compute_losses = partial(_compute_candidate_losses, max_noise_std=max_noise_std)
    losses = np.hstack(parallel.map_parallel(compute_losses, solved_sets))
    significance, prior_exponent = _select_prior(tightest.op, tightest.subband_bounds)
    weights = _compute_likelihoods(losses, significance)
    weights *= (_CANDIDATE_FRACTIONS + 0.01) ** prior_exponent
    return max_noise_std * float(weights @ _CANDIDATE_FRACTIONS / weights.sum())


def _select_folds(measurement_sets: Sequence[MeasurementSet]) -> list[_FoldSelection]:
    max_fold_count = _MAX_SOLVED_FOLDS if len(measurement_sets) == 1 else 1
    selections: list[_FoldSelection] = []
    missing_count = float(_TARGET_PREDICTION_COUNT)
    for measurement_set in measurement_sets:
        if missing_count <= 0 and len(selections) >= _MIN_SOLVED_SETS:
            break
        fold_indices = assign_random_folds(measurement_set.op, measurement_set.y, _FOLD_COUNT)
        eligible_count = int(np.count_nonzero(fold_indices < _FOLD_COUNT))
        if eligible_count < _MIN_ELIGIBLE_COUNT:
            continue
        fold_size = eligible_count / _FOLD_COUNT
        fold_count = min(math.ceil(_TARGET_PREDICTION_COUNT / fold_size), max_fold_count)
        masks = [fold_indices == index for index in range(fold_count)]
        selections.append(_FoldSelection(measurement_set, masks))
        missing_count -= fold_count * fold_size
    return selections


def _solve_folds(selection: _FoldSelection) -> _SolvedSet:
    op, _, solve_fold = selection.measurement_set
    folds = parallel.map_parallel(solve_fold, selection.holdout_masks)
    is_holdout = np.logical_or.reduce(selection.holdout_masks)

    # The noise cannot exceed the residual of the best-predicted subband.
    residual = np.sum([fold.residual for fold in folds], axis=0)
    subband_bounds = _bound_subband_noise(op, residual, is_holdout)
    margin = _compute_sampling_margin(int(is_holdout.sum()))
    max_noise_std = min([margin * _compute_robust_rms(residual[is_holdout]), *subband_bounds])
    return _SolvedSet(op, folds, is_holdout, subband_bounds, max_noise_std)


def _compute_candidate_losses(solved: _SolvedSet, max_noise_std: float) -> Array:
    """Return the loss of each candidate level on each holdout row, as (candidates, rows)."""
    noiseless_residual = _compute_trial_residual(solved, 0.0)
    change = _compute_trial_residual(solved, max_noise_std) - noiseless_residual
    residuals = noiseless_residual + np.outer(_CANDIDATE_FRACTIONS**_INTERPOLATION_EXPONENT, change)
    losses = np.square(residuals, dtype=float)
    mean_losses = losses.mean(axis=0)
    # This scaling keeps the large residuals of a few edges from deciding.
    return losses / (mean_losses + _LOSS_SCALE_OFFSET * np.median(mean_losses) + 1e-300)


def _compute_trial_residual(solved: _SolvedSet, noise_std: float) -> Array:
    residuals = parallel.map_parallel(
        lambda fold: fold.compute_trial_residual(noise_std), solved.folds
    )
    return np.sum(residuals, axis=0)[solved.is_holdout]


def _bound_subband_noise(op: PictureOperator, residual: Array, is_holdout: Array) -> list[float]:
    """Return the holdout RMS of each subband, plus a margin for its sampling error."""
    samples = [residual[subband.rows][is_holdout[subband.rows]] for subband in op.bands]
    return [
        compute_rms(sample) * _compute_sampling_margin(sample.size)
        for sample in samples
        if sample.size >= _MIN_SUBBAND_RESIDUAL_COUNT
    ]


def _compute_sampling_margin(residual_count: int) -> float:
    """Return the factor that raises an RMS of this many residuals above its sampling error."""
    return 1 + 1 / math.sqrt(residual_count)


def _compute_robust_rms(residuals: Array) -> float:
    """Return a bound on the noise in `residuals` that a few outliers do not raise."""
    return min(compute_rms(residuals), _MEDIAN_TO_RMS_BOUND * float(np.median(np.abs(residuals))))


def _select_prior(op: PictureOperator, subband_bounds: Sequence[float]) -> tuple[float, int]:
    """Return the significance that rejects zero noise, and the exponent of a power-law prior."""
    # The higher the ratio, the more is lost by treating clean measurements as noisy.
    unmeasured_count = max(math.prod(op.shape) - op.count, 1)
    significance = min(op.count / unmeasured_count, _MAX_SIGNIFICANCE)
    if len(subband_bounds) < 2:
        return significance, 0
    if not op.bands[-1].is_mixed and op.count <= _MIN_DECAYING_FREQUENCY_COUNT:
        return significance, 0
    # Image detail decays from subband to subband and noise does not, so the true level is near the
    # upper bound, and very near if the residual is white.
    if subband_bounds[0] < _MAX_WHITE_RESIDUAL_RATIO * subband_bounds[-1]:
        return -math.inf, 12
    return significance, 1


def _compute_likelihoods(losses: Array, significance: float) -> Array:
    """Return the likelihood that each candidate, a row of `losses`, predicts best.

    The first candidate, no noise, gets all weight unless another one is better by `significance`
    standard errors.
    """
    excess = losses - losses[np.argmin(losses.mean(axis=1))]
    z_scores = excess.mean(axis=1) / (excess.std(axis=1) + 1e-300) * math.sqrt(losses.shape[1])
    if z_scores[0] > significance:
        return np.exp(-(z_scores**2) / 2)
    return np.eye(len(z_scores))[0]
