"""`recover`: from measurements to an image, without access to the original."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.denoisers.base import DenoiseFunction
from cs_image.errors import InputError
from cs_image.imaging.image_data import compute_value_range, infer_peak
from cs_image.pipeline.chroma import join_chroma_planes
from cs_image.pipeline.estimators import ErrorMapEstimator, HoldoutMseEstimator
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.problems import Subproblem, get_stated_noise, split_problems
from cs_image.pipeline.progress import (
    Callback,
    Progress,
    aggregate_steps,
    estimate_remaining_iterations,
)
from cs_image.pipeline.results import Recovery
from cs_image.pipeline.scale_checks import check_peak
from cs_image.pipeline.spec import Spec
from cs_image.solvers.base import (
    SolverTraits,
    Status,
    Step,
    compute_relative_residual,
    is_consistent,
    run,
)
from cs_image.solvers.config import SolverConfig, SolverLike
from cs_image.solvers.factory import get_solver_name, resolve_solver, select_solver
from cs_image.solvers.history import IterationRecord
from cs_image.solvers.image import ImageSolver, attach_luma_guide
from cs_image.solvers.pnp.initialization import compute_linear_estimate

# A wrong operator also looks like noise, so an estimated noise level accounts for at most this
# fraction of the measurements' standard deviation.
_MAX_ESTIMATED_NOISE_FRACTION = 0.45
_ABORTED_STATUSES = Status.CANCELLED, Status.DIVERGED


class SolverLog(NamedTuple):
    """Each subproblem's stop reason and error estimate, and the history of the whole image."""

    statuses: list[Status]
    squared_errors: list[float | None]
    history: list[IterationRecord]


def recover(
    measurements: Measurements,
    solver: SolverLike | None = None,
    *,
    prior: DenoiseFunction | None = None,
    noise: float | Literal["auto"] | None = None,
    x0: ArrayLike | None = None,
    peak: float | None = None,
    effort: str | None = None,
    debias: bool = False,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    **options: object,
) -> Recovery:
    """Recover an image from its measurements.

    Parameters
    ----------
    measurements : Measurements
        The output of `measure`, `Measurements.load` or `Measurements.from_operator`.
    solver : str, Solver or callable, optional
        A name in `catalog.SOLVERS`, a `Solver`, or a function ``(A, y) -> x``. The default is
        "lowrank", or "mbcs" for a sparsified image.
    prior : callable, optional
        A denoiser ``(image, sigma) -> image`` for float32 (H, W) planes. It replaces the solver,
        except that with the solver "amp" it selects D-AMP.
    noise : float or "auto", optional
        The standard deviation of the measurement noise, if not the recorded one. If none is
        recorded, or for "auto", it is estimated by cross-validation.
    x0 : array_like, optional
        The initial estimate, such as an earlier result.
    peak : float, optional
        The peak of the estimated PSNR, if not the image's own.
    effort : {"fast", "normal", "high"}, optional
        The trade-off between time and quality, for "lowrank", "mbcs", "tv" and a prior.
    debias : bool, optional
        After a sparse solver, refit the nonzero coefficients by least squares.
    tol : float, optional
        Stop once the solver's convergence metric is at most this value.
    max_iter : int, optional
        Stop after this many iterations.
    callback : callable, optional
        Receives a `Progress` after each iteration, and cancels the run by returning True.
    **options
        Solver-specific options, such as `weight`. docs/solvers.md lists them.

    Returns
    -------
    Recovery
        The image, with the solver's status and history, and estimates of the error.

    Examples
    --------
    >>> import cs_image
    >>> measurements = cs_image.measure(cs_image.sample("text"), ratio=0.25)
    >>> initial = cs_image.recover(measurements, "mbcs")
    >>> cs_image.recover(measurements, "lowrank", x0=initial.image).image.shape
    (172, 448)
    """
    if not isinstance(measurements, Measurements):
        raise InputError(
            f"measurements must be Measurements, got {type(measurements).__name__};"
            " create them with measure, Measurements.load or Measurements.from_operator"
        )
    config = SolverConfig(
        solver=solver,
        prior=prior,
        noise=noise,
        x0=x0,
        peak=peak,
        effort=effort,
        debias=debias,
        tol=tol,
        max_iter=max_iter,
        options=options,
    )
    return run_recovery(measurements, config, callback)


def run_recovery(
    measurements: Measurements,
    config: SolverConfig,
    callback: Callback | None = None,
    *,
    has_model_mismatch: bool = False,
) -> Recovery:
    """Run the five stages of `recover`.

    An instrument passes `has_model_mismatch` if it has found that its operator does not describe
    the measurements. The image then counts as inconsistent with them, whatever its residual.
    """
    start_time = perf_counter()
    spec = measurements.spec
    check_peak(config.peak, spec)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one argument, got {callback!r}")

    solver = resolve_solver(config, is_sparse=spec.is_sparse)
    traits = solver.traits
    subproblems = split_problems(measurements, config, join_channels=traits.solves_channels_jointly)
    if _is_luma_guided(solver, spec):
        subproblems = join_chroma_planes(subproblems)
    solutions, log = run_solver(solver, measurements, subproblems, callback)
    image = assemble_image(measurements, subproblems, solutions)
    del solutions
    # The solver saw its planes before they were mixed and clipped, so the image itself is judged.
    residual = measurements.values - measurements.apply_operators(image)
    is_valid = not has_model_mismatch and _is_image_consistent(
        measurements, config, traits, subproblems, residual
    )
    status = classify_status(log.statuses, is_image_consistent=is_valid)

    relative_residual = compute_relative_residual(measurements.values, residual)
    if traits.metric_is_relative_residual:
        last = log.history[-1]
        log.history[-1] = IterationRecord((last.seconds, relative_residual), products=last.products)
    noise = float(np.mean([subproblem.problem.noise for subproblem in subproblems]))
    mse_estimator = error_map_estimator = None
    if is_valid:  # The estimates rest on the noise level, which an inconsistent image contradicts.
        rerun_config = replace(config, x0=None, peak=None)
        mse_estimator = _create_mse_estimator(measurements, rerun_config, traits, subproblems, log)
        if status not in _ABORTED_STATUSES:
            error_map_estimator = ErrorMapEstimator(measurements, rerun_config, image, noise)
    return Recovery(
        image=image,
        measurements=measurements,
        solver=get_solver_name(select_solver(config, is_sparse=spec.is_sparse)),
        status=status,
        misfit=relative_residual,
        noise=noise,
        history=log.history,
        peak=config.peak or _select_peak(spec, image),
        caption=_format_caption(measurements),
        mse_estimator=mse_estimator,
        error_map_estimator=error_map_estimator,
        seconds=perf_counter() - start_time,
    )


