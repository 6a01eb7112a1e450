"""Test images, ICC profiles and assertions for the image readers and writers."""

import zlib

import imagecodecs
import numpy as np
import pytest

from cs_image.errors import InputError
from cs_image.files.pictures import read_picture

_RNG = np.random.default_rng(0)
RGB16 = _RNG.integers(0, 65536, (24, 40, 3), np.uint16)
RGB8 = (RGB16 >> 8).astype(np.uint8)
FLOAT_CUBE = _RNG.normal(0, 50, (24, 40, 5)).astype(np.float32)
# Linear light: 128 here is 188 in sRGB.
LINEAR_GRAY_PROFILE = imagecodecs.cms_profile("gray", whitepoint=[0.3457, 0.3585, 1], gamma=1.0)
ADOBE_RGB_PROFILE = imagecodecs.cms_profile("adobergb")
# 64×64 pixels of (200, 100, 50), with 10 bits per sample.
HEIC_BYTES = zlib.decompress(
    bytes.fromhex(
        "78da63606090492ba92cc848cdac600082dccc3443103b3733318d8181313837b524910102143352728aa06c8682"
        "cce4120634a09499939f0c62b83830300221103096436820900362e5ccccbc34300f242a0ae4a43241791965c986"
        "20265f4166492e5cc9e5cc82a20220bd25b320391f489702953933b27000997377804dfdc0f0e7efaf5f0c0cfccc"
        "09401de20e8c3c8cffff8314308355300395ec62724804ca693a3132a24a2c506864b999b764d2ac670f14171c68"
        "6060e0690049b4240155b3bb301e2cdaa0e400b44338393fa7282f39a70228cccbc00654c32092595c900af59803"
        "140b14645664820498b9b8b880947866412e2cec80c1c1d2c8c4cc0264aae5a62482824e4a83713d9b45d49fbfe6"
        "f3d8ffff3fe52cd7fe2d4868f51135fbf80600159450eb"
    )
)


def assert_close(actual, expected, atol=1e-6):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=0)


def get_read_error(path):
    """Return the message of the error for an unreadable file: one line that names the file."""
    with pytest.raises(InputError) as error_info:
        read_picture(path)
    message = str(error_info.value)
    assert path.name in message and "\n" not in message
    return message
