"""Display ranges and error maps."""

import numpy as np

from cs_image.reports.display import (
    ERROR_COLORMAP,
    compute_display_range,
    render_error_map,
    to_display,
)


def test_display_range_is_stretched_only_for_invisible_values():
    assert compute_display_range(np.float32([[-0.05, 0.8]]), 1) == (0, 1)
    assert compute_display_range(np.float32([[290, 690]]), 65535) == (290, 690)
    assert to_display(np.float32([[-9, 51, 300]]), 255).tolist() == [[0, 51, 255]]


def test_error_map_shows_magnitude_and_hides_rounding_error():
    assert (
        render_error_map(np.float32([[0, -2, 2, 9]]), 2) == ERROR_COLORMAP[[0, 255, 255, 255]]
    ).all()
    assert (render_error_map(np.full((4, 4, 3), 1e-8, np.float32)) == ERROR_COLORMAP[0]).all()
