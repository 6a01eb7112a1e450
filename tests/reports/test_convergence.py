"""The convergence plot."""

import numpy as np
import pytest

from cs_image import InputError
from cs_image.reports.convergence import convergence_figure
from cs_image.reports.style import encode_png


@pytest.mark.slow
def test_history_is_plotted_by_iteration_and_by_time():
    histories = {"_a $\\x$": [(0.1, 1.0), (0.3, 0.01), (0.4, 0.0)], "b": [(0.2, np.nan)], "c": []}
    figure = convergence_figure(histories)
    by_iteration, by_time = (axes.lines[0].get_xydata() for axes in figure.axes)
    np.testing.assert_equal(by_iteration, [[1, 1], [2, 0.01], [3, np.nan]])
    np.testing.assert_equal(by_time[:, 0], [0.1, 0.3, 0.4])
    assert figure.axes[0].get_yscale() == "log"
    assert len(figure.legends[0].texts) == 3
    assert encode_png(figure).startswith(b"\x89PNG")


def test_empty_histories_are_rejected():
    with pytest.raises(InputError, match="nothing to plot"):
        convergence_figure({})
