"""The elementwise operations of an L1 iteration, fused so that A and Aᵀ dominate its cost."""

import numpy as np

from cs_image._util.arrays import Array
from cs_image.kernels.jit import jit_kernel


@jit_kernel
def apply_proximal_step(
    x: Array,
    previous_x: Array,
    gradient: Array,
    previous_gradient: Array,
    momentum: float,
    step_size: float,
    weight: float,
) -> tuple[Array, float, float]:
    """Extrapolate to z, take a gradient step from z, and soft-threshold.

    Return the next iterate x⁺, the restart criterion (x⁺ − z)·(x⁺ − x), and |x⁺ − z|². The
    gradient is affine in x, so the gradient at z is extrapolated too.
    """
    scalar_type = x.dtype.type
    beta = scalar_type(momentum)
    step = scalar_type(step_size)
    threshold = scalar_type(step_size * weight)
    next_x = np.empty_like(x)
    restart_criterion = scalar_type(0)
    squared_step_norm = scalar_type(0)
    for i in range(x.size):
        z = x[i] + beta * (x[i] - previous_x[i])
        v = z - step * (gradient[i] + beta * (gradient[i] - previous_gradient[i]))
        clipped = v if v < threshold else threshold
        clipped = clipped if clipped > -threshold else -threshold
        next_x[i] = v - clipped
        restart_criterion += (next_x[i] - z) * (next_x[i] - x[i])
        squared_step_norm += (next_x[i] - z) * (next_x[i] - z)
    return next_x, restart_criterion, squared_step_norm


@jit_kernel
def compute_kkt_violations(x: Array, gradient: Array, weight: float) -> tuple[Array, int]:
    """Return each distance of −gradient from the subdifferential of weight·|x|₁, and |x|₀.

    The distance is negative where x is zero and the optimality condition holds strictly.
    """
    scalar_type = x.dtype.type
    zero = scalar_type(0)
    bound = scalar_type(weight)
    distances = np.empty_like(x)
    nonzero_count = 0
    for i in range(x.size):
        subgradient = bound if x[i] > zero else -bound
        distances[i] = abs(gradient[i]) - bound if x[i] == zero else abs(gradient[i] + subgradient)
        nonzero_count += x[i] != zero
    return distances, nonzero_count
