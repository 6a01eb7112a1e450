"""The normal quantile kernel, against SciPy."""

import numpy as np
from scipy.special import ndtri

from cs_image import randomness


def test_normal_samples_match_file_format_quantiles():
    uniforms = ((randomness.words(7, 3, 300_000) >> np.uint64(12)) + 0.5) / 2.0**52
    np.testing.assert_allclose(randomness.normal(7, 3, 300_000), ndtri(uniforms), atol=1e-12)
