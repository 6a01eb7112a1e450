"""The selection of the kind of input in ``csimage recover``."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--seed 0", "--seed requires --patterns"),
        ("--seed 1", "--seed requires --patterns"),
        ("--skip-rows 0", "--skip-rows requires --patterns"),
        ("--skip-rows 1", "--skip-rows requires --patterns"),
        ("--dark 0", "--dark requires --patterns"),
        ("--column 1", "--column requires --patterns"),
        ("--watch", "--watch requires --patterns"),
        ("--kspace --seed 0", "--seed requires --patterns"),
        ("--missing nan --skip-rows 0", "--skip-rows requires --patterns"),
        ("--slice 0", "--slice requires --kspace"),
        ("--patterns natural --mask mask.png", "--mask requires --kspace"),
        ("--variable y", "--variable requires --patterns or --kspace"),
    ],
)
def test_option_of_another_input_kind_is_rejected(csimage, arguments, expected_message):
    csimage("recover", "input.npz", *arguments.split()).assert_input_error(expected_message)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--kspace --patterns natural", "--patterns and --kspace"),
        ("--missing a.png --known b.png", "--missing and --known"),
    ],
)
def test_two_input_kinds_are_rejected(csimage, arguments, expected_message):
    csimage("recover", "input.npz", *arguments.split()).assert_input_error(expected_message)


@pytest.mark.parametrize("selector", ["--kspace", "--patterns=natural"])
def test_variable_applies_to_readings_and_kspace(csimage, selector):
    result = csimage("recover", "absent.mat", selector, "--variable", "y")
    result.assert_input_error("absent.mat")
