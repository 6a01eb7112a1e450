"""Basis pursuit, the x of least L1 norm that is consistent with y, and its reweighted form."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import MappingProxyType
from typing import override

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.errors import check_integer, check_number
from cs_image.operators.dense import Matrix
from cs_image.operators.matrix import lipschitz, to_dense_array
from cs_image.operators.projection import Projection
from cs_image.solvers.base import Problem, Step
from cs_image.solvers.sparse.base import (
    MIN_INTERMEDIATE_PROGRESS,
    Iterate,
    SparseSolver,
    compute_noise_radius,
)
from cs_image.solvers.sparse.homotopy import Homotopy
from cs_image.solvers.sparse.least_squares import MAX_DENSE_ENTRIES
from cs_image.solvers.sparse.numerics import (
    dot,
    find_kth_magnitude,
    l1_norm,
    l2_norm,
    soft_threshold,
)

# Homotopy is worthwhile on a larger matrix if that is already a dense array.
_MAX_HOMOTOPY_MATRIX_ENTRIES = 8 * MAX_DENSE_ENTRIES
_REBALANCE_INTERVAL = 20  # The iterations between adjustments of the primal and dual step sizes.
_FEASIBILITY_TOL = 1e-6  # The fraction by which the residual norm may exceed the noise radius.
_MAX_PROJECTION_COUNT = 4


class _WeightedBasisPursuit:
    """Minimizes Σ weights·|x| subject to ‖Ax − y‖ ≤ radius, for a sequence of weight vectors.

    A small problem is solved exactly by homotopy. Any other takes the primal-dual iteration of
    Chambolle and Pock (2011), warm-started from the solution for the previous weights.
    """

    def __init__(self, problem: Problem, origin: Iterate, tol: float) -> None:
        op = problem.op
        self.x = origin.x if problem.start is None else problem.start
        self._problem = problem
        self._tol = tol
        self._radius = compute_noise_radius(problem)
        is_dense = isinstance(op, Matrix)
        max_entry_count = _MAX_HOMOTOPY_MATRIX_ENTRIES if is_dense else MAX_DENSE_ENTRIES
        self._matrix = to_dense_array(op, max_entry_count)
        self._weights = np.ones_like(self.x)
        self._multiplier = np.zeros_like(problem.y)
        self._kkt_error = math.inf
        self._primal_step_size: float | None = None

    def solve(self, weights: Array) -> Iterator[Step]:
        """Yield the steps towards the solution for `weights`, which is left in `x`."""
        op = self._problem.op
        y = self._problem.y
        self._weights = weights
        if self._radius >= l2_norm(y):
            self.x = np.zeros_like(self.x)
            self._kkt_error = 0.0
            return
        if self._matrix is not None:
            yield from self._run_homotopy(self._matrix)
            residual = op.forward(self.x) - y
            self._kkt_error = self._compute_kkt_error(residual, op.adjoint(self._multiplier))
            # If x is a least-squares solution, then no other x has a smaller residual.
            is_least_squares = l2_norm(op.adjoint(residual)) < 1e-9 * l2_norm(op.adjoint(y))
            if self._kkt_error <= self._tol or is_least_squares:
                return
        yield from self._run_primal_dual()

    def create_step(self, x: Array, progress: float) -> Step:
        """Wrap `x` in a `Step`, together with its weighted L1 norm."""
        return Step(x, progress, objective=dot(self._weights, np.abs(x)))

    def create_final_step(self) -> Step:
        """Project the solution onto the constraint, whose radius may be far below `tol`·‖y‖."""
        op = self._problem.op
        x = self.x
        for _ in range(_MAX_PROJECTION_COUNT):
            residual = self._problem.y - op.forward(x)
            residual_norm = l2_norm(residual)
            if self._radius == 0 or residual_norm <= self._radius * (1 + _FEASIBILITY_TOL):
                return self.create_step(x, self._kkt_error)
            if self._kkt_error > self._tol:
                break
            excess = (1 - self._radius / residual_norm) * residual
            x = x + Projection(op)(excess, tolerance=_FEASIBILITY_TOL).x
        return self.create_step(self.x, max(self._kkt_error, MIN_INTERMEDIATE_PROGRESS))

    def _compute_kkt_error(self, residual: Array, correlations: Array) -> float:
        """Return the larger relative error in −Aᵀν ∈ ∂Σ weights·|x| and Ax − y = radius·ν/‖ν‖.

        `correlations` is Aᵀν, for the multiplier ν.
        """
        weights = self._weights
        violations = np.abs(correlations + weights * np.sign(self.x)) - weights * (self.x == 0)
        dual_error = l2_norm(np.maximum(violations, 0)) / l2_norm(weights)
        if self._radius and self._multiplier.any():
            residual = residual - self._radius / l2_norm(self._multiplier) * self._multiplier
        primal_error = l2_norm(residual) / l2_norm(self._problem.y)
        # A NaN reports divergence, and `max` would drop it from its second argument.
        return max(dual_error, primal_error) if math.isfinite(primal_error) else math.nan

    def _run_homotopy(self, matrix: Array) -> Iterator[Step]:
        y = self._problem.y
        matvec_counter = self._problem.matvec_counter
        # In the variables weights·x the objective is the plain L1 norm.
        homotopy = Homotopy(matrix / self._weights, y, self._radius)
        matvec_counter.add(1)  # Aᵀy.
        for scaled_x in homotopy.trace_path():
            matvec_counter.add(1)
            x = (scaled_x / self._weights).astype(y.dtype)
            yield self.create_step(x, MIN_INTERMEDIATE_PROGRESS)
        matvec_counter.add(1)  # The segment after the last breakpoint.
        self.x = (homotopy.x / self._weights).astype(y.dtype)
        self._multiplier = homotopy.multiplier.astype(y.dtype)

    def _run_primal_dual(self) -> Iterator[Step]:
        op = self._problem.op
        y = self._problem.y
        L = lipschitz(op) * (1 if op.orthonormal else 1.01)  # The margin covers an inexact ‖A‖².
        step_size = self._primal_step_size or compute_rms(op.adjoint(y)) / L
        residual = op.forward(self.x) - y
        correlations = op.adjoint(self._multiplier)
        checkpoint_x = self.x
        checkpoint_multiplier = self._multiplier
        for iteration in itertools.count(1):
            self.x = soft_threshold(self.x - step_size * correlations, step_size * self._weights)
            previous_residual = residual
            residual = op.forward(self.x) - y
            # The dual step size is 1 / (step_size·L), the largest that guarantees convergence.
            ascent = self._multiplier + (2 * residual - previous_residual) / (step_size * L)
            self._multiplier = _shrink_norm(ascent, self._radius / (step_size * L))
            correlations = op.adjoint(self._multiplier)
            self._kkt_error = self._compute_kkt_error(residual, correlations)
            if self._kkt_error <= self._tol:
                break
            yield self.create_step(self.x, self._kkt_error)
            if iteration % _REBALANCE_INTERVAL == 0:
                primal_distance = l2_norm(self.x - checkpoint_x)
                dual_distance = l2_norm(self._multiplier - checkpoint_multiplier)
                if primal_distance and dual_distance:
                    # The best ratio of the step sizes follows that of the distances which x and ν
                    # move. The exponent decays, so that the iteration still converges.
                    balanced_step_size = primal_distance / dual_distance / math.sqrt(L)
                    exponent = 0.5 / (1 + iteration / 500) ** 2
                    step_size *= (balanced_step_size / step_size) ** exponent
                checkpoint_x = self.x
                checkpoint_multiplier = self._multiplier
        self._primal_step_size = step_size


def _shrink_norm(values: Array, threshold: float) -> Array:
    """Reduce the L2 norm of `values` by at most `threshold`: the proximal operator of that norm."""
    if threshold == 0:
        return values
    return values * (1 - threshold / max(l2_norm(values), threshold))


@dataclass(frozen=True, kw_only=True)
class BasisPursuit(SparseSolver):
    """Minimize ‖x‖₁ subject to ‖Ax − y‖ ≤ noise·√(m + 2√(2m)).

    `progress` is the relative error in the optimality (KKT) conditions, computed from x and a
    Lagrange multiplier.
    """

    tol: float = 1e-7

    image_defaults = MappingProxyType({"tol": 2e-4, "max_iter": 5000, "max_size": 2**22})

    @override
    def compute_objective(self, iterate: Iterate) -> float:
        return l1_norm(iterate.x)

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        pursuit = _WeightedBasisPursuit(problem, origin, self.tol)
        yield from pursuit.solve(np.ones_like(origin.x))
        yield pursuit.create_final_step()


@dataclass(frozen=True, kw_only=True)
class ReweightedL1(BasisPursuit):
    """Basis pursuit, repeated with the weights δ/(δ + |x|) from the previous solution.

    Parameters
    ----------
    delta : float, optional
        δ, in the units of x. By default it is chosen from the magnitudes in the first solution.
    rounds : int, default 4
        The maximum number of reweighted solves after the first.

    References
    ----------
    .. [1] Candès, Wakin and Boyd, "Enhancing sparsity by reweighted L1 minimization", 2008.
    """

    delta: float | None = None
    rounds: int = 4
    max_iter: int = 50_000

    image_defaults = MappingProxyType(
        {"tol": 3e-4, "rounds": 2, "max_iter": 10_000, "max_size": 2**21}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("delta", self.delta, positive=True)
        check_integer("rounds", self.rounds, 0)

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        pursuit = _WeightedBasisPursuit(problem, origin, self.tol)
        yield from pursuit.solve(np.ones_like(origin.x))
        delta = float(self.delta or _select_delta(problem, pursuit.x))
        if delta != 0:  # At δ = 0 the weights are undefined wherever x is 0.
            for _ in range(self.rounds):
                previous_x = pursuit.x
                yield pursuit.create_step(previous_x, MIN_INTERMEDIATE_PROGRESS)
                yield from pursuit.solve(delta / (delta + np.abs(previous_x)))
                if l2_norm(pursuit.x - previous_x) <= self.tol * l2_norm(previous_x):
                    break
        yield pursuit.create_final_step()


def _select_delta(problem: Problem, x: Array) -> float:
    """Return the default δ, from the order statistics of the unweighted solution `x`."""
    row_count = problem.op.count
    if not problem.is_sparse:
        return find_kth_magnitude(x, row_count / 50)
    # The second bound keeps δ positive if x has fewer than m/4 nonzeros.
    support_size = min(row_count, int(np.count_nonzero(x)))
    upper_decile = find_kth_magnitude(x, support_size / 10)
    return max(find_kth_magnitude(x, row_count / 4), 0.1 * upper_decile)
