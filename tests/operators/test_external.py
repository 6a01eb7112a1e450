"""The exchange of operators with SciPy and other libraries."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr

import cs_image
from cs_image import InputError, Measurements, dot_test, solve
from cs_image.catalog import SEEDED
from support.external import (
    COMPLEX_IMAGE,
    COMPLEX_MATRIX,
    GAUSSIAN_MATRIX,
    IMAGE_32,
    create_measurements,
)


@pytest.mark.parametrize("name", SEEDED)
def test_builtin_operator_works_as_scipy_linear_operator(name):
    op = cs_image.operator(name, IMAGE_32.shape, ratio=0.3, seed=4)
    A = aslinearoperator(op.linear())
    y = cs_image.measure(IMAGE_32, 0.3, operator=name, seed=4).values
    assert dot_test(op)
    assert dot_test(A)
    assert A.shape == (327 if name == "block" else 307, 1024)
    np.testing.assert_allclose(A @ IMAGE_32.ravel(), y, atol=1e-5)
    np.testing.assert_allclose(A @ lsqr(A, y)[0], y, atol=1e-4)
    column = COMPLEX_IMAGE.reshape(-1, 1)
    dense = A @ np.eye(1024, dtype=int)
    np.testing.assert_allclose(A @ column, dense @ column, atol=1e-9)


@pytest.mark.parametrize(
    "adjoint",
    [
        pytest.param(2 * COMPLEX_MATRIX.conj().T, id="scaled"),
        pytest.param(COMPLEX_MATRIX.T, id="not conjugated"),
        pytest.param(np.linalg.pinv(COMPLEX_MATRIX), id="pseudoinverse"),
        pytest.param(np.roll(COMPLEX_MATRIX.conj().T, 1, 0), id="shifted"),
    ],
)
def test_wrong_adjoint_is_rejected(adjoint):
    A = LinearOperator(
        COMPLEX_MATRIX.shape, COMPLEX_MATRIX.__matmul__, adjoint.__matmul__, dtype=complex
    )
    for entry_point in (dot_test, create_measurements, lambda A: solve(A, np.ones(400))):
        with pytest.raises(InputError, match=r"^A's adjoint does not match[^\n]*$"):
            entry_point(A)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"shape": None}, r"shape=\(H, W\)"),
        ({"shape": (30, 30)}, "1,024 columns"),
        ({"shape": (32.0, 32.0)}, "integer"),
        ({"values": np.ones(5)}, "takes 400"),
        ({"values": np.full(400, np.nan)}, r"y\[0\] is NaN"),
        ({"values": np.full(400, 1j)}, "dtype=np.complex64"),
        ({"operator": lambda x: x}, "LinearOperator made of"),
        ({"values": np.ma.masked_less(np.arange(400), 5)}, "masked"),
        ({"operator": GAUSSIAN_MATRIX * np.inf}, "NaN or infinite"),
        ({"operator": GAUSSIAN_MATRIX * 0}, "zero"),
        ({"noise": -1}, "noise"),
        ({"dtype": int}, "dtype"),
    ],
)
def test_from_operator_rejects_invalid_input_with_its_cause(overrides, message):
    arguments = {"operator": GAUSSIAN_MATRIX, "values": np.ones(400), "shape": (32, 32)}
    with pytest.raises(InputError, match=message):
        Measurements.from_operator(**arguments | overrides)
