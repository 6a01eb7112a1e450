"""`recover_readings`: recover an image from a single-pixel camera's readings."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cs_image._util.arrays import Array, as_float_image, compute_rms
from cs_image.catalog import FLIPS
from cs_image.denoisers.base import DenoiseFunction
from cs_image.errors import check_choice, check_number
from cs_image.estimation.error import MseEstimator
from cs_image.imaging.image_data import infer_peak
from cs_image.imaging.metrics import check_shapes_match
from cs_image.instruments.camera.acquisition import (
    Acquisition,
    MeasurementTable,
    PatternSource,
    match_readings,
)
from cs_image.instruments.camera.config import CameraConfig
from cs_image.instruments.camera.error_estimate import ColdStartEstimator, CrossValidationEstimator
from cs_image.instruments.camera.faults.alignment import SyncError
from cs_image.instruments.camera.faults.repair import discard_repairs, repair_readings
from cs_image.instruments.camera.faults.report import FaultReport
from cs_image.instruments.camera.pattern_check import diagnose_pattern_mismatch
from cs_image.instruments.camera.reliability import find_unreliable_reason
from cs_image.instruments.camera.system import CameraSystem, build_system, solve_system
from cs_image.operators.dense import Patterns
from cs_image.pipeline.progress import Callback
from cs_image.pipeline.results import OutputTransform, Recovery
from cs_image.solvers.base import Status
from cs_image.solvers.config import SolverConfig, SolverLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STRETCH_QUANTILES = (0.002, 0.998)  # `stretched` clips the values outside these.


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraRecovery(Recovery):
    """A `Recovery` in the units of the readings, with a report on their faults.

    Attributes
    ----------
    measurement_count : int
        The number of real measurements used, over all channels. A pair of readings gives one.
    notes : tuple of str
        Messages on how the readings were interpreted and repaired.
    fault_report : FaultReport
        The detected faults.
    doubt : str or None
        The reason why there is no `estimated_psnr_db`, if it is known without cross-validation.
    """

    measurement_count: int
    notes: tuple[str, ...]
    fault_report: FaultReport = field(repr=False)
    doubt: str | None

    @property
    def rejected(self) -> list[int]:
        """The indices of the readings that were excluded or replaced, counted from 0."""
        return self.fault_report.rejected_indices

    @property
    def drift(self) -> float:
        """The range of the lamp's brightness, as a fraction of its initial value."""
        return self.fault_report.drift

    def diagnostics(self, title: str = "") -> Figure:
        """Plot the readings against time, with the drift and the rejected readings.

        Parameters
        ----------
        title : str, optional
            The figure's title.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels: all valid readings, and those near the baseline.
        """
        from cs_image.instruments.camera.plots import plot_diagnostics  # Loads Matplotlib.

        return plot_diagnostics(self.fault_report, title)

    def fit_to_reference(self, reference: Array) -> CameraRecovery:
        """Convert the result to the units of a reference image.

        Parameters
        ----------
        reference : ndarray
            An image with the shape of `image`. If it is real, a complex result is reduced to its
            magnitude.

        Returns
        -------
        CameraRecovery
            The result after applying the least-squares gain and offset, with the peak of
            `reference`. The error estimate and the error map are rescaled to match.
        """
        check_shapes_match(reference.shape, self.image.shape)
        fitted = _fit_gain_and_offset(self.image, reference)
        gain = float(fitted.std() / (self.image.std() or math.inf))
        result = self.apply_transform(_ReferenceFit(reference, gain))
        return replace(result, peak=infer_peak(reference))

    def stretched(self) -> Array:
        """Scale the image to 0..1 for display, since the detector's gain is unknown.

        Returns
        -------
        ndarray
            The image, or its magnitude if it is complex. Zero maps to 0 unless the image has
            negative values.
        """
        image = np.abs(self.image) if np.iscomplexobj(self.image) else self.image
        low, high = np.quantile(image, _STRETCH_QUANTILES).tolist()
        min_value = min(low, 0)
        return np.clip((image - min_value) / ((high - min_value) or 1), 0, 1)


@dataclass(frozen=True)
class _Orientation(OutputTransform):
    """Converts the solver's image to the orientation and sign of the output."""

    is_transposed: bool
    flip_axes: tuple[int, ...]
    is_negated: bool = False

    def transform_image(self, image: Array) -> Array:
        return self._reorder_pixels(-image if self.is_negated else image)

    def transform_error_map(self, error_map: Array) -> Array:
        return self._reorder_pixels(error_map)

    def invert_geometry(self, image: ArrayLike) -> Array:
        """Convert an image in the output's orientation to that of the solver."""
        return self._transpose_image(np.flip(np.atleast_2d(image), self.flip_axes))

    def _reorder_pixels(self, image: Array) -> Array:
        return np.ascontiguousarray(np.flip(self._transpose_image(image), self.flip_axes))

    def _transpose_image(self, image: Array) -> Array:
        return image.swapaxes(0, 1) if self.is_transposed else image


