"""The base classes of all operators."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from cs_image._util.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

Preconditioner = Callable[[Array, float], Array]
"""Maps (b, damping) to an approximate solution of (A Aᵀ + damping I) w = b, up to a constant."""


class Operator(ABC):
    """A real linear map A from signals of `shape` to `count` measurements.

    A subclass sets `shape` and `count`, and implements `forward` and `adjoint`. Both methods
    preserve the dtype of their input, do not modify it, and return a new array.

    Attributes
    ----------
    shape : tuple of int
        The shape of a signal.
    count : int
        The number of measurements.
    orthonormal : bool
        Declares that A Aᵀ = I, which saves the solvers a numerical test. False by default.
    """

    shape: tuple[int, ...]
    count: int
    orthonormal = False

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """Compute the measurements A x.

        Parameters
        ----------
        x : ndarray
            A signal of `shape`.

        Returns
        -------
        ndarray of shape (count,)
            The measurements.
        """

    @abstractmethod
    def adjoint(self, y: Array) -> Array:
        """Compute the back-projection Aᵀ y.

        Parameters
        ----------
        y : ndarray of shape (count,)
            The measurements.

        Returns
        -------
        ndarray
            A signal of `shape`.
        """

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return an approximate inverse of A Aᵀ + damping I, if the operator has one.

        It must be symmetric and positive semidefinite. A poor preconditioner slows convergence,
        but does not change the solution.

        Parameters
        ----------
        row_mask : ndarray of bool with shape (count,), or None
            The rows of A that are in use. None means all rows.

        Returns
        -------
        callable or None
            A function ``(b, damping) -> w`` on arrays of shape (count,). The default is None.
        """
        return None

    def linear(self) -> LinearOperator:
        """Wrap the operator for SciPy, PyLops and other libraries.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            The same map in float64, on signals that are flattened in row-major order.

        Examples
        --------
        >>> import cs_image
        >>> cs_image.operator("uniform", (8, 8), ratio=0.5).linear().shape
        (32, 64)
        """
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            (self.count, math.prod(self.shape)),
            matvec=partial(_apply_to_vector, self.forward, self.shape),
            rmatvec=partial(_apply_to_vector, self.adjoint, (self.count,)),
            dtype=np.float64,
        )


def _apply_to_vector(
    function: Callable[[Array], Array], shape: tuple[int, ...], vector: Array
) -> Array:
    """Apply a real linear `function` of arrays of `shape` to a flat, possibly complex `vector`."""
    array = np.asarray(vector).reshape(shape)
    if np.iscomplexobj(array):
        real_part = _apply_to_vector(function, shape, array.real)
        imaginary_part = _apply_to_vector(function, shape, array.imag)
        return real_part + 1j * imaginary_part
    return function(array.astype(np.float64)).reshape(-1)


@dataclass(frozen=True)
class Subband:
    """A range of consecutive measurements that lie in one subspace of the signal.

    Attributes
    ----------
    start, stop : int
        The range of the measurements.
    size : int
        The dimension of the subspace.
    is_mixed : bool
        Whether each measurement combines all those dimensions, instead of sampling one of them.
    group_size : int
        The number of consecutive measurements that are strongly correlated, such as those of one
        frequency in several coils. They must be held out together.
    """

    start: int
    stop: int
    size: int
    is_mixed: bool = True
    group_size: int = 1

    @property
    def rows(self) -> slice:
        """The measurements of this subband, as a slice."""
        return slice(self.start, self.stop)

    @property
    def count(self) -> int:
        """The number of measurements in this subband."""
        return self.stop - self.start


class PictureOperator(Operator):
    """An operator on one (H, W) plane, or on a stack of shape (planes, H, W).

    Attributes
    ----------
    bands : tuple of Subband
        Consecutive subbands that cover all measurements, or an empty tuple (the default). A few
        holdout measurements from each subband control the solver's schedule.
    random : bool
        Declares that the measurements of each subband are a random sample of its subspace, so that
        the holdout residual estimates the error in the unmeasured dimensions. Without `bands`, a
        simulation tests that. False by default.

    Notes
    -----
    The operators of the catalog are constructed as ``Class(shape, count, seed)``. They must be
    identical on every machine, because a measurement file stores only these arguments.

    Examples
    --------
    >>> class EveryOtherRow(PictureOperator):
    ...     shape, count = (64, 64), 32 * 64
    ...
    ...     def forward(self, x):
    ...         return x[::2].flatten()
    ...
    ...     def adjoint(self, y):
    ...         x = np.zeros(self.shape, y.dtype)
    ...         x[::2] = y.reshape(32, 64)
    ...         return x
    """

    bands: tuple[Subband, ...] = ()
    random = False


class RandomOperator(PictureOperator):
    """An operator whose rows are orthonormal and randomly sample each subband."""

    orthonormal = True
    random = True


def get_uncached_state(instance: object) -> dict[str, object]:
    """Return the attributes of `instance` without its cached properties, for `__getstate__`."""
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }
