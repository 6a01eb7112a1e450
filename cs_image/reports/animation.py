"""Record a solver's iterates as a looping GIF."""

import numpy as np
from PIL import Image, ImageDraw

from cs_image._util.arrays import Array
from cs_image.files.encoders import encode_image
from cs_image.files.output import StrPath, atomic_write
from cs_image.reports.display import compute_display_size, resize_for_display, to_display
from cs_image.reports.text import draw_text

# The longer side of the image, in pixels.
_MIN_SIZE = 320
_MAX_SIZE = 640
_MAX_FRAME_COUNT = 48  # Bounds the memory and the file size.
_TOTAL_DURATION_MS = 4000
_MAX_FRAME_DURATION_MS = 400
_FIRST_FRAME_DURATION_MS = 900
_LAST_FRAME_DURATION_MS = 2500


class Animation:
    """A bounded, evenly subsampled list of frames that always includes the first and the last.

    Parameters
    ----------
    max_value, min_value : float
        The pixel values that are displayed as white and as black.
    """

    def __init__(self, max_value: float = 1.0, *, min_value: float = 0.0) -> None:
        self._max_value = max_value
        self._min_value = min_value
        self._frames: dict[int, Image.Image] = {}
        self._added_count = 0
        self._stride = 1

    def should_record(self, iteration: int) -> bool:
        """Return whether to render an iteration: every early one, then at a growing interval."""
        interval = 1 + iteration // _MAX_FRAME_COUNT
        return iteration % interval == 0

    def add_frame(self, pixels: Array, caption: str = "") -> None:
        """Append a frame, and drop every other earlier frame if the list is full."""
        frame = self._render_frame(pixels, caption)
        if len(self._frames) >= _MAX_FRAME_COUNT:
            self._stride *= 2
        self._frames = {
            index: previous for index, previous in self._frames.items() if index % self._stride == 0
        }
        self._frames[self._added_count] = frame
        self._added_count += 1

    def save(self, path: StrPath) -> None:
        """Write the GIF atomically."""
        frames = list(self._frames.values())
        if not frames:
            raise ValueError("the animation has no frames; call add_frame before save")
        if frames[-1].mode == "RGB":
            # Use one palette for all frames, or flat regions would flicker.
            palette = frames[-1].quantize(method=Image.Quantize.MEDIANCUT)
            frames = [
                frame.convert("RGB").quantize(palette=palette).convert("RGB") for frame in frames
            ]
        stream = encode_image(
            [np.asarray(frame) for frame in frames],
            ".gif",
            duration=_compute_durations(len(frames)),
            loop=0,
            optimize=False,
        )
        with atomic_write(path) as file:
            file.write(stream)

    def _render_frame(self, pixels: Array, caption: str) -> Image.Image:
        samples = to_display(pixels, self._max_value, min_value=self._min_value)
        size = compute_display_size(samples.shape, _MIN_SIZE, _MAX_SIZE)
        image = resize_for_display(samples, size)
        width = max(image.width, _MIN_SIZE)
        font_size = width // 22
        frame = Image.new(image.mode, (width, image.height + 2 * font_size), "white")
        frame.paste(image, ((width - image.width) // 2, 0))
        draw_text(
            ImageDraw.Draw(frame),
            (font_size / 2, image.height + font_size),
            caption,
            font_size=font_size,
            max_width=width - font_size,
        )
        return frame


def _compute_durations(frame_count: int) -> int | list[int]:
    if frame_count == 1:
        return _LAST_FRAME_DURATION_MS  # Pillow rejects a list for a single frame.
    durations = [min(_MAX_FRAME_DURATION_MS, _TOTAL_DURATION_MS // frame_count)] * frame_count
    durations[0] = _FIRST_FRAME_DURATION_MS
    durations[-1] = _LAST_FRAME_DURATION_MS
    return durations
