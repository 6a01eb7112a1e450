"""The simulated detector: additive noise and quantization of the measurements."""

import math
from typing import NamedTuple

import numpy as np

from cs_image import randomness
from cs_image._util.arrays import Array, compute_rms
from cs_image.pipeline.config import SensingConfig

# No operator draws from the streams from this one on, so equal seeds still give independent noise.
_FIRST_NOISE_STREAM = 100
# The quantizer is linear up to this multiple of the median magnitude, and logarithmic beyond.
_KNEE_SCALE = 3
# The typical quantization error over the error at zero.
_TYPICAL_ERROR_SCALE = 1.2


class Quantization(NamedTuple):
    """Quantized `values`, the error of a typical one, and the RMS error over all of them."""

    values: Array
    typical_error: float = 0.0
    rms_error: float = 0.0


def quantize_values(values: Array, bits: int) -> Quantization:
    """Quantize `values` to 2**bits levels, as a companding converter does.

    On uniform levels, the image's mean alone would use up the range.
    """
    knee = _KNEE_SCALE * float(np.median(np.abs(values))) or compute_rms(values) or 1.0
    compressed = np.arcsinh(values.astype(np.float64) / knee)
    minimum = compressed.min()
    step = float(np.ptp(compressed)) / (2**bits - 1)
    if not step:
        return Quantization(values)
    codes = np.rint((compressed - minimum) / step)
    quantized = knee * np.sinh(minimum + step * codes)
    error_at_zero = knee * step / math.sqrt(12)
    # The error grows with the magnitude, but the two extremes lie exactly on a level.
    error_growth = np.delete(np.hypot(1, quantized / knee), [values.argmin(), values.argmax()])
    return Quantization(
        quantized.astype(np.float32),
        typical_error=_TYPICAL_ERROR_SCALE * error_at_zero,
        rms_error=error_at_zero * compute_rms(error_growth),
    )


class SimulatedReadout:
    """Adds noise to successive rounds of measurements and quantizes them."""

    def __init__(self, config: SensingConfig) -> None:
        self._config = config
        self._counts: list[int] = []
        self._variances: list[tuple[float, float]] = []

    def read_values(self, values: Array) -> Array:
        """Return the detector's output for the next round of exact `values`."""
        config = self._config
        if config.noise:
            stream = _FIRST_NOISE_STREAM + len(self._counts)
            noise = config.noise * randomness.normal(config.noise_seed, stream, values.size)
            values = values + noise.astype(np.float32)
        output = quantize_values(values, config.bits) if config.bits else Quantization(values)
        self._counts.append(values.size)
        self._variances.append((output.typical_error**2, output.rms_error**2))
        return output.values

    def compute_errors(self) -> tuple[float, float]:
        """Return `Spec.noise` and `Spec.rounding` for all rounds so far."""
        variances = np.average(self._variances, axis=0, weights=self._counts)
        typical_variance, mean_variance = variances.tolist()
        noise_std = math.sqrt(self._config.noise**2 + typical_variance)
        return noise_std, math.sqrt(max(mean_variance - typical_variance, 0))
