"""Greedy solvers, which select the support explicitly: OMP, CoSaMP and hard thresholding."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import ClassVar, override

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.errors import InputError, check_integer, check_number
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.sparse.base import (
    Iterate,
    SparseSolver,
    compute_noise_radius,
    has_wavelet_basis,
)
from cs_image.solvers.sparse.least_squares import LeastSquares
from cs_image.solvers.sparse.numerics import (
    count_significant_entries,
    dot,
    find_largest_indices,
    get_epsilon,
    hard_threshold,
    l2_norm,
    max_norm,
)

# A refit by conjugate gradients may be inexact, since the next iteration continues from it.
_REFIT_TOL = 0.03
_REFIT_MAX_ITER = 30
_FINAL_REFIT_COUNT = 4  # OMP repeats its last inexact refit to make it accurate.
_SPARSITY_GROWTH = 1.25  # The factor by which CoSaMP and IHT raise k when the residual stagnates.
_MAX_BACKTRACKING_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class _GreedySolver(SparseSolver):
    """Minimize ‖Ax − y‖ over the x with at most `sparsity` nonzeros.

    `progress` is the residual norm in excess of the noise, divided by ‖y‖. It is set to 0 once the
    fit cannot improve at a given `sparsity`, or at the largest support for a compressible x.

    Parameters
    ----------
    sparsity : int, optional
        The number of nonzeros. By default the support grows until the residual is down to the
        noise, or until it is as large as the measurements can determine.
    """

    sparsity: int | None = None
    tol: float = 1e-9

    max_support_fraction: ClassVar[float]
    """The default limit on the nonzeros of an exactly sparse x, as a fraction of m."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sparsity is not None:
            check_integer("sparsity", self.sparsity, 1)

    @property
    @override
    def traits(self) -> SolverTraits:
        return replace(super().traits, enforces_consistency=self.sparsity is None)

    @override
    def compute_objective(self, iterate: Iterate) -> float:
        return l2_norm(iterate.residual)

    def _select_max_support_size(self, problem: Problem) -> int:
        row_count = problem.op.count
        column_count = problem.op.shape[0]
        if self.sparsity is not None:
            max_rank = min(row_count, column_count)
            if self.sparsity > max_rank:
                raise InputError(
                    f"sparsity is {self.sparsity}, more than {row_count} measurements of "
                    f"{column_count} unknowns can determine; give at most {max_rank}"
                )
            return self.sparsity
        if row_count >= column_count:
            return column_count
        if problem.is_sparse:
            fraction = self.max_support_fraction
        else:
            fraction = 0.18 + 0.55 * (row_count / column_count) ** 2
        return max(int(row_count * fraction), 1)

    def _compute_progress(self, problem: Problem, iterate: Iterate) -> float:
        noise_radius = compute_noise_radius(problem) if self.sparsity is None else 0.0
        return max(l2_norm(iterate.residual) - noise_radius, 0) / l2_norm(problem.y)

    def _create_final_step(self, problem: Problem, iterate: Iterate) -> Step:
        """Return the last step, which counts as stalled if an exactly sparse x does not fit y."""
        if self.sparsity is None and problem.is_sparse:
            return self.create_step(iterate, self._compute_progress(problem, iterate))
        return self.create_step(iterate, progress=0.0)


def _initialize_iterate(problem: Problem, origin: Iterate, max_support_size: int) -> Iterate:
    """Return the iterate at `problem.start` with its small entries removed, or else `origin`.

    A start with too many nonzeros is cut to half of `max_support_size`, so that the support can
    still grow.
    """
    if problem.start is None:
        return origin
    support_size = count_significant_entries(problem.start)
    if support_size > max_support_size:
        support_size = max_support_size // 2
    if support_size == 0:
        return origin
    return Iterate.from_vector(problem, hard_threshold(problem.start, support_size))


def _refit_support(least_squares: LeastSquares, x: Array, support: Array) -> Array:
    return least_squares.solve_on_support(x, support, tol=_REFIT_TOL, max_iter=_REFIT_MAX_ITER)


@dataclass(frozen=True, kw_only=True)
class Omp(_GreedySolver):
    """Orthogonal matching pursuit.

    Each iteration adds the column that is most correlated with the residual to the support, and
    refits x on that support by least squares.

    Parameters
    ----------
    growth : float, default 0
        The number of columns to add in each iteration, as a fraction of the support size. At least
        one is added. An image has too many nonzeros to add them singly, so there it is 0.1.
    """

    growth: float = 0.0

    max_support_fraction = 0.6
    image_defaults = MappingProxyType({"growth": 0.1, "tol": 1e-6, "max_size": 2**22})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("growth", self.growth)

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        max_support_size = self._select_max_support_size(problem)
        least_squares = LeastSquares(problem)
        column_norms = _compute_column_norms(least_squares)
        roundoff = 8 * get_epsilon(problem.y) * max_norm(origin.gradient / column_norms)
        iterate = _initialize_iterate(problem, origin, max_support_size)
        support = np.flatnonzero(iterate.x)
        progress = self._compute_progress(problem, iterate)
        while support.size < max_support_size and progress != 0:
            correlations = iterate.gradient / column_norms
            correlations[support] = 0
            batch_size = max(int(self.growth * support.size), 1)
            batch_size = min(batch_size, max_support_size - support.size)
            candidates = find_largest_indices(correlations, batch_size)
            candidates = candidates[np.abs(correlations[candidates]) > roundoff]
            if candidates.size == 0:
                break
            support = np.union1d(support, candidates)
            x = _refit_support(least_squares, iterate.x, support)
            iterate = Iterate.from_vector(problem, x)
            progress = self._compute_progress(problem, iterate)
            yield self.create_step(iterate, progress)
        if support.size:
            for _ in range(_FINAL_REFIT_COUNT):
                x = _refit_support(least_squares, iterate.x, support)
                iterate = Iterate.from_vector(problem, x)
        yield self._create_final_step(problem, iterate)


