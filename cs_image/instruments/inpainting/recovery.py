"""`recover_pixels`: inpainting of an image with missing pixels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, as_float_image, as_numeric_array
from cs_image._util.limits import check_image_size
from cs_image.denoisers.base import DenoiseFunction
from cs_image.errors import InputError
from cs_image.imaging.image_data import ImageData, move_channels_last
from cs_image.instruments.inpainting.error import HoleErrorMapEstimator, ShiftedMaskMseEstimator
from cs_image.instruments.inpainting.masks import find_missing_pixels
from cs_image.instruments.inpainting.solver import LocalLowRank, select_local_solver
from cs_image.operators.combinators import BlockDiagonal
from cs_image.operators.pixels import KnownPixels
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.progress import Callback
from cs_image.pipeline.recover import run_recovery
from cs_image.pipeline.results import OutputTransform, Recovery
from cs_image.pipeline.spec import CUSTOM, Spec
from cs_image.solvers.config import SolverConfig, SolverLike
from cs_image.solvers.factory import get_solver_name, select_solver


@dataclass(frozen=True, eq=False)
class _RestoreKnownPixels(OutputTransform):
    """Copies the input's known pixels into the result, where the error is then zero."""

    pixels: Array
    is_known: Array

    def transform_image(self, image: Array) -> Array:
        return np.where(self.is_known, self.pixels, image)

    def transform_error_map(self, error_map: Array) -> Array:
        return error_map * ~np.atleast_3d(self.is_known).all(axis=2)


def recover_pixels(
    image: ArrayLike | ImageData,
    missing: ArrayLike | None = None,
    *,
    known: ArrayLike | None = None,
    noise: float | Literal["auto"] | None = 0.0,
    axes: str | None = None,
    solver: SolverLike | None = None,
    prior: DenoiseFunction | None = None,
    effort: str | None = None,
    callback: Callback | None = None,
    **options: object,
) -> Recovery:
    """Fill in the missing pixels of an image.

    Parameters
    ----------
    image : array_like
        An (H, W) or (H, W, C) image. NaN and infinite pixels count as missing, as do the masked
        pixels of a masked array.
    missing, known : array_like, optional
        At most one of the two: a mask that is true or white on the missing pixels, or on the known
        ones. Its shape is (H, W), or that of `image` if the channels lack different pixels.
    noise : float or "auto", default 0
        The standard deviation of the noise in the known pixels. With 0 they are returned unchanged.
    axes : {"hwc", "chw", "frames"}, optional
        The layout of a 3-D array whose shape is ambiguous.
    solver, prior, effort, callback, **options
        As for `recover`.

    Returns
    -------
    Recovery
        The completed image. Its `back_projection` shows the known pixels alone.

    Raises
    ------
    InputError
        If the mask does not match the image, a channel has no known pixel, or nothing marks any
        pixel as missing.

    Examples
    --------
    >>> import cs_image
    >>> damaged = cs_image.sample("text")
    >>> damaged[60:66] = np.nan
    >>> bool(np.isfinite(cs_image.recover_pixels(damaged).image).all())
    True
    """
    config = SolverConfig.from_keywords(
        solver=solver, prior=prior, noise=noise, effort=effort, **options
    )
    return run_inpainting(image, config, callback, missing=missing, known=known, axes=axes)


def run_inpainting(
    image: ArrayLike | ImageData,
    config: SolverConfig,
    callback: Callback | None = None,
    *,
    missing: ArrayLike | None = None,
    known: ArrayLike | None = None,
    axes: str | None = None,
) -> Recovery:
    """Run `recover_pixels` with a `SolverConfig`. If `config.noise` is None, it is estimated."""
    if missing is not None and known is not None:
        raise InputError("provide either missing or known, not both")
    samples, is_known = _extract_samples(image, axes)
    if missing is not None:
        is_known &= ~find_missing_pixels("missing", missing, samples.shape)
    if known is not None:
        is_known &= ~find_missing_pixels("known", known, samples.shape)
    _check_known_pixels(is_known, has_mask=missing is not None or known is not None)

    if not isinstance(image, ImageData):
        image = ImageData.from_array(samples * is_known, "hwc")
    pixels = as_float_image(samples)
    measurements = _build_measurements(pixels, is_known, image)
    if local_solver := select_local_solver(measurements, config):
        result = _run_local_solver(local_solver, measurements, config, callback)
    else:
        result = run_recovery(measurements, config, callback)
    result = replace(result, back_projection_label="Known pixels")
    if result.noise:
        return result
    return result.apply_transform(_RestoreKnownPixels(pixels, is_known))


