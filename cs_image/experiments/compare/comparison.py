"""The result of `compare`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cs_image._util.arrays import Array
from cs_image.experiments.compare import ranking, set11, summary
from cs_image.experiments.compare.cache import Record
from cs_image.experiments.compare.grid import Grid, Layout, join_labels
from cs_image.experiments.compare.ranking import Verdict
from cs_image.experiments.compare.set11 import PublishedScore
from cs_image.experiments.compare.summary import ImageScores, Mean
from cs_image.reports.contact_sheet import ContactSheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cs_image.reports.curves import CurvePoint

# Append new columns, so that scripts which select columns by index keep working.
COLUMNS = (
    *("input", "solver", "operator", "ratio", "seed", "measurements", "measured_ratio"),
    *("psnr_db", "ssim", "rsnr_db", "mse", "seconds", "iterations"),
    *("status", "error", "machine", "threads", "peak"),
    *("noise", "effort", "options", "label", "matrix"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """The result of `compare`. It holds no solver objects, and can be pickled.

    Attributes
    ----------
    summary : list of Mean
        The means over all images and seeds, for each operator, noise level, ratio and solver.
    verdicts : list of Verdict
        The ranking in each setting. `headline` summarizes them.
    published : list of PublishedScore
        The scores of other methods, if this was the block protocol on Set11.
    pictures : int
        The number of images in the means.
    peak : float or None
        The peak value of every PSNR, or None if it differs between images.
    notes : list of str
        Caveats about the means.
    failures : dict of str to int
        The number of rows with the status "unreadable", "refused" and "failed".
    resumed : int
        The number of job results that were reused from an earlier run.
    files : dict of str to Path
        The output files, by kind.
    records : iterable of dict
        One record for each input, as ``--json`` prints them.
    """

    summary: list[Mean]
    verdicts: list[Verdict]
    published: list[PublishedScore]
    pictures: int
    peak: float | None
    notes: list[str]
    failures: dict[str, int]
    resumed: int
    files: dict[str, Path]
    records: Iterable[Record] = field(repr=False)
    grid: Grid = field(repr=False)
    layout: Layout = field(repr=False)
    _sheet: ContactSheet = field(repr=False)

    @property
    def caption(self) -> str:
        """The number of images and seeds, as in "3 pictures, 2 seeds"."""
        images = "1 picture" if self.pictures == 1 else f"{self.pictures:,} pictures"
        seeds = self.grid.seeds
        if not self.grid.uses_seeds:
            return images
        return f"{images}, {len(seeds)} seeds" if len(seeds) > 1 else f"{images}, seed {seeds[0]}"

    @property
    def has_ranking(self) -> bool:
        """Whether any setting has several methods."""
        return len(self.summary) > len(self.verdicts)

    @property
    def headline(self) -> str:
        """A summary of `verdicts`: the winners, and whether their margins are significant."""
        if not self.has_ranking:
            return "Only one method ran in each setting, so there is nothing to rank."
        text = ranking.format_headline(self.verdicts, self.pictures, self.grid.has_fixed_matrix)
        return f"{text} This ranks only the methods that ran here." if self.published else text

    def rows(self) -> Iterator[Record]:
        """Iterate over the rows of compare.csv.

        Yields
        ------
        dict
            The columns for one job, or for one unreadable input.
        """
        for record in self.records:
            for run in record["runs"] or [{"status": "unreadable", "error": record["error"]}]:
                yield dict.fromkeys(COLUMNS) | {"input": record["input"]} | run

    def per_picture(self) -> Iterator[ImageScores]:
        """Iterate over the images that are in the means.

        Yields
        ------
        ImageScores
            One image's PSNR for the `method` of each mean.
        """
        return summary.compute_image_scores(self.records)

    def ratio_plot(self) -> Figure:
        """Plot the mean PSNR against the measured ratio.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each noise level.
        """
        from cs_image.reports.curves import plot_psnr_vs_ratio

        return plot_psnr_vs_ratio(*self._build_plot_data())

    def noise_plot(self) -> Figure:
        """Plot the mean PSNR against the noise level.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each ratio.
        """
        from cs_image.reports.curves import plot_psnr_vs_noise

        return plot_psnr_vs_noise(*self._build_plot_data())

    def time_plot(self) -> Figure:
        """Plot the mean PSNR against the mean time of a solve.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each noise level.
        """
        from cs_image.reports.curves import plot_psnr_vs_time

        return plot_psnr_vs_time(*self._build_plot_data())

    def contact_sheet(self) -> Array:
        """Render the reconstructions of the first images by every method, for the first seed.

        Returns
        -------
        ndarray of shape (H, W, 3) and dtype uint8
        """
        return self._sheet.render_image(self.pictures)

    def _build_plot_data(self) -> tuple[list[CurvePoint], str]:
        from cs_image.reports.curves import CurvePoint

        points = [
            CurvePoint(
                solver=mean.label,
                operator=self.layout.format_operator(mean.method),
                ratio_text=self.layout.ratio_labels[mean.ratio],
                noise_text=self.layout.format_noise(mean.method),
                noise=mean.noise,
                measured_ratio=mean.measured_ratio,
                seconds=mean.seconds,
                psnr_db=mean.psnr_db,
                psnr_spread_db=mean.psnr_spread_db,
            )
            for mean in self.summary
        ]
        return points, join_labels(self.caption, self.layout.shared_label)


def build_comparison(
    records: Iterable[Record],
    grid: Grid,
    layout: Layout,
    sheet: ContactSheet,
    resumed_count: int,
    files: dict[str, Path],
) -> Comparison:
    """Aggregate and rank `records`, which must be iterable repeatedly."""
    aggregator = summary.Aggregator(records)
    totals = aggregator.totals
    means = [totals[method].compute_mean(method) for method in totals]
    psnr_by_seed = {method: totals[method].compute_psnr_by_seed() for method in totals}
    image_digests = (record["digest"] for record in records if summary.has_scores(record))
    published = set11.find_published_scores(grid, image_digests, aggregator.shared_peak)
    notes = [*aggregator.generate_notes(means), *summary.generate_grid_notes(grid)]
    return Comparison(
        summary=means,
        verdicts=ranking.rank_settings(layout, psnr_by_seed, summary.compute_image_scores(records)),
        published=published,
        pictures=aggregator.image_count,
        peak=aggregator.shared_peak,
        notes=[*notes, *set11.generate_set11_notes(grid, published)],
        failures=dict(aggregator.failure_counts),
        resumed=resumed_count,
        files=files,
        records=records,
        grid=grid,
        layout=layout,
        _sheet=sheet,
    )
