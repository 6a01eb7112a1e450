"""`recover_kspace`: build the forward model of a scan, and run the recovery."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array, compute_rms
from cs_image.denoisers.base import DenoiseFunction
from cs_image.errors import check_number
from cs_image.imaging.image_data import compute_value_range
from cs_image.instruments.mri.coils import build_coil_model
from cs_image.instruments.mri.espirit import normalize_vectors
from cs_image.instruments.mri.noise import estimate_noise_std
from cs_image.instruments.mri.scan import Scan
from cs_image.operators.coils import Coils
from cs_image.operators.fourier import FourierMask
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.progress import Callback
from cs_image.pipeline.recover import run_recovery
from cs_image.pipeline.results import OutputTransform, Recovery
from cs_image.solvers.base import Status
from cs_image.solvers.config import SolverConfig, SolverLike

_MAP_ERROR_FRACTION = 0.5  # With estimated maps, at least this much of the noise estimate applies.
_MIN_RELATIVE_SENSITIVITY = 1e-3  # Below this fraction of the maximum sensitivity, a pixel is zero.

_MIN_SYMMETRIC_SAMPLE_COUNT = 16  # Fewer mirrored samples are no evidence of a real image.
_MAX_RELATIVE_ASYMMETRY = 1e-4  # RMS deviation from Hermitian symmetry / RMS, for a real image.
_MAX_RELATIVE_UNDERSHOOT = 1e-4  # Of the low-resolution image below zero, for a nonnegative one.
_MAX_NONNEGATIVE_RESIDUAL = 0.003  # A larger relative residual shows that the image is signed.

_CENTER_SAMPLE_COUNT = 200  # The lowest frequencies per coil, at which the model is tested.
_MAX_CENTER_RESIDUAL = 0.04  # A valid model leaves a smaller relative residual there ...
_MAX_CENTER_Z_SCORE = 2  # ... or one within this multiple of the noise.
_MODEL_MISMATCH_NOTE = (
    "the coils do not see one picture through one set of maps: the body may reach past the edge of"
    " the view, given maps may be wrong, or the coils may be slices, which need --slice"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class KspaceRecovery(Recovery):
    """A `Recovery` with a complex `image`, and the coil model that produced it.

    Attributes
    ----------
    maps : ndarray
        The coil sensitivities, with shape (coils, H, W). Each coil measured `image` times its map.
    scan : Scan
        The input k-space, with zero frequency at index (0, 0).
    notes : tuple of str
        Messages on how the scan was interpreted.
    """

    maps: Array = field(repr=False)
    scan: Scan = field(repr=False)
    notes: tuple[str, ...]

    @property
    def sampled(self) -> float:
        """The fraction of k-space that was sampled."""
        return float(self.scan.mask.mean())

    def back_projection(self) -> Array:
        """Combine the zero-filled coil images by least squares.

        Returns
        -------
        ndarray
            The linear reconstruction, with the shape and units of `image`.
        """
        power = np.linalg.norm(self.maps, axis=0) ** 2
        is_covered = power > _MIN_RELATIVE_SENSITIVITY**2 * power.max()
        combined = (self.maps.conj() * self.scan.compute_coil_images()).sum(axis=0)
        image = combined / np.where(is_covered, power, np.inf)
        for transform in self.transforms:
            if not isinstance(transform, _PixelGains):  # The maps have already applied that one.
                image = transform.transform_image(image)
        return image


@dataclass(frozen=True, eq=False)
class _PixelGains(OutputTransform):
    """Restores the phase and the coil sensitivity that were factored out of the solver's image."""

    gains: Array

    def transform_image(self, image: Array) -> Array:
        return image * self.gains

    def transform_error_map(self, error_map: Array) -> Array:
        return error_map * np.abs(self.gains)


class _ModelSolution(NamedTuple):
    """The solver's result, the gains that convert it to the image, and the coil maps."""

    recovery: Recovery
    gains: Array
    maps: Array
    notes: tuple[str, ...] = ()


