"""The vector solvers and total variation, compared with other packages and with theory.

    python benchmarks/sparse.py [--only race|amp|denoisers|tv|mbcs] [--trials 100]

The timed tables measure how long each method takes to come within a relative gap of the best
objective. Each method gets the cheapest stopping setting that reaches the gap, found beforehand,
so none pays for its stopping rule, and its time is the best of several runs. PyLops also gets the
Lipschitz constant, spgl1 gets the solution's L1 norm, and PyProximal and spgl1 get the best of a
few hyperparameters. csimage gets none of these.
"""

import argparse
import io
import timeit
from contextlib import redirect_stdout
from functools import partial
from itertools import count

import numpy as np
import pylops
import pyproximal
import spgl1
from common import as_spgl1_operator
from pyproximal.optimization.primaldual import PrimalDual
from skimage.restoration import denoise_nl_means, denoise_tv_chambolle

import cs_image
from cs_image.experiments.published.nsgpbb import compute_paper_weight
from cs_image.experiments.published.signals import (
    is_exact,
    rsnr_db,
    sparse_instance,
    spike_instance,
)
from cs_image.experiments.published.trials import Trials
from cs_image.operators.dense import Matrix
from cs_image.reports.table import TextTable
from cs_image.solvers.base import Problem, run
from cs_image.solvers.sparse.amp import compute_minimax_threshold
from cs_image.solvers.sparse.numerics import soft_threshold
from cs_image.solvers.sparse.reweighted import Mbcs, MbcsPaper

LASSO_GAP = 1e-6
TV_GAP = 1e-4
LASSO_SOLVERS = ("fista", "spg", "nsgpbb", "admm")
TOLERANCES = 0.2 / 2.0 ** np.arange(20)
# The values to try for PyProximal's primal step size times the weight.
STEP_SCALES = (0.001, 0.003, 0.01)
# PyProximal's objective is evaluated once in this many iterations.
TRACE_INTERVAL = 10
# An upper bound on the squared norm of the 2-D forward-difference gradient.
GRADIENT_SQUARED_NORM = 8


def time_to_target(method, settings, reaches_target, repeat_count=9):
    """Return the best seconds of ``method(setting)``, for the first setting that suffices."""
    setting = next(setting for setting in settings if reaches_target(method(setting)))
    return min(timeit.repeat(partial(method, setting), number=1, repeat=repeat_count))


def time_lasso_solvers(_, rng):
    """Return the seconds of LASSO_SOLVERS, PyLops and spgl1 on one random problem."""
    instance = spike_instance(rng)
    A, _, y = instance
    weight = compute_paper_weight(instance)

    def compute_objective(x):
        return np.sum((A @ x - y) ** 2) / 2 + weight * np.abs(x).sum()

    def run_csimage(solver, tol):
        return cs_image.solve(A, y, solver, weight=weight, tol=tol).x

    solution = run_csimage("spg", tol=1e-9)
    target_objective = (1 + LASSO_GAP) * compute_objective(solution)

    def run_pylops(iteration_count):
        x, *_ = pylops.optimization.sparsity.fista(
            pylops.MatrixMult(A), y, niter=iteration_count, eps=2 * weight, alpha=1.0, tol=0
        )
        return x

    def run_spgl1(history_length, iteration_count):
        x, *_ = spgl1.spg_lasso(
            as_spgl1_operator(A),
            y,
            np.abs(solution).sum(),
            iter_lim=iteration_count,
            opt_tol=0,
            n_prev_vals=history_length,
        )
        return x

    def reaches_target(x):
        return compute_objective(x) <= target_objective

    csimage_seconds = [
        time_to_target(partial(run_csimage, solver), TOLERANCES, reaches_target)
        for solver in LASSO_SOLVERS
    ]
    pylops_seconds = time_to_target(run_pylops, range(40, 1000, 2), reaches_target)
    spgl1_seconds = min(
        time_to_target(partial(run_spgl1, history_length), range(10, 1000), reaches_target)
        for history_length in (3, 10)
    )
    return [*csimage_seconds, pylops_seconds, spgl1_seconds]


def build_lasso_table():
    with redirect_stdout(io.StringIO()):  # spgl1 prints a warning at its iteration limit.
        mean_seconds = Trials(3).run(time_lasso_solvers, [None])[0].mean(axis=0)
    names = (*(f"csimage {solver}" for solver in LASSO_SOLVERS), "PyLops fista", "spgl1")
    baseline_seconds = mean_seconds[len(LASSO_SOLVERS) :].min()
    rows = [
        (name, f"{1000 * seconds:.1f}", f"{baseline_seconds / seconds:.2f}")
        for name, seconds in zip(names, mean_seconds, strict=True)
    ]
    caption = f"Time to within {LASSO_GAP:g} of the best objective; n = 4096, m = 1024, 3 problems"
    return TextTable(caption, ("Solver", "ms", "Speed over the faster peer"), rows)


