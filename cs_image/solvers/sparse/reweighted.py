"""Iteratively reweighted least squares: x ← DAᵀ(ADAᵀ + λI)⁻¹y, with a diagonal D that depends on x.

D holds the variances of a Gaussian prior that approximates the solver's own prior at the last x.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from types import MappingProxyType
from typing import override

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.errors import InputError, check_number
from cs_image.solvers.base import Problem, SolverTraits, Step
from cs_image.solvers.sparse.base import MIN_INTERMEDIATE_PROGRESS, Iterate, SparseSolver
from cs_image.solvers.sparse.least_squares import LeastSquares
from cs_image.solvers.sparse.numerics import find_kth_magnitude, get_epsilon, l2_norm, max_norm

_NOISELESS_RELATIVE_WEIGHT = 1e-10  # The relative λ that stands for an exact fit.
_PAPER_RELATIVE_MIN_DELTA = 1e-8  # The δmin of Carrillo et al., over the RMS of the initial x.
_INITIAL_MIN_DELTA_SCALE = 5  # `Mbcs` starts with a bound on δ of this times its first estimate.
_SMOOTHING_RANK_FRACTION = 0.9  # `Mbcs` smooths |x| by the magnitude whose rank is this times m.
_MIN_THRESHOLD_OVER_NOISE = 2.5  # `Mbcs` keeps λ/δ above this times the noise in Aᵀy.
_MIN_RELATIVE_SMOOTHING = 1e-5  # The smallest ε of `Irls`, over its initial value.


def half_interquartile_range(x: Array) -> float:
    """Estimate the scale δ of a meridian distribution, whose quartiles are ±δ.

    This is the estimate that Carrillo, Aysal and Barner (2010) use in MBCS.

    Parameters
    ----------
    x : ndarray
        The sample, of any shape.

    Returns
    -------
    float
        Half the difference between the upper and the lower quartile of `x`.
    """
    lower, upper = np.quantile(x, [0.25, 0.75])
    return float(upper - lower) / 2


@dataclass(frozen=True, kw_only=True)
class _ReweightedSolver(SparseSolver):
    """A reweighted least-squares solver. `progress` is the relative change in x.

    Parameters
    ----------
    weight : float, optional
        λ, in the units of y². By default it is 2σ² for noise σ, as in the MAP estimate.
    delta : float, optional
        The scale of the prior, in the units of x. By default it is estimated.
    p : float
        The exponent of the prior, above 0 and at most 2.
    """

    weight: float | None = None
    delta: float | None = None
    p: float = 1.0
    tol: float = 1e-7
    max_iter: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("weight", self.weight)
        check_number("delta", self.delta, positive=True)
        check_number("p", self.p, positive=True)
        if self.p > 2:
            raise InputError(f"p is {self.p}; give a number above 0 and at most 2")

    @property
    @override
    def traits(self) -> SolverTraits:
        return replace(super().traits, enforces_consistency=not self.weight)

    def _resolve_weight(self, problem: Problem) -> float:
        if self.weight is not None:
            return float(self.weight)
        return max(2 * problem.noise**2, _NOISELESS_RELATIVE_WEIGHT * compute_rms(problem.y) ** 2)


def _update_estimate(
    least_squares: LeastSquares, x: Array, variances: Array, weight: float
) -> tuple[Array, float]:
    """Return the next x and its relative change."""
    next_x = least_squares.solve_weighted(x, variances, weight)
    return next_x, l2_norm(next_x - x) / (l2_norm(next_x) or 1.0)


def _solve_min_norm(least_squares: LeastSquares, origin: Iterate) -> Array:
    """Return the minimum-norm solution Aᵀ(AAᵀ)⁻¹y.

    It suits as the initial x because it has no zeros, which the iteration could never change.
    """
    if least_squares.problem.op.orthonormal:
        return -origin.gradient
    weight = _NOISELESS_RELATIVE_WEIGHT * least_squares.column_energy
    return least_squares.solve_weighted(origin.x, np.ones_like(origin.x), weight)


def _initialize_estimate(problem: Problem, min_norm_solution: Array) -> Array:
    """Return `problem.start` projected onto Ax = y, or `min_norm_solution` if there is no start.

    The projection also makes the zeros of the start nonzero.
    """
    if problem.start is None:
        return min_norm_solution
    residual_problem = replace(problem, y=problem.y - problem.op.forward(problem.start))
    origin = Iterate.from_vector(residual_problem, np.zeros_like(min_norm_solution))
    return problem.start + _solve_min_norm(LeastSquares(residual_problem), origin)


@dataclass(frozen=True, kw_only=True)
class MbcsPaper(_ReweightedSolver):
    """Meridian Bayesian compressed sensing: Algorithm 1 of Carrillo, Aysal and Barner (2010).

    It minimizes ½‖Ax − y‖² + (weight/p)·Σ log(1 + |x/δ|ᵖ), which gives the MAP estimate under a
    generalized Cauchy prior: the meridian for p = 1, and Cauchy's for p = 2. The variances are
    D = (δᵖ + |x|ᵖ)·|x|²⁻ᵖ. Unless `delta` is given, δ is half the interquartile range of x.

    Parameters
    ----------
    delta_min : float, optional
        The lower bound on the estimate of δ.

    Notes
    -----
    For invariance to the units, the initial x is the minimum-norm solution without λ, and the
    paper's δmin of 1e-8 is relative to its RMS. δ reaches that bound within a few iterations,
    usually before the support is found. `Mbcs` corrects this.
    """

    delta_min: float | None = None
    max_iter: int = 300

    image_defaults = MappingProxyType({"tol": 1e-3, "max_size": 2**22})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("delta_min", self.delta_min, positive=True)

    def generate_min_deltas(
        self, least_squares: LeastSquares, min_norm_solution: Array
    ) -> Iterator[float]:
        """Yield the default lower bound on δ for each iteration."""
        return repeat(_PAPER_RELATIVE_MIN_DELTA * compute_rms(min_norm_solution))

    def compute_weight(self, least_squares: LeastSquares, delta: float) -> float:
        """Return λ for an iteration with the scale `delta`."""
        return self._resolve_weight(least_squares.problem)

    def compute_magnitudes(self, x: Array, row_count: int) -> Array:
        """Return the values that stand for |x| in D."""
        return np.abs(x)

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        p = float(self.p)
        least_squares = LeastSquares(problem)
        min_norm_solution = _solve_min_norm(least_squares, origin)
        x = _initialize_estimate(problem, min_norm_solution)
        for default_min_delta in self.generate_min_deltas(least_squares, min_norm_solution):
            min_delta = self.delta_min or default_min_delta
            delta = float(self.delta or max(half_interquartile_range(x), min_delta))
            magnitudes = self.compute_magnitudes(x, problem.op.count)
            variances = (delta**p + magnitudes**p) * magnitudes ** (2 - p)
            weight = self.compute_weight(least_squares, delta)
            x, relative_change = _update_estimate(least_squares, x, variances, weight)
            yield Step(x, relative_change)


@dataclass(frozen=True, kw_only=True)
class Mbcs(MbcsPaper):
    """MBCS for vectors, with three departures from the paper.

    1. The lower bound on δ starts at five times the first estimate of δ, and decays slowly. The
       penalty thus changes from nearly L1 to nearly L0 while the support is found.
    2. In D, |x| is smoothed by the magnitude of rank 0.9m. That lets small entries grow again, and
       it vanishes as x becomes sparse.
    3. An entry leaves zero only if its correlation with the residual exceeds λ/δ. That threshold is
       kept above the noise.
    """

    max_iter: int = 1000

    @override
    def generate_min_deltas(
        self, least_squares: LeastSquares, min_norm_solution: Array
    ) -> Iterator[float]:
        scale = half_interquartile_range(min_norm_solution) or compute_rms(min_norm_solution)
        min_delta = _INITIAL_MIN_DELTA_SCALE * scale
        if self.p > 1:  # The penalty is smooth at 0, and produces zeros only as δ vanishes.
            decay = 0.9
            final_fraction = 1e-8
        else:
            decay = 0.97
            final_fraction = 0.1
        entry_noise_std = least_squares.problem.noise / math.sqrt(least_squares.column_energy)
        noise_bound = min(min_delta, 100 * final_fraction * entry_noise_std)
        final_min_delta = max(final_fraction * min_delta, noise_bound)
        while True:
            yield min_delta
            min_delta = max(decay * min_delta, final_min_delta)

    @override
    def compute_weight(self, least_squares: LeastSquares, delta: float) -> float:
        weight = self._resolve_weight(least_squares.problem)
        if self.weight is not None:
            return weight
        column_norm = math.sqrt(least_squares.column_energy)
        min_threshold = _MIN_THRESHOLD_OVER_NOISE * least_squares.problem.noise * column_norm
        return max(weight, min_threshold * delta)

    @override
    def compute_magnitudes(self, x: Array, row_count: int) -> Array:
        return np.hypot(x, find_kth_magnitude(x, _SMOOTHING_RANK_FRACTION * row_count))


@dataclass(frozen=True, kw_only=True)
class Irls(_ReweightedSolver):
    """Minimize Σ (x² + ε²)^(p/2) subject to Ax = y, for a decreasing smoothing parameter ε.

    ε starts at `delta`, by default about a tenth of a typical nonzero, and ε² is divided by ten
    whenever the iterates converge. A compressible x has no zeros to find, so for it ε stops at the
    smallest magnitude that the measurements can resolve.

    References
    ----------
    .. [1] Chartrand and Yin, "Iteratively reweighted algorithms for compressive sensing", 2008.
    """

    p: float = 0.5

    image_defaults = MappingProxyType({"tol": 1e-3, "max_size": 2**22})

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        p = float(self.p)
        least_squares = LeastSquares(problem)
        x = _initialize_estimate(problem, _solve_min_norm(least_squares, origin))
        weight = self._resolve_weight(problem)
        # ε = scale·smoothing.
        scale = float(self.delta or max_norm(origin.gradient) / least_squares.column_energy / 25)
        smoothing = 1.0
        min_smoothing = max(_MIN_RELATIVE_SMOOTHING, 10 * get_epsilon(x))
        row_count = problem.op.count
        resolvable_count = row_count * (0.3 + 0.5 * row_count / x.size)
        if problem.start is not None:  # Skip the stages that would undo the warm start.
            resolution = find_kth_magnitude(x, resolvable_count) / scale
            smoothing = min(max(resolution, min_smoothing), smoothing)
        while True:
            variances = scale**2 * ((x / scale) ** 2 + smoothing**2) ** (1 - p / 2)
            x, relative_change = _update_estimate(least_squares, x, variances, weight)
            if not problem.is_sparse:
                resolution = find_kth_magnitude(x, resolvable_count) / scale
                min_smoothing = max(resolution, _MIN_RELATIVE_SMOOTHING)
            is_last_stage = smoothing <= 1.5 * min_smoothing
            if is_last_stage:
                yield Step(x, relative_change)
            else:
                yield Step(x, max(relative_change, MIN_INTERMEDIATE_PROGRESS))
            if relative_change < max(smoothing / 100, self.tol):
                smoothing = max(smoothing / math.sqrt(10), min(smoothing, min_smoothing))
