"""The lasso by the alternating direction method of multipliers (ADMM)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import override

import numpy as np

from cs_image.errors import check_number
from cs_image.operators.matrix import estimate_column_energy
from cs_image.solvers.admm import AdmmIterate, iterate_admm
from cs_image.solvers.base import Problem
from cs_image.solvers.sparse.base import Iterate
from cs_image.solvers.sparse.lasso import Lasso
from cs_image.solvers.sparse.numerics import max_norm, soft_threshold

_RELAXATION = 1.6  # Over-relaxation, in the range of 1.5 to 1.8 that Boyd et al. suggest.
_DEFAULT_RELATIVE_RHO = 0.7  # ρ over the mean squared column norm, from a warm start.
_MIN_RELATIVE_RHO = 1e-3  # Keeps the ridge problem regularized as the weight tends to 0.


@dataclass(frozen=True, kw_only=True)
class LassoAdmm(Lasso):
    """The lasso by ADMM with over-relaxation.

    Each iteration solves a ridge regression and then applies a soft threshold, whose result is the
    iterate.

    Parameters
    ----------
    rho : float, optional
        The penalty parameter ρ, which is the weight of the ridge term. By default it is chosen for
        each stage of the continuation.

    References
    ----------
    .. [1] Boyd, Parikh, Chu, Peleato and Eckstein, "Distributed optimization and statistical
       learning via the alternating direction method of multipliers", 2011.
    """

    rho: float | None = None

    image_defaults = MappingProxyType({"tol": 0.02, "max_iter": 2000, "max_size": 2**23})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("rho", self.rho, positive=True)

    @override
    def generate_iterates(
        self, problem: Problem, weight: float, initial: Iterate
    ) -> Iterator[Iterate]:
        rho = float(self.rho or _select_rho(problem, weight, initial))
        # At the minimum, −gradient = ρ·dual is a subgradient of weight·‖x‖₁.
        dual = np.clip(initial.gradient, -weight, weight) / -rho
        state = AdmmIterate(x=initial.x, residual=initial.residual, dual=dual)
        prox = partial(soft_threshold, threshold=weight / rho)
        for x, residual, _ in iterate_admm(problem, prox, rho, state, relaxation=_RELAXATION):
            yield Iterate(x, residual, problem.op.adjoint(residual))


def _select_rho(problem: Problem, weight: float, initial: Iterate) -> float:
    """Return the default ρ.

    It is reduced if `initial` is optimal only for a weight over three times as large, so that x
    can move further in each iteration.
    """
    scale = math.sqrt(weight / max(max_norm(initial.gradient) / 3, weight)) if weight else 0.0
    relative_rho = max(_DEFAULT_RELATIVE_RHO * scale, _MIN_RELATIVE_RHO)
    return relative_rho * (estimate_column_energy(problem.op) or 1.0)
