"""`Plot`, `Table` and `slider`."""

from io import BytesIO

import pytest
from PIL import Image

from cs_image import InputError, teaching
from support.teaching import COLOR_IMAGE, GRAY_IMAGE, plot_line


def render_plot(plot):
    return Image.open(BytesIO(plot._repr_png_()))


@pytest.mark.slow
def test_plot_uses_smallest_png_mode_and_saves_to_file(tmp_path):
    line_image = render_plot(plot_line(1))
    assert line_image.mode == "P"
    assert line_image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    assert render_plot(teaching.gallery({"a": COLOR_IMAGE})).mode == "RGB"
    assert render_plot(teaching.gallery({"a": GRAY_IMAGE})).mode == "L"
    plot_line(1).save(tmp_path / "line.pdf")
    assert (tmp_path / "line.pdf").read_bytes().startswith(b"%PDF")


def test_table_escapes_html_and_leaves_missing_cells_blank():
    table = teaching.Table({"<b>": {"x": 1.26}, "n": {"y": 3}})
    assert "<td>&lt;b&gt;</td><td>1.3</td><td></td>" in table._repr_html_()
    assert repr(table).split() == ["x", "y", "---", "---", "-", "<b>", "1.3", "n", "3"]


@pytest.mark.slow
def test_slider_redraws_and_provides_static_image():
    slider = teaching.slider(plot_line, "slope", [1, 2], start=2)
    bundle = slider._repr_mimebundle_()
    assert bundle["image/png"] == plot_line(2)._repr_png_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    slider.control.value = 1
    assert bytes(slider.image.value) == plot_line(1)._repr_png_()
    assert bytes(slider.image.value) != bundle["image/png"]


def test_slider_rejects_start_outside_values():
    with pytest.raises(InputError, match="start is 3"):
        teaching.slider(plot_line, "slope", [1, 2], start=3)
