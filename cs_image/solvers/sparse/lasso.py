"""What the lasso solvers share: the default weight, continuation, working sets and the KKT test."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar, NamedTuple, override

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import check_number
from cs_image.kernels.sparse import compute_kkt_violations
from cs_image.operators.dense import Matrix
from cs_image.operators.matrix import ColumnSubset, estimate_column_energy
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.history import MatvecCounter
from cs_image.solvers.sparse.base import MIN_INTERMEDIATE_PROGRESS, Iterate, SparseSolver
from cs_image.solvers.sparse.numerics import (
    dot,
    find_kth_magnitude,
    find_largest_indices,
    get_epsilon,
    l1_norm,
    max_norm,
)

_CONTINUATION_FACTOR = 3.0  # The ratio of the weights of consecutive stages.
_INTERMEDIATE_TOL = 0.2  # Earlier stages only provide a warm start, so they may stop early.
# On a smaller matrix, a full matvec is as cheap as selecting columns.
_WORKING_SET_MIN_ENTRIES = 2**19
_WORKING_SET_MIN_ROWS = 64
_WORKING_SET_MAX_ITER = 200  # The iterations on one working set before all columns are checked.


class _WorkingSet(ColumnSubset):
    """A subset of the columns, whose matvecs count as the corresponding fraction of a full one."""

    def __init__(self, matrix: Matrix, matvec_counter: MatvecCounter) -> None:
        super().__init__(matrix)
        self._matvec_counter = matvec_counter

    @override
    def forward(self, x: Array) -> Array:
        self._matvec_counter.add(self.shape[0] / self.matrix.shape[0])
        return super().forward(x)

    @override
    def adjoint(self, y: Array) -> Array:
        self._matvec_counter.add(self.shape[0] / self.matrix.shape[0])
        return super().adjoint(y)


class _PartialIterate(NamedTuple):
    """An iterate on a working set, whose gradient on the other columns is unknown."""

    x: Array
    residual: Array


@dataclass(frozen=True, kw_only=True)
class _WeightSchedule:
    """The weights of the continuation stages, and the optimality test of each."""

    max_weight: float
    """‖Aᵀy‖∞, at and above which the solution is x = 0."""
    final_weight: float
    max_nonzero_count: float
    """A stage whose x has this many nonzeros is the last, whatever its weight."""
    roundoff: float
    """The rounding error in an entry of the gradient."""
    use_continuation: bool

    def reduce_weight(self, weight: float) -> float:
        """Return the weight of the stage that follows the one with `weight`."""
        reduced = weight / _CONTINUATION_FACTOR
        is_far_from_final = reduced > 1.5 * max(self.final_weight, self.roundoff)
        return reduced if self.use_continuation and is_far_from_final else self.final_weight

    def check_optimality(self, iterate: Iterate, weight: float) -> tuple[float, bool]:
        """Return the relative KKT violation at `weight`, and whether this stage is the last."""
        violation, nonzero_count = _compute_max_violation(iterate, weight)
        relative_violation = max(violation - self.roundoff, 0) / max(weight, self.roundoff)
        is_last_stage = weight == self.final_weight or nonzero_count >= self.max_nonzero_count
        return relative_violation, is_last_stage


@dataclass(frozen=True, kw_only=True)
class Lasso(SparseSolver):
    """Minimize ½‖Ax − y‖² + weight·‖x‖₁.

    Subclasses implement `generate_iterates`, the method for one fixed weight.

    `progress` is the largest violation of the optimality (KKT) conditions in excess of roundoff,
    divided by the weight. It reaches `tol` only with a gradient that was recomputed from x.

    Parameters
    ----------
    weight : float, optional
        The regularization weight λ. By default it decreases until it reaches the noise level, or
        until x has nearly as many nonzeros as there are measurements. Beyond that, a smaller weight
        takes longer and gains nothing.
    continuation : bool, default True
        Whether to decrease the weight in stages from ‖Aᵀy‖∞, each warm-started from the last.
    working_sets : bool, default True
        Whether, for a large dense matrix, to iterate on only the columns that are active or nearly
        so. An occasional full matvec with Aᵀ checks the others.
    """

    weight: float | None = None
    continuation: bool = True
    working_sets: bool = True
    tol: float = 1e-4

    accumulates_roundoff: ClassVar[bool] = False
    """Whether `generate_iterates` updates the residual incrementally, instead of recomputing it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("weight", self.weight)

    @property
    @override
    def traits(self) -> SolverTraits:
        return replace(super().traits, enforces_consistency=not self.weight)

    @override
    def compute_objective(self, iterate: Iterate) -> float:
        return _compute_objective(iterate, self.weight or 0)

    @abstractmethod
    def generate_iterates(
        self, problem: Problem, weight: float, initial: Iterate
    ) -> Iterator[Iterate]:
        """Yield the iterates for a fixed `weight`: at least one, and more while they can change."""

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        schedule = self._create_schedule(problem, origin)
        if schedule.final_weight >= schedule.max_weight:
            yield self.create_step(origin, progress=0.0)
            return
        initial = origin
        weight = schedule.reduce_weight(schedule.max_weight / _CONTINUATION_FACTOR)
        if problem.start is not None:
            initial = Iterate.from_vector(problem, problem.start)
            start_weight = _estimate_matching_weight(problem, initial)
            weight = min(weight, schedule.reduce_weight(_CONTINUATION_FACTOR * start_weight))
        yield from self._run_continuation(problem, schedule, weight, initial)

    def _create_schedule(self, problem: Problem, origin: Iterate) -> _WeightSchedule:
        max_weight = max_norm(origin.gradient)
        if self.weight is None:
            final_weight = _select_final_weight(problem, max_weight)
            max_nonzero_count = _select_max_nonzero_count(problem)
        else:
            final_weight = float(self.weight)
            max_nonzero_count = math.inf
        return _WeightSchedule(
            max_weight=max_weight,
            final_weight=final_weight,
            max_nonzero_count=max_nonzero_count,
            roundoff=4 * get_epsilon(origin.x) * max_weight,
            use_continuation=self.continuation,
        )

    def _run_continuation(
        self, problem: Problem, schedule: _WeightSchedule, weight: float, iterate: Iterate
    ) -> Iterator[Step]:
        """Yield the steps of all stages, from the one with `weight` onwards."""
        working_set = _create_working_set(problem) if self.working_sets else None
        violation, _ = schedule.check_optimality(iterate, weight)
        progress = max(violation, MIN_INTERMEDIATE_PROGRESS)
        while True:
            # The history shows the user's objective if there is one, and otherwise the stage's.
            objective_weight = weight if self.weight is None else schedule.final_weight
            for update in self._run_stage(problem, working_set, weight, iterate):
                if isinstance(update, _PartialIterate):  # The KKT test needs the full gradient.
                    yield _create_step(update, progress, objective_weight)
                    continue
                iterate = update
                violation, is_last_stage = schedule.check_optimality(iterate, weight)
                must_restart = self.accumulates_roundoff and is_last_stage and violation <= self.tol
                if must_restart:  # Confirm convergence with an exact residual, or resume from it.
                    iterate = Iterate.from_vector(problem, iterate.x)
                    violation, is_last_stage = schedule.check_optimality(iterate, weight)
                progress = violation if is_last_stage else max(violation, MIN_INTERMEDIATE_PROGRESS)
                yield _create_step(iterate, progress, objective_weight)
                if must_restart or (not is_last_stage and violation <= _INTERMEDIATE_TOL):
                    break
            if must_restart:
                continue
            if is_last_stage:
                return
            weight = schedule.reduce_weight(weight)

    def _run_stage(
        self, problem: Problem, working_set: _WorkingSet | None, weight: float, iterate: Iterate
    ) -> Iterator[Iterate | _PartialIterate]:
        """Yield the iterates for one weight, alternately growing the working set and solving on it.

        Only the last iterate on each working set gets the full gradient.
        """
        if working_set is None:
            yield from self.generate_iterates(problem, weight, iterate)
            return
        while True:
            violation, nonzero_count = _compute_max_violation(iterate, weight)
            working_set.add_columns(_select_columns(problem, iterate, weight, nonzero_count))
            # An accurate solution is wasted while the working set is still far from complete.
            reduction = 0.02 * min(max(violation / weight, 0.05), 1) if weight else 0.02
            target_violation = max(reduction * violation, self.tol * weight / 2)
            updates = self._solve_subproblem(
                problem, working_set, weight, iterate, target_violation
            )
            last = next(updates)
            for update in updates:
                yield last
                last = update
            has_stagnated = np.array_equal(last.x, iterate.x)
            iterate = Iterate(last.x, last.residual, problem.op.adjoint(last.residual))
            yield iterate
            if has_stagnated:
                return

    def _solve_subproblem(
        self,
        problem: Problem,
        working_set: _WorkingSet,
        weight: float,
        initial: Iterate,
        target_violation: float,
    ) -> Iterator[_PartialIterate]:
        """Yield the iterates on `working_set` until their KKT violation is `target_violation`."""
        indices = working_set.indices
        restricted = Iterate(initial.x[indices], initial.residual, initial.gradient[indices])
        iterates = self.generate_iterates(Problem(working_set, problem.y), weight, restricted)
        for iterate in islice(iterates, _WORKING_SET_MAX_ITER):
            x = np.zeros_like(initial.x)
            x[indices] = iterate.x
            yield _PartialIterate(x, iterate.residual)
            violation, _ = _compute_max_violation(iterate, weight)
            if violation <= target_violation:
                return


