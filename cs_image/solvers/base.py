"""The solver interface, and the loop that counts, times and stops every solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from enum import StrEnum
from time import perf_counter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.errors import InputError, check_integer, check_number
from cs_image.operators.base import Operator
from cs_image.solvers.history import IterationRecord, MatvecCounter

RESIDUAL_TOLERANCE = 0.05
"""The residual that is consistent beyond the noise, over the measurements' standard deviation."""
# A stated noise level is seldom accurate to better than this factor.
_NOISE_MARGIN = 1.25
# A residual below this fraction of the measurements' RMS is floating-point rounding.
_ROUNDING_TOLERANCE = 1e-5
# Larger problems occupy all cores on their own, and need far less memory when solved in sequence.
_MAX_CONCURRENT_SIZE = 2**20


@dataclass(frozen=True)
class Problem:
    """A linear inverse problem: find x from y = op(x) + noise. It never holds the true x.

    Attributes
    ----------
    op : Operator
        The measurement operator A.
    y : ndarray
        The measurements, as a flat array.
    noise : float
        The standard deviation of the noise in each measurement.
    start : ndarray or None
        The initial estimate x0, of the operator's shape.
    is_sparse : bool
        Whether x has exact zeros. The wavelet coefficients of a photograph are only compressible.
    matvec_counter : MatvecCounter
        Counts the applications of `op`.
    """

    op: Operator
    y: Array
    noise: float = 0.0
    _: KW_ONLY
    start: Array | None = None
    is_sparse: bool = True
    matvec_counter: MatvecCounter = field(default_factory=MatvecCounter, repr=False, compare=False)


def compute_relative_residual(y: Array, residual: Array) -> float:
    """Return ‖y − Ax‖ / ‖y‖, or the RMS of `residual` if y is zero."""
    return compute_rms(residual) / (compute_rms(y) or 1)


def is_consistent(
    y: Array, residual: Array, noise: float, tolerance: float = RESIDUAL_TOLERANCE
) -> bool:
    """Return whether `residual` is within the noise plus `tolerance` times the deviation of y."""
    sampling_margin = 2 / math.sqrt(max(y.size, 1))
    max_noise = (_NOISE_MARGIN + sampling_margin) * noise
    y_rms = compute_rms(y)
    y_std = math.sqrt(max(y_rms**2 - np.mean(y, dtype=float) ** 2, 0)) if y.size else 0.0
    max_residual = math.hypot(max_noise, tolerance * y_std, _ROUNDING_TOLERANCE * y_rms)
    return compute_rms(residual) <= max_residual


class Step(NamedTuple):
    """The state of a solver after one iteration.

    Attributes
    ----------
    x : ndarray
        The iterate.
    progress : float
        A dimensionless convergence metric. The solver has converged once it is at most `tol`.
    remaining : int or None
        The expected number of further iterations, for the progress bar.
    squared_error : float or None
        An estimate of ‖x − x_true‖², if the solver has one.
    settled : bool
        Whether the solver has converged by a criterion of its own, whatever `progress` is.
    objective : float or None
        The value of the objective function at x, if the solver has one.
    seconds : float
        The elapsed time. The loop sets it.
    products : float
        The number of applications of A or Aᵀ so far. The loop sets it.

    Examples
    --------
    >>> Step(np.zeros(3), progress=1.0).settled
    False
    """

    x: Array
    progress: float
    remaining: int | None = None
    squared_error: float | None = None
    settled: bool = False
    objective: float | None = None
    seconds: float = 0.0
    products: float = 0.0


