"""The type of a denoiser, and the padding that the denoisers share."""

from collections.abc import Callable

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array
from cs_image.kernels.planes import fill_symmetric_padding

DenoiseFunction = Callable[[Array, float], Array]
"""Maps a float32 (H, W) plane and the standard deviation of its noise to the denoised plane."""


def pad_symmetric(plane: Array, top: int, left: int, shape: tuple[int, int]) -> Array:
    """Return an array of `shape` with `plane` at (top, left), reflected into the margins."""
    padded = memory.allocate_array(shape, plane.dtype)
    fill_padded(plane, top, left, padded)
    return padded


def fill_padded(plane: Array, top: int, left: int, out: Array) -> None:
    """Write `plane` to `out` at (top, left), and reflect it into the margins."""

    def fill_strip(rows: slice) -> None:
        fill_symmetric_padding(plane, top - rows.start, left, out[rows])

    parallel.map_strips(fill_strip, out.shape)
