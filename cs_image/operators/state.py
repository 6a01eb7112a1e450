"""The interface of operators that a measurement file cannot rebuild from a seed alone."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from cs_image._util.arrays import Array
from cs_image.operators.base import PictureOperator

STATE_FIELD_NAMES = ("block", "tiers")
"""The JSON fields of a measurement file that belong to its operators."""


@dataclass(frozen=True, kw_only=True, eq=False)
class OperatorState:
    """The stored state of the operators of all planes, beside their shape, counts and seed.

    Attributes
    ----------
    fields : mapping
        JSON values, with keys from `STATE_FIELD_NAMES`.
    streams : sequence of bytes
        Either nothing, or one compressed stream for each plane.
    matrix : ndarray or None
        A matrix that all planes share.
    """

    fields: Mapping[str, Any] = field(default_factory=dict)
    streams: Sequence[bytes] = ()
    matrix: Array | None = None


class StatefulOperator(PictureOperator):
    """An operator of the catalog that exports and restores its own `OperatorState`."""

    @classmethod
    @abstractmethod
    def export_state(cls, operators: Sequence[Self]) -> OperatorState:
        """Return the state of `operators`, which has one entry for each plane."""

    @classmethod
    @abstractmethod
    def restore_operators(
        cls, state: OperatorState, *, shape: tuple[int, ...], counts: tuple[int, ...], seed: int
    ) -> tuple[Self, ...]:
        """Validate `state` from a file, and rebuild the operator of each plane of `shape`.

        Plane k has ``counts[k]`` rows and the seed ``seed + k``. An empty result means that the
        seed determines the operators, so that they can be built on first use.
        """
