"""`measure`: the simulation of a compressive sensor."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.catalog import Default
from cs_image.errors import InputError
from cs_image.imaging import color as colors
from cs_image.imaging.image_data import ImageData
from cs_image.operators.factory import Order, compute_measurement_count, compute_tiling
from cs_image.operators.hadamard import validate_pattern_indices
from cs_image.pipeline.acquisition import Round, acquire_in_rounds
from cs_image.pipeline.config import SensingConfig
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.readout import SimulatedReadout
from cs_image.pipeline.scale_checks import check_noise_scale
from cs_image.pipeline.spec import Spec
from cs_image.transforms.wavelets import Wavelet, sparsify_coefficients


@dataclass(frozen=True)
class Reference:
    """The ground truth of a simulation. Only the scoring receives it."""

    original: Array
    peak: float
    sparsified: Array | None = None

    @property
    def measured(self) -> Array:
        """The image that the operator was applied to."""
        return self.original if self.sparsified is None else self.sparsified


def measure(
    image: ArrayLike | ImageData,
    ratio: float | Literal["auto"] | None = None,
    *,
    operator: str = Default.operator,
    seed: int = 0,
    order: Order | None = None,
    matrix: ArrayLike | None = None,
    color: str = Default.color,
    wavelet: str = Default.wavelet,
    levels: int | None = None,
    keep: float | None = None,
    threshold: float | None = None,
    noise: float = 0.0,
    noise_seed: int = 0,
    bits: int | None = None,
    known_noise: bool = True,
    axes: str | None = None,
) -> Measurements:
    """Simulate compressive measurements of an image.

    Parameters
    ----------
    image : array_like
        An (H, W) or (H, W, C) image. Unsigned 8-bit and 16-bit integers are scaled to 0..1, and all
        other types keep their units.
    ratio : float or "auto", optional
        The measurements per pixel and channel, in (0, 1]. The default is 0.25, or the ratio of
        `matrix`. After sparsification, "auto" takes 2 s ln(n / s) for s nonzeros among n.
    operator : str, optional
        A name in `catalog.OPERATORS`.
    seed : int, optional
        The operator's seed.
    order : str or sequence of int, optional
        For "hadamard", a name in `catalog.ORDERS` or the natural indices of the patterns.
    matrix : array_like, optional
        For "block", the (m, B*B) matrix that measures every block of B by B pixels. It sets the
        ratio. By default, a seeded Gaussian matrix measures blocks of 33 by 33.
    color : {"ycc", "rgb", "gray"}, optional
        "ycc" spends most of the measurements on luma, "rgb" measures all channels alike, and "gray"
        measures only luma.
    wavelet : str, optional
        The wavelet for sparsification and for the solvers that use one.
    levels : int, optional
        The number of its decomposition levels.
    keep : float, optional
        Sparsify first, keeping this fraction of each plane's coefficients.
    threshold : float, optional
        Sparsify first, setting the coefficients below this magnitude to zero.
    noise : float, optional
        The standard deviation of the Gaussian noise in each measurement, in the image's units.
    noise_seed : int, optional
        The seed of that noise.
    bits : int, optional
        Quantize the measurements to 2**bits levels.
    known_noise : bool, optional
        If False, the noise level is not recorded, and `recover` must estimate it.
    axes : {"hwc", "chw", "frames"}, optional
        The layout of a 3-D array whose shape is ambiguous.

    Returns
    -------
    Measurements
        The input of `recover`.

    Examples
    --------
    >>> import cs_image
    >>> cs_image.measure(cs_image.sample("camera"), ratio=0.1, noise=2 / 255).values.shape
    (26214,)
    """
    config = SensingConfig(
        ratio=ratio,
        operator=operator,
        seed=seed,
        order=order,
        matrix=matrix,
        color=color,
        wavelet=wavelet,
        levels=levels,
        keep=keep,
        threshold=threshold,
        noise=noise,
        noise_seed=noise_seed,
        bits=bits,
        known_noise=known_noise,
    )
    measurements, _ = simulate_measurements(ImageData.from_array(image, axes), config)
    return measurements


def simulate_measurements(
    image: ArrayLike | ImageData, config: SensingConfig
) -> tuple[Measurements, Reference]:
    """Measure `image`, and return its ground truth separately."""
    data = ImageData.from_array(image)
    check_image_size(data.pixels.shape)
    pixels, color = colors.resolve_color_mode(data.pixels, config.color)
    check_noise_scale(config.noise, data.peak, data.depth)
    is_complex = np.iscomplexobj(pixels)

    planes = colors.split_planes(pixels, color)
    sparsified = None
    required_counts = None
    if config.is_sparsifying:
        planes, required_counts = _sparsify_planes(planes, config)
        sparsified = colors.merge_planes(planes, color, pixels.shape, is_complex=is_complex)

    counts = _allocate_measurements(config, color, planes.shape, required_counts)
    is_nonnegative = not is_complex and pixels.min() >= 0
    spec = Spec(
        shape=pixels.shape,
        color=color,
        counts=counts,
        operator=config.operator,
        seed=config.seed,
        order=_truncate_order(config.order, planes[0].size, max(counts)),
        wavelet=config.wavelet,
        levels=config.levels,
        is_sparse=config.is_sparsifying,
        # A sparsified image overshoots the range of its original.
        min_value=0.0 if is_nonnegative and not config.is_sparsifying else None,
        max_value=max(data.peak, float(pixels.max())) if is_nonnegative else None,
        peak=None if is_nonnegative else data.peak,
        depth=data.depth,
        is_complex=is_complex,
        is_quantized=data.is_quantized,
    )
    return _measure_planes(planes, spec, config), Reference(pixels, data.peak, sparsified)


def estimate_measurement_count(nonzero_count: int, pixel_count: int) -> int:
    """Return 2 s ln(n / s), but at least 2 s, since the formula decreases beyond s = n / e."""
    nonzero_count = max(nonzero_count, 1)
    oversampling = max(math.log(pixel_count / nonzero_count), 1)
    return min(pixel_count, round(2 * nonzero_count * oversampling))


def _sparsify_planes(planes: Array, config: SensingConfig) -> tuple[Array, list[int]]:
    """Return the planes without their small coefficients, and the measurements that each needs."""
    wavelet = Wavelet(config.wavelet, planes.shape[1:], config.levels)

    def threshold_plane(plane: Array) -> Array:
        return sparsify_coefficients(
            wavelet.forward(plane), keep=config.keep, threshold=config.threshold
        )

    coefficients = parallel.map_parallel(threshold_plane, planes)
    nonzero_counts = [int(np.count_nonzero(plane)) for plane in coefficients]
    if planes.any() and not any(nonzero_counts):
        raise InputError(
            f"threshold={config.threshold:g} drops every coefficient;"
            " give a smaller one (an image file is scaled to 0..1)"
        )
    required_counts = [estimate_measurement_count(n, planes[0].size) for n in nonzero_counts]
    return np.array(parallel.map_parallel(wavelet.inverse, coefficients)), required_counts


def _allocate_measurements(
    config: SensingConfig, color: str, shape: tuple[int, ...], required_counts: list[int] | None
) -> tuple[int, ...]:
    """Return the measurement count of each plane. Only the block operator has several tiles."""
    plane_count = shape[0]
    tile_size, tile_count = compute_tiling(config.operator, shape[1:], config.matrix)
    ratio = config.effective_ratio
    if ratio == "auto":
        assert required_counts
        counts_per_tile = tuple(math.ceil(count / tile_count) for count in required_counts)
    elif config.matrix is not None or (not required_counts and color != "ycc"):
        counts_per_tile = (compute_measurement_count(ratio, tile_size),) * plane_count
    else:
        budget = compute_measurement_count(ratio, tile_size * plane_count)
        weights = required_counts or colors.YCC_BUDGET_FRACTIONS
        counts_per_tile = colors.split_budget(budget, weights, tile_size)
    min_count = 1 if config.family.is_blockwise else 0
    return tuple(tile_count * max(count, min_count) for count in counts_per_tile)


def _truncate_order(
    order: Order | None, pixel_count: int, count: int
) -> str | tuple[int, ...] | None:
    """Return a named `order` as it is, and the first `count` indices of a listed one."""
    if order is None or isinstance(order, str):
        return order
    return tuple(validate_pattern_indices(order, pixel_count, count).tolist())


def _measure_planes(planes: Array, spec: Spec, config: SensingConfig) -> Measurements:
    readout = SimulatedReadout(config)
    if spec.family.is_adaptive:

        def read_round(patterns: Round) -> Array:
            return readout.read_values(patterns.measure_planes(planes))

        measurements = acquire_in_rounds(read_round, spec, sum(spec.counts))
    else:
        operators = spec.build_operators(config.matrix)
        exact = np.concatenate([op.forward(x) for op, x in zip(operators, planes, strict=True)])
        measurements = Measurements(readout.read_values(exact), spec, operators)
    noise, rounding = readout.compute_errors()
    spec = replace(
        measurements.spec, noise=noise if config.known_noise else None, rounding=rounding
    )
    return replace(measurements, spec=spec)
