"""Orthonormal wavelet transforms of a plane of any size, and hard thresholding."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pywt

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.errors import InputError, check_integer, check_number
from cs_image.kernels import dwt
from cs_image.transforms.bases import Region

_DEFAULT_APPROXIMATION_BITS = 4  # By default, the approximation is about 2⁴ samples long.
_MIN_DEFAULT_LEVELS = 4
_WAVELET_HINT = "choose haar, db1 to db38, sym2 to sym20 or coif1 to coif17"

_LevelKernel = Callable[[Array, Array, Array, Array, int, int], None]


class WaveletSubband(NamedTuple):
    """One subband of a wavelet transform.

    Attributes
    ----------
    level : int
        The decomposition level. Level 1 is the finest.
    orientation : {"approximation", "horizontal", "vertical", "diagonal"}
        The kind of subband.
    region : tuple of slice
        The index of the subband in the array of coefficients.
    """

    level: int
    orientation: str
    region: Region


@cache
def get_filter_taps(name: str) -> Array:
    """Return the low-pass and high-pass synthesis filters of an orthogonal PyWavelets wavelet."""
    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(f"unknown wavelet {name!r}; {_WAVELET_HINT}")
    wavelet = pywt.Wavelet(name)
    taps = np.array([wavelet.rec_lo, wavelet.rec_hi])
    # PyWavelets reports dmey as orthogonal, although its filter is only an approximation.
    if not wavelet.orthogonal or abs(taps[0] @ taps[0] - 1) > 1e-9:
        raise InputError(f"wavelet {name!r} is not orthogonal; {_WAVELET_HINT}")
    return taps


class Wavelet:
    """The periodic wavelet transform from (H, W) planes to (H, W) coefficients in Mallat layout.

    The transform is orthonormal at any size. Where H and W are multiples of ``2**levels``, it
    equals the mode "periodization" of PyWavelets. Both directions preserve float32 and float64.

    Parameters
    ----------
    name : str
        An orthogonal wavelet of PyWavelets, such as "haar" or "db8".
    shape : tuple of int
        The (H, W) of the planes.
    levels : int, optional
        The number of decomposition levels, which is limited to what `shape` allows. The default
        leaves an approximation of about 16 samples per side, and is at least 4.

    Attributes
    ----------
    name : str
    shape : tuple of int
    levels : int

    Examples
    --------
    >>> basis = Wavelet("haar", (4, 4))
    >>> float(basis.forward(np.ones((4, 4)))[0, 0].round(6))
    4.0
    """

    def __init__(self, name: str, shape: tuple[int, ...], levels: int | None = None) -> None:
        self._taps = get_filter_taps(name)
        self.name = name
        self.shape = height, width = shape[0], shape[1]
        max_levels = (max(self.shape) - 1).bit_length()
        if levels is None:
            levels = max(max_levels - _DEFAULT_APPROXIMATION_BITS, _MIN_DEFAULT_LEVELS)
        check_integer("levels", levels, 1)
        self.levels = min(levels, max_levels)
        self._approximation_shapes = [
            (math.ceil(height / 2**level), math.ceil(width / 2**level))
            for level in range(self.levels + 1)
        ]

    @property
    def subbands(self) -> list[WaveletSubband]:
        """The approximation, then the details from coarse to fine, without empty subbands."""
        height, width = self._approximation_shapes[-1]
        subbands = [WaveletSubband(self.levels, "approximation", np.s_[0:height, 0:width])]
        for level in range(self.levels, 0, -1):
            height, width = self._approximation_shapes[level]
            bottom, right = self._approximation_shapes[level - 1]
            subbands += [
                WaveletSubband(level, "horizontal", np.s_[height:bottom, 0:width]),
                WaveletSubband(level, "vertical", np.s_[0:height, width:right]),
                WaveletSubband(level, "diagonal", np.s_[height:bottom, width:right]),
            ]
        return [
            subband
            for subband in subbands
            if all(span.start < span.stop for span in subband.region)
        ]

    @property
    def detail_regions(self) -> list[Region]:
        """The regions of all subbands except the approximation, from fine to coarse."""
        return [subband.region for subband in reversed(self.subbands[1:])]

    def forward(self, plane: Array) -> Array:
        """Compute the wavelet coefficients of a plane.

        Parameters
        ----------
        plane : ndarray of shape (H, W)
            A real plane.

        Returns
        -------
        ndarray of shape (H, W)
            The coefficients, in the regions that `subbands` lists.
        """
        plane = as_kernel_array(plane, self.shape)
        coefficients = memory.allocate_like(plane)
        for shape in self._approximation_shapes[1:]:
            approximation = memory.allocate_array(shape, plane.dtype)
            self._apply_level(dwt.analyze_level, plane, approximation, coefficients)
            plane = approximation
        coefficients[: plane.shape[0], : plane.shape[1]] = plane
        return coefficients

    def inverse(self, coefficients: Array) -> Array:
        """Synthesize a plane from its wavelet coefficients.

        Parameters
        ----------
        coefficients : ndarray of shape (H, W)
            Real coefficients, in the layout of `forward`.

        Returns
        -------
        ndarray of shape (H, W)
            The plane.
        """
        coefficients = as_kernel_array(coefficients, self.shape)
        height, width = self._approximation_shapes[-1]
        plane = coefficients[:height, :width].copy()
        for shape in reversed(self._approximation_shapes[:-1]):
            approximation = plane
            plane = memory.allocate_array(shape, plane.dtype)
            self._apply_level(dwt.synthesize_level, plane, approximation, coefficients)
        return plane

    def _apply_level(
        self, kernel: _LevelKernel, plane: Array, approximation: Array, details: Array
    ) -> None:
        taps = self._taps.astype(plane.dtype)

        def process_row_pairs(pairs: slice) -> None:
            kernel(plane, approximation, details, taps, pairs.start, pairs.stop)

        parallel.map_strips(process_row_pairs, (len(approximation), 2 * plane.shape[1]))


def sparsify_coefficients(
    coefficients: Array, *, keep: float | None = None, threshold: float | None = None
) -> Array:
    """Zero all `coefficients` but the largest fraction `keep`, or those below `threshold`."""
    if keep is not None and threshold is not None:
        raise InputError(
            f"keep={keep} and threshold={threshold} are mutually exclusive; give only one"
        )
    check_number("threshold", threshold)
    magnitudes = np.abs(coefficients)
    if keep is None:
        return np.where(magnitudes >= (threshold or 0), coefficients, 0)
    if not 0 < keep <= 1:
        raise InputError(f"keep is {keep}; give a fraction above 0 and at most 1, such as 0.05")
    zero_count = coefficients.size - max(1, round(keep * coefficients.size))
    smallest_indices = np.argpartition(magnitudes, zero_count, axis=None)[:zero_count]
    sparse = coefficients.copy()
    np.put(sparse, smallest_indices, 0)
    return sparse
