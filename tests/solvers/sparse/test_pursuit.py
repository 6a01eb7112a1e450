"""Basis pursuit, by homotopy and by the primal-dual iteration."""

import numpy as np
import pytest
from scipy.optimize import linprog

from cs_image import solve
from support.sparse import (
    compute_lasso_objective,
    compute_min_lasso_objective,
    create_matrix_free_problem,
    create_problem,
)


@pytest.mark.parametrize("matrix_kind", ["normal", "signs", "binary", "duplicate columns"])
def test_basis_pursuit_matches_linprog(matrix_kind):
    A, x, _ = create_problem(m=30, k=15, n=80)
    matrices = {
        "normal": A,
        "signs": np.sign(A),
        "binary": A > 0,
        "duplicate columns": np.tile(A[:, :40], 2),
    }
    A = matrices[matrix_kind].astype(float)
    y = A @ np.round(x / 10)
    result = solve(A, y, "bp")
    expected = linprog(np.ones(160), A_eq=np.hstack([A, -A]), b_eq=y).fun
    assert result.status == "converged"
    assert np.abs(result.x).sum() == pytest.approx(expected, rel=1e-6)
    assert np.allclose(A @ result.x, y, atol=1e-5)


@pytest.mark.parametrize("problem_factory", [create_problem, create_matrix_free_problem])
def test_noisy_basis_pursuit_is_lasso_solution_at_noise_radius(problem_factory):
    A, _, y = problem_factory(noise=0.1)
    x = solve(A, y, "bp", noise=0.1).x
    residual = A @ x - y
    m = len(y)
    noise_radius = 0.1 * np.sqrt(m + 2 * np.sqrt(2 * m))
    assert np.linalg.norm(residual) == pytest.approx(noise_radius, rel=1e-4)
    weight = np.abs(A.T @ residual).max()
    expected = compute_min_lasso_objective(A, y, weight)
    assert compute_lasso_objective(A, y, x, weight) == pytest.approx(expected, rel=1e-6)


def test_infeasible_basis_pursuit_stalls_at_least_squares_solution():
    A, _, y = create_problem(m=60, n=20, noise=0.1)
    result = solve(A, y, "bp")
    assert result.status == "stalled"
    assert np.allclose(result.x, np.linalg.lstsq(A, y)[0])
