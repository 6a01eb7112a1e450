"""Shared inputs and assertions for the tests of operators, transforms and denoisers."""

import pickle

import numpy as np
import pytest

from cs_image.operators.normalized import Normalized
from cs_image.operators.projection import Projection

OPERATOR_SHAPES = [(1, 1), (1, 17), (8, 8), (29, 31), (32, 16), (30, 44)]
KERNEL_SHAPES = [(1, 1), (1, 17), (17, 1), (2, 3), (8, 8), (29, 31), (100, 37)]


def generate_plane(shape, dtype=np.float32):
    """Return seeded uniform noise in [0, 1)."""
    return np.random.default_rng(0).random(shape).astype(dtype)


def pickle_round_trip(value):
    return pickle.loads(pickle.dumps(value))


def assert_valid_operator(op, dtype=np.float32):
    """Check the adjoint, the dtypes, the projection and the declared properties of `op`."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal(op.shape, dtype)
    y = rng.standard_normal(op.count, dtype)
    original_x, original_y = x.copy(), y.copy()

    measurements = op.forward(x)
    back_projection = op.adjoint(y)

    assert measurements.dtype == dtype
    assert back_projection.dtype == dtype
    assert back_projection.shape == op.shape
    gain = Normalized(op).gain
    tolerance = 1e-5 * float(np.linalg.norm(x) * np.linalg.norm(y)) * gain
    assert np.vdot(measurements, y) == pytest.approx(np.vdot(x, back_projection), abs=tolerance)
    np.testing.assert_array_equal(x, original_x)
    np.testing.assert_array_equal(y, original_y)
    projected = Projection(op)(measurements).x
    np.testing.assert_allclose(op.forward(projected), measurements, atol=0.05 * gain)
    if op.orthonormal:
        np.testing.assert_allclose(op.forward(back_projection), y, atol=1e-4)
    assert sum(subband.count for subband in op.bands) == (op.count if op.random else 0)
