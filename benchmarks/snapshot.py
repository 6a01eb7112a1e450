"""Record the outputs of a grid of small problems, and check another version against them exactly.

Run it before and after a change that should alter no result, on the same machine:

    python benchmarks/snapshot.py record DIRECTORY [GROUP ...]
    python benchmarks/snapshot.py check DIRECTORY [GROUP ...]

A GROUP may be followed by a glob for its cases, as in ``core/lowrank*``. `check` reports the size
of each difference, and exits with status 1 if there is any. Differences in the `products` counts
are listed separately, because they measure cost and not results. Timings and the wording of error
messages are not compared. All groups together take about five minutes on one core.

Only the documented API and commands are used, so that one copy of this script runs on any version.
"""

import argparse
import difflib
import hashlib
import io
import json
import re
import runpy
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.io
import scipy.linalg
import scipy.sparse
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, aslinearoperator

# With a frozen clock every timing is 0, in reports and figures too. The package binds this function
# when its modules load, so it is replaced before they do.
time.perf_counter = lambda: 0.0

import cs_image  # noqa: E402
from cs_image import catalog  # noqa: E402

type Outputs = dict[str, np.ndarray]
type Cases = Iterator[tuple[str, Callable[[], object]]]

FIXTURE_DIRECTORY = Path(cs_image.__file__).parents[1] / "tests" / "fixtures"
IMAGE_SOLVERS = ("lowrank", "mbcs", "tv")
SPARSE_SOLVERS = (
    *("mbcs-paper", "irls", "fista", "ista", "admm", "nsgpbb", "nspg", "spg", "scg"),
    *("bp", "reweighted-l1", "amp", "cosamp", "omp", "iht"),
)
LASSO_SOLVERS = ("fista", "ista", "admm", "nsgpbb", "nspg", "spg", "scg")
MAX_LISTED_DIFFERENCES = 6  # For each case.
MAX_DIFF_LINES = 8  # For each text.


# Inputs


@cache
def load_gray(height=48, width=56):
    """Return a float32 crop of the downscaled `camera` sample."""
    downscaled = cs_image.sample("camera").reshape(256, 2, 256, 2).mean(axis=(1, 3))
    return downscaled[30 : 30 + height, 70 : 70 + width].copy()


@cache
def load_color(height=45, width=52):
    """Return a float32 RGB crop of the subsampled `chelsea` sample."""
    return cs_image.sample("chelsea")[60::3, 110::3][:height, :width].copy()


def create_cube(band_count, height=32, width=36):
    """Return a spectral cube whose bands are mixtures of three color channels."""
    wavelengths = np.linspace(400, 700, band_count)
    filters = np.exp(-(((wavelengths - [[620], [540], [450]]) / 70) ** 2))
    return load_color(height, width) @ (filters / filters.sum(axis=0))


def create_complex_image(height=32, width=32):
    """Return a photograph multiplied by a phase ramp."""
    return load_gray(height, width) * np.exp(1j * np.linspace(0, 2, width))


def create_synthetic_images():
    """Return images that are sparse in pixels, in Haar wavelets and in cosines, by name."""
    rows, columns = np.indices((48, 48))
    return {
        "stars": (np.random.default_rng(0).random((48, 48)) < 0.02).astype(float),
        "shapes": 0.2 + 0.5 * ((rows > 15) & (columns < 32)) + 0.2 * (rows > 39),
        "stripes": 0.5 + 0.4 * np.cos(np.pi * 17 * (columns + 0.5) / 48),
        "constant": np.full((48, 48), 0.4),
        "zeros": np.zeros((48, 48)),
    }


def to_uint8(image):
    return np.rint(255 * image).astype(np.uint8)


def denoise_gaussian(image, sigma):
    """Blur in proportion to `sigma`: a fast stand-in for a user's denoiser."""
    return gaussian_filter(image, min(0.4 + 8 * sigma, 2.0))


def solve_landweber(A, y, iterations=20, noise=None, x0=None):
    """Take gradient steps: a stand-in for a user's solver function."""
    x = np.zeros(A.shape[1]) if x0 is None else x0
    for _ in range(iterations):
        gradient = A.T @ (y - A @ x)
        x = x + gradient * (gradient @ gradient) / (np.sum((A @ gradient) ** 2) + 1e-30)
    return x


@dataclass(frozen=True, kw_only=True)
class Landweber(cs_image.Solver):
    """A stand-in for a user's `Solver` subclass."""

    tol: float = 1e-3
    max_iter: int = 20

    def steps(self, problem):
        from cs_image.operators.matrix import lipschitz

        op, y = problem.op, problem.y
        x = np.zeros(op.shape, y.dtype) if problem.start is None else problem.start
        while True:
            x = x + op.adjoint(y - op.forward(x)) / lipschitz(op)
            yield cs_image.Step(x, progress=np.linalg.norm(y - op.forward(x)) / np.linalg.norm(y))


class Binning(cs_image.PictureOperator):
    """A stand-in for a user's operator class, which sums each square of 2 × 2 pixels."""

    shape = (32, 32)
    count = 16 * 16

    def forward(self, x):
        return x.reshape(16, 2, 16, 2).sum(axis=(1, 3)).ravel()

    def adjoint(self, y):
        return np.kron(y.reshape(16, 16), np.ones((2, 2)))


# Extraction of outputs


def get_attributes(source, names):
    """Return those of the space-separated attributes that `source` has."""
    return {name: getattr(source, name) for name in names.split() if hasattr(source, name)}


def describe_history(history):
    return {
        "progress": np.array([entry.progress for entry in history]),
        "objective": np.array([entry.objective for entry in history], float),
        "products": np.array([entry.products for entry in history]),
    }


def describe_measurements(measurements):
    return get_attributes(measurements, "values count ratio")


def describe_result(result, *, with_figures=False):
    """Return the documented attributes of a recovery, and optionally its derived images."""
    outputs = get_attributes(
        result,
        "image status solver iterations noise misfit peak estimated_psnr_db "
        "mse rsnr_db psnr_db ssim sparsified notes rejected drift doubt maps sampled",
    )
    outputs["history"] = describe_history(result.history)
    outputs["measurements"] = describe_measurements(result.measurements)
    if with_figures:
        outputs["back_projection"] = result.back_projection()
        outputs["error_map"] = result.error_map()
        outputs["side_by_side"] = result.side_by_side()
        outputs["side_by_side_with_error_map"] = result.side_by_side(error_map=True)
    return outputs


def create_case(function, *arguments, with_figures=False, **options):
    """Return a case that calls `function` and describes the recovery that it returns."""
    return lambda: describe_result(function(*arguments, **options), with_figures=with_figures)


def create_reconstruction_case(image, *arguments, **options):
    return create_case(cs_image.reconstruct, image, *arguments, **options)


