"""`compare` in one process: its scores, its handling of failures, and its resource use."""

import gc
import math
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from cs_image import InputError, compare, read_image, reconstruct, sample, write_picture
from cs_image.pipeline.reconstruct import Simulation
from cs_image.reports.style import encode_png
from support.comparison import (
    COLOR_IMAGE,
    GRAY_IMAGE,
    PHI,
    SINGLE_CASE,
    TWO_IMAGES,
    back_project,
    parse_strict_json,
)


def inject_error(monkeypatch, error, should_fail):
    """Raise `error` in each job for which ``should_fail(solver, is_color)`` is true."""
    original = Simulation.reconstruct

    def reconstruct_or_fail(simulation, config, *args):
        if should_fail(config.solver, simulation.measurements.spec.color == "ycc"):
            raise error
        return original(simulation, config, *args)

    monkeypatch.setattr(Simulation, "reconstruct", reconstruct_or_fail)


@pytest.mark.slow
def test_rows_and_means_match_reconstruct(input_directory):
    shared = {"wavelet": "db2", "levels": 2, "color": "rgb", "noise": 0.01, "bits": 10, "keep": 0.3}
    axes = ["mbcs", "iht"], [0.4, 0.6], ["multilevel", "hadamard"], [0, 7]
    result = compare(input_directory, *axes, effort="fast", order="zig-zag", max_iter=9, **shared)
    rows = list(result.rows())
    assert len({tuple(row.values())[:5] for row in rows}) == 32
    for row in rows:
        options = {name: row[name] for name in ("solver", "ratio", "operator", "seed")}
        if row["solver"] == "mbcs":
            options["effort"] = "fast"
        if row["operator"] == "hadamard":
            options["order"] = "zig-zag"
        expected = reconstruct(read_image(row["input"]), max_iter=9, **options, **shared)
        assert (row["psnr_db"], row["ssim"]) == (expected.psnr_db, expected.ssim)
    for mean in result.summary:
        method = mean.solver, mean.operator, mean.ratio
        scores = [row["psnr_db"] for row in rows if tuple(row.values())[1:4] == method]
        psnr_by_image_and_seed = np.reshape(scores, (2, 2))
        assert mean.psnr_db == pytest.approx(psnr_by_image_and_seed.mean())
        assert mean.psnr_spread_db == pytest.approx(psnr_by_image_and_seed.mean(axis=0).std(ddof=1))
    assert [path.name for path in input_directory.parent.iterdir()] == ["in"]


def test_plots_show_the_means():
    result = compare({"camera": GRAY_IMAGE}, ["tv", "mbcs"], np.array([0.5, 0.25]))
    plots = {"measured_ratio": result.ratio_plot(), "seconds": result.time_plot()}
    for x_field, figure in plots.items():
        assert len(figure.axes[0].lines) == 2
        for line in figure.axes[0].lines:
            means = [mean for mean in result.summary[::-1] if mean.solver == line.get_label()]
            expected = [[getattr(mean, x_field), mean.psnr_db] for mean in means]
            assert line.get_xydata().tolist() == expected


def test_contact_sheet_shows_each_result_at_full_size():
    image = sample("camera")[::2, ::2]
    sheet = compare({"camera": image}, **SINGLE_CASE).contact_sheet()
    expected = np.rint(255 * np.hstack([image, reconstruct(image, 0.3, "tv").image]))
    assert np.array_equal(sheet[50:306, np.r_[10:266, 276:532], 0], expected)


def test_comparison_survives_pickling():
    result = compare(
        TWO_IMAGES,
        ["tv", lambda A, y: A.T @ y],
        operators=["block", "uniform"],
        seeds=[0, 1],
        matrix=PHI[:36],
        max_iter=2,
    )
    restored = pickle.loads(pickle.dumps(result))
    assert restored.summary == result.summary
    assert restored.verdicts == result.verdicts
    assert restored.headline == result.headline
    assert list(restored.rows()) == list(result.rows())
    assert list(restored.per_picture()) == list(result.per_picture())
    assert np.array_equal(restored.contact_sheet(), result.contact_sheet())
    assert len(restored.ratio_plot().axes[0].lines) == len(result.ratio_plot().axes[0].lines)


def test_comparison_of_unpicklable_solvers_can_be_pickled():
    lock = threading.Lock()

    def denoise_with_lock(image, sigma):
        with lock:
            return image

    result = compare(
        TWO_IMAGES, ["amp", denoise_with_lock], 0.3, prior=denoise_with_lock, max_iter=2
    )
    assert pickle.loads(pickle.dumps(result)).summary == result.summary


