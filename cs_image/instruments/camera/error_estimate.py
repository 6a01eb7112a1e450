"""The mean squared error of a camera's image, computed when it is first requested."""

import math
from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array
from cs_image.estimation import cross_validation
from cs_image.estimation.error import MseEstimator
from cs_image.instruments.camera.acquisition import Acquisition
from cs_image.instruments.camera.system import CameraSystem
from cs_image.multichannel.subspace import find_spectral_subspace
from cs_image.operators.fourier import FourierParts
from cs_image.operators.hadamard import Hadamard

# An estimated noise level may include fine detail, so only this fraction of it counts as noise.
_ESTIMATED_NOISE_FRACTION = 0.6


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidationEstimator(MseEstimator):
    """K-fold cross-validation, for Hadamard and Fourier patterns.

    Attributes
    ----------
    system, acquisition
        The equations that were solved, and their source.
    image, peak, noise_std
        The solver's result, and the noise level that it used.
    is_noise_known
        Whether `noise_std` was specified or measured, rather than estimated by the solver.
    outlier_risk
        That of the `FaultReport`.
    fold_images
        The latest image of each fold, as its next `x0`. The updates of a `LiveRun` share this
        cache; a fold's image never depends on that fold's rows.
    """

    system: CameraSystem
    acquisition: Acquisition
    image: Array
    peak: float
    noise_std: float
    is_noise_known: bool
    outlier_risk: float
    fold_images: dict[int, Array]

    def estimate_mse(self) -> float | None:
        """Solve once without each fold, and extrapolate its residuals to the unmeasured rows."""
        system = self.system
        assert isinstance(system.op, Hadamard | FourierParts)
        radii = system.op.compute_squared_radii()
        all_radii = np.sort(system.op.compute_all_squared_radii())
        folds = self._select_folds(radii, all_radii)

        # Of a spectrometer's many channels, all but a few principal components hold only noise.
        subspace = find_spectral_subspace(self.image)
        channel_count = system.values.shape[1]
        component_count = channel_count if subspace is None else len(subspace)
        compression = channel_count / component_count

        def compute_fold_residuals(fold_index: int) -> Array:
            residuals = self._compute_holdout_residuals(fold_index, folds[fold_index])
            return residuals if subspace is None else residuals @ subspace.T

        noise_std = self.noise_std
        if not self.is_noise_known:
            noise_std *= _ESTIMATED_NOISE_FRACTION
        if system.is_complex:
            noise_std *= math.sqrt(2)
        component_mse = cross_validation.estimate_mse(
            compute_fold_residuals,
            [fold[system.row_mask] for fold in folds],
            radii[system.row_mask],
            all_radii,
            noise_std=noise_std,
            outlier_risk=self.outlier_risk * compression,
            peak=self.peak * math.sqrt(compression),
        )
        if not component_mse or component_count == channel_count:
            return component_mse
        subspace_error = component_count * noise_std**2 / all_radii.size
        return component_mse / compression + subspace_error

    def _select_folds(self, radii: Array, all_radii: Array) -> list[Array]:
        layout = self.acquisition.layout
        final_frame_count = self.acquisition.expected_reading_count or layout.frame_count
        return cross_validation.select_folds(
            layout.frame_indices[:, 0] // layout.frames_per_pattern,
            radii,
            all_radii,
            final_row_count=final_frame_count * radii.size // layout.frame_count,
        )

    def _compute_holdout_residuals(self, fold_index: int, is_held_out: Array) -> Array:
        """Return the residuals of all rows in use, for the image recovered without one fold."""
        system = self.system
        row_mask = system.row_mask & ~is_held_out
        x0 = self.fold_images.get(fold_index)
        image = system.solve_rows(row_mask, self.noise_std, x0).image
        self.fold_images[fold_index] = image
        residuals, _ = system.compute_residuals(image, row_mask)
        return residuals[system.row_mask]


@dataclass(frozen=True, eq=False, kw_only=True)
class ColdStartEstimator(MseEstimator):
    """The solver's own holdout estimate, for custom patterns after a warm start.

    A warm start depends on the held-out rows, so the system is solved again without it.
    """

    system: CameraSystem
    noise_std: float

    def estimate_mse(self) -> float | None:
        """Solve from the default initialization, and return that result's estimate."""
        estimator = self.system.solve_rows(self.system.row_mask, self.noise_std).mse_estimator
        return None if estimator is None else estimator.mse
