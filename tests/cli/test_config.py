"""The conversion of command-line options to `SensingConfig` and `SolverConfig`."""

from dataclasses import fields

import numpy as np
import pytest

from cs_image import InputError
from cs_image.cli.config import SensingOptions, SolverOptions, parse_settings
from cs_image.pipeline.config import SensingConfig
from cs_image.solvers.config import SolverConfig


@pytest.fixture
def matrix_arguments(cat_image):
    """The arguments for a block operator whose matrix has the ratio 8/16."""
    np.save("matrix.npy", np.random.default_rng(0).standard_normal((8, 16)))
    return ["cat.png", "--operator", "block", "--matrix", "matrix.npy"]


@pytest.mark.parametrize("command", ["reconstruct", "measure"])
@pytest.mark.parametrize("ratio", ["0.25", "0.3"])
def test_ratio_that_contradicts_matrix_is_rejected(csimage, matrix_arguments, command, ratio):
    csimage(command, *matrix_arguments, "--ratio", ratio).assert_input_error("8/16", ratio)


@pytest.mark.parametrize("ratio_arguments", [[], ["--ratio", "0.5"]])
def test_matrix_sets_ratio(csimage, matrix_arguments, ratio_arguments):
    (record,) = csimage("measure", *matrix_arguments, *ratio_arguments, "--json").records
    assert record["ratio"] == 0.5


def test_unset_ratio_is_one_quarter(csimage, cat_image):
    (record,) = csimage("measure", "cat.png", "--json").records
    assert record["ratio"] == 0.25


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("reconstruct", "after sparsification. [default: 0.25]"),
        ("measure", "after sparsification. [default: 0.25]"),
        ("recover", "lines to skip. [default: 0]"),
        ("recover", "order. [default: 0]"),
        ("patterns", "(0, 1]. [default: 0.25]"),
        ("patterns", "alone. [default: pairs]"),
    ],
)
def test_help_shows_effective_default_of_unset_option(csimage, command, expected_text):
    unwrapped_help = " ".join(csimage(command, "--help").stdout.split())
    assert expected_text in unwrapped_help


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        pytest.param(SensingOptions().to_config(), SensingConfig(), id="sensing"),
        pytest.param(SolverOptions().to_config(), SolverConfig(), id="solver"),
    ],
)
def test_default_options_match_library_defaults(config, expected):
    for field in fields(expected):
        assert getattr(config, field.name) == getattr(expected, field.name), field.name


def test_set_overrides_named_option_and_fills_typed_fields():
    settings = ["effort=high", "max-iter=5", "weight=1/4"]
    config = SolverOptions(solver="tv", effort="fast", settings=settings, peak="1/2").to_config()
    assert config.effort == "high"
    assert config.max_iter == 5
    assert config.peak == 0.5
    assert dict(config.options) == {"weight": 0.25}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("3", 3), ("1e-3", 1e-3), ("1/4", 0.25), ("True", True), ("false", False), ("fast", "fast")],
)
def test_setting_value_is_parsed(text, expected):
    value = parse_settings([f"name={text}"])["name"]
    assert value == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize("name", ["solver", "noise", "x0", "peak", "callback"])
def test_set_rejects_name_that_is_not_solver_option(name):
    with pytest.raises(InputError, match=f"{name} is not a solver option"):
        parse_settings([f"{name}=1"])
