"""Monte Carlo trials with reproducible random streams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array


@dataclass(frozen=True)
class Trials:
    """Repetitions of a random trial.

    Each case and repetition has its own random stream, so a longer run extends a shorter one.

    Attributes
    ----------
    count : int
        The number of repetitions of each case.
    seed : int
        The root seed of all streams.
    progress : callable, optional
        Called after each trial with the completed and the total number of trials.
    """

    count: int
    seed: int = 0
    progress: Callable[[int, int], None] | None = None

    def run[Case](
        self, run_trial: Callable[[Case, Generator], ArrayLike], cases: Sequence[Case]
    ) -> Array:
        """Call ``run_trial(case, rng)`` `count` times for each of `cases`.

        Returns
        -------
        ndarray
            The results, with shape ``(len(cases), count, *result_shape)``.
        """
        results = []
        for case_index, case in enumerate(cases):
            for repetition in range(self.count):
                rng = np.random.default_rng([self.seed, case_index, repetition])
                results.append(run_trial(case, rng))
                if self.progress is not None:
                    self.progress(len(results), len(cases) * self.count)
        values = np.array(results, dtype=float)
        return values.reshape(len(cases), self.count, *values.shape[1:])

    def __str__(self) -> str:
        return "1 trial" if self.count == 1 else f"{self.count} trials"
