"""Operators with explicit entries."""

import numpy as np
import pytest

from cs_image import Patterns
from support.operators import assert_valid_operator


@pytest.mark.parametrize("shape", [None, (18, 16)])
def test_patterns_pass_dot_test(shape):
    masks = np.random.default_rng(0).integers(0, 2, (20, 6, 8))
    assert_valid_operator(Patterns(masks, shape))
