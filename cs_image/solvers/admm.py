"""ADMM in scaled form for ½‖Ax − y‖² plus a convex penalty."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cs_image._util.arrays import Array
from cs_image.operators.projection import Correction, Projection
from cs_image.solvers.base import Problem

# Each ridge solve reduces the error of its warm start by this factor. The errors therefore vanish
# as the iteration converges, although no single solve is accurate.
_RIDGE_TOL = 0.1
_RIDGE_MAX_ITER = 20


class AdmmIterate(NamedTuple):
    """x, its residual Ax − y, and the scaled dual u. ρu is a subgradient of the penalty at x."""

    x: Array
    residual: Array
    dual: Array


def iterate_admm(
    problem: Problem,
    prox: Callable[[Array], Array],
    rho: float,
    initial: AdmmIterate,
    relaxation: float = 1.0,
) -> Iterator[AdmmIterate]:
    """Yield the iterates of ADMM without end.

    Each iteration solves the ridge problem v = argmin ‖Av − y‖² + ρ‖v − x + u‖², and then sets
    x ← prox(v + u) and u ← u + v − x. The ridge problem takes one matvec if the rows of A are
    orthonormal, and otherwise a few iterations of conjugate residuals.

    Parameters
    ----------
    problem : Problem
        Supplies A and y.
    prox : callable
        The proximal operator of the penalty divided by `rho`.
    rho : float
        The penalty parameter ρ.
    initial : AdmmIterate
        The state to start from. It is not modified.
    relaxation : float, default 1
        Between 1 and 2, this over-relaxes: v is replaced by x + relaxation·(v − x).
    """
    op = problem.op
    x, residual, dual = initial
    projection = Projection(op)
    A_dual = op.forward(dual)  # It is updated by linearity, which saves a matvec per iteration.
    correction: Correction | None = None
    while True:
        # v = x − u + correction.x, where the correction fits the target y − A(x − u).
        target = A_dual - residual
        if correction is None or op.orthonormal:
            correction = projection(target, rho, tolerance=_RIDGE_TOL**2, max_iter=_RIDGE_MAX_ITER)
        else:
            correction = _refine_correction(projection, correction, target, rho)
        prox_input = x + dual + relaxation * (correction.x - dual)
        A_dual += residual + relaxation * (correction.predicted - A_dual)
        x = prox(prox_input)
        residual = op.forward(x) - problem.y
        dual = prox_input - x
        A_dual -= residual
        yield AdmmIterate(x, residual, dual)


def _refine_correction(
    projection: Projection, previous: Correction, target: Array, rho: float
) -> Correction:
    """Solve (AAᵀ + ρI)w = `target` inexactly, warm-started from the `previous` solution."""
    remainder = target - previous.predicted - rho * previous.w
    update = projection(remainder, rho, tolerance=_RIDGE_TOL, max_iter=_RIDGE_MAX_ITER)
    return Correction(
        w=previous.w + update.w,
        x=previous.x + update.x,
        predicted=previous.predicted + update.predicted,
    )
