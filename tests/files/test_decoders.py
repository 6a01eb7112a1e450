"""Format-specific decoding, and size checks."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from cs_image.files.pictures import read_image, read_picture, write_picture
from support.image_files import (
    HEIC_BYTES,
    RGB8,
    RGB16,
    assert_close,
    get_read_error,
)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P1 2 1\n1 0\n", [[0, 1]]),
        (b"P2 2 1 1000\n250 1000\n", [[0.25, 1]]),
        (b"P6 1 1 65535\n\x00\x01\x80\x00\xff\xff", [[[1 / 65535, 0.5, 1]]]),
        (b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", -3, 700), [[700], [-3]]),
    ],
)
def test_netpbm_variants_are_decoded(tmp_path, content, expected):
    (tmp_path / "a.pnm").write_bytes(content)
    assert_close(read_image(tmp_path / "a.pnm"), expected, 1e-5)


@pytest.mark.parametrize("bits", [10, 12])
def test_high_bit_depth_avif_keeps_precision(tmp_path, bits):
    levels = RGB16 >> 16 - bits
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(levels, 100, bitspersample=bits))
    assert_close(read_image(tmp_path / "a.avif"), levels / (2**bits - 1), 1e-5)


def test_heic_is_decoded_at_16_bits(tmp_path):
    (tmp_path / "a.HEIC").write_bytes(HEIC_BYTES)
    image_data = read_picture(tmp_path / "a.HEIC")
    assert image_data.depth == 16
    assert_close(image_data.pixels, np.tile([200, 100, 50], (64, 64, 1)) / 255, 0.01)


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif", ".webp", ".avif"])
def test_first_frame_is_used(tmp_path, suffix):
    first_frame, *other_frames = (
        Image.new("RGB", (16, 16), color) for color in ("red", "blue", "black")
    )
    first_frame.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=other_frames)
    image_data = read_picture(path)
    assert_close(image_data.pixels[8, 8], [1, 0, 0], 0.02)
    assert image_data.notes == ("the first of 3 frames was used",)


def test_oversized_image_is_rejected_from_header(tmp_path):
    header = b"IHDR" + struct.pack(">2I5B", 50_000, 40_000, 8, 0, 0, 0, 0)
    write_picture(path := tmp_path / "a.png", RGB8)
    png = path.read_bytes()
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    assert "50000x40000 image exceeds the limit" in get_read_error(path)
    (tmp_path / "a.pgm").write_bytes(b"P5 50000 40000 255\n")
    assert "exceeds the limit" in get_read_error(tmp_path / "a.pgm")


def test_pillow_pixel_limit_is_suspended_and_restored(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    write_picture(tmp_path / "a.png", RGB8)
    assert_close(read_image(tmp_path / "a.png"), RGB8 / 255)
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize("bits", [10, 12])
def test_dark_avif_keeps_its_scale(tmp_path, bits):
    levels = RGB16 % 7
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(levels, 100, bitspersample=bits))
    assert_close(read_image(tmp_path / "a.avif"), levels / (2**bits - 1), 1e-5)
