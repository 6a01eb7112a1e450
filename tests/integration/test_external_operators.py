"""Recovery with users' operators: any type, any scale, real or complex."""

from functools import cache

import numpy as np
import pytest
import scipy.fft
import scipy.io
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import cs_image
from cs_image import Measurements, PictureOperator, recover, solve
from cs_image.catalog import SOLVERS
from cs_image.operators.base import Subband
from cs_image.operators.uniform import Uniform
from support.external import (
    BINARY_MATRIX,
    COMPLEX_IMAGE,
    COMPLEX_MATRIX,
    GAUSSIAN_MATRIX,
    IMAGE_32,
    IMAGE_64,
    IMAGE_128,
    create_measurements,
    load_downsampled,
)

COLOR_IMAGE = load_downsampled("astronaut", 32)


def compute_psnr(image, reference):
    assert image.shape == reference.shape
    return -10 * np.log10(np.mean(np.abs(image - reference) ** 2))


@cache
def compute_baseline_psnr(solver):
    """Return the PSNR of `solver` on `IMAGE_32` with 400 orthonormal random rows."""
    A = Uniform(IMAGE_32.shape, 400, 0).linear()
    return compute_psnr(recover(create_measurements(A), solver).image, IMAGE_32)


def create_selection_matrix(mask):
    return sparse.eye_array(mask.size, format="csr")[np.flatnonzero(mask)]


def create_fourier_operator(mask):
    def forward(x):
        return scipy.fft.fft2(x.reshape(mask.shape), norm="ortho")[mask]

    def adjoint(y):
        spectrum = np.zeros(mask.shape, complex)
        spectrum[mask] = y
        return scipy.fft.ifft2(spectrum, norm="ortho")

    return LinearOperator((mask.sum(), mask.size), forward, adjoint, dtype=complex)


class Binning(PictureOperator):
    """A careless operator: it returns 2-D float64, overwrites its input and misdeclares `bands`."""

    shape = (64, 64)
    count = 1024
    bands = (Subband(0, 1024, 4096),)

    def forward(self, x):
        sums = x.reshape(32, 2, 32, 2).sum(axis=(1, 3), dtype=float)
        x[:] = 0
        return sums

    def adjoint(self, y):
        return np.kron(y.reshape(32, 32), np.ones((2, 2)))


class DuckTypedOperator:
    """The minimal interface that SciPy requires, with the `dims` of PyLops."""

    def __init__(self, matrix):
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self.dims = (32, 32)
        self.matvec = matrix.__matmul__
        self.rmatvec = matrix.__rmatmul__


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, sparse.coo_matrix, aslinearoperator, DuckTypedOperator]
)
def test_quality_is_independent_of_operator_type(convert):
    y = GAUSSIAN_MATRIX @ IMAGE_32.ravel()
    measurements = Measurements.from_operator(convert(GAUSSIAN_MATRIX), y, shape=(32, 32), noise=0)
    psnr_db = compute_psnr(recover(measurements).image, IMAGE_32)
    expected = compute_psnr(recover(create_measurements(GAUSSIAN_MATRIX)).image, IMAGE_32)
    assert psnr_db == pytest.approx(expected, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1, 1e6, 1e30])
