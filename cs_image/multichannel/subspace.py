"""Dimensionality reduction for many channels that one operator measured, as in a spectrometer.

Mixing such channels mixes their measurements in the same way. So the few principal components that
hold the image can be found before any solve, and most of the noise stays in the other components.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array, compute_rms
from cs_image.imaging.color import mix_channels
from cs_image.multichannel.grouping import compute_thumbnail, group_channels
from cs_image.operators.base import PictureOperator
from cs_image.operators.normalized import Normalized, generate_white_noise
from cs_image.operators.projection import Projection

MAX_COMPONENT_COUNT = 24
"""The largest rank of a subspace. An image with no more channels than this is not reduced."""
# Keep a component whose singular value exceeds this multiple of the largest one of pure noise.
_NOISE_MARGIN = 1.1
# Drop a component below this fraction of the signal, as it is lost in the first one's error.
_MIN_RELATIVE_AMPLITUDE = 2e-4
# A region of one channel is signal if it exceeds this many standard deviations of the noise.
_MIN_Z_SCORE = 6
# The part outside the subspace must be noise, or at most this fraction of the signal.
_MAX_RELATIVE_RESIDUAL = 0.02
# That part counts as noise up to these multiples of a stated and of an estimated noise level.
_STATED_NOISE_MARGIN = 1.5
_ESTIMATED_NOISE_MARGIN = 2.5
# The part outside the subspace is estimated linearly if this fraction of its power is signal.
_MIN_SIGNAL_FRACTION = 0.5
_NOISE_PROBE_COUNT = 16
# Back-projecting this many channels at a time limits the memory.
_BATCH_SIZE = 64
# The parameters of the randomized singular value decomposition.
_OVERSAMPLING = 8
_POWER_ITERATIONS = 4
# A singular value below this fraction of the largest is floating-point rounding.
_RANK_TOLERANCE = 1e-5


@dataclass(frozen=True)
class SpectralSubspace:
    """A subspace of the channels, and what lies outside it.

    Attributes
    ----------
    axes : ndarray
        The orthonormal rows that mix the channels into components.
    noise_std : float
        The standard deviation of the noise in each measurement.
    remainder : ndarray or None
        A linear estimate of the planes outside the subspace, or None if they are all noise.
    squared_error : float
        What the reduction adds to the squared error of the components.
    """

    axes: Array
    noise_std: float
    remainder: Array | None
    squared_error: float


class SpectralAnalysis:
    """The analysis of a (channels, count) array `y` of measurements, all taken by `op`.

    `estimate_noise_std` takes an operator and the measurements of one channel.
    """

    def __init__(
        self,
        op: PictureOperator,
        y: Array,
        estimate_noise_std: Callable[[PictureOperator, Array], float],
    ) -> None:
        self._op = Normalized(op)
        self._y = y.astype(float, copy=False)
        self._estimate_noise_std = estimate_noise_std
        self._mean_direction = self._op.forward(np.ones(op.shape))
        self._mean_direction /= np.linalg.norm(self._mean_direction) or 1
        probes = [generate_white_noise((op.count,), seed) for seed in range(_NOISE_PROBE_COUNT)]
        self._noise_thumbnails = self._compute_thumbnails(np.array(probes))
        self._thumbnails = self._compute_thumbnails(y)

    def group_channels(self) -> list[list[int]]:
        """Group correlated channels. Those below the noise join the largest group."""
        has_signal = self._compute_z_scores(self._y, self._thumbnails) > _MIN_Z_SCORE
        signal_channels = np.flatnonzero(has_signal)
        groups = group_channels(self._thumbnails[signal_channels], max_amplitude_ratio=math.inf)
        channel_lists = [signal_channels[group.channels].tolist() for group in groups]
        largest, *others = sorted(channel_lists, key=len, reverse=True) or [[]]
        return [sorted([*largest, *np.flatnonzero(~has_signal).tolist()]), *others]

    def fit_subspace(self, channels: list[int], noise_std: float | None) -> SpectralSubspace | None:
        """Return the subspace of `channels`, or None if they are few or do not have low rank."""
        y = self._y[channels]
        if min(y.shape) <= MAX_COMPONENT_COUNT:
            return None
        rank = min(MAX_COMPONENT_COUNT, min(y.shape) // 2)
        signal_rms = math.sqrt(self._compute_ac_powers(y).mean())
        axes, singular_values = _compute_truncated_svd(y, rank)
        tail_energy = max(np.sum(y**2) - np.sum(singular_values**2), 0)
        tail_std = math.sqrt(tail_energy / math.prod(size - rank for size in y.shape))
        is_tail_negligible = tail_std <= _MAX_RELATIVE_RESIDUAL * signal_rms
        if not is_tail_negligible and tail_std > self._bound_noise_std(y, noise_std):
            return None

        noise_std = tail_std if noise_std is None else noise_std
        noise_threshold = _NOISE_MARGIN * noise_std * sum(map(math.sqrt, y.shape))
        signal_threshold = _MIN_RELATIVE_AMPLITUDE * signal_rms * math.sqrt(y.size)
        axes = axes[singular_values > max(noise_threshold, signal_threshold)]
        if not len(axes):
            return None
        if noise_std > _MIN_RELATIVE_AMPLITUDE * signal_rms:
            axes = self._add_narrow_lines(axes, y, self._thumbnails[channels])
        return self._build_subspace(axes, _remove_subspace(axes, y), noise_std, signal_rms)

    def _add_narrow_lines(self, axes: Array, y: Array, thumbnails: Array) -> Array:
        """Add an axis for each channel with a feature that is weaker than the noise of them all."""
        residual_thumbnails = thumbnails - mix_channels(mix_channels(thumbnails, axes), axes.T)
        z_scores = self._compute_z_scores(_remove_subspace(axes, y), residual_thumbnails)
        line_count = min(np.count_nonzero(z_scores > _MIN_Z_SCORE), MAX_COMPONENT_COUNT)
        if not line_count:
            return axes
        unit_vectors = np.equal.outer(np.argsort(-z_scores)[:line_count], np.arange(len(y)))
        return np.linalg.qr(np.vstack([axes, unit_vectors]).T)[0].T

    def _bound_noise_std(self, y: Array, stated_std: float | None) -> float:
        """Bound the noise from one channel, since uncorrelated channels also look like noise."""
        if stated_std is not None:
            return _STATED_NOISE_MARGIN * stated_std
        upper_quartile_channel = np.argsort(self._compute_ac_powers(y))[3 * len(y) // 4]
        noise_std = self._estimate_noise_std(self._op, y[upper_quartile_channel])
        return _ESTIMATED_NOISE_MARGIN * noise_std

    def _build_subspace(
        self, axes: Array, residual: Array, noise_std: float, signal_rms: float
    ) -> SpectralSubspace:
        op = self._op
        squared_error = axes.size * noise_std**2
        residual_rms = compute_rms(residual)
        signal_fraction = max(1 - (noise_std / (residual_rms or math.inf)) ** 2, 0)
        is_negligible = residual_rms < 10 * _MIN_RELATIVE_AMPLITUDE * signal_rms
        if signal_fraction < _MIN_SIGNAL_FRACTION or is_negligible:
            return SpectralSubspace(axes, noise_std, None, squared_error / op.gain**2)

        projection = Projection(op)
        planes = [projection(y * (signal_fraction / op.gain), max_iter=5).x for y in residual]
        # The remainder is nearly white, so the ratio tells how much of it is unmeasured.
        error_factor = math.prod(op.shape) / op.count - signal_fraction
        squared_error += residual.size * residual_rms**2 * signal_fraction * error_factor
        remainder = np.array(planes, np.float32)
        return SpectralSubspace(axes, noise_std, remainder, squared_error / op.gain**2)

    def _compute_ac_powers(self, y: Array) -> Array:
        """Return the mean square of each channel's measurements, without those of its mean."""
        energies = np.einsum("ij,ij->i", y, y, dtype=float) - (y @ self._mean_direction) ** 2
        return np.maximum(energies, 0) / y.shape[1]

    def _compute_thumbnails(self, y: Array) -> Array:
        """Return thumbnails of Aᵀy. Its artifacts are alike in all channels, so they do no harm."""
        thumbnails = []
        for batch in np.array_split(y, math.ceil(len(y) / _BATCH_SIZE)):
            centered = batch - np.outer(batch @ self._mean_direction, self._mean_direction)
            planes = np.array([self._op.adjoint(values) for values in centered])
            thumbnails.append(compute_thumbnail(planes))
        return np.concatenate(thumbnails)

    def _compute_z_scores(self, y: Array, thumbnails: Array) -> Array:
        """Return each channel's largest local mean, in standard deviations for pure noise."""
        from scipy.ndimage import uniform_filter

        z_scores = []
        for window_size in (1, 2, 4):
            means = uniform_filter(thumbnails, window_size, mode="constant", axes=(1, 2))
            noise = uniform_filter(
                self._noise_thumbnails, window_size, mode="constant", axes=(1, 2)
            )
            z_scores.append(np.abs(means).max(axis=(1, 2)) / (compute_rms(noise) or math.inf))
        return np.max(z_scores, axis=0) / np.sqrt(self._compute_ac_powers(y) + 1e-300)