def measure_amp_mse(x, measurement_count, noise_std, iteration_count, rng):
    """Return the MSE after each iteration of AMP, averaged over 20 Gaussian matrices."""
    traces = []
    for _ in range(20):
        A = rng.standard_normal((measurement_count, x.size)) / measurement_count**0.5
        y = A @ x + noise_std * rng.standard_normal(measurement_count)
        steps = []
        cs_image.solve(A, y, "amp", max_iter=iteration_count, callback=steps.append)
        traces.append([np.mean((step.x - x) ** 2) for step in steps])
    return np.mean(traces, axis=0)


def predict_amp_mse(x, measurement_count, noise_std, iteration_count, rng):
    """Return the MSE after each iteration by state evolution, which needs no matrix.

    Each iteration thresholds the signal in white noise, whose variance follows from the last MSE.
    """
    alpha = compute_minimax_threshold(measurement_count / x.size)
    samples = np.tile(x, 200)
    mse = np.mean(x**2)
    trace = []
    for _ in range(iteration_count):
        sigma = np.sqrt(noise_std**2 + mse * x.size / measurement_count)
        noisy = samples + sigma * rng.standard_normal(samples.size)
        mse = np.mean((soft_threshold(noisy, alpha * sigma) - samples) ** 2)
        trace.append(mse)
    return trace


def build_state_evolution_table():
    n, m, k = 8000, 2000, 300
    reported_iterations = (1, 2, 5, 10, 20)
    rng = np.random.default_rng(0)
    x = np.zeros(n)
    x[:k] = 1
    signal_power = np.mean(x**2)
    rows = []
    for noise_std in (0, 0.05):
        for name, compute_trace in (("`amp`", measure_amp_mse), ("predicted", predict_amp_mse)):
            trace = compute_trace(x, m, noise_std, max(reported_iterations), rng)
            mses = np.array([trace[iteration - 1] for iteration in reported_iterations])
            rsnrs = 10 * np.log10(signal_power / mses)
            rows.append((f"{name}, noise {noise_std}", *(f"{rsnr:.1f}" for rsnr in rsnrs)))
    caption = f"R-SNR in dB; n = {n}, m = {m}, k = {k}, mean squared error of 20 matrices"
    return TextTable(caption, ("After iteration", *map(str, reported_iterations)), rows)


def load_camera():
    return cs_image.sample("camera").reshape(256, 2, 256, 2).mean(axis=(1, 3))


DENOISERS = {
    "none (soft threshold)": None,
    "`denoise_tv_chambolle`": lambda image, sigma: denoise_tv_chambolle(image, weight=sigma),
    "`denoise_nl_means`": lambda image, sigma: denoise_nl_means(
        image, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma
    ),
}


def build_denoising_amp_table():
    image = load_camera()
    operators = ("uniform", "block", "multilevel")
    rows = []
    for name, denoiser in DENOISERS.items():
        cells = []
        for operator in operators:
            result = cs_image.reconstruct(image, solver="amp", operator=operator, prior=denoiser)
            cells.append(f"{result.psnr_db:.2f} ({result.iterations}, {result.status})")
        rows.append((name, *cells))
    caption = "PSNR in dB (iterations, status) of amp; camera at 256², ratio 0.25"
    return TextTable(caption, ("Prior", *operators), rows)


class DataFidelity(pyproximal.ProxOperator):
    """‖A x − y‖² / 2, with the closed-form proximal operator that orthonormal rows allow."""

    def __init__(self, op, y):
        super().__init__()
        self.op = op
        self.y = y

    def __call__(self, x):
        return np.sum((self.op.linear() @ x - self.y) ** 2) / 2

    def prox(self, x, tau):
        residual = self.y - self.op.forward(x.reshape(self.op.shape))
        return x + tau / (1 + tau) * self.op.adjoint(residual).ravel()


