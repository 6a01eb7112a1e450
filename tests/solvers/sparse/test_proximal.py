"""ISTA and FISTA."""

import numpy as np
import pytest

from cs_image import InputError, reconstruct, sample, solve
from cs_image.operators.uniform import Uniform
from support.sparse import compute_lasso_objective, create_problem, soft_threshold, to_matrix


def test_ista_never_increases_objective():
    A, _, y = create_problem(noise=0.1)
    steps = []
    solve(A, y, "ista", weight=0.5, continuation=False, callback=steps.append)
    objectives = [compute_lasso_objective(A, y, step.x, 0.5) for step in steps]
    assert len(objectives) > 50
    assert np.diff(objectives).max() < 1e-12


def test_fista_without_restarts_matches_published_method():
    op = Uniform((10, 15), 60, 0)
    A = to_matrix(op)
    y = A[:, :6] @ np.random.default_rng(0).standard_normal(6)
    x = np.zeros(150)
    extrapolated = np.zeros(150)
    t = 1
    for _ in range(40):
        next_x = soft_threshold(extrapolated - A.T @ (A @ extrapolated - y), 0.02)
        next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
        extrapolated = next_x + (t - 1) / next_t * (next_x - x)
        x = next_x
        t = next_t
    options = {
        "weight": 0.02,
        "max_iter": 40,
        "tol": 0,
        "continuation": False,
        "working_sets": False,
    }
    without_restarts = solve(op, y, "fista", restarts=False, **options).x
    with_restarts = solve(op, y, "fista", restarts=True, **options).x
    assert np.allclose(without_restarts.ravel(), x, atol=1e-9)
    assert not np.allclose(with_restarts.ravel(), x, atol=1e-6)


@pytest.mark.slow
def test_boolean_options_agree_between_python_and_command_line(csimage):
    image = sample("chelsea")[100:164:2, 150:214:2].mean(axis=2)
    np.save("image.npy", image)
    options = {"solver": "fista", "weight": 0.01, "tol": 1e-3}
    with_restarts = reconstruct(image, restarts=True, **options)
    without_restarts = reconstruct(image, restarts=False, **options)
    assert with_restarts.iterations < without_restarts.iterations
    command = "reconstruct image.npy --json --solver fista --set weight=0.01 --set tol=1e-3 --set"
    for text in ("false", "False"):
        (record,) = csimage(*command.split(), f"restarts={text}").records
        assert record["iterations"] == without_restarts.iterations
    result = csimage(*command.split(), "restarts=off")
    result.assert_input_error("restarts must be true or false", "'off'")
    with pytest.raises(InputError, match="true or false"):
        solve([[1.0]], [1.0], "fista", working_sets="no")
