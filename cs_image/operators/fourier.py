"""Fourier sampling. A complex sample is two measurements: its real and imaginary parts, times √2.

The spectrum of a real image is Hermitian, so only the half that `rfft2` returns is used. A *sample*
is a flat index into that half. Its *parts* are the indices 2 × sample (real) and 2 × sample + 1
(imaginary) into the half, viewed as real numbers.
"""

import numpy as np
import scipy.fft

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.operators.base import PictureOperator
from cs_image.operators.density import (
    compute_priorities,
    compute_squared_radius_grid,
    group_into_rings,
    sample_variable_density,
)


class HalfSpectrum:
    """The layout of the `rfft2` of a plane of `shape`.

    Attributes
    ----------
    width : int
        The number of columns of the half spectrum.
    is_self_conjugate_column : ndarray of bool with shape (H, width)
        True in the columns that contain the conjugates of their own samples.
    is_real : ndarray of bool with shape (H, width)
        True for the samples that are their own conjugates.
    squared_radii : ndarray of shape (H * width,)
        The squared frequency of each sample.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = height, width = shape
        rows = np.arange(height)
        columns = np.arange(width // 2 + 1)
        self.width = columns.size
        self.is_self_conjugate_column = np.broadcast_to(
            2 * columns % width == 0, (height, self.width)
        )
        self.is_real = self.is_self_conjugate_column & (2 * rows % height == 0)[:, None]
        self._is_independent = ~self.is_self_conjugate_column | (2 * rows <= height)[:, None]
        row_frequencies = np.minimum(rows, height - rows)
        self.squared_radii = compute_squared_radius_grid(row_frequencies, columns, shape).reshape(
            -1
        )

    def list_parts(self) -> Array:
        """Return the H × W parts that determine the spectrum, in ascending order."""
        has_imaginary_part = self._is_independent & ~self.is_real
        return np.flatnonzero(np.stack([self._is_independent, has_imaginary_part], axis=-1))

    def sort_by_priority(self, seed: int) -> Array:
        """Return the independent samples in the order that `Fourier` adds them as `count` grows."""
        samples = np.flatnonzero(self._is_independent)
        priorities = compute_priorities(self.squared_radii[samples], seed, draw_indices=samples)
        return samples[np.argsort(priorities, kind="stable")]

    def get_frequencies(self, samples: Array) -> Array:
        """Return the signed (vertical, horizontal) cycles per image of each of `samples`."""
        height = self.shape[0]
        rows, columns = np.divmod(samples, self.width)
        return np.column_stack([np.where(2 * rows > height, rows - height, rows), columns])

    def locate_samples(self, frequencies: Array) -> tuple[Array, Array]:
        """Return the independent sample of each frequency, and whether it is the conjugate."""
        rows, columns = (frequencies % self.shape).T
        is_outside = columns >= self.width
        is_conjugate = is_outside | ~self._is_independent[rows, np.where(is_outside, 0, columns)]
        stored_frequencies = np.where(is_conjugate[:, None], -frequencies, frequencies)
        rows, columns = (stored_frequencies % self.shape).T
        return rows * self.width + columns, is_conjugate


class FourierParts(PictureOperator):
    """The listed `parts` of a half spectrum, which may contain duplicates."""

    def __init__(self, half_spectrum: HalfSpectrum, parts: Array) -> None:
        self.shape = half_spectrum.shape
        self.count = parts.size
        self.parts = parts
        self.orthonormal = self.random or np.unique(parts).size == parts.size
        self._half_spectrum = half_spectrum
        samples = parts // 2
        self.gains = np.where(half_spectrum.is_real.flat[samples], 1, np.sqrt(2))
        # `irfft2` adds the conjugate of each sample, except in the self-conjugate columns.
        is_self_conjugate = half_spectrum.is_self_conjugate_column.flat[samples]
        self._adjoint_gains = np.where(is_self_conjugate, self.gains, 1 / self.gains)

    def compute_squared_radii(self) -> Array:
        """Return the squared frequency of each row."""
        return self._half_spectrum.squared_radii[self.parts // 2]

    def compute_all_squared_radii(self) -> Array:
        """Return the squared frequency of every part of the spectrum, measured or not."""
        return self._half_spectrum.squared_radii[self._half_spectrum.list_parts() // 2]

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        x = as_kernel_array(x, self.shape)
        spectrum = scipy.fft.rfft2(x, norm="ortho", workers=parallel.get_thread_count())
        return np.multiply(spectrum.view(x.dtype).take(self.parts), self.gains, dtype=x.dtype)

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        y = as_kernel_array(y, (self.count,))
        spectrum_shape = self.shape[0], self._half_spectrum.width
        spectrum = np.zeros(spectrum_shape, np.promote_types(y.dtype, np.complex64))
        values = np.multiply(y, self._adjoint_gains, dtype=y.dtype)
        np.add.at(spectrum.view(y.dtype).reshape(-1), self.parts, values)
        thread_count = parallel.get_thread_count()
        return scipy.fft.irfft2(spectrum, self.shape, norm="ortho", workers=thread_count)


class FourierMask(FourierParts):
    """The samples of a Hermitian-symmetric (H, W) `mask`, with zero frequency at ``mask[0, 0]``."""

    def __init__(self, mask: Array) -> None:
        half_spectrum = HalfSpectrum((mask.shape[0], mask.shape[1]))
        parts = half_spectrum.list_parts()
        samples = parts // 2
        is_sampled = mask[:, : half_spectrum.width].flat[samples]
        indices, self.bands = group_into_rings(half_spectrum.squared_radii[samples], is_sampled)
        super().__init__(half_spectrum, parts[indices])


class Fourier(FourierParts):
    """Random samples that are denser at low frequencies, as in MRI."""

    random = True

    def __init__(self, shape: tuple[int, int], count: int, seed: int) -> None:
        half_spectrum = HalfSpectrum(shape)
        parts = half_spectrum.list_parts()
        samples = parts // 2
        indices, self.bands = sample_variable_density(
            half_spectrum.squared_radii[samples], count, seed, draw_indices=samples
        )
        super().__init__(half_spectrum, parts[indices])
