"""One iteration of plug-and-play ADMM with momentum."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cs_image._util import memory, parallel
from cs_image._util.arrays import Array, as_kernel_array, compute_rms
from cs_image.denoisers.base import DenoiseFunction
from cs_image.kernels.planes import clip_and_extrapolate, update_residuals
from cs_image.operators.base import Operator
from cs_image.operators.projection import Correction, Projection
from cs_image.solvers.image import UNBOUNDED
from cs_image.solvers.pnp.custom_denoiser import check_denoiser_output

# Each projection is warm-started from the previous one, so a loose tolerance is exact in the limit.
_PROJECTION_TOLERANCE = 0.02
_MAX_PROJECTION_ITERATIONS = 12
# Noisy measurements are inconsistent, so their projection stops at a step of this fraction of σ.
_MIN_STEP_SCALE = 0.06


class AdmmState:
    """The iterate `x` and its `residual` y − Ax, for an operator with unit-norm rows.

    `predicted` is A x0. Each step allocates a new `x`, but overwrites `residual`.
    """

    def __init__(
        self,
        op: Operator,
        y: Array,
        x0: Array,
        predicted: Array,
        bounds: tuple[float, float] = UNBOUNDED,
    ) -> None:
        self._op = op
        self._y = y
        self._y_rms = compute_rms(y) or 1
        self._bounds = tuple(map(float, bounds))
        self.x = x0
        self.residual = memory.copy_array(y)
        self.residual -= predicted
        self.relative_residual = compute_rms(self.residual) / self._y_rms
        self._extrapolated = memory.copy_array(x0)
        self._extrapolated_residual = memory.copy_array(self.residual)
        # The extrapolated residual plus A u. Only the measurements of the dual variable u matter.
        self._target_residual = memory.copy_array(self.residual)
        self._warm_start: Correction | None = None

    def step(
        self,
        denoiser: DenoiseFunction,
        projection: Projection,
        *,
        sigma: float,
        damping: float,
        momentum: float,
    ) -> None:
        """Take a damped data-consistency step on the rows of `projection`, then denoise."""
        predicted_correction = self._enforce_consistency(projection, sigma, damping)
        self._denoise_iterate(denoiser, sigma, momentum)
        self._update_residuals(predicted_correction, momentum)
        # The dual variable of a holdout row stays zero.
        holdout_rows = projection.excluded_rows
        self._target_residual[holdout_rows] = self._extrapolated_residual[holdout_rows]

    def _enforce_consistency(self, projection: Projection, sigma: float, damping: float) -> Array:
        """Correct the extrapolated point in place, and return the correction's measurements."""
        correction = projection(
            self._target_residual,
            damping,
            warm_start=self._warm_start,
            tolerance=_PROJECTION_TOLERANCE,
            max_iter=_MAX_PROJECTION_ITERATIONS,
            min_step_rms=_MIN_STEP_SCALE * sigma if damping else 0,
        )
        _map_chunks(np.add, self._extrapolated, correction.x, self._extrapolated)
        self._warm_start = None if self._op.orthonormal else correction
        return correction.predicted

    def _denoise_iterate(self, denoiser: DenoiseFunction, sigma: float, momentum: float) -> None:
        previous = self.x
        denoised = np.asarray(denoiser(self._extrapolated, sigma))
        check_denoiser_output(denoised, previous.shape)
        denoised = as_kernel_array(denoised.astype(previous.dtype, copy=False), previous.shape)
        self.x = memory.allocate_like(previous)
        kernel = partial(clip_and_extrapolate, *self._bounds, momentum)
        _map_chunks(kernel, denoised, previous, self.x, self._extrapolated)

    def _update_residuals(self, predicted_correction: Array, momentum: float) -> None:
        y = self._y
        predicted = np.require(self._op.forward(self.x), y.dtype, ["C", "W"])
        squared_norms = _map_chunks(
            partial(update_residuals, momentum),
            y,
            as_kernel_array(predicted, y.shape),
            np.require(predicted_correction, y.dtype, ["C", "W"]),
            self.residual,
            self._extrapolated_residual,
            self._target_residual,
        )
        self.relative_residual = math.sqrt(sum(squared_norms) / max(y.size, 1)) / self._y_rms


def _map_chunks[T](function: Callable[..., T], *arrays: Array) -> list[T]:
    """Call `function` in parallel, on corresponding chunks of the flattened `arrays`."""
    vectors = [array.reshape(-1) for array in arrays]

    def process_chunk(chunk: slice) -> T:
        return function(*(vector[chunk] for vector in vectors))

    return parallel.map_strips(process_chunk, vectors[0].shape)