def _compute_column_norms(least_squares: LeastSquares) -> Array:
    """Return the norms by which OMP normalizes the columns, or 1 for a matrix-free operator."""
    matrix = least_squares.matrix
    norms = np.ones(1) if matrix is None else np.linalg.norm(matrix, axis=0)
    # A column of tiny norm would need a huge coefficient. That is never right for the wavelets of
    # an image. For other problems the norm must only exceed roundoff.
    min_relative_norm = 0.5 if has_wavelet_basis(least_squares.problem) else 1e-6
    return np.maximum(norms, compute_rms(norms) * min_relative_norm)


@dataclass(frozen=True, kw_only=True)
class _ThresholdingSolver(_GreedySolver):
    """A solver that keeps k entries in each iteration, and raises k when the residual stagnates."""

    min_improvement: ClassVar[float]
    """An iteration that lowers the residual norm by less than this fraction has stagnated."""

    @abstractmethod
    def update_iterate(self, least_squares: LeastSquares, iterate: Iterate, k: int) -> Iterate:
        """Return the next iterate, which has at most `k` nonzeros."""

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        max_k = self._select_max_support_size(problem)
        least_squares = LeastSquares(problem)
        iterate = _initialize_iterate(problem, origin, max_k)
        k = self.sparsity or max(math.ceil(max_k / 16), int(np.count_nonzero(iterate.x)))
        best = iterate
        progress = self._compute_progress(problem, best)
        stagnation_count = 0
        # The residual may rise before the support is found, so the last k gets extra iterations.
        max_stagnation_count = 10 if problem.is_sparse else 2
        while stagnation_count < max_stagnation_count and progress != 0:
            iterate = self.update_iterate(least_squares, iterate, k)
            improvement = 1 - l2_norm(iterate.residual) / l2_norm(best.residual)
            if improvement > 0:
                best = iterate
            progress = self._compute_progress(problem, best)
            # A NaN reports divergence, which `best` alone would hide.
            yield self.create_step(best, progress if math.isfinite(improvement) else math.nan)
            if k < max_k and improvement < 4 * self.min_improvement:
                iterate = best
                k = min(math.ceil(_SPARSITY_GROWTH * k), max_k)
            elif improvement > self.min_improvement:
                stagnation_count = 0
            else:
                stagnation_count += 1
        yield self._create_final_step(problem, best)


@dataclass(frozen=True, kw_only=True)
class Cosamp(_ThresholdingSolver):
    """Compressive sampling matching pursuit (CoSaMP).

    Each iteration adds 2k columns to the support, refits x by least squares, and keeps its k
    largest entries.

    References
    ----------
    .. [1] Needell and Tropp, "CoSaMP: iterative signal recovery from incomplete and inaccurate
       samples", 2009.
    """

    max_support_fraction = 1 / 3  # The refit has up to 3k unknowns.
    min_improvement = 1e-2
    image_defaults = MappingProxyType({"tol": 1e-6, "max_size": 2**22})

    @override
    def update_iterate(self, least_squares: LeastSquares, iterate: Iterate, k: int) -> Iterate:
        candidates = find_largest_indices(iterate.gradient, 2 * k)
        support = np.union1d(np.flatnonzero(iterate.x), candidates)
        x = hard_threshold(_refit_support(least_squares, iterate.x, support), k)
        return Iterate.from_vector(least_squares.problem, x)


@dataclass(frozen=True, kw_only=True)
class Iht(_ThresholdingSolver):
    """Normalized iterative hard thresholding.

    The step size comes from an exact line search on the current support, and is halved until the
    residual decreases.

    References
    ----------
    .. [1] Blumensath and Davies, "Normalized iterative hard thresholding: guaranteed stability and
       performance", 2010.
    """

    max_support_fraction = 0.4
    min_improvement = 5e-4
    image_defaults = MappingProxyType({"tol": 1e-6, "max_size": 2**23})

    @override
    def update_iterate(self, least_squares: LeastSquares, iterate: Iterate, k: int) -> Iterate:
        op = least_squares.problem.op
        y = least_squares.problem.y
        # The gradient on the support, extended by its largest other entries to k nonzeros.
        direction = iterate.gradient * (iterate.x != 0)
        missing_count = k - int(np.count_nonzero(direction))
        if missing_count > 0:
            direction += hard_threshold(iterate.gradient - direction, missing_count)
        A_direction = op.forward(direction)
        step_size = 0.0
        if A_direction.any():
            step_size = dot(direction, direction) / dot(A_direction, A_direction)
        for _ in range(_MAX_BACKTRACKING_STEPS):
            x = hard_threshold(iterate.x - step_size * iterate.gradient, k)
            residual = op.forward(x) - y
            if l2_norm(residual) < l2_norm(iterate.residual):
                return Iterate(x, residual, op.adjoint(residual))
            step_size /= 2
        return iterate
