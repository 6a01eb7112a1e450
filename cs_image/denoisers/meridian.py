"""Denoisers for a meridian prior on wavelet coefficients.

Both apply one iteration of the MBCS fixed point of Carrillo, Aysal and Barner (2010),
c ← c V / (V + λ) with V = (δ + a) a, where the paper has a = |c|. Here a is bounded below by the
noise level, so that no coefficient locks at zero, and λ decreases with that level.
"""

from dataclasses import dataclass

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.denoisers.base import pad_symmetric
from cs_image.kernels.planes import shrink_meridian
from cs_image.transforms.bases import Basis, Region
from cs_image.transforms.wavelets import Wavelet

# Padding, in pixels, that separates the image from the wraparound of the periodic transform.
_MARGIN = 8
# The shifts of cycle spinning have a period of at most 2⁵ pixels, which limits the padding.
_MAX_SHIFT_LEVELS = 5
# Adds this multiple of the measurement noise variance to λ in the pilot estimate. Otherwise that
# noise is mistaken for detail.
_PILOT_NOISE_WEIGHT = 5.0
# Smaller images are shrunk faster without threads.
_MIN_PARALLEL_PIXELS = 2**17


@dataclass
class LocalMeridian:
    """The denoiser for photographs: a and δ come from each coefficient's neighbors in a pilot.

    The pilot estimate is a first shrinkage of the same coefficients.

    Attributes
    ----------
    wavelet : str
        The name of the wavelet.
    levels : int
        The number of decomposition levels.
    floor_scale : float
        a² is the local mean square plus ``floor_scale`` σ².
    delta_scale : float
        δ is this multiple of the local mean magnitude.
    weight : float
        λ is this multiple of σ².
    noise_std : float
        The standard deviation of the measurement noise.
    use_cycle_spinning : bool
        Whether each call shifts the image differently, which suppresses grid artifacts.
    """

    wavelet: str = "db8"
    levels: int = 4
    floor_scale: float = 1.5
    delta_scale: float = 4.0
    weight: float = 15.0
    noise_std: float = 0.0
    use_cycle_spinning: bool = True

    def __post_init__(self) -> None:
        self._shift_index = 0

    def __call__(self, image: Array, sigma: float) -> Array:
        """Denoise an (H, W) `image` whose noise has the standard deviation `sigma`."""
        image = as_kernel_array(image, image.shape)
        height, width = image.shape
        period = 2 ** min(self.levels, _MAX_SHIFT_LEVELS)
        padded_shape = (
            (height // period + 2) * period + 2 * _MARGIN,
            (width // period + 2) * period + 2 * _MARGIN,
        )
        if self.use_cycle_spinning:
            self._shift_index += 1
        top = _MARGIN + 5 * self._shift_index % period
        left = _MARGIN + (3 * self._shift_index + self._shift_index // 2) % period

        # Each full-size intermediate is released as soon as the next exists.
        basis = Wavelet(self.wavelet, padded_shape, self.levels)
        coefficients = basis.forward(pad_symmetric(image, top, left, padded_shape))
        coefficients = self.shrink_coefficients(coefficients, basis, sigma)
        denoised = basis.inverse(coefficients)
        del coefficients
        return memory.copy_array(denoised[top : top + height, left : left + width])

    def shrink_coefficients(self, coefficients: Array, basis: Wavelet, sigma: float) -> Array:
        """Return `coefficients` with the details shrunk and the approximation unchanged."""
        shrunk = memory.allocate_like(coefficients)
        floor = self.floor_scale * sigma**2
        weight = self.weight * sigma**2
        pilot_weight = weight + _PILOT_NOISE_WEIGHT * min(self.noise_std, 2 * sigma) ** 2

        def shrink_strip(rows: slice) -> None:
            top = max(rows.start - 1, 0)  # The 3×3 neighborhood needs a halo of one row.
            strip = coefficients[top : rows.stop + 1]
            pilot = memory.allocate_like(strip)
            shrink_meridian(strip, strip, floor, self.delta_scale, pilot_weight, 0, pilot)
            start_row = rows.start - top
            shrink_meridian(strip, pilot, floor, self.delta_scale, weight, start_row, shrunk[rows])

        parallel.map_strips(shrink_strip, basis.shape)
        approximation_region = basis.subbands[0].region
        shrunk[approximation_region] = coefficients[approximation_region]
        return shrunk


@dataclass
class SparseMeridian:
    """The denoiser for images that are exactly sparse in a basis: no shifts, one δ per subband.

    a and δ come from the coefficients that the previous call produced.

    Attributes
    ----------
    basis : Basis
        The sparsifying basis.
    floor_scale : float
        a² is the squared coefficient plus ``floor_scale`` σ².
    delta_scale : float
        δ is this multiple of the median magnitude in the subband.
    weight : float
        λ is this multiple of σ².
    """

    basis: Basis
    floor_scale: float = 1.0
    delta_scale: float = 3.0
    weight: float = 10.0

    def __post_init__(self) -> None:
        self._previous_coefficients: Array | None = None

    def __call__(self, image: Array, sigma: float) -> Array:
        """Denoise an (H, W) `image` whose noise has the standard deviation `sigma`."""
        coefficients = self.basis.forward(image)
        guide = coefficients if self._previous_coefficients is None else self._previous_coefficients

        def shrink_region(region: Region) -> None:
            subband = guide[region]
            delta = self.delta_scale * np.median(np.abs(subband[::3, ::3]))
            a = np.sqrt(subband * subband + self.floor_scale * sigma**2)
            variance = (delta + a) * a
            coefficients[region] *= variance / (variance + self.weight * sigma**2)

        use_threads = image.size > _MIN_PARALLEL_PIXELS
        parallel.map_parallel(shrink_region, self.basis.detail_regions, use_threads=use_threads)
        self._previous_coefficients = coefficients
        return self.basis.inverse(coefficients)
