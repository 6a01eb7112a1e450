"""`LiveRun`."""

import numpy as np
import pytest

from cs_image import InputError, LiveRun, recover_readings, score
from support.camera import CROP, GAIN, compute_psnr, simulate_acquisition

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["pairs", "singles", "4 steps"])
def test_warm_update_approaches_cold_solve_and_estimates_its_error(kind):
    patterns, readings, reference = simulate_acquisition(kind, order="progressive")
    split_indices = (np.linspace(0.6, 1, 9) * readings.size).astype(int)[:-1]
    *batches, last_batch = np.split(readings, split_indices)
    live = LiveRun(patterns)
    updates = [live.add(batch) for batch in batches]
    estimates = [update.estimated_psnr_db for update in updates]

    warm_result = updates[-1]
    cold_result = live.finish()
    assert not live.is_complete
    assert warm_result.iterations < 0.6 * cold_result.iterations
    assert compute_psnr(warm_result, reference) > compute_psnr(cold_result, reference) - 1.5
    true_psnr = score(GAIN * reference, warm_result.image, peak=warm_result.peak).psnr_db
    assert estimates[-1] == pytest.approx(true_psnr, abs=2.5)

    final_result = live.add(last_batch)
    assert live.is_complete
    np.testing.assert_array_equal(final_result.image, recover_readings(readings, patterns).image)


def test_live_run_accepts_scalars_and_completes_despite_dropped_reading():
    patterns, readings, reference = simulate_acquisition("pairs", CROP)
    readings = np.delete(readings, 150)
    live = LiveRun(patterns)
    assert [live.add(reading) for reading in readings[:5]] == [None] * 5
    for batch in np.array_split(readings[5:], 12):
        result = live.add(batch)
    assert live.is_complete
    assert len(result.fault_report.gaps) == 1
    assert compute_psnr(result, reference) > 24
    with pytest.raises(InputError, match="channels"):
        live.add([[1, 2, 3]])