def run_solver(
    solver: ImageSolver,
    measurements: Measurements,
    subproblems: Sequence[Subproblem],
    callback: Callback | None,
) -> tuple[list[Array], SolverLog]:
    """Solve the subproblems, and return their solutions as pixels in the user's units."""
    problems = [solver.prepare_problem(subproblem.problem) for subproblem in subproblems]
    plane_counts = [len(subproblem.plane_indices) for subproblem in subproblems]
    history: list[IterationRecord] = []

    def assemble_preview(steps: Sequence[Step | None]) -> Array:
        solutions = [
            solver.to_pixels(problem, step.x) if step else compute_linear_estimate(part.problem)
            for part, problem, step in zip(subproblems, problems, steps, strict=True)
        ]
        return assemble_image(measurements, subproblems, solutions)

    def report_progress(steps: Sequence[Step | None]) -> bool | None:
        record = aggregate_steps(steps, plane_counts)
        history.append(record)
        if callback is None:
            return None
        progress = Progress(
            iteration=len(history),
            remaining=estimate_remaining_iterations(steps, len(history)),
            progress=record.progress,
            picture=partial(assemble_preview, steps),
            objective=record.objective,
            products=record.products,
        )
        return callback(progress)

    is_guided = _is_luma_guided(solver, measurements.spec)
    attach_guide = partial(attach_luma_guide, problems[0]) if is_guided else None
    results = run(solver, problems, report_progress, attach_guide=attach_guide)
    solutions = [
        solver.to_pixels(problem, result.x, is_final=True)
        for problem, result in zip(problems, results, strict=True)
    ]
    statuses = [result.status for result in results]
    return solutions, SolverLog(statuses, [result.squared_error for result in results], history)


def assemble_image(
    measurements: Measurements, subproblems: Sequence[Subproblem], solutions: Sequence[Array]
) -> Array:
    """Merge the solutions of the subproblems into one image, and clip it to its bounds."""
    planes: dict[int, Array] = {}
    for subproblem, x in zip(subproblems, solutions, strict=True):
        planes.update(zip(subproblem.plane_indices, subproblem.restore_planes(x), strict=True))
    image = measurements.merge_planes([planes[index] for index in range(len(planes))])
    spec = measurements.spec
    return image if spec.min_value is None else np.clip(image, *spec.bounds, out=image)


def classify_status(statuses: Sequence[Status], *, is_image_consistent: bool) -> Status:
    """Return the status of an image: the worst stop reason, and at best stalled if inconsistent."""
    best_possible = Status.CONVERGED if is_image_consistent else Status.STALLED
    return max(best_possible, *statuses, key=list(Status).index)


def _is_luma_guided(solver: ImageSolver, spec: Spec) -> bool:
    return solver.traits.uses_luma_guide and spec.color == "ycc"


def _is_image_consistent(
    measurements: Measurements,
    config: SolverConfig,
    traits: SolverTraits,
    subproblems: Sequence[Subproblem],
    residual: Array,
) -> bool:
    if not traits.enforces_consistency:
        return True
    y = measurements.values
    noise = max(subproblem.problem.noise for subproblem in subproblems)
    if get_stated_noise(measurements.spec, config) is None:
        noise = min(noise, _MAX_ESTIMATED_NOISE_FRACTION * float(np.std(y)))
    return is_consistent(y, residual, noise, traits.residual_tolerance)


def _create_mse_estimator(
    measurements: Measurements,
    config: SolverConfig,
    traits: SolverTraits,
    subproblems: Sequence[Subproblem],
    log: SolverLog,
) -> HoldoutMseEstimator:
    squared_errors = []
    refit_problems = []
    for subproblem, status, error in zip(
        subproblems, log.statuses, log.squared_errors, strict=True
    ):
        # A user's x0 may have been fitted to the rows that a refit would hold out.
        is_repeatable = status not in _ABORTED_STATUSES and subproblem.problem.start is None
        if is_repeatable and not traits.estimates_error:
            refit_problems.append(subproblem.problem)
        else:
            squared_errors.append(error)
    squared_errors.append(sum(part.subspace.squared_error for part in subproblems if part.subspace))
    return HoldoutMseEstimator(measurements, config, tuple(squared_errors), tuple(refit_problems))


def _select_peak(spec: Spec, image: Array) -> float:
    recorded_peak = spec.peak or spec.max_value
    if recorded_peak:
        return recorded_peak
    if spec.family.has_unknown_gain:  # Rounding up to a power of two would be meaningless.
        return compute_value_range(image) or 1.0
    return infer_peak(image)


def _format_caption(measurements: Measurements) -> str:
    family = measurements.spec.family
    noun = f"{family.name} measurements" if family.is_builtin else "measurements"
    return f"{measurements.count:,} {noun}, ratio {measurements.ratio:.3g}"
