"""The record of an iteration, and the counter of operator applications."""

from collections.abc import Callable
from copy import copy
from functools import partial
from threading import Lock
from typing import Self

from cs_image._util.arrays import Array
from cs_image.operators.base import Operator

_COUNTER_LOCK = Lock()


class IterationRecord(tuple[float, float]):
    """The pair (seconds, progress) after an iteration, with two further attributes.

    Attributes
    ----------
    objective : float or None
        The value of the solver's objective function, or None if it has none.
    products : float
        The applications of A or Aᵀ so far. One on some of the columns counts as that fraction.

    Examples
    --------
    >>> record = IterationRecord((0.5, 0.01), objective=3.0, products=12)
    >>> seconds, progress = record
    >>> progress, record.objective, record.products
    (0.01, 3.0, 12)
    """

    objective: float | None
    products: float

    def __new__(
        cls, pair: tuple[float, float], objective: float | None = None, products: float = 0.0
    ) -> Self:
        """Create the record of the `pair` (seconds, progress)."""
        record = super().__new__(cls, pair)
        record.objective = objective
        record.products = products
        return record

    @property
    def seconds(self) -> float:
        """The elapsed time."""
        return self[0]

    @property
    def progress(self) -> float:
        """The solver's convergence metric."""
        return self[1]


class MatvecCounter:
    """Counts operator applications. A solver that reads a matrix's entries calls `add` itself."""

    matvec_count = 0.0

    def add(self, matvec_count: float) -> None:
        """Add `matvec_count` applications, which may be a fraction."""
        with _COUNTER_LOCK:
            self.matvec_count += matvec_count

    def wrap_operator(self, op: Operator) -> Operator:
        """Return a copy of `op` that counts. It keeps its class, which selects fast paths."""
        counted_op = copy(op)
        vars(counted_op).update(
            forward=partial(self._apply_counted, op.forward),
            adjoint=partial(self._apply_counted, op.adjoint),
        )
        return counted_op

    def _apply_counted(self, matvec: Callable[[Array], Array], vector: Array) -> Array:
        self.add(1)
        return matvec(vector)
