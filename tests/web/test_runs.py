"""The demo's runs, without a browser."""

import shlex
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cs_image import InputError, measure, read_image, sample, write_picture
from cs_image.pipeline.reconstruct import Simulation
from cs_image.web.images import downscale_image, load_sample, read_upload
from cs_image.web.runs import Run, Settings
from support.demo import load_small_sample, run_to_completion


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "depth", "scale", "settings"),
    [
        ("-my cat's $(photo).jpg", 8, 1, Settings()),
        (
            "फ़ोटो é.png",
            16,
            1,
            Settings(ratio=0.4, solver="fista", operator="uniform", wavelet="haar", noise=0.015),
        ),
        ("twelve.png", 16, 4095 / 65535, Settings(noise=0.05)),
        ("counts.tif", "float", 255, Settings(operator="hadamard", keep=0.05, noise=0.035)),
    ],
)
def test_displayed_commands_reproduce_downloads(
    csimage, tmp_path, file_name, depth, scale, settings
):
    write_picture(tmp_path / file_name, sample("chelsea") * scale, depth=depth, white=1)
    run = Run(downscale_image(read_upload(tmp_path / file_name), 64), settings)
    result = run_to_completion(run).result
    downloads = {download.label: download for download in run.create_downloads(result, tmp_path)}

    records = {}
    for label, command in run.format_commands(result).items():
        Path(downloads[label].file_name).write_bytes(downloads[label].contents)
        _, *arguments = shlex.split(command)
        (records[label],) = csimage(*arguments, "--json").records

    assert records["Input"]["psnr_db"] == result.psnr_db
    for label in ("Reconstruction", "Side by side"):
        assert Path("results", downloads[label].file_name).read_bytes() == downloads[label].contents
    np.testing.assert_array_equal(
        read_image(records["Input"]["reconstruction"]),
        read_image(records["Measurements"]["reconstruction"]),
    )
    assert result.noise == pytest.approx(settings.noise * scale, rel=1e-5)


def test_measurement_file_name_depends_on_settings():
    image = load_small_sample("text")
    commands = set()
    for noise in (0, 0.01):
        run = Run(image, Settings(solver="mbcs", noise=noise))
        commands.add(run.format_commands(run_to_completion(run).result)["Measurements"])
    assert len(commands) == 2


@pytest.mark.parametrize("stop_reason", ["cancelled", "closed"])
def test_solver_stops_with_run(monkeypatch, stop_reason):
    original_reconstruct = Simulation.reconstruct
    has_seen_first_frame = threading.Event()
    results = []

    def reconstruct_without_converging(simulation, config, callback):
        has_seen_first_frame.wait()
        endless_config = replace(config, tol=0, max_iter=20_000)
        results.append(original_reconstruct(simulation, endless_config, callback))
        return results[0]

    def is_cancelled():
        return stop_reason == "cancelled" and has_seen_first_frame.is_set()

    monkeypatch.setattr(Simulation, "reconstruct", reconstruct_without_converging)
    run = Run(load_small_sample("camera"), Settings(solver="ista"), is_cancelled)
    frames = run.iterate_frames()
    first_frame = next(frames)
    has_seen_first_frame.set()
    if stop_reason == "closed":
        frames.close()
    assert first_frame.iteration == 0
    assert list(frames) == []
    assert results[0].status == "cancelled"


@pytest.mark.slow
def test_gaussian_subprocess_matches_library_measurements():
    image = load_small_sample("camera")
    run = Run(image, Settings(ratio=0.05, operator="gaussian"))
    expected = measure(image.data.pixels, 0.05, operator="gaussian")
    np.testing.assert_array_equal(run.measurements.values, expected.values)


def test_gaussian_operator_requires_smallest_size():
    image = downscale_image(load_sample("camera"), 128)
    with pytest.raises(InputError, match="choose the size 64"):
        Run(image, Settings(ratio=0.05, operator="gaussian"))
