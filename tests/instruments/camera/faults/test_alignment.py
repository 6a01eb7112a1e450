"""Dropped and duplicated readings."""

import numpy as np
import pytest

from support.camera import ALL_KINDS, copy_clean_readings, recover_faulty_readings


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_alignment_locates_dropped_or_duplicated_reading(kind):
    readings = copy_clean_readings(kind)
    result = recover_faulty_readings(kind, np.delete(readings, 250), max_loss_db=1)
    (gap,) = result.fault_report.gaps
    assert abs(gap.reading_index - 250) < 8
    assert gap.dropped_count == 1

    result = recover_faulty_readings(kind, np.insert(readings, 250, readings[250]), max_loss_db=1)
    assert result.rejected
    assert all(abs(index - 250) < 8 for index in result.rejected)


def test_alignment_detects_dropped_and_duplicated_readings():
    readings = copy_clean_readings("pairs")
    readings = np.insert(np.delete(readings, 500), 1300, readings[1301])
    result = recover_faulty_readings("pairs", readings, max_loss_db=0.7)
    assert len(result.fault_report.gaps) == 1
    assert "repeated" in " ".join(result.notes)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "dropped_count"), [("pairs", 3), ("pairs", 10), ("singles", 2)])
def test_alignment_detects_burst_of_dropped_readings(kind, dropped_count):
    readings = np.delete(copy_clean_readings(kind), np.s_[300 : 300 + dropped_count])
    result = recover_faulty_readings(kind, readings, max_loss_db=1)
    assert result.fault_report.dropped_count == dropped_count
