"""Property tests over shapes, ratios, wavelets, operators and solvers, also with bounds checks."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cs_image import Wavelet, reconstruct
from cs_image.catalog import COLORS, EFFORTS, OPERATORS, SOLVERS
from cs_image.kernels.planes import fill_symmetric_padding

SIZES = st.integers(1, 40)
WAVELETS = st.sampled_from(["haar", "db2", "db3", "db8", "sym7", "coif5"])
SOLVER_OPTIONS = st.builds(dict, solver=st.sampled_from(list(SOLVERS))) | st.builds(
    dict, solver=st.sampled_from(["lowrank", "mbcs", "tv"]), effort=st.sampled_from(EFFORTS)
)
SENSING_OPTIONS = st.fixed_dictionaries(
    {
        "operator": st.sampled_from(list(OPERATORS)),
        "wavelet": WAVELETS,
        "color": st.sampled_from(COLORS[:2]),
        "keep": st.sampled_from([None, None, 0.1]),
        "noise": st.sampled_from([0, 0, 0.01]),
        "bits": st.sampled_from([None, None, 6]),
    }
)


@given(SIZES, st.integers(1, 150), WAVELETS, st.integers(1, 8))
def test_property_wavelet_transform_is_invertible(height, width, name, levels):
    plane = np.random.default_rng(0).random((height, width), np.float32)
    wavelet = Wavelet(name, plane.shape, levels)
    np.testing.assert_allclose(wavelet.inverse(wavelet.forward(plane)), plane, atol=2e-5)


@pytest.mark.slow
@settings(max_examples=250)
@given(
    st.tuples(SIZES, SIZES, st.sampled_from([1, 1, 2, 3, 4])),
    st.floats(0.001, 1),
    SOLVER_OPTIONS,
    SENSING_OPTIONS,
)
def test_property_reconstruction_is_finite(shape, ratio, solver_options, sensing_options):
    image = np.random.default_rng(0).random(shape)
    result = reconstruct(image, ratio, **solver_options, **sensing_options, max_iter=6)
    assert result.image.shape == shape
    assert np.isfinite(result.image).all()
    if sensing_options["operator"] != "block":  # Its padding is measured too.
        assert abs(result.measurements.count - ratio * image.size) <= shape[2]
    assert result.status != "diverged"


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="runs inside the next test")
def test_property_bounds_checks_cover_vector_loads():
    with pytest.raises(IndexError):
        fill_symmetric_padding(np.zeros((4, 40), np.float32), 0, 10, np.zeros((4, 45), np.float32))


@pytest.mark.slow
def test_properties_hold_with_bounds_checks():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command += [__file__, "-k", "property_"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout[-3000:]
    assert "3 passed" in process.stdout
