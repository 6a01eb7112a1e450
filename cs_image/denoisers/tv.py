"""Isotropic total variation (TV) and its proximal operator."""

from dataclasses import dataclass

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.kernels.planes import update_tv_dual


def compute_total_variation(plane: Array) -> float:
    """Return Σ √(dy² + dx²), with forward differences that are 0 in the last row and column."""
    squares = np.zeros_like(plane)
    np.square(plane[1:] - plane[:-1], out=squares[:-1])
    squares[:, :-1] += np.square(plane[:, 1:] - plane[:, :-1])
    return float(np.sqrt(squares, out=squares).sum())


@dataclass
class TotalVariationProx:
    """Approximate argmin |x - image|² / 2 + weight σ TV(x) by Chambolle's dual method.

    An instance is stateful: each call warm-starts from the dual variable of the previous call.

    Attributes
    ----------
    weight : float
        The regularization weight, as a multiple of σ.
    iteration_count : int
        The number of dual iterations in each call.
    """

    weight: float = 1.0
    iteration_count: int = 4

    def __post_init__(self) -> None:
        self._dual_buffers: list[Array] = []  # The current dual variable, then the next.

    def __call__(self, image: Array, sigma: float) -> Array:
        """Denoise an (H, W) `image` whose noise has the standard deviation `sigma`."""
        image = as_kernel_array(image, image.shape)
        height, width = image.shape
        if not self._dual_buffers:
            dual_shape = (2, height + 1, width + 1)
            self._dual_buffers = [np.zeros(dual_shape, image.dtype) for _ in range(2)]
        weight = self.weight * sigma
        out = memory.allocate_like(image)

        def update_strip(rows: slice) -> None:
            dual, next_dual = self._dual_buffers
            update_tv_dual(image, dual, next_dual, weight, out, rows.start, rows.stop)

        for _ in range(self.iteration_count):
            parallel.map_strips(update_strip, image.shape)
            self._dual_buffers.reverse()
        return out