@pytest.mark.slow
@pytest.mark.parametrize(("error", "status"), [(InputError, "refused"), (MemoryError, "failed")])
def test_failed_job_voids_its_mean_and_is_retried(input_directory, monkeypatch, error, status):
    with monkeypatch.context() as patch:
        inject_error(patch, error("injected"), lambda solver, is_color: solver == "tv" and is_color)
        result = compare(input_directory, ["tv", "mbcs"], 0.3, out="out")
    tv, mbcs = result.summary
    assert (tv.finished, tv.jobs, tv.psnr_db, tv.seconds) == (1, 2, None, None)
    assert result.failures == {status: 1}
    assert [line.get_label() for line in result.ratio_plot().axes[0].lines] == ["mbcs"]
    retried = compare(input_directory, ["tv", "mbcs"], 0.3, out="out")
    assert (retried.resumed, retried.failures, retried.summary[1]) == (3, {}, mbcs)


@pytest.mark.slow
def test_plots_render_when_every_method_has_a_failure(monkeypatch):
    inject_error(
        monkeypatch, InputError("no"), lambda solver, is_color: (solver == "tv") == is_color
    )
    result = compare({"camera": GRAY_IMAGE, "cat": COLOR_IMAGE}, ["tv", "mbcs"], 0.3)
    for figure in (result.ratio_plot(), result.time_plot()):
        assert encode_png(figure)
        assert "No method" in figure.axes[0].texts[0].get_text()


def test_operator_error_does_not_affect_other_operators():
    result = compare({"text": sample("text")}, "tv", 0.5, ["gaussian", "pixels"])
    assert [row["status"] for row in result.rows()] == ["refused", "converged"]


def test_compare_raises_if_no_job_succeeds():
    with pytest.raises(InputError, match="NaN"):
        compare({"invalid": GRAY_IMAGE * np.nan})


@pytest.mark.slow
def test_infinite_psnr_is_capped_in_the_mean(tmp_path):
    result = compare({"black": GRAY_IMAGE * 0, "camera": GRAY_IMAGE}, **SINGLE_CASE, out=tmp_path)
    black_db, camera_db = (row["psnr_db"] for row in result.rows())
    assert black_db == math.inf
    assert (result.summary[0].psnr_db, result.summary[0].exact) == ((100 + camera_db) / 2, 1)
    saved = parse_strict_json(result.files["json"].read_text())
    assert saved["inputs"][0]["runs"][0]["psnr_db"] is None


@pytest.mark.slow
def test_notes_report_block_padding_and_a_matrix_on_color_images():
    images = {"cat": sample("chelsea")[:20, :20]}
    assert "pads each picture" in compare(images, "tv", 0.25, operators="block").notes[0]
    matrix = np.random.default_rng(0).normal(size=(25, 100))
    result = compare(images, "tv", operators=["block", "uniform"], matrix=matrix, seeds=[0, 1])
    assert any("three planes alike" in note for note in result.notes)
    assert "the matrix is fixed" in result.headline


def test_missing_cluster_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install .*\[cluster\]"):
        compare(TWO_IMAGES, back_project, scheduler="tcp://127.0.0.1:0")


@pytest.mark.slow
def test_kernels_load_only_during_warmup():
    script = """
from numba.core import event
from cs_image import compare, sample
from cs_image.pipeline.reconstruct import Simulation

original = Simulation.reconstruct

def record_kernel_loads(simulation, config, callback=None):
    with event.install_recorder("numba:compiler_lock") as loads:
        result = original(simulation, config, callback)
    if loads.buffer:
        print("warmup" if callback else "timed")
    return result

Simulation.reconstruct = record_kernel_loads
camera = sample("camera")[::16, ::16]
compare({"black": camera * 0, "camera": camera}, ["tv", "mbcs", "lowrank", "fista"], 0.3)"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert set(process.stdout.split()) == {b"warmup"}


@pytest.mark.slow
def test_memory_use_is_independent_of_the_image_count(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(80):
        write_picture(tmp_path / f"{index}.png", rng.random((64, 64)))
    traced_bytes = []

    def sample_memory(completed, total):
        if completed in (20, total):
            gc.collect()
            sys._clear_internal_caches()
            traced_bytes.append(tracemalloc.get_traced_memory()[0])
        if completed == 18:
            tracemalloc.start()

    try:
        result = compare(tmp_path, **SINGLE_CASE, max_iter=1, progress=sample_memory)
    finally:
        tracemalloc.stop()
    # Retaining a row for each image would take about 1,000 bytes, and its pixels 4,096.
    assert (traced_bytes[1] - traced_bytes[0]) / 60 < 400
    assert result.pictures == 80
    assert len(result.contact_sheet()) < 17 * 311
