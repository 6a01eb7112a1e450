"""The linear system of a camera's measurements, with its unknown offset and drift."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.instruments.camera.acquisition import Acquisition, CameraOperator, MeasurementTable
from cs_image.instruments.camera.config import CameraConfig
from cs_image.instruments.camera.faults.preview import compute_isotropic_variation
from cs_image.operators.base import PictureOperator
from cs_image.operators.combinators import OffsetInvariant, RowSubset
from cs_image.operators.dense import Patterns
from cs_image.operators.density import sample_variable_density
from cs_image.operators.factory import compute_measurement_count
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.progress import Callback
from cs_image.pipeline.recover import run_recovery
from cs_image.pipeline.results import Recovery
from cs_image.solvers.config import SolverConfig

COMPLETE_RATIO = 0.97  # Above this many measurements per pixel, a basis counts as complete.
_MAX_DRIFT_Z_SCORE = 3  # Beyond this amplitude of a drift mode, the solver contradicts the fit.


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraSystem:
    """The equations y = Ax + Σ cₖ·offsetₖ, in which the amplitudes cₖ are unknown too.

    Attributes
    ----------
    op
        The operator A, or complex patterns as an array of shape (count, H, W).
    values
        y, with shape (measurements, channels).
    row_mask
        True on the rows in use.
    drift_modes
        The offsets that represent the uncertainty of the fitted drift.
    has_unknown_offset
        Whether there is a constant offset too.
    is_random_sample
        Whether the rows are a variable-density sample, and so representative of the others.
    is_complex
        Whether x is complex.
    solver_config
        The solver's options, without `noise` and `x0`.
    """

    op: CameraOperator | Array
    values: Array
    row_mask: Array
    drift_modes: tuple[Array, ...]
    has_unknown_offset: bool
    is_random_sample: bool
    is_complex: bool
    solver_config: SolverConfig

    @property
    def row_count(self) -> int:
        """The number of rows in use."""
        return int(np.count_nonzero(self.row_mask))

    @property
    def offsets(self) -> list[Array]:
        """The vectors with an unknown amplitude: the drift modes, and then any constant."""
        offsets = list(self.drift_modes)
        if self.has_unknown_offset:
            offsets.append(np.ones(len(self.values)))
        return offsets

    def build_measurements(self, row_mask: Array, noise_std: float | None) -> Measurements:
        """Return the rows in `row_mask`, with all `offsets` projected out."""
        offsets = [offset[row_mask] for offset in self.offsets]
        row_count = np.count_nonzero(row_mask)
        if row_count <= len(offsets):
            raise InputError(
                f"too few of the readings are numbers: they give {row_count} measurements;"
                " check the file and --column"
            )
        values = self.values[row_mask]
        op: PictureOperator | Array
        if isinstance(self.op, np.ndarray):
            op = self.op[row_mask]
            if offsets:  # Complex patterns get no drift fit, so the only offset is the constant.
                op = op - op.mean(axis=0)
                values = values - values.mean(axis=0)
        else:
            op = self.op if row_mask.all() else RowSubset(self.op, row_mask)
            while offsets:
                op = OffsetInvariant(op, offsets.pop())
                values = op.reduce_measurements(values)
                offsets = [op.reduce_measurements(offset) for offset in offsets]
        dtype = np.complex64 if self.is_complex else np.float32
        return Measurements.from_operator(op, values, noise=noise_std, dtype=dtype)

    def solve_rows(
        self,
        row_mask: Array,
        noise_std: float | None,
        x0: ArrayLike | None = None,
        callback: Callback | None = None,
    ) -> Recovery:
        """Recover the image from the rows in `row_mask`. A `noise_std` of None is estimated."""
        measurements = self.build_measurements(row_mask, noise_std)
        return run_recovery(measurements, replace(self.solver_config, x0=x0), callback)

    def compute_residuals(self, image: Array, row_mask: Array) -> tuple[Array, Array]:
        """Return y − Ax minus the offsets that fit it best on `row_mask`, and their amplitudes."""
        assert not isinstance(self.op, np.ndarray)
        residuals = self.values - self.op.linear() @ image.reshape(math.prod(self.op.shape), -1)
        design = np.reshape(self.offsets, (-1, len(residuals))).T
        amplitudes = np.linalg.lstsq(design[row_mask], residuals[row_mask])[0]
        return residuals - design @ amplitudes, amplitudes


def build_system(
    acquisition: Acquisition,
    table: MeasurementTable,
    config: CameraConfig,
    solver_config: SolverConfig,
) -> CameraSystem:
    """Set up the equations for the valid rows of `table`, or the subset of `config.ratio`."""
    op = acquisition.op
    values = table.values
    has_unknown_offset = acquisition.layout.group_size == 1
    # A 0/1 Hadamard reading is half of the ±1 measurement plus a constant, so that offset remains
    # unknown even with a known dark reading.
    if has_unknown_offset and config.dark is not None and isinstance(op, Patterns | np.ndarray):
        values = values - config.dark
        has_unknown_offset = False
    system = CameraSystem(
        op=op,
        values=values,
        row_mask=np.isfinite(table.values.sum(axis=1)),
        drift_modes=tuple(table.drift_modes),
        has_unknown_offset=has_unknown_offset,
        is_random_sample=not isinstance(op, np.ndarray) and op.random,
        is_complex=acquisition.requires_complex_image or config.is_complex,
        solver_config=replace(solver_config, noise=None, x0=None),
    )
    if config.ratio is None:
        return system
    return _subsample_rows(system, config.ratio, config.seed)


def solve_system(
    system: CameraSystem, noise_std: float | None, x0: ArrayLike | None, callback: Callback | None
) -> tuple[Recovery, CameraSystem]:
    """Recover the image from all rows in use, and return it with the system that it solves.

    That system has no drift modes if the solver misused them.
    """
    result = system.solve_rows(system.row_mask, noise_std, x0, callback)
    if not system.drift_modes:
        return result, system
    _, amplitudes = system.compute_residuals(result.image, system.row_mask)
    if np.abs(amplitudes[: len(system.drift_modes)]).max() < _MAX_DRIFT_Z_SCORE:
        return result, system

    # The solver and the drift fit disagree. A wrong drift adds a localized artifact to the image,
    # so the solution with the lower total variation is kept.
    fixed_system = replace(system, drift_modes=())
    fixed_result = fixed_system.solve_rows(system.row_mask, result.noise, x0, callback)
    if compute_isotropic_variation(fixed_result.image) < compute_isotropic_variation(result.image):
        return fixed_result, fixed_system
    return result, system


def _subsample_rows(system: CameraSystem, ratio: float, seed: int) -> CameraSystem:
    """Restrict the rows in use to a variable-density sample with `ratio` rows per pixel."""
    op = system.op
    if isinstance(op, np.ndarray):
        raise InputError(f"ratio={ratio:g} is not supported with complex patterns; omit it")
    pixel_count = math.prod(op.shape)
    sample_count = max(compute_measurement_count(ratio, pixel_count), 2)
    rows = np.flatnonzero(system.row_mask)
    if sample_count > rows.size:
        raise InputError(
            f"ratio={ratio:g} requires {sample_count} patterns, but there are {rows.size}; lower it"
        )
    sample = sample_variable_density(op.compute_squared_radii()[rows], sample_count, seed)[0]
    return replace(
        system,
        row_mask=np.isin(np.arange(op.count), rows[sample]),
        is_random_sample=system.is_random_sample or rows.size > COMPLETE_RATIO * pixel_count,
    )
