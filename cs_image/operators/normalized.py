"""Scaling of any operator to rows of unit norm, and numerical tests of its structure."""

import math

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.operators.base import Operator, PictureOperator, Preconditioner

# The products that estimate the row energies. More probes reduce the variance of the estimate.
_PROBE_COUNT = 8
# Rows are equalized if their energies span more than this ratio. The probes alone cause about 6.
_MAX_UNIFORM_ENERGY_RATIO = 30
# A row with less than this fraction of the largest energy counts as zero.
_MIN_RELATIVE_ROW_ENERGY = 1e-12
# The mean dominates if a constant image of unit norm has measurements with more energy than this.
_DOMINANT_MEAN_ENERGY = 8
# Outside this range of gains, the products of the operator would overflow or underflow float32.
_MIN_FLOAT32_GAIN = 1e-9
_MAX_FLOAT32_GAIN = 1e9
# A Aᵀ counts as a multiple of the identity if it reproduces a random probe to this RMS error.
_TIGHT_FRAME_TOLERANCE = 1e-4


def generate_white_noise(shape: tuple[int, ...], seed: int) -> Array:
    """Return seeded float32 standard normal noise, with its mean removed unless it is a scalar."""
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return noise - noise.mean() if noise.size > 1 else noise


def estimate_common_row_norm(op: Operator, dtype: type = np.float64) -> float | None:
    """Return the norm of the rows if they are orthogonal and have equal norms, or else None."""
    probe: Array = np.random.default_rng(0).standard_normal(op.count).astype(dtype)
    back_projection = op.adjoint(probe)
    rms_ratio = compute_rms(back_projection) / compute_rms(probe)
    row_energy = rms_ratio**2 * back_projection.size / op.count
    if not row_energy > 0:
        return None
    error = compute_rms(op.forward(back_projection) / row_energy - probe)
    return math.sqrt(row_energy) if error < _TIGHT_FRAME_TOLERANCE else None


class Normalized(PictureOperator):
    """`op` divided by its `gain`, the RMS of its measurements of zero-mean white noise of RMS 1.

    It is `orthonormal` if the rows of `op` are orthogonal and have equal norms.
    """

    def __init__(self, op: PictureOperator) -> None:
        self._op = op
        self.shape = op.shape
        self.count = op.count
        self.bands = op.bands
        self.random = op.random
        self.orthonormal = op.orthonormal
        self.gain = 1.0
        self._relative_row_energies: Array | float = 1.0
        self._compute_dtype: type | None = None  # None uses the dtype of the input.
        if op.orthonormal:
            return
        probe = generate_white_noise(self.shape, 0).astype(np.float64)
        approximate_gain = compute_rms(op.forward(probe))
        if not _MIN_FLOAT32_GAIN < approximate_gain < _MAX_FLOAT32_GAIN:
            self._compute_dtype = np.float64
        row_norm = estimate_common_row_norm(op, self._compute_dtype or np.float32)
        self.orthonormal = row_norm is not None
        if row_norm is None:
            self.gain, self._relative_row_energies = self._estimate_row_scales()
        else:
            self.gain = row_norm

    def _estimate_row_scales(self) -> tuple[float, Array | float]:
        """Return the gain, and the relative energy of each row, or 1 if they are nearly equal."""
        squared_responses = []
        for seed in range(_PROBE_COUNT):
            probe = np.asarray(generate_white_noise(self.shape, seed), self._compute_dtype)
            squared_responses.append(np.square(self._op.forward(probe), dtype=float))
        energies = np.mean(squared_responses, axis=0)
        nonzero_energies = energies[energies > _MIN_RELATIVE_ROW_ENERGY * energies.max()]
        if not nonzero_energies.size:  # The operator measures only the mean, or nothing.
            mean_response = compute_rms(self._op.forward(np.ones(self.shape)))
            return mean_response / math.sqrt(math.prod(self.shape)) or 1, 1.0
        mean_energy = nonzero_energies.mean()
        low_energy, high_energy = np.quantile(nonzero_energies, [0.05, 0.95])
        if high_energy > _MAX_UNIFORM_ENERGY_RATIO * low_energy:
            relative_energies = np.maximum(energies, low_energy) / mean_energy
            return math.sqrt(mean_energy), relative_energies.astype(np.float32)
        return math.sqrt(mean_energy), 1.0

    def forward(self, x: Array) -> Array:
        """Return the measurements of `x`, divided by `gain`."""
        y = self._op.forward(np.asarray(x, self._compute_dtype))
        return y if self.gain == 1 else (y / self.gain).astype(x.dtype, copy=False)

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`, divided by `gain`."""
        scaled = np.asarray(y, self._compute_dtype)
        if self.gain != 1:
            scaled = scaled / self.gain
        return self._op.adjoint(scaled).astype(y.dtype, copy=False)

    def compute_dominant_mean_response(self) -> Array | None:
        """Return the measurements of a constant image of unit norm, or None unless they dominate.

        They dominate if the rows share a large mean, as masks of 0 and 1 do.
        """
        if self.orthonormal:
            return None
        response = self.forward(np.ones(self.shape, np.float32)) / math.sqrt(math.prod(self.shape))
        return response if response @ response > _DOMINANT_MEAN_ENERGY else None

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the preconditioner of `op`, or else a diagonal one with a rank-one mean term."""
        if self.orthonormal:
            return None
        precondition = self._op.preconditioner(row_mask)
        if precondition is not None:
            return lambda b, damping: precondition(b, damping * self.gain**2)
        mean_response = self.compute_dominant_mean_response()
        if mean_response is not None and row_mask is not None:
            mean_response = mean_response * row_mask

        def solve(b: Array, damping: float) -> Array:
            diagonal = self._relative_row_energies + damping
            solution = b / diagonal
            if mean_response is None:
                return solution
            # The Sherman-Morrison formula for the diagonal plus mean_response mean_responseᵀ.
            scaled_response = mean_response / diagonal
            coefficient = scaled_response @ b / (1 + scaled_response @ mean_response)
            return (solution - scaled_response * coefficient).astype(b.dtype)

        return solve
