"""The forward model of parallel MRI: coil sensitivities, then undersampled Fourier transforms."""

import numpy as np
import scipy.fft

from cs_image._util import parallel
from cs_image._util.arrays import Array, view_as_complex, view_as_real
from cs_image.operators.base import PictureOperator, Subband
from cs_image.operators.density import compute_squared_radius_grid, group_into_rings


class Coils(PictureOperator):
    """The spectrum of a complex image times each of the sensitivity `maps`, sampled at `mask`.

    The signal is a (2, H, W) stack of the real and the imaginary part. Zero frequency is at
    ``mask[0, 0]``. The rows are ordered by frequency, from low to high, then by coil, then by part.
    """

    def __init__(self, maps: Array, mask: Array) -> None:
        self._maps = maps
        self._conjugate_maps = maps.conj()
        row_frequencies, column_frequencies = (
            np.minimum(np.arange(length), length - np.arange(length)) for length in mask.shape
        )
        squared_radii = compute_squared_radius_grid(row_frequencies, column_frequencies, mask.shape)
        self._indices, rings = group_into_rings(squared_radii.reshape(-1), mask.reshape(-1))
        rows_per_frequency = 2 * len(maps)
        self.shape = (2, *mask.shape)
        self.count = rows_per_frequency * self._indices.size
        self.bands = tuple(
            Subband(
                start=rows_per_frequency * ring.start,
                stop=rows_per_frequency * ring.stop,
                size=rows_per_frequency * ring.size,
                is_mixed=False,
                group_size=rows_per_frequency,
            )
            for ring in rings
        )
        self.orthonormal = len(maps) == 1 and np.allclose(np.abs(maps), 1)

    def extract_measurements(self, kspace: Array) -> Array:
        """Return the sampled entries of a (coils, H, W) `kspace`, in the order of the rows."""
        samples = kspace.reshape(len(kspace), -1).T[self._indices]
        return view_as_real(samples).reshape(-1)

    def forward(self, x: Array) -> Array:
        """Return the measurements of the (2, H, W) stack `x`."""
        image = np.empty(x.shape[1:], np.result_type(x, np.complex64))
        image.real, image.imag = x

        def sample_coil(sensitivity: Array) -> Array:
            spectrum = scipy.fft.fft2(sensitivity * image, norm="ortho", overwrite_x=True)
            return spectrum.take(self._indices)

        samples = np.column_stack(parallel.map_parallel(sample_coil, self._maps))
        return view_as_real(samples).reshape(-1)

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`, as a (2, H, W) stack."""
        samples = view_as_complex(y).reshape(-1, len(self._maps)).T

        def back_project_coil(coil: int) -> Array:
            spectrum = np.zeros(self.shape[1:], samples.dtype)
            spectrum.put(self._indices, samples[coil])
            coil_image = scipy.fft.ifft2(spectrum, norm="ortho", overwrite_x=True)
            return np.multiply(coil_image, self._conjugate_maps[coil], out=coil_image)

        image = np.asarray(sum(parallel.map_parallel(back_project_coil, range(len(samples)))))
        return np.array([image.real, image.imag])
