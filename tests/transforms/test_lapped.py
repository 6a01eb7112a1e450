"""The lapped transform, against the specification of the file format."""

import numpy as np
import pytest

from cs_image.transforms.lapped import LappedTransform
from support import reference


@pytest.mark.parametrize("shape", [(1, 1), (5, 17), (48, 64), (70, 131)])
@pytest.mark.parametrize("block_size", [16, 32, 64])
class TestLappedTransform:
    def test_forward_matches_specification(self, shape, block_size):
        plane = np.random.default_rng(0).normal(size=shape)
        expected = np.nan_to_num(reference.compute_lapped_transform(plane, block_size))
        coefficients = LappedTransform(shape, block_size).forward(plane)
        np.testing.assert_allclose(coefficients, expected, atol=1e-10)

    def test_inverse_restores_plane(self, shape, block_size):
        plane = np.random.default_rng(0).normal(size=shape)
        basis = LappedTransform(shape, block_size)
        np.testing.assert_allclose(basis.inverse(basis.forward(plane)), plane, atol=1e-10)

    def test_constant_plane_has_only_dc_coefficients(self, shape, block_size):
        basis = LappedTransform(shape, block_size)
        blocks = basis.view_as_blocks(basis.forward(np.ones(shape)))
        assert np.count_nonzero(np.abs(blocks) > 1e-9) == blocks[..., 0, 0].size
