"""The quality of the adaptive selection, in simulation."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cs_image import measure, reconstruct, sample, write_picture

CAMERA = sample("camera")[::2, ::2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_sparsified_color_image_is_recovered_exactly(name):
    image = sample(name)[::4, ::4]
    assert reconstruct(image, "auto", keep=0.03, operator="adaptive").psnr_db > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "options", "min_gain_db"),
    [
        (CAMERA, {"ratio": 0.1}, 0.3),
        (CAMERA, {"ratio": 0.25, "solver": "mbcs"}, 0.7),
        (CAMERA, {"ratio": 0.25, "noise": 5 / 255}, 0.3),
        (sample("astronaut")[::2, ::2], {"ratio": 0.1, "effort": "fast"}, 0.5),
    ],
)
def test_adaptive_outperforms_multilevel_and_estimates_its_error(image, options, min_gain_db):
    result = reconstruct(image, operator="adaptive", **options)
    assert result.psnr_db > reconstruct(image, **options).psnr_db + min_gain_db
    assert result.estimated_psnr_db == pytest.approx(result.psnr_db, abs=1)


@pytest.mark.slow
def test_line_drawing_and_star_fields_are_recovered_exactly():
    rng = np.random.default_rng(0)
    drawing = Image.new("L", (128, 128), 255)
    ImageDraw.Draw(drawing).line(rng.integers(0, 128, 12).tolist(), fill=0)
    dense_stars = (rng.random((128, 128)) < 0.01) * 0.8
    sparse_stars = (rng.random((128, 128)) < 0.003) * 0.8
    assert reconstruct(np.asarray(drawing), operator="adaptive").psnr_db > 50
    assert reconstruct(dense_stars, operator="adaptive").psnr_db > 50
    assert reconstruct(sparse_stars, 0.1, operator="adaptive").psnr_db > 50


@pytest.mark.slow
def test_dense_text_matches_multilevel_quality():
    sentence = "Pack my box with five dozen liquor jugs. " * 2
    text = "\n".join(sentence[3 * line :] for line in range(11))
    page = Image.new("L", (192, 192), 255)
    ImageDraw.Draw(page).text((2, 2), text, 0, font_size=14)
    image = np.asarray(page)
    baseline_psnr_db = min(reconstruct(image).psnr_db, 50)
    assert reconstruct(image, operator="adaptive").psnr_db > baseline_psnr_db - 1


@pytest.mark.slow
def test_probes_detect_high_frequency_stripes():
    rows, columns = np.indices(CAMERA.shape)
    image = 0.2 + 0.6 * CAMERA + 0.15 * np.cos(1.9 * rows + 1.1 * columns) * (rows < 100)
    assert reconstruct(image, 0.15, operator="adaptive").psnr_db > 28


def test_density_follows_detail_at_any_scale():
    image = np.hstack([CAMERA[:, 64:192], np.full((256, 128), 0.5)])
    density = measure(image, 0.1, operator="adaptive").density()
    assert density[:, :128].mean() > 5 * density[:, 144:].mean()
    for scale in (2.0**-30, 2.0**30):
        scaled_density = measure(scale * image, 0.1, operator="adaptive").density()
        np.testing.assert_allclose(scaled_density, density, rtol=0.1)


@pytest.mark.slow
def test_commands_count_probes_and_round_trip_through_a_file(csimage):
    write_picture("camera.png", CAMERA)
    arguments = "camera.png", "--operator", "adaptive"
    (reconstructed,) = csimage("reconstruct", *arguments, "--json").records
    assert reconstructed["measurements"] == CAMERA.size // 4

    csimage("measure", *arguments, "-o", "m.npz")
    assert Path("m.npz").stat().st_size < 1.25 * CAMERA.size
    (recovered,) = csimage("recover", "m.npz", "--reference", "camera.png", "--json").records
    assert recovered["psnr_db"] == reconstructed["psnr_db"]


@pytest.mark.slow
def test_side_by_side_adds_density_panel():
    fixed_figure = reconstruct(CAMERA, solver="tv").side_by_side()
    adaptive_figure = reconstruct(CAMERA, solver="tv", operator="adaptive").side_by_side()
    assert adaptive_figure.size > 1.2 * fixed_figure.size
