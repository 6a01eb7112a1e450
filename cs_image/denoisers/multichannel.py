"""Denoisers for a stack of planes, such as color channels or spectral bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.base import DenoiseFunction
from cs_image.imaging.color import compute_principal_axes, mix_channels

MAX_DENOISER_COUNT = 12
"""The maximum number of principal components that get a full denoiser. Each costs as a plane."""

_MIN_DENOISED_COUNT = 3  # The leading components that always get a full denoiser.
_MIN_RELATIVE_RMS = 0.5  # A later component gets one only if its RMS exceeds this multiple of σ.
_POWER_WINDOW_SIZE = 5  # The other components are gated by their mean power in this window.
_POWER_THRESHOLD = 1.0  # The gate is half open at this multiple of σ².
_PCA_SAMPLE_COUNT = 2**15  # The pixel differences from which the principal axes are estimated.
_DIFFERENCE_LAG = 2  # The distance, in pixels, over which those differences are taken.
_PIXELS_PER_TASK = 2**17  # Gated components are batched up to this size.
_MAX_PARALLEL_PIXELS = 2**17  # On larger planes, each denoiser already uses all threads.


@dataclass
class MultichannelDenoiser:
    """Denoise the principal components of a (planes, H, W) stack.

    The minor components are smooth or negligible, so the measurements of all planes effectively
    constrain the first few. The components are recomputed on each call, as the estimate improves.

    Attributes
    ----------
    denoisers : sequence of callable
        One denoiser for each leading component.
    is_thread_safe : bool
        Whether the denoisers may run concurrently.
    """

    denoisers: Sequence[DenoiseFunction]
    is_thread_safe: bool

    def __post_init__(self) -> None:
        self._previous_axes: Array | None = None

    def __call__(self, stack: Array, sigma: float) -> Array:
        """Denoise a `stack` whose noise has the standard deviation `sigma`."""
        axes = self._update_axes(stack)
        components = mix_channels(stack, axes)
        means = components.mean(axis=(1, 2), keepdims=True)
        major_indices = [
            index
            for index in range(min(len(self.denoisers), len(stack)))
            if index < _MIN_DENOISED_COUNT
            or compute_rms(components[index] - means[index]) > _MIN_RELATIVE_RMS * sigma
        ]
        minor_indices = np.delete(np.arange(len(stack)), major_indices)

        def denoise_major(index: int) -> None:
            components[index] = self.denoisers[index](components[index], sigma)

        def denoise_minor(indices: Array) -> None:
            gated = _gate_by_local_power(components[indices] - means[indices], sigma)
            components[indices] = means[indices] + gated

        pixel_count = stack[0].size
        batch_size = _PIXELS_PER_TASK // pixel_count + 1
        tasks: list[Callable[[], None]] = [partial(denoise_major, index) for index in major_indices]
        for start in range(0, minor_indices.size, batch_size):
            tasks.append(partial(denoise_minor, minor_indices[start : start + batch_size]))
        use_threads = self.is_thread_safe and pixel_count < _MAX_PARALLEL_PIXELS
        parallel.map_parallel(lambda task: task(), tasks, use_threads=use_threads)
        return mix_channels(components, axes.T)

    def _update_axes(self, stack: Array) -> Array:
        """Return the principal axes of the pixel differences in `stack`, as rows."""
        # Errors concentrate at edges, so the colors of edges matter, and not those of large areas.
        pixels = stack.reshape(len(stack), -1)
        stride = (stack[0].size // _PCA_SAMPLE_COUNT) | 1  # Odd, to sample all columns.
        differences = pixels[:, _DIFFERENCE_LAG::stride] - pixels[:, :-_DIFFERENCE_LAG:stride]
        axes = compute_principal_axes(differences)
        # A denoiser may retain state from its last input, so no axis may flip its sign.
        previous_axes = np.ones_like(axes) if self._previous_axes is None else self._previous_axes
        axes = axes * np.copysign(1, np.sum(axes * previous_axes, axis=1, keepdims=True))
        self._previous_axes = axes
        return axes


@dataclass(frozen=True)
class PerPlaneDenoiser:
    """Denoise each plane of a stack independently, with its own entry of `denoisers`."""

    denoisers: Sequence[DenoiseFunction]

    def __call__(self, stack: Array, sigma: float) -> Array:
        """Denoise a `stack` whose noise has the standard deviation `sigma`."""
        pairs = zip(self.denoisers, stack, strict=True)
        return np.array([denoiser(plane, sigma) for denoiser, plane in pairs])


def _gate_by_local_power(planes: Array, sigma: float) -> Array:
    """Attenuate `planes` except where their local power exceeds that of the noise.

    A feature of a single channel has little energy in the whole stack, but is significant locally.
    """
    from scipy.ndimage import uniform_filter

    window_shape = (1, _POWER_WINDOW_SIZE, _POWER_WINDOW_SIZE)
    squared_power = uniform_filter(np.square(planes / sigma), window_shape) ** 2
    return planes * (squared_power / (squared_power + _POWER_THRESHOLD**2))
