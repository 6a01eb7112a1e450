"""Render the labeled comparison image. It uses Pillow, because Matplotlib takes 1 s to import."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cs_image._util.arrays import Array
from cs_image.reports.display import (
    ERROR_COLORMAP,
    compute_density_limit,
    compute_display_range,
    compute_display_size,
    compute_error_limit,
    render_density_map,
    render_error_map,
    resize_for_display,
    to_display,
)
from cs_image.reports.text import MUTED_COLOR, draw_text

CROP_OUTLINE_COLOR = "#00d5ff"
_BORDER_COLOR = "#d5d9e0"
# The longer side of a panel, in pixels.
_MIN_PANEL_SIZE = 256
_MAX_PANEL_SIZE = 640
_MAX_CROP_POSITIONS = 9  # Along each axis.
_DETAIL_ROW_STRIDE = 8  # Only every so many rows enter the measure of detail.


class Box(NamedTuple):
    """A rectangle in pixels, in Pillow's order. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def region(self) -> tuple[slice, slice]:
        """The rows and columns, for indexing an array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)


class _Panel(NamedTuple):
    label: str
    overview: Image.Image
    detail: Image.Image | None


class _PanelLayout(NamedTuple):
    """The geometry that all panels share."""

    size: tuple[int, int]
    """The width and height of the overview."""
    zoom: float
    """The scale of the overview relative to the image."""
    crop: Box | None
    """The region that is also shown at 1:1, if the overview is downscaled."""

    @property
    def column_width(self) -> int:
        return max(self.size[0], _MIN_PANEL_SIZE)

    def create_panel(self, label: str, samples: Array) -> _Panel:
        """Keep only the overview and the crop, so that the full-size samples can be freed."""
        detail = Image.fromarray(samples[self.crop.region].copy()) if self.crop else None
        return _Panel(label, resize_for_display(samples, self.size), detail)


def render_side_by_side(
    panels: Sequence[tuple[str, Array]],
    *,
    max_value: float,
    error: Array | None = None,
    estimated_error: Array | None = None,
    density: Array | None = None,
    title: str = "",
    reference_index: int = 0,
) -> Array:
    """Draw labeled images in a row. Large images get a second row of 1:1 crops.

    Parameters
    ----------
    panels : sequence of (str, ndarray)
        Labels and images of one height and width. They share one display range.
    max_value : float
        The value that is displayed as white, unless the data need another range.
    error : ndarray, optional
        A signed difference in the units of the images. It adds a map of its magnitude.
    estimated_error : ndarray, optional
        An estimate of the error, which adds a map on the same scale.
    density : ndarray, optional
        The measurements per pixel, which add a panel before the last two of `panels`.
    title : str, optional
        A line above the panels.
    reference_index : int, default 0
        The panel that determines the display range and the crop.

    Returns
    -------
    ndarray
        A uint8 RGB image.
    """
    reference = panels[reference_index][1]
    low, high = compute_display_range(reference, max_value)
    layout = _compute_layout(reference)
    rendered = [
        layout.create_panel(label, to_display(pixels, high, min_value=low))
        for label, pixels in panels
    ]
    if density is not None:
        label = f"Measurements per pixel, 0 to {compute_density_limit(density):g}"
        rendered.insert(-2, layout.create_panel(label, render_density_map(density)))

    error_limit = None
    for label, values in (("Error", error), ("Likely error", estimated_error)):
        if values is not None:
            error_limit = error_limit or compute_error_limit(values, high - low)
            rendered.append(layout.create_panel(label, render_error_map(values, error_limit)))

    remarks = []
    if layout.crop:
        remarks.append("below: the framed part at 1:1")
    if (low, high) != (0, max_value):
        remarks.append(f"black is {low:.4g}, white is {high:.4g}")
    canvas = _compose_panels(
        rendered,
        layout,
        title=title,
        caption="; ".join(remarks),
        caption_column_count=len(panels),
        error_limit=error_limit,
    )
    return np.asarray(canvas)


def paste_with_border(canvas: Image.Image, image: Image.Image, left: int, top: int) -> None:
    """Paste `image` with a one-pixel border, so that a white image has a visible edge."""
    border = (left - 1, top - 1, left + image.width, top + image.height)
    ImageDraw.Draw(canvas).rectangle(border, outline=_BORDER_COLOR)
    canvas.paste(image, (left, top))


def find_detail_crop(pixels: Array, max_width: int) -> Box:
    """Return the 4:3 window with the largest horizontal variation, where methods differ most."""
    height, width = pixels.shape[:2]
    crop_height = min(height, max_width * 3 // 4)
    crop_width = min(width, max_width)

    def measure_detail(box: Box) -> float:
        window = pixels[box.region][::_DETAIL_ROW_STRIDE] * 1.0  # Integers would wrap around.
        return float(np.abs(np.diff(window, axis=1)).sum())

    offsets = product(
        _list_crop_offsets(height, crop_height), _list_crop_offsets(width, crop_width)
    )
    boxes = (Box(left, top, left + crop_width, top + crop_height) for top, left in offsets)
    return max(boxes, key=measure_detail)


def _list_crop_offsets(length: int, crop_length: int) -> list[int]:
    """Return evenly spaced offsets, about half a window apart."""
    count = min(_MAX_CROP_POSITIONS, math.ceil(2 * length / crop_length))
    return np.linspace(0, length - crop_length, count, dtype=int).tolist()


def _compute_layout(reference: Array) -> _PanelLayout:
    size = compute_display_size(reference.shape, _MIN_PANEL_SIZE, _MAX_PANEL_SIZE)
    longer_side = max(reference.shape[:2])
    layout = _PanelLayout(size=size, zoom=max(size) / longer_side, crop=None)
    if longer_side > _MAX_PANEL_SIZE:
        return layout._replace(crop=find_detail_crop(reference, layout.column_width))
    return layout


def _compose_panels(
    panels: Sequence[_Panel],
    layout: _PanelLayout,
    *,
    title: str,
    caption: str,
    caption_column_count: int,
    error_limit: float | None,
) -> Image.Image:
    """Draw, from the top: the title, the labels, the overviews, the caption, and the crops."""
    column_width = layout.column_width
    font_size = max(14, column_width // 26)
    gap = font_size * 2 // 3
    line_height = font_size * 2
    overview_top = gap + line_height * (2 if title else 1)
    caption_top = overview_top + layout.size[1]
    detail_top = caption_top + (line_height if caption or error_limit else 0)
    detail_height = layout.crop.bottom - layout.crop.top if layout.crop else 0
    width = gap + len(panels) * (column_width + gap)
    canvas = Image.new("RGB", (width, detail_top + detail_height + gap), "white")
    draw = ImageDraw.Draw(canvas)

    title_position = (gap, gap + line_height / 2)
    draw_text(draw, title_position, title, font_size=font_size * 9 // 8, max_width=width - 2 * gap)
    for index, panel in enumerate(panels):
        left = gap + index * (column_width + gap)
        label_position = (left, overview_top - line_height / 2)
        draw_text(draw, label_position, panel.label, font_size=font_size, max_width=column_width)
        paste_with_border(canvas, panel.overview, left, overview_top)
        if panel.detail is not None:
            paste_with_border(canvas, panel.detail, left, detail_top)
    if layout.crop:
        outline = np.multiply(layout.crop, layout.zoom) + np.tile((gap, overview_top), 2)
        draw.rectangle(outline.tolist(), outline=CROP_OUTLINE_COLOR, width=2)

    draw_text(
        draw,
        (gap, caption_top + line_height / 2),
        caption,
        font_size=font_size * 5 // 6,
        max_width=caption_column_count * column_width,
        color=MUTED_COLOR,
    )
    if error_limit:
        position = (width - gap - column_width, caption_top + line_height // 2)
        _draw_colorbar(canvas, position, width=column_width, font_size=font_size, limit=error_limit)
    return canvas


def _draw_colorbar(
    canvas: Image.Image, position: tuple[int, int], *, width: int, font_size: int, limit: float
) -> None:
    """Draw the scale of the error maps. `position` is its left middle."""
    left, middle = position
    bar = Image.fromarray(ERROR_COLORMAP[None]).resize((width - 6 * font_size, font_size * 2 // 3))
    paste_with_border(canvas, bar, left + font_size, middle - bar.height // 2)
    draw = ImageDraw.Draw(canvas)
    label_size = font_size * 5 // 6
    draw_text(draw, position, "0", font_size=label_size, max_width=font_size, color=MUTED_COLOR)
    draw_text(
        draw,
        (left + bar.width + font_size * 1.4, middle),
        f"≥ {limit:g}",
        font_size=label_size,
        max_width=4.6 * font_size,
        color=MUTED_COLOR,
    )
