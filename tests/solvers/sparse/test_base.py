"""Properties that all sparse solvers share."""

import numpy as np
import pytest

from cs_image import InputError, solve
from cs_image.experiments.published.signals import is_exact, rsnr_db
from cs_image.operators.dense import Matrix
from cs_image.solvers.base import Problem, run
from cs_image.solvers.factory import create_image_solver
from support.sparse import (
    EXACT_RECOVERY_SOLVERS,
    VECTOR_SOLVERS,
    create_matrix_free_problem,
    create_problem,
)

PROBLEM_FACTORIES = [
    create_problem,
    pytest.param(create_matrix_free_problem, marks=pytest.mark.slow),
]


@pytest.mark.parametrize("solver", EXACT_RECOVERY_SOLVERS)
@pytest.mark.parametrize("problem_factory", PROBLEM_FACTORIES)
def test_solver_recovers_sparse_signal_exactly(solver, problem_factory):
    A, x, y = problem_factory()
    original_y = y.copy()
    result = solve(A, y, solver)
    assert result.status == "converged"
    assert is_exact(x, result.x)
    assert np.array_equal(y, original_y)


@pytest.mark.parametrize("solver", EXACT_RECOVERY_SOLVERS)
@pytest.mark.parametrize("problem_factory", PROBLEM_FACTORIES)
def test_solver_does_not_overfit_noise(solver, problem_factory):
    A, x, y = problem_factory(noise=0.05)
    result = solve(A, y, solver, noise=0.05)
    assert result.status == "converged"
    assert rsnr_db(x, result.x) > 27
    # amp's minimax threshold is low, so it fits more of the noise.
    min_fraction = 0.1 if solver == "amp" else 0.4
    assert np.linalg.norm(A @ result.x - y) > min_fraction * 0.05 * np.sqrt(len(y))


@pytest.mark.parametrize("solver", VECTOR_SOLVERS)
@pytest.mark.parametrize(("A_scale", "x_scale"), [(1e-9, 1e-6), (1e7, 1e9)])
def test_defaults_are_scale_invariant(solver, A_scale, x_scale):
    A, _, y = create_problem(noise=0.1)
    expected = solve(A, y, solver, noise=0.1).x
    scaled = solve(A_scale * A, A_scale * x_scale * y, solver, noise=0.1 * A_scale * x_scale).x
    assert rsnr_db(expected, scaled / x_scale) > 70


@pytest.mark.parametrize("solver", VECTOR_SOLVERS)
def test_solver_handles_degenerate_problems(solver):
    A, _, y = create_problem()
    assert not solve(A, 0 * y, solver).x.any()
    assert not solve(0 * A, y, solver).x.any()
    assert solve([[2]], [6], solver).x == pytest.approx([3])
    assert solve([[1, 0, 4]], [8], solver).x @ [1, 0, 4] == pytest.approx(8)
    A_tall, x, y = create_problem(m=40, k=20, n=20)
    assert is_exact(x, solve(A_tall, y, solver).x)


@pytest.mark.parametrize("solver", [name for name in EXACT_RECOVERY_SOLVERS if name != "amp"])
def test_solver_handles_duplicate_rows_and_zero_columns(solver):
    A, x, _ = create_problem()
    A = np.vstack([A, A[:10]])
    A[:, np.flatnonzero(x == 0)[:5]] = 0
    assert is_exact(x, solve(A, A @ x, solver).x)


def test_problem_above_max_size_is_rejected():
    op = Matrix(np.broadcast_to(np.float32(1), (1, 2**23)))
    with pytest.raises(InputError, match=r"max_size=4,194,304.*use the solver mbcs"):
        run(create_image_solver("cosamp", {}), [Problem(op, np.ones(1, np.float32))])
