"""The input types and the validation of `solve`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from cs_image import InputError, solve
from cs_image.operators.dense import Matrix
from cs_image.operators.uniform import Uniform
from support.sparse import create_problem


@pytest.mark.parametrize("convert", [np.ndarray.tolist, sparse.csr_array, aslinearoperator, Matrix])
def test_result_is_independent_of_matrix_type(convert):
    A, _, y = create_problem(noise=0.1)
    assert np.allclose(solve(convert(A), y[:, None], weight=0.2).x, solve(A, y, weight=0.2).x)


def test_image_operator_gives_its_shape_and_measurement_dtype():
    op = Uniform((9, 11), 50, 0)
    expected = np.zeros((9, 11), np.float32)
    expected[2, 3] = 1
    expected[7, 1] = -2
    actual = solve(op, op.forward(expected), "omp", tol=1e-5).x
    assert actual.dtype == np.float32
    assert np.allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A": np.ones(3)}, "A has shape"),
        ({"A": [[1, 2], [3]]}, "different lengths"),
        ({"y": np.ones(3) * 1j, "dtype": float}, "dtype=complex"),
        ({"x0": np.ones(2)}, "3 columns"),
        ({"A": np.diag([1, np.nan, 1])}, "A holds NaN"),
        ({"A": sparse.diags([1, np.inf, 1])}, "A holds NaN"),
        ({"A": LinearOperator((3, 3), lambda x: x)}, "no adjoint"),
        ({"y": np.ones(4)}, "3 rows"),
        ({"y": [1, np.nan, 1]}, r"y\[1\] is NaN"),
        ({"y": ["a", "b", "c"]}, "give real or complex"),
        ({"solver": "fist"}, "did you mean fista"),
        ({"solver": "lowrank"}, "only on images"),
        ({"noise": -1}, "noise is -1"),
        ({"p": 3}, "at most 2"),
        ({"sparsity": 2}, "no option 'sparsity'"),
        ({"solver": "omp", "sparsity": 4}, "at most 3"),
        ({"solver": "fista", "weight": -1}, "weight is -1"),
    ],
)
def test_invalid_argument_error_names_cause(arguments, message):
    valid_arguments = {"A": np.eye(3), "y": np.ones(3)}
    with pytest.raises(InputError, match=message):
        solve(**(valid_arguments | arguments))
