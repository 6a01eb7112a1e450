"""The mapping between `Spec` and the fields of a measurement file."""

import json

import numpy as np

from cs_image import Measurements, measure, sample


def test_stored_field_names_are_fixed_and_round_trip(tmp_path):
    measurements = measure(sample("camera")[::16, ::16] - 0.5, bits=6)
    measurements.save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as archive:
        header = json.loads(archive["spec"].item())
    assert " ".join(header) == (
        "format version shape color counts operator seed order wavelet levels sparse noise black"
        " white depth rounding peak"
    )
    loaded = Measurements.load(tmp_path / "a.npz")
    assert loaded.spec == measurements.spec
