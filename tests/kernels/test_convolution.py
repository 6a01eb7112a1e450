"""The refiner's convolution kernel."""

import numpy as np
import pytest
from scipy.signal import correlate

from cs_image.kernels.convolution import FILTER_GROUP_SIZE, convolve

FILTER_COUNT = 64


@pytest.mark.parametrize("shape", [(1, 1, 16), (2, 5, 32), (7, 12, 64)])
@pytest.mark.parametrize("kernel_size", [1, 3])
def test_convolve_matches_scipy_correlate(shape, kernel_size):
    height, width, channel_count = shape
    rng = np.random.default_rng(0)
    features = rng.standard_normal(shape, np.float32)
    filter_shape = (kernel_size, kernel_size, channel_count)
    filters = rng.standard_normal((FILTER_COUNT, *filter_shape), np.float32)
    groups = filters.reshape(-1, FILTER_GROUP_SIZE, kernel_size, kernel_size * channel_count)

    out = np.empty((height, width, FILTER_COUNT), np.float32)
    convolve(features, groups.transpose(0, 2, 3, 1).copy(), out)

    radius = kernel_size // 2
    padded = np.pad(features, [(radius, radius), (radius, radius), (0, 0)])
    expected = np.dstack([correlate(padded, weights, "valid") for weights in filters])
    np.testing.assert_allclose(out, expected, atol=1e-3)