def create_case_factory(function, **defaults):
    """Return a function that binds further arguments to `function`, and so creates a case."""

    def bind_arguments(*arguments, **options):
        return partial(function, *arguments, **(defaults | options))

    return bind_arguments


def render_figure(figure):
    from cs_image.reports.style import save_figure

    save_figure(figure, "figure.png")
    return read_output_file(Path("figure.png"))


class HtmlTokenizer(HTMLParser):
    """Collects tags and text, so that pages which differ only in whitespace compare equal."""

    def __init__(self):
        super().__init__()
        self.tokens = []

    def handle_starttag(self, tag, attrs):
        digests = [
            (name, compute_digest(value.encode()) if value and value[:5] == "data:" else value)
            for name, value in attrs
        ]
        self.tokens.append(f"<{tag} {sorted(digests)}>")

    def handle_data(self, data):
        if data.strip():
            self.tokens.append(" ".join(data.split()))


def compute_digest(contents):
    return hashlib.sha256(contents).hexdigest()


def read_output_file(path):
    """Decode a file as far as is needed to show how two versions of it differ."""
    if path.parent.name == ".csimage":  # Provenance records; their files are compared themselves.
        return re.sub(r'"sha256": "\w+"', "", path.read_text())
    match path.suffix:
        case ".png":
            return np.asarray(Image.open(path))
        case ".npy":
            return np.load(path)
        case ".npz":
            return dict(np.load(path))
        case ".html":
            tokenizer = HtmlTokenizer()
            tokenizer.feed(path.read_text())
            return "\n".join(tokenizer.tokens)
        case ".json" | ".csv" | ".tex" | ".md" | ".txt":
            return path.read_text()
        case ".sqlite":  # Its keys are digests of the source code.
            return "exists"
        case _:
            return compute_digest(path.read_bytes())


