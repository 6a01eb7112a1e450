"""Without --force, a command replaces only files that csimage wrote from the same input."""

import shutil
from pathlib import Path

import pytest

from cs_image import sample, write_picture

CAMERA, TEXT = sample("camera")[::16, ::16], sample("text")[:32, :32]
FAST_SOLVER_OPTIONS = ("--solver", "tv")


@pytest.fixture(autouse=True)
def input_images(csimage):
    write_picture("day1/img.png", CAMERA)
    write_picture("day2/img.png", TEXT)


def read_files(*names):
    return [Path(name).read_bytes() for name in names]


def test_recover_does_not_replace_the_original(csimage):
    original_contents = read_files("day1/img.png")
    csimage("measure", "day1/img.png", "-o", "img.npz")
    csimage("recover", "img.npz", "-o", "day1/img.png").assert_input_error(
        "not as csimage wrote it", "--force"
    )
    assert read_files("day1/img.png") == original_contents
    assert csimage("recover", "img.npz", "-o", "day1/img.png", "--force").exit_code == 0
    assert read_files("day1/img.png") != original_contents


@pytest.mark.parametrize("user_file", ["out.png", "out-comparison.png"])
def test_unrelated_file_is_not_replaced(csimage, user_file):
    write_picture(user_file, TEXT)
    csimage("reconstruct", "day1/img.png", "-o", "out.png").assert_input_error(user_file)
    assert [path.name for path in Path().glob("out*")] == [user_file]


@pytest.mark.parametrize("output", ["results", "out.png"])
def test_rerun_on_same_input_replaces_its_outputs(csimage, output):
    first, second = (
        csimage(
            "reconstruct",
            "day1/img.png",
            *FAST_SOLVER_OPTIONS,
            "--ratio",
            ratio,
            "-o",
            output,
            "--json",
        ).records[0]
        for ratio in (0.2, 0.5)
    )
    assert first["reconstruction"] == second["reconstruction"]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "key"), [("reconstruct", "comparison"), ("fit", "report")])
def test_different_image_with_same_name_gets_numbered_outputs(csimage, command, key):
    def run_and_get_path(directory):
        return csimage(command, f"{directory}/img.png", "--json").records[0][key]

    first_path = run_and_get_path("day1")
    original_contents = read_files(first_path)
    assert (
        "img-2-" in run_and_get_path("day2") == run_and_get_path("day2")
        and read_files(first_path) == original_contents
    )


def test_changed_input_or_edited_output_blocks_replacement(csimage):
    arguments = "reconstruct", "day1/img.png", *FAST_SOLVER_OPTIONS, "-o", "out.png"
    csimage(*arguments)
    shutil.copy("day2/img.png", "day1/img.png")
    csimage(*arguments).assert_input_error("another input")
    assert csimage(*arguments, "--force").exit_code == 0
    write_picture("out.png", CAMERA)
    csimage(*arguments).assert_input_error("not as csimage wrote it")


def test_outputs_of_different_inputs_never_share_a_stem(csimage):
    csimage("reconstruct", "day1/img.png", *FAST_SOLVER_OPTIONS, "--animate")
    csimage("measure", "day2/img.png", "-o", "img.npz")
    Path("results/img-reconstruction.png").unlink()
    assert "img-2-" in csimage("recover", "img.npz", "--json").records[0]["reconstruction"]
    assert csimage("recover", "img.npz", "--force").exit_code == 0
    assert [path.name for path in Path("results").glob("img-[!2]*")] == ["img-reconstruction.png"]


def test_force_does_not_replace_an_input(csimage):
    csimage("reconstruct", "day1/img.png", "-o", "day1/img.png", "--force").assert_input_error(
        "the input"
    )


@pytest.mark.slow
def test_compare_replaces_only_results_of_the_same_images(csimage):
    arguments = "compare", *FAST_SOLVER_OPTIONS, "--ratio", 0.3
    assert csimage(*arguments, "day1").exit_code == 0
    csimage(*arguments, "day2").assert_input_error("compare.csv", "--force")
    assert csimage(*arguments, "day1", "day2").exit_code == 0


def test_reproduce_does_not_replace_user_files(csimage):
    Path("ista-spikes.md").write_text("user notes")
    csimage("reproduce", "ista-spikes", "-o", ".").assert_input_error("ista-spikes.md")


@pytest.mark.slow
def test_compare_skips_csimage_outputs_in_a_directory(csimage):
    csimage("reconstruct", "day1/img.png", *FAST_SOLVER_OPTIONS, "--animate", "-o", "day1")
    csimage("reconstruct", "day1/img.png", *FAST_SOLVER_OPTIONS, "-o", "day1/named.png")
    shutil.copytree("day1", "copied", ignore=shutil.ignore_patterns(".*", "named*"))
    for directory in ("day1", "copied"):
        records = csimage(
            "compare", directory, *FAST_SOLVER_OPTIONS, "--ratio", 0.3, "--json", "--force"
        ).records
        assert [Path(record["input"]).name for record in records] == ["img.png"]


def test_new_measurements_of_same_image_count_as_same_input(csimage):
    write_picture("x.png", sample("text")[:48, :48])
    write_picture("y.png", sample("text")[48:96, :48])
    for image_name, ratio, exit_code in [("x.png", 0.2, 0), ("x.png", 0.4, 0), ("y.png", 0.4, 2)]:
        csimage("measure", image_name, "--ratio", ratio, "-o", "m.npz", "--force")
        assert csimage("recover", "m.npz", "-o", "out.png").exit_code == exit_code


def test_stale_companion_files_are_removed(csimage):
    write_picture("x.png", sample("text")[:48, :48])
    csimage("reconstruct", "x.png", "-o", "out.png", "--animate")
    assert Path("out-steps.gif").exists()
    csimage("reconstruct", "x.png", "-o", "out.png", "--ratio", 0.1)
    assert not Path("out-steps.gif").exists()
