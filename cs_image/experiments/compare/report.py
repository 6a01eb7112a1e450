"""The tables of a comparison, and their rendering as HTML and LaTeX."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import batched, islice
from typing import NamedTuple

import cs_image
from cs_image.experiments.compare import ranking
from cs_image.experiments.compare.comparison import Comparison
from cs_image.experiments.compare.grid import Method, Position, join_labels
from cs_image.experiments.compare.ranking import capitalize_first, format_verdict, join_with_and
from cs_image.experiments.compare.set11 import PublishedScore
from cs_image.experiments.compare.solver_configs import format_details
from cs_image.experiments.compare.summary import ImageScores, Mean
from cs_image.pipeline.config import SensingConfig
from cs_image.reports.latex import render_tables
from cs_image.reports.table import TextTable, format_peak

_MAX_LATEX_IMAGE_COUNT = 40  # The rows that fit on one page.
_MAX_HTML_IMAGE_COUNT = 100  # Limits the length of the report; the CSV files have all images.
_MAX_SCORE_COLUMN_COUNT = 9  # The columns that fit across a page.
_SSIM_DECIMALS = 4


class _Cell(NamedTuple):
    """A table cell. `score` is the value at the printed precision, and selects the bold cells."""

    text: str = "–"
    score: float | None = None


def build_listing_table(result: Comparison, *, include_published: bool = True) -> TextTable:
    """Build the console table: one row per mean, and the published scores below each matrix's."""
    layout = result.layout
    rows = []
    for mean in result.summary:
        setting = [layout.format_operator(mean.method), layout.ratio_labels[mean.ratio]]
        if layout.sweeps_noise:
            setting.append(layout.noise_labels[mean.noise])
        psnr, ssim = _format_means(mean)
        jobs = f"{mean.finished} of {mean.jobs}" if mean.finished < mean.jobs else str(mean.jobs)
        seconds = _format_cell(mean.seconds, decimals=3)
        rows.append([mean.label, *setting, psnr.text, ssim.text, seconds.text, jobs])
        if include_published and mean.label == result.summary[-1].label:
            for score in _select_published(result, mean):
                cells = [_format_cell(score.psnr_db), _Cell(), _Cell(), _Cell()]
                rows.append([score.label, *setting, *(cell.text for cell in cells)])
    noise_column = ["Noise"] if layout.sweeps_noise else []
    header = ["Solver", "Operator", "Ratio", *noise_column, "PSNR dB", "SSIM", "Seconds", "Jobs"]
    return TextTable("", header, rows, label_column_count=2)


def render_summary_latex(result: Comparison) -> str:
    """Render compare-summary.tex."""
    return render_tables([_build_summary_table(result)], "tab:compare", notes=result.notes)


def render_images_latex(result: Comparison) -> str:
    """Render compare-pictures.tex."""
    tables = _build_image_tables(result, _MAX_LATEX_IMAGE_COUNT)
    return render_tables(tables, "tab:compare-pictures")


def render_html(result: Comparison, plots: Mapping[str, tuple[bytes, str]]) -> str:
    """Render compare.html. `plots` maps a description to a file's contents and its format."""
    from cs_image.reports.page import render_template

    has_fixed_matrix = result.grid.has_fixed_matrix
    verdicts = [format_verdict(v, result.pictures, has_fixed_matrix) for v in result.verdicts]
    solver_details = {m.label: format_details(m.effort, m.options) for m in result.summary}
    return render_template(
        "compare.html.jinja",
        result=result,
        published_gaps=list(_describe_published_gaps(result)),
        summary_table=_build_summary_table(result),
        plots=plots,
        verdicts=verdicts,
        image_tables=_build_image_tables(result, _MAX_HTML_IMAGE_COUNT),
        listing_table=build_listing_table(result, include_published=False),
        solver_details=solver_details,
        seeds=join_with_and([str(seed) for seed in result.grid.seeds]),
        peak=format_peak(result.peak) if result.peak else None,
        confidence_level=f"{ranking.CONFIDENCE_LEVEL:.0%}",
        version=cs_image.__version__,
    )


def _build_summary_table(result: Comparison) -> TextTable:
    """Build the table for a paper: methods as rows, and the best of each column in bold."""
    positions = result.layout.positions
    cells = {positions[mean.method]: _format_means(mean) for mean in result.summary}
    for mean in result.summary:
        for score in _select_published(result, mean):
            position = positions[mean.method]._replace(row=score.label)
            cells[position] = _format_cell(score.psnr_db), _Cell()
    columns = dict.fromkeys(position.column for position in cells)
    rows: list[list[str]] = []
    bold: set[tuple[int, int]] = set()
    sections = {}
    for section in dict.fromkeys(position.section for position in cells):
        labels = dict.fromkeys(position.row for position in cells if position.section == section)
        block: list[list[_Cell]] = [[] for _ in labels]
        for label, row in zip(labels, block, strict=True):
            for column in columns:
                row += cells.get(Position(section, column, label), (_Cell(), _Cell()))
        for column_index, column_cells in enumerate(zip(*block, strict=True), start=1):
            bold |= {(len(rows) + index, column_index) for index in _find_best(column_cells)}
        if section:
            sections[len(rows)] = capitalize_first(section)
        rows += [[label, *(c.text for c in row)] for label, row in zip(labels, block, strict=True)]

    caption = f"Mean PSNR in dB and mean SSIM over {result.caption}{_format_conditions(result)}."
    if any(mean.psnr_spread_db is not None for mean in result.summary):
        caption += " The number after ± is the standard deviation from seed to seed."
    if result.has_ranking or result.published:
        caption += " The best of each column is in bold."
    row_title = "Operator" if result.layout.ranks_operators else "Method"
    header = [row_title, *["PSNR", "SSIM"] * len(columns)]
    spans = [(capitalize_first(column), 2) for column in columns]
    return TextTable(caption, header, rows, spans=spans, sections=sections, bold=bold)