@dataclass(frozen=True, eq=False)
class _ReferenceFit(OutputTransform):
    """Fits each image to `reference` separately. `gain` is that of the recovered image."""

    reference: Array
    gain: float

    def transform_image(self, image: Array) -> Array:
        return _fit_gain_and_offset(image, self.reference)

    def transform_error_map(self, error_map: Array) -> Array:
        return error_map * np.float32(self.gain)

    @property
    def mse_scale(self) -> float:
        return self.gain**2


@dataclass
class WarmStart:
    """The state that `recover_acquisition` reads and updates across the updates of a `LiveRun`.

    Attributes
    ----------
    image, noise_std
        The solver's previous result and noise level, before any output transform.
    sync_errors
        The previous sync errors, which are then not searched for again.
    fold_images
        The previous image of each cross-validation fold.
    """

    image: Array | None = None
    noise_std: float | None = None
    sync_errors: tuple[SyncError, ...] | None = None
    fold_images: dict[int, Array] = field(default_factory=dict)


def recover_readings(
    readings: ArrayLike,
    patterns: PatternSource,
    size: tuple[int, int] | None = None,
    *,
    pairs: bool | None = None,
    dark: float | None = None,
    noise: float | Literal["auto"] | None = None,
    ratio: float | None = None,
    column_major: bool = False,
    flip: str | None = None,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    repair: bool = True,
    solver: SolverLike | None = None,
    prior: DenoiseFunction | None = None,
    x0: ArrayLike | None = None,
    effort: str | None = None,
    callback: Callback | None = None,
    **options: object,
) -> CameraRecovery:
    """Recover an image from the readings of a single-pixel camera with any gain.

    Parameters
    ----------
    readings : array_like
        One row or column per channel. NaN marks a missing reading, and the acquisition may be
        incomplete. Complex readings of real patterns yield a complex image.
    patterns : PatternSet, Path, str, array_like or Patterns
        A `PatternSet` or the `Path` of its directory; a name in `catalog.ORDERS`; a list of natural
        Hadamard indices; a matrix or a stack of patterns; or a `Patterns` operator.
    size : tuple of int, optional
        The image shape (H, W), if the patterns do not define it.
    pairs : bool, optional
        Whether + and - readings alternate. By default this is inferred from the number of readings
        or, for a named order, from all pairs having the same sum.
    dark : float, optional
        The reading with no light. An unknown value costs one measurement, and also the image mean
        if all patterns are equally bright.
    noise : float or "auto", optional
        The standard deviation of one reading. By default it is measured from the sums of pairs or
        phases. For other readings, and for "auto", it is estimated from held-out measurements.
    ratio : float, optional
        Use only this many patterns per pixel, sampled with a preference for coarse ones.
    column_major : bool, default False
        Whether flattened patterns are in column-major order, as in MATLAB.
    flip : {"vertical", "horizontal", "both"}, optional
        Mirror the result.
    seed : int, default 0
        The seed of a "variable-density" order, and of the sample that `ratio` selects.
    dtype : dtype, optional
        A complex type requests a complex image, which complex patterns alone do not imply.
    repair : bool, default True
        Whether to repair outliers, clipping, drift, and dropped or duplicated readings.
    solver, prior, x0, effort, callback, **options
        As for `recover`.

    Returns
    -------
    CameraRecovery
        The image in the units of the readings, with `notes`, `rejected`, `drift` and `doubt`.

    Raises
    ------
    InputError
        If the readings do not match the patterns, or too few of them are valid.

    See Also
    --------
    LiveRun : The same recovery while the readings arrive.

    Examples
    --------
    >>> import cs_image
    >>> image = cs_image.sample("camera")[::16, ::16]
    >>> patterns = cs_image.PatternSet.plan(image.shape, ratio=0.5)
    >>> readings = [image[frame].sum() for frame in patterns.frames()]
    >>> cs_image.recover_readings(readings, patterns).image.shape
    (32, 32)
    """
    config = CameraConfig(
        size=size,
        pairs=pairs,
        dark=dark,
        ratio=ratio,
        column_major=column_major,
        flip=flip,
        seed=seed,
        is_complex=is_complex_dtype(dtype),
        repair=repair,
    )
    solver_config = SolverConfig.from_keywords(
        solver=solver, prior=prior, noise=noise, x0=x0, effort=effort, **options
    )
    acquisition = match_readings(readings, patterns, config)
    return recover_acquisition(acquisition, config, solver_config, callback)


def is_complex_dtype(dtype: DTypeLike | None) -> bool:
    """Return whether the `dtype` argument requests a complex image."""
    return dtype is not None and np.dtype(dtype).kind == "c"


