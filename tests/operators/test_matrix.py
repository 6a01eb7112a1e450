"""Column subsets and norms of operators on flat vectors."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from cs_image.operators.dense import Matrix
from cs_image.operators.matrix import ColumnSubset, as_operator, lipschitz
from support.sparse import create_problem


def test_column_subset_matches_matrix_as_columns_are_added():
    A, x, y = create_problem()
    subset = ColumnSubset(Matrix(A))
    for first_index in range(140, 0, -10):
        subset.add_columns(np.arange(first_index, 150, 3))
        columns = A[:, subset.indices]
        values = x[subset.indices] + 1
        assert np.allclose(subset.forward(values), columns @ values)
        assert np.allclose(subset.adjoint(y), y @ columns)


@pytest.mark.parametrize("shape", [(1, 2000), (2000, 1), (5, 7), (60, 150), (150, 60)])
def test_lipschitz_constant_is_squared_spectral_norm(shape):
    A = 1e-12 * np.random.default_rng(0).standard_normal(shape)
    for op in (Matrix(A), as_operator(aslinearoperator(A))):
        assert lipschitz(op) / np.linalg.norm(A, 2) ** 2 == pytest.approx(1, rel=1e-6)
