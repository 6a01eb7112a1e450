"""The interface of lazy error estimates."""

from abc import ABC, abstractmethod
from functools import cached_property


class MseEstimator(ABC):
    """The data from which a result's mean squared error is estimated on demand.

    Results hold an estimator, so a subclass must be picklable.
    """

    @abstractmethod
    def estimate_mse(self) -> float | None:
        """Return the mean squared error per sample, or None if no estimate is reliable."""

    @cached_property
    def mse(self) -> float | None:
        """The result of `estimate_mse`, which may take further solves and is computed once."""
        return self.estimate_mse()
