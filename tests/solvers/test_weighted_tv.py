"""`tv` with a weight minimises its documented objective."""

import numpy as np
import pytest

from cs_image import InputError, Measurements, measure, reconstruct, recover, sample

SHAPE = 14, 17
# With negative values, the result is not clipped.
IMAGE = sample("camera")[100:240:10, 170:340:10] - 0.5
RNG = np.random.default_rng(0)
MATRICES = {
    "gaussian": RNG.standard_normal((90, IMAGE.size)) / 15,
    "masks": RNG.integers(0, 2, (90, IMAGE.size)) / 8,
    "tall": RNG.standard_normal((300, IMAGE.size)) / 15,
}


def build_gradient_matrix(height, width):
    """Return the forward differences down and to the right, with zeros at the far edges."""
    down, right = (np.eye(n, k=1) - np.diag(np.arange(n) < n - 1) for n in (height, width))
    return np.vstack([np.kron(down, np.eye(width)), np.kron(np.eye(height), right)])


D = build_gradient_matrix(*SHAPE)


def compute_tv(x):
    return np.hypot(*(D @ x.ravel()).reshape(2, -1)).sum()


def compute_objective(A, y, x, weight):
    return np.sum((A @ x.ravel() - y) ** 2) / 2 + weight * compute_tv(x)


def solve_split_bregman(A, y, weight):
    """Minimise the objective independently, with dense matrices in float64."""
    penalty = 20 * weight
    inverse = np.linalg.inv(A.T @ A + penalty * D.T @ D)
    data_term = inverse @ (y @ A)
    gradient_term = penalty * inverse @ D.T
    d = b = np.zeros(len(D))
    for _ in range(1200):
        x = data_term + gradient_term @ (d - b)
        v = (D @ x + b).reshape(2, -1)
        d = (v * np.maximum(1 - weight / penalty / (np.hypot(*v) + 1e-300), 0)).ravel()
        b = v.ravel() - d
    return x.reshape(SHAPE)


def recover_tv(A, y, **options):
    return recover(Measurements.from_operator(A, y, SHAPE, noise=0), "tv", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("matrix_name", "weight"),
    [("gaussian", 1e-4), ("gaussian", 0.01), ("gaussian", 0.2), ("masks", 0.01), ("tall", 0.01)],
)
def test_solution_matches_split_bregman(matrix_name, weight):
    A = MATRICES[matrix_name]
    y = A @ IMAGE.ravel() + np.random.default_rng(1).normal(0, 0.01, len(A))
    expected = solve_split_bregman(A, y, weight)
    min_objective = compute_objective(A, y, expected, weight)
    for tol, max_relative_error in ((None, 1e-3), (1e-5, 3e-5)):
        result = recover_tv(A, y, weight=weight, tol=tol)
        objective = compute_objective(A, y, result.image, weight)
        assert result.status == "converged"
        assert objective == pytest.approx(min_objective, rel=max_relative_error)
        assert result.history[-1].objective == pytest.approx(objective, rel=1e-4)
    assert np.abs(result.image - expected).max() < 3e-3


@pytest.mark.parametrize(("gain", "unit"), [(1e3, 1), (1e-6, 255), (1, 1e-12), (1e5, 1e12)])
def test_weight_is_in_units_of_objective(gain, unit):
    A = MATRICES["gaussian"]
    y = A @ IMAGE.ravel()
    unscaled = recover_tv(A, y, weight=0.01)
    scaled = recover_tv(gain * A, gain * unit * y, weight=0.01 * gain**2 * unit)
    assert np.allclose(scaled.image / unit, unscaled.image, atol=2e-3)
    ratio = scaled.history[-1].objective / unscaled.history[-1].objective
    assert ratio / (gain * unit) ** 2 == pytest.approx(1, rel=1e-3)


def test_objective_sums_tv_over_color_planes():
    image = sample("chelsea")[100:128:2, 150:184:2] - 0.5
    result = reconstruct(image, 0.4, "tv", color="rgb", weight=0.01)
    residual = result.measurements.apply_operators(result.image) - result.measurements.values
    total_variation = sum(compute_tv(result.image[..., k]) for k in range(3))
    expected = np.sum(residual**2) / 2 + 0.01 * total_variation
    assert result.history[-1].objective == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("value", [0, 0.6])
@pytest.mark.parametrize("shape", [(1, 1), (1, 17), (20, 20)])
def test_constant_image_is_recovered(value, shape):
    result = reconstruct(np.full(shape, value), 0.5, "tv", weight=0.01)
    assert result.status == "converged"
    assert np.allclose(result.image, value, atol=1e-4)


def test_iteration_limit_is_reported_and_x0_is_used():
    measurements = measure(IMAGE, 0.3, operator="uniform")
    converged = recover(measurements, "tv", weight=1e-3)
    cold = recover(measurements, "tv", weight=1e-3, max_iter=3)
    warm = recover(measurements, "tv", weight=1e-3, max_iter=3, x0=converged.image)
    assert cold.status == "iteration limit"
    assert warm.history[-1].objective < cold.history[-1].objective


def test_result_has_estimate_and_error_map():
    result = reconstruct(sample("camera")[::4, ::4], solver="tv", weight=1e-3, tol=0.01)
    assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1.5)
    assert result.error_map().shape == (128, 128)


def test_command_matches_function(csimage):
    np.save("image.npy", IMAGE)
    arguments = "reconstruct", "image.npy", "--json", "--solver", "tv", "--set"
    (record,) = csimage(*arguments, "weight=0.02").records
    assert record["psnr_db"] == pytest.approx(reconstruct(IMAGE, solver="tv", weight=0.02).psnr_db)
    csimage(*arguments, "weight=0").assert_input_error("weight is 0", "above 0")


def test_schedule_options_are_rejected_with_weight():
    with pytest.raises(InputError, match="tv with a weight has no option 'effort'"):
        reconstruct(IMAGE, solver="tv", weight=0.01, effort="fast")
    assert reconstruct(IMAGE, solver="tv", weight=None, effort="fast").history[-1].objective is None
