"""Decode TIFF files, including the stacks and multichannel layouts of scientific instruments."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import tifffile
from PIL import Image

from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size, check_memory
from cs_image.errors import InputError
from cs_image.files.decoded import ColorModel, DecodedImage, disable_pillow_limits
from cs_image.files.integrity import check_jpeg_stream
from cs_image.imaging.axes import infer_channel_axis, infer_channel_axis_from_shape

_COLOR_MODELS: dict[str, ColorModel] = {  # By photometric interpretation.
    "MINISBLACK": "direct",
    "RGB": "direct",
    "YCBCR": "direct",  # The JPEG decoder converts it to RGB.
    "MINISWHITE": "inverted",
    "SEPARATED": "cmyk",
    "CIELAB": "lab",
}
# tifffile's axis codes: Y is rows, X columns, S samples, C channels, T time and Q unknown.
_AXIS_CODES = {"hwc": "YXS", "chw": "CYX", "frames": "TYX"}
_PHOTOMETRIC_TAG = 262


def decode_tiff(path: Path, axes: str | None) -> DecodedImage:
    """Decode the first frame. `axes` overrides the layout of a 3-D array stored page by page."""
    try:
        tiff = tifffile.TiffFile(path)
    except tifffile.TiffFileError as error:
        # TIFF is the last format that is tried.
        raise InputError(
            "it is not an image, or its header is damaged; use PNG, JPEG, TIFF, HEIC or NPY"
        ) from error
    with tiff:
        if not tiff.pages:
            raise EOFError("it ends before its first page")
        page = tiff.pages.first
        photometric = _get_photometric_name(page)
        # The first page of a camera raw file is only a thumbnail.
        is_thumbnail = page.is_reduced and page.subifds
        if page.is_dng or is_thumbnail or photometric in ("CFA", "LINEAR_RAW"):
            raise InputError("it is a camera raw file; convert it to a 16-bit TIFF first")
        if photometric == "YCBCR" and "JPEG" not in tifffile.COMPRESSION(page.compression).name:
            return _decode_ycbcr(path)

        decoded = _decode_first_frame(tiff, axes)
        if photometric == "PALETTE":
            if decoded.samples.shape[2] > page.samplesperpixel:
                return decoded  # The palette is only ImageJ's display table for the first channel.
            if page.colormap is not None:
                return _apply_palette(decoded, page.colormap)
    if photometric not in _COLOR_MODELS:
        raise InputError(
            f"its photometric interpretation {photometric} is not supported; export it as RGB"
        )
    return replace(decoded, color_model=_COLOR_MODELS[photometric])


def _get_photometric_name(page: tifffile.TiffPage) -> str:
    if _PHOTOMETRIC_TAG not in page.tags:
        return "MINISBLACK"
    return tifffile.PHOTOMETRIC(page.photometric).name


def _decode_ycbcr(path: Path) -> DecodedImage:
    with disable_pillow_limits(), Image.open(path, formats=["TIFF"]) as image:
        check_image_size((image.height, image.width, 3))
        return DecodedImage(np.asarray(image.convert("RGB")))


def _decode_first_frame(tiff: tifffile.TiffFile, axes: str | None) -> DecodedImage:
    page = tiff.pages.first
    samples, frame_count = _read_samples(tiff, axes)
    is_packed = samples.dtype.kind == "u" and page.bitspersample < 8 * samples.itemsize <= 16
    extra_sample = page.extrasamples[-1] if page.extrasamples else None
    is_premultiplied = extra_sample == tifffile.EXTRASAMPLE.ASSOCALPHA
    return DecodedImage(
        samples,
        max_value=2**page.bitspersample - 1 if is_packed else None,
        peak=_read_declared_peak(tiff),
        has_alpha=is_premultiplied or extra_sample == tifffile.EXTRASAMPLE.UNASSALPHA,
        is_premultiplied=is_premultiplied,
        orientation=page.tags.valueof("Orientation", 1),
        profile=page.iccprofile,
        frame_count=frame_count,
    )


def _apply_palette(decoded: DecodedImage, colormap: Array) -> DecodedImage:
    # Writers scale 8-bit colors to 16 bits by 257, by 256 or not at all.
    shift = 8 if colormap.max() > 255 else 0
    palette = (colormap.T >> shift).astype(np.uint8)
    indices = decoded.samples[..., 0].astype(np.uint16)
    samples = np.dstack([palette[indices], decoded.samples[..., 1:]]).astype(np.uint8)
    return replace(decoded, samples=samples, max_value=None, peak=None, color_model="palette")


def _read_declared_peak(tiff: tifffile.TiffFile) -> float | None:
    if match := re.search(r'SignificantBits="(\d\d?)"', tiff.ome_metadata or ""):
        return 2 ** int(match[1]) - 1
    tags = tiff.pages.first.tags
    max_values = tags.valueof("SMaxSampleValue") or tags.valueof("MaxSampleValue")
    return float(np.max(max_values)) if max_values else None


def _check_pixel_data(tiff: tifffile.TiffFile) -> None:
    page = tiff.pages.first
    if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
        raise EOFError("it ends inside its pixel data")
    if page.compression != tifffile.COMPRESSION.JPEG:
        return
    segments = tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts)
    for segment, _ in cast("Iterator[tuple[bytes | None, int]]", segments):
        if not segment:  # An omitted strip or tile.
            continue
        if page.jpegtables:
            # Join them without the tables' end marker and the segment's start marker.
            check_jpeg_stream(page.jpegtables[:-2] + segment[2:])
        else:
            check_jpeg_stream(segment)


def _infer_layout(series: tifffile.TiffPageSeries) -> str:
    """Return "hwc" if the pages of an unlabeled 3-D array are rows, and "frames" if frames."""
    distinct_axis = infer_channel_axis_from_shape(series.shape)
    if distinct_axis is None:
        check_memory(series.nbytes, "the whole stack", "pass --axes frames for its first page")
        distinct_axis = infer_channel_axis(series.asarray())
    if distinct_axis is None:
        raise InputError(
            f"its array of shape {series.shape} may be a cube or a stack; pass --axes hwc if"
            " the channels come last, chw if they come first, or frames for the first page"
        )
    return "hwc" if distinct_axis == "last" else "frames"


def _read_samples(tiff: tifffile.TiffFile, axes: str | None) -> tuple[Array, int]:
    """Return the first frame as (H, W, C), with the C and S axes merged, and the frame count."""
    page = tiff.pages.first
    series = tiff.series[0]
    _check_pixel_data(tiff)
    axis_codes = series.axes
    if axis_codes == "QYX" or (axes and axis_codes[1:] == "YX"):
        axis_codes = _AXIS_CODES[axes or _infer_layout(series)]

    source: tifffile.TiffPage | tifffile.TiffPageSeries
    has_rows_as_pages = axis_codes == "YXS" and series.axes != "YXS"
    if "C" in axis_codes or has_rows_as_pages:
        source = series
        frame_count = 1
    else:
        source = page
        axis_codes = page.axes
        # ImageJ writes only one page header for a large stack.
        imagej_frame_count = (tiff.imagej_metadata or {}).get("images", 1)
        frame_count = max(len(tiff.pages), imagej_frame_count)

    sizes = dict(zip(axis_codes, source.shape, strict=True))
    shape = (sizes["Y"], sizes["X"], sizes.get("C", 1) * sizes.get("S", 1))
    check_image_size(shape)
    check_memory(source.nbytes, "the whole stack", "save one frame of it")
    image_axes = [axis_codes.index(code) for code in "YXCS" if code in axis_codes]
    stack = np.moveaxis(source.asarray(), image_axes, range(-len(image_axes), 0))
    first_frame = stack[(0,) * (len(axis_codes) - len(image_axes))]
    return first_frame.reshape(shape), max(frame_count, stack.size // math.prod(shape))
