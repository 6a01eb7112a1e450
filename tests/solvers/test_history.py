"""Iterations, objectives and matvec counts mean the same at every entry point."""

import copy
import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from cs_image import Measurements, measure, reconstruct, recover, sample, solve
from cs_image.catalog import SOLVERS
from cs_image.operators.uniform import Uniform
from cs_image.solvers import base
from cs_image.solvers.factory import list_option_names
from support.sparse import VECTOR_SOLVERS, compute_lasso_objective, create_problem

# Found by their options, so that a new lasso solver is tested too.
LASSO_SOLVERS = [
    name for name in VECTOR_SOLVERS if "working_sets" in list_option_names(name, for_vectors=True)
]
COLOR_IMAGE = sample("chelsea")[100:164:2, 150:214:2]
GRAY_IMAGE = COLOR_IMAGE.mean(axis=2)
SMALL_PROBLEM = create_problem(noise=0.05)
LARGE_PROBLEM = create_problem(m=300, k=20, n=1800, noise=0.05)


@pytest.mark.parametrize("solver", VECTOR_SOLVERS)
@pytest.mark.parametrize("k", [6, 150], ids=["sparse", "dense"])
def test_vector_callback_matches_history(solver, k):
    A, _, y = create_problem(k=k, noise=0.05)
    steps = []
    result = solve(A, y, solver, max_iter=60, callback=steps.append)
    actual = [(step.seconds, step.progress, step.objective, step.products) for step in steps]
    assert actual == [(*record, record.objective, record.products) for record in result.history]
    assert np.array_equal(solve(A, y, solver, max_iter=3).x, steps[2].x)
    assert (np.diff([0, *(step.products for step in steps[:3])]) > 0).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("is_sequential", [False, True], ids=["parallel", "sequential"])
def test_image_callback_matches_history(solver, is_sequential, monkeypatch):
    if is_sequential:
        monkeypatch.setattr(base, "_MAX_CONCURRENT_SIZE", 0)
    updates = []
    result = reconstruct(COLOR_IMAGE[:16, :16], solver=solver, max_iter=25, callback=updates.append)
    assert result.iterations <= 25
    assert [(update.iteration, update.objective, update.products) for update in updates] == [
        (iteration, record.objective, record.products)
        for iteration, record in enumerate(result.history, start=1)
    ]


@pytest.mark.parametrize("solver", LASSO_SOLVERS)
def test_solve_and_recover_take_same_iterations(solver):
    measurements = measure(GRAY_IMAGE, operator="uniform", wavelet="haar")
    (op,) = measurements.operators
    basis = measurements.spec.build_basis()
    A = np.array([basis.forward(op.adjoint(row)).ravel() for row in np.eye(op.count)])
    options = {"weight": 0.05, "max_iter": 6, "continuation": False, "working_sets": False}
    vector_history = solve(A, measurements.values, solver, **options).history
    image_history = recover(measurements, solver, **options).history
    expected = [record.objective for record in vector_history]
    assert len(expected) == 6
    assert [record.objective for record in image_history] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("solver", LASSO_SOLVERS)
def test_working_sets_count_inner_iterations_and_fractional_matvecs(solver):
    A, _, y = LARGE_PROBLEM
    column_count = A.shape[1]
    steps = []
    working_set_sizes = []

    class RecordingSolver(SOLVERS[solver].load()):
        def generate_iterates(self, problem, weight, initial):
            for iterate in super().generate_iterates(problem, weight, initial):
                working_set_sizes.append(iterate.x.size)
                yield iterate

    result = solve(A, y, RecordingSolver, weight=2, callback=steps.append)
    assert result.iterations == len(working_set_sizes)
    assert max(working_set_sizes) < column_count / 2

    full = solve(A, y, solver, weight=2, working_sets=False)
    matrix_free = solve(aslinearoperator(A), y, solver, weight=2)
    # admm solves its ridge problem exactly for an array, but inexactly for an operator.
    tolerance = 0.1 if solver == "admm" else 0
    assert full.iterations == pytest.approx(matrix_free.iterations, rel=tolerance)
    assert result.history[-1].products < full.history[-1].products / 2

    expected_objectives = [compute_lasso_objective(A, y, step.x, 2) for step in steps]
    assert [record.objective for record in result.history] == pytest.approx(expected_objectives)
    # Every iteration needs at least A and Aᵀ on the columns of its nonzeros.
    matvec_counts = np.diff([0, *(step.products for step in steps)])
    nonzero_counts = np.count_nonzero([step.x for step in steps], axis=1)
    assert (matvec_counts >= 2 * nonzero_counts / column_count - 1e-9).all()