def compare_tv_solvers(weight):
    """Return a table row with the objectives and the times of csimage and PyProximal."""
    image = load_camera() - 0.5  # The reconstruction of a signed image is not clipped.
    measurements = cs_image.measure(image, noise=0.01)
    (op,) = measurements.operators
    y = measurements.values.astype(float)
    data_fidelity = DataFidelity(op, y)
    gradient = pylops.Gradient(image.shape, kind="forward")
    penalty = pyproximal.L21(2, weight)

    def compute_objective(x):
        return data_fidelity(x.ravel()) + penalty((gradient @ x.ravel()).ravel())

    def run_csimage(tol):
        return cs_image.recover(measurements, "tv", weight=weight, tol=tol).image.astype(float)

    def run_pyproximal(step_scale, iteration_count, callback=None):
        tau = step_scale / weight
        mu = 0.99 / (GRADIENT_SQUARED_NORM * tau)
        x0 = op.adjoint(y).ravel()
        return PrimalDual(
            data_fidelity, penalty, gradient, x0, tau, mu, niter=iteration_count, callback=callback
        )

    def trace_pyproximal(step_scale):
        trace = {}
        iterations = count(1)

        def record_objective(x):
            iteration = next(iterations)
            if iteration % TRACE_INTERVAL == 0:
                trace[iteration] = compute_objective(x)

        run_pyproximal(step_scale, 1000, record_objective)
        return trace

    traces = {step_scale: trace_pyproximal(step_scale) for step_scale in STEP_SCALES}
    objectives = (
        compute_objective(run_csimage(tol=None)),
        compute_objective(run_csimage(tol=1e-5)),
        min(min(trace.values()) for trace in traces.values()),
    )
    target_objective = (1 + TV_GAP) * min(objectives)
    min_iteration_count, best_step_scale = min(
        (iteration, step_scale)
        for step_scale, trace in traces.items()
        for iteration, objective in trace.items()
        if objective <= target_objective
    )

    def reaches_target(x):
        return compute_objective(x) <= target_objective

    seconds = time_to_target(run_csimage, TOLERANCES, reaches_target, repeat_count=3)
    baseline_seconds = time_to_target(
        partial(run_pyproximal, best_step_scale),
        [min_iteration_count],
        reaches_target,
        repeat_count=3,
    )
    return (
        str(weight),
        *(f"{objective:.5f}" for objective in objectives),
        f"{1000 * seconds:.0f}",
        f"{1000 * baseline_seconds:.0f}",
    )


def build_tv_table():
    header = "Weight", "Objective, `tv`", "with `tol=1e-5`", "PyProximal", "ms, `tv`", "PyProximal"
    caption = f"Camera at 256², ratio 0.25, noise 0.01; time to within {TV_GAP:g} of the best"
    return TextTable(caption, header, [compare_tv_solvers(weight) for weight in (0.002, 0.02)])


class MbcsWithPaperWeight(Mbcs):
    compute_weight = MbcsPaper.compute_weight


class MbcsWithPaperWeightAndMagnitudes(MbcsWithPaperWeight):
    compute_magnitudes = MbcsPaper.compute_magnitudes


MBCS_VARIANTS = {
    "as printed (`mbcs-paper`)": MbcsPaper,
    "+ sinking floor": MbcsWithPaperWeightAndMagnitudes,
    "+ smoothed sizes": MbcsWithPaperWeight,
    "+ λ above the noise (`mbcs`)": Mbcs,
}
# The measurement count, the nonzero count and the noise level.
MBCS_CASES = {
    "Exact, k = 50 (%)": (200, 50, 0.0),
    "k = 60": (200, 60, 0.0),
    "k = 70": (200, 70, 0.0),
    "R-SNR in noise, m = 60 (dB)": (60, 10, 0.1),
    "m = 120": (120, 10, 0.1),
}


def score_mbcs_variants(case, rng):
    """Return each variant's R-SNR or, without noise, 100 for exact recovery and 0 otherwise."""
    measurement_count, nonzero_count, noise_std = case
    A, x, y = sparse_instance(rng, measurement_count, nonzero_count, noise=noise_std)
    scores = []
    for solver_class in MBCS_VARIANTS.values():
        (result,) = run(solver_class(max_iter=300), [Problem(Matrix(A), y, noise_std)])
        scores.append(rsnr_db(x, result.x) if noise_std else 100 * is_exact(x, result.x))
    return scores


def build_mbcs_ablation_table(trials):
    scores = trials.run(score_mbcs_variants, list(MBCS_CASES.values()))
    means_by_variant = scores.mean(axis=1).T
    rows = [
        (name, *(f"{mean:.1f}" for mean in means))
        for name, means in zip(MBCS_VARIANTS, means_by_variant, strict=True)
    ]
    return TextTable(f"n = 1000; m = 200 or k = 10; {trials}", ("MBCS", *MBCS_CASES), rows)


def main():
    builders = {
        "race": build_lasso_table,
        "amp": build_state_evolution_table,
        "denoisers": build_denoising_amp_table,
        "tv": build_tv_table,
        "mbcs": lambda: build_mbcs_ablation_table(Trials(arguments.trials)),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=builders)
    parser.add_argument("--trials", type=int, default=100, help="for the table mbcs")
    arguments = parser.parse_args()
    names = [arguments.only] if arguments.only else builders
    for name in names:
        print(builders[name]().to_markdown(), end="\n\n")


if __name__ == "__main__":
    main()
