"""Faults in the first reading, that of the white frame."""

import numpy as np
import pytest

from cs_image import recover_readings
from support.camera import (
    DARK,
    PLANNED_KINDS,
    compute_psnr,
    copy_clean_readings,
    get_clean_acquisition,
    get_clean_result,
    recover_faulty_readings,
)


@pytest.mark.parametrize("kind", PLANNED_KINDS)
@pytest.mark.parametrize("fault", ["missing", "overload", "clipped"])
def test_faulty_white_frame_is_replaced(kind, fault):
    readings = copy_clean_readings(kind)
    readings[0] = {"missing": np.nan, "overload": 9.9e37, "clipped": 0.75 * readings[0]}[fault]
    result = recover_faulty_readings(kind, readings, max_loss_db=1.5)
    assert result.rejected == [0]
    if kind == "singles":
        assert "--dark" in result.doubt


@pytest.mark.slow
def test_known_dark_reading_determines_white_frame_among_singles():
    patterns, _, reference = get_clean_acquisition("singles")
    readings = copy_clean_readings("singles")
    readings[0] *= 1.1
    result = recover_readings(readings, patterns, dark=DARK)
    assert result.rejected == [0]
    assert result.estimated_psnr_db
    clean_psnr = compute_psnr(get_clean_result("singles"), reference)
    assert compute_psnr(result, reference) == pytest.approx(clean_psnr, abs=0.1)
