"""The properties of operators that solvers read."""

import pytest

import cs_image
from cs_image.catalog import SEEDED
from cs_image.operators.normalized import Normalized
from cs_image.operators.traits import OperatorTraits, get_operator_family
from cs_image.solvers.history import MatvecCounter


@pytest.mark.parametrize("name", SEEDED)
def test_traits_of_builtin_operators(name):
    op = Normalized(cs_image.operator(name, (32, 32), ratio=0.25))
    traits = OperatorTraits(op, get_operator_family(name))
    assert traits.is_mask == (name == "pixels")
    assert traits.measures_low_frequencies == (name in ("multilevel", "hadamard", "fourier"))
    assert not traits.is_kspace_sampling
    assert traits.family.is_builtin


def test_probe_runs_once():
    counter = MatvecCounter()
    op = counter.wrap_operator(cs_image.operator("pixels", (32, 32)))
    traits = OperatorTraits(op, get_operator_family("pixels"))
    assert traits.is_mask
    matvec_count = counter.matvec_count
    assert traits.is_mask
    assert counter.matvec_count == matvec_count > 0
