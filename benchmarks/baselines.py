"""Other packages' reconstructions of scikit-image's 512×512 camera image at ratio 0.25.

Each `run_*` function takes its hyperparameters, an iteration count and, if the package allows it,
a callback that receives every iterate. It returns the image. The default dtype is float32.
"""

from functools import cache

import numpy as np
import pylops
import scipy.fft
import skimage.data
from common import as_spgl1_operator

import cs_image

CAMERA = (skimage.data.camera() / 255).astype(np.float32)
SHAPE = CAMERA.shape
RATIO = 0.25
# An upper bound on the squared norm of the 2-D forward-difference gradient.
GRADIENT_SQUARED_NORM = 8


@cache
def create_pylops_problem(dtype=np.float32):
    """Return A, the db8 wavelet transform and y, as a user of PyLops would write them.

    A applies the inverse wavelet transform, random signs, a permutation, a DCT and subsampling.
    """
    rng = np.random.default_rng(0)
    pixel_count = CAMERA.size
    measurement_count = round(RATIO * pixel_count)
    signs = rng.choice([-1, 1], pixel_count).astype(dtype)
    permutation = rng.permutation(pixel_count)
    row_indices = np.sort(rng.choice(pixel_count, measurement_count, replace=False))

    def forward(x):
        return scipy.fft.dct((x * signs)[permutation], norm="ortho")[row_indices]

    def adjoint(y):
        spectrum = np.zeros(pixel_count, y.dtype)
        spectrum[row_indices] = y
        x = np.empty(pixel_count, y.dtype)
        x[permutation] = scipy.fft.idct(spectrum, norm="ortho")
        return x * signs

    sensing = pylops.FunctionOperator(forward, adjoint, measurement_count, pixel_count, dtype=dtype)
    wavelet = pylops.signalprocessing.DWT2D(SHAPE, wavelet="db8", level=4, dtype=dtype)
    return sensing @ wavelet.H, wavelet, forward(CAMERA.ravel().astype(dtype))


@cache
def create_csimage_problem(operator="multilevel"):
    """Return one of csimage's operators, and y."""
    measurements = cs_image.measure(CAMERA, RATIO, operator=operator)
    return measurements.operators[0], measurements.values


@cache
def create_sigpy_problem():
    """Return k-space and its mask: the samples of csimage's `fourier`, and their conjugates.

    The conjugate samples of a real image add no information.
    """
    import sigpy

    op, _ = create_csimage_problem("fourier")
    impulse = np.zeros(SHAPE, np.float32)
    impulse[0, 0] = 1
    transfer_function = np.fft.fft2(op.adjoint(op.forward(impulse))).real
    mask = np.fft.fftshift(transfer_function > 0.75)
    return (mask * sigpy.fft(CAMERA)).astype(np.complex64), mask.astype(np.float32)


def create_pyproximal_problem():
    """Return the constraint A x = y as a proximal operator, and the back-projection."""
    import pyproximal

    op, y = create_csimage_problem()

    class MeasurementConstraint(pyproximal.ProxOperator):
        def __call__(self, x):
            return 0.0

        def prox(self, x, tau):
            x = x.reshape(SHAPE).astype(np.float32, copy=False)
            return (x + op.adjoint(y - op.forward(x))).ravel()

    return MeasurementConstraint(), op.adjoint(y).ravel()


def run_pylops_fista(weight, iteration_count, dtype=np.float32):
    A, wavelet, y = create_pylops_problem(dtype)
    coefficients, *_ = pylops.optimization.sparsity.fista(
        A, y, niter=iteration_count, eps=weight, alpha=1, tol=0
    )
    return wavelet.rmatvec(coefficients.ravel())


def run_spgl1_bpdn(relative_residual, iteration_count):
    import spgl1

    A, wavelet, y = create_pylops_problem()
    sigma = relative_residual * np.linalg.norm(y)
    coefficients, *_ = spgl1.spg_bpdn(as_spgl1_operator(A), y, sigma, iter_lim=iteration_count)
    return wavelet.rmatvec(coefficients)


def run_sigpy_l1_wavelet(weight, iteration_count, callback=None):
    """Run SigPy's application, with its own Fourier and wavelet operators."""
    from sigpy.mri.app import L1WaveletRecon

    kspace, mask = create_sigpy_problem()
    coil_maps = np.ones((1, *SHAPE), np.complex64)
    app = L1WaveletRecon(
        kspace[None],
        coil_maps,
        weight,
        weights=mask,
        max_iter=iteration_count,
        alpha=1,
        show_pbar=False,
    )
    while not app.alg.done():
        app.alg.update()
        if callback:
            callback(app.x.real)
    return app.x.real


def run_pyproximal_admm(inner_iteration_count, tau, iteration_count, callback=None):
    from pyproximal import TV
    from pyproximal.optimization.primal import ADMM

    constraint, x0 = create_pyproximal_problem()
    total_variation = TV(SHAPE, niter=inner_iteration_count)
    x, _ = ADMM(constraint, total_variation, x0, tau, niter=iteration_count, callback=callback)
    return x


def run_pyproximal_primal_dual(tau, iteration_count, callback=None):
    from pyproximal import L21
    from pyproximal.optimization.primaldual import PrimalDual

    constraint, x0 = create_pyproximal_problem()
    gradient = pylops.Gradient(SHAPE, edge=False, kind="forward", dtype="float32")
    mu = 0.99 / (GRADIENT_SQUARED_NORM * tau)
    return PrimalDual(
        constraint, L21(ndim=2), gradient, x0, tau, mu, niter=iteration_count, callback=callback
    )


def run_deepinv_tv(inner_iteration_count, tau, weight, iteration_count, callback=None):
    """Run FISTA with deepinv's TV denoiser, which warm-starts from its previous call."""
    import deepinv
    import torch

    op, y = create_csimage_problem()
    physics = deepinv.physics.LinearPhysics(
        A=lambda x, **_: torch.from_numpy(op.forward(x[0, 0].numpy()))[None],
        A_adjoint=lambda y, **_: torch.from_numpy(op.adjoint(y[0].numpy()))[None, None],
    )
    denoiser = deepinv.models.TVDenoiser(n_it_max=inner_iteration_count, tau=tau)

    def denoise_image(x, sigma):
        if callback:  # The gradient step has just made x consistent with the measurements.
            callback(x.numpy())
        return denoiser(x, sigma)

    optimizer = deepinv.optim.FISTA(
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.PnP(denoise_image),
        stepsize=1.0,
        sigma_denoiser=weight,
        max_iter=max(iteration_count - 1, 1),
    )
    with torch.no_grad():
        x = optimizer(torch.from_numpy(y)[None], physics)[0, 0].numpy()
    return x + op.adjoint(y - op.forward(x))
