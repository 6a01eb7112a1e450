"""The phase transition of exact sparse recovery."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import erfcx

from cs_image._util.arrays import Array
from cs_image.experiments.published.report import Report, format_cells
from cs_image.experiments.published.signals import is_exact, sparse_instance
from cs_image.experiments.published.trials import Trials
from cs_image.reports.style import COLORS, create_figure
from cs_image.reports.table import TextTable
from cs_image.solvers.config import SolverLike
from cs_image.solvers.vectors import solve

RATIOS = np.linspace(0.1, 0.9, 9)
"""The sampling ratios m/n of the grid."""
DENSITIES = np.linspace(0.05, 0.95, 10)
"""The relative sparsities k/m of the grid, at the centers of equal cells."""

_LABELS = {"bp": "L1", "mbcs": "MBCS (csimage)"}


def donoho_tanner(ratios: ArrayLike) -> Array:
    """Evaluate the Donoho-Tanner phase transition of L1 minimization.

    Parameters
    ----------
    ratios : array_like
        Sampling ratios m/n.

    Returns
    -------
    ndarray
        For each ratio, the k/m below which L1 recovers almost every signal as n grows.

    References
    ----------
    Donoho, Maleki and Montanari (2009), who parametrize the curve by the soft threshold.
    """
    threshold = np.linspace(8, 0, 4000)
    density = 1 - threshold * np.sqrt(np.pi / 2) * erfcx(threshold / np.sqrt(2))
    half_normal_pdf = np.sqrt(2 / np.pi) * np.exp(-(threshold**2) / 2)
    ratio = half_normal_pdf / (threshold + half_normal_pdf * density)
    return np.interp(np.asarray(ratios), ratio, density)


def success_rates(
    solvers: Sequence[SolverLike], trials: Trials, n: int = 200, **options: Any
) -> Array:
    """Measure the rate of exact recovery on a grid of problem sizes.

    Parameters
    ----------
    solvers : sequence
        Solvers as `solve` accepts them. All get the same instances.
    trials : Trials
        The repetitions for each cell of the grid.
    n : int
        The signal length.
    **options
        Passed to `solve`.

    Returns
    -------
    ndarray
        The fraction of exact recoveries, indexed by solver, `RATIOS` and `DENSITIES`.
    """

    def run_trial(cell: tuple[float, float], rng: Generator) -> list[bool]:
        ratio, density = cell
        m = max(round(ratio * n), 1)
        k = max(round(density * m), 1)
        A, x, y = sparse_instance(rng, m, k, n)
        return [is_exact(x, solve(A, y, solver, **options).x) for solver in solvers]

    rates = trials.run(run_trial, list(product(RATIOS, DENSITIES))).mean(axis=1)
    return rates.T.reshape(len(solvers), RATIOS.size, DENSITIES.size)


def reproduce_phase_transition(trials: Trials, n: int = 200) -> Report:
    """Compare the empirical transitions of L1 and MBCS with the Donoho-Tanner curve."""
    rates = success_rates(list(_LABELS), trials, n, max_iter=250)
    # The success rate falls from 1 to 0 along k/m, so its mean is the transition point.
    transitions = {"Donoho-Tanner": donoho_tanner(RATIOS)}
    transitions.update(zip(_LABELS.values(), rates.mean(axis=2), strict=True))
    table = TextTable(
        caption=f"The k/m at which recovery fails; {trials} a cell",
        header=("m/n", *format_cells(RATIOS, ".1f")),
        rows=[(label, *format_cells(values, ".2f")) for label, values in transitions.items()],
    )
    return Report(f"Phase transition, n = {n}", _plot_success_rates(rates), [table])


def _plot_success_rates(rates: Array) -> Figure:
    figure, panels = create_figure(1, 2, size=(8.4, 3.9), sharey=True)
    ratios = np.linspace(0.05, 0.95, 100)
    curve = donoho_tanner(ratios)
    for axes, label, rate in zip(panels, _LABELS.values(), rates, strict=True):
        mesh = axes.pcolormesh(RATIOS, DENSITIES, 100 * rate.T, cmap="Blues", vmin=0, vmax=100)
        axes.plot(ratios, curve, color=COLORS[4], linewidth=2.5, label="Donoho-Tanner, for L1")
        axes.set(title=label, xlabel="measurements m/n")
        axes.grid(visible=False)
    panels[0].set_ylabel("nonzeros k/m")
    panels[0].legend(frameon=False, loc="upper left")
    figure.colorbar(mesh, ax=panels, label="exact recoveries (%)")
    return figure
