"""The linear map from a camera's frames to an operator's measurements."""

from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array


@dataclass(frozen=True)
class FrameLayout:
    """Each measurement as a weighted sum of the readings of one group of frames.

    A group is one frame, a pair, or three phases. The weights of a pair or of three phases sum to
    zero, which cancels any detector offset.

    Attributes
    ----------
    frame_indices
        The frames of each group, with shape (measurements, group_size).
    weights
        The weight of each of those frames' readings, with the same shape.
    frames_per_pattern
        Consecutive frames that display one pattern. Four phases form two groups of two.
    is_half_lit
        Whether every group is known to pass half of the light, on average over its frames. All
        groups then have the same baseline.
    """

    frame_indices: Array
    weights: Array
    frames_per_pattern: int
    is_half_lit: bool = False

    @classmethod
    def from_display_order(
        cls, pattern_indices: Array, *, pairs: bool, weight: float = 1.0, is_half_lit: bool = False
    ) -> FrameLayout:
        """Build the layout of patterns that are displayed alone, or followed by their complement.

        Measurement i belongs to the pattern at position ``pattern_indices[i]`` of the sequence.
        """
        signs = np.array([1, -1] if pairs else [1])
        frame_indices = np.add.outer(pattern_indices * signs.size, np.arange(signs.size))
        return cls(
            frame_indices=frame_indices,
            weights=np.broadcast_to(weight * signs, frame_indices.shape),
            frames_per_pattern=signs.size,
            is_half_lit=is_half_lit,
        )

    @property
    def group_size(self) -> int:
        """The number of frames in a group."""
        return self.frame_indices.shape[1]

    @property
    def frame_count(self) -> int:
        """The number of frames of all patterns, including those that no measurement uses."""
        pattern_count = int(self.frame_indices.max()) // self.frames_per_pattern + 1
        return pattern_count * self.frames_per_pattern

    @property
    def times(self) -> Array:
        """The acquisition time of each measurement, in frames."""
        return self.frame_indices.mean(axis=1)

    @property
    def noise_gain(self) -> float:
        """The noise standard deviation of a measurement, divided by that of a reading."""
        return float(np.median(np.linalg.norm(self.weights, axis=1)))

    def combine_readings(self, groups: Array) -> Array:
        """Return the measurements for `groups` of shape (measurements, group_size[, channels])."""
        return np.einsum("ij,ij...->i...", self.weights, groups)

    def synthesize_readings(self, y: Array) -> Array:
        """Return the grouped readings, minus their baseline, that yield one channel's `y`."""
        contributions = self.weights * (y / np.sum(self.weights**2, axis=1))[:, None]
        # Three phases give two measurements, so a frame can belong to two groups.
        readings = np.bincount(self.frame_indices.ravel(), contributions.ravel())
        return readings[self.frame_indices]
