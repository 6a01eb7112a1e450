"""The Gaussian model of natural images: its linear estimate, and samples from it."""

import math

import numpy as np
import scipy

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.imaging.color import mix_channels
from cs_image.operators.base import Operator
from cs_image.operators.combinators import Composed
from cs_image.operators.projection import Projection

# The power spectrum of a photograph decays as the frequency to the negative of this exponent.
_SPECTRAL_EXPONENT = 2.6
# The amplitude of chroma detail over that of luma detail.
_CHROMA_AMPLITUDE = 0.2
# Further iterations refine high frequencies, which a denoiser recovers better.
_MAX_ITERATIONS = 25
# Rows whose RMS response to a constant image is below this do not measure the mean.
_MIN_CONSTANT_RESPONSE = 1e-3


def fit_constant_image(
    op: Operator, y: Array, row_mask: Array | None = None
) -> tuple[Array, Array]:
    """Return the least-squares constant image and its measurements, for unit-norm rows."""
    image = memory.allocate_array(op.shape, y.dtype)
    image.fill(1)
    response = op.forward(image)
    masked_response = response if row_mask is None else response * row_mask
    response_rms = compute_rms(masked_response)
    mean = 0.0
    if response_rms > _MIN_CONSTANT_RESPONSE:
        mean = np.einsum("i,i", masked_response, y, dtype=float) / (response_rms**2 * y.size)
    image.fill(mean)
    return image, float(mean) * response


class WienerFilter:
    """Gaussian images whose covariance C is diagonal in the DCT, measured by some rows of A.

    The planes of a stack are independent, unless a unit vector `spectrum` gives their first
    principal axis.
    """

    def __init__(self, op: Operator, row_mask: Array | None, spectrum: Array | None = None) -> None:
        self._op = op
        self._row_mask = row_mask
        self._amplitudes = _compute_amplitudes(*op.shape[-2:])
        self._mixing = None if spectrum is None else _compute_mixing_matrix(spectrum)
        is_large = math.prod(op.shape) > parallel.MIN_PARALLEL_SIZE
        self._worker_count = parallel.get_thread_count() if is_large else 1
        whitened_op = Composed(
            op, op.shape, self.synthesize_image, self._apply_synthesis_adjoint, is_unitary=False
        )
        self._projection = Projection(whitened_op, row_mask)

    def synthesize_image(self, white_noise: Array) -> Array:
        """Return the image of the model that corresponds to `white_noise`, with the same RMS."""
        planes = scipy.fft.idctn(
            white_noise * self._amplitudes,
            axes=(-2, -1),
            norm="ortho",
            overwrite_x=True,
            workers=self._worker_count,
        )
        return planes if self._mixing is None else mix_channels(planes, self._mixing)

    def _apply_synthesis_adjoint(self, image: Array) -> Array:
        planes = image if self._mixing is None else mix_channels(image, self._mixing)
        spectrum = scipy.fft.dctn(planes, axes=(-2, -1), norm="ortho", workers=self._worker_count)
        return spectrum * self._amplitudes

    def estimate_image(self, y: Array, noise_std: float = 0.0) -> Array:
        """Return the best constant plus about C Aᵀ(A C Aᵀ + noise_std² I)⁻¹ of the residual."""
        constant, predicted = fit_constant_image(self._op, y, self._row_mask)
        residual = y - predicted
        damping = (noise_std / (compute_rms(residual) or math.inf)) ** 2
        white_noise = self._projection(residual, damping, max_iter=_MAX_ITERATIONS).x
        return constant + self.synthesize_image(white_noise)


def _compute_amplitudes(height: int, width: int) -> Array:
    """Return the standard deviation of each DCT coefficient, normalized to an RMS of 1."""
    frequencies = np.hypot.outer(np.arange(height) / height, np.arange(width) / width)
    amplitudes = np.maximum(frequencies, 1 / max(height, width)) ** (-_SPECTRAL_EXPONENT / 2)
    return (amplitudes / compute_rms(amplitudes)).astype(np.float32)


def _compute_mixing_matrix(spectrum: Array) -> Array:
    """Return the square root of the covariance between planes. It preserves the RMS."""
    minor_amplitude = _CHROMA_AMPLITUDE * math.sqrt(2 / max(spectrum.size - 1, 2))
    mixing = minor_amplitude * np.eye(spectrum.size)
    mixing += (1 - minor_amplitude) * np.outer(spectrum, spectrum)
    return mixing / (compute_rms(mixing) * math.sqrt(spectrum.size))
