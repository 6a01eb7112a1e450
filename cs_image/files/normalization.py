"""Convert decoded samples to an upright, opaque float32 image, as docs/pictures.md specifies."""

from dataclasses import replace

import numpy as np

from cs_image._util.arrays import Array, as_float_image, get_full_scale
from cs_image.errors import InputError
from cs_image.files import profiles
from cs_image.files.decoded import DecodedImage
from cs_image.imaging.image_data import Depth, ImageData, compute_value_range, infer_peak

COMPOSITED_ON_WHITE_NOTE = "transparency was composited on white"
_COMPOSITED_ON_BLACK_NOTE = "transparency was composited on black"

_DEPTHS: dict[str, Depth] = {"b1": 8, "u1": 8, "u2": 16}  # By dtype code; others are "float".
_CONVERTED_MODEL_NAMES = {"cmyk": "CMYK", "lab": "Lab"}
_NEAR_WHITE = 0.9  # Above this fraction of the peak, a pixel is invisible on a white background.


def normalize_image(decoded: DecodedImage, *, srgb: bool) -> ImageData:
    """Apply the orientation, color model and alpha channel. With `srgb`, the ICC profile too."""
    samples = _apply_orientation(np.atleast_3d(decoded.samples), decoded.orientation)
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    depth = _DEPTHS.get(samples.dtype.str[1:], "float")
    samples, declared_peak = _expand_to_full_scale(samples, decoded)
    samples, opacity = _split_alpha(samples, decoded)
    if samples.dtype.kind not in "bui":
        samples = as_float_image(samples)
    peak = _select_peak(samples, declared_peak)
    pixels, profile = _convert_colors(samples, decoded, peak, srgb=srgb)

    notes = []
    if decoded.frame_count > 1:
        notes.append(f"the first of {decoded.frame_count} frames was used")
    if decoded.color_model in _CONVERTED_MODEL_NAMES:
        notes.append(f"{_CONVERTED_MODEL_NAMES[decoded.color_model]} was converted to RGB")
    if opacity is not None and opacity.min() < 1:
        premultiplied = pixels if decoded.is_premultiplied else pixels * opacity
        pixels, note = _composite_alpha(premultiplied, opacity, peak)
        notes.append(note)

    # Inversion and color conversion can move the values out of their original range.
    peak = peak if compute_value_range(pixels) <= peak * 1.0001 else infer_peak(pixels)
    pixels = np.ascontiguousarray(squeeze_channel_axis(pixels))
    return ImageData(
        pixels,
        depth=depth,
        profile=profile,
        notes=tuple(notes),
        stored_peak=peak,
        is_quantized=depth != "float",
    )


def normalize_image_with_nan(decoded: DecodedImage, *, srgb: bool) -> ImageData:
    """Apply `normalize_image`, and return non-finite samples as NaN instead of rejecting them."""
    is_missing = ~np.isfinite(decoded.samples)
    if not is_missing.any():
        return normalize_image(decoded, srgb=srgb)
    zero_filled = replace(decoded, samples=np.where(is_missing, 0, decoded.samples))
    image = normalize_image(zero_filled, srgb=srgb)
    pixels = np.atleast_3d(image.pixels)  # A view.
    is_missing = _apply_orientation(np.atleast_3d(is_missing), decoded.orientation)
    pixels[is_missing[..., : pixels.shape[2]]] = np.nan
    return image


def squeeze_channel_axis(pixels: Array) -> Array:
    """Return (H, W, 1) as (H, W), and any other shape unchanged."""
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _apply_orientation(samples: Array, exif_orientation: int) -> Array:
    if exif_orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if exif_orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    if exif_orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return np.ascontiguousarray(samples)


def _expand_to_full_scale(samples: Array, decoded: DecodedImage) -> tuple[Array, float | None]:
    """Map the declared `max_value` to the dtype's full scale.

    Also return the declared peak, if there is one, as a fraction of the full scale.
    """
    full_scale = get_full_scale(samples)
    if not decoded.max_value:
        return samples, None if decoded.peak is None else decoded.peak / full_scale
    if decoded.max_value != full_scale:
        scaled = np.rint(samples * (full_scale / decoded.max_value))
        samples = scaled.clip(0, full_scale).astype(samples.dtype)
    return samples, 1.0


def _split_alpha(samples: Array, decoded: DecodedImage) -> tuple[Array, Array | None]:
    """Return the color channels, and the opacity in [0, 1] or None."""
    if not decoded.has_alpha:
        return samples, None
    opacity = as_float_image(samples[..., -1:])
    # Writers label any fourth channel as alpha by default, but one outside [0, 1] must be data.
    if opacity.min() > -0.01 and opacity.max() < 1.01:
        return samples[..., :-1], opacity
    return samples, None


def _select_peak(samples: Array, declared_peak: float | None) -> float:
    """Use the declared peak for samples of more than 8 bits that respect it; else infer one."""
    inferred_peak = infer_peak(samples)
    if not declared_peak or samples.itemsize == 1:
        return inferred_peak
    if abs(samples.max()) <= declared_peak * get_full_scale(samples):
        return declared_peak - min(float(samples.real.min()), 0)
    return inferred_peak


def _convert_colors(
    samples: Array, decoded: DecodedImage, peak: float, *, srgb: bool
) -> tuple[Array, bytes | None]:
    """Return grayscale, RGB or generic channels in float32, and the profile that still applies."""
    if decoded.color_model == "lab":
        return as_float_image(profiles.convert_lab_to_srgb(samples)), None
    if decoded.color_model == "inverted":
        samples = _invert_samples(samples, peak)
    if decoded.color_model == "palette" and (samples[..., :1] == samples[..., 1:]).all():
        samples = samples[..., :1]

    is_cmyk = decoded.color_model == "cmyk"
    profile = profiles.filter_profile(decoded.profile, samples.shape[2])
    if profile and (srgb or is_cmyk):
        if get_full_scale(samples) > 1:
            samples = profiles.convert_to_srgb(samples, profile)
        else:
            samples = profiles.convert_to_srgb(as_float_image(samples) / peak, profile) * peak
        profile = None
    pixels = as_float_image(samples)
    if is_cmyk and pixels.shape[2] == 4:  # No profile has converted it.
        return (1 - pixels[..., :3]) * (1 - pixels[..., 3:]), None
    return pixels, profile


def _invert_samples(samples: Array, peak: float) -> Array:
    """Convert from white-is-zero. Black is the dtype's maximum if the data span the dtype."""
    spans_dtype = samples.dtype == bool or (get_full_scale(samples) > 1 and peak > 0.25)
    if spans_dtype:
        return ~samples
    return peak + min(float(samples.min()), 0) - as_float_image(samples)


def _composite_alpha(premultiplied: Array, opacity: Array, peak: float) -> tuple[Array, str]:
    """Composite on white, or on black if most visible pixels are near white. Also return a note."""
    if not opacity.any():
        raise InputError("it is fully transparent; export it without its alpha channel")
    is_near_white = premultiplied.min(axis=2, keepdims=True) > _NEAR_WHITE * peak * opacity
    if opacity.sum(where=is_near_white) > opacity.sum() / 2:
        return premultiplied, _COMPOSITED_ON_BLACK_NOTE
    return premultiplied + peak * (1 - opacity), COMPOSITED_ON_WHITE_NOTE
