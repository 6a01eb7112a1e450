"""Read and write image files. docs/pictures.md specifies the handling of each format."""

from pathlib import Path

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_float_image
from cs_image.catalog import AXES
from cs_image.errors import InputError, check_choice
from cs_image.files import profiles
from cs_image.files.decoders import NETPBM_SUFFIXES, decode_file
from cs_image.files.encoders import OUTPUT_FORMATS, OutputFormat
from cs_image.files.normalization import (
    COMPOSITED_ON_WHITE_NOTE,
    normalize_image,
    normalize_image_with_nan,
    squeeze_channel_axis,
)
from cs_image.files.output import StrPath, atomic_write
from cs_image.imaging.image_data import Depth, ImageData, infer_peak

IMAGE_SUFFIXES = frozenset(
    {*OUTPUT_FORMATS, *NETPBM_SUFFIXES, ".jpe", ".jfif", ".gif", ".heic", ".heif", ".hif"}
)
"""The lower-case suffixes of the files that `read_picture` reads."""

_INTEGER_DTYPES: dict[Depth, type[np.unsignedinteger]] = {8: np.uint8, 16: np.uint16}


def read_image(path: StrPath, *, axes: str | None = None) -> Array:
    """Read an image file as a float32 array.

    Parameters
    ----------
    path : str or path-like
        A file in any format that docs/pictures.md lists.
    axes : {"hwc", "chw", "frames"}, optional
        The layout of a 3-D array whose file does not declare one. By default it is inferred.

    Returns
    -------
    ndarray
        Shape (H, W) or (H, W, C). Unsigned 8-bit and 16-bit samples are scaled to [0, 1], and all
        others keep their units.

    Raises
    ------
    InputError
        If the file is missing, corrupt, too large or in an unsupported format.

    Examples
    --------
    >>> import cs_image
    >>> cs_image.write_picture("text.png", cs_image.sample("text"))
    >>> cs_image.read_image("text.png").shape
    (172, 448)
    """
    return read_picture(path, axes=axes).pixels


def read_picture(
    path: StrPath, *, srgb: bool = False, axes: str | None = None, allow_nan: bool = False
) -> ImageData:
    """Read the first frame of an image file, with its metadata.

    The EXIF orientation is applied, and transparency is composited on a plain background.

    Parameters
    ----------
    path : str or path-like
        A file in any format that docs/pictures.md lists.
    srgb : bool, default False
        Convert the pixels to sRGB, for outputs that cannot store an ICC profile. By default they
        stay in the file's color space, and its profile is returned with them.
    axes : {"hwc", "chw", "frames"}, optional
        The layout of a 3-D array whose file does not declare one. By default it is inferred.
    allow_nan : bool, default False
        Return non-finite samples as NaN instead of rejecting the file.

    Returns
    -------
    ImageData
        The `pixels`, as from `read_image`, with their `peak`, `depth`, `profile` and `notes`.

    Raises
    ------
    InputError
        If the file is missing, corrupt, too large or in an unsupported format.
    """
    path = Path(path)
    if axes is not None:
        check_choice("axes", axes, AXES)
    try:
        if path.is_dir():
            raise InputError("it is a directory; pass the path of an image inside it")
        if path.stat().st_size == 0:
            raise InputError("the file is empty; save or copy it again")
        normalize = normalize_image_with_nan if allow_nan else normalize_image
        return normalize(decode_file(path, axes), srgb=srgb)
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has its own exception types for a corrupt file.
        raise InputError(f"cannot read {path}: {_describe_read_error(error)}") from error


def read_mask(path: StrPath) -> Array:
    """Read an image in which white marks the selected pixels."""
    image = read_picture(path)
    if COMPOSITED_ON_WHITE_NOTE in image.notes:
        raise InputError(
            f"{path} is partly transparent, which is ambiguous in a mask; save it as white on black"
        )
    return image.pixels


