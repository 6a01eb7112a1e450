"""Fixtures for the tests of the command line."""

import pytest

from cs_image import sample, write_picture


@pytest.fixture
def cat_image(csimage):
    """Write cat.png to the command's working directory, and return its 64×80 RGB pixels."""
    pixels = sample("chelsea")[80:144, 150:230]
    write_picture("cat.png", pixels)
    return pixels
