"""The random streams of `Trials`."""

import numpy as np

from cs_image.experiments.published.trials import Trials


def draw_samples(count, seed=0):
    return Trials(count, seed).run(lambda _, rng: rng.random(), cases="ab")


def test_longer_run_extends_a_shorter_one():
    assert np.array_equal(draw_samples(3)[:, :2], draw_samples(2))


def test_each_seed_case_and_repetition_has_its_own_stream():
    assert np.unique([draw_samples(3), draw_samples(3, seed=1)]).size == 12