def write_picture(
    path: StrPath,
    pixels: Array,
    *,
    depth: Depth = 8,
    white: float | None = None,
    profile: bytes | None = None,
) -> None:
    """Write an image file atomically, replacing any file at `path`.

    Parameters
    ----------
    path : str or path-like
        Its suffix selects the format. Missing directories are created.
    pixels : array_like
        Shape (H, W) or (H, W, C). Only TIFF and NPY can store complex pixels.
    depth : {8, 16, "float"}, default 8
        Integer depths store [0, `white`] and clip other values; "float" stores the values
        unchanged. A format that does not support `depth` uses its most precise one.
    white : float, optional
        The value that maps to the largest integer. The default is 1, or the peak of values that
        are clearly on another scale.
    profile : bytes, optional
        An ICC profile, which is the only metadata written. If the format cannot embed it, integer
        samples are converted to sRGB.

    Raises
    ------
    InputError
        If the format is unknown, or cannot store the shape or dtype of `pixels`.

    Examples
    --------
    >>> write_picture("ramp.png", np.tile(np.linspace(0, 1, 64), (8, 1)), depth=16)
    """
    pixels = squeeze_channel_axis(np.asarray(pixels))
    output_format = check_format(path, pixels.shape)
    if np.iscomplexobj(pixels):
        check_format(path, max_value=None)
        depth = "float"
    elif depth not in output_format.depths:
        depth = output_format.depths[-1]

    if depth == "float":
        samples = as_float_image(pixels)
    elif pixels.dtype == _INTEGER_DTYPES[depth]:
        samples = pixels
    else:
        float_pixels = as_float_image(pixels)
        max_value = white or _infer_max_value(pixels)
        samples = quantize_image(float_pixels, max_value, _INTEGER_DTYPES[depth])

    profile = profiles.filter_profile(profile, _count_channels(samples.shape))
    if profile and not output_format.supports_profile and depth != "float":
        samples = squeeze_channel_axis(profiles.convert_to_srgb(np.atleast_3d(samples), profile))
        profile = None
    with atomic_write(path) as file:
        output_format.write(file, np.ascontiguousarray(samples), profile)


def check_format(
    path: StrPath, shape: tuple[int, ...] = (), max_value: float | None = 1.0
) -> OutputFormat:
    """Return the format of `path`, or raise `InputError` if it cannot store an image of `shape`.

    ``max_value=None`` means that the values are signed or complex, which requires a float format.
    """
    suffix = Path(path).suffix.lower()
    output_format = OUTPUT_FORMATS.get(suffix)
    if output_format is None:
        reason = f"the suffix {suffix!r} is not a writable format; use {', '.join(OUTPUT_FORMATS)}"
    elif (
        shape
        and output_format.channel_counts
        and _count_channels(shape) not in output_format.channel_counts
    ):
        reason = f"{suffix} cannot store a {_count_channels(shape)}-channel image; use .tif or .npy"
    elif shape and max(shape[:2]) > output_format.max_size:
        reason = (
            f"{suffix} stores at most {output_format.max_size} pixels per side, but the image is"
            f" {shape[1]}x{shape[0]}; use .png or .tif"
        )
    elif max_value is None and "float" not in output_format.depths:
        reason = f"{suffix} cannot store this image's range of values; use .tif or .npy"
    else:
        return output_format
    raise InputError(f"cannot write {path}: {reason}")


def quantize_image(
    pixels: Array, max_value: float, dtype: type[np.unsignedinteger] = np.uint8
) -> Array:
    """Clip to [0, `max_value`], scale to the full range of `dtype`, and round."""
    full_scale = np.iinfo(dtype).max
    samples = np.empty(pixels.shape, dtype)

    def quantize_strip(rows: slice) -> None:
        strip = np.clip(pixels[rows], 0, max_value) / np.float32(max_value)
        np.multiply(strip, full_scale, out=strip)
        samples[rows] = np.rint(strip, out=strip)

    parallel.map_strips(quantize_strip, pixels.shape)
    return samples


def _describe_read_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "there is no such file; check the name"
    if isinstance(error, PermissionError | NotADirectoryError):
        return f"{str(error.strerror).lower()}; check the path and its permissions"
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"it is truncated, damaged or an unsupported variant ({cause}); copy or export it again"


def _infer_max_value(pixels: Array) -> float:
    # A reconstruction in [0, 1] may overshoot, but not by a factor of 2.
    is_other_scale = pixels.dtype.kind != "f" or pixels.max() >= 2
    return infer_peak(pixels) if is_other_scale else 1.0


def _count_channels(shape: tuple[int, ...]) -> int:
    return shape[2] if len(shape) > 2 else 1
