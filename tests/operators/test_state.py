"""Operators that export and restore their own stored state."""

import numpy as np
import pytest

from cs_image import InputError, Measurements, measure, sample
from cs_image.files.measurement_file import ExtraArrays, write_archive
from cs_image.operators.state import STATE_FIELD_NAMES

IMAGE = sample("chelsea")[80:116, 150:190]
MATRIX = np.random.default_rng(0).standard_normal((16, 64))


@pytest.mark.parametrize(
    "options", [{"operator": "adaptive"}, {"operator": "block", "matrix": MATRIX}]
)
def test_restored_operators_give_identical_measurements(options):
    measurements = measure(IMAGE, seed=3, **options)
    operators = measurements.operators
    operator_class = type(operators[0])

    state = operator_class.export_state(operators)
    restored = operator_class.restore_operators(
        state, shape=IMAGE.shape[:2], counts=measurements.spec.counts, seed=3
    )

    assert set(state.fields) <= set(STATE_FIELD_NAMES)
    for restored_op, op in zip(restored, operators, strict=True):
        np.testing.assert_array_equal(restored_op.forward(IMAGE[..., 0]), op.forward(IMAGE[..., 0]))


def test_file_with_matrix_for_seeded_operator_is_rejected(tmp_path, monkeypatch):
    # The writer selects version 4, which allows a matrix, only for the operator that BLOCK names.
    monkeypatch.setattr("cs_image.files.measurement_file.BLOCK", "uniform")
    fields = {"shape": (8, 8), "color": "gray", "counts": (16,), "operator": "uniform"}
    write_archive(tmp_path / "m.npz", np.ones(16), fields, ExtraArrays(matrix=MATRIX), force=False)
    with pytest.raises(InputError, match="matrix, which operator='uniform' does not take"):
        Measurements.load(tmp_path / "m.npz")
