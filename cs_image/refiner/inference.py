"""Tiled NumPy inference of the refiner, for a plane of any size."""

import math
from functools import cache
from importlib.resources import files
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, compute_rms
from cs_image.kernels.convolution import FILTER_GROUP_SIZE, convolve
from cs_image.operators.projection import Projection
from cs_image.refiner import network
from cs_image.refiner.network import FINE_CHANNELS, HALO, SIZE_MULTIPLE, Network, apply_dihedral

# Larger tiles recompute less halo. Smaller ones need less memory, and use more threads.
_MAX_TILE_SIZE = 576
# Limits for the iterative projection, if the operator needs one. Tighter limits cost time.
_PROJECTION_TOLERANCE = 0.01
_PROJECTION_MAX_ITER = 12
# Layers with 1×1 kernels. The others have 3×3 kernels.
_POINTWISE_LAYERS = ("down", "up", "out")
# After freeing a block of this size, glibc serves smaller ones from its heap instead of from mmap.
# The feature maps then reuse memory, which saves a sixth of the time.
_MMAP_THRESHOLD_BYTES = 30 * 2**20

type _Region = tuple[range, ...]
"""The rows and the columns of a rectangle, in pixels."""


class _PackedLayer(NamedTuple):
    """The weights of a convolution, in the layout of `kernels.convolution.convolve`."""

    filters: Array
    channel_count: int  # Output channels, excluding the padding to a multiple of the group size.


def refine_plane(
    guide: Array,
    y: Array,
    projection: Projection,
    operator: str,
    noise_std: float,
    dihedral_index: int,
) -> Array:
    """Refine the reconstruction of one plane.

    Parameters
    ----------
    guide : ndarray, shape (H, W)
        The reconstruction to refine.
    y : ndarray
        The measurements.
    projection : Projection
        The projection onto the measurements to use, which may exclude holdout rows.
    operator : str
        The name of the operator, one of `network.OPERATORS`.
    noise_std : float
        The standard deviation of the noise in `y`.
    dihedral_index : int
        The orientation in which the network sees the plane, from 0 to 7.

    Returns
    -------
    ndarray, shape (H, W)
        The refined plane, in the original orientation.
    """
    conditioning = network.encode_conditioning(operator, y.size / guide.size)[None]
    # The network is scale-equivariant, but its hidden state must fit in the range of float16.
    gradient_rms = compute_rms(np.diff(guide.reshape(-1)))
    scale = np.float32((gradient_rms + noise_std) or 1)
    guide = guide[None] / scale
    y = y / scale
    scaled_noise_std = np.array([noise_std / scale], np.float32)

    def compute_correction(x: Array) -> tuple[Array, float]:
        residual = y - projection.op.forward(x[0])
        solution = projection(
            residual, tolerance=_PROJECTION_TOLERANCE, max_iter=_PROJECTION_MAX_ITER
        )
        residual_power = compute_rms(projection.apply_row_mask(residual)) ** 2
        step_size = network.compute_step_size(residual_power, float(scaled_noise_std[0]))
        return solution.x[None], step_size

    def apply_stage(
        stage_index: int, x: Array, correction: Array, state: Array | None
    ) -> tuple[Array, Array]:
        images = [apply_dihedral(image, dihedral_index, np) for image in (x, correction, guide - x)]
        update, state = _apply_stage_tiled(
            stage_index, images, state, conditioning, scaled_noise_std
        )
        return apply_dihedral(update, dihedral_index, np, inverse=True), state

    x0 = network.initialize_estimate(operator, guide)
    return network.run_stages(x0, guide, apply_stage, compute_correction)[0] * scale


