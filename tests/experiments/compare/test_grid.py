"""The expansion and validation of a comparison's parameter grid."""

import pytest

from cs_image import InputError, compare
from cs_image.catalog import Default
from support.comparison import ONE_IMAGE, PHI, back_project

BLOCK_MATRIX = {"operators": "block", "matrix": PHI}


def test_other_operators_default_to_the_ratios_of_the_matrices():
    operators, matrices = ["block", "uniform"], [PHI[:18], PHI[:36]]
    result = compare(ONE_IMAGE, back_project, operators=operators, seeds=[0, 1], matrix=matrices)
    job_counts = [(mean.ratio, mean.jobs) for mean in result.summary]
    assert job_counts == [(0.125, 1), (0.25, 1), (0.125, 2), (0.25, 2)]
    assert [verdict.outcome for verdict in result.verdicts] == ["unknown"] * 2
    assert "up to 27% more measurements" in " ".join(result.notes)  # 36² against 32²


def test_explicit_default_ratios_apply_to_the_other_operators():
    result = compare(ONE_IMAGE, back_project, Default.ratios, ["block", "uniform"], matrix=PHI[:18])
    assert [mean.ratio for mean in result.summary] == [0.125, *Default.ratios]


def test_nearly_equal_ratios_have_distinct_labels():
    result = compare(ONE_IMAGE, back_project, [0.30001, 0.30002])
    assert [verdict.setting for verdict in result.verdicts] == ["ratio 0.30001", "ratio 0.30002"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solvers": ["tv", "mcbs"]}, "did you mean mbcs"),
        ({"solvers": [("tv", {"gain": 1})]}, "no option 'gain'"),
        ({"solvers": "fista:tol=0"}, "in Python as"),
        ({"solvers": "fista", "effort": "high"}, "none of fista has the option 'effort'"),
        ({"effort": "most"}, "unknown effort"),
        ({"effort": ["fast", "most"]}, "unknown effort"),
        ({"ratios": [0.5, 25]}, "ratio is 25"),
        ({"ratios": []}, "ratios is empty"),
        ({"ratio": 0.3}, "pass it as ratios"),
        ({"seeds": -1}, "seed is -1"),
        ({"noise": [0, -1]}, "noise is -1"),
        ({"noise": []}, "noise is empty"),
        ({"order": "zig-zag"}, "order requires operator 'hadamard'"),
        ({"matrix": PHI}, "matrix requires operator 'block'"),
        (BLOCK_MATRIX | {"ratios": 0.3}, "its own ratio"),
        (BLOCK_MATRIX | {"ratios": Default.ratio}, "its own ratio"),
        (BLOCK_MATRIX | {"ratios": Default.ratios}, "its own ratio"),
        (BLOCK_MATRIX | {"seeds": [0, 1]}, "does not depend on the seed"),
        (BLOCK_MATRIX | {"matrix": {"a.mat": PHI[:, :20]}}, "a.mat.*transpose"),
        ({"figure_format": "jpg"}, "unknown format"),
        ({"out": "in/camera.png"}, "not a directory"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_job(input_directory, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(input_directory, progress=pytest.fail, **arguments)
