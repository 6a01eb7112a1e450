"""`doubt`: the reason why a result has no error estimate."""

import numpy as np
import pytest

from cs_image import recover_readings
from support.camera import CROP, GAIN, simulate_acquisition


@pytest.mark.parametrize(
    ("order", "options", "reason"),
    [
        ("cake-cutting", {}, "patterns in this order"),
        (None, {"x0": GAIN * CROP}, "a start of its own"),
    ],
)
def test_sampling_or_solver_reason_removes_only_the_estimate(order, options, reason):
    patterns, readings, _ = simulate_acquisition("pairs", CROP, order=order)
    result = recover_readings(readings, patterns, solver="tv", **options)
    assert reason in result.doubt
    assert result.estimated_psnr_db is None
    assert result.error_map() is not None


def test_unresolved_fault_takes_precedence_and_removes_the_error_map():
    patterns, readings, _ = simulate_acquisition("singles", CROP, order="cake-cutting")
    readings[0] = np.nan
    result = recover_readings(readings, patterns, solver="tv", x0=GAIN * CROP)
    assert "--dark" in result.doubt
    assert result.estimated_psnr_db is None
    assert result.error_map() is None
