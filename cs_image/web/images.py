"""The demo's input images: samples and uploads, downscaled and quantized as in their downloads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from cs_image._util.arrays import Array, as_float_image
from cs_image.errors import InputError
from cs_image.files.pictures import quantize_image, read_picture
from cs_image.imaging.image_data import ImageData, infer_peak
from cs_image.imaging.samples import SAMPLES, sample
from cs_image.reports.display import compute_display_size

IMAGE_SIZES = (64, 128, 256, 512)
"""The choices for the longer side of an image, in pixels."""

_MAX_CHANNEL_COUNT = 16
_MAX_SLUG_LENGTH = 40
_COMMAND_LINE_HINT = "use csimage reconstruct"


@dataclass(frozen=True, eq=False)
class DemoImage:
    """A named input image. It is hashed by identity, so that it can be a cache key.

    Attributes
    ----------
    name
        The name of the sample or of the uploaded file.
    data
        The pixels and their metadata.
    original_size
        (width, height) before downscaling.
    duplicate_number
        Distinguishes it, from 2 upward, from earlier images with the same label or file names.
    """

    name: str
    data: ImageData
    original_size: tuple[int, int]
    duplicate_number: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """The current (width, height)."""
        return _get_size(self.data.pixels)

    @property
    def label(self) -> str:
        """The text of its menu entry."""
        if self.duplicate_number == 1:
            return self.name
        return f"{self.name} ({self.duplicate_number})"

    @property
    def slug(self) -> str:
        """The name in a form that no browser alters and no shell takes for an option."""
        words = re.findall(r"\w+", Path(self.name).stem)
        slug = "-".join(words)[:_MAX_SLUG_LENGTH] or "picture"
        return slug if self.duplicate_number == 1 else f"{slug}-{self.duplicate_number}"

    @property
    def stem(self) -> str:
        """The common prefix of the names of its downloads."""
        width, height = self.size
        return f"{self.slug}-{width}x{height}"

    @property
    def file_name(self) -> str:
        """The name under which the image itself is downloaded."""
        return self.stem + self.data.suffix

    @property
    def notes(self) -> tuple[str, ...]:
        """The changes that reading and downscaling made."""
        if self.size == self.original_size:
            return self.data.notes
        width, height = self.size
        original_width, original_height = self.original_size
        note = f"reduced from {original_width}×{original_height} to {width}×{height} for the demo"
        return (note, *self.data.notes)


@cache
def load_sample(name: str) -> DemoImage:
    """Load one of `SAMPLES`."""
    pixels = sample(name)
    return DemoImage(name, ImageData(pixels), original_size=_get_size(pixels))


def read_upload(path: Path) -> DemoImage:
    """Read an uploaded file, and downscale it to the largest size that the demo offers."""
    try:
        data = read_picture(path, srgb=True)
    except InputError as error:
        # The user knows nothing of the temporary directory, and the page has no --axes.
        message = str(error).replace(str(path), path.name)
        message = re.sub(r";[^;]*--axes.*", f"; {_COMMAND_LINE_HINT}", message)
        raise InputError(message) from error
    if np.iscomplexobj(data.pixels):
        raise InputError(f"{path.name} has complex values; {_COMMAND_LINE_HINT}")
    channel_count = np.atleast_3d(data.pixels).shape[2]
    if channel_count > _MAX_CHANNEL_COUNT:
        raise InputError(
            f"{path.name} has {channel_count} channels, and the demo accepts at most"
            f" {_MAX_CHANNEL_COUNT}; {_COMMAND_LINE_HINT}"
        )
    image = DemoImage(path.name, data, original_size=_get_size(data.pixels))
    # Bypass the cache, which would keep the full-size image in memory.
    return _downscale_uncached(image, max(IMAGE_SIZES))


def make_name_unique(image: DemoImage, existing_images: Iterable[DemoImage]) -> DemoImage:
    """Return `image` with the lowest duplicate number that no sample or existing image uses."""
    used_slugs = {*SAMPLES, *(existing.slug.casefold() for existing in existing_images)}
    candidate = replace(image, duplicate_number=1)
    while candidate.slug.casefold() in used_slugs:
        candidate = replace(candidate, duplicate_number=candidate.duplicate_number + 1)
    return candidate


@lru_cache(maxsize=16)
def downscale_image(image: DemoImage, max_size: int) -> DemoImage:
    """Limit the longer side to `max_size`, and quantize the pixels to the image's bit depth."""
    return _downscale_uncached(image, max_size)


def _downscale_uncached(image: DemoImage, max_size: int) -> DemoImage:
    data = image.data
    size = compute_display_size(data.pixels.shape, 1, max_size)
    channels = [
        np.array(Image.fromarray(channel).resize(size, Image.Resampling.HAMMING, reducing_gap=3))
        for channel in np.moveaxis(np.atleast_3d(data.pixels), 2, 0)
    ]
    pixels = np.dstack(channels) if len(channels) > 1 else channels[0]
    if data.depth != "float":
        pixels = quantize_image(pixels, 1, np.uint8 if data.depth == 8 else np.uint16)
    downscaled = replace(data, pixels=as_float_image(pixels), stored_peak=infer_peak(pixels))
    return replace(image, data=downscaled)


def _get_size(pixels: Array) -> tuple[int, int]:
    height, width = pixels.shape[:2]
    return width, height
