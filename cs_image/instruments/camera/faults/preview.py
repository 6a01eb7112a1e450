"""Fast reconstructions that test measurements: a valid one is predictable from the others."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.tv import TotalVariationProx
from cs_image.estimation.cross_validation import assign_interleaved_folds
from cs_image.estimation.wiener import WienerFilter, fit_constant_image
from cs_image.instruments.camera.faults.robust import estimate_robust_std
from cs_image.operators.base import PictureOperator
from cs_image.operators.normalized import Normalized, generate_white_noise
from cs_image.operators.projection import Projection
from cs_image.solvers.pnp.admm import AdmmState

_FOLD_COUNT = 4  # Each fold of `predict_out_of_fold` costs one preview.
_RELATIVE_SIGMAS = np.geomspace(1, 0.06, 12)  # One per iteration, relative to the image contrast.
_DAMPING = 0.02  # Of the data-consistency step. A larger value follows the measurements less.
_MOMENTUM = 0.4
_MAX_PROJECTION_ITER = 8
_MIN_FLAT_RESPONSE = 1e-3  # Below this RMS / operator gain, the operator ignores the image mean.

_SAMPLE_IMAGE_COUNT = 8  # Synthetic or shifted images from which a row's response is estimated.
_FIRST_BIN_SIZE = 12  # Rows are binned by response rank, starting with a bin of this size ...
_BIN_GROWTH = 1.5  # ... and growing by this factor.
_MAX_BIN_START = 0.7  # No bin starts beyond this fraction of the rows.
_COARSE_ROW_DIVISOR = 20  # One row in so many is coarse ...
_MIN_COARSE_RESPONSE = 4  # ... if their mean response is this multiple of the median.
_MIN_RELATIVE_STD = 1e-4  # Simulated readings can be exact, and most of them equal.

_MIN_STRUCTURE_RESPONSE = 1.5  # A row that responds this many deviations matches image structure,
_MAX_STRUCTURE_RESIDUAL = 4  # which explains a residual of up to this multiple of that response.

_FOOTPRINT_SAMPLE_COUNT = 5  # Patterns whose support is counted.
_FOOTPRINT_THRESHOLD = 0.2  # The support is where a pattern exceeds this fraction of its maximum.
_GRID_SIZE = 8  # Blocks along each axis in `compute_min_block_mean`.


class _RowResponses(NamedTuple):
    """Each row's RMS response to natural images, its descending rank, and the rows in rank bins."""

    rms: Array
    ranks: Array
    bins: list[Array]


