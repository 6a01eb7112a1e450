"""A grid of many reconstructions. Large images are cropped, because downscaling hides errors."""

import math
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cs_image._util.arrays import Array
from cs_image.reports.display import (
    compute_display_range,
    compute_display_size,
    resize_for_display,
    to_display,
)
from cs_image.reports.side_by_side import (
    CROP_OUTLINE_COLOR,
    Box,
    find_detail_crop,
    paste_with_border,
)
from cs_image.reports.text import MUTED_COLOR, draw_text

# Lengths in pixels.
_TILE_SIZE = 256
_INSET_SIZE = 80  # The thumbnail that locates a crop.
_GAP = 10
_LINE_HEIGHT = 20

_MAX_COLUMN_COUNT = 9
_MAX_ROW_COUNT = 16


class Tile(NamedTuple):
    """One reconstruction on the sheet.

    Attributes
    ----------
    solver, setting : str
        The two lines of its label.
    result : float or str
        The PSNR in dB, or the reason why there is none.
    png_pair : bytes or None
        The output of `encode_tile_pair`, or None if there is no reconstruction.
    """

    solver: str
    setting: str
    result: float | str
    png_pair: bytes | None


def encode_tile_pair(reference: Array, reconstruction: Array, peak: float) -> bytes:
    """Return the same crop of both images, side by side, as a PNG."""
    min_value, max_value = compute_display_range(reference, peak)
    full_reference = to_display(reference, max_value, min_value=min_value)
    height, width = full_reference.shape[:2]
    is_cropped = max(height, width) > _TILE_SIZE
    crop = find_detail_crop(full_reference, _TILE_SIZE) if is_cropped else Box(0, 0, width, height)
    reference_crop = full_reference[crop.region]
    reconstruction_crop = to_display(reconstruction[crop.region], max_value, min_value=min_value)

    size = compute_display_size(reference_crop.shape, _TILE_SIZE, _TILE_SIZE)
    tile_width, tile_height = size
    pair = Image.new("RGB", (2 * tile_width, tile_height))
    pair.paste(resize_for_display(reference_crop, size), (0, 0))
    pair.paste(resize_for_display(reconstruction_crop, size), (tile_width, 0))
    if is_cropped and min(size) > _INSET_SIZE:
        inset_size = compute_display_size(full_reference.shape, _INSET_SIZE, _INSET_SIZE)
        paste_with_border(pair, resize_for_display(full_reference, inset_size), 0, 0)
        outline = np.multiply(crop, max(inset_size) / max(height, width))
        ImageDraw.Draw(pair).rectangle(outline.tolist(), outline=CROP_OUTLINE_COLOR)
    buffer = BytesIO()
    pair.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


class ContactSheet:
    """For each image, its reference and then a group of `solver_count` tiles for each setting.

    Attributes
    ----------
    max_image_count : int
        The number of images that fit on the sheet.
    """

    def __init__(self, solver_count: int, setting_count: int) -> None:
        max_group_count = min(max(_MAX_COLUMN_COUNT // solver_count, 1), setting_count)
        # Fill every row, so that a column always shows the same solver.
        groups_per_row = max(
            count for count in range(1, max_group_count + 1) if setting_count % count == 0
        )
        self._column_count = solver_count * groups_per_row
        self._rows_per_image = setting_count // groups_per_row
        self._width = _get_column_offset(self._column_count + 1)
        self._images: list[tuple[str, Sequence[Tile]]] = []
        self.max_image_count = max(_MAX_ROW_COUNT // self._rows_per_image, 1)

    def add_image(self, name: str, tiles: Sequence[Tile]) -> None:
        """Append the tiles of one image, unless none of them has a reconstruction."""
        if any(tile.png_pair for tile in tiles):
            self._images.append((name, tiles))

    def render_image(self, total_image_count: int) -> Array:
        """Return the sheet as uint8 RGB, with a footer if it omits some of the images."""
        strips = [self._render_strip(name, tiles) for name, tiles in self._images]
        footer = Image.new("RGB", (self._width, _GAP + _LINE_HEIGHT), "white")
        if len(strips) < total_image_count:
            draw_text(
                ImageDraw.Draw(footer),
                (_GAP, _LINE_HEIGHT * 0.7),
                f"The first {len(strips)} of {total_image_count:,} pictures",
                font_size=14,
                max_width=_TILE_SIZE,
                color=MUTED_COLOR,
            )
        return np.vstack([np.asarray(strip) for strip in (*strips, footer)])

    def _render_strip(self, name: str, tiles: Sequence[Tile]) -> Image.Image:
        reference, _ = _decode_tile_pair(next(tile.png_pair for tile in tiles if tile.png_pair))
        row_height = _GAP + 2 * _LINE_HEIGHT + reference.height + _GAP // 2
        strip = Image.new("RGB", (self._width, self._rows_per_image * row_height), "white")
        _draw_cell(
            strip,
            (_get_column_offset(0), _GAP),
            title=name,
            subtitle="as measured; the scores are PSNR",
            image=reference,
        )
        for index, tile in enumerate(tiles):
            row, column = divmod(index, self._column_count)
            _draw_cell(
                strip,
                (_get_column_offset(column + 1), row * row_height + _GAP),
                title=f"{tile.solver}: {_format_result(tile.result)}",
                subtitle=tile.setting,
                image=_decode_tile_pair(tile.png_pair)[1] if tile.png_pair else None,
            )
        return strip


def _get_column_offset(column: int) -> int:
    return _GAP + column * (_TILE_SIZE + _GAP)


def _draw_cell(
    canvas: Image.Image,
    position: tuple[int, int],
    *,
    title: str,
    subtitle: str,
    image: Image.Image | None,
) -> None:
    left, top = position
    draw = ImageDraw.Draw(canvas)
    draw_text(draw, (left, top + _LINE_HEIGHT * 0.4), title, font_size=15, max_width=_TILE_SIZE)
    draw_text(
        draw,
        (left, top + _LINE_HEIGHT * 1.35),
        subtitle,
        font_size=13,
        max_width=_TILE_SIZE,
        color=MUTED_COLOR,
    )
    if image is not None:
        paste_with_border(canvas, image, left, top + 2 * _LINE_HEIGHT)


def _format_result(result: float | str) -> str:
    if isinstance(result, str):
        return result
    return "exact" if result == math.inf else f"{result:.2f} dB"


def _decode_tile_pair(png_pair: bytes) -> tuple[Image.Image, Image.Image]:
    """Return the reference and the reconstruction."""
    with Image.open(BytesIO(png_pair)) as pair:
        width = pair.width // 2
        return pair.crop((0, 0, width, pair.height)), pair.crop((width, 0, 2 * width, pair.height))
