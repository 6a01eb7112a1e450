"""The demo's input images."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cs_image import InputError, read_image, sample
from cs_image.web.images import downscale_image, load_sample, make_name_unique, read_upload


def test_only_larger_image_is_downscaled(tmp_path):
    path = tmp_path / "camera.png"
    Image.fromarray((sample("camera") * 255).astype(np.uint8)).save(path)
    image = read_upload(path)
    np.testing.assert_array_equal(downscale_image(image, 512).data.pixels, read_image(path))
    assert downscale_image(image, 512).notes == ()
    assert downscale_image(image, 128).notes == ("reduced from 512×512 to 128×128 for the demo",)


def test_labels_and_file_names_are_unique():
    template = load_sample("text")
    images = [template]
    for name in ("a.png", "a.png", "A.jpg", "a 2.png", "text.png", "x" * 50, "x" * 51):
        images.append(make_name_unique(replace(template, name=name), images))
    assert [image.label for image in images[1:3]] == ["a.png", "a.png (2)"]
    assert len({image.file_name.lower() for image in images}) == len(images)


def test_upload_error_names_neither_temp_directory_nor_axes_option(tmp_path):
    np.save(tmp_path / "channels_first.npy", np.zeros((3, 40, 40)))
    with pytest.raises(InputError, match=r"; use csimage reconstruct$") as error_info:
        read_upload(tmp_path / "channels_first.npy")
    assert str(tmp_path) not in str(error_info.value)
    assert "--axes" not in str(error_info.value)