def list_files():
    return {path for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


# Image solvers


def list_core_cases() -> Cases:
    """The image solvers, across efforts, ratios, noise and user-supplied methods."""
    gray = load_gray()
    case = create_reconstruction_case
    for solver in IMAGE_SOLVERS:
        yield f"{solver}-default", case(gray, solver=solver, with_figures=True)
        for effort in ("fast", "high"):
            yield f"{solver}-{effort}", case(gray, 0.3, solver, effort=effort)
        yield f"{solver}-noise", case(gray, 0.4, solver, noise=0.02, with_figures=True)
        yield f"{solver}-unknown-noise", case(gray, 0.4, solver, noise=0.02, known_noise=False)
        yield f"{solver}-uint8", case(to_uint8(gray), 0.8, solver)
        yield f"{solver}-sparsified", case(gray, 0.4, solver, keep=0.05, max_iter=150)
        yield f"{solver}-x0", create_case(recover_from_x0, solver, with_figures=True)
    for ratio in (0.015, 0.03, 0.06, 0.08, 0.19, 0.21):
        yield f"lowrank-ratio-{ratio}", case(load_gray(64, 71), ratio)
    for ratio in (0.6, 0.88, 0.95, 1):
        yield f"lowrank-noise-ratio-{ratio}", case(gray, ratio, noise=0.02)
    for name, image in create_synthetic_images().items():
        yield f"mbcs-{name}", case(image, 0.3, "mbcs", operator="uniform")
    yield "lowrank-shapes", case(to_uint8(create_synthetic_images()["shapes"]), 0.4)
    yield "bits", case(gray, 0.4, "mbcs", bits=6, with_figures=True)
    yield "signed", case(3000 * gray - 1000, 0.4, "tv", with_figures=True)
    yield "uint16", case(np.rint(4095 * gray).astype(np.uint16), 0.4, "mbcs", peak=0.25)
    yield "tiny-scale", case(1e-20 * gray, 0.4, "mbcs")
    yield "complex", case(create_complex_image(), 0.4, "mbcs", with_figures=True)
    yield "tiny-image", case(gray[:5, :7], 0.5, with_figures=True)
    yield "auto-ratio", case(gray, "auto", threshold=0.3, wavelet="haar", with_figures=True)
    yield "wavelet", case(gray, 0.3, "mbcs", wavelet="sym4", levels=2, seed=3)
    yield "sigma-range", case(gray, 0.3, "tv", sigma_start=0.2, sigma_end=0.01)
    yield "iteration-limit", case(gray, max_iter=3, with_figures=True)
    yield "callback", run_with_callback
    yield "understated-noise", create_case(recover_with_understated_noise, with_figures=True)
    yield "prior", case(gray, prior=denoise_gaussian, with_figures=True)
    yield "prior-units", case(255 * gray, prior=denoise_gaussian, operator="uniform", effort="fast")
    yield "prior-nan", case(gray, prior=lambda image, sigma: image * np.nan)
    yield "denoiser", case(gray, solver=cs_image.Denoiser(denoise_gaussian, effort="high"))
    yield "function", case(gray, solver=solve_landweber, iterations=5, with_figures=True)
    yield "solver-class", case(gray, solver=Landweber)
    for operator in ("uniform", "multilevel"):
        yield f"d-amp-{operator}", case(gray, 0.3, "amp", prior=denoise_gaussian, operator=operator)
    yield "weighted-tv", case(gray, 0.3, "tv", weight=0.002, noise=0.01, with_figures=True)
    yield "weighted-tv-block", case(gray, 0.3, "tv", weight=0.02, operator="block", max_iter=60)
    yield "weighted-tv-x0", create_case(recover_from_x0, "tv", weight=0.01)


def recover_from_x0(solver, **options):
    measurements = cs_image.measure(load_gray(), 0.3)
    x0 = cs_image.recover(measurements, "tv", effort="fast").image
    return cs_image.recover(measurements, solver, x0=x0, **options)


def recover_with_understated_noise():
    measurements = cs_image.measure(load_gray(), 0.9, noise=0.4)
    return cs_image.recover(measurements, "tv", noise=0.001)


def run_with_callback():
    updates = []

    def record_update(update):
        names = "iteration remaining progress objective products"
        updates.append(get_attributes(update, names) | {"image": update.picture()})
        return update.iteration == 4

    result = cs_image.reconstruct(load_color(), callback=record_update)
    return {"updates": updates, "result": describe_result(result, with_figures=True)}


def list_refiner_cases() -> Cases:
    """`lowrank` at high effort, with and without the trained refiner."""
    gray = load_gray(80, 88)
    case = partial(create_reconstruction_case, effort="high")
    yield "default", case(gray, 0.25, with_figures=True)
    yield "low-ratio", case(gray, 0.1)
    yield "noise", case(gray, 0.3, noise=0.02)
    yield "noise-high-ratio", case(load_gray(), 0.95, noise=0.02, operator="pixels")
    yield "color", case(load_color(64, 64), 0.3)
    yield "stars", case(np.tile(create_synthetic_images()["stars"], (2, 2)), 0.25, max_iter=120)
    for operator in ("uniform", "hadamard", "fourier", "adaptive"):
        yield operator, case(load_gray(64, 64), 0.3, operator=operator)
    for operator in ("pixels", "block"):
        yield operator, case(load_gray(), 0.3, operator=operator)
    yield "sparsified", case(load_gray(32, 32), 0.15, "lowrank", keep=0.1, operator="uniform")


def list_multichannel_cases() -> Cases:
    """Color modes and spectral cubes."""
    color = load_color()
    case = create_reconstruction_case
    for solver in (*IMAGE_SOLVERS, "fista"):
        for mode in ("ycc", "rgb"):
            with_figures = solver == "mbcs"
            yield (
                f"{solver}-{mode}",
                case(color, 0.3, solver, color=mode, with_figures=with_figures),
            )
    yield "gray", case(color, 0.3, "tv", color="gray")
    yield "equal-channels", case(np.dstack([load_gray()] * 3), 0.3, "tv")
    yield "uint8-fast", case(to_uint8(color), 0.15, effort="fast")
    yield "sparsified", case(color, "auto", keep=0.05, with_figures=True)
    yield "unknown-noise", case(color, 0.4, "mbcs", noise=0.02, known_noise=False)
    yield "rgb-unknown-noise", case(color, 0.4, "tv", color="rgb", noise=0.02, known_noise=False)
    yield "rgb-prior", case(color, color="rgb", prior=denoise_gaussian, effort="fast")
    yield "rgb-d-amp", case(color, 0.3, "amp", color="rgb", prior=denoise_gaussian, max_iter=20)
    yield "rgb-weighted-tv", case(color, 0.3, "tv", color="rgb", weight=0.01)
    yield "pixels", case(color, 0.4, operator="pixels", effort="fast", with_figures=True)
    yield "cube-6", case(create_cube(6), 0.2, with_figures=True)
    yield "cube-30", case(create_cube(30), 0.1, "mbcs", noise=0.005, with_figures=True)
    yield "cube-chw", case(create_cube(5).transpose(2, 0, 1), 0.3, "tv", axes="chw")
    unrelated = np.dstack([color[:40, :48], load_gray(40, 48), 0.01 * color[:40, :48, 0]])
    yield "unrelated-bands", case(unrelated, 0.3, "mbcs", with_figures=True)
    for band_count in (4, 30):
        for noise in (0.01, None):
            cube = create_cube(band_count, 24, 24)
            A = np.random.default_rng(0).standard_normal((250, 24 * 24)) / 24
            y = add_noise(A @ cube.reshape(24 * 24, -1), 0.01)
            case = create_case(recover_external, A, y, (24, 24), noise=noise, with_figures=True)
            yield f"shared-operator-{band_count}-noise-{noise}", case


def add_noise(values, noise_std):
    return values + np.random.default_rng(1).normal(0, noise_std, values.shape)


# Sparse solvers


def create_sparse_problem(row_count=40, column_count=120, nonzero_count=8):
    """Return a Gaussian matrix A and y = Ax for a sparse x."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((row_count, column_count))
    x = np.zeros(column_count)
    x[rng.permutation(column_count)[:nonzero_count]] = rng.standard_normal(nonzero_count)
    return A, A @ x


def run_solve(A, y, solver, **options):
    result = cs_image.solve(A, y, solver, **options)
    outputs = get_attributes(result, "x status iterations")
    return outputs | {"history": describe_history(result.history)}


def list_vector_cases() -> Cases:
    """`solve` on dense, matrix-free, large and degenerate problems."""
    A, y = create_sparse_problem()
    noisy_y = add_noise(y, 0.05)
    x0 = np.linalg.lstsq(A, y)[0]
    A_large, y_large = create_sparse_problem(400, 1400, 20)
    A_correlated = np.cumsum(A, axis=1)
    A_tall, y_tall = create_sparse_problem(30, 20, 20)
    orthonormal_op = cs_image.operator("uniform", (4, 4), ratio=1)
    for solver in ("mbcs", *SPARSE_SOLVERS):
        case = create_case_factory(run_solve, solver=solver, max_iter=400)
        yield f"{solver}-exact", case(A, y)
        yield f"{solver}-noise", case(A, noisy_y, noise=0.05, debias=True)
        yield f"{solver}-x0", case(A, noisy_y, noise=0.05, x0=x0)
        yield f"{solver}-large", case(A_large, y_large, max_iter=60)
        matrix_free = aslinearoperator(A_large)
        yield f"{solver}-matrix-free", case(matrix_free, y_large, noise=0.1, max_iter=25)
        yield f"{solver}-correlated", case(A_correlated, A_correlated @ x0, max_iter=150)
        yield f"{solver}-tall", case(A_tall, y_tall)
        yield f"{solver}-complex", case(A + 1j * A[::-1], y + 1j * y[::-1], max_iter=40)
        yield f"{solver}-zero", case(A, 0 * y)
        yield f"{solver}-only-noise", case(A, y, noise=100)
        yield f"{solver}-invertible", case(orthonormal_op, np.arange(16, dtype=np.float32))
    solver_options = [
        *((solver, {"weight": 0.5, "continuation": False}) for solver in LASSO_SOLVERS),
        *((solver, {"sparsity": 6}) for solver in ("omp", "cosamp", "iht")),
        *((solver, {"p": 2, "weight": 0.01}) for solver in ("mbcs", "mbcs-paper", "irls")),
        *((solver, {"delta": 0.1}) for solver in ("mbcs", "irls", "reweighted-l1")),
        ("mbcs", {"delta_min": 0.01}),
        ("fista", {"weight": 0.5, "restarts": False}),
        ("fista", {"weight": 0}),
        ("nsgpbb", {"free_only": True}),
        ("admm", {"rho": 5}),
        ("amp", {"alpha": 2, "damping": False}),
        ("omp", {"growth": 0.5}),
    ]
    for solver, options in solver_options:
        name = "-".join([solver, *options])
        yield name, partial(run_solve, A, noisy_y, solver, max_iter=400, **options)
    yield "amp-undamped", partial(run_solve, A_correlated, y, "amp", damping=False)
    yield "sparse-matrix", partial(run_solve, scipy.sparse.csr_array(A), y, "fista")
    yield "function", partial(run_solve, A, y, solve_landweber, x0=x0)
    yield "solver-class", partial(run_solve, A, y, Landweber())


def list_sparse_cases() -> Cases:
    """The sparse solvers on the wavelet coefficients of images."""
    gray = load_gray(40, 45)
    masks = np.random.default_rng(0).integers(0, 2, (150, 16 * 20))
    mask_y = masks @ load_gray(16, 20).ravel()
    for solver in SPARSE_SOLVERS:
        case = partial(create_reconstruction_case, gray, 0.4, solver, max_iter=150)
        yield f"{solver}-default", case(with_figures=solver == "fista")
        yield f"{solver}-sparsified", case(keep=0.04, operator="uniform")
        yield f"{solver}-noise", case(noise=0.02, debias=True)
        yield f"{solver}-x0", create_case(recover_from_x0, solver, max_iter=40)
        options = {"solver": solver, "noise": 0, "max_iter": 60}
        yield f"{solver}-masks", create_case(recover_external, masks, mask_y, (16, 20), **options)
    yield "fista-weight", create_reconstruction_case(gray, 0.4, "fista", weight=0.01)
    yield "amp-block", create_reconstruction_case(gray, 0.4, "amp", operator="block")
    options = {"noise": 0.02, "known_noise": False}
    yield "fista-unknown-noise", create_reconstruction_case(gray, 0.4, "fista", **options)


# Operators


def list_operator_cases() -> Cases:
    """The built-in operators, the wavelet transform and the portable random numbers."""
    gray = load_gray(43, 50)
    case = create_reconstruction_case
    for operator in catalog.OPERATORS:
        yield f"{operator}-lowrank", case(gray, 0.3, operator=operator, with_figures=True)
        yield f"{operator}-mbcs", case(load_color(32, 32), 0.3, "mbcs", operator=operator, seed=2)
        yield f"{operator}-noise", case(gray, 0.1, "tv", operator=operator, noise=0.02)
        if operator != "adaptive":
            yield f"{operator}-products", partial(apply_operator, operator)
    for order in catalog.ORDERS:
        yield (
            f"hadamard-{order}",
            case(load_gray(32, 32), 0.3, "tv", operator="hadamard", order=order),
        )
    matrix = 7 * np.random.default_rng(0).standard_normal((20, 64))
    yield "block-matrix", case(gray, operator="block", matrix=matrix, with_figures=True)
    for ratio in (0.004, 0.04, 0.25):
        yield f"adaptive-measure-{ratio}", partial(measure_adaptive, load_gray(130, 140), ratio)
    yield "adaptive-measure-rgb", partial(measure_adaptive, load_color(), 0.3, color="rgb")
    yield "adaptive-measure-sparsified", partial(measure_adaptive, gray, 0.3, keep=0.05)
    yield "adaptive-camera", create_case(recover_adaptive_camera, gray, white=1.0, noise=0)
    yield "adaptive-camera-color", create_case(recover_adaptive_camera, load_color(32, 32))
    for name in ("haar", "db8", "sym4", "coif2"):
        yield f"wavelet-{name}", partial(apply_wavelet, name)
    yield "score", compute_scores


def apply_operator(name):
    outputs = {}
    for shape in ((37, 51), (32, 32)) if name == "gaussian" else ((37, 51), (300, 256)):
        op = cs_image.operator(name, shape, ratio=0.2, seed=5)
        for dtype in ("float32", "float64"):
            y = op.forward(np.random.default_rng(0).random(shape).astype(dtype))
            outputs[f"{shape}-{dtype}"] = {"forward": y, "adjoint": op.adjoint(y)}
    return outputs


def measure_adaptive(image, ratio, **options):
    measurements = cs_image.measure(image, ratio, operator="adaptive", **options)
    derived = {"density": measurements.density(), "back_projection": measurements.back_projection()}
    return describe_measurements(measurements) | derived


def recover_adaptive_camera(image, **options):
    def read(patterns):
        return [np.sum(pattern * image) for pattern in patterns]

    return cs_image.recover(cs_image.measure_adaptively(read, image.shape, 0.3, **options), "mbcs")


def apply_wavelet(name):
    wavelet = cs_image.Wavelet(name, (43, 50))
    coefficients = wavelet.forward(load_gray(43, 50))
    return {"forward": coefficients, "inverse": wavelet.inverse(coefficients)}


def compute_scores():
    scores = cs_image.score(to_uint8(load_color()), add_noise(load_color(), 0.05))
    return get_attributes(scores, "mse rsnr_db psnr_db ssim peak")


def recover_external(A, y, shape, solver="mbcs", max_iter=None, x0=None, **options):
    measurements = cs_image.Measurements.from_operator(A, y, shape, **options)
    return cs_image.recover(measurements, solver, max_iter=max_iter, x0=x0)


def create_fourier_operator(size):
    frequencies = np.fft.fftfreq(size)
    is_low = np.hypot(*np.meshgrid(frequencies, frequencies)) < 0.12
    mask = is_low | (np.random.default_rng(0).random((size, size)) < 0.3)

    def apply_forward(x):
        return np.fft.fft2(x.reshape(size, size), norm="ortho")[mask]

    def apply_adjoint(y):
        spectrum = np.zeros((size, size), complex)
        spectrum[mask] = y
        return np.fft.ifft2(spectrum, norm="ortho")

    return LinearOperator((mask.sum(), size**2), apply_forward, apply_adjoint, dtype=complex)


def list_external_cases() -> Cases:
    """User-supplied matrices and operators."""
    rng = np.random.default_rng(0)
    image = load_gray(32, 32)
    gaussian = rng.standard_normal((400, 1024))
    blur = scipy.linalg.toeplitz(np.exp(-(np.arange(32) ** 2) / 3))
    matrices = {
        "masks": rng.integers(0, 2, (400, 1024)),
        "gaussian": gaussian,
        "huge": 1e25 * gaussian,
        "tiny": 1e-25 * gaussian,
        "complex": gaussian[:200] + 1j * gaussian[200:],
        "zero-mean": gaussian - gaussian.mean(axis=1, keepdims=True),
        "sparse": scipy.sparse.random_array((400, 1024), density=0.05, rng=rng),
        "selection": np.eye(1024)[::3],
        "blur": np.kron(blur, blur)[::2],
        "matrix-free": aslinearoperator(gaussian * np.linspace(0.3, 2, 400)[:, None]),
        "fourier": create_fourier_operator(32),
    }
    for name, A in matrices.items():
        case = partial(create_case, recover_external, A, A @ image.ravel(), image.shape, noise=0)
        yield f"{name}-lowrank", case("lowrank", with_figures=name in ("masks", "blur", "huge"))
        yield f"{name}-fista", case("fista", max_iter=30)
    noisy_y = add_noise(matrices["masks"] @ image.ravel(), 0.2)
    case = partial(create_case, recover_external, matrices["masks"], noisy_y, image.shape)
    yield "unknown-noise", case(with_figures=True)
    yield "stated-noise", case("tv", noise=0.2, nonnegative=True)
    yield "x0", case(noise=0.2, x0=gaussian_filter(image, 1))
    yield "sparse-model", case(noise=0.2, sparse=True, wavelet="haar")
    yield "function", case(solve_landweber, noise=0.2)
    for name in ("fourier", "complex"):
        y = matrices[name] @ create_complex_image().ravel()
        options = {"dtype": np.complex64, "noise": 0, "with_figures": True}
        case = create_case(recover_external, matrices[name], y, (32, 32), **options)
        yield f"complex-image-{name}", case
    y = Binning().forward(image)
    yield "class", create_case(recover_external, Binning(), y, None, with_figures=True)
    block_imager = cs_image.Patterns(rng.standard_normal((64, 16, 16)), shape=(48, 48))
    y = block_imager.forward(load_gray(48, 48))
    yield "block-imager", create_case(recover_external, block_imager, y, None, "lowrank", noise=0)
    A = rng.standard_normal((300, 16 * 16 * 3))
    y = A @ load_color(16, 16).ravel()
    yield "joint-channels", create_case(recover_external, A, y, (16, 16, 3), with_figures=True)
    A = rng.standard_normal((300, 16 * 16))
    y = add_noise(A @ load_gray(16, 16).ravel(), 0.1)
    yield "overdetermined", create_case(recover_external, A, y, (16, 16))


# Instruments


def list_instrument_cases() -> Cases:
    """Inpainting and MRI."""
    gray, color = load_gray(), load_color()
    rows, columns = np.indices(gray.shape)
    scratches = (rows + 2 * columns) % 35 < 5
    case = partial(create_case, cs_image.recover_pixels)
    yield "pixels", case(gray, scratches, with_figures=True)
    yield "pixels-known", case(to_uint8(gray), known=~scratches, solver="tv")
    yield "pixels-nan", case(np.where(scratches, np.nan, 100 * gray), solver="mbcs")
    yield "pixels-color", case(color, scratches[:45, :52], effort="fast", with_figures=True)
    for noise in (0.03, "auto"):
        noisy = add_noise(gray, 0.03)
        yield f"pixels-noise-{noise}", case(noisy, scratches, noise=noise, effort="fast")
    channel_mask = np.random.default_rng(0).random(color.shape) < 0.4
    yield "pixels-per-channel", case(color, channel_mask, solver="mbcs", with_figures=True)
    yield "pixels-none-missing", case(gray, np.zeros(gray.shape, bool))

    kspace = simulate_kspace()
    lines = (np.arange(40) % 3 == 0) | (abs(np.arange(40) - 20) <= 6)
    points = np.random.default_rng(0).random((45, 40)) < 0.35
    points[17:28, 15:26] = True
    case = partial(create_case, cs_image.recover_kspace)
    fast_case = partial(case, effort="fast")
    yield "mri-single", case(1e-7 * kspace["single"] * points, with_figures=True)
    yield "mri-low-ratio", case(kspace["single"], abs(np.arange(40) - 20) <= 2, noise=0)
    yield "mri-real", fast_case(kspace["real"], points, with_figures=True)
    yield "mri-corner", fast_case(np.fft.ifftshift(kspace["single"] * points))
    yield "mri-noise", fast_case(add_noise(kspace["single"], 0.01), points, noise="auto")
    yield "mri-fista", case(kspace["single"], points, solver="fista", max_iter=30)
    yield "mri-coils", fast_case(kspace["coils"] * lines, with_figures=True)
    yield "mri-maps", fast_case(kspace["coils"], lines, create_coil_maps(4), noise=0)
    yield "mri-wrong-maps", fast_case(kspace["coils"], lines, create_coil_maps(4)[::-1])
    yield "mri-many-coils", case(add_noise(kspace["many"], 0.003), lines, solver="tv")
    yield "mri-coils-last", case(kspace["coils"].transpose(1, 2, 0), points, solver="mbcs")


def create_coil_maps(coil_count):
    rows, columns = np.mgrid[-1:1:45j, -1:1:40j]
    centers = 1.4 * np.exp(2j * np.pi * np.arange(coil_count) / coil_count)
    maps = 1 / (columns + 1j * rows - centers[:, None, None])
    return maps / np.linalg.norm(maps, axis=0)


def simulate_kspace():
    """Return fully sampled, centered k-space for several coil arrangements."""
    rows, columns = np.mgrid[-1:1:45j, -1:1:40j]
    magnitude = (0.2 + 0.8 * load_gray(45, 40)) * (np.hypot(columns / 0.8, rows / 0.85) < 1)
    image = magnitude * np.exp(1j * (2 * columns + rows**2))
    images = {
        "real": magnitude,
        "single": image,
        "coils": image * create_coil_maps(4),
        "many": image * create_coil_maps(14),
    }
    axes = (-2, -1)
    return {
        name: np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, axes), norm="ortho"), axes)
        for name, x in images.items()
    }


def simulate_readings(frames, image, noise_std=0.05):
    """Return the readings of a detector with a gain of 37 and a dark offset of 900."""
    frames = np.array(list(frames))
    light = frames.reshape(len(frames), -1) @ image.reshape(-1, *image.shape[2:]).astype(float)
    return 37 * add_noise(light, noise_std) + 900


def inject_fault(readings, fault):
    readings = readings.copy()
    indices = np.arange(len(readings))
    match fault:
        case "outliers":
            readings[[40, 131, 222, 250, 290]] = 0, 1.3 * readings[131], np.nan, -9.9e37, 3e6
        case "drift":
            readings = 900 + (readings - 900) * np.linspace(1, 1.05, len(readings))
        case "stray-light":
            readings += np.linspace(0, 0.6, len(readings)) * np.median(readings)
        case "dropped":
            readings = np.delete(readings, 151)
        case "duplicated":
            readings = np.insert(readings, 200, readings[200])
        case "clipped":
            readings = np.minimum(readings, np.sort(readings)[-5])
        case "stuck":
            readings[indices // 12 == 15] = readings[180]
        case "first-missing":
            readings[0] = np.nan
        case "truncated":
            readings = readings[: 2 * len(readings) // 3]
    return readings


def run_camera(readings, patterns, *arguments, with_figures=False, solver="mbcs", **options):
    result = cs_image.recover_readings(readings, patterns, *arguments, solver=solver, **options)
    outputs = describe_result(result, with_figures=with_figures)
    if with_figures:
        outputs["stretched"] = result.stretched()
        outputs["diagnostics"] = render_figure(result.diagnostics())
    return outputs


@cache
def simulate_camera(kind, order=None):
    """Return the readings and the patterns of a simulated 32 × 32 camera."""
    if kind == "masks":
        patterns = np.random.default_rng(0).integers(0, 2, (400, 32, 32))
        return simulate_readings(patterns, load_gray(32, 32), 0.02), patterns
    options = {
        "pairs": {},
        "singles": {"pairs": False},
        "fourier-3": {"basis": "fourier", "steps": 3},
        "fourier-4": {"basis": "fourier"},
    }
    patterns = cs_image.PatternSet.plan((32, 32), 0.4, order=order, **options[kind])
    return simulate_readings(patterns.frames(), load_gray(32, 32)), patterns


def run_faulty_camera(kind, fault, **options):
    readings, patterns = simulate_camera(kind)
    return run_camera(inject_fault(readings, fault), patterns, **options)


def run_live_camera(kind):
    readings, patterns = simulate_camera(kind, "progressive")
    live = cs_image.LiveRun(patterns)
    updates = [live.add(chunk) for chunk in np.split(readings, [10, 200, 330])]
    return [update and describe_result(update) for update in [*updates, live.finish()]]


def list_camera_cases() -> Cases:
    """Single-pixel cameras with each kind of pattern, without faults."""
    for kind in ("pairs", "singles", "fourier-3", "fourier-4", "masks"):
        yield kind, partial(run_camera, *simulate_camera(kind), solver=None, with_figures=True)
    for kind in ("pairs", "singles", "fourier-4"):
        yield f"live-{kind}", partial(run_live_camera, kind)
    case = create_case_factory(run_camera)
    readings, patterns = simulate_camera("pairs")
    yield "flip", case(readings, patterns, flip="both", noise=3.0, with_figures=True)
    yield "ratio", case(readings, patterns, ratio=0.2, seed=1)
    yield "fista", case(readings, patterns, solver="fista", noise="auto")
    yield "dark", case(*simulate_camera("singles"), dark=900)
    readings, masks = simulate_camera("masks")
    yield "column-major", case(readings, masks.reshape(400, -1), column_major=True, dark=900)
    hadamard = scipy.linalg.hadamard(1024)
    readings = simulate_readings((hadamard + 1) / 2, load_gray(32, 32))
    yield "natural-order", case(readings, "natural", (32, 32), ratio=0.3)
    yield "wrong-order", case(readings, "sequency", (32, 32))
    yield "indices", case(readings[::3], np.arange(0, 1024, 3), (32, 32))
    yield "differences", case(hadamard @ load_gray(32, 32).ravel(), "natural", (32, 32))
    images = {
        "odd-size": load_gray(30, 44),
        "large": load_gray(64, 64),
        "color": load_color(32, 32),
        "spectrometer": create_cube(30, 32, 32),
    }
    for name, image in images.items():
        patterns = cs_image.PatternSet.plan(image.shape[:2], 0.3)
        readings = simulate_readings(patterns.frames(), image)
        yield name, case(readings, patterns, with_figures=image.ndim == 3)


def list_fault_cases() -> Cases:
    """Single-pixel cameras with each kind of fault."""
    faults = "outliers drift stray-light dropped duplicated clipped stuck first-missing truncated"
    for kind in ("pairs", "singles", "fourier-3", "masks"):
        for fault in faults.split():
            with_figures = kind in ("pairs", "singles") and fault in ("outliers", "drift")
            options = {"solver": "tv", "with_figures": with_figures}
            yield f"{kind}-{fault}", partial(run_faulty_camera, kind, fault, **options)
    yield "no-repair", partial(run_faulty_camera, "pairs", "outliers", repair=False)


# Files, fits and experiments


def list_file_cases() -> Cases:
    """Measurement files, image files and distribution fits."""
    for path in sorted(FIXTURE_DIRECTORY.glob("*.npz")):
        yield f"fixture-{path.stem}", partial(recover_file, path)
    for operator in catalog.OPERATORS:
        yield f"save-{operator}", partial(save_measurements, load_color(24, 29), operator=operator)
    yield "save-noise", partial(save_measurements, 9 * load_gray() - 3, noise=0.1, bits=8)
    yield "save-unknown", partial(save_measurements, load_gray(), noise=0.02, known_noise=False)
    yield "save-sparsified", partial(save_measurements, to_uint8(load_gray()), keep=0.05)
    for suffix in ("png", "tif", "npy", "jpg", "webp", "bmp", "ppm"):
        yield f"image-{suffix}", partial(write_and_read_image, f"image.{suffix}")
    yield "fit-gray", partial(run_fit, load_gray(96, 96))
    yield "fit-color", partial(run_fit, to_uint8(load_color(72, 80)), wavelet="haar", levels=3)
    yield "fit-sparsified", partial(run_fit, load_gray(96, 96), keep=0.2)


def recover_file(path):
    measurements = cs_image.Measurements.load(path)
    measurements.save("copy.npz")
    return {
        "result": describe_result(cs_image.recover(measurements, "tv", effort="fast")),
        "back_projection": measurements.back_projection(),
        "copy": read_output_file(Path("copy.npz")),
    }


def save_measurements(image, **options):
    cs_image.measure(image, 0.3, **options).save("measurements.npz")
    path = Path("measurements.npz")
    return {"file": read_output_file(path), "loaded": recover_file(path)}


def write_and_read_image(name):
    cs_image.write_picture(name, load_color())
    return {"file": read_output_file(Path(name)), "pixels": cs_image.read_image(name)}


def run_fit(image, **options):
    from cs_image.reports.fit_figure import fit_figure

    result = cs_image.fit(image, **options)
    names = "summary explanation best advantage subband_wins subband_advantage best_of_all"
    parameters = [
        {family: fit.parameters for family, fit in channel.fits.items()}
        for channel in result.channels
    ]
    figure = render_figure(fit_figure(result))
    return get_attributes(result, names) | {"parameters": parameters, "figure": figure}


def run_compare(solvers, **options):
    images = {"gray": load_gray(32, 36), "color": load_color(24, 24)}
    result = cs_image.compare(images, solvers, **options)
    return {
        "headline": result.headline,
        "notes": result.notes,
        "rows": json.dumps(list(result.rows()), indent=0, default=str),
        "summary": [get_attributes(mean, "solver label ratio psnr_db") for mean in result.summary],
        "verdicts": [get_attributes(v, "margin_db spread_db outcome") for v in result.verdicts],
        "contact_sheet": result.contact_sheet(),
    }


def list_experiment_cases() -> Cases:
    """`compare`, and the published experiments with one trial each."""
    solvers = ["mbcs", ("tv", {"max_iter": 5}), solve_landweber, denoise_gaussian]
    yield "compare", partial(run_compare, solvers, ratios=0.3, seeds=[0, 1], effort="fast")
    operators = ["uniform", "block"]
    yield "compare-operators", partial(run_compare, ["tv"], ratios=0.3, operators=operators)
    case = create_case_factory(run_commands)
    sweep = "--solver mbcs,tv,fista:weight=0.01 --ratio 0.2,0.4 --noise 0,0.02 --seed 0,1"
    yield "compare-command", case(*[f"compare gray.png color.png {sweep} --effort fast"] * 2)
    yield "compare-json", case("compare gray.png broken.png --solver tv,mbcs --ratio 0.3 --json")
    yield "compare-matrix", case("compare gray.png --solver tv --operator block --matrix phi.mat")
    yield "reproduce-list", case("reproduce")
    for name in ("mbcs-exact", "mbcs-noisy", "mbcs-histogram", "ista-spikes"):
        yield f"reproduce-{name}", case(f"reproduce {name} --trials 1")


def list_published_cases() -> Cases:
    """The published experiments that take longest."""
    # ista-color alone takes over a minute.
    for name in ("mbcs-table", "mbcs-picture", "nsgpbb", "ista-color", "phase-transition"):
        yield name, partial(run_commands, f"reproduce {name} --trials 1")


def render_plot(create_plot):
    return np.asarray(Image.open(io.BytesIO(create_plot()._repr_png_())))


def list_teaching_cases() -> Cases:
    """The helpers and figures of the notebooks."""
    from cs_image import teaching

    gray = load_gray(32, 32)
    A, x, y = teaching.spikes(30, 4, 80, heights="gaussian", noise=0.01)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((16, 16)))[0]
    images = {"reference": gray, "a blurred copy with a long title": gaussian_filter(gray, 1)}
    attempts = {"attempt": (np.arange(0, 16, 3), np.eye(16)[3])}
    plots = {
        "gallery": lambda: teaching.gallery(images, gray, crop=np.s_[4:, :20], white=2),
        "coefficient-maps": lambda: teaching.coefficient_maps(gray, ["haar", "db2"]),
        "curves": lambda: teaching.curves({"a": y, "b": -y}, dashed=["b"], xlabel="index"),
        "stems": lambda: teaching.stems({"estimate": A.T @ y / 30}, x),
        "norm-balls": lambda: teaching.norm_balls(0.6),
        "coherence": lambda: teaching.coherence_plot({"random": basis, "identity": np.eye(16)}),
        "circle": lambda: teaching.circle_plot({"random": A[:, :12] / 5.5}),
        "sampling": lambda: teaching.sampling_plot(basis, np.eye(16)[2], attempts),
        "pursuit": lambda: teaching.pursuit_plot(A, y, teaching.iterates(A, y, "omp")[:2], x),
        "phase-diagram": lambda: teaching.phase_diagram("omp", 20, 1),
        "transition": lambda: teaching.transition_plot({"omp": teaching.transition("omp", 20, 2)}),
        "race": lambda: teaching.race_plot({"a": [(0.1, 1.0), (0.2, 0.01)]}),
        "fit": lambda: teaching.fit_plot(cs_image.fit(load_gray(96, 96))),
    }
    for name, create_plot in plots.items():
        yield name, partial(render_plot, create_plot)

    def compute_arrays():
        table = teaching.Table({"row": {"a": 1.234, "b": "text"}, 2: {"a": 3}}, "corner", ".2f")
        values = np.linspace(-3, 3, 31)
        return {
            "spikes": [A, x, y],
            "table": [repr(table), table._repr_html_()],
            "race": teaching.race(A, y, ["ista", "fista"], 1.0, max_iter=5, restarts=False),
            "shrinkage": [
                teaching.soft_threshold(values, 1),
                teaching.meridian_shrink(values, 1, 0.2),
            ],
            "gray_sample": teaching.gray_sample("coffee", 9),
            "approximate": teaching.approximate(gray, "haar", 0.1),
            "apart": teaching.reconstruct_apart(load_color(), 0.3, "tv", seed=1),
            "low_frequencies": teaching.low_frequencies(load_color()).back_projection(),
            "photodiode": teaching.photodiode(gray, cs_image.PatternSet.plan((32, 32)), 0.1),
            "mri": [teaching.phantom(24), teaching.random_lines(24, 8), teaching.coil_maps(24, 3)],
        }

    yield "arrays", compute_arrays


# Commands


def write_input_files():
    """Write the files that the command cases read, without using the package's own writers."""
    Image.fromarray(to_uint8(load_gray())).save("gray.png")
    Image.fromarray(to_uint8(load_color())).save("color.png")
    Image.fromarray(to_uint8(load_gray(32, 32))).save("reference.png")
    Image.fromarray(np.rint(4095 * load_gray()).astype(np.uint16)).save("deep.png")
    Image.fromarray(to_uint8(np.indices((48, 56)).sum(axis=0) % 20 < 3)).save("mask.png")
    Path("broken.png").write_text("not an image")
    np.save("cube.npy", create_cube(5))
    scipy.io.savemat("phi.mat", {"phi": np.random.default_rng(0).standard_normal((20, 64))})
    lines = (np.arange(40) % 3 == 0) | (abs(np.arange(40) - 20) <= 6)
    np.save("scan.npy", simulate_kspace()["coils"] * lines)
    readings = inject_fault(inject_fault(simulate_camera("pairs")[0], "drift"), "outliers")
    rows = np.column_stack([np.arange(readings.size), readings])
    np.savetxt("readings.csv", rows, "%.9g", ",", header="index,signal", comments="")
    readings, masks = simulate_camera("masks")
    np.savez("lab.npz", y=readings, A=masks.reshape(400, -1))
    Path("custom.py").write_text(
        "from scipy.ndimage import gaussian_filter\n"
        "def denoise(image, sigma, width=0.6):\n"
        "    return gaussian_filter(image, width)\n"
    )


def run_command(command):
    """Run ``python -m cs_image`` in this process, and return its exit status and console text."""
    stdout, stderr = io.StringIO(), io.StringIO()
    exit_code = 0
    with (
        patch.object(sys, "argv", ["csimage", *command.split()]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        warnings.catch_warnings(),
    ):
        # The timings, which are all 0, are plotted on a logarithmic axis.
        warnings.filterwarnings("ignore", ".*log-scaled")
        try:
            runpy.run_module("cs_image", run_name="__main__")
        except SystemExit as stop:
            exit_code = stop.code or 0
    messages = [line for line in stderr.getvalue().splitlines() if not line.startswith("Compiling")]
    return {
        "exit_code": exit_code,
        "stdout": stdout.getvalue(),
        # Error messages may be reworded, but each must stay on one line.
        "stderr": len(messages) if exit_code else "\n".join(messages),
    }


def run_commands(*commands):
    write_input_files()
    input_paths = list_files()
    console = [run_command(command) for command in commands]
    files = {str(path): read_output_file(path) for path in sorted(list_files() - input_paths)}
    return {"console": console, "files": files}


def list_cli_cases() -> Cases:
    """The commands' console text, JSON and output files."""
    measure = "measure color.png --ratio 0.3 --noise 2/255 -o m.npz"
    patterns = "patterns --size 32x32 --ratio 0.4 --format npy -o patterns"
    camera = "recover readings.csv --patterns patterns --solver mbcs"
    # Each sequence is run twice: as it is, and with --json on its last command.
    sequences = {
        "reconstruct": ["reconstruct gray.png --ratio 0.25 --solver mbcs"],
        "reconstruct-several": ["reconstruct color.png deep.png cube.npy --effort fast -o out"],
        "reconstruct-sparsified": ["reconstruct gray.png --wavelet haar --keep 0.05 --ratio auto"],
        "reconstruct-options": [
            "reconstruct gray.png --noise 5/255 --unknown-noise --bits 8 --solver fista "
            "--set tol=0.1 --debias --operator hadamard --order zig-zag -o result.tif"
        ],
        "reconstruct-animate": ["reconstruct gray.png --solver tv --animate --operator adaptive"],
        "reconstruct-custom": ["reconstruct gray.png --solver custom.py:denoise --set width=0.5"],
        "reconstruct-matrix": [
            "reconstruct gray.png --solver tv --operator block --matrix phi.mat"
        ],
        "measure": [measure],
        "recover": [measure, "recover m.npz --solver tv --reference color.png --error-map e.png"],
        "recover-auto-noise": [measure, "recover m.npz --solver tv --noise auto -o result.npy"],
        "patterns": ["patterns --size 4x6 --ratio 0.2 --order progressive --display 32x24 -o p"],
        "patterns-fourier": ["patterns --basis fourier --steps 3 --dither --size 6x4 -o p"],
        "camera": [patterns, f"{camera} --diagnostics --reference reference.png --error-map e.npy"],
        "camera-watch": [patterns, f"{camera} --watch -o result.png"],
        "camera-matrix": ["recover lab.npz --patterns lab.npz --solver tv --flip both --dark 900"],
        "missing": ["recover gray.png --missing mask.png --solver tv --error-map e.tif"],
        "kspace": ["recover scan.npy --kspace --solver tv"],
        "fit": ["fit gray.png --wavelet haar --levels 2 --format svg"],
    }
    for name, commands in sequences.items():
        yield name, partial(run_commands, *commands)
        yield f"{name}-json", partial(run_commands, *commands[:-1], f"{commands[-1]} --json")
    yield (
        "errors",
        partial(
            run_commands,
            "reconstruct broken.png gray.png --solver tv",
            "reconstruct gray.png --ratio 2",
            "reconstruct gray.png --solver unknown",
            "reconstruct gray.png -o color.png",
            "recover absent.npz",
        ),
    )


GROUPS = {
    "core": list_core_cases,
    "refiner": list_refiner_cases,
    "multichannel": list_multichannel_cases,
    "vectors": list_vector_cases,
    "sparse": list_sparse_cases,
    "operators": list_operator_cases,
    "external": list_external_cases,
    "instruments": list_instrument_cases,
    "camera": list_camera_cases,
    "faults": list_fault_cases,
    "files": list_file_cases,
    "experiments": list_experiment_cases,
    "published": list_published_cases,
    "teaching": list_teaching_cases,
    "cli": list_cli_cases,
}


# Recording and comparison


def flatten_outputs(value, key="") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the leaves of nested mappings and sequences as arrays, under slash-separated keys."""
    if isinstance(value, list | tuple):
        if all(isinstance(item, int | float) for item in value):
            value = np.array(value)
        else:
            value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from flatten_outputs(item, f"{key}/{name}")
    elif value is None or isinstance(value, str):
        # Reports of `compare` quote the error message of an unreadable file.
        yield key or "/", np.array(re.sub(r'(cannot read)[^"\n]*', r"\1", str(value)))
    else:
        yield key or "/", np.asarray(value)


def run_case(case) -> Outputs:
    """Run a case in an empty directory. An `InputError` is an output; other errors propagate."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        try:
            return dict(flatten_outputs(case()))
        except cs_image.InputError:
            return {"/error": np.array("InputError")}


def describe_difference(expected, actual) -> str | None:
    """Return how two arrays differ, or None if they are identical bit for bit."""
    if expected is None or actual is None:
        return "missing" if actual is None else "unexpected"
    if "U" in (expected.dtype.kind, actual.dtype.kind):
        lines = difflib.unified_diff(str(expected).split("\n"), str(actual).split("\n"), n=0)
        changes = [line[:200] for line in list(lines)[2:] if not line.startswith("@@")]
        return "\n        ".join(["text", *changes[:MAX_DIFF_LINES]]) if changes else None
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"{expected.dtype}{list(expected.shape)} -> {actual.dtype}{list(actual.shape)}"
    if expected.tobytes() == actual.tobytes():
        return None
    if expected.size == 1:
        return f"{expected.item()!r} -> {actual.item()!r}"
    errors = np.abs(actual.astype(complex) - expected)
    return (
        f"{np.count_nonzero(errors > 0)} of {errors.size} values differ, by up to "
        f"{np.nanmax(errors, initial=0):.3g} (largest value {np.nanmax(np.abs(expected)):.3g})"
    )


def compare_outputs(expected: Outputs, actual: Outputs) -> dict[str, str]:
    """Return a description of each output that differs, by key."""
    differences = {
        key: describe_difference(expected.get(key), actual.get(key)) for key in actual | expected
    }
    return {key: text for key, text in differences.items() if text}


def select_cases(selectors) -> Cases:
    for selector in selectors or GROUPS:
        group, _, pattern = selector.partition("/")
        for name, case in GROUPS[group]():
            if fnmatchcase(name, pattern or "*"):
                yield f"{group}/{name}", case


def record_snapshot(directory, selectors):
    for name, case in select_cases(selectors):
        start = time.process_time()
        outputs = run_case(case)
        path = directory / f"{name}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **outputs)
        status = outputs.get("/status", outputs.get("/error", ""))
        print(f"{name:50} {time.process_time() - start:6.2f} s  {status}", flush=True)
    return 0


def check_snapshot(directory, selectors):
    case_count = 0
    failure_count = 0
    matvec_changes = []
    for name, case in select_cases(selectors):
        case_count += 1
        try:
            differences = compare_outputs(dict(np.load(directory / f"{name}.npz")), run_case(case))
        except Exception:
            differences = {"exception": traceback.format_exc(limit=-3)}
        for key in [key for key in differences if key.endswith("/products")]:
            matvec_changes.append(f"{name} {key}: {differences.pop(key)}")
        if differences:
            failure_count += 1
            print(f"{name}: {len(differences)} outputs differ")
            for key, text in list(differences.items())[:MAX_LISTED_DIFFERENCES]:
                print(f"    {key}: {text}", flush=True)
    if matvec_changes:
        print("Changed counts of products:", *matvec_changes, sep="\n    ")
    print(f"{case_count} cases: {failure_count} differ, {len(matvec_changes)} changed in products")
    return int(bool(failure_count or matvec_changes or not case_count))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    arguments = parser.parse_args()
    for selector in arguments.groups:
        if selector.partition("/")[0] not in GROUPS:
            parser.error(f"GROUP must be one of {', '.join(GROUPS)}, got {selector!r}")
    print(f"Using {Path(cs_image.__file__).parent}")
    action = record_snapshot if arguments.action == "record" else check_snapshot
    sys.exit(action(arguments.directory.resolve(), arguments.groups))


if __name__ == "__main__":
    main()
