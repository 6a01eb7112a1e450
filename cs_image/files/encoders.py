"""The output image formats: their capabilities, and the library that writes each."""

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, Literal, NamedTuple

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from cs_image._util.arrays import Array
from cs_image.imaging.image_data import Depth

_PNG_HEADER_BYTES = 33  # The signature and the IHDR chunk.


class OutputFormat(NamedTuple):
    """The writer of an image format, and the limits of that format.

    Attributes
    ----------
    write : callable
        Takes a file, samples of shape (H, W) or (H, W, C), and an optional ICC profile.
    depths : tuple
        The supported depths, in order of increasing precision.
    channel_counts : tuple of int or None
        The supported numbers of channels, or None for any number.
    max_size : float
        The largest height or width, in pixels.
    supports_profile : bool
        Whether the format can embed an ICC profile.
    """

    write: Callable[[BinaryIO, Array, bytes | None], None]
    depths: tuple[Depth, ...] = (8,)
    channel_counts: tuple[int, ...] | None = (1, 3)
    max_size: float = math.inf
    supports_profile: bool = True


def encode_image(samples: Array | list[Array], suffix: str, **pillow_options: Any) -> bytes:
    """Encode an image, or a list of frames, in one of Pillow's formats."""
    import imageio.v3

    return imageio.v3.imwrite(
        "<bytes>",
        samples,
        extension=suffix,
        plugin="pillow",
        is_batch=isinstance(samples, list),
        **pillow_options,
    )


def _write_with_pillow(
    suffix: str, file: BinaryIO, samples: Array, profile: bytes | None, **pillow_options: object
) -> None:
    file.write(encode_image(samples, suffix, icc_profile=profile, **pillow_options))


def _write_png(file: BinaryIO, samples: Array, profile: bytes | None) -> None:
    """Use imagecodecs: Pillow lacks 16-bit color and spends most of its time selecting filters."""
    stream = imagecodecs.png_encode(
        samples, level=1, filter=imagecodecs.PNG.FILTER.UP, strategy=imagecodecs.PNG.STRATEGY.RLE
    )
    file.write(stream[:_PNG_HEADER_BYTES])
    if profile:
        PngImagePlugin.putchunk(file, b"iCCP", b"ICC profile\0\0", zlib.compress(profile))
    file.write(memoryview(stream)[_PNG_HEADER_BYTES:])


def _write_tiff(file: BinaryIO, samples: Array, profile: bytes | None) -> None:
    import tifffile

    is_rgb = samples.shape[2:] == (3,)
    tifffile.imwrite(
        file,
        samples,
        photometric="rgb" if is_rgb else "minisblack",
        planarconfig="contig" if samples.ndim == 3 else None,
        iccprofile=profile,
        metadata=None,
    )


def _write_netpbm(file: BinaryIO, samples: Array, profile: bytes | None) -> None:
    import netpbmfile

    magic_number: Literal["P5", "P6"] = "P5" if samples.ndim == 2 else "P6"
    netpbmfile.imwrite(file, samples, magicnumber=magic_number, maxval=np.iinfo(samples.dtype).max)


def _write_npy(file: BinaryIO, samples: Array, profile: bytes | None) -> None:
    np.save(file, samples)


_TIFF = OutputFormat(_write_tiff, depths=(8, 16, "float"), channel_counts=None)
_JPEG = OutputFormat(
    partial(_write_with_pillow, ".jpg", quality=95, subsampling=0), max_size=65_500
)
_NETPBM = OutputFormat(_write_netpbm, depths=(8, 16), supports_profile=False)
OUTPUT_FORMATS = {
    ".png": OutputFormat(_write_png, depths=(8, 16)),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".npy": OutputFormat(
        _write_npy, depths=("float",), channel_counts=None, supports_profile=False
    ),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": OutputFormat(
        partial(_write_with_pillow, ".webp", lossless=True, method=1), max_size=16_383
    ),
    ".avif": OutputFormat(
        partial(_write_with_pillow, ".avif", quality=90, subsampling="4:4:4", speed=8),
        max_size=16_384,
    ),
    ".bmp": OutputFormat(partial(_write_with_pillow, ".bmp"), supports_profile=False),
    ".pgm": _NETPBM._replace(channel_counts=(1,)),
    ".ppm": _NETPBM._replace(channel_counts=(3,)),
    ".pnm": _NETPBM,
}