@pytest.mark.parametrize("A", [GAUSSIAN_MATRIX, BINARY_MATRIX], ids=["gaussian", "binary"])
def test_quality_is_independent_of_scale_and_mean_with_unknown_noise(A, scale):
    result = recover(create_measurements(scale * A, noise=None))
    assert result.status == "converged"
    assert compute_psnr(result.image, IMAGE_32) > compute_baseline_psnr("lowrank") - 1


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_supports_binary_masks(solver):
    result = recover(create_measurements(1e6 * BINARY_MATRIX), solver)
    assert compute_psnr(result.image, IMAGE_32) > compute_baseline_psnr(solver) - 1.5


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("row_type", ["unequal norms", "repeated", "complementary", "zero"])
def test_recovery_supports_ill_conditioned_rows(row_type, convert):
    A = {
        "unequal norms": GAUSSIAN_MATRIX * np.geomspace(1e-2, 1e2, 400)[:, None],
        "repeated": np.vstack([GAUSSIAN_MATRIX, -GAUSSIAN_MATRIX]),
        "complementary": np.vstack([BINARY_MATRIX, 1 - BINARY_MATRIX]),
        "zero": np.vstack([GAUSSIAN_MATRIX, 0 * GAUSSIAN_MATRIX]),
    }[row_type]
    result = recover(create_measurements(convert(A)))
    psnr_db = compute_psnr(result.image, IMAGE_32)
    assert result.status == "converged"
    assert psnr_db > compute_baseline_psnr("lowrank") - 1
    assert result.estimated_psnr_db is None or result.estimated_psnr_db < psnr_db + 3


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "margin_db"), [("lowrank", 0.5), ("tv", 0.5), ("fista", 5)])
def test_recovery_supports_more_rows_than_pixels(solver, margin_db):
    image = IMAGE_32[::2, ::2]
    rng = np.random.default_rng(1)
    A = rng.integers(0, 2, (700, 256))
    assert compute_psnr(recover(create_measurements(A, image), solver).image, image) > 80

    y = A @ image.ravel() + rng.normal(0, 0.3, 700)
    result = recover(Measurements.from_operator(A, y, image.shape), solver)
    assert result.status == "converged"
    assert result.noise == pytest.approx(0.3, rel=0.4)
    least_squares_psnr_db = compute_psnr(result.back_projection(), image)
    assert compute_psnr(result.image, image) > least_squares_psnr_db - margin_db


def test_custom_class_is_recovered_without_error_estimate():
    op = Binning()
    result = recover(Measurements.from_operator(op, op.forward(IMAGE_64.copy())))
    assert result.status == "converged"
    assert result.estimated_psnr_db is None
    linear_psnr_db = compute_psnr(result.back_projection(), IMAGE_64)
    assert linear_psnr_db > 23
    assert compute_psnr(result.image, IMAGE_64) > linear_psnr_db + 1


@pytest.mark.slow
def test_violated_inherited_properties_are_ignored():
    class Blurred(Uniform):
        def forward(self, x):
            return super().forward(9 * gaussian_filter(x, 1, mode="wrap"))

        def adjoint(self, y):
            return 9 * gaussian_filter(super().adjoint(y), 1, mode="wrap")

    op = Blurred(IMAGE_64.shape, 1024, 0)
    result = recover(Measurements.from_operator(op, op.forward(IMAGE_64), noise=0))
    assert compute_psnr(result.image, IMAGE_64) > 24
    assert result.estimated_psnr_db is None


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "fista"])
def test_random_rows_give_accurate_error_estimate(solver):
    masks = np.random.default_rng(0).integers(0, 2, (64, 16, 16))
    A = cs_image.Patterns(masks, IMAGE_128.shape).linear()
    result = recover(create_measurements(A, IMAGE_128), solver)
    peak = np.ptp(np.append(result.image, 0))
    expected = cs_image.score(IMAGE_128, result.image, peak).psnr_db
    assert result.estimated_psnr_db == pytest.approx(expected, abs=1.2)


@pytest.mark.parametrize("sampling", ["hole", "grid", "low frequencies"])
def test_nonrandom_rows_give_no_error_estimate(sampling):
    rows, columns = np.indices(IMAGE_128.shape)
    random_mask = np.random.default_rng(0).random(IMAGE_128.shape) < 0.5
    is_low_frequency = np.fft.ifftshift(np.hypot(rows - 64, columns - 64) < 25)
    A = {
        "hole": create_selection_matrix(random_mask & (np.hypot(rows - 50, columns - 60) > 25)),
        "grid": create_selection_matrix((rows % 3 == 0) & (columns % 3 == 0)),
        "low frequencies": create_fourier_operator(is_low_frequency),
    }[sampling]
    result = recover(create_measurements(A, IMAGE_128), "mbcs")
    assert result.estimated_psnr_db is None
    assert compute_psnr(result.image, IMAGE_128) > 20


