"""The refiner's weights and its dihedral transforms."""

from importlib.resources import files

import numpy as np

from cs_image.refiner.network import apply_dihedral


def test_weights_file_is_under_three_megabytes():
    assert len(files("cs_image.refiner").joinpath("weights.npz").read_bytes()) < 3e6


def test_dihedral_transforms_are_distinct_and_invertible():
    x = np.arange(6).reshape(1, 2, 3)
    transformed = [apply_dihedral(x, index, np) for index in range(8)]
    assert len({(image.shape, image.tobytes()) for image in transformed}) == 8
    for index, image in enumerate(transformed):
        np.testing.assert_array_equal(apply_dihedral(image, index, np, inverse=True), x)
