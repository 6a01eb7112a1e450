"""``csimage compare``."""

import logging
import re
import sys
from collections.abc import Callable, Collection
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from cs_image.catalog import EFFORTS, OPERATORS, SOLVERS, Default
from cs_image.cli import console, options
from cs_image.cli.config import SensingOptions, SolverOptions, parse_settings
from cs_image.cli.loading import load_solver
from cs_image.cli.option_groups import expand_option_groups
from cs_image.errors import InputError
from cs_image.reports.table import format_peak

if TYPE_CHECKING:
    from rich.progress import Progress

    from cs_image._util.arrays import Array
    from cs_image.experiments.compare import Comparison
    from cs_image.experiments.compare.cache import Record
    from cs_image.experiments.compare.solver_configs import SolverEntry
    from cs_image.solvers.config import SolverConfig

commands = typer.Typer()

_COMPILE_MESSAGE = "Compiling for this machine; this is not in the times."


def _create_list_option(
    name: str, description: str, default: str, choices: Collection[str] = ()
) -> Any:
    """Create a repeatable, comma-separated option with a singular and a plural flag."""
    if choices:
        description += f": {', '.join(choices)}"
    return typer.Option(
        f"--{name}",
        f"--{name}s",
        metavar="A,B,...",
        help=options.append_default(f"{description}.", default),
        autocompletion=lambda: list(choices),
    )


@dataclass(frozen=True, kw_only=True)
class GridOptions:
    """The options that take several values, unparsed. None means that the option was omitted."""

    solvers: Annotated[
        list[str] | None,
        _create_list_option(
            "solver",
            f"Solvers, {options.CUSTOM_SOLVER_HELP}. Options for one solver follow its name, as in"
            " fista:weight=0.01:max_iter=50. Built-in solvers",
            default=",".join(Default.solvers),
            choices=SOLVERS,
        ),
    ] = None
    ratios: Annotated[
        list[str] | None,
        _create_list_option("ratio", "Measurements per pixel", ",".join(map(str, Default.ratios))),
    ] = None
    operators: Annotated[
        list[str] | None, _create_list_option("operator", "Operators", Default.operator, OPERATORS)
    ] = None
    matrices: Annotated[
        list[Path] | None,
        typer.Option(
            "--matrix",
            metavar="FILE",
            help="The block operator's (m, B*B) matrix, which sets the ratio. Repeatable.",
        ),
    ] = None
    seeds: Annotated[
        list[str] | None, _create_list_option("seed", "Seeds of the operators", default="0")
    ] = None
    noise_levels: Annotated[
        list[str] | None,
        _create_list_option(
            "noise", "Gaussian noise levels, as 0.02 or 5/255; 8-bit white is 1", default="0"
        ),
    ] = None
    efforts: Annotated[
        list[str] | None,
        _create_list_option(
            "effort", "Speed-quality trade-offs, for solvers that have one", "normal", EFFORTS
        ),
    ] = None


