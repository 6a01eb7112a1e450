"""The labeled comparison image."""

import subprocess
import sys

import numpy as np
import pytest

from cs_image.reports.side_by_side import render_side_by_side


def compute_color_fraction(canvas, color):
    return (canvas == color).all(axis=2).mean()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1), (1, 17), (8, 8, 3), (700, 2), (9, 9, 2), (20, 30, 7)])
@pytest.mark.parametrize("scale", [0, 1, -1e-20, 1e30])
def test_any_image_is_rendered_at_a_legible_size(shape, scale):
    pixels = (np.random.default_rng(0).random(shape) * scale).astype(np.float32)
    panels = [("Original", pixels), ("Reconstruction", pixels)]
    canvas = render_side_by_side(panels, max_value=1, error=pixels / 9, title="猫 é\n\udcff" * 99)
    assert canvas.dtype == np.uint8 and canvas.shape[2] == 3
    assert 3 * 256 < canvas.shape[1] < 1000 and canvas.shape[0] < 1000


def test_single_pixel_fills_its_panel():
    canvas = render_side_by_side([("Original", np.float32([[[255, 0, 0]]]))], max_value=255)
    assert compute_color_fraction(canvas, (255, 0, 0)) > 0.7


def test_large_image_is_downscaled_and_cropped_at_full_resolution():
    pixels = np.full((1500, 2000), 0.5, np.float32)
    pixels[1200:1300, 1600:1700] = np.indices((100, 100)).sum(axis=0) % 2
    canvas = render_side_by_side([("", pixels)], max_value=1)
    assert max(canvas.shape) < 1200
    assert (canvas == 0).all(axis=2).sum() == 5000


def test_panels_share_one_display_range():
    ramp = np.linspace(-3, 5, 64, dtype=np.float32).reshape(8, 8)
    canvas = render_side_by_side([("", ramp), ("", np.full((8, 8), 3, np.float32))], max_value=1)
    assert compute_color_fraction(canvas, (191, 191, 191)) > 0.3


@pytest.mark.slow
def test_rendering_does_not_import_matplotlib():
    code = (
        "import sys, numpy;"
        "from cs_image.reports.side_by_side import render_side_by_side;"
        "render_side_by_side([('a', numpy.ones((2, 2)))], max_value=1);"
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
