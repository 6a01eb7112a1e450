"""The large-text style, and the legibility check that the notebook tests rely on."""

import pytest
from matplotlib.figure import Figure

from cs_image import teaching
from cs_image.reports.style import DPI
from support.legibility import check_legibility
from support.teaching import plot_line


def test_for_a_hall_makes_any_figure_legible():
    figure = Figure((7, 4), DPI, layout="constrained")
    axes = figure.subplots(subplot_kw={"title": "title", "xlabel": "label"})
    axes.legend(axes.plot([1, 2]), ["line"])
    _, texts = check_legibility(teaching.for_a_hall(figure).figure)
    assert {"title", "label", "line"} < set(texts)


@pytest.mark.parametrize(
    ("message", "position", "text", "font_size"),
    [
        ("too small", (0.5, 0.5), "x", 9),
        ("clipped", (0.95, 0.5), "far too long", 14),
        ("overlap", (0.5, 0.03), "on the legend", 14),
        ("PSNR or R-SNR", (0.5, 0.5), "30 dB", 14),
    ],
)
def test_legibility_check_detects_defect(message, position, text, font_size):
    figure = plot_line(1).figure
    figure.text(*position, text, fontsize=font_size)
    with pytest.raises(AssertionError, match=message):
        check_legibility(figure)