def _compute_objective(iterate: Iterate | _PartialIterate, weight: float) -> float:
    return dot(iterate.residual, iterate.residual) / 2 + weight * l1_norm(iterate.x)


def _create_step(iterate: Iterate | _PartialIterate, progress: float, weight: float) -> Step:
    return Step(iterate.x, progress, objective=_compute_objective(iterate, weight))


def _compute_max_violation(iterate: Iterate, weight: float) -> tuple[float, int]:
    """Return the largest violation of the KKT conditions, and the number of nonzeros in x."""
    violations, nonzero_count = compute_kkt_violations(iterate.x, iterate.gradient, weight)
    return max(float(violations.max()), 0.0), nonzero_count


def _create_working_set(problem: Problem) -> _WorkingSet | None:
    """Return an empty working set, or None unless the operator is a large dense matrix."""
    op = problem.op
    min_row_count = max(_WORKING_SET_MIN_ROWS, _WORKING_SET_MIN_ENTRIES / op.shape[0])
    if isinstance(op, Matrix) and op.count >= min_row_count:
        return _WorkingSet(op, problem.matvec_counter)
    return None


def _select_columns(problem: Problem, iterate: Iterate, weight: float, nonzero_count: int) -> Array:
    """Return the indices of the support and of the zero entries that are nearest to entering it.

    Those have a gradient above 95% of `weight`. At most m/8 of them are taken, plus the next eight.
    """
    priorities = np.where(iterate.x == 0, np.abs(iterate.gradient), np.inf)
    candidate_count = int(np.count_nonzero(priorities > 0.95 * weight))
    max_count = nonzero_count + problem.op.count // 8
    return find_largest_indices(priorities, min(candidate_count, max_count) + 8)


