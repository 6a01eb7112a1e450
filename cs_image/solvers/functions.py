"""The adapter from a plain function ``(A, y) -> x`` to a `Solver`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

import numpy as np

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.solvers.base import Problem, Solver, Step, compute_relative_residual, is_consistent

INJECTED_PARAMETERS = ("x0", "noise")
"""The parameters of a user's function that receive their values from the problem."""


def get_parameters(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    """Return the parameters of `function`, or none for a compiled one without a signature."""
    try:
        return signature(function).parameters
    except ValueError:
        return {}


@dataclass(frozen=True, kw_only=True)
class FunctionSolver(Solver):
    """Calls ``function(A, y, **keywords)`` with a SciPy LinearOperator and a vector.

    The function also receives `x0` and `noise` if it has parameters of those names. The call is one
    iteration, whose `progress` is the relative residual. It has converged if the returned x is
    consistent with the measurements.
    """

    function: Callable[..., Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    tol: float = 0.0

    def steps(self, problem: Problem) -> Iterator[Step]:
        """Yield the function's result."""
        op, y = problem.op, problem.y
        returned = self.function(op.linear(), y.astype(np.float64), **self._build_keywords(problem))
        x = _validate_solution(returned, op.shape[0]).astype(y.dtype)
        residual = y - op.forward(x)
        yield Step(
            x,
            progress=compute_relative_residual(y, residual),
            remaining=0,
            settled=is_consistent(y, residual, problem.noise),
        )

    def _build_keywords(self, problem: Problem) -> dict[str, Any]:
        keywords = dict(self.keywords)
        parameters = get_parameters(self.function)
        if "x0" in parameters:
            keywords["x0"] = None if problem.start is None else problem.start.astype(np.float64)
        elif problem.start is not None:
            raise InputError(
                "x0 was given, but the solver has no parameter x0; add one, or omit x0"
            )
        if "noise" in parameters:
            keywords["noise"] = problem.noise
        return keywords


def _validate_solution(returned: Any, size: int) -> Array:
    if isinstance(returned, tuple) and len(returned) != size:
        raise InputError("the solver returned a tuple; return only x, as in lsqr(A, y)[0]")
    x = np.asarray(returned)
    if x.dtype.kind == "c" and not x.imag.any():
        x = x.real
    if x.dtype.kind not in "buif" or x.size != size:
        actual = type(returned).__name__ if x.dtype == object else f"{x.size:,} {x.dtype} values"
        raise InputError(
            f"the solver returned {actual}; return {size:,} real numbers, one for each column of A"
            " (a denoiser's second parameter is called sigma)"
        )
    return x.reshape(-1)
