"""The dense Gaussian operator."""

import numpy as np
import pytest

from cs_image import InputError
from cs_image.operators.gaussian import Gaussian
from support.sparse import to_matrix


@pytest.mark.parametrize("count", [1, 20, 63])
def test_rows_are_orthonormal(count):
    A = to_matrix(Gaussian((7, 9), count, 3))
    assert np.allclose(A @ A.T, np.eye(count), atol=1e-12)


def test_large_image_is_rejected_with_memory_estimate():
    with pytest.raises(InputError, match=r"65,536 x 262,144 needs 137\.4 GB.*uniform"):
        Gaussian((512, 512), 65_536, 0)
