"""Mean scores over images and seeds, accumulated in constant memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import NamedTuple

from cs_image.catalog import BLOCK, Default
from cs_image.experiments.compare.cache import Record
from cs_image.experiments.compare.grid import Grid, Method, Ratio

# A higher PSNR reflects only rounding errors, and one infinite value would dominate a mean.
_MAX_PSNR_DB = 100.0
_MIN_REPORTED_PADDING = 0.005  # A smaller fraction would be printed as 0%.


@dataclass(frozen=True, kw_only=True)
class Mean:
    """The mean scores of one method over all images and seeds: a row of compare-summary.csv.

    If any job failed, the means are None, because means over different images are not comparable.

    Attributes
    ----------
    solver, operator : str
        The names of the solver and the operator.
    ratio : float or "auto"
        The requested sampling ratio, or that of the matrix.
    jobs, finished, exact : int
        The number of jobs, of successful jobs, and of results above 100 dB.
    psnr_db, ssim, seconds, measured_ratio : float or None
        The means. A PSNR above 100 dB counts as 100 dB.
    psnr_spread_db : float or None
        The standard deviation of the mean PSNR between seeds, if there are several.
    noise : float
        The standard deviation of the measurement noise.
    effort : str or None
        The effort, if the solver has one.
    options : str
        The solver's other non-default options.
    label : str
        The solver's name, with the options that distinguish it from the other entries.
    matrix : str or None
        The name of the user-provided block matrix.
    """

    solver: str
    operator: str
    ratio: Ratio
    jobs: int
    finished: int
    exact: int
    psnr_db: float | None = None
    psnr_spread_db: float | None = None
    ssim: float | None = None
    seconds: float | None = None
    measured_ratio: float | None = None
    noise: float
    effort: str | None
    options: str
    label: str
    matrix: str | None

    @property
    def method(self) -> Method:
        """The key of this row in `ImageScores.psnr_db`."""
        return Method.from_row(vars(self))


class ImageScores(NamedTuple):
    """The scores of one image.

    Attributes
    ----------
    input : str
        The path, or the key in the mapping of arrays.
    name : str
        The short name that the tables show.
    psnr_db : dict of Method to float or None
        The mean PSNR over the seeds, or None if a job failed.
    """

    input: str
    name: str
    psnr_db: dict[Method, float | None]


def has_scores(record: Record) -> bool:
    """Return whether any job succeeded. Otherwise the image is at fault, and is in no mean."""
    return any("error" not in run for run in record["runs"])


def compute_image_scores(records: Iterable[Record]) -> Iterator[ImageScores]:
    """Average the PSNR over the seeds for each image that has scores."""
    for record in filter(has_scores, records):
        means = {}
        for method, totals in Aggregator([record]).totals.items():
            psnr_by_seed = totals.compute_psnr_by_seed()
            means[method] = fmean(psnr_by_seed) if psnr_by_seed else None
        yield ImageScores(record["input"], record["name"], means)


@dataclass
class MethodTotals:
    """Running sums over the jobs of one method."""

    job_count: int = 0
    finished_count: int = 0
    exact_count: int = 0
    ssim: float = 0.0
    seconds: float = 0.0
    measured_ratio: float = 0.0
    psnr_by_seed: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def add_run(self, run: Record) -> None:
        """Accumulate one job."""
        self.job_count += 1
        if "error" not in run:
            self.finished_count += 1
            self.exact_count += run["psnr_db"] > _MAX_PSNR_DB
            self.ssim += run["ssim"]
            self.seconds += run["seconds"]
            self.measured_ratio += run["measured_ratio"]
            self.psnr_by_seed[run["seed"]] += min(run["psnr_db"], _MAX_PSNR_DB)

    def compute_psnr_by_seed(self) -> list[float]:
        """Return the mean PSNR over the images for each seed, or an empty list if a job failed."""
        if self.finished_count < self.job_count:
            return []
        image_count = self.job_count // len(self.psnr_by_seed)
        return [total / image_count for total in self.psnr_by_seed.values()]

    def compute_mean(self, method: Method) -> Mean:
        """Return the summary row."""
        counts = Mean(
            **method._asdict(),
            jobs=self.job_count,
            finished=self.finished_count,
            exact=self.exact_count,
        )
        psnr_by_seed = self.compute_psnr_by_seed()
        if not psnr_by_seed:
            return counts
        return replace(
            counts,
            psnr_db=fmean(psnr_by_seed),
            psnr_spread_db=stdev(psnr_by_seed) if len(psnr_by_seed) > 1 else None,
            ssim=self.ssim / self.job_count,
            seconds=self.seconds / self.job_count,
            measured_ratio=self.measured_ratio / self.job_count,
        )


class Aggregator:
    """The totals of each method over `records`, and the statistics that the notes report."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.totals: defaultdict[Method, MethodTotals] = defaultdict(MethodTotals)
        self.image_count = 0
        self.failure_counts: Counter[str] = Counter()
        self._excluded_count = 0
        self._unconverged_counts: Counter[str] = Counter()
        self._peaks: set[float] = set()
        self._machines: set[tuple[str, int]] = set()
        for record in records:
            self._add_record(record)

    def _add_record(self, record: Record) -> None:
        statuses = [run["status"] for run in record["runs"] if "error" in run]
        self.failure_counts.update(statuses if record["runs"] else ["unreadable"])
        if not has_scores(record):
            self._excluded_count += 1
            return
        self.image_count += 1
        for run in record["runs"]:
            self.totals[Method.from_row(run)].add_run(run)
            if "error" not in run:
                self._unconverged_counts[run["label"]] += run["status"] != "converged"
                self._peaks.add(run["peak"])
                self._machines.add((run["machine"], run["threads"]))

    @property
    def shared_peak(self) -> float | None:
        """The peak value of all images, or None if they differ."""
        return next(iter(self._peaks)) if len(self._peaks) == 1 else None

    def generate_notes(self, means: Sequence[Mean]) -> Iterator[str]:
        """Yield the caveats that follow from the results."""
        if len(self._peaks) > 1:
            yield "PSNR is against each picture's own peak, and these differ; see the rows."
        if self._excluded_count:
            yield f"Inputs that gave no result, and are in no mean: {self._excluded_count:,}."
        if any(mean.finished < mean.jobs for mean in means):
            yield (
                "A method with unfinished jobs has no means, since they would not compare;"
                " leave out the pictures that it failed on to get them."
            )
        if count := sum(mean.exact for mean in means):
            yield f"Results past {_MAX_PSNR_DB:g} dB, which the means count as that: {count:,}."
        if counts := [f"{n:,} of {label}" for label, n in self._unconverged_counts.items() if n]:
            yield f"Results that did not converge, and are in the means: {', '.join(counts)}."
        padding = max(map(_compute_padding_fraction, means))
        if padding >= _MIN_REPORTED_PADDING:
            yield (
                "The block operator pads each picture to whole blocks, and so takes up to"
                f" {padding:.0%} more measurements than its ratio says, on average."
            )
        if len(self._machines) > 1:
            yield "The times come from different machines or numbers of threads."


def generate_grid_notes(grid: Grid) -> Iterator[str]:
    """Yield the caveats that follow from the parameters."""
    if len(grid.seeds) > 1 and any(grid.noise_levels):
        yield "All seeds share one draw of the noise, so the spread is that of the operators alone."
    if grid.matrices and grid.uses_seeds and grid.sensing.color == Default.color:
        yield (
            "On a colour picture a given matrix measures all three planes alike, while the other"
            " operators spend most on luma and so score higher; compare them in grey or in rgb."
        )


def _compute_padding_fraction(mean: Mean) -> float:
    """Return the fraction of extra measurements that padding to whole blocks causes."""
    if mean.operator != BLOCK or not mean.measured_ratio or isinstance(mean.ratio, str):
        return 0.0
    return mean.measured_ratio / mean.ratio - 1
