"""The error of filled holes, estimated by filling the same holes among the known pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cs_image._util.arrays import Array
from cs_image.estimation.error import MseEstimator
from cs_image.estimation.error_map import estimate_error_map
from cs_image.estimation.holdout import Estimate
from cs_image.imaging.color import split_planes
from cs_image.instruments.inpainting.solver import LocalLowRank, find_known_samples
from cs_image.operators.pixels import KnownPixels
from cs_image.pipeline.estimators import ErrorMapEstimator
from cs_image.pipeline.measurements import Measurements
from cs_image.solvers.base import run
from cs_image.solvers.image import ImageProblem

# The candidate (row, column) shifts of the mask. Each is wider than a hole that can be filled, and
# short enough to remain in similar content. No scratch is parallel to all of them.
_SHIFTS = (23, 7), (-7, 23), (19, -17)
_MAX_OVERLAP_FRACTION = 0.5  # If more of the shifted holes is missing, the rest is no fair sample.
# A mask counts as random if the neighbor of a missing pixel is missing at most this much more often
# than any pixel.
_MAX_EXCESS_NEIGHBOR_FRACTION = 0.1
_CELL_SIZE = 16  # The errors in different cells of this width count as independent.


@dataclass(frozen=True, eq=False)
class ShiftedMaskMseEstimator(MseEstimator):
    """The MSE of `image`, from a second solve whose holdout is the shifted mask.

    The holdout has the shape of the holes, so it is as hard to fill. `measurements` has one
    operator for all channels.
    """

    measurements: Measurements
    solver: LocalLowRank
    image: Array

    def estimate_mse(self) -> float | None:
        """Return the mean squared error per sample, or None if it is not reliable.

        Only a random mask is known to be independent of the image's content. For scratches and
        holes the estimate can be several dB too optimistic, and serves only to scale the error map.
        """
        if not _is_random_mask(~find_known_samples(self.measurements.operators[0])):
            return None
        estimate = self.holdout_estimate
        return estimate.value if estimate and estimate.is_reliable else None

    @cached_property
    def holdout_estimate(self) -> Estimate | None:
        """The MSE and its variance, or None if the holes are too wide to shift."""
        spec = self.measurements.spec
        is_missing = ~find_known_samples(self.measurements.operators[0])
        missing_count = np.count_nonzero(is_missing)
        if not missing_count:
            return Estimate(0.0, 0.0)
        is_holdout = min(
            (np.roll(is_missing, shift, axis=(1, 2)) for shift in _SHIFTS),
            key=lambda mask: np.count_nonzero(mask & is_missing),
        )
        indices = np.flatnonzero(is_holdout & ~is_missing)
        if indices.size < (1 - _MAX_OVERLAP_FRACTION) * missing_count:
            return None

        planes = split_planes(self.image, spec.color)
        op = KnownPixels(planes.shape, np.flatnonzero(~is_holdout))
        problem = ImageProblem(op, op.forward(planes), bounds=spec.bounds)
        prepared = self.solver.prepare_problem(problem)
        (result,) = run(self.solver, [prepared])
        errors = self.solver.to_pixels(prepared, result.x).take(indices) - planes.take(indices)

        _, rows, columns = np.unravel_index(indices, planes.shape)
        cells = rows // _CELL_SIZE * (planes.shape[2] // _CELL_SIZE + 1) + columns // _CELL_SIZE
        cell_errors = np.bincount(cells, np.square(errors, dtype=float))
        cell_errors *= missing_count / indices.size / spec.sample_count
        # The error in the true holes is an independent sample, which doubles the variance.
        return Estimate(float(cell_errors.sum()), 2 * float(np.square(cell_errors).sum()))


def _is_random_mask(is_missing: Array) -> bool:
    """Return whether the true entries of a (channels, H, W) mask form no clusters."""
    max_pair_count = (is_missing.mean() + _MAX_EXCESS_NEIGHBOR_FRACTION) * is_missing.sum()
    return all(
        np.count_nonzero(is_missing & np.roll(is_missing, shift, axis=(1, 2))) <= max_pair_count
        for shift in ((0, 1), (1, 0), (1, 1), (1, -1))
    )


@dataclass(frozen=True, eq=False)
class HoleErrorMapEstimator(ErrorMapEstimator):
    """An error map that is zero on the complete pixels, at the scale of `mse_estimator`."""

    mse_estimator: ShiftedMaskMseEstimator

    def estimate_error_map(self, mse: float | None) -> Array:
        """Return the RMS error of each pixel. The holdout sets the scale even if imprecise."""
        if estimate := self.mse_estimator.holdout_estimate:
            mse = estimate.value
        is_complete = find_known_samples(self.measurements.operators[0]).all(axis=0)
        op = KnownPixels(is_complete.shape, np.flatnonzero(is_complete))
        planes = split_planes(self.image, self.measurements.spec.color)
        return estimate_error_map(planes, op, self.noise_std, mse, self._simulate_mse)