@pytest.mark.slow
@pytest.mark.parametrize("is_joint_operator", [False, True])
def test_patterns_shared_by_channels_do_not_inflate_estimated_psnr(is_joint_operator):
    A = BINARY_MATRIX
    y = A @ COLOR_IMAGE.reshape(-1, 3)
    if is_joint_operator:
        A = np.kron(A, np.eye(3))
        y = y.ravel()
    result = recover(Measurements.from_operator(A, y, COLOR_IMAGE.shape, noise=0))
    psnr_db = cs_image.score(COLOR_IMAGE, result.image, result.peak).psnr_db
    assert result.estimated_psnr_db is None or result.estimated_psnr_db < psnr_db + 2.5


def test_unmeasured_region_gives_no_error_estimate():
    sensitivity = np.ones((32, 32))
    sensitivity[6:14, 10:18] = 0
    assert (
        recover(create_measurements(BINARY_MATRIX * sensitivity.ravel())).estimated_psnr_db is None
    )


@pytest.mark.slow
def test_three_channels_with_unequal_gains_are_not_treated_as_color():
    gains = np.array([1, 1e-2, 1e-4])
    y = BINARY_MATRIX @ COLOR_IMAGE.reshape(-1, 3) * gains
    result = recover(Measurements.from_operator(BINARY_MATRIX, y, (32, 32), noise=0))
    assert compute_psnr(result.image / gains, COLOR_IMAGE) > 19


@pytest.mark.slow
def test_model_mismatch_is_not_attributed_to_noise():
    reversed_values = (GAUSSIAN_MATRIX @ IMAGE_32.ravel())[::-1]
    undeclared_complex_values = COMPLEX_MATRIX @ COMPLEX_IMAGE.ravel()
    for A, y in ((GAUSSIAN_MATRIX, reversed_values), (COMPLEX_MATRIX, undeclared_complex_values)):
        assert recover(Measurements.from_operator(A, y, (32, 32))).status == "stalled"


def test_small_holes_are_inpainted():
    mask = np.ones(IMAGE_128.shape, bool)
    mask[8:24, 90:106] = False
    mask[100:116, 100:116] = False
    image = recover(create_measurements(create_selection_matrix(mask), IMAGE_128)).image
    assert compute_psnr(image[~mask], IMAGE_128[~mask]) > 28


@pytest.mark.slow
def test_noise_is_estimated_in_units_of_values():
    op = cs_image.Patterns(1e4 * np.random.default_rng(0).integers(0, 2, (96, 16, 16)), (64, 64))
    y = op.forward(IMAGE_64) + np.random.default_rng(1).normal(0, 3000, op.count)
    estimated, declared, ignored = (
        recover(Measurements.from_operator(op, y, noise=noise)) for noise in (None, 3000, 0)
    )
    assert estimated.noise == pytest.approx(3000, rel=0.4)
    threshold_db = compute_psnr(declared.image, IMAGE_64) - 0.3
    assert compute_psnr(estimated.image, IMAGE_64) > threshold_db
    assert compute_psnr(ignored.image, IMAGE_64) < threshold_db


@pytest.mark.slow
def test_color_is_recovered_from_per_channel_and_joint_operators():
    y = BINARY_MATRIX @ COLOR_IMAGE.reshape(-1, 3)
    per_channel = Measurements.from_operator(BINARY_MATRIX, y, (32, 32), noise=0)
    mosaic = create_selection_matrix(np.random.default_rng(0).random(COLOR_IMAGE.shape) < 0.5)
    for measurements in (per_channel, create_measurements(mosaic, COLOR_IMAGE)):
        assert compute_psnr(recover(measurements).image, COLOR_IMAGE) > 21
        assert compute_psnr(recover(measurements, "fista").image, COLOR_IMAGE) > 13


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_complex_value_counts_as_two_measurements(convert):
    measurements = create_measurements(convert(COMPLEX_MATRIX[:200]))
    result = recover(measurements)
    assert measurements.ratio == 400 / 1024
    assert result.image.dtype == np.float32
    assert compute_psnr(result.image, IMAGE_32) > compute_baseline_psnr("lowrank") - 1


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "mbcs", "fista"])
@pytest.mark.parametrize("A", [COMPLEX_MATRIX, aslinearoperator(COMPLEX_MATRIX), GAUSSIAN_MATRIX])
def test_complex_image_is_recovered(A, solver):
    result = recover(create_measurements(A, COMPLEX_IMAGE, dtype=np.complex64), solver)
    assert result.image.dtype == np.complex64
    assert result.misfit < 0.1
    linear_psnr_db = compute_psnr(result.back_projection(), COMPLEX_IMAGE)
    assert compute_psnr(result.image, COMPLEX_IMAGE) > linear_psnr_db + 7


