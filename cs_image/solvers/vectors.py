"""`solve`: sparse recovery of a vector from a user's matrix and measurements."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_numeric_array, view_as_complex, view_as_real
from cs_image.errors import InputError, check_number
from cs_image.operators.base import Operator
from cs_image.operators.external import ExternalOperator
from cs_image.solvers.base import Problem, Result, Step, run
from cs_image.solvers.config import SolverLike
from cs_image.solvers.factory import create_vector_solver
from cs_image.solvers.sparse import debias as debiasing
from cs_image.solvers.sparse.least_squares import MAX_DENSE_ENTRIES


def solve(
    A: Any,
    y: ArrayLike,
    solver: SolverLike = "mbcs",
    *,
    noise: float = 0.0,
    x0: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    debias: bool = False,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Step], bool | None] | None = None,
    **options: object,
) -> Result:
    """Find a sparse x with y = Ax + noise.

    Parameters
    ----------
    A : array_like, sparse matrix or linear operator
        The real or complex (m, n) matrix, as an array, a SciPy sparse matrix or LinearOperator, a
        PyLops operator, or an `Operator`.
    y : array_like
        The m measurements.
    solver : str, Solver or callable, optional
        The name of a sparse solver, a `Solver`, or a function ``(A, y) -> x``.
    noise : float, optional
        The standard deviation of the noise in each measurement, in the units of y.
    x0 : array_like, optional
        The initial estimate.
    dtype : dtype, optional
        The dtype of x. By default x is complex if A or y is, and in single precision if y is. The
        solver works in float64, with real and imaginary parts as separate unknowns.
    debias : bool, optional
        Refit the nonzero entries by least squares at the end.
    tol : float, optional
        Stop once `Step.progress` is at most this value.
    max_iter : int, optional
        Stop after this many iterations.
    callback : callable, optional
        Receives the `Step` of every iteration, and cancels the run by returning True.
    **options
        Solver-specific options, such as `weight`. docs/solvers.md lists them.

    Returns
    -------
    Result
        The solution `x`, with `status`, `iterations`, `seconds` and `history`.

    Examples
    --------
    >>> import cs_image
    >>> A = np.random.default_rng(0).standard_normal((20, 100))
    >>> result = cs_image.solve(A, 3 * A[:, 42], "omp")
    >>> np.flatnonzero(result.x)
    array([42])
    """
    check_number("noise", noise)
    method = create_vector_solver(solver, options | {"tol": tol, "max_iter": max_iter})
    external = ExternalOperator(A)
    values = as_numeric_array("y", y)
    x_dtype = _resolve_dtype(dtype, values, external)
    is_complex = x_dtype.kind == "c"
    problem = _build_problem(external, values, float(noise or 0), x0, is_complex=is_complex)

    def restore_complex(x: Array) -> Array:
        return view_as_complex(x.astype(np.float64)) if is_complex else x

    def report_step(steps: list[Step]) -> bool | None:
        (step,) = steps
        return callback(step._replace(x=restore_complex(step.x))) if callback else None

    # On a small matrix, BLAS threads gain nothing, and cost up to a hundredfold under load.
    is_small = problem.op.count * problem.op.shape[0] <= MAX_DENSE_ENTRIES
    with parallel.limit_blas_threads() if is_small else nullcontext():
        (result,) = run(method, [problem], report_step)
        x = debiasing.debias(problem, result.x) if debias else result.x
    x = restore_complex(x).astype(x_dtype, copy=False)
    return replace(result, x=x.reshape(A.shape) if isinstance(A, Operator) else x)


def _resolve_dtype(dtype: DTypeLike | None, y: Array, external: ExternalOperator) -> np.dtype[Any]:
    if dtype is None:
        precision = np.float32 if y.dtype.char in "fF" else np.float64
        is_complex = external.is_complex or np.iscomplexobj(y)
        return np.result_type(precision, np.complex64 if is_complex else precision)
    if np.dtype(dtype).kind not in "fc":
        raise InputError(f"dtype must be a float or complex type, got {np.dtype(dtype)}")
    return np.dtype(dtype)


def _build_problem(
    external: ExternalOperator, y: Array, noise: float, x0: ArrayLike | None, *, is_complex: bool
) -> Problem:
    """Return the equivalent real problem in float64."""
    op = external.to_vector_operator(is_complex_signal=is_complex, use_float64=True)
    start = None
    if x0 is not None:
        start = as_numeric_array("x0", x0)
        _check_size("x0", start, external.column_count, "columns")
        start = _to_real_vector("x0", start, is_complex=is_complex)
    _check_size("y", y, external.row_count, "rows")
    y = _to_real_vector("y", y, is_complex=is_complex or external.is_complex)
    return Problem(op, y, noise, start=start)


def _check_size(name: str, values: Array, expected_size: int, axis_name: str) -> None:
    if values.size != expected_size:
        raise InputError(
            f"{name} has shape {values.shape} but A has {expected_size} {axis_name};"
            " give one value for each"
        )


def _to_real_vector(name: str, values: Array, *, is_complex: bool) -> Array:
    """Return a flat copy in float64, with real and imaginary parts interleaved if `is_complex`."""
    invalid_indices = np.flatnonzero(~np.isfinite(values))
    if invalid_indices.size:
        raise InputError(f"{name}[{invalid_indices[0]}] is NaN or infinite; replace or remove it")
    if is_complex:
        return view_as_real(values.astype(np.complex128).reshape(-1))
    if values.imag.any():
        raise InputError(f"{name} is complex, but x is real; give dtype=complex")
    return values.real.astype(np.float64).reshape(-1)
