"""The properties that all operators of the catalog share."""

import numpy as np
import pytest

from cs_image import InputError, operator, randomness
from cs_image.catalog import SEEDED
from support import reference
from support.operators import OPERATOR_SHAPES, assert_valid_operator, pickle_round_trip

REFERENCE_OPERATORS = {
    "uniform": reference.measure_uniform,
    "multilevel": reference.measure_multilevel,
    "pixels": reference.measure_pixels,
    "fourier": reference.measure_fourier,
    "hadamard": reference.measure_hadamard,
}


@pytest.mark.parametrize("name", [name for name in SEEDED if name != "block"])
@pytest.mark.parametrize("shape", OPERATOR_SHAPES)
@pytest.mark.parametrize(
    ("ratio", "dtype"), [(0.3, np.float32), (0.3, np.float64), (1, np.float32)]
)
def test_seeded_operator_passes_dot_test(name, shape, ratio, dtype):
    op = operator(name, shape, ratio, seed=5)
    assert_valid_operator(op, dtype)
    assert op.orthonormal or name == "hadamard"
    assert sum(subband.size for subband in op.bands) == shape[0] * shape[1]


@pytest.mark.parametrize("name", REFERENCE_OPERATORS)
@pytest.mark.parametrize(
    ("shape", "ratio"), [*((shape, 0.3) for shape in OPERATOR_SHAPES), ((70, 530), 0.07)]
)
def test_operator_matches_file_format_specification(name, shape, ratio):
    op = operator(name, shape, ratio, seed=5)
    plane = np.random.default_rng(0).random(shape)
    expected = REFERENCE_OPERATORS[name](plane, op.count, seed=5)
    np.testing.assert_allclose(op.forward(plane), expected, atol=1e-9)


def test_random_words_match_splitmix64():
    assert reference.run_splitmix64(1234567, 2) == [6457827717110365317, 3203168211198807973]
    assert randomness.words(7, 3, 5).tolist() == reference.generate_words(7, 3, 5)


@pytest.mark.parametrize("name", SEEDED)
class TestSeededOperator:
    PLANE = np.random.default_rng(0).random((29, 31))

    def test_pickling_preserves_measurements(self, name):
        op = operator(name, self.PLANE.shape, 0.3, seed=5)
        restored = pickle_round_trip(op)
        np.testing.assert_array_equal(restored.forward(self.PLANE), op.forward(self.PLANE))

    def test_measurements_depend_on_seed(self, name):
        first, second = (operator(name, self.PLANE.shape, 0.3, seed) for seed in (5, 6))
        assert not np.allclose(first.forward(self.PLANE), second.forward(self.PLANE))

    def test_forward_rejects_wrong_shape(self, name):
        op = operator(name, self.PLANE.shape, 0.3, seed=5)
        with pytest.raises(ValueError, match=r"shape|size"):
            op.forward(self.PLANE[:5])


def test_adaptive_operator_requires_an_image():
    with pytest.raises(InputError, match="depends on the measured image"):
        operator("adaptive", (32, 32))
