"""The progress of a whole image, aggregated from the steps of its subproblems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cs_image._util.arrays import Array
from cs_image.solvers.base import Step
from cs_image.solvers.history import IterationRecord


@dataclass(frozen=True)
class Progress:
    """What a callback receives after each iteration.

    Attributes
    ----------
    iteration : int
        The number of iterations so far.
    remaining : int or None
        The expected number of further iterations, if the solver can tell.
    progress : float
        The worst convergence metric among the planes.
    picture : callable
        Returns the current estimate of the image.
    objective : float or None
        The value of the solver's objective function, if it has one.
    products : float
        The number of applications of A or Aᵀ so far.
    """

    iteration: int
    remaining: int | None
    progress: float
    picture: Callable[[], Array]
    objective: float | None = None
    products: float = 0.0


Callback = Callable[[Progress], bool | None]
"""Receives the progress after each iteration, and cancels the run by returning True."""


def aggregate_steps(steps: Sequence[Step | None], plane_counts: Sequence[int]) -> IterationRecord:
    """Return the worst metric, the summed objective, and the matvec count for the whole image.

    `steps` has None for a subproblem that has not started.
    """
    started = [(step, count) for step, count in zip(steps, plane_counts, strict=True) if step]
    seconds = max(step.seconds for step, _ in started)
    worst_metric = max(float(step.progress) if step else 1.0 for step in steps)
    objectives = [step.objective for step, _ in started if step.objective is not None]
    plane_matvec_count = sum(step.products * plane_count for step, plane_count in started)
    return IterationRecord(
        (seconds, worst_metric),
        objective=float(sum(objectives)) if len(objectives) == len(steps) else None,
        products=plane_matvec_count / sum(plane_counts),
    )


def estimate_remaining_iterations(steps: Sequence[Step | None], iteration: int) -> int | None:
    """Estimate the further iterations. A subproblem that has not started will take the average."""
    started = [step for step in steps if step]
    estimates = [step.remaining for step in started if step.remaining is not None]
    if not estimates:
        return None
    if len(started) == len(steps):
        return max(estimates)
    total = round((iteration * len(steps) + max(estimates)) / len(started))
    return total - iteration
