"""The image experiments of Carrillo, Aysal and Barner (2010), on a sample of the same size."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator
from skimage.transform import downscale_local_mean

from cs_image._util.arrays import Array
from cs_image.experiments.published.plots import plot_image_grid
from cs_image.experiments.published.report import Claim, Report, format_cells, tabulate_claims
from cs_image.experiments.published.shrinkage import (
    ShrinkageAblation,
    shrink_meridian,
    shrink_soft,
    shrink_soft_locally,
)
from cs_image.experiments.published.trials import Trials
from cs_image.fitting.distributions import FAMILIES, FamilyFit, fit_family
from cs_image.fitting.histogram import Histogram
from cs_image.imaging.samples import sample
from cs_image.pipeline.reconstruct import reconstruct
from cs_image.reports.style import GRID_COLOR, create_figure
from cs_image.reports.table import TextTable
from cs_image.reports.text import MUTED_COLOR
from cs_image.solvers.config import SolverLike
from cs_image.transforms.wavelets import Wavelet

_IMAGE_DESCRIPTION = "the sample camera, averaged over 2 x 2 blocks to 256 x 256"
_TAIL_THRESHOLDS = np.array([5, 10, 20, 50, 100, 200, 400])
_MAX_PLOTTED_MAGNITUDE = 70  # The range of the paper's histogram.

_PUBLISHED_SOLVERS = {"L1": "bp", "MBCS as printed": "mbcs-paper"}
_PUBLISHED_RSNR_DB = {"L1": 15.2, "MBCS as printed": 19.3}
_PUBLISHED_GAIN_DB = 4.1

_SHRINKAGE_NAMES = ("Soft threshold", "Meridian")
# For each set of enabled components, one solver for each of _SHRINKAGE_NAMES.
_ABLATIONS: dict[str, tuple[SolverLike, SolverLike]] = {
    "no shifts, no neighbours": (
        ShrinkageAblation(shrink=shrink_soft, use_cycle_spinning=False),
        ShrinkageAblation(shrink=shrink_meridian, use_cycle_spinning=False),
    ),
    "shifts": (ShrinkageAblation(shrink=shrink_soft), ShrinkageAblation(shrink=shrink_meridian)),
    "shifts and neighbours": (ShrinkageAblation(shrink=shrink_soft_locally), "mbcs"),
}


def load_test_image() -> Array:
    """Return the sample "camera", downscaled to 256 × 256 by averaging 2 × 2 blocks."""
    return downscale_local_mean(sample("camera"), 2)


def reproduce_histogram(trials: Trials) -> Report:
    """Reproduce Figure 1, right: meridian and Laplacian fits to db8 detail coefficients.

    Pixel values are in [0, 255]. The experiment is deterministic, so `trials` is unused.
    """
    image = 255 * load_test_image()
    wavelet = Wavelet("db8", image.shape, levels=4)
    coefficients = wavelet.forward(image)
    details = np.concatenate([coefficients[region].ravel() for region in wavelet.detail_regions])
    histogram = Histogram.from_values(details)
    fits = [fit_family(FAMILIES[name], histogram) for name in ("meridian", "laplacian")]
    magnitudes = np.abs(details)

    fit_table = TextTable(
        caption=f"Maximum-likelihood fits, in nats per coefficient, to {_IMAGE_DESCRIPTION}",
        header=("Family", "Scale", "Log-likelihood", "KS distance"),
        rows=[
            (
                fit.family.label,
                fit.format_parameters(),
                *format_cells([fit.log_likelihood, fit.ks], ".3f"),
            )
            for fit in fits
        ],
        label_column_count=2,
    )
    tables = [fit_table, *_tabulate_tails(magnitudes, fits)]
    figure = _plot_histograms(magnitudes, fits)
    return Report("Wavelet coefficients of a 256 x 256 picture", figure, tables)


def _tabulate_tails(magnitudes: Array, fits: Sequence[FamilyFit]) -> list[TextTable]:
    """Compare tail probabilities at several thresholds, since curves that cross agree at one."""
    observed = (magnitudes > _TAIL_THRESHOLDS[:, None]).mean(axis=1)
    predicted = np.array(
        [fit.distribution.compute_tail_probability(_TAIL_THRESHOLDS) for fit in fits]
    )
    percentages = 100 * np.vstack([observed, predicted]).T
    table = TextTable(
        caption="Share of the coefficients above each magnitude, in %",
        header=("Magnitude", "Observed", "Meridian", "Laplacian"),
        rows=[
            (str(threshold), *format_cells(row, ".3g"))
            for threshold, row in zip(_TAIL_THRESHOLDS, percentages, strict=True)
        ],
    )
    meridian_ratios, laplacian_ratios = predicted / observed
    closer_count = int(np.sum(np.abs(np.log(meridian_ratios)) < np.abs(np.log(laplacian_ratios))))
    claim = Claim(
        published="The meridian fits the tails better",
        measured=f"closer in ratio at {closer_count} of {observed.size} magnitudes; predicts"
        f" {meridian_ratios.min():.2g} to {meridian_ratios.max():.2g} times the observed share",
        is_confirmed=closer_count > observed.size / 2,
    )
    return [table, tabulate_claims([claim])]


def _plot_histograms(magnitudes: Array, fits: Sequence[FamilyFit]) -> Figure:
    figure, (linear_axes, log_axes, tail_axes) = create_figure(1, 3, size=(10, 3.4))
    bin_edges = np.linspace(0, _MAX_PLOTTED_MAGNITUDE, _MAX_PLOTTED_MAGNITUDE + 1)
    density = np.histogram(magnitudes, bin_edges)[0] / magnitudes.size
    grid = np.linspace(0, _MAX_PLOTTED_MAGNITUDE, 400)
    for axes in (linear_axes, log_axes):
        axes.stairs(density, bin_edges, fill=True, color=GRID_COLOR, label="coefficients")
        for fit in fits:
            axes.plot(grid, 2 * np.exp(fit.distribution.logpdf(grid)), label=fit.family.label)
        axes.set(xlabel="magnitude", ylabel="density", xlim=(0, _MAX_PLOTTED_MAGNITUDE))
    linear_axes.set_title("The paper's range", fontsize=10)
    linear_axes.legend(frameon=False)
    log_axes.set_title("The same, on a logarithmic axis", fontsize=10)
    log_axes.set(yscale="log", ylim=(1e-5, 1))

    thresholds = np.geomspace(1, 0.999 * magnitudes.max(), 200)
    cdf = np.searchsorted(np.sort(magnitudes), thresholds, side="right") / magnitudes.size
    tail_axes.loglog(thresholds, 1 - cdf, color=MUTED_COLOR, alpha=0.5, linewidth=5)
    for fit in fits:
        tail_axes.plot(thresholds, fit.distribution.compute_tail_probability(thresholds))
    tail_axes.set_title("The whole tail", fontsize=10)
    tail_axes.set(xlabel="magnitude", ylabel="share that is larger", ylim=(1e-5, 1))
    return figure


def reproduce_image_recovery(trials: Trials) -> Report:
    """Reproduce Figure 2: recovery in db8 at ratio 0.25, and add an ablation of `mbcs`.

    The operator "uniform" replaces the paper's dense Gaussian matrix.
    """
    reference = load_test_image()
    solvers: dict[str, SolverLike] = dict(_PUBLISHED_SOLVERS)
    for index, shrinkage_name in enumerate(_SHRINKAGE_NAMES):
        for components, pair in _ABLATIONS.items():
            solvers[f"{shrinkage_name}\n{components}"] = pair[index]
    images = {"Original": reference}

    def run_trial(_case: None, rng: Generator) -> list[float]:
        seed = int(rng.integers(2**31))
        results = [
            reconstruct(reference, ratio=0.25, operator="uniform", solver=solver, seed=seed)
            for solver in solvers.values()
        ]
        is_first_trial = len(images) == 1
        if is_first_trial:
            for label, result in zip(solvers, results, strict=True):
                images[f"{label}\nR-SNR {result.rsnr_db:.1f} dB"] = result.image
        return [result.rsnr_db for result in results]

    (rsnr_db,) = trials.run(run_trial, [None])
    published_db, ablation_db = np.split(rsnr_db.mean(axis=0), [len(_PUBLISHED_SOLVERS)])
    tables = _tabulate_gains(published_db, ablation_db.reshape(len(_SHRINKAGE_NAMES), -1).T, trials)
    figure = plot_image_grid(images, row_count=3)
    return Report("A 256 x 256 picture at ratio 0.25", figure, tables)


def _tabulate_gains(published_db: Array, ablation_db: Array, trials: Trials) -> list[TextTable]:
    """Tabulate the R-SNR of `_PUBLISHED_SOLVERS`, and of `_ABLATIONS` with one pair per row."""
    published_table = TextTable(
        caption=f"R-SNR in dB, {trials}, on {_IMAGE_DESCRIPTION}; the paper's picture is another",
        header=("Method", "Published", "Measured"),
        rows=[
            (label, str(_PUBLISHED_RSNR_DB[label]), f"{measured_db:.1f}")
            for label, measured_db in zip(_PUBLISHED_SOLVERS, published_db, strict=True)
        ],
    )
    l1_db, mbcs_paper_db = published_db
    gains_db = {"as printed": mbcs_paper_db - l1_db}
    ablation_rows = []
    for components, (soft_db, meridian_db) in zip(_ABLATIONS, ablation_db, strict=True):
        gain_db = meridian_db - soft_db
        gains_db[f"both with {components}"] = gain_db
        ablation_rows.append(
            (components, f"{soft_db:.2f}", f"{meridian_db:.2f}", f"{gain_db:+.2f}")
        )
    ablation_table = TextTable(
        caption="Like for like on csimage's loop, R-SNR in dB;"
        " the meridian with shifts and neighbours is csimage's MBCS",
        header=("Both have", *_SHRINKAGE_NAMES, "Meridian's lead"),
        rows=ablation_rows,
    )
    claims = [
        Claim(
            published=f"MBCS beats L1 by {_PUBLISHED_GAIN_DB} dB of R-SNR",
            measured=f"{variant}: {gain_db:+.2f}",
            is_confirmed=gain_db >= _PUBLISHED_GAIN_DB,
        )
        for variant, gain_db in gains_db.items()
    ]
    return [published_table, ablation_table, tabulate_claims(claims)]
