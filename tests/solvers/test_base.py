"""The shared solver loop."""

import numpy as np

from cs_image import measure, reconstruct, recover, sample, score
from cs_image.solvers import base

CAT = sample("chelsea")[80:144, 150:214]


def test_result_is_not_overwritten_by_next_solve():
    first = reconstruct(sample("camera")[::2, ::2], solver="tv")
    expected = first.image.copy()
    reconstruct(1 - sample("camera")[::2, ::2], solver="tv")
    np.testing.assert_array_equal(first.image, expected)


def test_sequential_planes_match_concurrent_planes(monkeypatch):
    measurements = measure(CAT)
    concurrent = recover(measurements, "mbcs")
    monkeypatch.setattr(base, "_MAX_CONCURRENT_SIZE", 0)
    np.testing.assert_array_equal(recover(measurements, "mbcs").image, concurrent.image)

    previews = []

    def preview_and_cancel(progress):
        previews.append(progress.picture())
        return True

    cancelled = recover(measurements, "mbcs", callback=preview_and_cancel)
    assert cancelled.status == "cancelled"
    assert previews[0].shape == CAT.shape
    assert score(CAT, cancelled.image).psnr_db > 25
