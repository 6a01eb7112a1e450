"""The labels and options of the solvers in a comparison."""

import json

from cs_image import compare, reconstruct
from cs_image.solvers.pnp.methods import TotalVariation
from support.comparison import ONE_IMAGE, UINT8_IMAGE, back_project


def list_descriptions(solvers, **options):
    result = compare(ONE_IMAGE, solvers, 0.3, **options)
    return [(mean.label, mean.effort, mean.options) for mean in result.summary]


def test_each_row_records_the_options_that_produced_it():
    solvers = [
        "tv",
        ("tv", {"effort": "fast", "max_iter": 2}),
        (back_project, {"gain": 0.5}),
        back_project,
    ]
    efforts = ["fast", "normal"]
    result = compare(ONE_IMAGE, solvers, 0.3, noise=[0, 0.05], effort=efforts, max_iter=50)
    rows = list(result.rows())
    assert [(row["label"], row["effort"], row["options"]) for row in rows] == 2 * [
        ("tv (fast effort, max_iter=50)", "fast", "max_iter=50"),
        ("tv (normal effort, max_iter=50)", "normal", "max_iter=50"),
        ("tv (fast effort, max_iter=2)", "fast", "max_iter=2"),
        ("back_project (gain=0.5)", None, "gain=0.5"),
        ("back_project", None, ""),
    ]
    for row in rows:
        assignments = (option.split("=") for option in row["options"].split())
        options = {name: json.loads(value) for name, value in assignments}
        options |= {name: row[name] for name in ("effort", "noise")}
        solver = back_project if row["solver"] == "back_project" else row["solver"]
        assert row["psnr_db"] == reconstruct(UINT8_IMAGE, 0.3, solver, **options).psnr_db
    assert len({row["psnr_db"] for row in rows}) == 10
    for line in result.noise_plot().axes[0].lines:
        means = [mean for mean in result.summary if mean.label == line.get_label()]
        assert line.get_xydata().tolist() == [[mean.noise, mean.psnr_db] for mean in means]


def test_equal_configurations_are_deduplicated():
    solvers = ["tv", ("tv", {"effort": "fast"})]
    assert list_descriptions(solvers, effort="fast") == [("tv", "fast", "")]


def test_single_pair_is_one_entry():
    expected = [("tv (max_iter=2)", "normal", "max_iter=2")]
    assert list_descriptions(("tv", {"max_iter": 2})) == expected


def test_mapping_keys_become_labels():
    solvers = {
        "short": ("tv", {"max_iter": 2}),
        "object": TotalVariation(effort="fast", max_iter=3),
    }
    expected = [("short", "normal", "max_iter=2"), ("object", "fast", "max_iter=3")]
    assert list_descriptions(solvers) == expected


def test_labels_include_shared_options_and_weighted_tv_has_no_effort():
    descriptions = list_descriptions(["tv", "mbcs"], weight=0.01, effort=["fast", "normal"])
    expected = ["tv (weight=0.01)", "mbcs (fast effort)", "mbcs (normal effort)"]
    assert [label for label, _, _ in descriptions] == expected
