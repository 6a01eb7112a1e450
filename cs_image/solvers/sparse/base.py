"""The base class and the iterate type of the sparse solvers."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self, override

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import InputError, check_integer
from cs_image.solvers.base import Problem, Solver, SolverTraits, Step, check_boolean_options
from cs_image.solvers.wavelet_domain import CoefficientProblem

MIN_INTERMEDIATE_PROGRESS = 1.0
"""The lower bound on `Step.progress` before a solver's last stage, which keeps it above `tol`."""


class Iterate(NamedTuple):
    """A vector x with its residual Ax − y and the gradient Aᵀ(Ax − y) of the data term."""

    x: Array
    residual: Array
    gradient: Array

    @classmethod
    def from_vector(cls, problem: Problem, x: Array) -> Self:
        """Evaluate the residual and the gradient at `x`, at the cost of two matvecs."""
        residual = problem.op.forward(x) - problem.y
        return cls(x, residual, problem.op.adjoint(residual))


@dataclass(frozen=True, kw_only=True)
class SparseSolver(Solver):
    """A solver for a flat sparse vector.

    This class handles the trivial problems, and subclasses implement `generate_steps` for the rest.

    Parameters
    ----------
    max_size : int, optional
        The largest number of unknowns to accept. Each solver sets a default for images, above which
        it would run for minutes.
    """

    max_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_size is not None:
            check_integer("max_size", self.max_size, 1)
        check_boolean_options(self)

    @property
    @override
    def traits(self) -> SolverTraits:
        return SolverTraits(is_thread_safe=True, supports_mean_removal=True)

    @override
    def steps(self, problem: Problem) -> Iterator[Step]:
        op = problem.op
        if self.max_size is not None and op.shape[0] > self.max_size:
            raise InputError(
                f"{op.shape[0]:,} unknowns exceed this solver's max_size={self.max_size:,} and "
                "would take minutes; use the solver mbcs or a smaller image, or raise max_size"
            )
        correlation = op.adjoint(problem.y)
        zeros = np.zeros_like(correlation)
        origin = Iterate(x=zeros, residual=-problem.y, gradient=-correlation)
        if not correlation.any():
            return iter([self.create_step(origin, progress=0.0)])
        is_orthogonal_matrix = op.orthonormal and op.count == correlation.size
        if is_orthogonal_matrix and not problem.noise and self.traits.enforces_consistency:
            solution = Iterate(x=correlation, residual=zeros, gradient=zeros)
            return iter([self.create_step(solution, progress=0.0)])
        return self.generate_steps(problem, origin)

    @abstractmethod
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        """Yield the steps from `problem.start` if it is given, and otherwise from `origin`.

        `origin` is the iterate at x = 0. Its gradient, −Aᵀy, is never zero.
        """

    def compute_objective(self, iterate: Iterate) -> float | None:
        """Return the value of the objective, or None if the options do not determine one."""
        return None

    def create_step(self, iterate: Iterate, progress: float) -> Step:
        """Wrap `iterate` in a `Step`, together with its objective."""
        return Step(iterate.x, progress, objective=self.compute_objective(iterate))


def compute_noise_radius(problem: Problem) -> float:
    """Return a bound on the L2 norm of the noise.

    The squared norm is chi-squared distributed, and the bound lies two standard deviations above
    its mean: σ·√(m + 2√(2m)).
    """
    row_count = problem.op.count
    return problem.noise * math.sqrt(row_count + 2 * math.sqrt(2 * row_count))


def has_wavelet_basis(problem: Problem) -> bool:
    """Return whether the unknowns are the wavelet coefficients of an image."""
    return isinstance(problem, CoefficientProblem)
