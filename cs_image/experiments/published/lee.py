"""The two demonstrations in Sangkyun Lee's lecture notebook on proximal gradient descent."""

import math

import numpy as np
from numpy.random import Generator
from skimage.transform import resize

from cs_image._util.arrays import Array
from cs_image.experiments.published import signals
from cs_image.experiments.published.plots import draw_spikes, plot_image_grid
from cs_image.experiments.published.report import Report, format_cells
from cs_image.experiments.published.trials import Trials
from cs_image.imaging.samples import sample
from cs_image.operators.matrix import Matrix, lipschitz
from cs_image.reports.style import create_figure
from cs_image.reports.table import TextTable
from cs_image.reports.text import TEXT_COLOR
from cs_image.solvers.base import Problem, Result, run
from cs_image.solvers.sparse.numerics import find_largest_indices
from cs_image.solvers.sparse.proximal import Ista
from cs_image.transforms.wavelets import Wavelet, sparsify_coefficients

_OPTIMALITY_TOLERANCE = 1e-3  # The notebook's absolute bound on the optimality conditions.
_CHECK_INTERVAL = 50  # The notebook tests for convergence once in this many iterations.

_PUBLISHED_SPIKE_RESULTS = {
    "iterations": "750",
    "objective": "259.3",
    "L": "1812",
    "MSE": "7.24e-05",
    "nonzeros": "10",
    "true spikes among the ten largest": "10",
}


def reproduce_spike_recovery(trials: Trials) -> Report:
    """Recover k = 10 spikes of ±√(ln n) among n = 1000 from m = 138 N(0, 1) measurements."""
    n, m, k = 1000, 138, 10
    weight = 10
    figure, (signal_axes, estimate_axes) = create_figure(
        2, 1, size=(7, 3.6), sharex=True, sharey=True
    )

    def run_trial(_case: None, rng: Generator) -> list[float]:
        x = signals.spike_signal(rng, n, k, height=math.sqrt(math.log(n)))
        A, _, y = signals.observe(rng, rng.standard_normal((m, n)), x, noise=0.1)
        op = Matrix(A)
        (result,) = _run_ista(op, y[None], weight)
        if not signal_axes.has_data():
            draw_spikes(signal_axes, x, "true signal", TEXT_COLOR)
            draw_spikes(estimate_axes, result.x, f"recovered in {result.iterations} iterations")
        # In the order of _PUBLISHED_SPIKE_RESULTS.
        return [
            _round_up_iterations(result),
            np.sum((A @ result.x - y) ** 2) / 2 + weight * np.abs(result.x).sum(),
            lipschitz(op),
            np.mean((result.x - x) ** 2),
            int(np.count_nonzero(result.x)),
            int(np.count_nonzero(x[find_largest_indices(result.x, k)])),
        ]

    (results,) = trials.run(run_trial, [None])
    rows = []
    for (name, published), values in zip(_PUBLISHED_SPIKE_RESULTS.items(), results.T, strict=True):
        statistics = np.median(values), values.min(), values.max()
        rows.append((name, published, *format_cells(statistics, ".4g")))
    header = ("Quantity", "Published", "Median", "Least", "Most")
    return Report("Ten spikes by proximal gradient", figure, [TextTable(str(trials), header, rows)])


def reproduce_color_recovery(trials: Trials, size: int = 100) -> Report:
    """Recover a color image of `size` × `size` pixels that is sparse in the Haar basis.

    Coefficients of magnitude up to 1 are dropped. With k nonzeros among the n coefficients of the
    green channel, there are m = 2k·ln(n/k) Gaussian measurements, and λ = n/10. A sample image
    replaces the notebook's.
    """
    image = resize(sample("chelsea")[:, 60:360], (size, size)).astype(np.float64)
    wavelet = Wavelet("haar", (size, size), levels=2)
    channels = image.transpose(2, 0, 1)
    coefficients = np.array(
        [
            sparsify_coefficients(wavelet.forward(channel), threshold=1).ravel()
            for channel in channels
        ]
    )
    nonzero_counts = np.count_nonzero(coefficients, axis=1)
    n, k = size**2, nonzero_counts[1]
    m = round(2 * k * math.log(n / k))

    def synthesize_image(vectors: Array) -> Array:
        return np.dstack([wavelet.inverse(vector.reshape(size, size)) for vector in vectors])

    images = {"picture": image, "sparsified": synthesize_image(coefficients)}

    def run_trial(_case: None, rng: Generator) -> list[list[float]]:
        op = Matrix(rng.standard_normal((m, n)))
        results = _run_ista(op, coefficients @ op.entries.T, weight=n / 10)
        estimates = np.array([result.x for result in results])
        images.setdefault(f"from {m} measurements", synthesize_image(estimates))
        return [
            [
                _round_up_iterations(result),
                np.mean(result.x != 0),
                np.mean((result.x - x) ** 2),
                lipschitz(op),
            ]
            for result, x in zip(results, coefficients, strict=True)
        ]

    (results,) = trials.run(run_trial, [None])
    iterations, nonzero_fractions, mse, lipschitz_constants = results.mean(axis=0).T
    rows = [
        ("nonzero share, sparsified", "0.063, 0.063, 0.053", _format_rgb(nonzero_counts / n)),
        ("measurements", "3466", str(m)),
        ("L (the notebook's is an estimate)", "20170", f"{lipschitz_constants[0]:.0f}"),
        ("iterations", "550, 600, 400", _format_rgb(iterations, ".0f")),
        ("nonzero share, recovered", "0.098, 0.097, 0.071", _format_rgb(nonzero_fractions)),
        ("MSE (the notebook's, of a transposed picture)", "0.098, 0.041, 0.350", _format_rgb(mse)),
    ]
    table = TextTable(f"Red, green, blue; {trials}", ("Quantity", "Published", "Measured"), rows)
    return Report("A colour picture, sparse in Haar", plot_image_grid(images), [table])


def _run_ista(op: Matrix, measurements: Array, weight: float) -> list[Result]:
    """Solve for each row of `measurements` as the notebook does: plain ISTA from x0 = 0."""
    solver = Ista(
        weight=weight, continuation=False, working_sets=False, tol=_OPTIMALITY_TOLERANCE / weight
    )
    return run(solver, [Problem(op, y) for y in measurements])


def _round_up_iterations(result: Result) -> int:
    return _CHECK_INTERVAL * math.ceil(result.iterations / _CHECK_INTERVAL)


def _format_rgb(values: Array, format_spec: str = ".3f") -> str:
    return ", ".join(format_cells(values, format_spec))
