"""Sparse test problems, experiments with solvers on them, and two proximal operators."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.errors import InputError, check_choice, check_integer, check_number
from cs_image.experiments.published.signals import Instance, is_exact, observe, spike_signal
from cs_image.experiments.published.trials import Trials
from cs_image.solvers.base import Step
from cs_image.solvers.config import SolverCollection, SolverLike
from cs_image.solvers.factory import assign_solver_names, filter_options, list_option_names
from cs_image.solvers.vectors import solve

_TRANSITION_RATIOS = (0.1, 0.3, 0.5, 0.7, 0.9)


def spikes(
    m: int, k: int, n: int = 1000, *, heights: str = "equal", noise: float = 0.0, seed: int = 0
) -> Instance:
    """Create a sparse recovery problem with a standard normal matrix.

    Parameters
    ----------
    m : int
        The number of measurements. For a fixed seed, a larger `m` keeps x and adds rows to A.
    k : int
        The number of nonzeros.
    n : int, default 1000
        The number of unknowns.
    heights : {"equal", "gaussian"}, default "equal"
        Whether the nonzeros are ±√(ln n), or normal with that standard deviation. Their indices,
        their signs and A are the same in both cases.
    noise : float, default 0
        The standard deviation of the Gaussian noise in each measurement.
    seed : int, default 0
        The seed of x, A and the noise.

    Returns
    -------
    Instance
        The named tuple (A, x, y).
    """
    check_choice("heights", heights, ("equal", "gaussian"))
    check_integer("m", m, 1)
    check_integer("k", k, 0, n)
    rng = np.random.default_rng(seed)
    x = spike_signal(rng, n, k, math.sqrt(math.log(n)))
    if heights == "gaussian":
        (height_rng,) = rng.spawn(1)  # A separate stream leaves A unchanged.
        x *= np.abs(height_rng.standard_normal(n))
    return observe(rng, rng.standard_normal((m, n)), x, noise)


def transition(solver: SolverLike, n: int = 100, trials: int = 6) -> dict[float, float]:
    """Measure the phase transition of a solver.

    Every solver gets the same noiseless problems, with Gaussian matrices and Gaussian nonzeros.

    Parameters
    ----------
    solver : str, Solver or callable
        Any solver that `cs_image.solve` accepts.
    n : int, default 100
        The number of unknowns.
    trials : int, default 6
        The number of random problems for each ratio.

    Returns
    -------
    dict of float to float
        For five ratios m/n, the largest k/m that the solver recovers exactly, averaged over the
        trials.
    """
    check_integer("n", n, 10)
    check_integer("trials", trials, 1)
    densities = Trials(trials).run(partial(_find_max_density, solver, n), _TRANSITION_RATIOS)
    return dict(zip(_TRANSITION_RATIOS, densities.mean(axis=1).tolist(), strict=True))


def _find_max_density(solver: SolverLike, n: int, ratio: float, rng: Generator) -> float:
    """Add nonzeros to one random problem, and bisect for the largest k/m that is recovered."""
    m = round(ratio * n)
    A = rng.standard_normal((m, n))
    values = rng.standard_normal(n)
    insertion_order = rng.permutation(n)

    def is_failure(k: int) -> bool:
        x = values * (insertion_order < k)
        return not is_exact(x, solve(A, A @ x, solver).x)

    # The first k that fails has index k − 1, which is the last k that succeeds.
    return bisect_left(range(1, m), True, key=is_failure) / m


def iterates(A: Any, y: ArrayLike, solver: SolverLike, **options: Any) -> Array:
    """Run a solver, and return all of its iterates.

    Parameters
    ----------
    A, y, solver, **options
        As for `cs_image.solve`.

    Returns
    -------
    ndarray of shape (iteration count, n)
        x after each iteration.
    """
    steps: list[Step] = []
    solve(A, y, solver, callback=steps.append, **options)
    return np.array([step.x for step in steps])


def race(
    A: Array, y: Array, solvers: SolverCollection, weight: float, **options: Any
) -> dict[str, list[tuple[float, float]]]:
    """Record how fast several solvers minimize the lasso objective F.

    All start from zero and use the same stopping test. Continuation and working sets are off unless
    `options` turns them on.

    Parameters
    ----------
    A : ndarray of shape (m, n)
        The measurement matrix.
    y : ndarray of shape (m,)
        The measurements.
    solvers : iterable or mapping
        Solvers that `cs_image.solve` accepts, or a mapping from labels to such solvers.
    weight : float
        The positive weight of the L1 norm in F.
    **options
        Each is passed to the solvers that have it, as is `weight`.

    Returns
    -------
    dict
        For each solver, the pairs (seconds, F/F* − 1) of all iterations, where F* is the minimum of
        F. `race_plot` plots them.
    """
    check_number("weight", weight, positive=True)
    named_solvers = assign_solver_names(solvers)
    _check_option_names(named_solvers, options)
    all_options = {"weight": weight, "continuation": False, "working_sets": False} | options

    # `Step.objective` would not do, since a custom solver may record another objective, or none.
    def compute_objectives(x: Array) -> Array:
        return np.sum((x @ A.T - y) ** 2, axis=-1) / 2 + weight * np.abs(x).sum(axis=-1)

    # This also loads the compiled kernels, which would otherwise add to the first solver's time.
    min_objective = compute_objectives(solve(A, y, "fista", weight=weight, tol=1e-9).x)
    histories = {}
    for name, solver in named_solvers.items():
        steps: list[Step] = []
        solver_options = filter_options(solver, all_options, for_vectors=True)
        solve(A, y, solver, callback=steps.append, **solver_options)
        gaps = compute_objectives(np.array([step.x for step in steps])) / min_objective - 1
        seconds = [step.seconds for step in steps]
        histories[name] = list(zip(seconds, gaps.tolist(), strict=True))
    return histories


def _check_option_names(solvers: Mapping[str, SolverLike], option_names: Iterable[str]) -> None:
    """Raise InputError for an option that none of `solvers` has."""
    known_names = {
        name for solver in solvers.values() for name in list_option_names(solver, for_vectors=True)
    }
    for name in option_names:
        if name not in known_names:
            raise InputError(f"none of {', '.join(solvers)} has the option {name!r}; remove it")


def soft_threshold(v: ArrayLike, weight: float) -> Array:
    """Apply the proximal operator of the L1 norm.

    Parameters
    ----------
    v : array_like
        The noisy values.
    weight : float
        The threshold.

    Returns
    -------
    ndarray
        For each value, the x that minimizes ½(x − v)² + weight·|x|.
    """
    return np.sign(v) * np.maximum(np.abs(v) - weight, 0)


def meridian_shrink(v: ArrayLike, weight: float, delta: float) -> Array:
    """Apply the proximal operator of the meridian prior's penalty.

    Parameters
    ----------
    v : array_like
        The noisy values.
    weight : float
        The weight of the penalty.
    delta : float
        The positive scale of the meridian distribution.

    Returns
    -------
    ndarray
        For each value, the x that minimizes ½(x − v)² + weight·log(1 + |x|/delta).
    """
    check_number("delta", delta, positive=True)
    magnitude = np.abs(v)
    # The stationary points solve a quadratic. The minimizer is either its larger root or zero.
    discriminant = np.maximum((magnitude + delta) ** 2 - 4 * weight, 0)
    root = np.maximum(magnitude - delta + np.sqrt(discriminant), 0) / 2
    objective_at_root = (root - magnitude) ** 2 / 2 + weight * np.log1p(root / delta)
    is_nonzero = objective_at_root < magnitude**2 / 2
    return np.sign(v) * root * is_nonzero
