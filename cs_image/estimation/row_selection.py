"""Selection of the rows to hold out."""

import math

import numpy as np

from cs_image._util.arrays import Array
from cs_image.estimation.wiener import WienerFilter
from cs_image.operators.base import Operator, PictureOperator, Subband
from cs_image.operators.normalized import generate_white_noise

TARGET_HOLDOUT_COUNT = 360
"""More rows give a more precise error estimate, but are missing during the annealing."""
MIN_HOLDOUT_COUNT = 16
"""Fewer residuals than this give no usable estimate."""
# A large operator holds out one row in this many, if that exceeds the target.
_LARGE_HOLDOUT_DIVISOR = 400
# At most one row in this many is held out.
_MAX_HOLDOUT_DIVISOR = 10
# The same for a thinly sampled subband, whose measurements are of little use to the solver.
_THIN_HOLDOUT_DIVISOR = 2
# A subband is thinly sampled if it has more than this many dimensions per measurement.
_THIN_SUBBAND_FACTOR = 20
# A row whose response to natural images exceeds this multiple of the median energy measures low
# frequencies, and is too valuable to hold out.
_MAX_RELATIVE_ENERGY = 8
# Incommensurate weights that hash a row's quantized responses to the test images into one number.
_HASH_WEIGHTS = np.sqrt([1, 2e7, 3e14, 5e21])
# Cross-validation holds out no value whose distance from the median is above this quantile.
_MAX_DEVIATION_QUANTILE = 0.97


def _get_target_count(op: Operator) -> int:
    return max(TARGET_HOLDOUT_COUNT, op.count // _LARGE_HOLDOUT_DIVISOR)


def select_subband_rows(op: PictureOperator) -> dict[Subband, Array]:
    """Return evenly spaced rows of each undersampled subband, or none if there are too few."""
    undersampled = [subband for subband in op.bands if 0 < subband.count < subband.size]
    target_count = _get_target_count(op) // max(len(undersampled), 1)
    group_counts = [min(target_count, _get_max_group_count(subband)) for subband in undersampled]
    if sum(group_counts) < MIN_HOLDOUT_COUNT:
        return {}
    return {
        subband: _select_evenly_spaced_groups(subband, group_count)
        for subband, group_count in zip(undersampled, group_counts, strict=True)
        if group_count
    }


def _get_max_group_count(subband: Subband) -> int:
    is_thin = subband.count < subband.size / _THIN_SUBBAND_FACTOR
    divisor = _THIN_HOLDOUT_DIVISOR if is_thin else _MAX_HOLDOUT_DIVISOR
    return subband.count // subband.group_size // divisor


def _select_evenly_spaced_groups(subband: Subband, group_count: int) -> Array:
    """Return the row indices of `group_count` groups of mutually dependent rows."""
    total_count = subband.count // subband.group_size
    groups = (2 * np.arange(group_count) + 1) * total_count // (2 * group_count)
    offsets = np.add.outer(groups * subband.group_size, np.arange(subband.group_size))
    return subband.start + offsets.ravel()


def select_distinct_rows(op: Operator) -> tuple[Array, int]:
    """Select holdout rows of an operator without subbands, independently of any measured value.

    A repeated, negated or complementary row would reveal its duplicate, so duplicates are held out
    together. Return the mask of the remaining rows and the number of distinct holdout rows.
    """
    wiener = WienerFilter(op, None)
    images = [
        wiener.synthesize_image(generate_white_noise(op.shape, seed))
        for seed in range(len(_HASH_WEIGHTS))
    ]
    responses = np.abs([op.forward(image - image.mean()) for image in images])
    energies = np.mean(responses**2, axis=0)
    is_nonzero = energies > 1e-10 * energies.mean()
    if not is_nonzero.any():
        return ~is_nonzero, 0
    median_energy = float(np.median(energies[is_nonzero]))

    first_rows, labels = _label_duplicate_rows(responses, median_energy)
    if len(op.shape) == 3:  # The same pattern on several channels also counts as a duplicate.
        plane_count = op.shape[0]
        gray_images = [np.repeat([x[0] - x[0].mean()], plane_count, axis=0) for x in images]
        gray_responses = np.abs([op.forward(image) for image in gray_images])
        gray_first_rows, gray_labels = _label_duplicate_rows(gray_responses, median_energy)
        if gray_first_rows.size * plane_count < 1.1 * first_rows.size:
            first_rows, labels = gray_first_rows, gray_labels

    is_eligible = is_nonzero & (energies < _MAX_RELATIVE_ENERGY * median_energy)
    candidates = np.sort(first_rows[is_eligible[first_rows]])
    count = min(_get_target_count(op), candidates.size // _MAX_HOLDOUT_DIVISOR)
    # Stratified sampling covers every region of a block imager.
    positions = (np.arange(count) + np.random.default_rng(0).random(count)) / max(count, 1)
    selected = candidates[(positions * candidates.size).astype(int)]
    return ~np.isin(labels, labels[selected]), count


def _label_duplicate_rows(responses: Array, median_energy: float) -> tuple[Array, Array]:
    """Return the first row of each group with equal `responses`, and each row's group label."""
    hashes = np.rint(responses / (1e-3 * math.sqrt(median_energy))).T @ _HASH_WEIGHTS
    _, first_rows, labels = np.unique(hashes, return_index=True, return_inverse=True)
    return first_rows, labels


def assign_random_folds(op: PictureOperator, y: Array, fold_count: int) -> Array:
    """Return the fold index of each row, or `fold_count` for a row that is never held out."""
    if not y.size:
        return np.empty(0, int)
    # The few largest values, such as the mean, are unpredictable and would dominate the loss.
    deviations = np.abs(y - np.median(y))
    is_eligible = (deviations <= np.quantile(deviations, _MAX_DEVIATION_QUANTILE)) & (y != 0)
    if any(subband.count < subband.size for subband in op.bands):
        for subband in op.bands:
            is_eligible[subband.rows] &= subband.count < subband.size
    folds = np.random.default_rng(0).permutation(op.count) % fold_count
    return np.where(is_eligible, folds, fold_count)
