"""Round trips through the image formats, and errors in reading and writing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cs_image.errors import InputError
from cs_image.files.pictures import check_format, read_image, read_picture, write_picture
from cs_image.imaging.samples import SAMPLES, sample
from support.image_files import (
    ADOBE_RGB_PROFILE,
    FLOAT_CUBE,
    LINEAR_GRAY_PROFILE,
    RGB8,
    assert_close,
    get_read_error,
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3])),
    st.sampled_from(
        [
            (".png", 8),
            (".png", 16),
            (".TIF", 8),
            (".tiff", 16),
            (".pnm", 8),
            (".pnm", 16),
            (".bmp", 8),
        ]
    ),
    st.sampled_from([1.0, 255.0, 65535.0]),
)
def test_lossless_formats_round_trip_every_level(
    tmp_path_factory, shape, suffix_and_depth, max_value
):
    suffix, depth = suffix_and_depth
    full_scale = 2**depth - 1
    levels = np.random.default_rng(shape).integers(0, full_scale + 1, shape)
    path = tmp_path_factory.mktemp("round-trip") / f"Café [1] {suffix}"
    write_picture(path, levels * (max_value / full_scale), depth=depth, white=max_value)
    image_data = read_picture(path)
    assert (image_data.depth, image_data.pixels.dtype, image_data.notes) == (depth, np.float32, ())
    assert_close(image_data.pixels, (levels[..., 0] if shape[2] == 1 else levels) / full_scale)


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
@pytest.mark.parametrize("channel_count", [2, 3, 4, 5])
def test_float_formats_round_trip_any_channel_count(tmp_path, suffix, channel_count):
    write_picture(tmp_path / f"a{suffix}", FLOAT_CUBE[..., :channel_count], depth="float", white=7)
    image_data = read_picture(tmp_path / f"a{suffix}")
    assert_close(image_data.pixels, FLOAT_CUBE[..., :channel_count], 0)
    assert (image_data.depth, image_data.suffix) == ("float", ".tif")


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
def test_compressed_formats_keep_quality_and_profile(tmp_path, suffix):
    photo = sample("coffee")[:64, :96]
    write_picture(tmp_path / f"a{suffix}", photo, depth=16, profile=ADOBE_RGB_PROFILE)
    image_data = read_picture(tmp_path / f"a{suffix}")
    assert np.abs(image_data.pixels - photo).mean() < 0.01
    assert image_data.profile == ADOBE_RGB_PROFILE


def test_write_clips_out_of_range_values(tmp_path):
    write_picture(tmp_path / "a.png", np.array([[-0.2, 0.5, 1.3]]))
    assert np.asarray(Image.open(tmp_path / "a.png")).tolist() == [[0, 128, 255]]


@pytest.mark.parametrize(
    ("suffix", "depth"), [(".png", 8), (".png", 16), (".tif", 16), (".jpg", 8)]
)
def test_icc_profile_is_kept_and_exif_is_dropped(tmp_path, suffix, depth):
    exif = Image.Exif()
    exif[271] = "SecretCamera"
    Image.fromarray(RGB8).save(tmp_path / "in.jpg", exif=exif, icc_profile=ADOBE_RGB_PROFILE)
    image_data = read_picture(tmp_path / "in.jpg")
    output_path = tmp_path / f"out{suffix}"
    write_picture(output_path, image_data.pixels, depth=depth, profile=image_data.profile)
    with Image.open(output_path) as image:
        assert image.info["icc_profile"] == ADOBE_RGB_PROFILE
    assert b"SecretCamera" not in output_path.read_bytes()
    write_picture(output_path, image_data.pixels[..., 0], depth=depth, profile=image_data.profile)
    assert read_picture(output_path).profile is None


def test_icc_profile_is_applied_if_format_cannot_embed_it(tmp_path):
    for name in ("a.png", "a.bmp"):
        write_picture(tmp_path / name, np.uint8([[128]]), profile=LINEAR_GRAY_PROFILE)
    assert_close(read_image(tmp_path / "a.png"), [[128 / 255]])
    assert_close(read_picture(tmp_path / "a.png", srgb=True).pixels, [[188 / 255]], 0.005)
    assert_close(read_image(tmp_path / "a.bmp"), [[188 / 255]], 0.005)


def test_non_image_input_raises_one_line_error(tmp_path):
    assert "no such file" in get_read_error(tmp_path / "missing.png")
    assert "directory" in get_read_error(tmp_path)
    (tmp_path / "text.png").write_text("<html>404</html>")
    assert "not an image" in get_read_error(tmp_path / "text.png")
    for array, cause in [
        (np.array([[0, np.nan]]), "row 0, column 1 is NaN"),
        (np.zeros(9), "shape (9,)"),
        (np.zeros((3, 32, 32)), "--axes chw"),
        (np.full((4, 4), "a"), "integers or floats"),
        (np.array([[None]]), "Python objects"),
    ]:
        np.save(tmp_path / "a.npy", array)
        assert cause in get_read_error(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "shape", "max_value", "cause"),
    [
        ("a.xyz", (), 1, "not a writable format"),
        ("a.png", (8, 8, 5), 1, "5-channel"),
        ("a.webp", (8, 20_000), 1, "at most 16383"),
        ("a.png", (8, 8), None, "range of values"),
    ],
)
def test_check_format_rejects_unsupported_image(name, shape, max_value, cause):
    with pytest.raises(InputError, match=cause):
        check_format(name, shape, max_value)
    check_format("a.TIF", shape, max_value)


@pytest.mark.parametrize("name", SAMPLES)
def test_bundled_samples_equal_sample_files(name, pytestconfig):
    assert_close(
        sample(name), read_image(pytestconfig.rootpath / "sample_images" / f"{name}.png"), 0
    )
