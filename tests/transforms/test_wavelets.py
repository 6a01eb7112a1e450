"""The wavelet transform, against PyWavelets."""

import numpy as np
import pytest
import pywt

from cs_image import InputError, Wavelet
from cs_image.transforms.wavelets import sparsify_coefficients
from support.operators import KERNEL_SHAPES, generate_plane, pickle_round_trip


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("name", ["haar", "db2", "db3", "db8", "sym5", "coif3", "db38"])
@pytest.mark.parametrize("shape", [(8, 8), (64, 136), (1024, 512)])
def test_forward_matches_pywavelets(name, shape):
    plane = generate_plane(shape)
    expected, _ = pywt.coeffs_to_array(pywt.wavedec2(plane, name, "periodization", 3))
    np.testing.assert_allclose(Wavelet(name, shape, 3).forward(plane), expected, atol=2e-5)


@pytest.mark.parametrize("name", ["haar", "db3", "db8"])
@pytest.mark.parametrize("shape", KERNEL_SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_transform_is_orthonormal_at_any_size(name, shape, dtype, tolerance):
    plane = generate_plane(shape, dtype)
    wavelet = Wavelet(name, shape)
    coefficients = wavelet.forward(plane)
    assert coefficients.dtype == dtype
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(plane), rel=tolerance)
    np.testing.assert_allclose(wavelet.inverse(coefficients), plane, atol=tolerance)
    assert sum(plane[subband.region].size for subband in wavelet.subbands) == plane.size


@pytest.mark.parametrize("name", ["db99", "bior2.2", "dmey", "morl"])
def test_unknown_or_nonorthogonal_wavelet_is_rejected(name):
    with pytest.raises(InputError, match=f"{name}.*db1 to db38"):
        Wavelet(name, (8, 8))


def test_unpickled_wavelet_gives_identical_coefficients():
    plane = generate_plane((29, 31))
    wavelet = Wavelet("db3", plane.shape)
    np.testing.assert_array_equal(pickle_round_trip(wavelet).forward(plane), wavelet.forward(plane))


def test_sparsify_retains_largest_coefficients():
    values = np.array([[1.0, -5.0], [3.0, -2.0]])
    assert sparsify_coefficients(values, keep=0.5).tolist() == [[0, -5], [3, 0]]
    assert sparsify_coefficients(values, threshold=2).tolist() == [[0, -5], [3, -2]]
