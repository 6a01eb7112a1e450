"""The measurements of one plane so far, and the predictor's input features from them."""

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.operators.adaptive import (
    FREQUENCY_COUNT,
    PROBE_CELL_SIZE,
    Probes,
    view_low_frequencies,
)
from cs_image.transforms.lapped import LappedTransform

# The packaged weights depend on these constants.
# The signs of this many lowest frequencies along each axis are features, since they locate edges.
_SIGNED_FREQUENCY_COUNT = 8
_PROBE_CELL_COUNT = (FREQUENCY_COUNT // PROBE_CELL_SIZE) ** 2
# Magnitudes are normalized by this fraction of the RMS of the coarsest detail.
_RELATIVE_SCALE = 0.02
# For a flat image, this fraction of the RMS of the block means replaces that RMS.
_MIN_RELATIVE_DETAIL = 1e-4
_MIN_SCALE = 1e-30  # For an image of zeros.

FEATURE_COUNT = 2 * FREQUENCY_COUNT**2 + _SIGNED_FREQUENCY_COUNT**2 + _PROBE_CELL_COUNT + 1
"""The features of a block: magnitudes, measured mask, signed magnitudes, probes and probe flag."""


class PlaneObservations:
    """The measured coefficients among the lowest 16×16 frequencies of each block of a plane.

    Attributes
    ----------
    values : ndarray of shape (block rows, block columns, 16, 16)
        The measured coefficients, and zeros elsewhere.
    is_unmeasured : ndarray of bool
        True where a coefficient exists and has not been measured.
    scale : float
        The unit of the features and the predictions. `update_statistics` sets it once.
    """

    def __init__(self, basis: LappedTransform) -> None:
        self.basis = basis
        self.is_unmeasured = ~view_low_frequencies(basis, basis.padding_mask)
        self.values = np.zeros(self.is_unmeasured.shape, np.float32)
        self.scale = 0.0
        self._probes: Probes | None = None
        self._probe_readings = np.empty(0)

    def to_transform_indices(self, indices: Array) -> Array:
        """Convert flat `indices` into `values` to flat indices into the padded transform."""
        block_rows, block_columns, u, v = np.unravel_index(indices, self.values.shape)
        rows = block_rows * self.basis.block_size + u
        columns = block_columns * self.basis.block_size + v
        return rows * self.basis.padded_shape[1] + columns

    def record_coefficients(self, indices: Array, readings: Array) -> None:
        """Store the `readings` of the coefficients at the flat `indices` into `values`."""
        self.values.put(indices, readings)
        self.is_unmeasured.put(indices, False)

    def record_probes(self, probes: Probes, readings: Array) -> None:
        """Store the `readings` of the operator `probes`."""
        self._probes = probes
        self._probe_readings = readings

    def list_measured_values(self) -> Array:
        """Return the measured coefficients, in the row-major order of the padded transform."""
        is_padding = view_low_frequencies(self.basis, self.basis.padding_mask)
        is_measured = ~(self.is_unmeasured | is_padding)
        return self.values.swapaxes(1, 2)[is_measured.swapaxes(1, 2)]

    def synthesize_detail_image(self) -> Array:
        """Return the image of the measured coefficients, without the mean of each block."""
        coefficients = np.zeros(self.basis.padded_shape, np.float32)
        blocks = view_low_frequencies(self.basis, coefficients)
        blocks[...] = self.values
        blocks[..., 0, 0] = 0
        return self.basis.inverse(coefficients)

    def update_statistics(self) -> None:
        """Update the inputs of `compute_features`. Call this once after each round."""
        if not self.scale:
            self._initialize_scale()
        if self._probes is None:
            self._probe_rms = np.zeros((*self.basis.grid_shape, _PROBE_CELL_COUNT), np.float32)
            return
        cells = self._probes.estimate_unmeasured_rms(
            self._probe_readings, self.values, is_measured=~self.is_unmeasured
        )
        self._probe_rms = self._probes.repeat_over_blocks(cells.reshape(*cells.shape[:2], -1))

    def _initialize_scale(self) -> None:
        # The feature of a block's DC coefficient is its difference from the adjacent blocks.
        means = self.values[..., 0, 0] / self.basis.dc_gains
        padded = np.pad(means, 1, mode="edge")
        neighbor_sums = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        self._dc_contrasts = (means - neighbor_sums / 4) * self.basis.block_size

        coarsest_details = self.values[..., :2, :2].reshape(-1, 4)[:, 1:]
        detail_rms = max(
            compute_rms(coarsest_details),
            compute_rms(self._probe_readings),
            _MIN_RELATIVE_DETAIL * compute_rms(means),
        )
        self.scale = _RELATIVE_SCALE * detail_rms or _MIN_SCALE

    def compute_features(self, rows: slice) -> Array:
        """Return the features of the block `rows`, as (rows, block columns, `FEATURE_COUNT`)."""
        normalized = self.values[rows] / np.float32(self.scale)
        normalized[..., 0, 0] = self._dc_contrasts[rows] / self.scale
        log_magnitudes = np.log1p(np.abs(normalized)) / 3
        grid_shape = normalized.shape[:2]
        signed = np.s_[..., :_SIGNED_FREQUENCY_COUNT, :_SIGNED_FREQUENCY_COUNT]
        groups = [
            log_magnitudes,
            ~self.is_unmeasured[rows],
            np.copysign(log_magnitudes[signed], normalized[signed]),
            np.log1p(self._probe_rms[rows] / self.scale),
            np.full(grid_shape, self._probes is not None),
        ]
        flat_groups = [group.reshape(*grid_shape, -1) for group in groups]
        return np.concatenate(flat_groups, axis=2, dtype=np.float32)
