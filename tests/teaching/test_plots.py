"""The general figures of the notebooks."""

import numpy as np
import pytest

from cs_image import InputError, teaching
from support.legibility import check_legibility
from support.teaching import COLOR_IMAGE, GRAY_IMAGE


def test_labels_are_not_parsed_as_mathtext():
    invalid_mathtext = r"$\nothing{$"
    assert teaching.gallery({invalid_mathtext: GRAY_IMAGE})._repr_png_()
    assert teaching.curves({invalid_mathtext: [1, 2]})._repr_png_()
    assert teaching.stems({invalid_mathtext: np.ones(3)}, np.ones(3))._repr_png_()


def test_gallery_psnr_covers_uncropped_image():
    distorted = GRAY_IMAGE + np.float32(0.1)
    distorted[:12] = GRAY_IMAGE[:12]
    plot = teaching.gallery({"a": GRAY_IMAGE, "b": distorted}, GRAY_IMAGE, crop=np.s_[:8, :8])
    assert [axes.get_title() for axes in plot.figure.axes] == ["a\n", "b\nPSNR 23.0 dB"]


def test_long_labels_remain_legible():
    labels = [f"a solver with a long name, number {index}" for index in range(4)]
    check_legibility(teaching.curves({label: [1, 2] for label in labels}).figure)
    images = dict.fromkeys(labels, GRAY_IMAGE)
    check_legibility(teaching.gallery(images, COLOR_IMAGE[..., 0]).figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: teaching.gallery({}), "pictures is empty"),
        (lambda: teaching.gallery({"a": GRAY_IMAGE}, white=0), "white is 0"),
        (lambda: teaching.curves([1, 2]), "lines has type list"),
        (lambda: teaching.pursuit_plot(np.eye(2), np.ones(2), [], np.ones(2)), "path is empty"),
    ],
)
def test_invalid_argument_error_names_parameter(call, message):
    with pytest.raises(InputError, match=message):
        call()
