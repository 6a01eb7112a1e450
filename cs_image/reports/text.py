"""Sanitize text for display, and draw it on images with Pillow."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageDraw, ImageFont

TEXT_COLOR = "#1f2430"
MUTED_COLOR = "#6b7280"
_MAX_ELIDED_END_LENGTH = 200  # Bounds the search for the longest elision that fits.


def replace_unprintable(value: object) -> str:
    """Return ``str(value)`` with "?" for control characters and the surrogates of file names."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else "?" for character in text)


def draw_text(
    draw: ImageDraw.ImageDraw,
    position: tuple[float, float],
    text: str,
    *,
    font_size: int,
    max_width: float,
    color: str = TEXT_COLOR,
) -> None:
    """Draw one line, anchored at its left middle.

    To fit in `max_width` pixels, the font shrinks by up to a quarter, and then the middle of the
    text is elided.
    """
    text = replace_unprintable(text)
    fitting_size = int(font_size * max_width / max(_load_font(font_size).getlength(text), 1))
    min_size = font_size * 3 // 4
    font = _load_font(max(min(font_size, fitting_size), min_size))
    elided_text = text
    end_length = min(len(text) // 2, _MAX_ELIDED_END_LENGTH)
    while font.getlength(elided_text) > max_width and end_length > 1:
        end_length -= 1
        elided_text = f"{text[:end_length]}…{text[-end_length:]}"
    draw.text(position, elided_text, fill=color, font=font, anchor="lm")


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's DejaVu Sans, which covers many scripts, without importing Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