def find_spectral_subspace(image: Array) -> Array | None:
    """Return the axes that span a real (H, W, channels) image, if it has low spectral rank."""
    if np.iscomplexobj(image) or math.prod(image.shape[2:]) <= MAX_COMPONENT_COUNT:
        return None
    channels = image.reshape(-1, image.shape[2]).T
    max_rank = 2 * MAX_COMPONENT_COUNT  # The principal components and the narrow lines.
    axes, singular_values = _compute_truncated_svd(channels, min(max_rank + 1, *channels.shape))
    threshold = _RANK_TOLERANCE * singular_values[0]
    return axes[singular_values > threshold] if singular_values[-1] < threshold else None


def _remove_subspace(axes: Array, y: Array) -> Array:
    return y - axes.T @ (axes @ y)


def _compute_truncated_svd(matrix: Array, rank: int) -> tuple[Array, Array]:
    """Return the first left singular vectors as rows, and their values, by subspace iteration."""
    basis = matrix @ generate_white_noise((matrix.shape[1], rank + _OVERSAMPLING), 0)
    for _ in range(_POWER_ITERATIONS):
        right_basis = np.linalg.qr(matrix.T @ basis)[0]
        basis = np.linalg.qr(matrix @ right_basis)[0]
    rotation, singular_values, _ = np.linalg.svd(basis.T @ matrix, full_matrices=False)
    return (basis @ rotation).T[:rank], singular_values[:rank]
