"""The lasso by proximal gradient: a gradient step followed by a soft threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import MappingProxyType
from typing import override

from cs_image._util.arrays import Array
from cs_image.kernels.sparse import apply_proximal_step
from cs_image.operators.matrix import lipschitz
from cs_image.solvers.base import Problem
from cs_image.solvers.sparse.base import Iterate
from cs_image.solvers.sparse.lasso import Lasso
from cs_image.solvers.sparse.numerics import dot, get_epsilon, l2_norm

# FISTA's backtracking on its estimate of the Lipschitz constant L.
_BACKTRACKING_THRESHOLD = 1.001  # A step is rejected if its curvature exceeds this times L.
_BACKTRACKING_MARGIN = 1.1  # The new L is this times that curvature, which saves further retries.
_MAX_BACKTRACKING_GROWTH = 4  # L never decreases, so one rejected step may raise it only so much.


def _take_proximal_step(
    current: Iterate, previous: Iterate, *, momentum: float, step_size: float, weight: float
) -> tuple[Array, float, float]:
    """Take a proximal gradient step from z = current + momentum·(current − previous).

    Returns the new x, the inner product (x − z)·(x − current), and ‖x − z‖².
    """
    return apply_proximal_step(
        current.x, previous.x, current.gradient, previous.gradient, momentum, step_size, weight
    )


@dataclass(frozen=True, kw_only=True)
class Ista(Lasso):
    """The iterative shrinkage-thresholding algorithm.

    It repeats x ← soft(x − Aᵀ(Ax − y)/L, weight/L) with L = ‖A‖₂². The objective never increases.
    """

    image_defaults = MappingProxyType({"tol": 0.05, "max_iter": 3000, "max_size": 2**23})

    @override
    def generate_iterates(
        self, problem: Problem, weight: float, initial: Iterate
    ) -> Iterator[Iterate]:
        step_size = 1 / lipschitz(problem.op)
        iterate = initial
        while True:
            x, _, _ = _take_proximal_step(
                iterate, iterate, momentum=0.0, step_size=step_size, weight=weight
            )
            iterate = Iterate.from_vector(problem, x)
            yield iterate


@dataclass(frozen=True, kw_only=True)
class Fista(Lasso):
    """The fast iterative shrinkage-thresholding algorithm: proximal gradient with momentum.

    Unless the rows of A are orthonormal, the step size is found by backtracking. Each continuation
    stage and each working set starts without momentum. With `restarts`, `continuation` and
    `working_sets` all off, this is the method with backtracking of [1]_.

    Parameters
    ----------
    restarts : bool, default True
        Whether to reset the momentum when the gradient step opposes it [2]_.

    References
    ----------
    .. [1] Beck and Teboulle, "A fast iterative shrinkage-thresholding algorithm for linear inverse
       problems", 2009.
    .. [2] O'Donoghue and Candès, "Adaptive restart for accelerated gradient schemes", 2015.
    """

    restarts: bool = True

    image_defaults = MappingProxyType({"tol": 0.02, "max_iter": 2000, "max_size": 2**25})

    @override
    def generate_iterates(
        self, problem: Problem, weight: float, initial: Iterate
    ) -> Iterator[Iterate]:
        op = problem.op
        current = initial
        previous = initial
        # From t = 0 the second step has no momentum either, as in the published method.
        t = 1.0 if self.restarts else 0.0
        squared_roundoff = (16 * get_epsilon(initial.x) * l2_norm(problem.y)) ** 2
        L = 1.0
        if not op.orthonormal and initial.gradient.any():  # This quotient is a lower bound on L.
            L = dot(initial.gradient, initial.gradient) / dot(initial.residual, initial.residual)
        while True:
            next_t = (1 + math.sqrt(1 + 4 * t**2)) / 2
            momentum = (t - 1) / next_t
            x, alignment, squared_step_norm = _take_proximal_step(
                current, previous, momentum=momentum, step_size=1 / L, weight=weight
            )
            residual = op.forward(x) - problem.y
            if not op.orthonormal and squared_step_norm:
                extrapolation = momentum * (current.residual - previous.residual)
                A_step = residual - current.residual - extrapolation
                curvature = (dot(A_step, A_step) - squared_roundoff) / squared_step_norm
                if curvature > _BACKTRACKING_THRESHOLD * L:
                    L = min(_BACKTRACKING_MARGIN * curvature, _MAX_BACKTRACKING_GROWTH * L)
                    continue
            previous = current
            current = Iterate(x, residual, op.adjoint(residual))
            keeps_momentum = alignment >= 0 or not self.restarts
            t = next_t if keeps_momentum else 1.0
            yield current
