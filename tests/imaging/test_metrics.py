"""The quality metrics, against scikit-image."""

import numpy as np
import pytest
from skimage import metrics

from cs_image import sample, score


@pytest.mark.parametrize(("name", "channel_axis"), [("camera", None), ("chelsea", 2)])
def test_scores_match_scikit_image(name, channel_axis):
    reference = sample(name).astype(float)
    image = reference + np.random.default_rng(0).normal(0, 0.03, reference.shape)

    scores = score(reference, image)

    assert scores.mse == pytest.approx(metrics.mean_squared_error(reference, image))
    assert scores.psnr_db == pytest.approx(metrics.peak_signal_noise_ratio(reference, image))
    nrmse = metrics.normalized_root_mse(reference, image)
    assert scores.rsnr_db == pytest.approx(-20 * np.log10(nrmse))
    ssim = metrics.structural_similarity(reference, image, data_range=1, channel_axis=channel_axis)
    assert scores.ssim == pytest.approx(ssim)
    first_channel_error = np.atleast_3d(reference - image)[..., 0]
    assert scores.channels[0].mse == pytest.approx(np.mean(first_channel_error**2))
