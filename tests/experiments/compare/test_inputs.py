"""Which files become the inputs of a comparison."""

import pytest

from cs_image import InputError, compare, write_picture
from support.comparison import COLOR_IMAGE, SINGLE_CASE


def test_inputs_are_deduplicated_by_file_and_not_by_name(input_directory):
    write_picture("other/camera.png", COLOR_IMAGE)
    rows = list(compare(["in/camera.png", "other", "in/../in/camera.png"], **SINGLE_CASE).rows())
    assert [row["input"] for row in rows] == ["in/camera.png", "other/camera.png"]
    assert rows[0]["psnr_db"] != rows[1]["psnr_db"]


@pytest.mark.slow
def test_outputs_neither_become_inputs_nor_overwrite_them(input_directory):
    for output_directory in (input_directory, input_directory, None):
        assert compare(input_directory, **SINGLE_CASE, out=output_directory).pictures == 2
    write_picture("user/compare-sheet.png", COLOR_IMAGE)
    with pytest.raises(InputError, match="would overwrite the input"):
        compare("user", **SINGLE_CASE, out="user")
