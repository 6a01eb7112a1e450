"""The adapter from a user's matrix or operator to a validated, real `PictureOperator`.

A complex number is represented as two adjacent real numbers.
"""

import math
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_numeric_array, view_as_real
from cs_image.errors import InputError, check_integer
from cs_image.operators.base import Operator, PictureOperator, Preconditioner
from cs_image.operators.combinators import Composed, reshape_operator
from cs_image.operators.dense import Matrix, as_float_matrix
from cs_image.operators.normalized import estimate_common_row_norm

OperatorLike = Any
"""An array, a sparse matrix, an `Operator`, or any object that SciPy's `aslinearoperator` takes."""

# Rounding in float32 is far below this relative error, and a wrong boundary or scale far above it.
_ADJOINT_TOLERANCE = 1e-3
_ADJOINT_TRIAL_COUNT = 2
# An operator that declares `orthonormal` must have rows whose norm is this close to 1.
_ROW_NORM_TOLERANCE = 1e-4


class ExternalOperator:
    """A user's operator `A` of any supported type, with its dimensions determined.

    Attributes
    ----------
    shape : tuple of int
        The shape of a signal, as far as `A` declares it.
    row_count, column_count : int
        The dimensions of `A`, in complex numbers if it `is_complex`.
    is_complex : bool
        Whether `A` has complex entries.
    """

    def __init__(self, A: OperatorLike) -> None:
        self._source: _DenseSource | _MatrixFreeSource
        if isinstance(A, Operator) or hasattr(A, "matvec") or hasattr(A, "nnz"):
            self._source = _MatrixFreeSource(A)
        elif callable(A):
            raise InputError(
                f"A is a {type(A).__name__}; give an array, a sparse matrix, an instance of"
                " PictureOperator, or a SciPy LinearOperator made of its matvec and rmatvec"
            )
        else:
            self._source = _DenseSource(A)
        self.shape = self._source.shape
        self.row_count = self._source.row_count
        self.column_count = math.prod(self.shape)
        self.is_complex = self._source.is_complex

    def to_vector_operator(
        self, *, is_complex_signal: bool = False, use_float64: bool = False
    ) -> PictureOperator:
        """Return the validated real operator on flat vectors.

        `use_float64` stores a dense matrix in float64 whatever its dtype.
        """
        if isinstance(self._source, _DenseSource):
            entries = _to_real_matrix(self._source.entries, is_complex_signal)
            if use_float64:
                matrix = Matrix(entries.astype(np.float64, copy=False))
            else:
                matrix = Matrix(as_float_matrix(entries))
            _check_finite(matrix)
            return matrix
        op = _MatrixFreeOperator(self._source, is_complex_signal)
        _check_finite(op)
        _check_adjoint(op)
        op.inherit_properties()
        return op

    def to_image_operator(
        self, shape: tuple[int, ...], *, is_complex_signal: bool = False
    ) -> PictureOperator:
        """Return the real operator on the plane or planes of an (H, W) or (H, W, C) image."""
        op = self.to_vector_operator(is_complex_signal=is_complex_signal)
        if not op.forward(np.random.default_rng(0).standard_normal(op.shape)).any():
            raise InputError("A is all zero; check the variable that holds it")
        height, width = shape[:2]
        plane_count = op.shape[0] // (height * width)
        if plane_count == 1:
            return reshape_operator(op, (height, width))
        return Composed(
            op,
            (plane_count, height, width),
            synthesize=_interleave_planes,
            analyze=partial(_deinterleave_planes, height=height, width=width),
        )


def _interleave_planes(stack: Array) -> Array:
    return np.moveaxis(stack, 0, 2).reshape(-1)


def _deinterleave_planes(x: Array, height: int, width: int) -> Array:
    return np.ascontiguousarray(np.moveaxis(x.reshape(height, width, -1), 2, 0))


class _DenseSource:
    """A user's array of shape (measurements, unknowns) or (measurements, H, W)."""

    def __init__(self, A: ArrayLike) -> None:
        array = as_numeric_array("A", A)
        _check_matrix_shape(array.shape, valid_ndims=(2, 3))
        self.row_count = len(array)
        self.shape = array.shape[1:]
        self.entries = array.reshape(self.row_count, -1)
        self.is_complex = np.iscomplexobj(array)


