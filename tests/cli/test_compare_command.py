"""``csimage compare``."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from cs_image import read_image, write_picture
from cs_image.cli import compare as command
from support.comparison import (
    GRAY_IMAGE,
    PHI,
    parse_strict_json,
    read_csv_rows,
    write_input_directory,
)

SINGLE_CASE_OPTIONS = "--solver", "tv", "--ratio", 0.3


@pytest.mark.slow
def test_lists_are_merged_and_all_outputs_agree(csimage):
    options = "--solver tv --solvers mbcs,tv --ratios 0.2,1/2 --seed 1 --operators uniform"
    result = csimage("compare", write_input_directory(), *options.split())
    assert result.exit_code == 0
    rows = read_csv_rows("results/compare.csv")
    saved = parse_strict_json(Path("results/compare.json").read_text())
    cases = [(ratio, solver) for ratio in ("0.2", "0.5") for solver in ("tv", "mbcs")]
    assert [(row["ratio"], row["solver"]) for row in rows] == 2 * cases
    runs = [run for record in saved["inputs"] for run in record["runs"]]
    assert [run["psnr_db"] for run in runs] == [float(row["psnr_db"]) for row in rows]
    summary_rows = read_csv_rows("results/compare-summary.csv")
    for mean, row in zip(saved["summary"], summary_rows, strict=True):
        assert float(row["psnr_db"]) == mean["psnr_db"]
        assert f"{mean['psnr_db']:.2f}" in result.stdout
    for name in ("ratio", "time", "sheet"):
        assert read_image(f"results/compare-{name}.png").std() > 0.02


@pytest.mark.slow
def test_unreadable_files_are_reported_and_skipped(csimage):
    directory = write_input_directory()
    (directory / "broken.png").write_bytes((directory / "camera.png").read_bytes()[:60])
    (directory / "notes.txt").write_text("not an image")
    (directory / "._camera.png").write_text("not an image")
    result = csimage("compare", directory, "missing.png", *SINGLE_CASE_OPTIONS, "--json")
    records = [parse_strict_json(line) for line in result.stdout.splitlines()]
    assert [len(record["runs"]) for record in records] == [0, 1, 1, 0]
    assert "broken.png" in records[0]["error"]
    assert (result.exit_code, result.stderr.count("csimage: cannot read")) == (2, 2)
    rows = read_csv_rows("results/compare.csv")
    assert [row["status"] == "unreadable" for row in rows] == [True, False, False, True]


def test_single_unreadable_file_gives_one_line_and_no_output(csimage):
    csimage("compare", "missing.png").assert_input_error("missing.png")
    assert not Path("results").exists()


@pytest.mark.slow
def test_file_names_are_escaped_in_the_terminal_and_in_csv(csimage):
    write_picture("camera.png", GRAY_IMAGE)
    names = ["=1+1.png", "@a,[red]$\\x$.png", " -b\x1b[2J\n.png", os.fsdecode(b"\xff.png")]
    for name in names:
        shutil.copy("camera.png", name)
    Path("+\x1b[2J.png").touch()
    result = csimage("compare", *names, "+\x1b[2J.png", *SINGLE_CASE_OPTIONS)
    assert "\x1b" not in result.stdout + result.stderr
    cells = [row["input"] for row in read_csv_rows("results/compare.csv")]
    assert cells == ["'=1+1.png", "'@a,[red]$\\x$.png", "' -b?[2J?.png", "?.png", "'+?[2J.png"]
    saved = parse_strict_json(Path("results/compare.json").read_text())
    assert [record["input"] for record in saved["inputs"]][:4] == names


@pytest.mark.parametrize(
    ("text", "solver", "options"),
    [
        (
            "fista:weight=1/4:max-iter=5:debias=true",
            "fista",
            {"weight": 0.25, "max_iter": 5, "debias": True},
        ),
        ("mine.py:solver:mode=soft", "mine.py:solver", {"mode": "soft"}),
        (r"C:\lr=0.1\mine.py:solver", r"C:\lr=0.1\mine.py:solver", {}),
        (r"C:\code\mine.py:solver:tol=1e-3", r"C:\code\mine.py:solver", {"tol": 0.001}),
    ],
)
def test_solver_entry_is_split_into_solver_and_options(monkeypatch, text, solver, options):
    monkeypatch.setattr(command, "load_solver", str)
    assert command._parse_solver_entry(text) == (solver, options)


@pytest.mark.parametrize("ratios", ["0.3", "0.25", "0.1,0.25,0.5"])
def test_matrix_rejects_explicit_ratios_including_the_defaults(csimage, ratios):
    np.save("phi.npy", PHI[:18])
    arguments = "--operator", "block", "--matrix", "phi.npy", "--ratio", ratios
    csimage("compare", write_input_directory(), *arguments).assert_input_error("its own ratio")


@pytest.mark.parametrize("name", ["wavelet", "ratios", "out", "progress"])
def test_set_rejects_parameters_of_compare(csimage, name):
    result = csimage("compare", write_input_directory(), "--set", f"{name}=1")
    result.assert_input_error(f"{name} is not a solver option")


@pytest.mark.slow
def test_sweep_writes_every_case_and_a_later_run_removes_stale_plots(csimage):
    write_picture("a.png", GRAY_IMAGE)
    np.save("phi.npy", PHI[:36])
    np.save("more.npy", PHI[:72])
    shared = "compare a.png --operator block --matrix phi.npy --matrix more.npy --set max_iter=3"
    csimage(*shared.split(), "--solver", "tv:max_iter").assert_input_error("tv:NAME=VALUE")
    sweep = "--solver tv,tv:max_iter=1 --noise 0,5/255 --effort fast --format pdf"
    result = csimage(*shared.split(), *sweep.split())
    assert result.exit_code == 0
    assert "cannot tell" in result.stdout
    rows = read_csv_rows("results/compare.csv")
    assert [[row[name] for name in ("noise", "matrix", "options", "effort")] for row in rows] == [
        [str(noise_std), matrix, f"max_iter={max_iter}", "fast"]
        for noise_std in (0.0, 5 / 255)
        for matrix in ("phi.npy", "more.npy")
        for max_iter in (3, 1)
    ]
    with Path("results/compare-pictures.csv").open(newline="") as file:
        header, image_row = csv.reader(file)
    assert image_row == ["a.png", *(row["psnr_db"] for row in rows)]
    assert header[-1] == "tv (max_iter=1), block, ratio 0.5, noise 5/255"
    assert b"/FontFile2" in Path("results/compare-noise.pdf").read_bytes()

    Path("results/compare-time.pdf").write_text("edited by the user")
    assert csimage(*shared.split(), "--solver", "tv").exit_code == 0
    assert [path.name for path in Path("results").glob("*.pdf")] == ["compare-time.pdf"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    ["--solver amp:prior=mine.py:blur:max_iter=3,tv", "--solver amp,tv --set prior=mine.py:blur"],
)
def test_prior_option_applies_only_to_amp(csimage, options):
    write_picture("camera.png", GRAY_IMAGE)
    Path("mine.py").write_text(
        "from scipy.ndimage import gaussian_filter\n"
        "def blur(image, sigma): return gaussian_filter(image, 1)"
    )
    (record,) = csimage("compare", "camera.png", "--ratio", 0.3, "--json", *options.split()).records
    assert ["prior=blur" in run["label"] for run in record["runs"]] == [True, False]


def test_reconstruct_rejects_the_solver_entry_syntax_of_compare(csimage):
    write_picture("camera.png", GRAY_IMAGE)
    result = csimage("reconstruct", "camera.png", "--solver", "fista:weight=1")
    result.assert_input_error("--set weight=1")
