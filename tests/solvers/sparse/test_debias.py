"""The least-squares refit of an L1 solution."""

import numpy as np
import pytest

from cs_image import solve
from cs_image.experiments.published.signals import rsnr_db
from support.sparse import create_matrix_free_problem, create_problem


@pytest.mark.parametrize("problem_factory", [create_problem, create_matrix_free_problem])
def test_debias_solves_least_squares_on_support(problem_factory):
    A, x, y = problem_factory(noise=0.01)
    biased = solve(A, y, "fista", weight=0.3).x
    debiased = solve(A, y, "fista", weight=0.3, debias=True).x
    assert np.array_equal(debiased != 0, biased != 0)
    assert np.abs(A.T @ (A @ debiased - y))[biased != 0].max() < 1e-7
    assert rsnr_db(x, debiased) > rsnr_db(x, biased) + 10
