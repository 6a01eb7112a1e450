"""MBCS on vectors, as published and with csimage's changes."""

import numpy as np
import pytest

from cs_image import solve
from cs_image.experiments.published.signals import is_exact
from support.sparse import create_problem


def test_mbcs_paper_matches_published_recursion():
    A, _, y = create_problem(noise=0.1)
    x = np.linalg.pinv(A) @ y
    for _ in range(4):
        delta = max(np.ptp(np.quantile(x, [0.25, 0.75])) / 2, 1e-8)
        variances = (delta + np.abs(x)) * np.abs(x)
        x = variances * (A.T @ np.linalg.solve((A * variances) @ A.T + 0.02 * np.eye(60), y))
    actual = solve(A, y, "mbcs-paper", weight=0.02, delta_min=1e-8, max_iter=4).x
    assert np.allclose(actual, x, atol=1e-8)


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_mbcs_paper_with_known_delta_reaches_stationary_point(p):
    A, _, y = create_problem(noise=0.1)
    x = solve(A, y, "mbcs-paper", weight=0.2, delta=0.5, p=p, tol=1e-12, max_iter=5000).x
    penalty_gradient = 0.2 * np.sign(x) * np.abs(x) ** (p - 1) / (0.5**p + np.abs(x) ** p)
    gradient = A.T @ (A @ x - y) + penalty_gradient
    assert np.abs(gradient[np.abs(x) > 1e-4]).max() < 1e-6


@pytest.mark.parametrize("p", [0.5, 1.5, 2.0])
def test_mbcs_recovers_with_other_exponents(p):
    A, x, y = create_problem()
    assert is_exact(x, solve(A, y, "mbcs", p=p).x)


@pytest.mark.slow
def test_mbcs_recovers_beyond_l1_phase_transition():
    problems = [create_problem(seed, m=200, k=60, n=1000) for seed in range(8)]
    assert sum(is_exact(x, solve(A, y, "mbcs").x) for A, x, y in problems) >= 7
    assert not any(is_exact(x, solve(A, y, "bp").x) for A, x, y in problems[:3])