def _apply_stage_tiled(
    stage_index: int,
    images: list[Array],
    state: Array | None,
    conditioning: Array,
    noise_std: Array,
) -> tuple[Array, Array]:
    """Run `Network.apply_stage` on overlapping tiles, with the same result as on the whole plane.

    `images` holds the arguments of `Network.stack_inputs`.
    """
    model = _load_network()
    height, width = images[0].shape[1:]
    padded_height = height + _compute_padding(height, SIZE_MULTIPLE)
    padded_width = width + _compute_padding(width, SIZE_MULTIPLE)
    update = np.empty((1, padded_height, padded_width), np.float32)
    next_state = np.empty((1, padded_height // 2, padded_width // 2, FINE_CHANNELS), np.float16)

    def process_tile(tile: _Region) -> None:
        window, interior = _add_halo(tile, (padded_height, padded_width))
        inputs = model.stack_inputs(*(_get_view(image, window) for image in images))
        padding = [(0, _compute_padding(size, SIZE_MULTIPLE)) for size in inputs.shape[1:3]]
        inputs = np.pad(inputs, [(0, 0), *padding, (0, 0)])
        window_state = None if state is None else _get_view(state, window, stride=2)
        window_update, window_state = model.apply_stage(
            stage_index, inputs, window_state, conditioning, noise_std
        )
        _get_view(update, tile)[...] = _get_view(window_update, interior)
        _get_view(next_state, tile, stride=2)[...] = _get_view(window_state, interior, stride=2)

    tiles = product(_split_axis(padded_height), _split_axis(padded_width))
    parallel.map_parallel(process_tile, tiles)
    return update[:, :height, :width], next_state


def _compute_padding(size: int, multiple: int) -> int:
    """Return how much `size` must grow to become a multiple of `multiple`."""
    return -size % multiple


def _split_axis(length: int) -> list[range]:
    """Split an axis into nearly equal tiles, whose edges are multiples of SIZE_MULTIPLE."""
    tile_count = math.ceil(length / _MAX_TILE_SIZE)
    cell_count = length // SIZE_MULTIPLE
    edges = [SIZE_MULTIPLE * (cell_count * index // tile_count) for index in range(tile_count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _add_halo(tile: _Region, shape: tuple[int, int]) -> tuple[_Region, _Region]:
    """Return `tile` extended by HALO within `shape`, and `tile` relative to that window."""
    window = []
    interior = []
    for extent, length in zip(tile, shape, strict=True):
        start = max(extent.start - HALO, 0)
        stop = min(extent.stop + HALO, length)
        window.append(range(start, stop))
        interior.append(range(extent.start - start, extent.stop - start))
    return tuple(window), tuple(interior)


def _get_view(batch: Array, region: _Region, *, stride: int = 1) -> Array:
    """Return a view of `region` in a batch that has one element for every `stride` pixels."""
    rows, columns = (slice(extent.start // stride, extent.stop // stride) for extent in region)
    return batch[:, rows, columns]


def _apply_convolution(features: Array, layer: _PackedLayer) -> Array:
    """Apply `layer` to a batch of one feature map."""
    padded_channel_count = len(layer.filters) * FILTER_GROUP_SIZE
    out = np.empty((*features.shape[:-1], padded_channel_count), np.float32)
    convolve(np.ascontiguousarray(features[0], np.float32), layer.filters, out[0])
    return out[..., : layer.channel_count]


def _pack_layer(weights: Array, kernel_size: int) -> _PackedLayer:
    """Rearrange (outputs, taps × inputs) weights into groups of interleaved filters."""
    channel_count = len(weights)
    padded = np.pad(weights, [(0, _compute_padding(channel_count, FILTER_GROUP_SIZE)), (0, 0)])
    group_count = len(padded) // FILTER_GROUP_SIZE
    groups = padded.reshape(group_count, FILTER_GROUP_SIZE, kernel_size, -1)
    return _PackedLayer(groups.transpose(0, 2, 3, 1).copy(), channel_count)


@cache
def _load_network() -> Network:
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)  # Allocated only to be freed.
    layers: dict[str, Array | _PackedLayer] = {}
    with files(__package__).joinpath("weights.npz").open("rb") as file:
        for name, stored_weights in np.load(file).items():
            weights = stored_weights.astype(np.float32)
            if name.endswith("traits"):
                layers[name] = weights
            else:
                kernel_size = 1 if name.endswith(_POINTWISE_LAYERS) else 3
                layers[name] = _pack_layer(weights, kernel_size)
    return Network(np, layers, _apply_convolution)
