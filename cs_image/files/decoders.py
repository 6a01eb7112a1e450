"""Select and configure the library that decodes an image file.

imageio would truncate 16-bit color to 8 bits, and would decode before the size is checked. Pillow
therefore reads the common formats, and imagecodecs, tifffile and netpbmfile read the others. The
last two are imported on first use.
"""

import logging
import re
import struct
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.errors import InputError, check_extra
from cs_image.files.containers import HDF5_SUFFIXES, Shape, read_array
from cs_image.files.decoded import ColorModel, DecodedImage, disable_pillow_limits
from cs_image.files.integrity import check_box_lengths, check_jpeg_stream, check_trailing_zeros
from cs_image.imaging.image_data import move_channels_last

NETPBM_SUFFIXES = (".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".pfm")
_PILLOW_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "AVIF")
_HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", re.DOTALL)
_PNG_SIGNIFICANT_BITS = re.compile(rb"\0\0\0[\1-\4]sBIT(.)", re.DOTALL)
_AV1_HIGH_BIT_DEPTH = 0x40
_AV1_TWELVE_BIT = 0x20
_EXIF_FLIP_VERTICAL = 4

# Without a handler, these libraries' warnings about unusual metadata would go to the terminal.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode_file(path: Path, axes: str | None) -> DecodedImage:
    """Decode the first frame of a file, after checking the size that its header declares."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return _decode_array(np.lib.format.open_memmap(path, mode="r"), axes)
    if suffix in (".mat", *HDF5_SUFFIXES):
        array = read_array(
            path,
            None,
            selection_hint="it contains several arrays, or none that is an image; save only one",
            is_candidate=_is_image_shape,
            check_shape=check_image_size,
        )
        return _decode_array(array, axes)
    try:
        with disable_pillow_limits(), Image.open(path, formats=_PILLOW_FORMATS) as image:
            return _decode_pillow(image, path)
    except Image.UnidentifiedImageError:
        if suffix in NETPBM_SUFFIXES:
            return _decode_netpbm(path)
    with path.open("rb") as file:
        if _HEIF_SIGNATURE.match(file.read(12)):
            return _decode_heic(path)

    from cs_image.files.tiff import decode_tiff

    return decode_tiff(path, axes)


def _decode_pillow(image: Image.Image, path: Path) -> DecodedImage:
    check_image_size((image.height, image.width, len(image.getbands())))
    frame_count = getattr(image, "n_frames", 1)
    color_model = _get_color_model(image)
    max_value = None
    peak = None
    if image.format == "PNG":
        # Pillow would keep only 8 bits of color, and would fill in missing rows.
        stream = path.read_bytes()
        samples = imagecodecs.png_decode(stream)
        peak = _read_png_peak(stream, samples)
    elif color_model == "palette":
        samples = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    else:
        samples = np.asarray(image)

    if image.format in ("JPEG", "MPO"):
        check_jpeg_stream(path.read_bytes())
    if image.format in ("AVIF", "WEBP"):
        check_trailing_zeros(path)
    if image.format == "AVIF" and frame_count == 1:
        stream = path.read_bytes()
        bit_depth = _read_avif_bit_depth(stream)
        if bit_depth > 8:
            samples = imagecodecs.avif_decode(stream)
            max_value = 2**bit_depth - 1
    return DecodedImage(
        samples,
        max_value=max_value,
        peak=peak,
        color_model=color_model,
        has_alpha=color_model != "cmyk" and samples.shape[2:] in ((2,), (4,)),
        orientation=_read_orientation(image),
        profile=image.info.get("icc_profile"),
        frame_count=frame_count,
    )


def _get_color_model(image: Image.Image) -> ColorModel:
    if image.mode == "CMYK":
        return "cmyk"
    if image.mode in ("P", "PA") or image.format == "GIF":
        return "palette"
    return "direct"


def _read_orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, struct.error:  # Corrupt metadata does not affect the pixels.
        return 1


def _read_png_peak(stream: bytes, samples: Array) -> int | None:
    """Return the peak of a 16-bit PNG that has an sBIT (significant bits) chunk.

    The specification requires samples to be scaled to the full range, but not all writers do so.
    """
    match = _PNG_SIGNIFICANT_BITS.search(stream[: stream.index(b"IDAT")])
    if not match or samples.itemsize == 1:
        return None
    unscaled_peak = 2 ** ord(match[1]) - 1
    is_unscaled = samples.max() <= unscaled_peak and (samples & 1).any()
    return unscaled_peak if is_unscaled else 65535


def _read_avif_bit_depth(stream: bytes) -> int:
    """Read the bit depth, which no library reports, from the third byte of the av1C box."""
    flags = stream[stream.index(b"av1C") + 6]
    if not flags & _AV1_HIGH_BIT_DEPTH:
        return 8
    return 12 if flags & _AV1_TWELVE_BIT else 10


def _decode_heic(path: Path) -> DecodedImage:
    check_extra("pillow_heif", "heic")
    import pillow_heif

    check_box_lengths(path)
    check_trailing_zeros(path)
    heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    width, height = heif.size
    check_image_size((height, width, 3))
    return DecodedImage(
        np.array(heif),  # Copy, because the decoder frees its buffer together with `heif`.
        max_value=2 ** heif.info["bit_depth"] - 1,
        has_alpha=heif.has_alpha,
        is_premultiplied=heif.premultiplied_alpha,
        profile=heif.info.get("icc_profile"),
        frame_count=len(heif),
    )


def _decode_netpbm(path: Path) -> DecodedImage:
    import netpbmfile

    with netpbmfile.NetpbmFile(path) as file:
        check_image_size((file.height, file.width, file.depth))
        samples = file.asarray()
    is_pfm = samples.dtype.kind == "f"  # PFM stores the bottom row first.
    return DecodedImage(
        samples[0] if file.frames > 1 else samples,
        max_value=file.maxval if samples.dtype.kind == "u" else None,
        color_model="inverted" if samples.dtype == bool else "direct",
        has_alpha="ALPHA" in file.tupltype,
        orientation=_EXIF_FLIP_VERTICAL if is_pfm else 1,
        frame_count=file.frames,
    )


def _is_image_shape(shape: Shape) -> bool:
    """Exclude vectors, such as the wavelengths of a cube, which MATLAB also stores as 2-D."""
    return len(shape) in (2, 3) and sum(size > 1 for size in shape) > 1


def _decode_array(array: Array, axes: str | None) -> DecodedImage:
    if array.ndim not in (2, 3):
        raise InputError(f"the array has shape {array.shape}; save it as (H, W) or (H, W, C)")
    samples = move_channels_last(array, axes)
    check_image_size(samples.shape)
    is_stack = samples.ndim < array.ndim
    return DecodedImage(np.array(samples), frame_count=len(array) if is_stack else 1)
