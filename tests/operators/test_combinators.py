"""Operators that are built from other operators."""

import numpy as np
import pytest

from cs_image import Patterns, operator
from cs_image.operators.combinators import BlockDiagonal, OffsetInvariant, RowSubset
from support.operators import assert_valid_operator

MASKS = np.random.default_rng(0).integers(0, 2, (20, 6, 8))


@pytest.fixture
def multilevel():
    return operator("multilevel", (29, 31), 0.3, seed=5)


def test_offset_invariant_patterns_pass_dot_test():
    assert_valid_operator(OffsetInvariant(Patterns(MASKS), np.ones(20)))


def test_offset_invariant_orthonormal_operator_passes_dot_test(multilevel):
    assert_valid_operator(OffsetInvariant(multilevel, -np.arange(multilevel.count)))


def test_row_subset_passes_dot_test(multilevel):
    assert_valid_operator(RowSubset(multilevel, np.arange(multilevel.count) % 3 > 0))


def test_block_diagonal_passes_dot_test(multilevel):
    other = operator("multilevel", multilevel.shape, 0.3, seed=6)
    assert_valid_operator(BlockDiagonal([multilevel, other]))
