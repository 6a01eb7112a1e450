"""The network's definition, run by a reference NumPy back end."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from cs_image.errors import InputError
from cs_image.unrolled.conditioning import (
    CONDITION_SIZE,
    OPERATOR_FAMILIES,
    compute_step_size,
    encode_condition,
)
from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.network import BOX_SIZE, Backend, run_network

CONFIG = NetworkConfig(2, 4, 8, 1, 1, 1)


def convolve(x, weight):
    kernel_size = weight.shape[1]
    padding = (kernel_size // 2,) * 2
    padded = np.pad(x, ((0, 0), padding, padding, (0, 0)))
    windows = sliding_window_view(padded, (kernel_size, kernel_size), (1, 2))
    return np.tensordot(windows, weight, ((4, 5, 3), (1, 2, 3)))


def compute_local_mean(x):
    sums, counts = (
        uniform_filter(array, BOX_SIZE, mode="constant", axes=(2, 3))
        for array in (x, np.ones_like(x))
    )
    return sums / counts


NUMPY_BACKEND = Backend(np, convolve, lambda x: np.maximum(x, 0), np.astype, compute_local_mean)


def build_inputs(height=12, width=20):
    """Return random weights, x0, condition and sigma."""
    rng = np.random.default_rng(0)
    shapes = CONFIG.get_weight_shapes()
    weights = {name: 0.2 * rng.standard_normal(shape) for name, shape in shapes.items()}
    x0 = rng.random((2, 3, height, width))
    return weights, x0, rng.random((2, CONDITION_SIZE)), np.array([0, 0.1])


def run_inpainting(backend, weights, x0, condition, sigma):
    """Run the network with an operator that measures every other column of `x0`."""
    mask = backend.xp.arange(x0.shape[-1]) % 2

    def enforce_data(x):
        correction = mask * (x0 - x)
        return x + correction, correction

    return run_network(backend, CONFIG, weights, x0, enforce_data, condition, sigma)


def test_network_is_equivariant_to_scale_and_offset():
    weights, x0, condition, sigma = build_inputs()
    x = run_inpainting(NUMPY_BACKEND, weights, x0, condition, sigma)
    scaled = run_inpainting(NUMPY_BACKEND, weights, 255 * x0 + 7, condition, 255 * sigma)
    assert np.abs(x - x0).max() > 0.01
    np.testing.assert_allclose(scaled, 255 * x + 7, atol=1e-8)


@pytest.mark.parametrize("width", [20, 260])
def test_numpy_and_torch_back_ends_agree(width):
    torch = pytest.importorskip("torch")
    from cs_image.torch.network import TORCH_BACKEND

    weights, *arrays = build_inputs(width=width)
    expected = run_inpainting(NUMPY_BACKEND, weights, *arrays)
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    actual = run_inpainting(TORCH_BACKEND, tensors, *map(torch.from_numpy, arrays))
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-10)


def test_network_rejects_size_that_is_not_a_multiple_of_four():
    with pytest.raises(InputError, match="multiples of 4"):
        run_inpainting(NUMPY_BACKEND, *build_inputs(height=10))


def test_condition_interpolates_ratios_and_ignores_chroma_of_grayscale():
    ratios = np.full((2, 3), 2**-1.5, np.float32)
    flags = np.array([False, True])
    condition = encode_condition(np, np.array([0, 3]), ratios, flags, flags)
    assert condition.shape == (2, CONDITION_SIZE)
    assert condition.dtype == np.float32
    families, knots, _ = np.split(condition, [len(OPERATOR_FAMILIES), -2], axis=1)
    assert families.argmax(1).tolist() == [0, 3]
    knots = knots.reshape(2, 3, -1)
    np.testing.assert_allclose(knots[1, :, 6:8], 0.5, atol=1e-6)
    np.testing.assert_allclose(knots.sum(2), [[1, 0, 0], [1, 1, 1]], atol=1e-6)


def test_step_size_is_the_fraction_of_the_residual_above_the_noise():
    step_sizes = compute_step_size(np, np.array([0.0, 4, 4, 4]), np.array([0.0, 0, 1, 8]))
    np.testing.assert_allclose(step_sizes, [1, 1, 0.75, 0])
