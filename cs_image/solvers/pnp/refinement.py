"""Application of the trained refiner, with a step size that holdout measurements validate."""

import math
from functools import reduce

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image._util.limits import check_memory
from cs_image.estimation.calibration import select_holdout
from cs_image.estimation.holdout import Holdout
from cs_image.operators.projection import Projection
from cs_image.refiner.inference import refine_plane
from cs_image.refiner.network import OPERATORS
from cs_image.solvers.base import Step, compute_relative_residual, is_consistent
from cs_image.solvers.image import NormalizedProblem
from cs_image.solvers.pnp.solver import project_onto_measurements

# The flips and rotations whose results are averaged.
_DIHEDRAL_INDICES = 3, 5, 6
# A larger plane has enough tiles for all cores, and needs less memory with one view at a time.
_MAX_CONCURRENT_SIZE = 2**20
_BYTES_PER_PIXEL = 120
# The prior of the optimal step size along the refiner's update has mean 1 and this deviation.
_STEP_SIZE_PRIOR_STD = 0.3
# Below this optimal step size, the whole update increases the error.
_MIN_STEP_SIZE = 0.5


def select_refiner_holdout(problem: NormalizedProblem) -> Holdout | None:
    """Return rows that can validate the refiner, or None if it does not apply to `problem`."""
    is_trained_family = problem.traits.family.name in OPERATORS
    if not is_trained_family or problem.is_sparse or len(problem.op.shape) != 2:
        return None
    holdout = select_holdout(problem.op)
    if not holdout.is_unbiased or holdout.row_mask is None:
        return None
    check_memory(math.prod(problem.op.shape) * _BYTES_PER_PIXEL, "high effort", "use normal effort")
    return holdout


def refine_result(
    problem: NormalizedProblem, result: Step, holdout_estimate: Array, holdout: Holdout
) -> Step | None:
    """Return the refined `result`, or None if refining `holdout_estimate` increased its error.

    `holdout_estimate` was recovered without the holdout rows, so these can validate its update.
    """
    op, y, noise = problem.op, problem.y, problem.noise
    # Noise that hides the error in the holdout rows also hides an increase of it.
    if not result.settled or (noise and result.squared_error is None):
        return None
    projection = Projection(op)

    def compute_update(job: tuple[Array, Projection, int]) -> Array:
        guide, guide_projection, dihedral_index = job
        family_name = problem.traits.family.name
        return refine_plane(guide, y, guide_projection, family_name, noise, dihedral_index) - guide

    jobs = [(holdout_estimate, Projection(op, holdout.row_mask), 0)]
    jobs += [(result.x, projection, index) for index in _DIHEDRAL_INDICES]
    holdout_update, *updates = parallel.map_parallel(
        compute_update, jobs, use_threads=holdout_estimate.size <= _MAX_CONCURRENT_SIZE
    )
    holdout_residual = y - op.forward(holdout_estimate)
    predicted_update = op.forward(holdout_update)
    step_size = _estimate_step_size(holdout_residual, predicted_update, holdout)
    if math.isnan(step_size) or step_size < _MIN_STEP_SIZE:
        return None

    update = reduce(np.add, updates) / len(updates)
    if noise:  # The holdout rows validate only the update's component in the null space.
        update -= projection(op.forward(update)).x
    x = result.x + np.float32(step_size) * update
    residual = y - op.forward(np.clip(x, *problem.bounds, out=x))
    if not noise:
        x, residual = project_onto_measurements(problem, projection, x, residual)
    if not is_consistent(y, residual, noise):
        return None

    squared_error = result.squared_error
    if squared_error:
        refined_residual = holdout_residual - step_size * predicted_update
        refined_error = holdout.estimate_squared_error(refined_residual, noise)
        if refined_error:
            squared_error = refined_error * problem.scale**2
    progress = compute_relative_residual(y, residual)
    return Step(x, progress, remaining=0, squared_error=squared_error, settled=True)


def _estimate_step_size(residual: Array, predicted_update: Array, holdout: Holdout) -> float:
    """Return the posterior mean of the optimal step size along an update, at most 1."""
    assert holdout.row_mask is not None

    def estimate_mse(values: Array) -> float:
        return (holdout.estimate_rmse(values, 0) or 0) ** 2

    old_mse = estimate_mse(residual)
    new_mse = estimate_mse(residual - predicted_update)
    update_power = estimate_mse(predicted_update)
    # The least-squares step size is (old_mse - new_mse + update_power) / (2 update_power), with
    # variance old_mse / (n update_power). Unequal row weights about halve the effective n.
    effective_count = int(np.count_nonzero(~holdout.row_mask)) / 2
    evidence = effective_count * _STEP_SIZE_PRIOR_STD**2
    total_weight = old_mse + evidence * update_power
    if not total_weight:
        return 0
    return min((old_mse + evidence * (old_mse - new_mse + update_power) / 2) / total_weight, 1)
