"""Smooth interpolation of missing pixels."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.holes import compute_bending_gradient

# The weight of the gradient relative to the curvature. Without it, wide holes overshoot.
_TENSION = 0.5
# The conjugate gradient iterations at each scale. The coarser scale provides a close start.
_MAX_ITERATIONS = 30
_RELATIVE_TOLERANCE = 1e-3


def interpolate_thin_plate(plane: Array, mask: Array) -> Array:
    """Return the thin-plate spline under tension through the pixels where `mask` is true.

    Each scale starts from the solution at half its resolution, so the cost does not depend on the
    width of the holes. The iterations visit only the missing pixels.
    """
    if mask.all() or not mask.any():
        return plane * mask
    height, width = plane.shape
    counts = _sum_2x2_blocks(mask.astype(plane.dtype))
    means = _sum_2x2_blocks(plane * mask) / np.maximum(counts, 1)
    coarse = interpolate_thin_plate(means, counts > 0)
    x0 = np.where(mask, plane, coarse.repeat(2, axis=0).repeat(2, axis=1)[:height, :width])
    return _minimize_bending_energy(np.ascontiguousarray(x0), mask)


def _sum_2x2_blocks(plane: Array) -> Array:
    padded = np.pad(plane, [(0, length % 2) for length in plane.shape])
    return padded[::2, ::2] + padded[::2, 1::2] + padded[1::2, ::2] + padded[1::2, 1::2]


def _minimize_bending_energy(plane: Array, mask: Array) -> Array:
    """Run conjugate gradients on the pixels of `plane` where `mask` is false, in place."""
    from scipy.sparse.linalg import LinearOperator, cg

    indices = np.flatnonzero(~mask)
    direction = np.zeros(plane.shape, plane.dtype)

    def compute_gradient(x: Array) -> Array:
        gradient = np.empty(indices.size, x.dtype)
        compute_bending_gradient(x, indices, _TENSION, gradient)
        return gradient

    def apply_hessian(vector: Array) -> Array:
        direction.reshape(-1)[indices] = vector
        return compute_gradient(direction)

    hessian = LinearOperator((indices.size, indices.size), apply_hessian, dtype=plane.dtype)
    step, _ = cg(
        hessian, compute_gradient(plane), rtol=_RELATIVE_TOLERANCE, maxiter=_MAX_ITERATIONS
    )
    plane.reshape(-1)[indices] -= step
    return plane
