"""OMP, CoSaMP and iterative hard thresholding."""

import numpy as np
import pytest

from cs_image import solve
from support.sparse import create_problem

GREEDY_SOLVERS = ["omp", "cosamp", "iht"]


@pytest.mark.parametrize("solver", GREEDY_SOLVERS)
def test_solver_respects_sparsity_option(solver):
    A, x, y = create_problem(noise=0.05)
    assert np.array_equal(solve(A, y, solver, sparsity=6).x != 0, x != 0)
    assert np.count_nonzero(solve(A, y, solver, sparsity=3).x) == 3


@pytest.mark.parametrize("solver", GREEDY_SOLVERS)
def test_solver_stalls_on_dense_signal(solver):
    A, _, y = create_problem(k=150)
    assert solve(A, y, solver).status == "stalled"
