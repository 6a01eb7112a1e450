"""Rejection of a noise level or a peak that was given in the wrong units."""

import math

from cs_image._util.arrays import Array, compute_rms
from cs_image.errors import InputError, check_number
from cs_image.pipeline.spec import Spec

# A noise level above this multiple of the measurements' RMS cannot be in their units.
_MAX_NOISE_TO_RMS_RATIO = 3


def check_noise_scale(noise: float, max_value: float, depth: int | str) -> None:
    """Reject a `noise` above the image's `max_value`, which was meant in integer grey levels."""
    if noise <= max_value:
        return
    advice = "give it in the image's units"
    if max_value <= 1:
        full_scale = 65535 if depth == 16 else 255
        advice = f"for {noise:g} grey levels of {full_scale}, give {noise:g}/{full_scale}"
    raise InputError(f"noise={noise:g} exceeds the image's maximum value, {max_value:g}; {advice}")


def check_stated_noise(noise: float, spec: Spec, values: Array) -> None:
    """Reject a `noise` that is implausible for the image's range or for the measured `values`."""
    if spec.max_value:
        check_noise_scale(noise, spec.max_value, spec.depth)
        return
    values_rms = compute_rms(values)
    if 0 < _MAX_NOISE_TO_RMS_RATIO * values_rms < noise:
        raise InputError(
            f"noise={noise:g} far exceeds the measurements, whose RMS is {values_rms:.3g};"
            " give it in their units"
        )


def check_peak(peak: float | None, spec: Spec) -> None:
    """Reject a `peak` in grey levels for an image in 0..1, which would add 48 dB or more."""
    check_number("peak", peak, positive=True)
    is_unit_range = spec.depth != "float" and (spec.max_value or math.inf) <= 1
    if peak and peak > 1 and is_unit_range:
        raise InputError(
            f"peak={peak:g}, but this image is scaled to 0..1;"
            f" for {peak:g} of its grey levels, give {peak:g}/{2 ** int(spec.depth) - 1}"
        )