class _MatrixFreeSource:
    """A user's object that provides only matrix-vector products, which may be complex."""

    def __init__(self, A: OperatorLike) -> None:
        self._wrap_object(A)
        self.column_count = math.prod(self.shape)
        first_product = self._apply_forward(np.ones(self.column_count))
        self.is_complex = np.iscomplexobj(first_product) or self._dtype.kind == "c"

    def _wrap_object(self, A: OperatorLike) -> None:
        self.wrapped = A
        self._matvec: Callable[[Array], ArrayLike]
        self._rmatvec: Callable[[Array], ArrayLike]
        if isinstance(A, Operator):
            self.shape, self.row_count = _get_declared_dimensions(A)
            self._matvec = partial(_apply_forward_to_vector, A, self.shape)
            self._rmatvec = A.adjoint
            self._dtype = np.dtype(np.float32)
            return

        from scipy.sparse.linalg import aslinearoperator

        _check_matrix_shape(np.shape(A), valid_ndims=(2,))
        linear = aslinearoperator(A)
        self.row_count = int(linear.shape[0])
        signal_shape = getattr(A, "dims", None) or linear.shape[1:]  # PyLops declares `dims`.
        self.shape = tuple(map(int, signal_shape))
        self._matvec = linear.matvec
        self._rmatvec = linear.rmatvec
        self._dtype = np.result_type(linear.dtype, np.float32)

    def __getstate__(self) -> tuple[bytes, int, bool]:
        # Unlike pickle, cloudpickle serializes lambdas, closures and locally defined classes.
        import cloudpickle

        return cloudpickle.dumps(self.wrapped), self.column_count, self.is_complex

    def __setstate__(self, state: tuple[bytes, int, bool]) -> None:
        serialized_object, self.column_count, self.is_complex = state
        self._wrap_object(pickle.loads(serialized_object))

    def forward(self, x: Array) -> Array:
        if np.iscomplexobj(x) and not self.is_complex:
            return self._apply_forward(x.real) + 1j * self._apply_forward(x.imag)
        return self._apply_forward(x)

    def adjoint(self, y: Array) -> Array:
        if np.iscomplexobj(y) and not self.is_complex:
            return self._apply_adjoint(y.real) + 1j * self._apply_adjoint(y.imag)
        return self._apply_adjoint(y)

    def _apply_forward(self, x: Array) -> Array:
        return self._apply_product("forward product", self._matvec, x, self.row_count)

    def _apply_adjoint(self, y: Array) -> Array:
        return self._apply_product("adjoint", self._rmatvec, y, self.column_count)

    def _apply_product(
        self, name: str, function: Callable[[Array], ArrayLike], vector: Array, expected_size: int
    ) -> Array:
        """Call `function` on a copy and copy its result, since the user's code may reuse either."""
        argument = vector.astype(np.result_type(vector, self._dtype))
        try:
            product = np.array(function(argument)).reshape(-1)
        except NotImplementedError:
            raise InputError("A has no adjoint; give the LinearOperator an rmatvec") from None
        if product.size != expected_size:
            raise InputError(
                f"A's {name} has {product.size:,} entries; it must have {expected_size:,}"
            )
        return product


def _apply_forward_to_vector(op: Operator, shape: tuple[int, ...], x: Array) -> Array:
    return op.forward(x.reshape(shape))


class _MatrixFreeOperator(PictureOperator):
    """The real form of a `_MatrixFreeSource`, on flat vectors."""

    def __init__(self, source: _MatrixFreeSource, is_complex_signal: bool) -> None:
        self._source = source
        self._is_complex_signal = is_complex_signal
        self._has_complex_measurements = is_complex_signal or source.is_complex
        self.shape = (2 * source.column_count if is_complex_signal else source.column_count,)
        self.count = 2 * source.row_count if self._has_complex_measurements else source.row_count

    @property
    def _custom_operator(self) -> Operator | None:
        """The user's `Operator`, if there is one and its rows are those of this operator."""
        wrapped = self._source.wrapped
        is_applicable = isinstance(wrapped, Operator) and not self._has_complex_measurements
        return wrapped if is_applicable else None

    def inherit_properties(self) -> None:
        """Copy `orthonormal`, `random` and `bands` from the user's `Operator`, if they hold.

        A subclass may inherit properties that it violates, so a false `orthonormal` voids them all.
        """
        custom = self._custom_operator
        if custom is None:
            return
        if custom.orthonormal:
            row_norm = estimate_common_row_norm(self)
            if row_norm is None or abs(row_norm - 1) > _ROW_NORM_TOLERANCE:
                return
        self.orthonormal = custom.orthonormal
        if isinstance(custom, PictureOperator) and custom.random:
            self.random = sum(subband.count for subband in custom.bands) == custom.count
            self.bands = custom.bands if self.random else ()

    def forward(self, x: Array) -> Array:
        y = self._source.forward(_to_complex(x) if self._is_complex_signal else x)
        if self._has_complex_measurements:
            y = view_as_real(y + 0j)
        return y.astype(x.dtype, copy=False)

    def adjoint(self, y: Array) -> Array:
        x = self._source.adjoint(_to_complex(y) if self._has_complex_measurements else y)
        # The adjoint of a map from real to complex vectors is the real part of Aᴴ y.
        real_x = view_as_real(x + 0j) if self._is_complex_signal else x.real
        return np.ascontiguousarray(real_x, y.dtype)

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        custom = self._custom_operator
        return None if custom is None else custom.preconditioner(row_mask)


