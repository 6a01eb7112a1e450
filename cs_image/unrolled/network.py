"""The one definition of the network, for any array library that provides a `Backend`.

Images are (N, 3, H, W) in the orthonormal YCC basis, and a grayscale image has zero chroma.
Features are (N, h, w, channels). No layer has a bias and the stages see only the high-pass image,
so scaling the measurements and sigma scales the result, and an offset passes through unchanged.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cs_image.errors import InputError
from cs_image.unrolled.config import PLANE_COUNT, SIZE_MULTIPLE, NetworkConfig

BOX_SIZE = 9
"""The side of the window whose mean is subtracted from the image."""

_ERROR_SCALE = 4.0  # Reconstruction errors are about this factor below the high-pass image.
_MODULATION_SCALE = 1 / 8

type DataConsistencyStep = Callable[[Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Backend:
    """The operations that differ between array libraries.

    Attributes
    ----------
    xp : module
        `numpy` or `torch`.
    convolve : callable
        Cross-correlates features with (outputs, kernel, kernel, inputs) weights, zero-padded.
    relu : callable
        Returns max(x, 0), and may overwrite x.
    cast : callable
        Converts an array to a dtype.
    compute_local_mean : callable
        Averages each plane over the part of a centered `BOX_SIZE` window inside the image.
    """

    xp: Any
    convolve: Callable[[Any, Any], Any]
    relu: Callable[[Any], Any]
    cast: Callable[[Any, Any], Any]
    compute_local_mean: Callable[[Any], Any]


def run_stage(
    backend: Backend,
    config: NetworkConfig,
    layers: Mapping[str, Any],
    modulation: Any,
    sigma: Any,
    high_pass: Any,
    correction: Any,
    fine: Any,
    coarse: Any,
) -> tuple[Any, Any, Any]:
    """Run one U-Net. All operations are local, so an image can be processed in tiles.

    Parameters
    ----------
    backend, config
        The array operations and the architecture.
    layers : mapping
        This stage's convolution weights, in the dtype of the features.
    modulation : (N, size) array
        This stage's element of the result of `compute_modulations`.
    sigma : (N,) array
        The standard deviation of the noise.
    high_pass, correction : (N, 3, H, W) array
        The estimate minus its local mean, and the weighted back-projected residual.
    fine, coarse : array
        The previous stage's features, or zeros.

    Returns
    -------
    update, fine, coarse : array
        What to add to the estimate, and the features for the next stage.
    """
    xp, convolve, dtype = backend.xp, backend.convolve, fine.dtype
    vectors = _split_modulation(config, modulation)
    gains = {name: backend.cast(1 + vector, dtype) for name, vector in vectors.items()}

    def apply_blocks(prefix: str, block_count: int, features: Any) -> Any:
        for index in range(block_count):
            name = f"{prefix}{index}"
            hidden = backend.relu(convolve(features, layers[f"{name}_a"])) * gains[name]
            features = features + convolve(hidden, layers[f"{name}_b"])
        return features

    planes = xp.concatenate([high_pass, _ERROR_SCALE * correction], 1)
    inputs = backend.cast(_space_to_depth(xp.moveaxis(planes, 1, 3)), dtype) * gains["input"]
    noise = backend.cast(_ERROR_SCALE * sigma[:, None, None, None] * vectors["noise"], dtype)
    fine = fine * gains["fine_state"] + convolve(inputs, layers["input"]) + noise
    fine = apply_blocks("encoder", config.encoder_block_count, fine)
    coarse = coarse * gains["coarse_state"] + convolve(_space_to_depth(fine), layers["down"])
    coarse = apply_blocks("coarse", config.coarse_block_count, coarse)
    fine = fine + _depth_to_space(convolve(coarse, layers["up"]))
    fine = apply_blocks("decoder", config.decoder_block_count, fine)
    outputs = _depth_to_space(convolve(fine, layers["output"]) * gains["output"])
    update = backend.cast(xp.moveaxis(outputs, 3, 1), high_pass.dtype) / _ERROR_SCALE
    return update, fine, coarse


def compute_modulations(backend: Backend, weights: Mapping[str, Any], condition: Any) -> Any:
    """Map the (N, CONDITION_SIZE) `condition` to a (stage_count, N, size) array."""
    embedding = backend.relu(condition @ weights["embedding"])
    return embedding @ weights["modulation"] * _MODULATION_SCALE


def run_network(
    backend: Backend,
    config: NetworkConfig,
    weights: Mapping[str, Any],
    x0: Any,
    enforce_data: DataConsistencyStep,
    condition: Any,
    sigma: Any,
    *,
    feature_dtype: Any = None,
    stage_function: Callable[..., tuple[Any, Any, Any]] = run_stage,
) -> Any:
    """Reconstruct a batch of images by alternating stages and data-consistency steps.

    Parameters
    ----------
    backend, config, weights
        The array operations, the architecture and its weight arrays.
    x0 : (N, 3, H, W) array
        The back-projection Aᵀy or, for the family "dense", the Wiener estimate.
    enforce_data : callable
        With r = y - A x for orthonormal rows, maps x to (x + step Aᵀr, Aᵀ(w r)), where step is
        from `compute_step_size` and w from `compute_row_weights`. Both results must have zero
        chroma for a grayscale image.
    condition : (N, CONDITION_SIZE) array
        From `encode_condition`.
    sigma : (N,) array
        The standard deviation of the noise in a measurement.
    feature_dtype : dtype, optional
        The precision of the convolutions; by default that of `x0`.
    stage_function : callable, optional
        A compiled or tiled equivalent of `run_stage`.

    Returns
    -------
    (N, 3, H, W) array
        The estimate after the last data-consistency step.

    Raises
    ------
    InputError
        If `x0` does not have three planes whose sides are multiples of `SIZE_MULTIPLE`.
    """
    _check_shape(tuple(x0.shape))
    xp, dtype = backend.xp, feature_dtype or x0.dtype
    count, _, height, width = x0.shape
    fine_shape = (count, height // 2, width // 2, config.fine_channels)
    coarse_shape = (count, height // 4, width // 4, config.coarse_channels)
    fine = xp.zeros(fine_shape, dtype=dtype, device=x0.device)
    coarse = xp.zeros(coarse_shape, dtype=dtype, device=x0.device)
    stacks = {name: list(backend.cast(weights[name], dtype)) for name in config.get_layer_shapes()}
    x, correction = x0, xp.zeros_like(x0)
    for index, modulation in enumerate(compute_modulations(backend, weights, condition)):
        layers = {name: stack[index] for name, stack in stacks.items()}
        high_pass = x - backend.compute_local_mean(x)
        update, fine, coarse = stage_function(
            backend, config, layers, modulation, sigma, high_pass, correction, fine, coarse
        )
        x, correction = enforce_data(x + update)
    return x


def _check_shape(shape: tuple[int, ...]) -> None:
    has_three_planes = len(shape) == 4 and shape[1] == PLANE_COUNT
    if not has_three_planes or any(size % SIZE_MULTIPLE for size in shape[2:]):
        raise InputError(
            f"x0 must have shape (N, {PLANE_COUNT}, H, W) with H and W multiples of "
            f"{SIZE_MULTIPLE}, got {shape}"
        )


def _split_modulation(config: NetworkConfig, modulation: Any) -> dict[str, Any]:
    vectors, start = {}, 0
    for name, size in config.get_modulation_sizes().items():
        vectors[name] = modulation[:, None, None, start : start + size]
        start += size
    return vectors


def _space_to_depth(x: Any) -> Any:
    count, height, width, channels = x.shape
    cells = x.reshape(count, height // 2, 2, width // 2, 2, channels).swapaxes(2, 3)
    return cells.reshape(count, height // 2, width // 2, 4 * channels)


def _depth_to_space(x: Any) -> Any:
    count, height, width, channels = x.shape
    cells = x.reshape(count, height, width, 2, 2, channels // 4).swapaxes(2, 3)
    return cells.reshape(count, 2 * height, 2 * width, channels // 4)
