"""Detect readings that were matched to the wrong patterns.

Wrong patterns fit the readings as well as the right ones, so the residual cannot reveal them. They
do yield an image that resembles noise, which a sign-randomization test detects.
"""

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.catalog import ORDERS
from cs_image.estimation.wiener import fit_constant_image
from cs_image.operators.base import PictureOperator
from cs_image.operators.combinators import RowSubset
from cs_image.operators.hadamard import Hadamard
from cs_image.operators.normalized import Normalized
from cs_image.operators.projection import Projection

_MIN_MEASUREMENT_COUNT = 100  # With fewer, the test has no power.
_MIN_IMPUTED_COVERAGE = 0.9  # Below this valid fraction, missing rows are removed, not imputed.
_RANDOM_DRAW_COUNT = 4  # Sign randomizations per score.

# Natural images have a relative roughness of 0.5 to 0.95, and noise one of 1 ± 0.02.
_MAX_ACCEPTED_ROUGHNESS = 0.75  # Above this, other pattern orders are scored too.
_NOISE_ROUGHNESS = 0.96  # Above this, the image counts as noise.
_MIN_ROUGHNESS_IMPROVEMENT = 0.04  # Another order must score this much lower to be suggested.

_MIN_NEIGHBOR_CORRELATION = 0.5  # Of adjacent pixels in a natural image.
_MAX_RESIDUAL_RATIO = 0.6  # Residual of a natural image / residual of a constant image.
_BACKGROUND_PIXEL_FRACTION = 0.9  # In a sparse image, this fraction of the pixels ...
_MAX_BACKGROUND_ENERGY = 0.02  # ... holds less than this fraction of the energy.


def diagnose_pattern_mismatch(
    op: PictureOperator, y: Array, plane: Array, *, is_order_known: bool
) -> str | None:
    """Return a note on the likely cause if `plane`, recovered from `y`, resembles noise.

    `y` has NaN in each excluded row.
    """
    is_valid = ~np.isnan(y)
    if is_valid.mean() < _MIN_IMPUTED_COVERAGE:  # The acquisition was stopped early.
        op = RowSubset(op, is_valid)
        y = y[is_valid]
    y = np.where(np.isnan(y), np.nanmedian(y), y)
    if op.count < _MIN_MEASUREMENT_COUNT or not np.ptp(plane) or _is_sparse(plane):
        return None

    roughness = _compute_relative_roughness(op, y)
    if isinstance(op, Hadamard) and not is_order_known and roughness > _MAX_ACCEPTED_ROUGHNESS:
        scores = _score_named_orders(op, y)
        best = min(scores, key=scores.__getitem__)
        if scores[best] < min(roughness - _MIN_ROUGHNESS_IMPROVEMENT, _NOISE_ROUGHNESS):
            return f"the result looks like noise, and the readings make far more sense with {best}"

    if not roughness > _NOISE_ROUGHNESS:
        return None
    is_roughness_conclusive = isinstance(op, Hadamard) and not is_order_known
    if not is_roughness_conclusive and not _is_unstructured(op, y, plane):
        return None
    if is_order_known:
        return "the result looks like noise; check that the readings are of these patterns"
    return (
        "the result looks like noise. The likely cause is that the readings are not in the"
        " order of the patterns; check the order, the size, --pairs, and that none was dropped"
    )


def _is_sparse(plane: Array) -> bool:
    """Return whether most pixels are background. Such an image is as rough as noise."""
    energies = np.sort(np.square(plane - np.median(plane), dtype=float), axis=None)
    background = energies[: int(_BACKGROUND_PIXEL_FRACTION * energies.size)]
    return bool(background.sum() < _MAX_BACKGROUND_ENERGY * energies.sum())


def _is_unstructured(op: PictureOperator, y: Array, plane: Array) -> bool:
    """Return whether `plane` is rough, or is smooth only because it leaves most of `y` unexplained.

    Random patterns need this second test, because their back-projection is always rough.
    """
    if _compute_neighbor_correlation(plane) < _MIN_NEIGHBOR_CORRELATION:
        return True
    residual_std = np.std(y - op.forward(plane))
    constant_residual_std = np.std(y - op.forward(np.full_like(plane, plane.mean())))
    return bool(residual_std > _MAX_RESIDUAL_RATIO * constant_residual_std)


def _score_named_orders(op: Hadamard, y: Array) -> dict[str, float]:
    """Return the relative roughness of each interpretation of `y`, by its command-line options."""
    shape = (op.shape[0], op.shape[1])
    pair_count = op.count // 2
    differences = y[: 2 * pair_count : 2] - y[1::2]
    scores = {}
    for order in ORDERS:
        single_op = Hadamard(shape, op.count, 0, order)
        paired_op = Hadamard(shape, pair_count, 0, order)
        scores[f"--patterns {order}"] = _compute_relative_roughness(single_op, y)
        scores[f"--patterns {order} --pairs"] = _compute_relative_roughness(paired_op, differences)
    return scores


def _compute_relative_roughness(op: PictureOperator, y: Array) -> float:
    """Return the back-projection's roughness, divided by its mean under random signs of `y`.

    Random signs preserve the spectrum and destroy all other structure, so an order does not score
    better merely for being low-pass.
    """
    centered = y - np.median(y)
    centered = (centered / (compute_rms(centered) or 1)).astype(np.float32)
    projection = Projection(Normalized(op))
    detail = centered - fit_constant_image(projection.op, centered)[1]
    rng = np.random.default_rng(0)
    signs = rng.choice(np.array([-1, 1], np.float32), (_RANDOM_DRAW_COUNT, detail.size))
    observed = _compute_roughness(projection(detail).x)
    randomized = [_compute_roughness(projection(draw).x) for draw in detail * signs]
    return observed / float(np.mean(randomized)) if any(randomized) else 1.0


def _compute_roughness(plane: Array) -> float:
    """Return Σ √|∇x|, which is small for a smooth image and for one with few edges."""
    return sum(float(np.sqrt(np.abs(np.diff(plane, axis=axis))).sum()) for axis in (0, 1))


def _compute_neighbor_correlation(plane: Array) -> float:
    """Return the correlation of adjacent pixels, along the axis where it is higher."""
    gradients = [np.diff(plane, axis=axis) for axis in (0, 1) if plane.shape[axis] > 1]
    min_gradient_power = min(float(np.mean(gradient**2, dtype=float)) for gradient in gradients)
    return 1 - min_gradient_power / (2 * plane.var(dtype=float))
