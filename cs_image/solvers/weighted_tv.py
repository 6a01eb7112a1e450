"""Total variation with a given weight, solved to optimality."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.tv import TotalVariationProx, compute_total_variation
from cs_image.errors import check_number
from cs_image.solvers.admm import AdmmIterate, iterate_admm
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.image import ImageSolver, NormalizedProblem
from cs_image.solvers.pnp.initialization import compute_linear_estimate

# The prox's weight over the image's standard deviation. A larger one needs fewer ADMM iterations,
# but more iterations inside the prox.
_PROX_WEIGHT_SCALE = 0.2
_INITIAL_PROX_ITERATIONS = 20
_MAX_PROX_ITERATIONS = 400
# No entry of a subgradient of TV is larger than this.
_MAX_SUBGRADIENT = 4


@dataclass(frozen=True, kw_only=True)
class WeightedTotalVariation(ImageSolver):
    """Minimises ½‖Ax − y‖² + weight·TV(x), in the image's units, by ADMM.

    TV(x) is the sum over the pixels of √(d² + r²), where d and r are the differences to the pixel
    below and to the pixel on the right, and are 0 in the last row and the last column.

    `progress` is the larger relative error of the two optimality conditions, for the vector g that
    the prox gives: Aᵀ(Ax − y) + g = 0, and ⟨g, x⟩ = weight·TV(x), which makes g a subgradient.
    """

    weight: float
    tol: float = 1e-3
    max_iter: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("weight", self.weight, positive=True)

    @property
    def traits(self) -> SolverTraits:
        """The weight, and not the noise level, determines the residual."""
        return SolverTraits(is_thread_safe=True, enforces_consistency=False)

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Yield the ADMM iterates, with the objective in the user's units."""
        assert isinstance(problem, NormalizedProblem)
        op, y = problem.op, problem.y
        weight = self.weight / (op.gain**2 * problem.scale)
        objective_scale = (op.gain * problem.scale) ** 2
        linear_estimate = compute_linear_estimate(problem).astype(np.float32)
        prox_weight = max(_PROX_WEIGHT_SCALE * float(linear_estimate.std()), weight)
        rho = weight / prox_weight
        proxes = [
            TotalVariationProx(iteration_count=_INITIAL_PROX_ITERATIONS)
            for _ in _view_as_stack(linear_estimate)
        ]

        def apply_prox(x: Array) -> Array:
            pairs = zip(proxes, _view_as_stack(x), strict=True)
            return np.reshape([prox(plane, prox_weight) for prox, plane in pairs], op.shape)

        initial = _initialize_iterate(problem, linear_estimate, weight, rho)
        magnitude = max(compute_rms(linear_estimate), compute_rms(op.adjoint(y)))
        rounding_error = 2 * float(np.finfo(np.float32).eps) * magnitude
        for x, residual, dual in iterate_admm(problem, apply_prox, rho, initial):
            penalty = weight * sum(map(compute_total_variation, _view_as_stack(x)))
            objective = compute_rms(residual) ** 2 * y.size / 2 + penalty
            gap = penalty - rho * float(np.einsum("i,i", dual.ravel(), x.ravel(), dtype=float))
            subgradient_error = _compute_relative_error(
                abs(gap) - weight * rounding_error * x.size, objective
            )
            stationarity_error = _compute_relative_error(
                compute_rms(op.adjoint(residual) + rho * dual) - rounding_error,
                rho * compute_rms(dual),
            )
            yield Step(
                x,
                progress=max(subgradient_error, stationarity_error),
                objective=objective_scale * objective,
            )
            # The prox is too inexact, as happens with wide constant regions.
            if 2 * subgradient_error > stationarity_error:
                for prox in proxes:
                    increased_count = prox.iteration_count + prox.iteration_count // 4
                    prox.iteration_count = min(increased_count, _MAX_PROX_ITERATIONS)


def _initialize_iterate(
    problem: Problem, linear_estimate: Array, weight: float, rho: float
) -> AdmmIterate:
    x = linear_estimate if problem.start is None else problem.start
    residual = problem.op.forward(x) - problem.y
    if problem.start is None:
        return AdmmIterate(x, residual, np.zeros_like(x))
    # At the minimum, rho times the dual variable is the negative gradient of the data term.
    limit = _MAX_SUBGRADIENT * weight
    return AdmmIterate(x, residual, np.clip(problem.op.adjoint(residual), -limit, limit) / -rho)


def _view_as_stack(x: Array) -> Array:
    return x.reshape(-1, *x.shape[-2:])


def _compute_relative_error(error: float, reference: float) -> float:
    """Return `error` / `reference`, limited to 0..1."""
    return 0.0 if error <= 0 else error / max(reference, error)
