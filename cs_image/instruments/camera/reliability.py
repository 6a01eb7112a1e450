"""Decide whether the error of a camera's image can be estimated, and if not, why."""

import math

import numpy as np

from cs_image.estimation.cross_validation import covers_fine_detail
from cs_image.instruments.camera.faults.report import FaultReport, UnresolvedFault
from cs_image.instruments.camera.system import COMPLETE_RATIO, CameraSystem
from cs_image.operators.dense import Patterns
from cs_image.pipeline.results import Recovery
from cs_image.solvers.base import Status

_MIN_CUSTOM_ROW_COUNT = 600  # The solver holds out a tenth of custom patterns; fewer are too few.
_NOISE_LIMITED_RATIO = 0.9  # Above this many measurements per pixel, the error is mostly noise.

_REASON_BY_FAULT = {
    UnresolvedFault.LAMP_FAILURE: "the level changes so much that the lamp may have failed",
    UnresolvedFault.AMBIGUOUS_OUTLIERS: "some readings may be spikes",
    UnresolvedFault.CLIPPED_COARSE_PATTERNS: "coarse patterns clipped, and their values are lost",
    UnresolvedFault.UNKNOWN_MEAN: "the mean brightness is unknown; give --dark",
    UnresolvedFault.UNLOCATED_GAP: "a few readings are lacking, and may have been lost on the way",
    UnresolvedFault.TOO_MANY_OUTLIERS: (
        "so many readings are faulty that others may have gone unseen"
    ),
    UnresolvedFault.REPAIR_DISABLED: "the run has faults, and the repairs are off",
}


def find_unreliable_reason(
    result: Recovery,
    system: CameraSystem,
    report: FaultReport,
    *,
    has_pattern_mismatch: bool,
    has_user_x0: bool,
    is_noise_known: bool,
) -> str | None:
    """Return `CameraRecovery.doubt`: why an error estimate would be unreliable, or None.

    The data are checked first, then the solve, and then the sampling.
    """
    if report.unresolved:
        return _REASON_BY_FAULT[_select_primary_fault(report.unresolved)]
    if has_pattern_mismatch:
        return "the result is no picture of a scene"
    if has_user_x0 or result.status is not Status.CONVERGED:
        return "the solver did not converge from a start of its own"
    return _find_sampling_reason(system, has_noise_level=is_noise_known and bool(result.noise))


def _select_primary_fault(faults: tuple[UnresolvedFault, ...]) -> UnresolvedFault:
    """Return the fault detected last. An unknown mean is often a mere consequence of the others."""
    causes = [fault for fault in faults if fault is not UnresolvedFault.UNKNOWN_MEAN]
    return causes[-1] if causes else UnresolvedFault.UNKNOWN_MEAN


def _find_sampling_reason(system: CameraSystem, *, has_noise_level: bool) -> str | None:
    """Return why held-out rows would not be representative of the image's error, or None."""
    op = system.op
    if isinstance(op, Patterns | np.ndarray):
        if system.row_count < _MIN_CUSTOM_ROW_COUNT:
            return "there are too few readings to withhold enough of them"
        return None
    ratio = system.row_count / math.prod(op.shape)
    if ratio > _NOISE_LIMITED_RATIO and not has_noise_level:
        return "nearly all is measured, so the error is the noise; give --noise"
    if not system.is_random_sample and ratio <= COMPLETE_RATIO:
        return "patterns in this order say nothing of the detail that they leave out"
    radii = op.compute_squared_radii()[system.row_mask]
    if not covers_fine_detail(radii, op.compute_all_squared_radii()):
        return "too few fine patterns were shown to tell what detail is missing"
    return None
