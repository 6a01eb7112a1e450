"""`csimage recover --missing`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from cs_image import read_image, score, write_picture
from support.inpainting import COLOR_IMAGE, GRAY_IMAGE, SCRATCHES

pytestmark = pytest.mark.slow


def test_command_fills_the_masked_pixels(csimage):
    write_picture("damaged.png", COLOR_IMAGE * ~SCRATCHES[..., None], depth=16)
    Image.fromarray(SCRATCHES).save("mask.png")
    command = ("recover", "damaged.png", "--effort", "fast", "--missing", "mask.png")
    (record,) = csimage(*command, "-o", "out.png", "--error-map", "map.npy", "--json").records
    image = read_image("out.png")
    np.testing.assert_array_equal(image[~SCRATCHES], read_image("damaged.png")[~SCRATCHES])
    assert score(COLOR_IMAGE, image).psnr_db > 33
    assert Path(record["comparison"]).is_file()
    np.testing.assert_array_equal(np.load("map.npy") > 0, SCRATCHES)

    csimage(*command, "-o", "mask.png", "--force").assert_input_error("mask.png")
    csimage(*command, "--kspace").assert_input_error("do not go together")
    csimage(*command, "--slice", 0).assert_input_error("--kspace")


def test_command_fills_nan_and_rejects_mask_with_ambiguous_alpha(csimage):
    heights = 300 * GRAY_IMAGE - 90
    tifffile.imwrite("heights.tif", np.where(SCRATCHES, np.nan, heights).astype(np.float32))
    (record,) = csimage("recover", "heights.tif", "--missing", "nan", "--json").records
    assert np.std(read_image(record["reconstruction"]) - heights) < 10

    black_with_alpha = np.dstack([0 * SCRATCHES, 255 * SCRATCHES]).astype(np.uint8)
    Image.fromarray(black_with_alpha).save("layer.png")
    csimage("recover", "heights.tif", "--missing", "layer.png").assert_input_error("transparent")
