"""Adaptive acquisition from a user's `read` function."""

import numpy as np
import pytest

import cs_image
from cs_image import InputError, Measurements, measure_adaptively, reconstruct, recover, sample
from cs_image.operators.adaptive import LappedCoefficients

GRAY_IMAGE = sample("camera")[::2, ::2]
COLOR_IMAGE = sample("chelsea")[40:168, 120:270]


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 3, 3), (33, 50, 2), (100, 70), (64, 64, 3)])
@pytest.mark.parametrize("ratio", [0.0001, 0.01, 0.04, 0.3, 0.97, 1])
def test_reading_count_equals_budget(shape, ratio):
    image = np.random.default_rng(0).random(shape)
    round_sizes = []

    def read(patterns):
        round_sizes.append(len(patterns))
        return patterns.readings_of(image)

    measurements = measure_adaptively(read, shape, ratio, noise=0)

    assert measurements.count == max(round(ratio * image.size), 1)
    assert sum(round_sizes) == measurements.count
    np.testing.assert_allclose(measurements.apply_operators(image), measurements.values, atol=1e-4)
    assert measurements.density().mean() == pytest.approx(measurements.ratio, rel=1e-3)
    if ratio == 1:
        np.testing.assert_allclose(measurements.back_projection(), image, atol=1e-4)


def look_up_readings(op, stored_op, stored_values):
    """Return the readings of one round's `op`, from the final operator and values of its plane."""
    direct_values, scrambled_values = np.split(stored_values, [stored_op.bands[0].count])
    if not isinstance(op, LappedCoefficients):
        return scrambled_values
    direct_indices = stored_op.indices[: direct_values.size]
    assert np.isin(op.indices, direct_indices).all()
    return direct_values[np.searchsorted(direct_indices, op.indices)]


@pytest.mark.parametrize(("image", "ratio"), [(GRAY_IMAGE, 0.04), (COLOR_IMAGE, 0.2)])
def test_selection_depends_only_on_stored_readings(tmp_path, image, ratio):
    def read_with_noise(patterns):
        return np.random.default_rng(len(patterns)).normal(patterns.readings_of(image), 0.01)

    measure_adaptively(read_with_noise, image.shape, ratio, seed=3).save(tmp_path / "m.npz")
    stored = Measurements.load(tmp_path / "m.npz")
    rounds = []

    def replay_readings(patterns):
        rounds.append(patterns)
        if len(rounds) == 1:  # The probes.
            return stored.probes[:-1]
        if len(rounds) == 3:  # The linearity check.
            return stored.probes[-1:]
        planes = zip(patterns.operators.values(), stored.parts, strict=True)
        return np.concatenate([look_up_readings(op, *part) for op, part in planes])

    replayed = measure_adaptively(replay_readings, image.shape, ratio, seed=3)

    assert len(rounds) > 4
    np.testing.assert_array_equal(replayed.values, stored.values)
    for replayed_op, stored_op in zip(replayed.operators, stored.operators, strict=True):
        np.testing.assert_array_equal(replayed_op.assignment.tiers, stored_op.assignment.tiers)


@pytest.mark.slow
@pytest.mark.parametrize("image", [GRAY_IMAGE[60:100, 90:140], COLOR_IMAGE[:32, :24]])
def test_camera_with_gain_matches_simulation(image):
    def read(patterns):
        return [5000 * np.vdot(pattern, image) for pattern in patterns]

    simulated_psnr_db = reconstruct(image, 0.4, operator="adaptive").psnr_db
    for white, expected_scale in ((None, 5000), (5000, 1)):
        result = recover(measure_adaptively(read, image.shape, 0.4, noise=0, white=white))
        assert cs_image.score(image, result.image / expected_scale).psnr_db > simulated_psnr_db - 1


@pytest.mark.parametrize(("gain", "white"), [(1, None), (1e-9, None), (3000, None), (3000, 3000)])
def test_estimated_psnr_is_accurate_at_any_gain(csimage, gain, white):
    image = GRAY_IMAGE[::2, ::2]
    measurements = measure_adaptively(
        lambda patterns: gain * patterns.readings_of(image), image.shape, noise=0, white=white
    )
    measurements.save("m.npz")
    output_path = "out.png" if white else "out.tif"

    (record,) = csimage("recover", "m.npz", "-o", output_path, "--json").records

    scale = 1 if white else gain
    peak = record["peak"] / scale
    psnr_db = cs_image.score(image, cs_image.read_image(output_path) / scale, peak).psnr_db
    assert 1 <= peak < 1.7
    assert record["estimated_psnr_db"] == pytest.approx(psnr_db, abs=2)


def test_round_is_a_sequence_of_patterns():
    image = COLOR_IMAGE[:20, :20]

    def read(patterns):
        np.testing.assert_array_equal(patterns[-1], patterns[:][-1])
        return iter(np.tensordot(patterns, image, 3))

    measurements = measure_adaptively(read, image.shape)
    np.testing.assert_allclose(measurements.apply_operators(image), measurements.values, atol=1e-4)


@pytest.mark.parametrize("corrupt", [np.abs, np.flip, lambda y: np.roll(y, 1), lambda y: y + 30])
def test_nonlinear_readings_are_rejected_in_third_round(corrupt):
    rounds = []

    def read(patterns):
        rounds.append(patterns)
        return corrupt(patterns.readings_of(GRAY_IMAGE))

    with pytest.raises(InputError, match="contradict"):
        measure_adaptively(read, GRAY_IMAGE.shape)
    assert len(rounds) == 3


def test_linearity_check_tolerates_declared_noise():
    rng = np.random.default_rng(0)
    measurements = measure_adaptively(
        lambda patterns: rng.normal(size=len(patterns)), (64, 64), noise=1
    )
    assert measurements.count == 1024


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda patterns: np.ones(len(patterns) + 1), "one real number for each"),
        (lambda patterns: np.full(len(patterns), np.nan), "NaN"),
        (lambda patterns: None, "returned None"),
        (lambda patterns: patterns.readings_of(GRAY_IMAGE), "shape"),
    ],
)
def test_invalid_readings_are_rejected(read, message):
    with pytest.raises(InputError, match=message):
        measure_adaptively(read, (32, 32))
