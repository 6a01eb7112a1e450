"""Inputs for the tests of `cs_image.teaching`."""

import numpy as np

from cs_image import teaching

_rng = np.random.default_rng(0)
GRAY_IMAGE = _rng.random((24, 40), np.float32)
COLOR_IMAGE = _rng.random((24, 40, 3), np.float32)


def plot_line(slope):
    return teaching.curves({"line": [0, slope]}, ylim=(0, 3))
