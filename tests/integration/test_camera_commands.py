"""`csimage patterns`, and `csimage recover` on a simulated camera's readings."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

from cs_image import PatternSet, dot_test, read_image, score, write_picture
from support.camera import (
    CROP,
    GAIN,
    HADAMARD_MATRIX,
    PHOTO,
    compute_correlation,
    simulate_acquisition,
    simulate_readings,
)

RECOVER_COMMAND = ("recover", "run.csv", "--patterns", "frames")


def replace_file(path, text):
    """Write atomically, so that a watcher never reads a partial update."""
    Path("staging").write_text(text)
    Path("staging").replace(path)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["--pairs", "--single"])
@pytest.mark.parametrize(("width", "height"), [(32, 32), (44, 30)])
def test_hadamard_patterns_round_trip(csimage, mode, width, height):
    reference = PHOTO[4 : 4 + height, 10 : 10 + width]
    size = f"{width}x{height}"
    output = csimage("patterns", "--size", size, "--ratio", 0.4, mode, "-o", "frames").stdout
    paths = sorted(Path("frames").glob("*.png"))
    assert f"{len(paths):,} PNG files" in output.splitlines()[0]
    assert Image.open(paths[0]).mode == "1"

    frames = np.array([np.asarray(Image.open(path)) for path in paths])
    readings = simulate_readings(frames, reference)
    np.savetxt("run.csv", readings, header="volts", comments="")
    (record,) = csimage(*RECOVER_COMMAND, "-o", "out.png", "--json").records
    assert compute_correlation(read_image("out.png"), reference) > 0.985
    assert record["measurements"] == round(0.4 * reference.size)
    assert not any("like noise" in note for note in record["notes"])

    np.savetxt("run.csv", np.tile(readings, 2))
    csimage(*RECOVER_COMMAND).assert_input_error(str(len(paths)), "same run")


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--steps", 3), ("--steps", 4), ("--dither",)])
def test_fourier_patterns_round_trip(csimage, options):
    reference = PHOTO[4:29, 10:41]
    command = ("patterns", "--basis", "fourier", "--size", "31x25", "--ratio", 0.4)
    csimage(*command, *options, "-o", "frames")
    images = [Image.open(path) for path in sorted(Path("frames").glob("*.png"))]
    assert images[1].mode == ("1" if "--dither" in options else "L")

    zoom = images[0].width // 31
    frames = np.array([np.asarray(image.convert("L")) / 255 for image in images])
    frames = frames.reshape(len(images), 25, zoom, 31, zoom).mean(axis=(2, 4))
    readings = simulate_readings(frames, reference, noise_std=0.03)
    readings[100] = 0
    np.savetxt("run.csv", readings)
    (record,) = csimage(*RECOVER_COMMAND, "-o", "out.npy", "--json").records
    assert score(reference, np.load("out.npy") / GAIN).psnr_db > 29
    assert record["rejected"] == [101]
    assert record["ratio"] == pytest.approx(0.4, abs=0.003)


def test_stack_is_zoomed_and_centered_on_the_display(csimage):
    command = ("patterns", "--size", "8x4", "--ratio", 1, "--format", "npy", "--json")
    (record,) = csimage(*command, "--display", "30x20", "-o", "zoomed").records
    csimage(*command, "-o", "native")
    zoomed = np.load("zoomed/patterns.npy")
    native = np.load("native/patterns.npy")
    assert zoomed.shape == (64, 20, 30)
    assert zoomed.nbytes == record["bytes"]
    np.testing.assert_array_equal(zoomed[:, 4:16, 3:27], np.kron(native, np.ones((3, 3))))
    assert zoomed.sum() == 9 * native.sum()
    assert (native[::2] + native[1::2] == 1).all()
    manifest = json.loads(Path("zoomed/manifest.json").read_text())
    assert sorted(manifest["indices"]) == list(range(32))


def test_invalid_patterns_command_writes_nothing(csimage):
    Path("existing").mkdir()
    Path("existing/00000.png").write_text("user data")
    csimage("patterns", "--size", "8x8", "-o", "existing").assert_input_error("not empty")
    csimage("patterns", "--size", "8by8").assert_input_error("WIDTHxHEIGHT")
    csimage("patterns", "--size", "64", "--display", "32x32").assert_input_error("do not fit")
    csimage("patterns", "--size", "4096", "--format", "npy").assert_input_error("TB", "is free")
    assert [path.name for path in Path().iterdir()] == ["existing"]


@pytest.mark.slow
def test_index_file_defines_hadamard_order(csimage):
    order = np.random.default_rng(0).permutation(1024)
    np.savetxt("order.txt", order, fmt="%d")
    np.save("run.npy", simulate_readings(HADAMARD_MATRIX[order] > 0, CROP, noise_std=0.1))
    options = ("--size", 32, "--ratio", 1, "--order", "order.txt", "--single")
    csimage("patterns", *options, "-o", "frames")
    for pattern_arguments in (["order.txt", "--size", 32], ["frames"]):
        result = csimage("recover", "run.npy", "--patterns", *pattern_arguments, "-o", "out.npy")
        assert result.exit_code == 0
        np.testing.assert_allclose(np.load("out.npy"), GAIN * CROP, atol=8)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [3, 4])
def test_frequency_file_may_span_both_halves_of_the_spectrum(csimage, steps):
    frequencies = [(u, v) for u in range(-9, 10) for v in range(-9, 10) if u * u + v * v < 82]
    np.savetxt("order.csv", frequencies, "%d", ",", header="down,across", comments="")
    rows, columns = np.indices(CROP.shape) / 32
    phases = [u * rows + v * columns + k / steps for u, v in frequencies for k in range(steps)]
    frames = (1 + np.cos(2 * np.pi * np.array(phases))) / 2
    np.savetxt("run.csv", simulate_readings(frames, CROP, noise_std=0.03))
    options = ("--size", 32, "--steps", steps)
    csimage("patterns", "--basis", "fourier", "--order", "order.csv", *options, "-o", "frames")
    for pattern_arguments in (["frames"], ["order.csv", *options]):
        result = csimage("recover", "run.csv", "--patterns", *pattern_arguments, "-o", "out.npy")
        assert result.exit_code == 0
        assert score(CROP, np.load("out.npy") / GAIN).psnr_db > 25
    assert dot_test(PatternSet.load("frames").operator)


@pytest.mark.slow
def test_matlab_matrix_and_stack_layouts_are_recovered(csimage):
    reference = PHOTO[4:28, 16:48]
    frames = np.random.default_rng(0).integers(0, 2, (400, 24, 32)).astype(np.uint8)
    readings = simulate_readings(frames, reference, noise_std=0.05)
    column_major_matrix = frames.transpose(0, 2, 1).reshape(400, -1)
    variables = {"y": readings, "t": np.arange(400), "A": column_major_matrix.T, "gain": 3}
    scipy.io.savemat("run.mat", variables)
    scipy.io.savemat("stack.mat", {"masks": np.moveaxis(frames, 0, 2)})
    write_picture("reference.png", reference[::-1])
    command = ("recover", "run.mat", "-o", "out.png", "--patterns")

    csimage(*command, "run.mat").assert_input_error("--variable", "y (1, 400)", "t (1, 400)")
    csimage(*command, "run.mat", "--variable", "y").assert_input_error("--size")
    assert csimage(*command, "stack.mat", "--variable", "y").exit_code == 0
    assert compute_correlation(read_image("out.png"), reference) > 0.98

    layout = ("--variable", "y", "--size", "32x24", "--column-major", "--flip", "vertical")
    (record,) = csimage(
        *command, "run.mat", *layout, "--reference", "reference.png", "--json"
    ).records
    assert record["psnr_db"] > 26
    assert Path(record["comparison"]).exists()


@pytest.mark.slow
def test_columns_of_readings_become_channels(csimage):
    cube = np.dstack([CROP, CROP.T, 1 - CROP, CROP[::-1], CROP**2])
    np.savez("run.npz", spectra=simulate_readings(HADAMARD_MATRIX, cube).T)
    command = ("recover", "run.npz", "--patterns", "natural", "--size", 32, "--json")
    (record,) = csimage(*command).records
    assert compute_correlation(read_image(record["reconstruction"]), cube) > 0.99
    (record,) = csimage(*command, "--column", 3, "--column", 1, "--column", 2).records
    assert compute_correlation(read_image(record["reconstruction"]), cube[..., [2, 0, 1]]) > 0.99


def test_invalid_recover_command_names_the_cause(csimage):
    np.savetxt("run.csv", simulate_readings(HADAMARD_MATRIX, CROP))
    command = ("recover", "run.csv")
    csimage(*command).assert_input_error("--patterns")
    csimage(*command, "--size", 32).assert_input_error("--patterns")
    csimage(*command, "--patterns", "natural").assert_input_error("--size")
    csimage(*command, "--patterns", "natural", "--size", 16).assert_input_error("1024", "256")
    csimage(*command, "--patterns", "zigzag").assert_input_error("zig-zag")
    csimage(*command, "--patterns", ".").assert_input_error("manifest")
    assert not Path("results").exists()


@pytest.mark.slow
def test_report_lists_line_numbers_with_and_without_repairs(csimage):
    patterns, readings, _ = simulate_acquisition("pairs", CROP)
    patterns.save("frames", stack=True)
    cells = [f"{reading:.3f}" for reading in readings]
    cells[8] = "OVLD"
    cells[100] = "0"
    cells[200] = "9.9E37"
    Path("run.csv").write_text("# comment\nvolts\n" + "\n".join(cells))

    (record,) = csimage(*RECOVER_COMMAND, "--json", "--diagnostics").records
    assert record["rejected"] == [11, 103, 203]
    assert Path(record["diagnostics"]).exists()
    assert "left out as a spike or a dropout: line 103" in record["notes"]

    (record,) = csimage(*RECOVER_COMMAND, "--json", "--no-repair").records
    assert record["rejected"] == [11, 203]
    assert record["estimated_psnr_db"] is None
    assert any("repairs are off" in note for note in record["notes"])


@pytest.mark.slow
def test_gap_in_index_column_marks_missing_readings(csimage):
    patterns, readings, _ = simulate_acquisition("pairs", CROP)
    patterns.save("frames", stack=True)
    np.savetxt("run.csv", np.delete(np.c_[:512, readings], np.s_[300:320], axis=0), "%g")
    (record,) = csimage(*RECOVER_COMMAND, "--json").records
    assert record["readings"] == 512
    assert record["measurements"] == 246


@pytest.mark.slow
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_watch_follows_a_growing_file(csimage, is_interrupted):
    patterns, readings, _ = simulate_acquisition("pairs", CROP, order="progressive")
    patterns.save("frames", stack=True)
    text = "volts\n" + "\n".join(f"{reading:.3f}" for reading in readings)
    arguments = [*RECOVER_COMMAND, "-o", "out.npy", "--json"]
    command = [sys.executable, "-m", "cs_image", *arguments, "--watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for length in (len(text) // 3, 2 * len(text) // 3):
                replace_file("run.csv", text[:length])
                reading_count = json.loads(process.stdout.readline())["readings"]
                assert reading_count == text[:length].count("\n") - 1
                assert np.load("out.npy").shape == CROP.shape
            if is_interrupted:
                process.send_signal(signal.SIGINT)
            else:
                replace_file("run.csv", text)
            # The timeout only guards against a hang; the wait ends when the process exits.
            stdout, _ = process.communicate(timeout=600)
        finally:
            process.kill()
    assert process.returncode == 0
    last_record = json.loads(stdout.splitlines()[-1])
    assert last_record["final"]
    assert last_record["readings"] == (reading_count if is_interrupted else len(readings))

    Path("run.csv").write_text(text)
    assert csimage(*arguments).exit_code == 0
