"""Synthetic training images with what photographs lack: text, flat shapes and isolated points."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

GRAPHIC_SIZE = 256

_FONT_PATTERN = "fonts/ttf/DejaVuS*[fsdo].ttf"
_CHARACTERS = list("etaoinshrdlucmfwypgbvkEATSRNHL0123456789.,        ")
_PHOTOGRAPH_PROBABILITY = 0.3
_TEXT_PROBABILITY = 0.45
_SHAPES_PROBABILITY = 0.45

type _Color = tuple[int, ...]


def draw_graphic(photograph: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw text, shapes or points on a flat color or on the uint8 RGB `photograph`.

    Returns
    -------
    (GRAPHIC_SIZE, GRAPHIC_SIZE, 3) uint8 array
    """
    oversampling = int(rng.integers(1, 3))
    size = GRAPHIC_SIZE * oversampling
    background = _sample_color(rng)
    if rng.random() < _PHOTOGRAPH_PROBABILITY:
        canvas = Image.fromarray(photograph).resize((size, size))
    else:
        canvas = Image.new("RGB", (size, size), background)
    draw, choice = ImageDraw.Draw(canvas), rng.random()
    if choice < _TEXT_PROBABILITY:
        _draw_text(draw, oversampling, background, rng)
    elif choice < _TEXT_PROBABILITY + _SHAPES_PROBABILITY:
        _draw_shapes(draw, size, rng)
    else:
        for x, y in rng.integers(0, size, (rng.integers(50, 1200), 2)).tolist():
            draw.rectangle((x, y, x + oversampling - 1, y + oversampling - 1), _sample_color(rng))
    return np.asarray(canvas.resize((GRAPHIC_SIZE, GRAPHIC_SIZE), Image.Resampling.LANCZOS))


def _sample_color(rng: np.random.Generator) -> _Color:
    if rng.random() < 0.5:
        return tuple(rng.integers(0, 256, 3).tolist())
    return (int(rng.choice([0, 255])),) * 3


def _draw_text(
    draw: ImageDraw.ImageDraw, oversampling: int, background: _Color, rng: np.random.Generator
) -> None:
    font_paths = sorted(Path(matplotlib.get_data_path()).glob(_FONT_PATTERN))
    font_size = int(rng.integers(9, 40))
    font = ImageFont.truetype(font_paths[rng.integers(len(font_paths))], font_size * oversampling)
    line_lengths = rng.integers(20, 70, GRAPHIC_SIZE // font_size)
    text = "\n".join("".join(rng.choice(_CHARACTERS, length)) for length in line_lengths)
    contrasting_color = tuple(
        (value + 128) % 256 if rng.random() < 0.2 else 255 * (value < 128) for value in background
    )
    draw.text((2, 2), text, contrasting_color, font)


def _draw_shapes(draw: ImageDraw.ImageDraw, size: int, rng: np.random.Generator) -> None:
    for _ in range(rng.integers(10, 120)):
        vertices = rng.integers(-20, size, 2) + rng.normal(0, size / 6, (4, 2))
        box = np.sort(vertices[:2], axis=0).ravel().tolist()
        color = _sample_color(rng)
        match rng.choice(["line", "polygon", "ellipse", "rectangle"]):
            case "line":
                draw.line(vertices.ravel().tolist(), color, int(rng.integers(1, 4)))
            case "polygon":
                draw.polygon(vertices.ravel().tolist(), color)
            case "ellipse":
                draw.ellipse(box, color)
            case "rectangle":
                draw.rectangle(box, color)
