"""Reproductions of published experiments. Importing this package loads nothing numerical."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from cs_image.errors import check_choice, check_integer

if TYPE_CHECKING:
    from cs_image.experiments.published.report import Report

_MBCS_PAPER = "Carrillo, Aysal and Barner 2010"
_LEE_LECTURE = "Lee's lecture"
_MAX_TRIAL_COUNT = 100_000


class Experiment(NamedTuple):
    """An entry of `EXPERIMENTS`.

    Attributes
    ----------
    entry_point : str
        The function that runs the experiment, as "module:name" relative to this package.
    source : str
        The publication that is reproduced.
    summary : str
        One line for the list of experiments.
    default_trial_count : int
        The number of trials unless `reproduce` is given `trials`.
    """

    entry_point: str
    source: str
    summary: str
    default_trial_count: int


EXPERIMENTS = {
    "mbcs-table": Experiment(
        entry_point="mbcs:reproduce_table_1",
        source=_MBCS_PAPER,
        summary="Table 1: known against estimated δ",
        default_trial_count=25,
    ),
    "mbcs-exact": Experiment(
        entry_point="mbcs:reproduce_exact_recovery",
        source=_MBCS_PAPER,
        summary="exact recovery against sparsity",
        default_trial_count=15,
    ),
    "mbcs-noisy": Experiment(
        entry_point="mbcs:reproduce_noisy_recovery",
        source=_MBCS_PAPER,
        summary="R-SNR against noisy measurements",
        default_trial_count=30,
    ),
    "mbcs-histogram": Experiment(
        entry_point="mbcs_image:reproduce_histogram",
        source=_MBCS_PAPER,
        summary="wavelet coefficients: meridian or Laplacian",
        default_trial_count=1,
    ),
    "mbcs-picture": Experiment(
        entry_point="mbcs_image:reproduce_image_recovery",
        source=_MBCS_PAPER,
        summary="a picture: L1 against MBCS",
        default_trial_count=1,
    ),
    "nsgpbb": Experiment(
        entry_point="nsgpbb:reproduce_spike_recovery",
        source="Guo and Li 2015",
        summary="four projected gradients",
        default_trial_count=10,
    ),
    "ista-spikes": Experiment(
        entry_point="lee:reproduce_spike_recovery",
        source=_LEE_LECTURE,
        summary="ten spikes by proximal gradient",
        default_trial_count=30,
    ),
    "ista-color": Experiment(
        entry_point="lee:reproduce_color_recovery",
        source=_LEE_LECTURE,
        summary="a colour picture, sparse in Haar",
        default_trial_count=1,
    ),
    "phase-transition": Experiment(
        entry_point="phase:reproduce_phase_transition",
        source="Donoho and Tanner",
        summary="where L1 and MBCS recover exactly",
        default_trial_count=10,
    ),
}


def reproduce(
    name: str,
    *,
    trials: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Run a published experiment, and tabulate the published against the measured results.

    Parameters
    ----------
    name : str
        A key of `EXPERIMENTS`.
    trials : int, optional
        The number of random trials for each case. The default depends on the experiment.
    seed : int
        The seed of the random problem instances.
    progress : callable, optional
        Called after each trial with the completed and the total number of trials.

    Returns
    -------
    Report
        The figure and the tables.

    Raises
    ------
    InputError
        If `name` is unknown, or `trials` or `seed` is out of range.
    """
    from cs_image.experiments.published.trials import Trials

    check_choice("experiment", name, EXPERIMENTS)
    experiment = EXPERIMENTS[name]
    trial_count = experiment.default_trial_count if trials is None else trials
    check_integer("trials", trial_count, 1, _MAX_TRIAL_COUNT)
    check_integer("seed", seed, 0)
    run_experiment = resolve_name(f"{__name__}.{experiment.entry_point}")
    return run_experiment(Trials(trial_count, seed, progress))
