"""The output files of a comparison."""

import csv
import io
from collections.abc import Iterable
from dataclasses import asdict, astuple, fields
from pathlib import Path

from cs_image._util.serialization import dump_strict_json
from cs_image.experiments.compare import report
from cs_image.experiments.compare.comparison import COLUMNS, Comparison
from cs_image.experiments.compare.summary import Mean
from cs_image.files.output import atomic_write, check_outputs
from cs_image.files.pictures import write_picture
from cs_image.files.provenance import Provenance, read_provenance
from cs_image.reports.text import replace_unprintable

CACHE_FILE_NAME = "compare-progress.sqlite"
FIGURE_FORMATS = ("png", "pdf", "svg")
_FILE_NAMES = {
    "csv": "compare.csv",
    "summary": "compare-summary.csv",
    "pictures": "compare-pictures.csv",
    "summary_latex": "compare-summary.tex",
    "pictures_latex": "compare-pictures.tex",
    "json": "compare.json",
    "sheet": "compare-sheet.png",
    "report": "compare.html",
}
# For each x axis, the method that draws the plot and the alternative text in the report.
_PLOTS = {
    "ratio": (Comparison.ratio_plot, "Mean PSNR against the ratio"),
    "noise": (Comparison.noise_plot, "Mean PSNR against the noise level"),
    "time": (Comparison.time_plot, "Mean PSNR against the time of a solve"),
}
_PLOT_FILE_NAMES = [f"compare-{axis}.{suffix}" for axis in _PLOTS for suffix in FIGURE_FORMATS]


def list_output_paths(
    directory: Path, figure_format: str, *, sweeps_noise: bool
) -> dict[str, Path]:
    """Return `Comparison.files`."""
    axes = [axis for axis in _PLOTS if axis != "noise" or sweeps_noise]
    plot_names = {f"{axis}_plot": f"compare-{axis}.{figure_format}" for axis in axes}
    return {kind: directory / name for kind, name in (_FILE_NAMES | plot_names).items()}


def is_comparison_output(path: Path) -> bool:
    """Return whether `path` has the name of an output and is next to a result cache."""
    names = (*_FILE_NAMES.values(), *_PLOT_FILE_NAMES, CACHE_FILE_NAME)
    return path.name in names and path.with_name(CACHE_FILE_NAME).exists()


def save_outputs(result: Comparison, provenance: Provenance) -> None:
    """Write `result.files`. The data files come first, so that they survive a plotting error."""
    files, methods = result.files, [mean.method for mean in result.summary]
    _write_csv(files["csv"], COLUMNS, ([row[name] for name in COLUMNS] for row in result.rows()))
    _write_csv(files["summary"], [f.name for f in fields(Mean)], map(astuple, result.summary))
    _write_csv(
        files["pictures"],
        ["input", *(f"{m.label}, {result.layout.format_setting(m)}" for m in methods)],
        ([image.input, *map(image.psnr_db.get, methods)] for image in result.per_picture()),
    )
    _write_json(files["json"], result)
    _write_bytes(files["summary_latex"], report.render_summary_latex(result).encode())
    _write_bytes(files["pictures_latex"], report.render_images_latex(result).encode())
    write_picture(files["sheet"], result.contact_sheet())
    _write_bytes(files["report"], report.render_html(result, _write_plots(result)).encode())
    provenance.record_outputs(files.values())
    # A plot from an earlier run that this run did not replace would contradict the tables.
    for path in {files["csv"].with_name(name) for name in _PLOT_FILE_NAMES} - set(files.values()):
        if read_provenance(path) and not provenance.find_conflict([path]):
            check_outputs([path], provenance.protected)
            path.unlink()


def _write_plots(result: Comparison) -> dict[str, tuple[bytes, str]]:
    """Write the plots, and return them in a format that HTML can embed."""
    from cs_image.reports.style import encode_figure

    plots = {}
    for axis, (draw_plot, description) in _PLOTS.items():
        if path := result.files.get(f"{axis}_plot"):
            figure, figure_format = draw_plot(result), path.suffix[1:]
            contents = encode_figure(figure, figure_format)
            _write_bytes(path, contents)
            if figure_format == "pdf":
                contents, figure_format = encode_figure(figure, "png"), "png"
            plots[description] = contents, figure_format
    return plots


def _write_bytes(path: Path, contents: bytes) -> None:
    with atomic_write(path) as file:
        file.write(contents)


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic_write(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_escape_cell, header))
        writer.writerows(map(_escape_cell, row) for row in rows)


def _escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not isinstance(value, str):
        return value
    text = replace_unprintable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _write_json(path: Path, result: Comparison) -> None:
    """Write compare.json, streaming the records of the inputs one per line."""
    header = {
        "settings": result.grid.to_dict(),
        "summary": [asdict(mean) for mean in result.summary],
        "notes": result.notes,
        "headline": result.headline,
        "verdicts": [asdict(verdict) for verdict in result.verdicts],
        "published": [asdict(score) for score in result.published],
    }
    with atomic_write(path) as file:
        open_object = dump_strict_json(header, indent=2).removesuffix("\n}")
        file.write(f'{open_object},\n  "inputs": ['.encode())
        for index, record in enumerate(result.records):
            separator = "," if index else ""
            file.write(f"{separator}\n    {dump_strict_json(record)}".encode())
        file.write(b"\n  ]\n}\n")
