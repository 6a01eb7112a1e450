"""The random signals of the published experiments."""

import numpy as np
import pytest

from cs_image.experiments.published.signals import meridian_signal


def test_meridian_signal_has_its_quartiles_at_delta():
    x = meridian_signal(np.random.default_rng(0), n=40_000, delta=0.1)
    assert np.quantile(x, [0.25, 0.75]) == pytest.approx([-0.1, 0.1], rel=0.06)