@pytest.mark.parametrize("solver", VECTOR_SOLVERS)
def test_vector_matvec_count_matches_operator_calls(solver):
    A, _, y = LARGE_PROBLEM
    matvec = Mock(side_effect=A.__matmul__)
    rmatvec = Mock(side_effect=A.T.__matmul__)
    uncounted_calls = []

    def record_difference(step):
        uncounted_calls.append(matvec.call_count + rmatvec.call_count - step.products)

    op = LinearOperator(A.shape, matvec, rmatvec, dtype=float)
    solve(op, y, solver, max_iter=3, callback=record_difference)
    assert uncounted_calls == [6] * 3  # The operator is validated before the solver starts.


def test_image_solver_counts_operator_calls_and_has_no_objective():
    calls = []
    uncounted_calls = set()

    class RecordingOperator(Uniform):
        def forward(self, x):
            calls.append("forward")
            return super().forward(x)

        def adjoint(self, y):
            calls.append("adjoint")
            return super().adjoint(y)

    def record_difference(progress):
        uncounted_calls.add(len(calls) - progress.products)

    op = RecordingOperator(GRAY_IMAGE.shape, 400, 0)
    measurements = Measurements.from_operator(op, op.forward(GRAY_IMAGE), op.shape, noise=0)
    result = recover(measurements, "tv", callback=record_difference)
    assert len(uncounted_calls) == 1
    assert result.history[5].products - result.history[4].products == 2
    assert {record.objective for record in result.history} == {None}


def test_color_image_sums_objectives_and_counts_matvecs_across_channels():
    image = COLOR_IMAGE - 0.5  # A signed image is not clipped.
    options = {"weight": 0.02, "max_iter": 5, "continuation": False}
    result = reconstruct(image, solver="fista", color="rgb", wavelet="haar", **options)
    measurements = result.measurements
    basis = measurements.spec.build_basis()
    l1_norm = sum(np.abs(basis.forward(result.image[..., k].copy())).sum() for k in range(3))
    residual = measurements.apply_operators(result.image) - measurements.values
    expected = np.sum(residual**2) / 2 + 0.02 * l1_norm
    assert result.history[-1].objective == pytest.approx(expected, rel=1e-4)
    assert [record.products for record in result.history] == [3, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("solver", "compute_objective"),
    [
        ("bp", lambda x, residual: np.abs(x).sum()),
        ("omp", lambda x, residual: np.linalg.norm(residual)),
        ("iht", lambda x, residual: np.linalg.norm(residual)),
        ("mbcs", lambda x, residual: None),
    ],
)
def test_non_lasso_solver_reports_its_objective(solver, compute_objective):
    A, _, y = SMALL_PROBLEM
    steps = []
    solve(A, y, solver, noise=0.05, callback=steps.append)
    expected = [compute_objective(step.x, A @ step.x - y) for step in steps]
    assert [step.objective for step in steps] == pytest.approx(expected)


def test_factorization_counts_matvecs_of_gram_matrix():
    A, _, y = SMALL_PROBLEM
    first, second = solve(A, y, "mbcs", max_iter=2).history
    assert second.products - first.products == len(A) + 1


def test_record_unpacks_as_pair_and_survives_pickle_and_deepcopy():
    A, _, y = SMALL_PROBLEM
    history = solve(A, y, "fista", weight=0.1).history
    assert np.array(history).shape == (len(history), 2)
    for restored in (pickle.loads(pickle.dumps(history)), copy.deepcopy(history)):
        assert restored == history
        assert vars(restored[-1]) == vars(history[-1])
