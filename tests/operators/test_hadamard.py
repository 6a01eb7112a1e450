"""Walsh patterns and their orders."""

import numpy as np
import pytest
import scipy.linalg

from cs_image import InputError, operator
from cs_image.operators.hadamard import Hadamard


def build_patterns(order):
    return Hadamard((8, 4), 32, 0, order).build_patterns(0, 32)


def count_sign_changes(signs):
    return (np.diff(signs) != 0).sum(axis=-1)


def compute_sequencies(order):
    """Return the vertical and the horizontal sequency of each pattern."""
    patterns = build_patterns(order)
    return count_sign_changes(patterns[:, :, 0]), count_sign_changes(patterns[:, 0, :])


def test_natural_order_is_sylvester_matrix():
    patterns = build_patterns("natural")
    np.testing.assert_array_equal(patterns.reshape(32, 32), scipy.linalg.hadamard(32))


def test_sequency_order_sorts_flattened_patterns_by_sign_changes():
    patterns = build_patterns("sequency")
    assert count_sign_changes(patterns.reshape(32, 32)).tolist() == list(range(32))


def test_index_list_selects_natural_patterns():
    np.testing.assert_array_equal(
        build_patterns(range(31, -1, -1)), build_patterns("natural")[::-1]
    )


def test_sequency_2d_order_is_row_major():
    u, v = compute_sequencies("sequency-2d")
    assert (4 * u + v).tolist() == list(range(32))


def test_cake_cutting_order_sorts_by_region_count():
    u, v = compute_sequencies("cake-cutting")
    assert (np.diff((u + 1) * (v + 1)) >= 0).all()


def test_zig_zag_order_follows_antidiagonals():
    u, v = compute_sequencies("zig-zag")
    assert u[:6].tolist() == [0, 1, 0, 2, 1, 0]
    assert v[:6].tolist() == [0, 0, 1, 0, 1, 2]


@pytest.mark.parametrize("shape", [(8, 4), (13, 6), (1, 7), (33, 47)])
def test_forward_equals_inner_products_with_patterns(shape):
    op = operator("hadamard", shape, 0.3, seed=5)
    plane = np.random.default_rng(0).random(shape)
    patterns = op.build_patterns(0, op.count)
    assert set(np.unique(patterns)) == {-1, 1}
    inner_products = (patterns * plane).sum(axis=(1, 2))
    np.testing.assert_allclose(inner_products, op.forward(plane) * plane.size**0.5)


@pytest.mark.parametrize("shape", [(13, 6), (1, 7), (33, 47)])
def test_preconditioner_inverts_gram_matrix_of_all_patterns(shape):
    op = operator("hadamard", shape, 1.0)
    expected = np.random.default_rng(0).standard_normal(op.count)
    solution = op.preconditioner(None)(op.forward(op.adjoint(expected)), 0)
    np.testing.assert_allclose(solution, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("order", "message"),
    [([0, 1], "lists 2"), ([0, 1, 16], "16"), ([0, 1, 1], "twice"), ([0, 1, 2.5], "2.5")],
)
def test_invalid_index_list_is_rejected(order, message):
    with pytest.raises(InputError, match=message):
        Hadamard((4, 4), 3, 0, order)