def recover_kspace(
    kspace: ArrayLike,
    mask: ArrayLike | None = None,
    maps: ArrayLike | None = None,
    *,
    origin: str | None = None,
    noise: float | Literal["auto"] | None = None,
    solver: SolverLike | None = None,
    prior: DenoiseFunction | None = None,
    effort: str | None = None,
    callback: Callback | None = None,
    **options: object,
) -> KspaceRecovery:
    """Recover a complex image from one slice of Cartesian k-space. For research, not diagnosis.

    Parameters
    ----------
    kspace : array_like
        The orthonormal DFT of each coil image, with shape (H, W) or (coils, H, W). Zero frequency
        may be in the center or in the corner.
    mask : array_like, optional
        True where k-space was sampled, with shape (H, W) or one entry per line. By default, every
        nonzero sample counts as sampled.
    maps : array_like, optional
        The coil sensitivities, with the shape of `kspace`. By default they are estimated from its
        fully sampled center by ESPIRiT [1]_.
    origin : {"centre", "corner"}, optional
        The position of the image's origin in the DFT. By default it is that of zero frequency,
        unless the image would then wrap around its edges.
    noise : float or "auto", optional
        The standard deviation of the noise in a sample's real part, and in its imaginary part. By
        default it is estimated.
    solver, prior, effort, callback, **options
        As for `recover`.

    Returns
    -------
    KspaceRecovery
        The complex64 image, with `maps`, `sampled` and `notes`. The status is "stalled" if no
        single image is consistent with all coils.

    Raises
    ------
    InputError
        If the arrays do not match each other, or the center is too sparse to estimate the maps.

    References
    ----------
    .. [1] Uecker et al., "ESPIRiT: an eigenvalue approach to autocalibrating parallel MRI",
       Magnetic Resonance in Medicine 71, 2014.

    Examples
    --------
    >>> import cs_image
    >>> image = cs_image.sample("camera")[::8, ::8]
    >>> kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho"))
    >>> kspace[:, 1:24:2] = 0
    >>> cs_image.recover_kspace(kspace).image.dtype
    dtype('complex64')
    """
    config = SolverConfig.from_keywords(
        solver=solver, prior=prior, noise=noise, effort=effort, **options
    )
    return run_kspace_recovery(kspace, config, callback, mask=mask, maps=maps, origin=origin)


def run_kspace_recovery(
    kspace: ArrayLike,
    config: SolverConfig,
    callback: Callback | None = None,
    *,
    mask: ArrayLike | None = None,
    maps: ArrayLike | None = None,
    origin: str | None = None,
) -> KspaceRecovery:
    """Run `recover_kspace` with a `SolverConfig`."""
    scan = Scan.from_kspace(kspace, mask, origin)
    if maps is None and scan.coil_count == 1 and _is_hermitian(scan):
        solution = _solve_real_model(scan, config, callback)
    else:
        solution = _solve_coil_model(scan, maps, config, callback)

    result = solution.recovery.apply_transform(_PixelGains(solution.gains))
    caption = f"{scan.mask.mean():.1%} of k-space"
    if scan.coil_count > 1:
        caption += f", {scan.coil_count} coils"
    return result.to_subclass(
        KspaceRecovery,
        peak=config.peak or compute_value_range(result.image) or 1.0,
        caption=caption,
        back_projection_label="Zero-filled",
        maps=solution.maps,
        scan=scan,
        notes=(*scan.notes, *solution.notes),
    )


def _solve_coil_model(
    scan: Scan, provided_maps: ArrayLike | None, config: SolverConfig, callback: Callback | None
) -> _ModelSolution:
    """Solve the SENSE model, with the smooth phase and the total sensitivity factored out.

    The image that remains for the solver is then nearly real.
    """
    maps, mixing = build_coil_model(scan, provided_maps)
    virtual_scan = scan.mix_coils(mixing)
    virtual_maps = np.tensordot(mixing, maps, 1)
    unit_maps = normalize_vectors(virtual_maps, axis=0)
    blurred = (unit_maps.conj() * virtual_scan.compute_low_resolution_images()).sum(axis=0)
    phase = np.exp(1j * np.angle(blurred))
    sensitivity = np.linalg.norm(virtual_maps, axis=0)
    is_covered = sensitivity > _MIN_RELATIVE_SENSITIVITY * sensitivity.max()
    gains = phase / np.where(is_covered, sensitivity, np.inf)

    op = Coils(unit_maps * phase, scan.mask)
    y = op.extract_measurements(virtual_scan.samples)
    measurements = Measurements.from_plane(op, y, is_complex=True)
    noise = _resolve_noise(virtual_scan, config.noise, has_exact_maps=provided_maps is not None)
    result = run_recovery(measurements, replace(config, noise=noise), callback)
    mismatch_rms = _detect_model_mismatch(result, virtual_scan.coil_count)
    if mismatch_rms is None:
        return _ModelSolution(result, gains=gains, maps=maps)

    # A close fit to a wrong model would be worse than the zero-filled image.
    relaxed_config = replace(config, noise=min(mismatch_rms, compute_rms(measurements.values)))
    result = run_recovery(measurements, relaxed_config, callback, has_model_mismatch=True)
    return _ModelSolution(result, gains=gains, maps=maps, notes=(_MODEL_MISMATCH_NOTE,))


