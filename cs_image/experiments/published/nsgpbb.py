"""The experiment of Guo and Li (2015): four projected gradient methods on one lasso problem."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator

from cs_image._util.arrays import Array
from cs_image.experiments.published.plots import draw_spikes
from cs_image.experiments.published.report import Claim, Report, format_cells, tabulate_claims
from cs_image.experiments.published.signals import Instance, spike_instance
from cs_image.experiments.published.trials import Trials
from cs_image.reports.style import COLORS, create_figure, style_axes
from cs_image.reports.table import TextTable
from cs_image.reports.text import TEXT_COLOR
from cs_image.solvers.base import Result
from cs_image.solvers.vectors import solve

# Keywords of `solve`: the proposed method, its baselines, and a variant that is not in the paper.
_METHODS: dict[str, dict[str, Any]] = {
    "NSGPBB": {"solver": "nsgpbb"},
    "NSPG": {"solver": "nspg"},
    "SPG": {"solver": "spg"},
    "SCG (csimage's)": {"solver": "scg"},
    "NSGPBB, free_only": {"solver": "nsgpbb", "free_only": True},
}
_PUBLISHED_METHOD_COUNT = 4

# The paper specifies neither the scaling of A nor the stopping criterion, so two of each are run.
_IS_ORTHONORMAL = {"orthonormal rows": True, "N(0, 1) entries": False}
_STOPPING_CRITERIA = ("optimality 1e-4", "change in F under 1e-5")
_OBJECTIVE_TOLERANCE = 1e-5  # The relative change in the objective for the second criterion.
_SIMILAR_MSE_RANGE = 0.05  # MSEs within this relative range count as similar.


class Trace(NamedTuple):
    """A solver's result, and the objective value after each iteration."""

    result: Result
    objectives: Array


def compute_paper_weight(instance: Instance) -> float:
    """Compute the paper's regularization weight τ = 0.08‖Aᵀy‖∞."""
    return 0.08 * float(np.abs(instance.y @ instance.A).max())


def compute_objective(instance: Instance, x: Array, weight: float) -> Array:
    """Compute the lasso objective ‖Ax − y‖²/2 + weight·‖x‖₁ along the last axis of `x`."""
    residuals = x @ instance.A.T - instance.y
    return np.sum(residuals**2, axis=-1) / 2 + weight * np.abs(x).sum(axis=-1)


def trace_solver(instance: Instance, **options: Any) -> Trace:
    """Call `solve` with `options` as in the paper: without continuation or working sets."""
    weight = compute_paper_weight(instance)
    iterates: list[Array] = []
    result = solve(
        instance.A,
        instance.y,
        weight=weight,
        continuation=False,
        working_sets=False,
        callback=lambda step: iterates.append(step.x),
        **options,
    )
    return Trace(result, compute_objective(instance, np.array(iterates), weight))


def reproduce_spike_recovery(trials: Trials) -> Report:
    """Compare iteration counts and errors on the problem of `spike_instance`."""
    figures: list[Figure] = []

    def run_trial(is_orthonormal: bool, rng: Generator) -> list[list[float]]:
        instance = spike_instance(rng, orthonormal=is_orthonormal)
        traces = [trace_solver(instance, **options) for options in _METHODS.values()]
        if not figures:
            figures.append(_plot_traces(instance, traces))
        return [
            [
                result.iterations,
                _count_iterations_to_stagnation(objectives),
                1000 * result.seconds,
                np.mean((result.x - instance.x) ** 2),
            ]
            for result, objectives in traces
        ]

    means = trials.run(run_trial, list(_IS_ORTHONORMAL.values())).mean(axis=1)
    rows = []
    claims: list[Claim] = []
    for matrix_name, values in zip(_IS_ORTHONORMAL, means, strict=True):
        for label, (*costs, mse) in zip(_METHODS, values, strict=True):
            rows.append((matrix_name, label, *format_cells(costs, ".0f"), f"{mse:.2e}"))
        claims += _check_claims(matrix_name, iteration_counts=values[:, :2], mse=values[:, 3])
    iteration_columns = [f"Iterations to {criterion}" for criterion in _STOPPING_CRITERIA]
    header = ("A", "Method", *iteration_columns, "ms", "MSE")
    tables = [
        TextTable(f"Means of {trials}", header, rows, label_column_count=2),
        tabulate_claims(claims),
    ]
    return Report("Projected gradients, n = 4096, m = 1024, 160 spikes", figures[0], tables)


def _check_claims(matrix_name: str, iteration_counts: Array, mse: Array) -> Iterator[Claim]:
    """Check the paper's claims. `iteration_counts` is indexed by method and stopping criterion."""
    relative_range = np.ptp(mse) / mse.min()
    yield Claim(
        published="Similar errors",
        measured=f"{matrix_name}: within {relative_range:.2%}",
        is_confirmed=relative_range < _SIMILAR_MSE_RANGE,
    )
    for criterion, counts in zip(_STOPPING_CRITERIA, iteration_counts.T, strict=True):
        nsgpbb_count = counts[0]
        baseline_count = counts[1:_PUBLISHED_METHOD_COUNT].min()
        yield Claim(
            published="NSGPBB needs fewest iterations",
            measured=f"{matrix_name}, {criterion}: {nsgpbb_count:.0f} against {baseline_count:.0f}",
            is_confirmed=nsgpbb_count < baseline_count,
        )


def _count_iterations_to_stagnation(objectives: Array) -> int:
    """Count the iterations up to the first whose relative change is within the tolerance."""
    changes = np.abs(np.diff(objectives))
    indices = np.flatnonzero(changes <= _OBJECTIVE_TOLERANCE * objectives[:-1])
    # changes[0] belongs to iteration 2.
    return int(indices[0]) + 2 if indices.size else objectives.size


def _plot_traces(instance: Instance, traces: Sequence[Trace]) -> Figure:
    """Plot the signal and the estimates on the left, and the convergence curves on the right."""
    figure, panels = create_figure(
        1 + _PUBLISHED_METHOD_COUNT, 2, size=(9.5, 5.6), sharex="col", sharey="col"
    )
    draw_spikes(panels[0, 0], instance.x, "original", TEXT_COLOR)
    curve_axes = figure.add_subplot(panels[0, 1].get_gridspec()[:, 1])
    style_axes(curve_axes)
    for axes in panels[:, 1]:
        axes.remove()
    min_objective = min(trace.objectives.min() for trace in traces)
    for index, (label, (result, objectives)) in enumerate(zip(_METHODS, traces, strict=True)):
        if index < _PUBLISHED_METHOD_COUNT:
            mse = np.mean((result.x - instance.x) ** 2)
            draw_spikes(panels[index + 1, 0], result.x, f"{label}, MSE {mse:.2e}", COLORS[index])
        iterations = np.arange(objectives.size) + 1
        curve_axes.semilogy(iterations, objectives / min_objective - 1, label=label)
    curve_axes.set(
        xlabel="iteration", ylabel="objective above its least, relative", ylim=(1e-9, None)
    )
    curve_axes.legend(frameon=False, fontsize=9)
    return figure
