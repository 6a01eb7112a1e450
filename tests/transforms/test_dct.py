"""The tiled DCT, against SciPy."""

import numpy as np
import pytest
import scipy.fft

from cs_image.transforms.dct import TiledDct
from support.operators import KERNEL_SHAPES, generate_plane


@pytest.mark.parametrize("shape", [*KERNEL_SHAPES, (64, 96), (125, 343), (257, 30)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_single_tile_matches_scipy(shape, dtype, tolerance):
    plane = generate_plane(shape, dtype) - dtype(0.5)
    dct = TiledDct([0, shape[0]], [0, shape[1]], labels=np.zeros(shape, np.uint8))
    spectrum = dct.forward(plane)
    expected = scipy.fft.dctn(plane.astype(float), norm="ortho")
    np.testing.assert_allclose(spectrum.reshape(shape), expected, atol=tolerance)
    np.testing.assert_allclose(dct.inverse(spectrum), plane, atol=tolerance)
