"""Tiled inference of the refiner."""

from functools import partial

import numpy as np
import pytest

from cs_image import measure, sample
from cs_image.operators.projection import Projection
from cs_image.refiner import inference


@pytest.mark.slow
def test_tiled_inference_matches_whole_image_inference(monkeypatch):
    ((op, y),) = measure(sample("camera")[50:201, 150:349], 0.1).parts
    refine = partial(
        inference.refine_plane,
        guide=op.adjoint(y),
        y=y,
        projection=Projection(op),
        operator="multilevel",
        noise_std=0.0,
        dihedral_index=5,
    )
    expected = refine()
    monkeypatch.setattr(inference, "_MAX_TILE_SIZE", 80)
    np.testing.assert_allclose(refine(), expected, atol=3e-4)
