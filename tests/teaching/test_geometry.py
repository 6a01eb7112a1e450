"""The figures of norm balls and of the restricted isometry property."""

from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import svdvals

from cs_image import InputError, teaching


@pytest.mark.parametrize("a", [0.6, 1.6])
def test_norm_ball_touches_line_at_minimizer(a):
    x1 = np.linspace(-3, 3, 24001)
    line = np.array([x1, 1 - a * x1])
    for order, axes in enumerate(teaching.norm_balls(a).figure.axes[1:], start=1):
        norms = np.linalg.norm(line, order, axis=0)
        assert np.allclose(axes.lines[1].get_xydata(), line[:, norms.argmin()], atol=1e-3)
        assert np.allclose(np.linalg.norm(axes.patches[0].xy, order, axis=1), norms.min())


def test_norm_balls_rejects_zero_coefficient():
    with pytest.raises(InputError, match="a is 0"):
        teaching.norm_balls(0)


def test_circle_plot_shows_isometry_constant_and_worst_pair():
    A = np.random.default_rng(1).standard_normal((6, 9)) / 6**0.5
    eigenvalues = np.array([svdvals(A[:, pair]) ** 2 for pair in combinations(range(9), 2)])
    distortions = np.abs(eigenvalues - 1).max(axis=1)
    (axes,) = teaching.circle_plot({"A": A}).figure.axes
    assert axes.get_title() == f"A\nδ₂ = {distortions.max():.2f}"
    radii = np.linalg.norm(axes.lines[0].get_xydata(), axis=1)
    assert [radii.max() ** 2, radii.min() ** 2] == pytest.approx(eigenvalues[distortions.argmax()])
