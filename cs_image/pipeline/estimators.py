"""The data that a result keeps in order to estimate its error on demand."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.error import MseEstimator
from cs_image.estimation.refit import estimate_error_by_refit
from cs_image.imaging import color
from cs_image.operators.combinators import RowSubset
from cs_image.operators.normalized import generate_white_noise
from cs_image.pipeline.measurements import Measurements
from cs_image.solvers.base import run
from cs_image.solvers.config import SolverConfig
from cs_image.solvers.factory import filter_options, resolve_solver, select_solver
from cs_image.solvers.image import ImageProblem, ImageSolver, normalize_problem

# Quantization is detected among this many values, for converters of up to this many levels.
_QUANTIZATION_SAMPLE_COUNT = 100_000
_MAX_DETECTED_LEVELS = 4096


@dataclass(frozen=True, eq=False)
class HoldoutMseEstimator(MseEstimator):
    """The MSE of an image, as the sum of the squared errors of its subproblems.

    Attributes
    ----------
    squared_errors : tuple of float or None
        The terms that are known from the solve. None is a term without a reliable estimate.
    refit_problems : tuple of ImageProblem
        The other problems. Each is solved again with `config`, this time with holdout rows.
    """

    measurements: Measurements
    config: SolverConfig
    squared_errors: tuple[float | None, ...]
    refit_problems: tuple[ImageProblem, ...]

    def estimate_mse(self) -> float | None:
        """Return the mean squared error per sample, or None if any term is unreliable."""
        spec = self.measurements.spec
        if _has_unrecorded_quantization(self.measurements):
            return None
        terms = list(self.squared_errors)
        if self.refit_problems:
            solver = resolve_solver(self.config, is_sparse=spec.is_sparse)
            terms += [_refit_problem(solver, problem) for problem in self.refit_problems]
        total = sum(math.nan if term is None else term for term in terms)
        total += self.measurements.values.size * spec.rounding**2
        if not math.isfinite(total):
            return None
        planes_per_channel = 2 if spec.is_complex else 1
        return total * planes_per_channel / spec.sample_count


def _has_unrecorded_quantization(measurements: Measurements) -> bool:
    """Detect quantized values without `Spec.rounding`, as a version 1 file has them.

    The largest values have a far larger quantization error than `Spec.noise` states, so an estimate
    without that term would be too optimistic.
    """
    spec, values = measurements.spec, measurements.values
    if not spec.family.has_high_dynamic_range or spec.rounding or spec.noise == 0:
        return False
    distinct_count = np.unique(values[:_QUANTIZATION_SAMPLE_COUNT]).size
    return distinct_count < values.size / 2 and distinct_count <= _MAX_DETECTED_LEVELS


def _refit_problem(solver: ImageSolver, problem: ImageProblem) -> float | None:
    """Estimate the squared error of `solver` on `problem`, in the user's units."""
    normalized = normalize_problem(problem)

    def solve_rows(row_mask: Array) -> Array:
        op = RowSubset(problem.op, row_mask)
        reduced = replace(problem, op=op, y=op.reduce_measurements(problem.y))
        prepared = solver.prepare_problem(reduced)
        (result,) = run(solver, [prepared])
        return solver.to_pixels(prepared, result.x, is_final=True) / np.float32(normalized.scale)

    error = estimate_error_by_refit(normalized.op, normalized.y, normalized.noise, solve_rows)
    return None if error is None else error * normalized.scale**2


@dataclass(frozen=True, eq=False)
class ErrorMapEstimator:
    """The error map of an `image` that `config` recovered at the noise level `noise_std`."""

    measurements: Measurements
    config: SolverConfig
    image: Array
    noise_std: float

    def estimate_error_map(self, mse: float | None) -> Array:
        """Return the RMS error of each pixel. Without an `mse`, a fast simulation gives one."""
        from cs_image.estimation.error_map import estimate_error_map  # Imports scipy.ndimage.

        planes = color.split_planes(self.image, self.measurements.spec.color)
        op = self.measurements.operators[0]
        return estimate_error_map(planes, op, self.noise_std, mse, self._simulate_mse)

    def _simulate_mse(self, planes: Array) -> float:
        from cs_image.pipeline.recover import run_recovery  # That module imports this one.

        measurements = self.measurements
        reference = measurements.merge_planes([planes])
        noise = self.noise_std * generate_white_noise(measurements.values.shape, 1)
        simulated = replace(
            measurements,
            values=measurements.apply_operators(reference) + noise,
            prebuilt_operators=measurements.operators,
        )
        recovered = run_recovery(simulated, self._create_fast_config()).image
        return compute_rms(recovered - reference) ** 2

    def _create_fast_config(self) -> SolverConfig:
        config = replace(self.config, noise=self.noise_std)
        fast_config = replace(config, effort="fast")
        solver = select_solver(config, is_sparse=self.measurements.spec.is_sparse)
        has_effort = "effort" in filter_options(solver, fast_config.solver_options)
        return fast_config if has_effort else config
