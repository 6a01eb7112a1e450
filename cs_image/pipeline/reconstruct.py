"""`reconstruct`: measure, recover and score."""

from dataclasses import dataclass
from typing import Literal, Self

from numpy.typing import ArrayLike

from cs_image.catalog import Default
from cs_image.denoisers.base import DenoiseFunction
from cs_image.imaging.image_data import ImageData
from cs_image.operators.factory import Order
from cs_image.pipeline.config import SensingConfig
from cs_image.pipeline.measure import Reference, simulate_measurements
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.progress import Callback
from cs_image.pipeline.recover import run_recovery
from cs_image.pipeline.results import Reconstruction
from cs_image.solvers.config import SolverConfig, SolverLike


@dataclass(frozen=True)
class Simulation:
    """Measurements and their ground truth. Every front end reconstructs through this class."""

    measurements: Measurements
    reference: Reference

    @classmethod
    def measure(cls, image: ArrayLike | ImageData, config: SensingConfig) -> Self:
        """Simulate the measurements of `image`."""
        return cls(*simulate_measurements(image, config))

    def reconstruct(self, config: SolverConfig, callback: Callback | None = None) -> Reconstruction:
        """Recover the image from the measurements alone, then score it."""
        recovery = run_recovery(self.measurements, config, callback)
        return Reconstruction.from_recovery(recovery, self.reference, config.peak)


def reconstruct(
    image: ArrayLike | ImageData,
    ratio: float | Literal["auto"] | None = None,
    solver: SolverLike | None = None,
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
    prior: DenoiseFunction | None = None,
    x0: ArrayLike | None = None,
    peak: float | None = None,
    effort: str | None = None,
    debias: bool = False,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    **options: object,
) -> Reconstruction:
    """Simulate compressed sensing of an image: measure, recover and score.

    Parameters
    ----------
    image : array_like
        An (H, W) or (H, W, C) image. Unsigned 8-bit and 16-bit integers are scaled to 0..1, and all
        other types keep their units.
    ratio : float or "auto", optional
        The measurements per pixel and channel, in (0, 1]. The default is 0.25, or the ratio of
        `matrix`.
    solver : str, Solver or callable, optional
        The default is "lowrank", or "mbcs" for a sparsified image.
    operator, seed, order, matrix, color : optional
        The operator and the colour basis, as for `measure`.
    wavelet, levels, keep, threshold : optional
        The wavelet basis and the sparsification, as for `measure`.
    noise, noise_seed, bits, known_noise, axes : optional
        The simulated detector and the array's layout, as for `measure`.
    prior, x0, peak, effort, debias, tol, max_iter, callback : optional
        As for `recover`.
    **options
        Solver-specific options, such as `weight`. docs/solvers.md lists them.

    Returns
    -------
    Reconstruction
        The recovered image, with its original and its scores.

    Examples
    --------
    >>> import cs_image
    >>> result = cs_image.reconstruct(cs_image.sample("camera"), ratio=0.25, solver="mbcs")
    >>> round(result.psnr_db)
    33
    """
    sensing_config = SensingConfig(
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
    solver_config = SolverConfig(
        solver=solver,
        prior=prior,
        x0=x0,
        peak=peak,
        effort=effort,
        debias=debias,
        tol=tol,
        max_iter=max_iter,
        options=options,
    )
    simulation = Simulation.measure(ImageData.from_array(image, axes), sensing_config)
    return simulation.reconstruct(solver_config, callback)
