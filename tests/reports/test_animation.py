"""The GIF of a solver's iterates."""

import numpy as np
import pytest
from PIL import Image

from cs_image.reports.animation import Animation


@pytest.mark.parametrize(("frame_count", "channel_count"), [(1, 1), (200, 1), (5, 3)])
def test_animation_is_bounded_and_keeps_first_and_last_frame(tmp_path, frame_count, channel_count):
    animation = Animation(max_value=255)
    for index in range(frame_count):
        animation.add_frame(np.full((8, 8, channel_count), 250.0 - index), f"iteration {index}")
    animation.save(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert min(frame_count, 24) <= gif.n_frames <= 48
        assert abs(gif.convert("L").getpixel((9, 9)) - 250) <= 4 * (channel_count > 1)
        gif.seek(gif.n_frames - 1)
        assert gif.convert("L").getpixel((9, 9)) == 251 - frame_count
