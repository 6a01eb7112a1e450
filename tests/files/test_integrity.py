"""Truncated and corrupt image files."""

import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from cs_image.files.pictures import read_image, write_picture
from cs_image.imaging.samples import sample
from support.image_files import (
    HEIC_BYTES,
    RGB8,
    RGB16,
    assert_close,
    get_read_error,
)


@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".tif", ".webp", ".avif", ".bmp", ".ppm", ".npy"]
)
@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("fraction", [0, 0.003, 0.5, 0.95])
def test_truncated_file_raises_one_line_error(tmp_path, capfd, suffix, depth, fraction):
    write_picture(path := tmp_path / f"a{suffix}", RGB16, depth=depth)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    assert ("damaged" if fraction else "empty") in get_read_error(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_with_lost_data_and_intact_end_is_rejected(tmp_path, mode, progressive):
    photo = Image.fromarray(np.uint8(sample("coffee") * 255)).convert(mode)
    photo.save(path := tmp_path / "a.jpg", progressive=progressive)
    original_bytes = path.read_bytes()
    assert read_image(path).shape[:2] == (400, 600)
    for damaged in (
        original_bytes[:-3000] + b"\xff\xd9",
        original_bytes[:-6000] + bytes(4096) + original_bytes[-1904:],
    ):
        path.write_bytes(damaged)
        assert "damaged" in get_read_error(path)


def test_corrupt_jpeg_inside_tiff_is_rejected(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.uint8(sample("camera") * 255), compression="jpeg"
    )
    original_bytes = path.read_bytes()
    assert_close(read_image(path), sample("camera"), 0.1)
    path.write_bytes(original_bytes[:9000] + b"\xff\xd9" + original_bytes[9002:])
    assert "damaged" in get_read_error(path)


def test_png_with_missing_rows_is_rejected(tmp_path):
    header = b"IHDR" + struct.pack(">2I5B", 40, 48, 8, 2, 0, 0, 0)
    write_picture(path := tmp_path / "a.png", RGB8)
    png = path.read_bytes()
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    assert "damaged" in get_read_error(path)


def test_heic_requires_complete_file_and_extra(tmp_path, monkeypatch):
    (path := tmp_path / "a.heic").write_bytes(HEIC_BYTES[:-2])
    assert "2 bytes are missing" in get_read_error(path)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "[heic]" in get_read_error(path)


@pytest.mark.parametrize("suffix", [".webp", ".avif"])
def test_file_with_trailing_zeros_is_rejected(tmp_path, suffix):
    Image.fromarray((sample("camera") * 255).astype(np.uint8)).save(path := tmp_path / f"a{suffix}")
    original_bytes = path.read_bytes()
    path.write_bytes(
        original_bytes[: len(original_bytes) * 2 // 3].ljust(len(original_bytes), b"\0")
    )
    assert "damaged" in get_read_error(path)


@pytest.mark.parametrize("marker", [b"\xff\xd9", b"\xff\xc4"])
def test_jpeg_zero_padding_is_accepted(tmp_path, marker):
    write_picture(path := tmp_path / "a.jpg", sample("text"))
    expected = read_image(path)
    path.write_bytes(path.read_bytes().replace(marker, bytes(16) + marker, 1))
    np.testing.assert_array_equal(read_image(path), expected)
