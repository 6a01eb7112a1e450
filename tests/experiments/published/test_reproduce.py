"""The published experiments, with few trials."""

import pickle

import numpy as np
import pytest
import pywt

from cs_image.experiments.published import lee, mbcs_image, nsgpbb, phase, reproduce, signals
from cs_image.experiments.published.trials import Trials
from cs_image.imaging.samples import sample
from cs_image.operators.matrix import Matrix, lipschitz
from cs_image.reports.style import encode_png


def parse_table(table):
    """Map the joined labels of each row to its numbers."""
    count = table.label_column_count
    return {" / ".join(row[:count]): [float(cell) for cell in row[count:]] for row in table.rows}


def validate_report(report):
    """Assert that `report` is well-formed and can be pickled, and return its tables."""
    assert report.figure.axes
    for table in report.tables:
        assert {len(row) for row in table.rows} == {len(table.header)}
    restored = pickle.loads(pickle.dumps(report))
    assert restored.markdown() == report.markdown()
    assert len(restored.figure.axes) == len(report.figure.axes)
    return report.tables


def run_one_trial(name):
    return validate_report(reproduce(name, trials=1))


@pytest.mark.slow
def test_unpickled_report_renders_the_same_figure():
    report = reproduce("ista-spikes", trials=1, progress=lambda completed, total: None)
    restored = pickle.loads(pickle.dumps(report))
    assert encode_png(restored.figure) == encode_png(report.figure)


@pytest.mark.slow
def test_table_1_has_no_method_above_the_oracle():
    rows = parse_table(run_one_trial("mbcs-table")[0])
    assert rows["known δ / published"] == [9.91, 21.5, 30.69]
    oracle = rows["oracle that knows each size / mean of the dB"]
    for name in ("known δ", "estimated δ", "MBCS (csimage)"):
        assert np.less(rows[f"{name} / mean of the dB"], oracle).all()


@pytest.mark.slow
def test_mbcs_recovers_beyond_the_l1_phase_transition():
    rates, claims = run_one_trial("mbcs-exact")
    rows = parse_table(rates)
    assert rows["MBCS (csimage)"][:4] == [100] * 4
    assert (rows["L1"][0], rows["L1"][-1]) == (100, 0)
    assert rows["MBCS as printed"][0] == 0
    assert rows["MBCS as printed, with all heights ±10"][0] == 100
    assert [row[2] for row in claims.rows if row[0] == "MBCS beats L1"] == ["no", "yes"]


@pytest.mark.slow
def test_mbcs_outperforms_l1_with_noise():
    rows = parse_table(run_one_trial("mbcs-noisy")[0])
    assert rows["MBCS (csimage)"][-1] > rows["L1"][-1] + 3 > 23


def test_test_image_is_the_block_mean_of_the_camera_sample():
    blocks = sample("camera").reshape(256, 2, 256, 2)
    assert mbcs_image.load_test_image() == pytest.approx(blocks.mean(axis=(1, 3)), abs=1e-6)


def test_meridian_fits_the_tail_better_but_overestimates_its_end():
    _, tails, claims = run_one_trial("mbcs-histogram")
    levels = pywt.wavedec2(255 * mbcs_image.load_test_image(), "db8", "periodization", 4)[1:]
    magnitudes = np.abs(np.concatenate([subband.ravel() for level in levels for subband in level]))
    rows = parse_table(tails)
    for threshold, (observed, _, _) in rows.items():
        assert observed == pytest.approx(100 * np.mean(magnitudes > int(threshold)), rel=0.01)
    observed, meridian, laplacian = rows["400"]
    assert meridian > 10 * observed > 1e6 * laplacian
    ((_, measured, is_confirmed),) = claims.rows
    assert "6 of 7" in measured
    assert is_confirmed == "yes"


@pytest.mark.slow
def test_meridian_prior_gains_less_than_cycle_spinning_or_neighborhoods():
    published, ablations, claims = run_one_trial("mbcs-picture")
    soft_db, meridian_db, gains_db = np.transpose(list(parse_table(ablations).values()))
    assert meridian_db[-1] > parse_table(published)["L1"][1] + 6
    assert gains_db == pytest.approx(meridian_db - soft_db, abs=0.011)
    assert 0.1 < gains_db.min() <= gains_db.max() < 2 < np.diff(soft_db).min()
    assert [row[2] for row in claims.rows] == ["no"] * 4


@pytest.mark.slow
def test_traced_solver_uses_no_working_sets():
    """Working sets would change the iterates, because this matrix is large and dense."""
    A, _, y = instance = signals.spike_instance(np.random.default_rng(0), orthonormal=False)
    weight = nsgpbb.compute_paper_weight(instance)
    step_size = 1 / lipschitz(Matrix(A))
    x = np.zeros(A.shape[1])
    expected = []
    for _ in range(3):
        z = x - step_size * ((A @ x - y) @ A)
        x = np.sign(z) * np.maximum(np.abs(z) - step_size * weight, 0)
        expected.append(nsgpbb.compute_objective(instance, x, weight))
    trace = nsgpbb.trace_solver(instance, solver="ista", max_iter=3)
    assert trace.objectives == pytest.approx(expected)


@pytest.mark.slow
def test_projected_gradient_methods_reach_the_same_mse():
    rows = parse_table(run_one_trial("nsgpbb")[0])
    mse = [values[-1] for name, values in rows.items() if name.startswith("orthonormal")]
    assert mse == pytest.approx([mse[0]] * 5, rel=0.01)
    assert 1e-3 < mse[0] < 2.5e-3


@pytest.mark.slow
def test_ista_spike_recovery_matches_the_notebook():
    rows = parse_table(validate_report(reproduce("ista-spikes", trials=9))[0])
    for name, tolerance in {"iterations": 0.3, "objective": 0.01, "L": 0.05, "MSE": 0.5}.items():
        published, median, *_ = rows[name]
        assert median == pytest.approx(published, rel=tolerance)


@pytest.mark.slow
def test_ista_recovers_a_small_color_image():
    (table,) = validate_report(lee.reproduce_color_recovery(Trials(1), size=32))
    mse_by_channel = table.rows[-1][2].split(",")
    assert all(float(mse) < 0.03 for mse in mse_by_channel)


@pytest.mark.slow
def test_l1_transition_follows_the_donoho_tanner_curve():
    assert phase.donoho_tanner([0.1, 0.5]) == pytest.approx([0.189, 0.386], abs=1e-3)
    rows = parse_table(validate_report(phase.reproduce_phase_transition(Trials(1), n=100))[0])
    assert np.mean(rows["L1"]) == pytest.approx(np.mean(rows["Donoho-Tanner"]), abs=0.06)
    assert np.mean(rows["MBCS (csimage)"]) > np.mean(rows["L1"])