def _estimate_matching_weight(problem: Problem, iterate: Iterate) -> float:
    """Estimate the smallest weight for which a warm start is nearly optimal.

    The weight must bound the gradient, and be large enough to remove all but m of the nonzeros.
    """
    row_count = problem.op.count
    threshold = find_kth_magnitude(iterate.x, row_count) if row_count < iterate.x.size else 0.0
    return max(max_norm(iterate.gradient), threshold * estimate_column_energy(problem.op))


def _select_final_weight(problem: Problem, max_weight: float) -> float:
    """Return the weight that suits the noise, or the smallest that the precision can resolve."""
    min_weight = max_weight * max(1e-8, 16 * get_epsilon(problem.y))
    if not problem.noise:
        return min_weight
    # Noise alone seldom takes an entry of Aᵀy beyond three standard deviations. A compressible x
    # has too many small entries for so high a threshold.
    std_count = 3 if problem.is_sparse else 1
    column_norm = math.sqrt(estimate_column_energy(problem.op))
    return max(min_weight, std_count * problem.noise * column_norm)


def _select_max_nonzero_count(problem: Problem) -> float:
    """Return the number of nonzeros at which the default weight stops decreasing."""
    row_count = problem.op.count
    ratio = row_count / problem.op.shape[0]
    # With very few measurements, x can reach nearly m nonzeros by chance.
    if ratio >= 1 or row_count < 32:
        return math.inf
    return row_count * (0.97 if problem.is_sparse else 0.65 + 0.3 * ratio)