class Previewer:
    """Fast total-variation reconstructions with one operator.

    In every method, NaN in `y` marks an excluded row.

    Attributes
    ----------
    op
        The measurement operator.
    flat_response
        The measurements of an image of ones.
    measures_mean
        Whether the measurements depend on the image mean.
    is_dc_row
        True on a row that determines the image mean almost alone, and so cannot be predicted.
    """

    def __init__(self, op: PictureOperator) -> None:
        self.op = op
        self._normalized_op = Normalized(op)
        self.flat_response = op.forward(np.ones(op.shape))
        min_response = _MIN_FLAT_RESPONSE * self._normalized_op.gain
        self.measures_mean = compute_rms(self.flat_response) > min_response
        energies = self.flat_response**2
        self.is_dc_row = (energies > np.sum(energies) / 2) & self.measures_mean

    def fit_constant(self, y: Array) -> Array:
        """Return the measurements of the constant image that fits `y` best."""
        op = self._normalized_op
        _, predicted = fit_constant_image(op, np.nan_to_num(y) / op.gain, ~np.isnan(y))
        return predicted * op.gain

    def reconstruct_image(self, y: Array, damping: float = _DAMPING) -> Array:
        """Run a few iterations of total-variation ADMM.

        The low-rank denoiser is unsuitable here: it preserves an outlier's pattern as a texture.
        """
        op = self._normalized_op
        row_mask = ~np.isnan(y)
        y = np.nan_to_num(y)
        scale = compute_rms(y) or 1.0
        scaled_y = (y / scale).astype(np.float32)
        projection = Projection(op, row_mask)
        x0, predicted = fit_constant_image(op, scaled_y, row_mask)
        detail = projection(scaled_y - predicted, _DAMPING, max_iter=_MAX_PROJECTION_ITER).x
        x0 += detail
        state = AdmmState(op, scaled_y, x0, op.forward(x0))
        denoiser = TotalVariationProx()
        for sigma in (compute_rms(detail) + 1e-9) * _RELATIVE_SIGMAS:
            state.step(
                denoiser, projection, sigma=float(sigma), damping=damping, momentum=_MOMENTUM
            )
        return state.x.astype(float) * (scale / op.gain)

    def predict_measurements(self, y: Array, damping: float = _DAMPING) -> Array:
        """Return all measurements of the preview of `y`, including the excluded rows."""
        return self.op.forward(self.reconstruct_image(y, damping))

    def predict_out_of_fold(self, y: Array) -> Array:
        """Predict each measurement, except the DC row, from a preview that excludes it."""
        fold_indices = assign_interleaved_folds(~self.is_dc_row, _FOLD_COUNT)

        def predict_fold(fold_index: int) -> Array:
            return self.predict_measurements(np.where(fold_indices == fold_index, np.nan, y))

        predictions = parallel.map_parallel(predict_fold, range(_FOLD_COUNT))
        return np.choose(np.maximum(fold_indices, 0), predictions)

    def estimate_min_variation(self, y: Array) -> float:
        """Estimate the smallest total variation of an image that is consistent with `y`."""
        image = self.reconstruct_image(y)
        residuals = np.nan_to_num(y - self.op.forward(image)) / self._normalized_op.gain
        projection = Projection(self._normalized_op, ~np.isnan(y))
        image += projection(residuals, _DAMPING, max_iter=_MAX_PROJECTION_ITER).x
        return compute_isotropic_variation(image)

    @cached_property
    def _responses(self) -> _RowResponses:
        wiener = WienerFilter(self.op, None)
        images = (
            _synthesize_natural_image(wiener, self.op.shape, seed)
            for seed in range(_SAMPLE_IMAGE_COUNT)
        )
        measurements = np.array([self.op.forward(image) for image in images])
        rms = np.sqrt(np.mean(measurements**2, axis=0))
        rows_by_rank = np.argsort(-rms, kind="stable")
        bin_count = int(math.log(max(rms.size / _FIRST_BIN_SIZE, 1), _BIN_GROWTH))
        edges = (_FIRST_BIN_SIZE * (_BIN_GROWTH ** np.arange(1, bin_count) - 1) * 2).astype(int)
        bins = np.split(rows_by_rank, edges[edges < _MAX_BIN_START * rms.size])
        return _RowResponses(rms=rms, ranks=np.argsort(rows_by_rank), bins=bins)

    @cached_property
    def is_coarse_row(self) -> Array:
        """True on the rows that respond most to natural images, if far more than the others."""
        rms, ranks, _ = self._responses
        is_top_row = ranks < max(ranks.size // _COARSE_ROW_DIVISOR, _FIRST_BIN_SIZE)
        return is_top_row & (rms[is_top_row].mean() > _MIN_COARSE_RESPONSE * np.median(rms))

    def estimate_residual_std(self, residuals: Array) -> Array:
        """Estimate the standard deviation of each row's residual. Coarse rows have larger ones."""
        rms, ranks, bins = self._responses
        bin_stds = [estimate_robust_std(residuals[rows]) for rows in bins]
        monotonic_stds = np.maximum.accumulate(bin_stds[::-1])[::-1]
        row_stds = np.interp(ranks, [ranks[rows].mean() for rows in bins], monotonic_stds)
        # The coarsest rows exceed even the scale of their own bin.
        excess = np.maximum(rms / (np.median(rms[bins[0]]) or np.inf), 1)
        overall_rms = compute_rms(np.nan_to_num(residuals[~self.is_dc_row]))
        return np.maximum(row_stds * excess, _MIN_RELATIVE_STD * overall_rms + 1e-150)

    def find_structured_rows(self, y: Array, image: Array) -> Array:
        """Return a mask of the rows whose residual the shift-invariant structure explains.

        For example, a horizon in `image` raises the response of all horizontal stripe patterns.
        """
        shifts = np.random.default_rng(0).integers(0, image.shape, (_SAMPLE_IMAGE_COUNT, 2))
        centered = image - image.mean()
        powers = [self.op.forward(np.roll(centered, tuple(shift), (0, 1))) ** 2 for shift in shifts]
        rms = np.sqrt(np.mean(powers, axis=0))
        is_prominent = rms > _MIN_STRUCTURE_RESPONSE * self.estimate_residual_std(rms)
        residuals = y - self.op.forward(image)
        return is_prominent & (np.abs(residuals) < _MAX_STRUCTURE_RESIDUAL * rms)

    @cached_property
    def footprint(self) -> float:
        """The typical number of pixels in a pattern's support."""
        support_sizes = []
        for row in np.linspace(0, self.op.count - 1, _FOOTPRINT_SAMPLE_COUNT).astype(int):
            magnitudes = np.abs(self.op.adjoint((np.arange(self.op.count) == row).astype(float)))
            is_in_support = magnitudes > _FOOTPRINT_THRESHOLD * magnitudes.max()
            support_sizes.append(np.count_nonzero(is_in_support))
        return float(np.median(support_sizes))


def compute_isotropic_variation(image: Array) -> float:
    """Return the isotropic total variation of a real or complex image, summed over channels."""
    vertical, horizontal = (
        np.diff(image, axis=axis, append=np.take(image, [-1], axis)) for axis in (0, 1)
    )
    return float(np.hypot(np.abs(vertical), np.abs(horizontal)).sum())


def compute_min_block_mean(image: Array) -> float:
    """Return the smallest mean over the blocks of a coarse grid, in which ringing averages out."""
    row_starts, column_starts = (
        np.unique(np.arange(_GRID_SIZE) * size // _GRID_SIZE) for size in image.shape
    )

    def sum_blocks(plane: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(plane, row_starts), column_starts, axis=1)

    return float(np.min(sum_blocks(image) / sum_blocks(np.ones_like(image))))


def _synthesize_natural_image(wiener: WienerFilter, shape: tuple[int, ...], seed: int) -> Array:
    """Return a zero-mean image with a natural spectrum, and horizontal and vertical edges."""
    texture = wiener.synthesize_image(generate_white_noise(shape, seed))
    random_walks = (
        np.cumsum(generate_white_noise((size,), seed + size)) / math.sqrt(size) for size in shape
    )
    image = texture + np.add.outer(*random_walks)
    return image - image.mean()