def _run_local_solver(
    solver: LocalLowRank,
    measurements: Measurements,
    config: SolverConfig,
    callback: Callback | None,
) -> Recovery:
    """Solve all channels as one problem, which spares the pipeline its analysis of each."""
    stacked = measurements
    if len(measurements.operators) > 1:
        op = BlockDiagonal(measurements.operators)
        spec = replace(measurements.spec, counts=(op.count,))
        stacked = replace(measurements, spec=spec, prebuilt_operators=(op,))
    name = get_solver_name(select_solver(config, is_sparse=False))
    config = replace(config, solver=solver)
    result = replace(
        run_recovery(stacked, config, callback), measurements=measurements, solver=name
    )
    if result.error_map_estimator is None:  # The run was cancelled or diverged.
        return result
    mse_estimator = ShiftedMaskMseEstimator(stacked, solver, result.image)
    map_estimator = HoleErrorMapEstimator(stacked, config, result.image, 0.0, mse_estimator)
    return replace(result, mse_estimator=mse_estimator, error_map_estimator=map_estimator)


def _extract_samples(image: ArrayLike | ImageData, axes: str | None) -> tuple[Array, Array]:
    """Return the samples, channels last and zero where invalid, and a mask of the valid ones."""
    pixels = image.pixels if isinstance(image, ImageData) else image
    is_masked_array = isinstance(pixels, np.ma.MaskedArray)
    samples = as_numeric_array("image", np.asarray(pixels) if is_masked_array else pixels)
    check_image_size(samples.shape)
    if np.iscomplexobj(samples):
        raise InputError(
            f"image has dtype {samples.dtype}; provide its real and imaginary parts as two channels"
        )
    is_valid = np.isfinite(samples) & ~np.ma.getmaskarray(pixels)
    samples = np.where(is_valid, samples, samples.dtype.type(0))
    if isinstance(image, ImageData):
        return samples, is_valid
    return move_channels_last(samples, axes), move_channels_last(is_valid, axes or "hwc")


def _check_known_pixels(is_known: Array, *, has_mask: bool) -> None:
    if not is_known.any():
        raise InputError(
            "no pixel is known; white marks the missing pixels in a missing mask, and the known"
            " pixels in a known mask"
        )
    empty_channels = np.flatnonzero(~is_known.any(axis=(0, 1)))
    if empty_channels.size:
        raise InputError(
            f"channel {empty_channels[0]}, counted from 0, has no known pixel; remove that channel"
        )
    if is_known.all() and not has_mask:
        raise InputError("no pixel is NaN; mark the missing pixels with missing= or known=")


def _build_measurements(pixels: Array, is_known: Array, source: ImageData) -> Measurements:
    """Return the known pixels as measurements, with the peak and bit depth of `source`."""
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    masks = np.moveaxis(np.atleast_3d(is_known), 2, 0)
    # Channels with equal masks get the same operator object, so that they can be solved jointly.
    first_op = KnownPixels(pixels.shape[:2], np.flatnonzero(masks[0]))
    ops = tuple(
        first_op
        if np.array_equal(mask, masks[0])
        else KnownPixels(first_op.shape, np.flatnonzero(mask))
        for mask in masks
    )
    values = np.concatenate([op.forward(plane) for op, plane in zip(ops, planes, strict=True)])
    is_nonnegative = values.min() >= 0
    spec = Spec(
        shape=pixels.shape,
        color="rgb" if len(ops) > 1 else "gray",
        counts=tuple(op.count for op in ops),
        operator=CUSTOM,
        min_value=0.0 if is_nonnegative else None,
        max_value=max(source.peak, float(values.max())) if is_nonnegative else None,
        peak=None if is_nonnegative else source.peak,
        depth=source.depth,
    )
    return Measurements(values, spec, prebuilt_operators=ops)
