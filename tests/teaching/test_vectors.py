"""Sparse test problems, solver experiments and proximal operators."""

import numpy as np
import pytest
from scipy.stats import kstest

from cs_image import InputError, solve, teaching
from support.sparse import compute_lasso_objective


@pytest.mark.parametrize(("weight", "delta"), [(0.05, 0.05), (1, 1), (2, 0.3), (20, 20)])
def test_proximal_operators_match_grid_search(weight, delta):
    v = np.linspace(-4, 4, 81)[:, None]
    grid = np.linspace(-4, 4, 8001)
    for x, compute_penalty in (
        (teaching.meridian_shrink(v, weight, delta), lambda x: np.log1p(np.abs(x) / delta)),
        (teaching.soft_threshold(v, weight), np.abs),
    ):
        grid_objectives = (grid - v) ** 2 / 2 + weight * compute_penalty(grid)
        objective = (x - v) ** 2 / 2 + weight * compute_penalty(x)
        assert (objective <= grid_objectives.min(axis=1, keepdims=True) + 1e-12).all()


def test_iterates_and_race_match_solver():
    A, _, y = teaching.spikes(40, 3, 100)
    iterates = teaching.iterates(A, y, "ista", weight=5, continuation=False)
    assert np.allclose(iterates[-1], solve(A, y, "ista", weight=5, continuation=False).x)
    objectives = np.array([compute_lasso_objective(A, y, x, 5) for x in iterates])
    gaps = [gap for _, gap in teaching.race(A, y, ["ista"], 5)["ista"]]
    assert gaps[:20] == pytest.approx(objectives[:20] / objectives[-1] - 1, rel=0.01)
    assert abs(gaps[-1]) < 1e-6


def test_heights_option_changes_only_magnitudes():
    equal = teaching.spikes(5, 900, heights="equal")
    gaussian = teaching.spikes(5, 900, heights="gaussian")
    assert np.array_equal(equal.A, gaussian.A)
    assert np.array_equal(np.sign(equal.x), np.sign(gaussian.x))
    assert kstest(gaussian.x[equal.x != 0] / equal.x.max(), "norm").pvalue > 0.01


def test_transition_finds_largest_recoverable_sparsity():
    def solve_three_sparse(A, y):
        return solve(A @ np.eye(A.shape[1]), y, "omp", sparsity=3).x

    densities = teaching.transition(solve_three_sparse, n=200, trials=2)
    assert [densities[0.7] * 140, densities[0.9] * 180] == pytest.approx([3, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: teaching.spikes(10, 11, 10), "k is 11"),
        (lambda: teaching.spikes(10, 2, heights="normal"), "heights 'normal'"),
        (lambda: teaching.transition("omp", trials=0), "trials is 0"),
        (lambda: teaching.race(np.eye(2), np.ones(2), ["ista"], 1, rho=1), "option 'rho'"),
    ],
)
def test_invalid_argument_error_names_parameter(call, message):
    with pytest.raises(InputError, match=message):
        call()
