"""Results as plain data."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import cs_image
from cs_image import Measurements, reconstruct, recover, sample
from cs_image.catalog import OPERATORS

CAMERA = sample("camera")[::8, ::8]
CAT = sample("chelsea")[80:144, 150:214]


def assert_equal_results(actual, expected):
    assert type(actual) is type(expected)
    assert actual.status == expected.status
    assert actual.estimated_psnr_db == expected.estimated_psnr_db
    assert [r.products for r in actual.history] == [r.products for r in expected.history]
    assert expected.error_map() is not None
    np.testing.assert_array_equal(actual.image, expected.image)
    np.testing.assert_array_equal(actual.error_map(), expected.error_map())
    np.testing.assert_array_equal(actual.back_projection(), expected.back_projection())


def assert_pickles(result):
    assert_equal_results(pickle.loads(pickle.dumps(result)), result)


@pytest.mark.parametrize("operator", OPERATORS)
def test_result_of_every_operator_pickles(operator):
    assert_pickles(reconstruct(CAMERA[:33, :33], 0.3, "tv", operator=operator))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"color": "rgb", "effort": "fast"},
        {"solver": "fista", "debias": True},
        {"prior": lambda image, sigma: gaussian_filter(image, 0.6), "effort": "fast"},
        {"solver": lambda A, y: A.T @ y},
        {"solver": "tv", "callback": lambda progress: None},
    ],
    ids=["default", "rgb", "refit", "lambda prior", "lambda solver", "callback"],
)
def test_result_of_every_kind_of_solver_pickles(options):
    assert_pickles(reconstruct(CAT, **options))


def test_result_of_external_operator_with_lambdas_pickles():
    matrix = np.random.default_rng(0).standard_normal((400, 32 * 32))
    A = LinearOperator(matrix.shape, lambda x: matrix @ x, lambda y: y @ matrix, dtype=float)
    y = matrix @ CAMERA[::2, ::2].ravel()
    assert_pickles(recover(Measurements.from_operator(A, y, (32, 32), noise=0), "tv"))


def test_vector_result_pickles():
    A = np.random.default_rng(0).standard_normal((20, 100))
    result = cs_image.solve(A, 3 * A[:, 42], "fista")
    restored = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(restored.x, result.x)
    assert restored.history[-1].objective == result.history[-1].objective


@pytest.mark.slow
def test_result_returns_from_process_pool():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        result = pool.submit(reconstruct, CAT).result()
    expected = reconstruct(CAT)
    assert_equal_results(result, expected)
    np.testing.assert_array_equal(result.side_by_side(), expected.side_by_side())
