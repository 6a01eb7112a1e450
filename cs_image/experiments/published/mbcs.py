"""The one-dimensional experiments of Carrillo, Aysal and Barner (2010)."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator

from cs_image._util.arrays import Array
from cs_image.experiments.published import signals
from cs_image.experiments.published.report import Claim, Report, format_cells, tabulate_claims
from cs_image.experiments.published.trials import Trials
from cs_image.reports.style import create_figure
from cs_image.reports.table import TextTable
from cs_image.solvers.vectors import solve

_SIGNAL_LENGTH = 1000
_MEASUREMENT_COUNT = 200
_NOISE_STD = 0.1
_SIMILAR_RATE_POINTS = 15  # Success rates within this many percentage points count as similar.

_LABELS = {
    "mbcs": "MBCS (csimage)",
    "mbcs-paper": "MBCS as printed",
    "bp": "L1",
    "reweighted-l1": "reweighted L1",
    "irls": "Lp (IRLS)",
    "cosamp": "CoSaMP, given k",
}
_MBCS_VARIANTS = ("mbcs-paper", "mbcs")
_BASELINES = ("bp", "reweighted-l1", "irls", "cosamp")

_TABLE_1_DELTAS = (1e-3, 1e-2, 1e-1)
_TABLE_1_RSNR_DB = {"known δ": (9.91, 21.5, 30.69), "estimated δ": (8.16, 17.58, 24.98)}
_TABLE_1_LABELS = (*_TABLE_1_RSNR_DB, _LABELS["mbcs"], "oracle that knows each size")
_TABLE_1_MAX_ITER = 100


def reproduce_table_1(trials: Trials) -> Report:
    """Reproduce Table 1: the R-SNR of meridian signals with n = 1000, m = 200 and σ = 0.1."""
    rsnr_db = trials.run(_run_table_1_trial, _TABLE_1_DELTAS)
    standard_errors = rsnr_db.std(axis=1) / np.sqrt(trials.count)
    # The paper does not say how it averages, which matters with such heavy tails.
    paper_rsnr_db = rsnr_db[..., : len(_TABLE_1_RSNR_DB)]
    averages = {
        "mean of the dB": rsnr_db.mean(axis=1),
        "dB of the mean amplitude ratio": _average_linearly(paper_rsnr_db, db_per_decade=20),
        "dB of the mean power ratio": _average_linearly(paper_rsnr_db, db_per_decade=10),
    }
    rows = [
        (label, "published", *format_cells(values, ".2f"))
        for label, values in _TABLE_1_RSNR_DB.items()
    ]
    for average_name, means in averages.items():
        for label, values in zip(_TABLE_1_LABELS, means.T, strict=False):
            rows.append((label, average_name, *format_cells(values, ".1f")))
    table = TextTable(
        caption=f"R-SNR in dB, {trials};"
        f" standard errors of the mean dB up to {standard_errors.max():.1f}",
        header=("Method", "Average", *(f"δ = {delta:g}" for delta in _TABLE_1_DELTAS)),
        rows=rows,
        label_column_count=2,
    )
    return Report("MBCS on meridian signals", _plot_table_1(rsnr_db, standard_errors), [table])


def _run_table_1_trial(delta: float, rng: Generator) -> list[float]:
    """Return the R-SNR of each of `_TABLE_1_LABELS` on one meridian signal of scale `delta`."""
    x = signals.meridian_signal(rng, _SIGNAL_LENGTH, delta)
    A = signals.unit_columns(rng, _MEASUREMENT_COUNT, _SIGNAL_LENGTH)
    y = signals.observe(rng, A, x, _NOISE_STD).y
    # The oracle is the linear MMSE estimate for known magnitudes |x|.
    covariance = (A * x**2) @ A.T + _NOISE_STD**2 * np.eye(_MEASUREMENT_COUNT)
    estimates = [
        _solve_as_published(A, y, _NOISE_STD, max_iter=_TABLE_1_MAX_ITER, delta=delta),
        _solve_as_published(A, y, _NOISE_STD, max_iter=_TABLE_1_MAX_ITER),
        solve(A, y, "mbcs", max_iter=_TABLE_1_MAX_ITER, noise=_NOISE_STD).x,
        x**2 * (np.linalg.solve(covariance, y) @ A),
    ]
    return [signals.rsnr_db(x, estimate) for estimate in estimates]


def _average_linearly(decibels: Array, db_per_decade: int) -> Array:
    """Average over the trials on the linear scale, and convert back to dB."""
    return db_per_decade * np.log10((10 ** (decibels / db_per_decade)).mean(axis=1))


def _plot_table_1(rsnr_db: Array, standard_errors: Array) -> Figure:
    figure, axes = create_figure()
    for index, label in enumerate(_TABLE_1_LABELS):
        means = rsnr_db[..., index].mean(axis=1)
        bars = axes.errorbar(
            _TABLE_1_DELTAS, means, standard_errors[:, index], marker="o", label=label
        )
        if label in _TABLE_1_RSNR_DB:
            color = bars.lines[0].get_color()
            published = _TABLE_1_RSNR_DB[label]
            axes.plot(_TABLE_1_DELTAS, published, "s--", color=color, label=f"{label}, published")
    axes.set(xscale="log", xlabel="δ of the signal", ylabel="mean R-SNR (dB)")
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    figure.set_figwidth(7.5)
    return figure


def reproduce_exact_recovery(trials: Trials) -> Report:
    """Reproduce Figure 1, left: the rate of exact recovery from 200 noiseless measurements."""
    sparsities = (30, 40, 50, 60, 70, 80)
    percentages = 100 * trials.run(_run_exact_trial, sparsities).mean(axis=1)
    rates, equal_amplitude_rates = percentages[:, :-1], percentages[:, -1]
    rows = _format_solver_rows(rates, ".0f")
    rows.append(
        ("MBCS as printed, with all heights ±10", *format_cells(equal_amplitude_rates, ".0f"))
    )
    header = ("Method", *(f"k = {k}" for k in sparsities))
    tables = [
        TextTable(f"Exact recoveries in %, {trials}", header, rows),
        tabulate_claims(_check_exact_recovery_claims(rates)),
    ]
    figure = _plot_solver_curves(sparsities, rates, "nonzeros k", "exact recoveries (%)")
    return Report("Exact recovery, n = 1000, m = 200", figure, tables)


def _run_exact_trial(k: int, rng: Generator) -> list[bool]:
    """Return whether each solver recovers `k` nonzeros exactly, and then one control result.

    The control is not in the paper. It runs the published algorithm, which loses small nonzeros,
    on a signal with the same support and signs but equal amplitudes.
    """
    A, x, _ = instance = signals.sparse_instance(rng, _MEASUREMENT_COUNT, k)
    successes = [signals.is_exact(x, estimate) for estimate in _run_solvers(instance, 0.0)]
    control = 10 * np.sign(x)
    successes.append(signals.is_exact(control, _solve_as_published(A, A @ control, 0.0)))
    return successes


def _check_exact_recovery_claims(rates: Array) -> Iterator[Claim]:
    mean_rates = dict(zip(_LABELS, rates.mean(axis=0), strict=True))
    for variant in _MBCS_VARIANTS:
        for baseline in _BASELINES:
            rate, baseline_rate = mean_rates[variant], mean_rates[baseline]
            measured = f"{_LABELS[variant]}: {rate:.0f}% against {baseline_rate:.0f}%"
            if baseline == "reweighted-l1":
                is_similar = abs(rate - baseline_rate) <= _SIMILAR_RATE_POINTS
                yield Claim(f"MBCS is like {_LABELS[baseline]}", measured, is_similar)
            else:
                yield Claim(f"MBCS beats {_LABELS[baseline]}", measured, rate > baseline_rate)


def reproduce_noisy_recovery(trials: Trials) -> Report:
    """Reproduce Figure 1, middle: the R-SNR of ten nonzeros from m measurements with σ = 0.1."""
    measurement_counts = (20, 40, 60, 80, 100, 120)
    rsnr_db = trials.run(_run_noisy_trial, measurement_counts).mean(axis=1)
    header = ("Method", *(f"m = {m}" for m in measurement_counts))
    tables = [
        TextTable(f"Mean R-SNR in dB, {trials}", header, _format_solver_rows(rsnr_db, ".1f")),
        tabulate_claims(_check_noisy_recovery_claims(rsnr_db[measurement_counts.index(60) :])),
    ]
    figure = _plot_solver_curves(measurement_counts, rsnr_db, "measurements m", "mean R-SNR (dB)")
    return Report("Noisy recovery, n = 1000, k = 10", figure, tables)


def _run_noisy_trial(m: int, rng: Generator) -> list[float]:
    instance = signals.sparse_instance(rng, m, k=10, noise=_NOISE_STD)
    estimates = _run_solvers(instance, _NOISE_STD)
    return [signals.rsnr_db(instance.x, estimate) for estimate in estimates]


def _check_noisy_recovery_claims(rsnr_db: Array) -> Iterator[Claim]:
    """Check the claims against `rsnr_db`, whose rows start at m = 60."""
    curves = dict(zip(_LABELS, rsnr_db.T, strict=True))
    best_baseline = max(_BASELINES, key=lambda name: curves[name].mean())
    baseline_db = curves[best_baseline].mean()
    for variant in _MBCS_VARIANTS:
        label = _LABELS[variant]
        first_db, mean_db = curves[variant][0], curves[variant].mean()
        yield Claim("Good (R-SNR 20 dB) at m = 60", f"{label}: {first_db:.1f} dB", first_db >= 20)
        yield Claim(
            "Best R-SNR of all (m ≥ 60)",
            f"{label}: {mean_db:.1f} dB against {baseline_db:.1f} for {_LABELS[best_baseline]}",
            mean_db > baseline_db,
        )


def _run_solvers(instance: signals.Instance, noise_std: float) -> list[Array]:
    """Return the estimate of each solver, in the order of `_LABELS`."""
    A, x, y = instance
    return [
        solve(A, y, "mbcs", noise=noise_std, max_iter=300).x,
        _solve_as_published(A, y, noise_std),
        solve(A, y, "bp", noise=noise_std).x,
        solve(A, y, "reweighted-l1", noise=noise_std).x,
        solve(A, y, "irls", noise=noise_std).x,
        solve(A, y, "cosamp", noise=noise_std, sparsity=int(np.count_nonzero(x))).x,
    ]


def _solve_as_published(
    A: Array, y: Array, noise_std: float, *, max_iter: int | None = None, delta: float | None = None
) -> Array:
    """Run `mbcs-paper` with the paper's constants. Without `delta`, the scale is estimated."""
    weight = 2 * noise_std**2 if noise_std else 1e-8  # The paper gives no λ for σ = 0.
    result = solve(
        A,
        y,
        "mbcs-paper",
        noise=noise_std,
        max_iter=max_iter,
        weight=weight,
        delta=delta,
        delta_min=1e-8,
    )
    return result.x


def _format_solver_rows(values: Array, format_spec: str) -> list[tuple[str, ...]]:
    """Format `values`, indexed by case and solver, as one table row for each solver."""
    return [
        (label, *format_cells(row, format_spec))
        for label, row in zip(_LABELS.values(), values.T, strict=True)
    ]


def _plot_solver_curves(cases: Sequence[int], values: Array, xlabel: str, ylabel: str) -> Figure:
    figure, axes = create_figure(size=(7.5, 4))
    for index, (label, marker) in enumerate(zip(_LABELS.values(), "osv^Dx", strict=True)):
        # Later curves are drawn lower and larger, so that coinciding markers stay visible.
        axes.plot(
            cases,
            values[:, index],
            marker=marker,
            label=label,
            zorder=9 - index,
            markersize=5 + index / 2,
        )
    axes.set(xlabel=xlabel, ylabel=ylabel, xticks=cases)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure
