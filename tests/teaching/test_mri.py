"""The inputs of a simulated MRI scan."""

import numpy as np
import pytest

from cs_image import InputError, teaching


@pytest.mark.parametrize("count", [1, 9, 40, 64])
def test_random_lines_have_requested_count_and_include_center(count):
    lines = teaching.random_lines(64, count)
    assert lines.sum() == count
    assert lines[32 - count // 8 : 33 + count // 8].all()


def test_random_lines_rejects_count_above_size():
    with pytest.raises(InputError, match="count is 17"):
        teaching.random_lines(16, 17)


def test_coil_maps_have_unit_root_sum_of_squares():
    assert np.allclose(np.linalg.norm(teaching.coil_maps(9, 3), axis=0), 1)
