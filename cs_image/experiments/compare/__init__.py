"""Benchmark solvers over a grid of images and sensing parameters, locally or on a cluster."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from cs_image.catalog import Default
from cs_image.errors import InputError, check_choice, check_extra
from cs_image.experiments.compare import outputs
from cs_image.experiments.compare.cache import Record, RecordStore, ResultCache
from cs_image.experiments.compare.comparison import Comparison, build_comparison
from cs_image.experiments.compare.grid import Layout, Matrices, build_grid
from cs_image.experiments.compare.inputs import Inputs, build_provenance, find_sources
from cs_image.experiments.compare.jobs import Executor, Sweep
from cs_image.experiments.compare.solver_configs import SolverEntries
from cs_image.experiments.compare.summary import has_scores
from cs_image.files.output import StrPath, check_outputs
from cs_image.operators.factory import Order
from cs_image.reports.contact_sheet import ContactSheet

__all__ = ["Comparison", "NothingComparedError", "compare"]


class NothingComparedError(InputError):
    """No job succeeded. `on_record` has received all errors, and the message repeats the first."""


def _ignore_event(*_: object) -> None:
    pass


def compare(
    pictures: Inputs,
    solvers: SolverEntries = Default.solvers,
    ratios: float | str | Iterable[float | str] | None = None,
    operators: str | Iterable[str] = Default.operator,
    seeds: int | Iterable[int] = 0,
    *,
    order: Order | None = None,
    matrix: Matrices | None = None,
    color: str | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    keep: float | None = None,
    threshold: float | None = None,
    noise: float | Iterable[float] | None = None,
    noise_seed: int | None = None,
    bits: int | None = None,
    known_noise: bool | None = None,
    axes: str | None = None,
    peak: float | None = None,
    effort: str | Iterable[str] | None = None,
    debias: bool = False,
    out: StrPath | None = None,
    figure_format: str = "png",
    force: bool = False,
    resume: bool = True,
    scheduler: object = None,
    progress: Callable[[int, int], None] = _ignore_event,
    on_record: Callable[[Record], None] = _ignore_event,
    on_wait: Callable[[str], None] = _ignore_event,
    **options: Any,
) -> Comparison:
    """Reconstruct every image with every solver, effort, ratio, noise level, operator and seed.

    An unreadable file or a failed job does not stop the run, but becomes a row with an `error`.

    Parameters
    ----------
    pictures : path, iterable of paths, or mapping of str to array_like
        Image files and directories, or named arrays.
    solvers : solver, iterable of solvers, or mapping of str to solver
        Names, `Solver` objects, functions ``(A, y) -> x`` and denoisers of ``(image, sigma)``. The
        keys of a mapping become the labels. A pair such as ``("fista", {"weight": 0.01})`` sets
        options for that entry only.
    ratios : float or iterable of float, optional
        The sampling ratios. The default is 0.1, 0.25 and 0.5, or the ratios of the matrices. It
        must be omitted if `matrix` is provided and "block" is the only operator.
    operators : str or iterable of str
        Names of built-in operators.
    seeds : int or iterable of int
        The seeds of the operators.
    matrix : array_like, iterable of array_like, or mapping of str to array_like, optional
        One or more (m, B*B) matrices for the "block" operator. Each sets its own ratio.
    noise : float or iterable of float, optional
        The standard deviations of the measurement noise. The default is 0.
    effort : str or iterable of str, optional
        The efforts. A solver without that option runs once.
    order, color, wavelet, levels, keep, threshold, noise_seed, bits, known_noise, axes, peak
        As in `reconstruct`, with the same defaults.
    debias : bool
        Whether sparse solvers refit their nonzero coefficients.
    out : path, optional
        The directory for the report, the tables, the plots and the result cache. By default
        nothing is written.
    figure_format : {"png", "pdf", "svg"}
        The file format of the plots.
    force : bool
        Whether to overwrite files other than an earlier comparison of these images.
    resume : bool
        Whether to reuse the cached results in `out`.
    scheduler : str or distributed.deploy.Cluster, optional
        The address of a Dask scheduler, or a cluster such as a `LocalCluster`.
    progress : callable, optional
        Called with the completed and the total number of jobs.
    on_record : callable, optional
        Called with the record of each input, in input order, as soon as it is complete.
    on_wait : callable, optional
        Called with a message when the cluster has no workers.
    **options
        Solver options. Each is passed to the solvers that accept it.

    Returns
    -------
    Comparison
        The scores, the rankings and the plots.

    Raises
    ------
    InputError
        If an argument is invalid, or if no job succeeds.
    ConnectionError
        If the connection to `scheduler` is lost.

    Examples
    --------
    >>> import cs_image
    >>> result = cs_image.compare({"text": cs_image.sample("text")}, ["mbcs", "tv"], ratios=0.25)
    >>> [mean.solver for mean in result.summary]
    ['mbcs', 'tv']
    >>> result.verdicts[0].outcome  # A significance test needs several seeds.
    'unknown'
    """
    keywords = options | {
        "order": order,
        "color": color,
        "wavelet": wavelet,
        "levels": levels,
        "keep": keep,
        "threshold": threshold,
        "noise": noise,
        "noise_seed": noise_seed,
        "bits": bits,
        "known_noise": known_noise,
        "effort": effort,
        "debias": debias or None,
        "peak": peak,
    }
    grid, cases = build_grid(
        solvers, ratios=ratios, operators=operators, seeds=seeds, matrix=matrix, keywords=keywords
    )
    sources = find_sources(pictures, axes)
    layout = Layout([case.method for case in cases])
    check_choice("format", figure_format, outputs.FIGURE_FORMATS)
    files, cache_path, provenance = {}, None, None
    if out is not None:
        files = outputs.list_output_paths(
            Path(out), figure_format, sweeps_noise=layout.sweeps_noise
        )
        cache_path = Path(out, outputs.CACHE_FILE_NAME)
        provenance = build_provenance(sources, Path(out), force)
        provenance.check_writable(files.values())
        check_outputs([cache_path], provenance.protected)

    solver_count = len(grid.solver_labels)
    records = RecordStore()
    with (
        closing(_create_executor(scheduler, on_wait)) as executor,
        closing(ResultCache(cache_path)) as cache,
    ):
        sweep = Sweep(
            sources=sources,
            cases=cases,
            layout=layout,
            executor=executor,
            cache=cache,
            resume=resume,
            sheet=ContactSheet(solver_count, len(layout.positions) // solver_count),
            progress=progress,
        )
        for record in sweep.generate_records():
            records.append(record)
            on_record(record)

    if not any(map(has_scores, records)):
        record = next(iter(records))
        failure = record["runs"][0] if record["runs"] else record
        raise NothingComparedError(f"nothing could be compared: {failure['error']}")
    result = build_comparison(records, grid, layout, sweep.sheet, sweep.resumed_count, files)
    if provenance is not None:
        outputs.save_outputs(result, provenance)
    return result


def _create_executor(scheduler: object, on_wait: Callable[[str], None]) -> Executor:
    if scheduler is None:
        return Executor()
    check_extra("distributed", "cluster")
    from cs_image.experiments.compare.cluster import DaskExecutor

    return DaskExecutor(scheduler, on_wait)
