"""Continuation, working sets and the stopping test, for every lasso solver."""

import numpy as np
import pytest

from cs_image import solve
from cs_image.experiments.published.signals import is_exact, spike_instance
from support.sparse import (
    LASSO_SOLVERS,
    compute_lasso_objective,
    compute_min_lasso_objective,
    create_problem,
)


def compute_relative_kkt_violation(A, y, x, weight):
    gradient = A.T @ (A @ x - y)
    violations = np.where(x != 0, np.abs(gradient + weight * np.sign(x)), np.abs(gradient) - weight)
    return violations.max() / weight


@pytest.mark.parametrize("solver", LASSO_SOLVERS)
@pytest.mark.parametrize("continuation", [True, False])
def test_objective_matches_scikit_learn(solver, continuation):
    A, _, y = create_problem(k=15, noise=0.1)
    result = solve(A, y, solver, weight=0.3, continuation=continuation)
    expected = compute_min_lasso_objective(A, y, 0.3)
    assert result.status == "converged"
    assert compute_lasso_objective(A, y, result.x, 0.3) == pytest.approx(expected, rel=1e-6)
    assert compute_relative_kkt_violation(A, y, result.x, 0.3) <= 1.001e-4


@pytest.mark.slow
@pytest.mark.parametrize("solver", [name for name in LASSO_SOLVERS if name != "ista"])
def test_working_sets_solve_full_problem(solver):
    A, _, y = spike_instance(np.random.default_rng(0), orthonormal=False)
    weight = 0.02 * np.abs(y @ A).max()
    result = solve(A, y, solver, weight=weight)
    assert result.status == "converged"
    assert compute_relative_kkt_violation(A, y, result.x, weight) <= 1.001e-4


def test_working_sets_converge_at_zero_weight():
    A, x, y = create_problem(m=600, k=40, n=1500)
    result = solve(A, y, "fista", weight=0)
    assert result.status == "converged"
    assert is_exact(x, result.x)


@pytest.mark.parametrize("solver", LASSO_SOLVERS)
def test_interrupted_run_is_not_converged(solver):
    A, _, y = create_problem()
    assert solve(A, y, solver, weight=0.01, max_iter=3).status == "iteration limit"
    assert solve(A, y, solver, callback=lambda step: True).status == "cancelled"
