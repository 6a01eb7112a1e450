"""Apply ICC profiles with Little CMS. Samples have shape (H, W, C), and floats are in [0, 1]."""

import imagecodecs
import numpy as np

from cs_image._util.arrays import Array

_COLOR_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}  # By channel count.
_COLOR_SPACE_FIELD = slice(16, 20)  # In the profile's header.
_RELATIVE_COLORIMETRIC = 1
_BLACK_POINT_COMPENSATION = 0x2000


def filter_profile(profile: bytes | None, channel_count: int) -> bytes | None:
    """Return `profile` if its color space has `channel_count` channels, and otherwise None."""
    signature = _COLOR_SPACES.get(channel_count, "none").upper().ljust(4).encode()
    return profile if profile and profile[_COLOR_SPACE_FIELD] == signature else None


def convert_to_srgb(samples: Array, profile: bytes) -> Array:
    """Convert to sRGB. Grayscale keeps one channel. A corrupt profile is ignored, as in viewers."""
    if samples.dtype.kind == "f":
        # Little CMS assumes a different range of floats for each color space, so use integers.
        quantized = np.rint(samples.clip(0, 1) * 65535).astype(np.uint16)
        return np.divide(convert_to_srgb(quantized, profile), 65535, dtype=np.float32)
    is_gray = samples.shape[2] == 1
    color_space = _COLOR_SPACES[samples.shape[2]]
    try:
        rgb = _apply_transform(samples[..., 0] if is_gray else samples, profile, color_space)
    except imagecodecs.CmsError:
        return samples
    return rgb[..., 1:2] if is_gray else rgb


def convert_lab_to_srgb(samples: Array) -> Array:
    """Convert from TIFF's CIELab, in which a and b are signed and the white point is D50."""
    lab = samples.view(f"i{samples.itemsize}") / np.float32(256 ** (samples.itemsize - 1))
    lab[..., 0] = samples[..., 0] * np.float32(100 / np.iinfo(samples.dtype).max)
    return _apply_transform(lab, imagecodecs.cms_profile("lab4"), "lab", samples.dtype)


def _apply_transform(
    samples: Array, profile: bytes, color_space: str, dtype: np.dtype | None = None
) -> Array:
    return imagecodecs.cms_transform(
        np.ascontiguousarray(samples),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=color_space,
        planar=False,
        outcolorspace="rgb",
        outdtype=dtype,
        intent=_RELATIVE_COLORIMETRIC,
        flags=_BLACK_POINT_COMPENSATION,
    )
