"""Ablations of the image solver `mbcs`.

The ADMM loop, its schedule and the wavelet stay fixed. The shrinkage function, cycle spinning and
the use of local neighborhoods vary.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from cs_image._util.arrays import Array
from cs_image.denoisers.meridian import LocalMeridian
from cs_image.solvers.image import NormalizedProblem
from cs_image.solvers.pnp import Preset
from cs_image.solvers.pnp.methods import Meridian
from cs_image.transforms.wavelets import Wavelet

ShrinkageFunction = Callable[[Array, float], Array]
"""Maps wavelet coefficients and their noise level σ to the shrunk coefficients."""

# Each constant was tuned on photographs other than the test image, so that no variant is at a
# disadvantage. A larger one shrinks more, except for the floor.
_THRESHOLD_SCALE = 1.0  # The global soft threshold, in units of σ.
_LOCAL_THRESHOLD_SCALE = 1.5  # The local soft threshold, in units of σ² / local RMS.
_LOCAL_VARIANCE_FLOOR = 1.5  # Added to the local mean square, in units of σ².
_MERIDIAN_WEIGHT = 5.0  # The regularization weight, in units of σ².


def shrink_soft(coefficients: Array, sigma: float) -> Array:
    """Apply the proximal operator of the L1 norm, with one global threshold."""
    return _soft_threshold(coefficients, _THRESHOLD_SCALE * sigma)


def shrink_soft_locally(coefficients: Array, sigma: float) -> Array:
    """Apply a soft threshold that is inversely proportional to the RMS of the 3 × 3 neighborhood.

    As in `mbcs`, a second iteration takes the RMS from the result of the first.
    """
    estimate = coefficients
    for _ in range(2):
        mean_square = np.abs(uniform_filter(estimate**2, 3))
        local_rms = np.sqrt(mean_square + _LOCAL_VARIANCE_FLOOR * sigma**2)
        estimate = _soft_threshold(coefficients, _LOCAL_THRESHOLD_SCALE * sigma**2 / local_rms)
    return estimate


def shrink_meridian(coefficients: Array, sigma: float) -> Array:
    """Apply the paper's fixed-point update with one global δ and magnitudes of at least σ."""
    magnitudes = np.sqrt(coefficients**2 + sigma**2)
    delta = np.median(np.abs(coefficients))
    variance = (delta + magnitudes) * magnitudes
    return coefficients * variance / (variance + _MERIDIAN_WEIGHT * sigma**2)


def _soft_threshold(coefficients: Array, threshold: Array | float) -> Array:
    return coefficients - np.clip(coefficients, -threshold, threshold)


@dataclass(kw_only=True)
class _ShrinkageDenoiser(LocalMeridian):
    """The denoiser of `mbcs`, with the same padding and shifts but another shrinkage function."""

    shrink: ShrinkageFunction

    def shrink_coefficients(self, coefficients: Array, basis: Wavelet, sigma: float) -> Array:
        estimate = self.shrink(coefficients, sigma)
        approximation = basis.subbands[0].region
        estimate[approximation] = coefficients[approximation]
        return estimate


@dataclass(frozen=True, kw_only=True)
class ShrinkageAblation(Meridian):
    """The solver `mbcs` with another shrinkage function.

    Attributes
    ----------
    shrink : callable
        The shrinkage function for the detail coefficients.
    use_cycle_spinning : bool
        Whether to shift the image against the wavelet grid in every iteration.
    """

    shrink: ShrinkageFunction
    use_cycle_spinning: bool = True

    def select_preset(self, problem: NormalizedProblem) -> Preset:
        """Return the preset of `mbcs` with its denoiser replaced."""
        assert problem.basis
        create_denoiser = partial(
            _ShrinkageDenoiser,
            wavelet=problem.basis.name,
            levels=problem.basis.levels,
            use_cycle_spinning=self.use_cycle_spinning,
            shrink=self.shrink,
        )
        return replace(super().select_preset(problem), create_denoiser=create_denoiser)

    def list_candidate_presets(self, problem: NormalizedProblem, x: Array) -> list[Preset]:
        """Return no candidates, since those of `mbcs` use the meridian prior."""
        return []