def recover_acquisition(
    acquisition: Acquisition,
    config: CameraConfig,
    solver_config: SolverConfig,
    callback: Callback | None = None,
    *,
    warm_start: WarmStart | None = None,
) -> CameraRecovery:
    """Repair the readings, solve for the image, and attach the report.

    `solver_config.noise` is the noise of one reading, and `solver_config.x0` is in the output's
    orientation.
    """
    if solver_config.noise != "auto":
        check_number("noise", solver_config.noise)
    orientation = _select_orientation(acquisition, config.flip)
    state = warm_start or WarmStart()
    is_warm = state.image is not None

    repaired = repair_readings(acquisition, config.dark, state.sync_errors)
    if not config.repair:
        repaired = discard_repairs(acquisition, repaired)
    report = repaired.report

    system = build_system(acquisition, repaired.table, config, solver_config)
    reading_noise_std = _get_reading_noise_std(solver_config, repaired.table)
    noise_gain = acquisition.layout.noise_gain
    noise_std = state.noise_std if reading_noise_std is None else reading_noise_std * noise_gain
    x0 = state.image if solver_config.x0 is None else orientation.invert_geometry(solver_config.x0)
    result, system = solve_system(system, noise_std, x0, callback)
    state.image = result.image
    state.noise_std = result.noise
    state.sync_errors = repaired.sync_errors

    is_negated = not system.is_complex and bool(result.image.mean() < -result.image.std() / 2)
    notes = _list_notes(acquisition, report, is_negated=is_negated)
    mismatch_note = None if is_warm else _diagnose_result(acquisition, repaired.table, result)
    if mismatch_note:
        notes.append(mismatch_note)
    unreliable_reason = find_unreliable_reason(
        result,
        system,
        report,
        has_pattern_mismatch=mismatch_note is not None,
        has_user_x0=solver_config.x0 is not None,
        is_noise_known=reading_noise_std is not None,
    )

    mse_estimator: MseEstimator | None
    if unreliable_reason:
        mse_estimator = None
    elif not isinstance(system.op, Patterns | np.ndarray):
        mse_estimator = CrossValidationEstimator(
            system=system,
            acquisition=acquisition,
            image=result.image,
            peak=result.peak,
            noise_std=result.noise,
            is_noise_known=reading_noise_std is not None,
            outlier_risk=report.outlier_risk,
            fold_images=state.fold_images,
        )
    elif is_warm:
        mse_estimator = ColdStartEstimator(system=system, noise_std=result.noise)
    else:
        mse_estimator = result.mse_estimator

    # The error map assumes valid data, but not an estimate of the total error.
    has_invalid_data = bool(report.unresolved or mismatch_note)
    return result.apply_transform(replace(orientation, is_negated=is_negated)).to_subclass(
        CameraRecovery,
        noise=result.noise / noise_gain,
        mse_estimator=mse_estimator,
        error_map_estimator=None if has_invalid_data else result.error_map_estimator,
        measurement_count=_count_real_measurements(system),
        notes=tuple(notes),
        fault_report=report,
        doubt=unreliable_reason,
    )


def _select_orientation(acquisition: Acquisition, flip: str | None) -> _Orientation:
    if flip is None:
        return _Orientation(acquisition.is_transposed, flip_axes=())
    check_choice("flip", flip, FLIPS)
    return _Orientation(acquisition.is_transposed, flip_axes=FLIPS[flip])


def _get_reading_noise_std(config: SolverConfig, table: MeasurementTable) -> float | None:
    """Return the specified or measured noise of one reading, or None to estimate it."""
    if config.noise == "auto":
        return None
    return table.reading_noise_std if config.noise is None else config.noise


def _count_real_measurements(system: CameraSystem) -> int:
    count = system.row_count * system.values.shape[1]
    return 2 * count if np.iscomplexobj(system.values) else count


def _list_notes(acquisition: Acquisition, report: FaultReport, *, is_negated: bool) -> list[str]:
    notes = [*acquisition.notes, *report.notes]
    if (acquisition.surplus or 0) + report.dropped_count < 0:
        notes.append(
            f"the run has {acquisition.reading_count:,} of its"
            f" {acquisition.expected_reading_count:,} readings"
        )
    if is_negated:
        notes.append("the readings fall as the light rises, so their sign was reversed")
    return notes


def _diagnose_result(
    acquisition: Acquisition, table: MeasurementTable, result: Recovery
) -> str | None:
    """Return a note if the result indicates that the patterns do not describe the readings."""
    if isinstance(acquisition.op, np.ndarray):
        if result.status is Status.STALLED and np.isrealobj(result.image):
            return "no real picture explains the readings; if it has a phase, give --complex"
        return None
    strongest_channel = int(np.argmax(np.nanstd(table.values, axis=0)))
    return diagnose_pattern_mismatch(
        acquisition.op,
        table.values[:, strongest_channel].real,
        np.atleast_3d(result.image)[..., strongest_channel].real,
        is_order_known=acquisition.is_from_pattern_set,
    )


def _fit_gain_and_offset(image: Array, reference: Array) -> Array:
    """Return the affine function of `image` that is closest to `reference`."""
    if np.iscomplexobj(image) and np.isrealobj(reference):
        image = np.abs(image)
    design = np.column_stack([image.ravel() / (compute_rms(image) or 1), np.ones(image.size)])
    fitted = design @ np.linalg.lstsq(design, reference.ravel())[0]
    return as_float_image(fitted.reshape(image.shape))