def _build_image_tables(result: Comparison, max_image_count: int) -> list[TextTable]:
    """Build tables with images as rows: one per section, or several if that would be too wide."""
    images = list(islice(result.per_picture(), max_image_count))
    subject = "each picture"
    if len(images) < result.pictures:
        subject = f"the first {max_image_count} of {result.pictures:,} pictures"
    ending = ", as the mean over the seeds." if len(result.grid.seeds) > 1 else "."
    if result.has_ranking:
        ending += " The best in each setting is in bold."
    sections: dict[str, dict[str, dict[str, Method]]] = defaultdict(lambda: defaultdict(dict))
    for method, (section, column, row) in result.layout.positions.items():
        sections[section][column][row] = method
    tables = []
    for section, settings in sections.items():
        caption = f"PSNR in dB of {subject}{_format_conditions(result, section)}{ending}"
        batch_size = max(_MAX_SCORE_COLUMN_COUNT // max(map(len, settings.values())), 1)
        for batch in batched(settings.items(), batch_size, strict=False):
            tables.append(_build_image_table(caption, dict(batch), images))
    return tables


def _build_image_table(
    caption: str, settings: Mapping[str, Mapping[str, Method]], images: Sequence[ImageScores]
) -> TextTable:
    rows, bold = [], set()
    for row_index, image in enumerate(images):
        row = [image.name]
        for methods in settings.values():
            cells = [_format_cell(image.psnr_db[method]) for method in methods.values()]
            bold |= {(row_index, len(row) + index) for index in _find_best(cells)}
            row += ["failed" if cell.score is None else cell.text for cell in cells]
        rows.append(row)
    header = ["Picture", *(label for methods in settings.values() for label in methods)]
    spans = [(capitalize_first(column), len(methods)) for column, methods in settings.items()]
    return TextTable(caption, header, rows, spans=spans, bold=bold)


def _format_cell(value: float | None, decimals: int = ranking.PSNR_DECIMALS) -> _Cell:
    return _Cell() if value is None else _Cell(f"{value:.{decimals}f}", round(value, decimals))


def _format_means(mean: Mean) -> tuple[_Cell, _Cell]:
    psnr = _format_cell(mean.psnr_db)
    if mean.psnr_spread_db is not None:
        psnr = _Cell(f"{psnr.text} ± {_format_cell(mean.psnr_spread_db).text}", psnr.score)
    return psnr, _format_cell(mean.ssim, _SSIM_DECIMALS)


def _find_best(cells: Sequence[_Cell]) -> list[int]:
    """Return the indices of the highest score, or none if there are fewer than two scores."""
    scores = [cell.score for cell in cells if cell.score is not None]
    if len(scores) < 2:
        return []
    return [index for index, cell in enumerate(cells) if cell.score == max(scores)]


def _format_conditions(result: Comparison, section: str = "") -> str:
    """List, in parentheses, the shared parameters and the non-default sensing options."""
    options = [
        f"{field.name} {getattr(result.grid.sensing, field.name)}"
        for field in fields(SensingConfig)
        if field.name not in ("operator", "order")
        and getattr(result.grid.sensing, field.name) != field.default
    ]
    conditions = join_labels(result.layout.shared_label, section, *options)
    return f" ({conditions})" if conditions else ""


def _select_published(result: Comparison, mean: Mean) -> list[PublishedScore]:
    return [score for score in result.published if score.matrix == mean.matrix and not mean.noise]


def _describe_published_gaps(result: Comparison) -> Iterator[str]:
    """Compare the best mean for each matrix with the published scores."""
    for matrix in dict.fromkeys(score.matrix for score in result.published):
        means = [m for m in result.summary if m.matrix == matrix and m.psnr_db and not m.noise]
        if best := max(means, key=lambda mean: mean.psnr_db or 0, default=None):
            best_db = round(best.psnr_db or 0, ranking.PSNR_DECIMALS)
            gaps = [_format_gap(best_db, score) for score in _select_published(result, best)]
            ratio = result.layout.ratio_labels[best.ratio]
            yield f"At ratio {ratio}, the PSNR of {best.label} is {join_with_and(gaps)}."


def _format_gap(psnr_db: float, score: PublishedScore) -> str:
    gap_db = psnr_db - score.psnr_db
    if not gap_db:
        return f"level with {score.label}"
    return f"{abs(gap_db):.2f} dB {'above' if gap_db > 0 else 'below'} {score.label}"
