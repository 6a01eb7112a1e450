"""The training set: images at several scales in one buffer, and a table of crops to draw from."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from cs_image.errors import InputError
from cs_image.torch.graphics import GRAPHIC_SIZE, draw_graphic

CROP_SIZE = 192

_SCALE_PROBABILITIES = {1.0: 0.34, 0.81: 0.24, 0.66: 0.22, 0.53: 0.2}
_PIXELS_PER_CROP = 128  # The table has one candidate crop per this many pixels of an image.
_MIN_DETAIL = 1.2  # The mean absolute horizontal difference of a crop's green channel, of 255.
_GRAPHICS_FRACTION = 0.06


class PatchDataset(NamedTuple):
    """Crops of `CROP_SIZE` × `CROP_SIZE` pixels, as views into a buffer.

    Attributes
    ----------
    pixels : (pixel_count, 3) uint8 array
        The rows of all images, concatenated.
    origins, strides : (crop_count,) int64 array
        The index in `pixels` of each crop's top left corner, and the width of its image.
    """

    pixels: np.ndarray
    origins: np.ndarray
    strides: np.ndarray


def build_dataset(
    images: Sequence[np.ndarray], *, graphics_fraction: float = _GRAPHICS_FRACTION, seed: int = 0
) -> PatchDataset:
    """Index the crops of `images` that are not nearly flat. This takes 7 bytes per pixel.

    Parameters
    ----------
    images : sequence of (H, W, 3) uint8 arrays
        RGB images. Those with a side below `CROP_SIZE` yield no crops.
    graphics_fraction : float, optional
        The area of synthetic graphics to add, relative to that of `images`.
    seed : int, optional
        Selects the crops and the graphics.

    Raises
    ------
    InputError
        If an image is not uint8 RGB, or no image yields a crop.
    """
    for index, image in enumerate(images):
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InputError(
                f"images[{index}] must be uint8 with shape (H, W, 3), "
                f"got {image.dtype} with shape {image.shape}"
            )
    rng = np.random.default_rng(seed)
    parts = _index_images(images, rng)
    if not parts:
        raise InputError(
            f"no training image has a {CROP_SIZE}×{CROP_SIZE} crop with detail; "
            "provide larger or less uniform images"
        )
    pixel_count = sum(image.size // 3 for image in images)
    graphic_count = int(graphics_fraction * pixel_count / GRAPHIC_SIZE**2)
    backgrounds = rng.integers(len(images), size=graphic_count)
    parts += _index_images([draw_graphic(images[index], rng) for index in backgrounds], rng)
    offsets = np.cumsum([0] + [len(part.pixels) for part in parts[:-1]])
    origins = [part.origins + offset for part, offset in zip(parts, offsets, strict=True)]
    return PatchDataset(
        np.concatenate([part.pixels for part in parts]),
        np.concatenate(origins),
        np.concatenate([part.strides for part in parts]),
    )


def _index_images(images: Sequence[np.ndarray], rng: np.random.Generator) -> list[PatchDataset]:
    with ThreadPoolExecutor() as pool:
        pyramids = pool.map(_index_pyramid, images, rng.spawn(len(images)))
        return [part for pyramid in pyramids for part in pyramid if len(part.origins)]


def _index_pyramid(image: np.ndarray, rng: np.random.Generator) -> list[PatchDataset]:
    height, width, _ = image.shape
    scales = [scale for scale in _SCALE_PROBABILITIES if scale * min(height, width) >= CROP_SIZE]
    total_probability = sum(_SCALE_PROBABILITIES[scale] for scale in scales)
    parts = []
    for scale in scales:
        size = round(scale * width), round(scale * height)
        resized = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
        fraction = _SCALE_PROBABILITIES[scale] / total_probability
        parts.append(_index_crops(resized, int(fraction * height * width / _PIXELS_PER_CROP), rng))
    return parts


def _index_crops(image: np.ndarray, crop_count: int, rng: np.random.Generator) -> PatchDataset:
    height, width, _ = image.shape
    top = rng.integers(0, height - CROP_SIZE + 1, crop_count)
    left = rng.integers(0, width - CROP_SIZE + 1, crop_count)
    bottom, right = top + CROP_SIZE, left + CROP_SIZE - 1
    differences = np.abs(np.diff(image[..., 1].astype(np.int16)))
    integral = np.pad(differences.cumsum(1).cumsum(0), ((1, 0), (1, 0)))
    sums = integral[bottom, right] - integral[bottom, left]
    sums -= integral[top, right] - integral[top, left]
    origins = (top * width + left)[sums > _MIN_DETAIL * CROP_SIZE**2]
    return PatchDataset(image.reshape(-1, 3), origins, np.full_like(origins, width))
