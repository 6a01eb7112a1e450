"""``csimage reproduce``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cs_image.cli import console, options
from cs_image.errors import check_choice
from cs_image.experiments import published
from cs_image.experiments.published import EXPERIMENTS

if TYPE_CHECKING:
    from cs_image.experiments.published.report import Report

commands = typer.Typer()


@commands.command()
def reproduce(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            description="The experiment. Omit it to list the experiments.",
            autocompletion=lambda: list(EXPERIMENTS),
        ),
    ] = None,
    trial_count: Annotated[
        int | None,
        typer.Option(
            "--trials", metavar="N", description="Trials per case; the MBCS paper uses 200."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(description="Seed of the random problems.")] = 0,
    output_directory: options.OutputDirectoryOption = options.DEFAULT_OUTPUT_DIRECTORY,
    figure_format: options.FigureFormatOption = "png",
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Repeat a published experiment, and compare the results."""
    if name is None:
        _print_experiments(as_json=as_json)
        return
    check_choice("experiment", name, EXPERIMENTS)
    from cs_image.files.provenance import Provenance

    figure_path = output_directory / f"{name}.{figure_format}"
    table_path = output_directory / f"{name}.md"
    provenance = Provenance(inputs=frozenset([name]), force=force)
    provenance.check_writable([figure_path, table_path])

    with console.create_progress_bar() as bar:
        task = bar.add_task(name, total=None)
        report = published.reproduce(
            name,
            trials=trial_count,
            seed=seed,
            progress=lambda completed, total: bar.update(task, completed=completed, total=total),
        )
    report.save(figure_path, table_path)
    provenance.record_outputs([figure_path, table_path])

    if as_json:
        console.print_json(_create_record(name, report, figure_path, table_path))
    else:
        _print_report(name, report)
        console.print_line(f"Wrote {figure_path} and {table_path}")


def _create_record(
    name: str, report: Report, figure_path: Path, table_path: Path
) -> console.Record:
    tables = [
        {"caption": table.caption, "header": table.header, "rows": table.rows}
        for table in report.tables
    ]
    return {
        "name": name,
        "title": report.title,
        "tables": tables,
        "figure": figure_path,
        "table": table_path,
    }


def _print_report(name: str, report: Report) -> None:
    console.print_line(f"{report.title} ({EXPERIMENTS[name].source})")
    console.print_line()
    for table in report.tables:
        console.print_line(table.caption)
        console.print_table(table.header, table.rows, label_column_count=table.label_column_count)
        console.print_line()


def _print_experiments(*, as_json: bool) -> None:
    keys = ("name", "summary", "source", "trials")
    rows = [
        (name, experiment.summary, experiment.source, experiment.default_trial_count)
        for name, experiment in EXPERIMENTS.items()
    ]
    if as_json:
        console.print_json({"experiments": [dict(zip(keys, row, strict=True)) for row in rows]})
    else:
        console.print_table([key.capitalize() for key in keys], rows, label_column_count=3)
