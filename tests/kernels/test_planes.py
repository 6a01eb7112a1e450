"""The stencil kernels, against their formulas."""

import numpy as np
from scipy.ndimage import uniform_filter

from cs_image.kernels.planes import shrink_meridian
from support.operators import generate_plane


def test_meridian_shrinkage_matches_formula():
    coefficients = generate_plane((20, 37)) - 0.5
    guide = generate_plane((20, 37))[::-1] - 0.5
    a = np.sqrt(uniform_filter(guide**2, 3) + 0.01)
    variance = (2 * uniform_filter(np.abs(guide), 3) + a) * a
    expected = coefficients * variance / (variance + 0.3)

    shrink_meridian(
        coefficients,
        guide,
        variance_floor=0.01,
        delta_scale=2.0,
        weight=0.3,
        start_row=0,
        out=coefficients,
    )

    np.testing.assert_allclose(coefficients[:, 1:-1], expected[:, 1:-1], atol=1e-6)
