"""An image gets the same score, and keeps its units, in any sample format."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

from cs_image import InputError, measure, read_image, reconstruct, sample, score, write_picture
from cs_image.files.pictures import read_picture

IMAGE = sample("camera")[::8, ::8]
UINT8 = np.rint(IMAGE * 255).astype(np.uint8)
UINT12 = np.rint(IMAGE * 4095).astype(np.uint16)
HOUNSFIELD = (IMAGE * 4000 - 1000).astype(np.int16)


def test_score_scales_both_arguments_alike():
    result = reconstruct(UINT8, solver="tv")
    gray_levels = result.image * 255
    arguments = [
        (UINT8, result.image),
        (UINT8, gray_levels),
        (UINT8.astype(int), result.image),
        (UINT8 * 1.0, gray_levels),
        (IMAGE, np.rint(result.image * 65535).astype(np.uint16)),
        (UINT8 * 1.0, np.rint(gray_levels).astype(np.uint8)),
        (UINT8, gray_levels, 255),
    ]
    psnr = [score(*values).psnr_db for values in arguments]
    assert psnr == pytest.approx([result.psnr_db] * len(arguments), abs=0.02)


def test_score_rejects_different_scales_but_accepts_poor_images(csimage):
    for gain in (255, 1 / 16):
        with pytest.raises(InputError, match="different scales"):
            score(IMAGE * gain, IMAGE)
    assert score(IMAGE, 0 * IMAGE).rsnr_db == 0
    assert score(IMAGE, measure(IMAGE, 0.01, operator="uniform").back_projection()).rsnr_db < 1
    measure(IMAGE).save("a.npz")
    np.save("levels.npy", UINT8 * 1.0)
    csimage("recover", "a.npz", "--reference", "levels.npy").assert_input_error("255 times")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("samples", "tiff_options", "expected_peak"),
    [
        (UINT8 // 4, {}, 1),
        (IMAGE / 4, {}, 1),
        (IMAGE * 15.9, {}, 31),
        (IMAGE * 255, {}, 255),
        (UINT12, {}, 4095 / 65535),
        (UINT12 // 8, {"extratags": [(281, "H", 1, 4095)]}, 4095 / 65535),
        (UINT12 // 8, {"ome": True, "metadata": {"SignificantBits": 14}}, 16383 / 65535),
        (UINT12 // 8, {"bitspersample": 12}, 1),
        (HOUNSFIELD, {}, 4095),
        ((UINT8 // 4).astype(np.int8), {}, 255),
        ((IMAGE * 70_000).astype(np.int32), {}, 131071),
        (UINT8.astype(np.uint32), {}, 255),
    ],
)
def test_peak_is_declared_or_inferred_from_range(csimage, samples, tiff_options, expected_peak):
    tifffile.imwrite("a.tif", samples, **tiff_options)
    (record,) = csimage("reconstruct", "a.tif", "--solver", "tv", "--json").records
    assert record["peak"] == pytest.approx(expected_peak)
    assert record["psnr_db"] == pytest.approx(10 * np.log10(expected_peak**2 / record["mse"]))
    error = read_image(record["reconstruction"]) - read_image("a.tif")
    assert np.mean(error**2) == pytest.approx(record["mse"], rel=0.1)
    csimage("measure", "a.tif", "-o", "a.npz")
    assert csimage("recover", "a.npz", "--json").records[0]["peak"] == pytest.approx(expected_peak)


def test_png_significant_bits_set_peak(tmp_path):
    path = tmp_path / "a.png"
    write_picture(path, UINT12 // 8, depth=16)
    png = path.read_bytes()
    payload = b"sBIT\x0c"
    chunk = b"\0\0\0\1" + payload + struct.pack(">I", zlib.crc32(payload))
    path.write_bytes(png[:33] + chunk + png[33:])
    assert read_picture(path).peak == 4095 / 65535


@pytest.mark.parametrize(
    "samples", [HOUNSFIELD, HOUNSFIELD.astype(np.int32) + 9000, UINT8.astype(np.int64)]
)
def test_signed_and_wide_integers_keep_their_units(samples):
    np.testing.assert_allclose(reconstruct(samples, 1).image, samples, atol=0.05)


@pytest.mark.slow
def test_reports_state_peak_and_option_overrides_it(csimage):
    write_picture("a.png", UINT12, depth=16)
    csimage("measure", "a.png", "-o", "a.npz")
    for command in ("reconstruct a.png", "recover a.npz", "compare a.png --solver tv --ratio 0.3"):
        assert "peak of 4095/65535" in csimage(*command.split()).stdout
        assert "peak of 1." in csimage(*command.split(), "--peak", 1).stdout
    csimage("reconstruct", "a.png", "--peak", 4095).assert_input_error("4095/65535")
    default, custom = reconstruct(UINT12), reconstruct(UINT12, peak=1)
    assert custom.psnr_db - default.psnr_db == pytest.approx(24.08, abs=0.01)
    assert custom.estimated_psnr_db - default.estimated_psnr_db == pytest.approx(24.08, abs=0.01)


def test_12_bit_image_uses_full_range_of_8_bit_format(csimage):
    write_picture("a.png", UINT12, depth=16)
    write_picture("direct.bmp", UINT12)
    write_picture("levels.bmp", UINT8 * 1.0)
    csimage("reconstruct", "a.png", "--ratio", 1, "-o", "b.bmp")
    for name in ("b.bmp", "direct.bmp", "levels.bmp"):
        np.testing.assert_allclose(read_image(name), IMAGE, atol=0.003)


def test_recover_rejects_noise_in_gray_levels(csimage):
    measure(IMAGE).save("a.npz")
    measure(IMAGE - 0.5).save("signed.npz")
    csimage("recover", "a.npz", "--noise", 5).assert_input_error("5/255")
    csimage("recover", "signed.npz", "--noise", 5).assert_input_error("their units")
    assert not Path("results").exists()


def test_noise_error_uses_bit_depth_of_file(csimage):
    write_picture("a.png", UINT12, depth=16)
    csimage("reconstruct", "a.png", "--noise", 5).assert_input_error("give 5/65535")
    assert csimage("reconstruct", "a.png", "--noise", "5/65535").exit_code == 0


def test_inverted_12_bit_tiff_keeps_its_peak(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 4095 - UINT12, photometric="miniswhite")
    image = read_picture(tmp_path / "a.tif")
    assert image.peak == 4095 / 65535
    np.testing.assert_allclose(image.pixels * 65535, UINT12, atol=0.01)
