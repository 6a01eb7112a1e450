"""Orientation, color models, ICC profiles and transparency."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cs_image.files.pictures import read_image, read_picture, write_picture
from cs_image.imaging.samples import sample
from support.image_files import (
    LINEAR_GRAY_PROFILE,
    RGB8,
    assert_close,
    get_read_error,
)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB8).save(path := tmp_path / f"a{suffix}", exif=exif.tobytes())
    with Image.open(path) as image:
        assert_close(read_image(path), np.asarray(ImageOps.exif_transpose(image)) / 255)


def test_corrupt_exif_is_ignored(tmp_path):
    Image.fromarray(RGB8).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert_close(read_image(tmp_path / "a.png"), RGB8 / 255)


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif", ".bmp"])
@pytest.mark.parametrize("is_gray", [False, True])
def test_palette_is_applied_and_gray_palette_gives_one_channel(tmp_path, suffix, is_gray):
    palette = RGB8.reshape(-1, 3)[:256, [0, 0, 0] if is_gray else [0, 1, 2]]
    image = Image.fromarray(RGB8[..., 1])
    image.putpalette(palette.tobytes())
    image.save(path := tmp_path / f"a{suffix}")
    assert_close(read_image(path), (palette[:, 0] if is_gray else palette)[RGB8[..., 1]] / 255)


@pytest.mark.parametrize(
    ("mode", "stored", "suffix", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), ".jpg", (1, 0, 0)),
        ("CMYK", (255, 0, 0, 51), ".tif", (0, 0.8, 0.8)),
        ("LAB", (138, 128 + 81, 128 + 70), ".tif", (1, 0, 0)),
        ("YCbCr", (76, 85, 255), ".tif", (1, 0, 0)),
    ],
)
def test_other_color_models_are_converted_to_rgb(tmp_path, mode, stored, suffix, expected):
    Image.new(mode, (8, 8), stored).save(path := tmp_path / f"a{suffix}")
    assert_close(read_image(path)[4, 4], expected, 0.02)


def test_transparency_is_composited_on_white(tmp_path):
    Image.new("RGBA", (2, 2), (255, 0, 0, 51)).save(tmp_path / "a.png")
    tifffile.imwrite(
        tmp_path / "a.tif", np.tile(np.uint8([51, 0, 0, 51]), (2, 2, 1)), extrasamples=[1]
    )
    for name in ("a.png", "a.tif"):
        image_data = read_picture(tmp_path / name)
        assert_close(image_data.pixels[0, 0], [1, 0.8, 0.8])
        assert image_data.notes == ("transparency was composited on white",)
    Image.new("RGBA", (2, 2), "red").save(tmp_path / "opaque.png")
    assert read_picture(tmp_path / "opaque.png").notes == ()


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_transparent_gray_level_becomes_white(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.uint8([[0, 51]])).save(path, transparency=0, optimize=False)
    assert_close(read_image(path), [[1, 0.2]])


@pytest.mark.parametrize(
    ("dtype", "max_value"), [(np.float32, 1), (np.float32, 255), (np.int16, 4095)]
)
def test_white_is_zero_tiff_is_inverted_for_any_dtype(tmp_path, dtype, max_value):
    expected = np.rint(sample("camera")[::8, ::8] * max_value)
    tifffile.imwrite(
        tmp_path / "a.tif", (max_value - expected).astype(dtype), photometric="miniswhite"
    )
    assert_close(read_image(tmp_path / "a.tif"), expected)


def test_mostly_white_image_is_composited_on_black(tmp_path):
    logo = np.dstack([np.full_like(RGB8, 255), RGB8[..., 0]])
    Image.fromarray(logo).save(path := tmp_path / "a.png")
    assert_close(read_image(path)[..., 0], RGB8[..., 0] / 255)
    assert read_picture(path).notes == ("transparency was composited on black",)
    Image.new("RGBA", (4, 4)).save(path)
    assert "fully transparent" in get_read_error(path)


@pytest.mark.parametrize("max_value", [1, 255])
def test_icc_profile_is_applied_to_floats(tmp_path, max_value):
    write_picture(
        tmp_path / "a.tif",
        np.array([[0.502, 1]]) * max_value,
        depth="float",
        profile=LINEAR_GRAY_PROFILE,
    )
    image_data = read_picture(tmp_path / "a.tif", srgb=True)
    assert_close(image_data.pixels / max_value, [[188 / 255, 1]], 0.005)
    assert image_data.profile is None
