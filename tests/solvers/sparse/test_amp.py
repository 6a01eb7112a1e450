"""AMP with a soft threshold follows its state evolution, and reports its failures."""

import numpy as np
import pytest

from cs_image import solve
from cs_image.experiments.published.signals import is_exact
from cs_image.solvers.sparse.amp import compute_minimax_threshold
from support.sparse import create_problem, soft_threshold
from support.state_evolution import compute_max_deviation_db, predict_mses


@pytest.mark.slow
@pytest.mark.parametrize("noise_std", [0, 0.05])
def test_mse_follows_state_evolution(noise_std):
    rng = np.random.default_rng(0)
    m, n = 800, 2000
    x = (np.arange(n) < 160).astype(float)
    mses = []
    for _ in range(6):
        A = rng.standard_normal((m, n)) / m**0.5
        y = A @ x + noise_std * rng.standard_normal(m)
        steps = []
        solve(A, y, "amp", alpha=1.2, max_iter=12, callback=steps.append)
        mses.append([np.mean((step.x - x) ** 2) for step in steps])

    def denoise_vector(noisy, sigma):
        return soft_threshold(noisy, 1.2 * sigma)

    expected = predict_mses(
        np.tile(x, 50), denoise_vector, ratio=m / n, noise_std=noise_std, iteration_count=12
    )
    assert expected[-1] < expected[0] / 10
    assert compute_max_deviation_db(np.mean(mses, axis=0), expected) < 0.8


def test_default_threshold_reaches_phase_transition_of_basis_pursuit():
    # At m/n = 0.5, basis pursuit recovers up to k/m = 0.386.
    for k, is_recoverable in ((130, True), (190, False)):
        A, x, y = create_problem(m=400, k=k, n=800)
        result = solve(A, y, "amp")
        assert is_exact(x, result.x) == is_recoverable
        assert result.status == ("converged" if is_recoverable else "stalled")
    assert compute_minimax_threshold(0.5) == pytest.approx(0.877, abs=0.01)


def test_fixed_point_solves_a_lasso():
    A, _, y = create_problem(m=300, k=25, n=800, noise=0.1)
    x = solve(A, y, "amp", noise=0.1).x
    weight = np.median(np.abs((y - A @ x) @ A)[x != 0])
    assert np.linalg.norm(x - solve(A, y, "fista", weight=weight).x) < 1e-3 * np.linalg.norm(x)


@pytest.mark.parametrize("matrix_kind", ["nonzero mean", "correlated rows", "unequal row norms"])
def test_non_gaussian_matrix_diverges_without_damping_and_converges_with_it(matrix_kind):
    A, x, _ = create_problem(m=100, k=5, n=250)
    matrices = {
        "nonzero mean": A + 0.03,
        "correlated rows": A + np.roll(A, 1, axis=0) + np.roll(A, 2, axis=0),
        "unequal row norms": A * np.geomspace(1, 10, 100)[:, None],
    }
    A = matrices[matrix_kind]
    undamped = solve(A, A @ x, "amp", damping=False)
    assert undamped.status == "diverged"
    assert np.linalg.norm(undamped.x - x) <= np.linalg.norm(x)
    damped = solve(A, A @ x, "amp", damping=True)
    assert damped.status == "converged"
    assert is_exact(x, damped.x)


def test_vanishing_residual_at_wrong_solution_is_not_convergence():
    A, x, _ = create_problem(seed=7)
    A = np.vstack([A, A[:10]])  # Duplicate rows make the Onsager correction too small.
    result = solve(A, A @ x, "amp", tol=1e-4)
    assert np.linalg.norm(A @ (result.x - x)) < 1e-3 * np.linalg.norm(A @ x)
    assert not is_exact(x, result.x)
    assert result.status == "stalled"
