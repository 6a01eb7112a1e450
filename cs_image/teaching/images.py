"""Small test images, simple baselines and a simulated single-pixel camera."""

from dataclasses import replace
from typing import Any, override

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike
from skimage.transform import downscale_local_mean

from cs_image._util.arrays import Array, as_float_image
from cs_image.errors import InputError, check_integer, check_number
from cs_image.imaging.color import merge_planes, resolve_color_mode, split_planes
from cs_image.imaging.samples import sample
from cs_image.instruments.camera.patterns import PatternSet
from cs_image.operators.base import PictureOperator
from cs_image.operators.density import compute_squared_radius_grid
from cs_image.pipeline.measure import measure
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.reconstruct import reconstruct
from cs_image.pipeline.spec import CUSTOM
from cs_image.transforms.wavelets import Wavelet, sparsify_coefficients


def gray_sample(name: str, shrink: int = 1) -> Array:
    """Load a sample image in grayscale, optionally downscaled.

    Parameters
    ----------
    name : str
        A name that `cs_image.sample` accepts.
    shrink : int, default 1
        The downscaling factor, as in `shrunk`.

    Returns
    -------
    ndarray of shape (H, W)
        The image, with values from 0 to 1.
    """
    gray, _ = resolve_color_mode(sample(name), "gray")
    return shrunk(gray, shrink)


def shrunk(picture: Array, shrink: int) -> Array:
    """Downscale an image by averaging square blocks of pixels.

    Parameters
    ----------
    picture : ndarray of shape (H, W) or (H, W, C)
        The image. Rows and columns that do not fill a block are dropped.
    shrink : int
        The size of a block, in pixels.

    Returns
    -------
    ndarray
        The image with ``H // shrink`` rows and ``W // shrink`` columns.
    """
    check_integer("shrink", shrink, 1, min(picture.shape[:2]))
    height, width = (size // shrink * shrink for size in picture.shape[:2])
    factors = (shrink, shrink) if picture.ndim == 2 else (shrink, shrink, 1)
    return downscale_local_mean(picture[:height, :width], factors)


def approximate(picture: Array, wavelet: str, keep: float) -> Array:
    """Approximate an image by its largest wavelet coefficients.

    Parameters
    ----------
    picture : ndarray of shape (H, W)
        The grayscale image.
    wavelet : str
        The name of the wavelet, such as "haar" or "db8".
    keep : float
        The fraction of the coefficients to keep.

    Returns
    -------
    ndarray of shape (H, W)
        The approximation, which is not clipped.
    """
    basis = Wavelet(wavelet, picture.shape)
    return basis.inverse(sparsify_coefficients(basis.forward(picture), keep=keep))


def reconstruct_apart(
    image: ArrayLike, ratio: float, solver: str, *, seed: int = 0, **options: Any
) -> Array:
    """Measure an image as ``color="rgb"`` does, but recover each channel independently.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, C)
        The image to measure.
    ratio : float
        The number of measurements per pixel and channel.
    solver : str
        The name of the solver.
    seed : int, default 0
        The seed of the first channel's operator. Each further channel adds 1.
    **options
        Passed to `cs_image.reconstruct`.

    Returns
    -------
    ndarray
        The recovered image, of the shape of `image`.
    """
    pixels = as_float_image(image)
    channels = [
        reconstruct(channel, ratio, solver, seed=seed + index, **options).image
        for index, channel in enumerate(split_planes(pixels, "rgb"))
    ]
    return merge_planes(channels, "rgb", pixels.shape)


class LowPass(PictureOperator):
    """Measures the `count` lowest-frequency coefficients of the DCT of a whole plane."""

    orthonormal = True

    def __init__(self, shape: tuple[int, ...], count: int) -> None:
        self.shape = shape
        self.count = count
        squared_radii = compute_squared_radius_grid(np.arange(shape[0]), np.arange(shape[1]), shape)
        self._indices = np.argsort(squared_radii, axis=None, kind="stable")[:count]

    @override
    def forward(self, x: Array) -> Array:
        return scipy.fft.dctn(x, norm="ortho").take(self._indices)

    @override
    def adjoint(self, y: Array) -> Array:
        spectrum = np.zeros(self.shape, y.dtype)
        spectrum.put(self._indices, y)
        return scipy.fft.idctn(spectrum, norm="ortho")


def low_frequencies(image: ArrayLike, ratio: float = 0.25, color: str = "ycc") -> Measurements:
    """Measure only the lowest frequencies of an image, as a baseline for compressed sensing.

    Each color plane gets as many measurements as `cs_image.measure` would give it.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, C)
        The image to measure.
    ratio : float, default 0.25
        The number of measurements per pixel and channel.
    color : {"ycc", "rgb", "gray"}, default "ycc"
        The color basis.

    Returns
    -------
    Measurements
        Their ``back_projection()`` is the low-pass filtered image. `cs_image.recover` estimates the
        missing frequencies with a prior.
    """
    spec = measure(image, ratio, color=color).spec
    pixels, _ = resolve_color_mode(as_float_image(image), color)
    planes = split_planes(pixels, spec.color)
    operators = tuple(LowPass(spec.shape[:2], count) for count in spec.counts)
    values = [op.forward(plane) for op, plane in zip(operators, planes, strict=True)]
    return Measurements(np.concatenate(values), replace(spec, operator=CUSTOM), operators)


def photodiode(scene: Array, patterns: PatternSet, noise: float = 0.0, seed: int = 0) -> Array:
    """Simulate the detector of a single-pixel camera.

    Parameters
    ----------
    scene : ndarray of shape (H, W)
        The grayscale image in front of the camera.
    patterns : PatternSet
        The patterns to display, of the same shape.
    noise : float, default 0
        The standard deviation of the Gaussian noise in each reading.
    seed : int, default 0
        The seed of the noise.

    Returns
    -------
    ndarray of shape (patterns.frame_count,)
        For each frame, the sum of the lit pixels plus noise.
    """
    check_number("noise", noise)
    if scene.shape != patterns.shape:
        raise InputError(
            f"scene has shape {scene.shape}; give a grayscale image of the patterns' shape, "
            f"{patterns.shape}"
        )
    image = scene.astype(np.float64)
    layout = patterns.waves.layout
    # Every frame is a mid-gray offset plus a signed pattern.
    readings = np.full(patterns.frame_count, image.sum() / 2)
    readings[layout.frame_indices] += layout.synthesize_readings(patterns.operator.forward(image))
    return readings + noise * np.random.default_rng(seed).standard_normal(readings.size)
