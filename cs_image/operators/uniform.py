"""The operator that samples all pixels and frequencies uniformly."""

import math

from cs_image._util.arrays import Array, as_kernel_array
from cs_image.operators.base import RandomOperator, Subband
from cs_image.operators.scramble import SubbandScramble


class Uniform(RandomOperator):
    """A scramble of the pixels, which behaves like a Gaussian matrix at the cost of an FFT."""

    def __init__(self, shape: tuple[int, int], count: int, seed: int) -> None:
        self.shape = shape
        self.count = count
        self.bands = (Subband(0, count, math.prod(shape)),)
        empty_direct_subband = Subband(0, 0, 0)
        self._scramble = SubbandScramble((empty_direct_subband, *self.bands), seed)

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        return self._scramble.forward(as_kernel_array(x, self.shape).reshape(-1))

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        return self._scramble.adjoint(y).reshape(self.shape)
