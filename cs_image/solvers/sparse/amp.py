"""Approximate message passing (AMP) with a soft threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import override

import numpy as np
from scipy.special import ndtr

from cs_image._util.arrays import Array
from cs_image.errors import check_number
from cs_image.solvers.base import Problem, Step
from cs_image.solvers.message_passing import MessagePassing, StoppingCriterion
from cs_image.solvers.sparse.base import Iterate, SparseSolver
from cs_image.solvers.sparse.numerics import soft_threshold

_SPARSE_CRITERION = StoppingCriterion(window_size=15, min_improvement=0.01, max_relative_step=0.05)
_COMPRESSIBLE_CRITERION = StoppingCriterion(
    window_size=5, min_improvement=0.01, max_relative_step=0.1
)
# At the minimax threshold a compressible x gets nearly m nonzeros, which converge slowly.
_COMPRESSIBLE_THRESHOLD_SCALE = 1.15
# As m/n tends to 1 the minimax threshold tends to 0, and x would not be sparse.
_MAX_RATIO = 0.95


def compute_minimax_threshold(ratio: float) -> float:
    """Return the threshold, in units of σ, that recovers the most nonzeros at m/n = `ratio`."""
    alpha = np.linspace(0.01, 6, 600)
    # Half the MSE of soft thresholding at alpha, for a zero entry in noise of unit variance.
    risk = (1 + alpha**2) * ndtr(-alpha) - alpha * np.exp(-(alpha**2) / 2) / math.sqrt(2 * math.pi)
    # The k/m at which state evolution has its phase transition.
    transition = (1 - 2 * risk / min(ratio, _MAX_RATIO)) / (1 + alpha**2 - 2 * risk)
    return float(alpha[np.argmax(transition)])


@dataclass(frozen=True, kw_only=True)
class Amp(SparseSolver):
    """Approximate message passing with a soft threshold.

    Parameters
    ----------
    alpha : float, optional
        The threshold, in units of the effective noise level that the iteration estimates. The
        default is the minimax value, with which AMP recovers as many nonzeros as basis pursuit.
    damping : bool, default True
        Whether to damp the updates once the undamped iteration diverges or oscillates. This departs
        from [1]_.

    References
    ----------
    .. [1] Donoho, Maleki and Montanari, "Message-passing algorithms for compressed sensing", 2009.
    """

    alpha: float | None = None
    damping: bool = True
    tol: float = 1e-8

    image_defaults = MappingProxyType({"tol": 1e-5, "max_iter": 5000, "max_size": 2**22})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, positive=True)

    @override
    def generate_steps(self, problem: Problem, origin: Iterate) -> Iterator[Step]:
        default_alpha = compute_minimax_threshold(problem.op.count / origin.x.size)
        if not problem.is_sparse:
            default_alpha *= _COMPRESSIBLE_THRESHOLD_SCALE
        denoiser = partial(_denoise_by_thresholding, alpha=float(self.alpha or default_alpha))
        criterion = _SPARSE_CRITERION if problem.is_sparse else _COMPRESSIBLE_CRITERION
        return MessagePassing(
            problem, denoiser, criterion, damping=self.damping, min_relative_sigma=self.tol
        ).steps()


def _denoise_by_thresholding(noisy: Array, sigma: float, *, alpha: float) -> tuple[Array, float]:
    """Return the soft-thresholded vector and its divergence, which is its number of nonzeros."""
    x = soft_threshold(noisy, alpha * sigma)
    return x, int(np.count_nonzero(x))
