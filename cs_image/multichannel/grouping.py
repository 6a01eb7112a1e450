"""Grouping of the channels that are correlated enough to be solved jointly."""

from typing import NamedTuple

import numpy as np

from cs_image._util.arrays import Array

# Channels whose gradients correlate less than this gain nothing from each other.
_MIN_CORRELATION = 0.5
# One σ serves a whole group, so a channel that is weaker by this factor starts another group.
_MAX_AMPLITUDE_RATIO = 12
# A thumbnail has this many cells along each axis, unless these would be smaller than the minimum.
_THUMBNAIL_SIZE = 64
_MIN_CELL_SIZE = 4
# A tiny image still gets this many cells along each axis.
_MIN_THUMBNAIL_SIZE = 8


class ChannelGroup(NamedTuple):
    """The indices of correlated `channels`, and their first principal axis `spectrum`."""

    channels: list[int]
    spectrum: Array


def compute_thumbnail(estimate: Array) -> Array:
    """Sum a rough (..., H, W) `estimate` over a grid of cells, which averages out its errors."""
    for axis in (-2, -1):
        size = estimate.shape[axis]
        min_cell_size = min(_MIN_CELL_SIZE, size // _MIN_THUMBNAIL_SIZE)
        cell_size = max(size // _THUMBNAIL_SIZE, min_cell_size, 1)
        cells = np.add.reduceat(estimate, np.arange(0, size, cell_size), axis, float)
        estimate = cells.take(range(size // cell_size), axis)
    return estimate


def group_channels(
    thumbnails: Array, *, max_amplitude_ratio: float = _MAX_AMPLITUDE_RATIO
) -> list[ChannelGroup]:
    """Return the connected groups of correlated channels, given their (channels, h, w) thumbnails.

    Each group grows from the strongest channel that has none yet.
    """
    if not len(thumbnails):
        return []
    gradients = _compute_gradients(thumbnails)
    covariance = gradients @ gradients.T
    amplitudes = np.sqrt(np.diag(covariance))
    is_correlated = np.abs(covariance) > _MIN_CORRELATION * np.outer(amplitudes, amplitudes)

    groups = []
    is_unassigned = np.ones(len(amplitudes), bool)
    for strongest in np.argsort(-amplitudes, kind="stable"):
        if not is_unassigned[strongest]:
            continue
        is_eligible = is_unassigned & (amplitudes >= amplitudes[strongest] / max_amplitude_ratio)
        channels = _find_connected_component(is_correlated, is_eligible, strongest)
        is_unassigned[channels] = False
        # One step of the power method is accurate enough for an initial estimate.
        spectrum = covariance[strongest, channels] if amplitudes[strongest] else np.ones(1)
        groups.append(ChannelGroup(channels, spectrum / np.linalg.norm(spectrum)))
    return sorted(groups, key=lambda group: group.channels)


def _compute_gradients(thumbnails: Array) -> Array:
    """Return each channel's finite differences, in which a few large regions do not dominate."""
    differences = [np.diff(thumbnails, axis=axis) for axis in (-2, -1)]
    return np.concatenate([array.reshape(len(thumbnails), -1) for array in differences], axis=-1)


def _find_connected_component(adjacency: Array, is_eligible: Array, root: int) -> list[int]:
    """Return the eligible nodes that a breadth-first search from `root` reaches."""
    visited = np.arange(len(adjacency)) == root
    frontier = visited
    while frontier.any():
        frontier = adjacency[frontier].any(axis=0) & is_eligible & ~visited
        visited = visited | frontier
    return np.flatnonzero(visited).tolist()
