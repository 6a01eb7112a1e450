"""The interface of a sparsifying basis, and the bases other than wavelets."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import scipy

from cs_image._util.arrays import Array

Region = tuple[slice, slice]

_FULL_REGION = np.s_[:, :]


class Basis(Protocol):
    """An orthonormal transform from an (H, W) plane to (H, W) coefficients."""

    def forward(self, plane: Array, /) -> Array:
        """Return the coefficients of `plane`."""

    def inverse(self, coefficients: Array, /) -> Array:
        """Return the plane that has these `coefficients`."""

    @property
    def detail_regions(self) -> Sequence[Region]:
        """The regions in which the coefficients are sparse and share one scale."""


class PixelBasis:
    """The identity basis, relative to the median background of the last transformed plane."""

    detail_regions = (_FULL_REGION,)

    def forward(self, plane: Array) -> Array:
        """Estimate the background of `plane` from a subsample, and subtract it."""
        self._background = np.median(plane[::3, ::3])
        return plane - self._background

    def inverse(self, coefficients: Array) -> Array:
        """Add the background that the last call of `forward` subtracted."""
        return coefficients + self._background


class DctBasis:
    """The orthonormal DCT-II of the whole plane."""

    detail_regions = (_FULL_REGION,)

    def forward(self, plane: Array) -> Array:
        """Return the DCT of `plane`."""
        return scipy.fft.dctn(plane, norm="ortho")

    def inverse(self, coefficients: Array) -> Array:
        """Return the inverse DCT of `coefficients`."""
        return scipy.fft.idctn(coefficients, norm="ortho")
