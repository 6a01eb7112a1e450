"""The status and the residual of a recovery, and warm starts."""

import numpy as np
import pytest
from scipy import sparse

from cs_image import InputError, Measurements, measure, reconstruct, recover, sample, score, solve
from cs_image.catalog import SOLVERS

CAMERA = sample("camera")[::8, ::8]


def compute_relative_residual(result):
    (op,) = result.measurements.operators
    y = result.measurements.values
    return np.linalg.norm(y - op.forward(result.image)) / np.linalg.norm(y)


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("operator", ["multilevel", "uniform"])
def test_status_is_converged_only_if_image_is_consistent(solver, operator):
    result = reconstruct(CAMERA, 0.1, solver, operator=operator)
    assert result.misfit == pytest.approx(compute_relative_residual(result), abs=1e-6)
    assert result.status in ("converged", "stalled")
    tolerance = 0.05 if solver in ("lowrank", "mbcs", "tv") else 0.15
    y = result.measurements.values
    relative_std = np.std(y) / np.sqrt(np.mean(y**2))
    assert (result.misfit < tolerance * relative_std) == (result.status == "converged")


@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "tv"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_last_progress_is_relative_residual_of_image(solver, noise):
    result = reconstruct(CAMERA > 0.5, 0.1, solver, noise=noise)
    assert result.history[-1][1] == pytest.approx(compute_relative_residual(result), abs=1e-6)


@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "tv"])
def test_contradictory_measurements_stall(solver):
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((600, 256)), rng.standard_normal(600)
    assert recover(Measurements.from_operator(A, y, (16, 16), noise=0), solver).status == "stalled"


def test_denoiser_that_ignores_measurements_stalls():
    for noise in (0, 0.01):
        result = reconstruct(CAMERA, prior=lambda image, sigma: 0 * image + 0.5, noise=noise)
        assert result.status == "stalled"


def test_explicit_weight_converges_with_large_residual():
    result = reconstruct(CAMERA, solver="fista", weight=1)
    assert result.status == "converged"
    assert result.misfit > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["bp", "reweighted-l1"])
@pytest.mark.parametrize("noise", [1e-8, 1e-6, 1e-3])
@pytest.mark.parametrize("shape", [(60, 150), (600, 1500)])
def test_basis_pursuit_converges_within_its_residual_bound(solver, noise, shape):
    rng = np.random.default_rng(0)
    m = shape[0]
    A = sparse.random(*shape, 30 / m, "csr", random_state=1, data_rvs=rng.standard_normal)
    y = A[:, :6] @ np.arange(1, 7) + rng.normal(0, noise, m)
    result = solve(A, y, solver, noise=noise)
    assert result.status == "converged"
    assert np.linalg.norm(A @ result.x - y) < 1.00001 * noise * np.sqrt(m + 2 * np.sqrt(2 * m))


@pytest.mark.parametrize("solver", ["omp", "cosamp"])
@pytest.mark.parametrize("operator", ["hadamard", "pixels", "fourier"])
@pytest.mark.parametrize("wavelet", ["haar", "db8"])
def test_greedy_solver_is_stable_on_nearly_zero_columns(solver, operator, wavelet):
    text = sample("text")[:64, :64]
    result = reconstruct(text, 0.01, solver, operator=operator, wavelet=wavelet, keep=0.2)
    assert result.rsnr_db > -3


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "tv", "fista"])
def test_image_solver_starts_from_x0(solver):
    image = sample("chelsea")[:128, 128:256]
    measurements = measure(image)

    def compute_psnr(**options):
        return score(image, recover(measurements, solver, **options).image).psnr_db

    cold = recover(measurements, solver)
    cold_psnr = score(image, cold.image).psnr_db
    warm = recover(measurements, solver, x0=cold.image)
    assert score(image, warm.image).psnr_db > cold_psnr - 0.3
    assert compute_psnr(x0=cold.image, max_iter=1) > compute_psnr(max_iter=1) + 1
    # x0 has been fitted to the holdout rows, so these cannot estimate the error.
    assert warm.estimated_psnr_db is None
    assert compute_psnr(x0=cold.image[::-1]) > cold_psnr - 1.5
    if solver != "fista":
        assert compute_psnr(x0=255 * cold.image) == cold_psnr
    with pytest.raises(InputError, match="x0 has shape"):
        recover(measurements, solver, x0=CAMERA)