def _resolve_noise(
    scan: Scan, noise: float | Literal["auto"] | None, *, has_exact_maps: bool
) -> float | Literal["auto"] | None:
    """Return the solver's noise level. With one coil, the solver estimates it if necessary."""
    if scan.coil_count == 1:
        return noise
    if noise is None or noise == "auto":
        return estimate_noise_std(scan)
    check_number("noise", noise)
    if has_exact_maps:
        return noise
    return max(noise, _MAP_ERROR_FRACTION * estimate_noise_std(scan))


def _detect_model_mismatch(result: Recovery, coil_count: int) -> float | None:
    """Return the RMS residual at the center of k-space, if it shows that the coil model is wrong.

    The signal is far above the noise there, so a model error is most visible.
    """
    if coil_count == 1 or result.status not in (Status.CONVERGED, Status.STALLED):
        return None
    y = result.measurements.values
    center = slice(2 * coil_count * _CENTER_SAMPLE_COUNT)
    residual_rms = compute_rms((y - result.measurements.apply_operators(result.image))[center])
    tolerance = max(
        _MAX_CENTER_Z_SCORE * result.noise, _MAX_CENTER_RESIDUAL * compute_rms(y[center])
    )
    return residual_rms if residual_rms > tolerance else None


def _negate_frequencies(plane: Array) -> Array:
    """Return the array whose entry at frequency k is that of `plane` at −k."""
    return np.roll(plane[::-1, ::-1], 1, axis=(0, 1))


def _is_hermitian(scan: Scan) -> bool:
    """Return whether one coil's samples are those of a real image, as in a simulation."""
    samples = scan.samples[0]
    has_mirror = scan.mask & _negate_frequencies(scan.mask)
    has_mirror[0, 0] = False
    if np.count_nonzero(has_mirror) < _MIN_SYMMETRIC_SAMPLE_COUNT:
        return False
    asymmetry = (samples - _negate_frequencies(samples).conj())[has_mirror]
    return compute_rms(asymmetry) <= _MAX_RELATIVE_ASYMMETRY * compute_rms(samples[has_mirror])


def _solve_real_model(
    scan: Scan, config: SolverConfig, callback: Callback | None
) -> _ModelSolution:
    """Solve for a real image, for which each sample also determines the opposite frequency."""
    samples = np.where(scan.mask, scan.samples[0], _negate_frequencies(scan.samples[0]).conj())
    op = FourierMask(scan.mask | _negate_frequencies(scan.mask))
    y = op.forward(scipy.fft.ifft2(samples, norm="ortho").real)
    blurred = scan.compute_low_resolution_images().real
    is_nonnegative = blurred.min() >= -_MAX_RELATIVE_UNDERSHOOT * blurred.max()
    # Receiver noise is not Hermitian, so any noise here is part of the image.
    measurements = Measurements.from_plane(
        op, y, noise=0, min_value=0.0 if is_nonnegative else None
    )
    result = run_recovery(measurements, config, callback)
    if is_nonnegative and result.misfit > _MAX_NONNEGATIVE_RESIDUAL:
        signed_measurements = Measurements.from_plane(op, measurements.values, noise=0)
        result = run_recovery(signed_measurements, config, callback)
    maps = np.ones_like(scan.samples)
    return _ModelSolution(result, gains=maps[0], maps=maps)
