"""The annealing of σ."""

import numpy as np
import pytest

from cs_image.solvers.pnp.schedule import Schedule, SigmaScheduler


def simulate_annealing(get_error, min_sigma=1e-9, **schedule):
    """Return σ of each iteration, for the holdout error `get_error(iteration)`."""
    scheduler = SigmaScheduler(Schedule(**schedule), 1.0, min_sigma, track_error=True)
    sigmas = []
    while scheduler.remaining:
        sigmas.append(scheduler.sigma)
        scheduler.update(None if scheduler.is_final_phase else get_error(len(sigmas)))
    return np.array(sigmas)


def test_sigma_decays_to_constant_error_and_stays_for_final_iterations():
    sigmas = simulate_annealing(lambda _: 0.1, decay=0.5, error_floor_scale=1, final_iterations=3)
    assert sigmas.tolist() == [1, 0.5, 0.25, 0.125, 0.1, 0.1, 0.1, 0.1, 0.1]


def test_sigma_tracks_error_while_it_decreases():
    sigmas = simulate_annealing(lambda k: 0.97 ** min(k, 100) / 2, error_floor_scale=1)
    assert len(sigmas) > 100
    assert sigmas[-1] == pytest.approx(0.97**100 / 2)
    assert (np.diff(sigmas) <= 0).all()


def test_remaining_iterations_are_exact_without_holdout_error():
    scheduler = SigmaScheduler(Schedule(), 1.0, 0.01, track_error=True)
    sigmas = simulate_annealing(lambda _: None, min_sigma=0.01)
    assert len(sigmas) == scheduler.remaining
    assert sigmas[-1] == 0.01


def test_momentum_is_halved_only_by_significant_error_growth():
    schedule = Schedule(momentum=0.6).adapt_to_incoherent_sampling()
    scheduler = SigmaScheduler(schedule, 1.0, 0.01, track_error=True)
    momenta = []
    for error in (0.1, 0.101, 0.2):
        scheduler.update(error)
        momenta.append(scheduler.momentum)
    assert momenta == [0.6, 0.6, 0.3]