@commands.command()
@expand_option_groups(exclude=("solver", "ratio", "operator", "matrix", "seed", "noise", "effort"))
def compare(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_DIR...", help="Image files or directories.")
    ],
    *,
    grid: GridOptions,
    solver_options: SolverOptions,
    sensing: SensingOptions,
    axes: options.AxesOption = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ignore the cached results of earlier runs.")
    ] = False,
    out: options.OutputDirectoryOption = options.DEFAULT_OUTPUT_DIRECTORY,
    figure_format: options.FigureFormatOption = "png",
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Compare solvers, ratios, noise levels and operators over many images.

    Prints the mean scores and the ranking, and saves an HTML report, CSV and LaTeX tables, plots
    and a contact sheet. Separate several values with commas, or repeat the option. After an
    interruption, the same command resumes.
    """
    from cs_image.experiments import compare as experiment
    from cs_image.kernels.jit import notify_on_first_compile

    config = solver_options.to_config()
    run_comparison = partial(
        experiment.compare,
        images,
        solvers=_parse_list(grid.solvers, _parse_solver_entry, Default.solvers),
        ratios=_parse_list(grid.ratios, partial(options.parse_number_or_auto, "ratio"), None),
        operators=_parse_list(grid.operators, str, Default.operator),
        seeds=_parse_list(grid.seeds, _parse_seed, 0),
        noise=_parse_list(grid.noise_levels, partial(options.parse_number, "noise"), 0.0),
        matrix=_read_matrices(grid.matrices),
        order=options.parse_order(sensing.order),
        color=sensing.color,
        wavelet=sensing.wavelet,
        levels=sensing.levels,
        keep=sensing.keep,
        threshold=sensing.threshold,
        noise_seed=sensing.noise_seed,
        bits=sensing.bits,
        known_noise=not sensing.unknown_noise,
        axes=axes,
        effort=config.effort or _parse_list(grid.efforts, str, None),
        debias=config.debias,
        peak=config.peak,
        out=out,
        figure_format=figure_format,
        force=force,
        resume=not fresh,
        scheduler=scheduler,
        on_wait=console.print_diagnostic,
    )
    shared_options = _collect_shared_options(config, signature(experiment.compare).parameters)
    if scheduler is not None:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for errors that are reported here.
    json_file = sys.stdout if as_json else None
    try:
        with (
            notify_on_first_compile(partial(console.print_diagnostic, _COMPILE_MESSAGE)),
            console.create_progress_bar() as bar,
            redirect_stdout(sys.stderr),  # Keeps a custom solver's output out of the results.
        ):
            task = bar.add_task("comparing", total=None)
            result = run_comparison(
                progress=lambda completed, total: bar.update(
                    task, completed=completed, total=total
                ),
                on_record=partial(_print_record, bar, json_file),
                **shared_options,
            )
    except experiment.NothingComparedError:  # `_print_record` has reported every error.
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        console.print_diagnostic("Stopped. The same command resumes.")
        raise
    if not as_json:
        _print_summary(result)
    if result.failures:
        raise typer.Exit(1 if "failed" in result.failures else 2)


def _parse_list[Item, Fallback](
    arguments: list[str] | None, parse_item: Callable[[str], Item], default: Fallback
) -> list[Item] | Fallback:
    if not arguments:
        return default
    items = (item.strip() for argument in arguments for item in argument.split(","))
    return [parse_item(item) for item in items if item]


def _parse_solver_entry(text: str) -> SolverEntry:
    """Parse SOLVER:NAME=VALUE:... from the right, because SOLVER may contain colons."""
    assignments: list[str] = []
    while match := re.fullmatch(r"(.+):([\w-]+=[^=]*)", text):
        text = match[1]
        assignments.insert(0, match[2])
    solver_options = parse_settings(assignments)
    try:
        return load_solver(text), solver_options
    except InputError:
        name = text.partition(":")[0]
        if name in SOLVERS:
            raise InputError(f"--solver {text} has no value; expected {name}:NAME=VALUE") from None
        raise


def _parse_seed(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"seed is {text!r}; expected integers, such as 0,1,2") from None


def _read_matrices(paths: list[Path] | None) -> dict[str, Array] | None:
    """Read the matrices, keyed by file name, or by path if two file names are equal."""
    from cs_image.files.matrices import read_matrix

    if not paths:
        return None
    has_unique_names = len({path.name for path in paths}) == len(paths)
    return {path.name if has_unique_names else str(path): read_matrix(path) for path in paths}


def _collect_shared_options(
    config: SolverConfig, reserved_names: Collection[str]
) -> dict[str, Any]:
    """Return the ``--set`` values that `compare` passes on to the solvers."""
    for name in config.options:
        if name in reserved_names and name != "options":
            raise InputError(f"--set {name}: {name} is not a solver option; omit it")
    return {"prior": config.prior, "tol": config.tol, "max_iter": config.max_iter, **config.options}


def _print_record(bar: Progress, json_file: TextIO | None, record: Record) -> None:
    """Report one completed input. An error that several jobs share is printed once."""
    if "error" in record:
        console.print_error(record["error"])
    failed_runs = [run for run in record["runs"] if "error" in run]
    for error in dict.fromkeys(run["error"] for run in failed_runs):
        runs = [run for run in failed_runs if run["error"] == error]
        methods = dict.fromkeys(f"{run['label']} on {run['operator']}" for run in runs)
        console.print_error(f"{record['input']}, {', '.join(methods)}: {error}")
    if json_file:
        bar.stop()  # Standard output may share the terminal with the progress bar.
        console.print_json(record, json_file)
        bar.start()
    else:
        for note in record.get("notes", ()):
            console.print_diagnostic(f"{record['input']}: {note}")


def _print_summary(result: Comparison) -> None:
    from cs_image.experiments.compare.report import build_listing_table

    console.print_line(f"Means over {result.caption}")
    console.print_line()
    table = build_listing_table(result)
    console.print_table(table.header, table.rows, label_column_count=table.label_column_count)
    console.print_line()
    if result.has_ranking:
        console.print_line(result.headline)
    if result.peak:
        console.print_line(f"PSNR is against a peak of {format_peak(result.peak)}.")
    for note in result.notes:
        console.print_line(f"Note: {note}")
    if result.resumed:
        console.print_line(
            f"Jobs already done, and reused: {result.resumed:,}; --fresh repeats them."
        )
    for path in result.files.values():
        console.print_line(f"Saved {path}")
