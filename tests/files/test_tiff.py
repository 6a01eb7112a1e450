"""The compressions and axis layouts of TIFF files."""

import numpy as np
import pytest
import tifffile

import cs_image
from cs_image.errors import InputError
from cs_image.files.pictures import read_image, read_picture
from cs_image.imaging.samples import sample
from support.image_files import (
    FLOAT_CUBE,
    RGB8,
    RGB16,
    assert_close,
    get_read_error,
)

TIFF_VARIANTS = {
    "lzw": (RGB16, {"compression": "lzw", "predictor": True}, RGB16 / 65535),
    "zstd, tiled": (RGB16, {"compression": "zstd", "tile": (16, 16)}, RGB16 / 65535),
    "big-endian": (RGB16, {"byteorder": ">"}, RGB16 / 65535),
    "white is zero": (~RGB8[..., 0], {"photometric": "miniswhite"}, RGB8[..., 0] / 255),
    "1-bit": (RGB8[..., 0] < 99, {"photometric": "miniswhite"}, RGB8[..., 0] >= 99),
    "float64": (FLOAT_CUBE[..., :3].astype(float), {"photometric": "rgb"}, FLOAT_CUBE[..., :3]),
    "planar": (FLOAT_CUBE.transpose(2, 0, 1), {"planarconfig": "separate"}, FLOAT_CUBE),
    "imagej channels": (FLOAT_CUBE.transpose(2, 0, 1), {"imagej": True}, FLOAT_CUBE),
    "rows as pages": (FLOAT_CUBE, {}, FLOAT_CUBE),
    "four floats": (FLOAT_CUBE[..., :4], {"photometric": "rgb"}, FLOAT_CUBE[..., :4]),
    "infrared": (
        RGB8[..., [0, 1, 2, 0]],
        {"photometric": "rgb", "extrasamples": [0]},
        RGB8[..., [0, 1, 2, 0]] / 255,
    ),
}


@pytest.mark.parametrize("name", TIFF_VARIANTS)
def test_tiff_variants_are_decoded(tmp_path, name):
    stored, options, expected = TIFF_VARIANTS[name]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_close(read_image(tmp_path / "a.tif"), expected)


def test_imagej_display_palette_is_ignored(tmp_path):
    palette = np.outer([257, 0, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", RGB8.transpose(2, 0, 1)[:2], imagej=True, colormap=palette)
    assert_close(read_image(tmp_path / "a.tif"), RGB8[..., :2] / 255)


def create_cube(height, width, channel_count):
    plane = sample("camera")[100::4, 200::4][:height, :width]
    return plane[..., None] * np.linspace(0.8, 1, channel_count)


@pytest.mark.parametrize("shape", [(32, 24, 36), (40, 30, 20), (30, 30, 70), (24, 40, 64)])
def test_cube_and_stack_layouts_are_distinguished(tmp_path, shape):
    cube = create_cube(*shape).astype(np.float32)
    for suffix, write in ((".tif", tifffile.imwrite), (".npy", np.save)):
        write(tmp_path / f"cube{suffix}", cube)
        write(tmp_path / f"stack{suffix}", np.moveaxis(cube, 2, 0))
        assert_close(read_image(tmp_path / f"cube{suffix}"), cube)
        assert_close(read_image(tmp_path / f"stack{suffix}", axes="chw"), cube)
        assert_close(read_image(tmp_path / f"stack{suffix}", axes="frames"), cube[..., 0])
    assert read_picture(tmp_path / "stack.tif").notes == (
        f"the first of {shape[2]} frames was used",
    )
    assert "--axes" in get_read_error(tmp_path / "stack.npy")


def test_ambiguous_layout_requires_axes(csimage):
    tifffile.imwrite("a.tif", array := np.random.default_rng(0).random((20, 24, 28), np.float32))
    csimage("measure", "a.tif").assert_input_error("--axes")
    (record,) = csimage("measure", "a.tif", "--axes", "chw", "--json").records
    assert record["shape"] == [24, 28, 20]
    with pytest.raises(InputError, match="channels-first"):
        cs_image.measure(array[:3])
    assert cs_image.measure(array[:3], axes="hwc").spec.shape == (3, 24, 28)
