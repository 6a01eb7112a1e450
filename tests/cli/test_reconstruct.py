"""``csimage reconstruct``."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cs_image import read_image, reconstruct, write_picture

pytestmark = pytest.mark.usefixtures("cat_image")


def test_record_and_files_match_library_result(csimage, cat_image):
    (record,) = csimage(
        "reconstruct", "cat.png", "--ratio", 0.25, "--solver", "mbcs", "--json"
    ).records
    expected = reconstruct(cat_image, 0.25, "mbcs")
    for score in ("mse", "rsnr_db", "psnr_db", "ssim"):
        assert record[score] == getattr(expected, score)
    assert record["measurements"] == cat_image.size // 4
    assert record["status"] == "converged"
    assert [channel["name"] for channel in record["channels"]] == ["red", "green", "blue"]
    np.testing.assert_allclose(
        read_image(record["reconstruction"]), expected.image, atol=0.51 / 255
    )
    assert Image.open(record["comparison"]).width > 4 * 256


@pytest.mark.slow
def test_report_of_sparsified_image_includes_scores_against_original(csimage):
    report = csimage(
        "reconstruct", "cat.png", "--wavelet", "haar", "--keep", 0.05, "--ratio", "auto"
    ).stdout
    for expected_text in ("mbcs: converged", "R-SNR", "green", "against the original"):
        assert expected_text in report
    assert Image.open("results/cat-comparison.png").width > 5 * 256


def test_options_reach_library(csimage, cat_image):
    sensing_arguments = "--noise 5/255 --bits 10 --seed 4 --operator fourier --color rgb"
    solver_arguments = "--solver fista --debias --set max_iter=5"
    (record,) = csimage(
        "reconstruct", "cat.png", *sensing_arguments.split(), *solver_arguments.split(), "--json"
    ).records
    expected = reconstruct(
        cat_image,
        noise=5 / 255,
        bits=10,
        seed=4,
        operator="fourier",
        color="rgb",
        solver="fista",
        debias=True,
        max_iter=5,
    )
    assert record["mse"] == expected.mse


def test_infinite_psnr_is_null_in_json(csimage):
    write_picture("black.png", np.zeros((5, 5)))
    (record,) = csimage("reconstruct", "black.png", "--json").records
    assert record["mse"] == 0
    assert record["psnr_db"] is None


@pytest.mark.parametrize(
    ("file_name", "transform", "depth"),
    [
        pytest.param("a.png", lambda image: image * 0.01, 16, id="dark 16-bit"),
        pytest.param("a.tif", lambda image: image * 3000 - 500, "float", id="signed float"),
        pytest.param("a.npy", lambda image: np.dstack([image, image[::-1]]), "float", id="cube"),
    ],
)
def test_output_preserves_precision_and_range(csimage, cat_image, file_name, transform, depth):
    pixels = transform(cat_image)
    write_picture(file_name, pixels, depth=depth)
    (record,) = csimage("reconstruct", file_name, "--ratio", 1, "--json").records
    max_error = np.abs(read_image(record["reconstruction"]) - read_image(file_name)).max()
    assert max_error < 1e-5 * np.ptp(pixels)


@pytest.mark.slow
def test_animate_writes_gif(csimage):
    (record,) = csimage("reconstruct", "cat.png", "--animate", "-o", "out.png", "--json").records
    assert record["reconstruction"] == "out.png"
    assert Image.open(record["animation"]).n_frames > 10


@pytest.mark.parametrize(
    ("arguments", "expected_substrings"),
    [
        ("missing.png", ["missing.png", "no such file"]),
        ("text.png", ["text.png"]),
        ("cat.png --ratio 1.5", ["ratio", "at most 1"]),
        ("cat.png --ratio -1", ["ratio"]),
        ("cat.png --ratio half", ["ratio", "half"]),
        ("cat.png --solver best", ["best", "lowrank"]),
        ("cat.png --wavelet db0", ["db0", "haar"]),
        ("cat.png --set weight", ["NAME=VALUE"]),
        ("cat.png -o cat.png", ["overwrite the input"]),
        ("cat.png -o out.xyz", [".png"]),
        ("cat.png -o text.png/results", ["not a directory"]),
        ("cat.png text.png -o out.png", ["2 images", "pass a directory"]),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(csimage, arguments, expected_substrings):
    Path("text.png").write_text("not an image")
    csimage("reconstruct", *arguments.split()).assert_input_error(*expected_substrings)
    assert {path.name for path in Path().iterdir()} == {"cat.png", "text.png"}


def test_result_does_not_overwrite_another_input(csimage, cat_image):
    write_picture("cat-reconstruction.png", cat_image[::-1])
    result = csimage("reconstruct", "cat.png", "cat-reconstruction.png", "-o", ".")
    assert result.exit_code == 0
    assert "cat-2-reconstruction.png" in result.stdout
    np.testing.assert_array_equal(read_image("cat-reconstruction.png"), cat_image[::-1])


def test_inputs_with_same_stem_are_all_saved_despite_missing_input(csimage, cat_image):
    write_picture("other/CAT.JPG", cat_image[:20])
    result = csimage("reconstruct", "cat.png", "missing.png", "other/CAT.JPG", "--solver", "tv")
    assert result.exit_code == 2
    heights = {len(read_image(path)) for path in Path("results").glob("*reconstruction*")}
    assert heights == {20, 64}


def test_report_escapes_markup_and_control_characters_in_file_names(csimage):
    file_name = "[bold red]é <b> :smile: \x1b[2J.PNG"
    shutil.copy("cat.png", file_name)
    report = csimage("reconstruct", file_name, "--solver", "tv").stdout
    assert "[bold red]é <b> :smile: \\x1b[2J" in report
    assert "\x1b" not in report
