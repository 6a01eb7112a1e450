"""The total-variation proximal operator, against scikit-image."""

import numpy as np
import pytest
from skimage.restoration import denoise_tv_chambolle

from cs_image import sample
from cs_image.denoisers.tv import TotalVariationProx


@pytest.mark.slow
def test_prox_converges_to_scikit_image_result():
    image = sample("camera")[100:129, 200:231]
    expected = denoise_tv_chambolle(image.astype(float), 0.05, eps=0, max_num_iter=5000)
    denoised = TotalVariationProx(iteration_count=5000)(image, 0.05)
    np.testing.assert_allclose(denoised, expected, atol=5e-4)
