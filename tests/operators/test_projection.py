"""The damped least-squares projection."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from cs_image.operators.dense import Matrix
from cs_image.operators.matrix import as_operator
from cs_image.operators.projection import Projection


@pytest.mark.parametrize("damping", [0, 0.3])
@pytest.mark.parametrize("create_operator", [Matrix, lambda A: as_operator(aslinearoperator(A))])
@pytest.mark.parametrize("row_count", [20, 200])
def test_projection_solves_damped_least_squares_on_masked_rows(row_count, create_operator, damping):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((row_count, 50)) / 7
    b = rng.standard_normal(row_count)
    A[1] = A[2]
    row_mask = np.arange(row_count) % 5 > 0
    augmented = np.vstack([A[row_mask], damping**0.5 * np.eye(50)])
    expected = np.linalg.lstsq(augmented, np.append(b[row_mask], np.zeros(50)))[0]

    projection = Projection(create_operator(A), row_mask)
    correction = projection(b, damping, tolerance=1e-6)
    np.testing.assert_allclose(correction.x, expected, atol=2e-3)
    np.testing.assert_allclose(correction.predicted, A @ correction.x * row_mask, atol=1e-5)
    restarted = projection(b, damping, warm_start=correction, max_iter=1)
    np.testing.assert_allclose(restarted.x, expected, atol=2e-3)
