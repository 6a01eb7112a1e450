"""Resuming a comparison from its result cache."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from cs_image import InputError, compare, reconstruct, write_picture
from cs_image.experiments.compare import jobs
from support.comparison import GRAY_IMAGE, ONE_IMAGE, PHI, SINGLE_CASE, UINT8_IMAGE, back_project


@pytest.fixture
def compare_cached(skip_outputs, tmp_path):
    return partial(compare, ONE_IMAGE, out=tmp_path)


@pytest.mark.slow
def test_cache_key_covers_pixels_options_and_package_source(
    input_directory, skip_outputs, monkeypatch
):
    def count_resumed(**overrides):
        return compare(input_directory, out="out", **SINGLE_CASE | overrides).resumed

    assert count_resumed() == 0
    assert count_resumed() == 2
    assert count_resumed(ratios=[0.2, 0.3]) == 2
    assert count_resumed(resume=False) == 0
    for override in ({"seeds": 1}, {"effort": "fast"}, {"noise": 0.01}, {"wavelet": "haar"}):
        assert count_resumed(**override) == 0
    assert count_resumed(peak=0.5) == 0
    write_picture("in/camera.png", GRAY_IMAGE.T)
    assert count_resumed() == 1
    monkeypatch.setattr(jobs, "hash_package_source", lambda: "another version")
    assert count_resumed() == 0


def test_larger_grid_reuses_the_jobs_of_a_smaller_one(compare_cached):
    assert compare_cached("tv", 0.3).resumed == 0
    assert compare_cached("tv", 0.3, effort=["fast", "normal"], noise=[0, 0.01]).resumed == 1
    assert compare_cached([("tv", {"effort": "fast"}), ("tv", {"max_iter": 2})], 0.3).resumed == 1


def test_cache_key_covers_every_matrix_entry(compare_cached):
    # NumPy's repr of a large array shows only its corners.
    modified = PHI[:40].copy()
    modified[20, 70] += 0.5
    assert compare_cached(back_project, operators="block", matrix=PHI[:40]).resumed == 0
    matrices = {"renamed": PHI[:40].astype(float), "modified": modified}
    result = compare_cached(back_project, operators="block", matrix=matrices)
    assert result.resumed == 1
    for mean, matrix in zip(result.summary, (PHI[:40], modified), strict=True):
        expected = reconstruct(UINT8_IMAGE, solver=back_project, operator="block", matrix=matrix)
        assert (mean.ratio, mean.psnr_db) == (40 / 144, expected.psnr_db)
    assert result.verdicts[0].runner_up in ("block with modified", "block with renamed")


def test_changed_data_file_invalidates_the_cached_score(compare_cached, tmp_path):
    path = tmp_path / "gain.npy"

    def apply_stored_gain(A, y):
        return np.load(path) * (A.T @ y)

    results = []
    for gain in (1.0, 1.0, 0.5):
        np.save(path, gain)
        results.append(compare_cached(apply_stored_gain, 0.3))
    assert [result.resumed for result in results] == [0, 1, 0]
    assert results[2].summary[0].psnr_db < results[0].summary[0].psnr_db


def test_corrupt_cache_raises_input_error(input_directory):
    (input_directory / "compare-progress.sqlite").write_text("not a database " * 20)
    with pytest.raises(InputError, match=r"compare-progress\.sqlite is corrupt"):
        compare(input_directory, **SINGLE_CASE, out=input_directory)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_interrupted_run_resumes(input_directory, signal_name):
    # The command signals itself on reading z.png, after the jobs of the other images.
    script = f"""
import signal
from cs_image.cli.app import main
from cs_image.experiments.compare import inputs

original = inputs.read_picture

def read_or_signal(path, **options):
    if path.stem == "z":
        signal.raise_signal(signal.{signal_name})
    return original(path, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
inputs.read_picture = read_or_signal
main()"""
    write_picture("in/z.png", GRAY_IMAGE.T)
    command = [sys.executable, "-c", script, "compare", "in", "--solver=tv", "--ratio=0.3"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == (130 if signal_name == "SIGINT" else -signal.SIGKILL)
    assert "Traceback" not in process.stderr
    output_names = [path.name for path in (input_directory.parent / "results").iterdir()]
    assert output_names == ["compare-progress.sqlite"]
    resumed = compare(input_directory, **SINGLE_CASE, out="results")
    expected = compare(input_directory, **SINGLE_CASE)
    assert (resumed.resumed, resumed.summary[0].psnr_db) == (2, expected.summary[0].psnr_db)
    assert np.array_equal(resumed.contact_sheet(), expected.contact_sheet())
