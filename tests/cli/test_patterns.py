"""The options of ``csimage patterns``."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "expected_frame_count"), [([], 32), (["--pairs"], 32), (["--single"], 16)]
)
def test_hadamard_patterns_are_pairs_unless_single(csimage, arguments, expected_frame_count):
    (record,) = csimage("patterns", "--size", 8, "--format", "npy", "--json", *arguments).records
    assert record["frames"] == expected_frame_count


@pytest.mark.parametrize("flag", ["--pairs", "--single"])
def test_fourier_basis_rejects_pairs_and_single(csimage, flag):
    result = csimage("patterns", "--size", 8, "--basis", "fourier", "--steps", 3, flag)
    result.assert_input_error(f"{flag} requires --basis hadamard", "--steps")
