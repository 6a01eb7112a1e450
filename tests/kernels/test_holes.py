"""The kernels of inpainting."""

import numpy as np
import pytest
from scipy.ndimage import laplace

from cs_image.kernels.holes import compute_bending_gradient


@pytest.mark.parametrize("shape", [(1, 5), (2, 1), (9, 14)])
def test_bending_gradient_matches_scipy_at_the_listed_pixels(shape):
    plane = np.random.default_rng(0).random(shape, np.float32)
    indices = np.flatnonzero(plane > 0.3)
    gradient = np.empty(indices.size, np.float32)
    compute_bending_gradient(plane, indices, 0.5, gradient)
    expected = laplace(laplace(plane) - 0.5 * plane).take(indices)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)