@pytest.mark.slow
def test_phantom_is_recovered_from_radial_lines():
    from skimage.data import shepp_logan_phantom

    phantom = shepp_logan_phantom()[8:-8:3, 8:-8:3]
    points = np.outer(np.exp(1j * np.pi * np.arange(30) / 30), np.arange(-128, 129) / 2)
    mask = np.zeros((128, 128), bool)
    mask[np.rint(points.real).astype(int) % 128, np.rint(points.imag).astype(int) % 128] = True
    result = recover(create_measurements(create_fourier_operator(mask), phantom, noise=None))
    assert compute_psnr(result.image, phantom) > 55


def test_simulation_supports_complex_image(csimage):
    result = cs_image.reconstruct(COMPLEX_IMAGE, 0.5)
    assert result.mse == pytest.approx(np.mean(np.abs(result.image - COMPLEX_IMAGE) ** 2), rel=1e-3)
    assert result.rsnr_db > 22
    assert result.side_by_side().ndim == 3

    np.save("input.npy", COMPLEX_IMAGE)
    assert csimage("reconstruct", "input.npy", "--ratio", 0.5, "-o", "out.npy").exit_code == 0
    np.testing.assert_array_equal(np.load("out.npy"), result.image)
    csimage("reconstruct", "input.npy", "-o", "out.png").assert_input_error(".npy")
    csimage("measure", "input.npy").assert_input_error("complex")


@pytest.mark.parametrize("solver", ["mbcs", "omp", "fista"])
@pytest.mark.parametrize(
    "A", [COMPLEX_MATRIX[:80, :200], sparse.csr_array(GAUSSIAN_MATRIX[:80, :200])]
)
def test_complex_sparse_vector_is_recovered(A, solver):
    x = np.zeros(200, complex)
    x[[3, 50, 120]] = 1j, 2 - 1j, -3
    np.testing.assert_allclose(solve(A, A @ x, solver).x, x, atol=1e-4)
    np.testing.assert_allclose(solve(A, A @ x.real, solver, dtype=float).x, x.real, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("A", "image", "offset", "options"),
    [
        pytest.param(COMPLEX_MATRIX[:200], IMAGE_32, 5j, [], id="complex matrix"),
        pytest.param(BINARY_MATRIX, COMPLEX_IMAGE, 0, [], id="complex image"),
        pytest.param(COMPLEX_MATRIX, COMPLEX_IMAGE, 0, ["--complex"], id="both"),
    ],
)
def test_recover_command_reads_imaginary_parts_from_mat_file(csimage, A, image, offset, options):
    scipy.io.savemat("data.mat", {"y": A @ image.ravel() + offset, "A": A})
    result = csimage("recover", "data.mat", "--patterns", "data.mat", *options, "-o", "out.npy")
    assert result.exit_code == 0
    assert compute_psnr(np.load("out.npy"), image) > compute_baseline_psnr("lowrank") - 3


@pytest.mark.slow
def test_recover_command_suggests_complex_option(csimage):
    scipy.io.savemat("data.mat", {"y": COMPLEX_MATRIX @ COMPLEX_IMAGE.ravel(), "A": COMPLEX_MATRIX})
    assert "give --complex" in csimage("recover", "data.mat", "--patterns", "data.mat").stdout