def _to_complex(vector: Array) -> Array:
    return vector[::2] + 1j * vector[1::2]


def _to_real_matrix(entries: Array, is_complex_signal: bool) -> Array:
    """Return the real matrix that acts on, and produces, interleaved real and imaginary parts."""
    row_count = len(entries)
    if is_complex_signal:
        entries = np.stack([entries, 1j * entries], axis=2).reshape(row_count, -1)
    if not np.iscomplexobj(entries):
        return entries
    return np.stack([entries.real, entries.imag], axis=1).reshape(2 * row_count, -1)


def _get_declared_dimensions(op: Operator) -> tuple[tuple[int, ...], int]:
    """Return the validated `shape` and `count` of a user's `Operator`."""
    if not (hasattr(op, "shape") and hasattr(op, "count")):
        raise InputError(
            f"{type(op).__name__} lacks the attribute shape or count; set shape to the image's"
            " (H, W) and count to the number of measurements"
        )
    check_integer("the operator's count", op.count, 1)
    return tuple(map(int, op.shape)), int(op.count)


def _check_matrix_shape(shape: tuple[int, ...], valid_ndims: tuple[int, ...]) -> None:
    if len(shape) not in valid_ndims or 0 in shape:
        raise InputError(f"A has shape {shape}; give the shape (measurements, unknowns)")


def _check_finite(op: Operator) -> None:
    # One product involves every entry, and is much faster than testing each.
    with np.errstate(invalid="ignore", over="ignore"):
        row_sums = op.forward(np.ones(op.shape))
    if not np.isfinite(row_sums).all():
        raise InputError("A holds NaN or infinite entries; replace them")


def _check_adjoint(op: Operator) -> None:
    rng = np.random.default_rng(0)
    for _ in range(_ADJOINT_TRIAL_COUNT):
        x = rng.standard_normal(op.shape)
        y = rng.standard_normal(op.count)
        measurements = op.forward(x)
        back_projection = op.adjoint(y)
        forward_product = float(measurements @ y)
        adjoint_product = float(x @ back_projection)
        typical_magnitude = max(np.linalg.norm(measurements), np.linalg.norm(back_projection))
        # The negation also rejects NaN.
        if not abs(forward_product - adjoint_product) <= _ADJOINT_TOLERANCE * typical_magnitude:
            raise InputError(
                f"A's adjoint does not match it: for random x and y, (Ax)·y is"
                f" {forward_product:.6g} but x·(Aᴴy) is {adjoint_product:.6g};"
                " give the conjugate transpose, not an inverse"
            )


def dot_test(A: OperatorLike) -> bool:
    """Verify the adjoint of an operator: ⟨Ax, y⟩ = ⟨x, Aᴴy⟩ for random x and y.

    The two sides may differ by 0.1% of their typical magnitude.

    Parameters
    ----------
    A : array_like, sparse matrix, LinearOperator or Operator
        Any operator that `Measurements.from_operator` accepts.

    Returns
    -------
    bool
        Always True, since a failure raises an error.

    Raises
    ------
    InputError
        If the adjoint does not match. The message states both inner products.

    Examples
    --------
    >>> import cs_image
    >>> cs_image.dot_test(cs_image.operator("multilevel", (64, 64)))
    True
    """
    ExternalOperator(A).to_vector_operator()
    return True
