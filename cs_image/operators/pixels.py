"""Pixel masks, for which recovery is inpainting."""

import math

import numpy as np

from cs_image import randomness
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.operators.base import PictureOperator, Subband


class KnownPixels(PictureOperator):
    """The pixels at the distinct flat `indices`."""

    orthonormal = True

    def __init__(self, shape: tuple[int, ...], indices: Array) -> None:
        self.shape = shape
        self.count = indices.size
        self._indices = indices

    def forward(self, x: Array) -> Array:
        """Return the known pixels of `x`."""
        return as_kernel_array(x, self.shape).take(self._indices)

    def adjoint(self, y: Array) -> Array:
        """Return the plane with `y` at the known pixels and zeros elsewhere."""
        y = as_kernel_array(y, (self.count,))
        x = np.zeros(self.shape, y.dtype)
        x.put(self._indices, y)
        return x


class Pixels(KnownPixels):
    """A uniformly random subset of `count` pixels."""

    random = True

    def __init__(self, shape: tuple[int, int], count: int, seed: int) -> None:
        pixel_count = math.prod(shape)
        super().__init__(shape, randomness.subset(seed, 0, pixel_count, count))
        self.bands = (Subband(0, count, pixel_count),)
