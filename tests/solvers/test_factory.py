"""Users' functions, classes and denoisers as solvers."""

import threading
import time
from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, lsqr

from cs_image import InputError, Solver, Step, Wavelet, reconstruct, sample, solve
from cs_image.catalog import SOLVERS
from cs_image.teaching import spikes
from support.custom_solvers import Landweber, blur_image, solve_lsqr

CAMERA = sample("camera")[::8, ::8]
CAT = sample("chelsea")[::8, ::8]


class EmptySolver(Solver):
    def steps(self, problem):
        yield from ()


@pytest.mark.parametrize("solver", [solve_lsqr, Landweber, Landweber(step_size=0.9)])
def test_custom_solver_runs_on_vectors_and_images(solver):
    A = np.linalg.qr(np.random.default_rng(0).standard_normal((9, 4)))[0].T
    result = solve(A, np.arange(4), solver)
    assert result.status == "converged"
    np.testing.assert_allclose(result.x, np.arange(4) @ A, atol=1e-5)

    result = reconstruct(CAT, solver=solver)
    assert result.status == "converged"
    assert result.solver in ("solve_lsqr", "Landweber")
    np.testing.assert_allclose(result.image, result.back_projection().clip(0, 1), atol=1e-3)


def test_function_works_on_wavelet_coefficients_and_receives_noise_and_x0():
    wavelet = Wavelet("db8", CAMERA.shape)
    received = {}

    def return_constant(A, y, value=0.0, noise=None, x0=None):
        received.update(noise=noise, x0=x0)
        return wavelet.forward(np.full(CAMERA.shape, value)).ravel()

    result = reconstruct(CAMERA, solver=return_constant, value=0.25, noise=0.01, x0=CAMERA)
    np.testing.assert_allclose(result.image, 0.25, atol=1e-5)
    assert result.status == "stalled"
    assert received["noise"] == 0.01
    np.testing.assert_allclose(received["x0"], wavelet.forward(CAMERA).ravel(), atol=1e-6)


@pytest.mark.slow
def test_custom_code_is_never_called_concurrently():
    lock = threading.Lock()

    def call_exclusively(function, first, second):
        assert lock.acquire(blocking=False)
        time.sleep(0.01)  # Gives another thread the opportunity to enter.
        lock.release()
        return function(first, second)

    assert reconstruct(CAT, solver=partial(call_exclusively, solve_lsqr)).psnr_db > 20
    assert reconstruct(CAT, prior=partial(call_exclusively, blur_image)).psnr_db > 20


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (lambda A, y: y, {}, "one for each column"),
        (lambda A, y: None, {}, "NoneType"),
        (lsqr, {}, r"\[0\]"),
        (solve_lsqr, {"x0": CAMERA}, "no parameter x0"),
        (solve_lsqr, {"effort": "high"}, "no option 'effort'"),
        (EmptySolver, {}, "must yield Step"),
        (lambda A, y, weight: y, {}, "needs weight"),
        (7, {}, "solver must be a name"),
        ("mine.py:mine", {}, "unknown solver"),
    ],
)
def test_invalid_solver_is_rejected(solver, options, message):
    with pytest.raises(InputError, match=message):
        reconstruct(CAMERA, solver=solver, **options)


def test_function_that_returns_nan_has_diverged():
    assert reconstruct(CAMERA, solver=lambda A, y: np.nan * (A.T @ y)).status == "diverged"


def test_false_claim_of_convergence_is_reported_as_stalled():
    class ZeroSolver(Solver):
        def steps(self, problem):
            yield Step(np.zeros(problem.op.shape), 0.0)

    assert reconstruct(CAMERA, solver=ZeroSolver).status == "stalled"


def test_further_denoiser_parameters_are_options():
    def blur_with_width(image, sigma, width=0.6):
        return gaussian_filter(image, width)

    default = reconstruct(CAMERA, solver=blur_with_width, effort="fast")
    assert reconstruct(CAMERA, solver=blur_with_width, effort="fast", width=3).mse != default.mse


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name not in ("lowrank", "tv")])
def test_vector_solver_starts_from_x0(solver):
    A, x, y = spikes(300, 12, 2500)
    A = LinearOperator(A.shape, A.__matmul__, A.__rmatmul__, dtype=float)
    warm = solve(A, y, solver, x0=x, max_iter=2)
    cold = solve(A, y, solver, max_iter=2)
    assert np.linalg.norm(warm.x - x) < np.linalg.norm(cold.x - x) / 5