@dataclass(frozen=True, kw_only=True)
class SolverTraits:
    """How the pipeline may run a solver and judge its result.

    Attributes
    ----------
    is_thread_safe : bool
        Whether the planes of an image may be solved concurrently.
    supports_mean_removal : bool
        Whether a mean that all rows share may be projected out, and the image's mean fitted last.
    solves_channels_jointly : bool
        Whether it gains from receiving correlated channels as one problem.
    uses_luma_guide : bool
        Whether it solves luma first, and then both chroma planes with that result as their guide.
    enforces_consistency : bool
        Whether, with its current options, its result should be consistent with the measurements.
    residual_tolerance : float
        The `tolerance` of `is_consistent` that its result must meet to have converged.
    metric_is_relative_residual : bool
        Whether `Step.progress` is ‖y − Ax‖ / ‖y‖.
    estimates_error : bool
        Whether it holds out measurements itself. Otherwise an error estimate takes a second solve.
    """

    is_thread_safe: bool = False
    supports_mean_removal: bool = False
    solves_channels_jointly: bool = False
    uses_luma_guide: bool = False
    enforces_consistency: bool = True
    residual_tolerance: float = RESIDUAL_TOLERANCE
    metric_is_relative_residual: bool = False
    estimates_error: bool = False


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    """An iterative method and its options. Subclasses add fields and set their own defaults.

    A solver recovers a flat vector. On an image, that is the vector of wavelet coefficients.

    Parameters
    ----------
    tol : float
        Stop once `Step.progress` is at most this value.
    max_iter : int
        Stop after this many iterations.

    Examples
    --------
    >>> import cs_image
    >>> class Pseudoinverse(Solver):
    ...     def steps(self, problem):
    ...         A = problem.op.linear() @ np.eye(problem.op.shape[0])
    ...         yield Step(np.linalg.pinv(A) @ problem.y, progress=0.0)
    >>> cs_image.solve([[1.0, 2.0]], [5.0], Pseudoinverse()).x
    array([1., 2.])
    """

    tol: float = 1e-6
    max_iter: int = 10_000

    image_defaults: ClassVar[Mapping[str, Any]] = {}
    """The options whose defaults differ on images, which are large and in float32."""

    def __post_init__(self) -> None:
        check_number("tol", self.tol)
        check_integer("max_iter", self.max_iter, 1)

    @property
    def traits(self) -> SolverTraits:
        """How the pipeline may run this solver and judge its result."""
        return SolverTraits()

    @abstractmethod
    def steps(self, problem: Problem) -> Iterator[Step]:
        """Iterate on a problem.

        Parameters
        ----------
        problem : Problem
            The operator, the measurements, the noise level and the initial estimate.

        Yields
        ------
        Step
            One for each iteration, and at least one. An iterate must not be modified after it has
            been yielded. A generator that ends before `progress` reaches `tol` has stalled.
        """


def check_boolean_options(solver: Solver) -> None:
    """Reject a value such as "off" for a boolean option, which would count as true."""
    for option in fields(solver):
        value = getattr(solver, option.name)
        if isinstance(option.default, bool) and value not in (True, False):
            raise InputError(f"{option.name} must be true or false, got {value!r}")


class Status(StrEnum):
    """The reason that a solver stopped. The members are ordered from best to worst."""

    CONVERGED = "converged"
    STALLED = "stalled"
    ITERATION_LIMIT = "iteration limit"
    CANCELLED = "cancelled"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Result:
    """The outcome of a solver on one problem.

    Attributes
    ----------
    x : ndarray
        The last iterate.
    status : Status
        The reason that the solver stopped.
    history : list of IterationRecord
        One record for each iteration.
    squared_error : float or None
        The solver's estimate of ‖x − x_true‖², if it has one.
    """

    x: Array
    status: Status
    history: list[IterationRecord]
    squared_error: float | None = None

    @property
    def iterations(self) -> int:
        """The number of iterations."""
        return len(self.history)

    @property
    def seconds(self) -> float:
        """The time that the solver took."""
        return self.history[-1].seconds


class _Stopwatch:
    """The elapsed time, without the intervals spent in the callback."""

    def __init__(self) -> None:
        self._start_time = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start_time

    def call_untimed[T, R](self, function: Callable[[T], R], argument: T) -> R:
        pause_time = perf_counter()
        result = function(argument)
        self._start_time += perf_counter() - pause_time
        return result


