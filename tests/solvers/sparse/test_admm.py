"""The lasso by ADMM."""

import numpy as np
import pytest

from cs_image import solve
from cs_image.operators.uniform import Uniform
from support.sparse import create_problem, soft_threshold, to_matrix


@pytest.mark.slow
def test_admm_matches_textbook_iteration_with_relaxation():
    weight = 0.3
    rho = 0.2
    op = Uniform((10, 15), 60, 0)
    A = to_matrix(op)
    y = A @ create_problem().x
    z = np.zeros(150)
    u = np.clip(y @ A, -weight, weight) / rho
    for _ in range(8):
        x = np.linalg.solve(A.T @ A + rho * np.eye(150), y @ A + rho * (z - u))
        v = 1.6 * x - 0.6 * z + u
        z = soft_threshold(v, weight / rho)
        u = v - z
    actual = solve(op, y, "admm", weight=weight, rho=rho, continuation=False, max_iter=8).x
    assert np.allclose(actual.ravel(), z)