class _SolverState:
    """A solver's generator on one problem, with its history and its stopping test."""

    def __init__(
        self,
        solver: Solver,
        problem: Problem,
        stopwatch: _Stopwatch,
        complete_problem: Callable[[Problem], Problem] | None = None,
    ) -> None:
        self._solver = solver
        self._shape = problem.op.shape
        self._stopwatch = stopwatch
        self._counter = MatvecCounter()
        self._steps = self._generate_steps(problem, complete_problem)
        self.last_step: Step | None = None
        self.history: list[IterationRecord] = []
        self.status: Status | None = None

    def _generate_steps(
        self, problem: Problem, complete_problem: Callable[[Problem], Problem] | None
    ) -> Iterator[Step]:
        if complete_problem:  # This runs only at the first iteration.
            problem = complete_problem(problem)
        counted_op = self._counter.wrap_operator(problem.op)
        steps = self._solver.steps(replace(problem, op=counted_op, matvec_counter=self._counter))
        # Any other return value counts as no step, which `run_iteration` reports.
        if isinstance(steps, Iterator | list):
            yield from steps

    def run_iteration(self) -> None:
        step = next(self._steps, None)
        if step is None and self.history:
            self.status = Status.STALLED
            return
        if not isinstance(step, Step) or np.shape(step.x) != self._shape:
            raise InputError(
                f"{type(self._solver).__name__}.steps must yield Step(x, progress)"
                f" with x of shape {self._shape}"
            )
        record = IterationRecord(
            (self._stopwatch.seconds, float(step.progress)),
            objective=None if step.objective is None else float(step.objective),
            products=self._counter.matvec_count,
        )
        self.last_step = step._replace(seconds=record.seconds, products=record.products)
        self.history.append(record)
        self.status = self._check_termination(step)
        if self.status:
            self._steps = iter(())  # Frees the generator's arrays.

    def _check_termination(self, step: Step) -> Status | None:
        if math.isnan(step.progress):
            return Status.DIVERGED
        if step.progress <= self._solver.tol or step.settled:
            return Status.CONVERGED
        if len(self.history) >= self._solver.max_iter:
            return Status.ITERATION_LIMIT
        return None

    def build_result(self) -> Result:
        if self.last_step is None:  # It was cancelled before its first iteration.
            self.run_iteration()
        assert self.last_step
        x = np.asarray(self.last_step.x)
        status = self.status or Status.CANCELLED
        if not np.isfinite(x).all():
            status = Status.DIVERGED
        return Result(x, status, self.history, self.last_step.squared_error)


def _count_iterations(states: Sequence[_SolverState]) -> int:
    return sum(len(state.history) for state in states)


def _run_sequential_round(states: Sequence[_SolverState]) -> None:
    """Run one iteration per problem in total, always on the first unfinished problem."""
    target_count = _count_iterations(states) + len(states)
    for state in states:
        if state.status:
            continue
        while state.status is None and _count_iterations(states) < target_count:
            state.run_iteration()
        if state.status:  # The next problem's buffers have other sizes.
            memory.release_buffers()


@memory.recycle_buffers()
def run(
    solver: Solver,
    problems: Sequence[Problem],
    callback: Callable[[list[Any]], bool | None] | None = None,
    *,
    attach_guide: Callable[[Problem, Array], Problem] | None = None,
) -> list[Result]:
    """Solve several problems, such as the planes of an image, in rounds.

    A round has one iteration for each problem. Small problems take one iteration each. With large
    ones, the first unfinished problem takes all iterations of the round.

    Parameters
    ----------
    solver : Solver
        The method and its options.
    problems : sequence of Problem
        Problems of similar size.
    callback : callable, optional
        Called after each round with every problem's latest `Step`, or None for a problem that has
        not started. Returning True cancels the run. Its time is not counted.
    attach_guide : callable, optional
        Takes a later problem and the solution of the first one, and returns the problem to solve
        instead. The problems then run in sequence, as large ones do.

    Returns
    -------
    list of Result
        One for each problem.
    """
    stopwatch = _Stopwatch()
    first_state = _SolverState(solver, problems[0], stopwatch)

    def complete_problem(problem: Problem) -> Problem:
        if attach_guide is None:
            return problem
        assert first_state.last_step
        return attach_guide(problem, first_state.last_step.x)

    states = [first_state]
    states += [_SolverState(solver, later, stopwatch, complete_problem) for later in problems[1:]]
    is_small = math.prod(problems[0].op.shape) <= _MAX_CONCURRENT_SIZE
    is_concurrent = is_small and attach_guide is None
    use_threads = solver.traits.is_thread_safe
    while active_states := [state for state in states if state.status is None]:
        previous_count = _count_iterations(states)
        if is_concurrent:
            parallel.map_parallel(
                _SolverState.run_iteration, active_states, use_threads=use_threads
            )
        else:
            _run_sequential_round(states)
        if _count_iterations(states) == previous_count:  # The last generator has only ended.
            break
        steps = [state.last_step for state in states]
        if callback and stopwatch.call_untimed(callback, steps) is True:
            break
        del steps  # Lets the next round reuse the iterates' buffers.
    return [state.build_result() for state in states]
