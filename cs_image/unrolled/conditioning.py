"""What the network receives about the measurements. `xp` is the module `numpy` or `torch`."""

from typing import Any

OPERATOR_FAMILIES = ("multilevel", "adaptive", "hadamard", "fourier", "dense")
"""The family "dense" stands for operators with a flat spectrum, such as "uniform" and "block"."""

_MIN_LOG2_RATIO = -8
_KNOT_COUNT = 1 - _MIN_LOG2_RATIO  # One knot per octave of the ratio.
CONDITION_SIZE = len(OPERATOR_FAMILIES) + 3 * _KNOT_COUNT + 2

_MIN_DENSITY = 0.05
_DENSITY_EXPONENT = 0.7
_MIN_ENERGY = 1e-20


def encode_condition(xp: Any, family: Any, ratios: Any, is_color: Any, is_noisy: Any) -> Any:
    """Encode a batch of N problems as the vectors that modulate the stages.

    Parameters
    ----------
    xp : module
        `numpy` or `torch`.
    family : (N,) integer array
        Indices into `OPERATOR_FAMILIES`.
    ratios : (N, 3) float array
        Measurements per pixel of each YCC plane. A grayscale image's chroma ratios are ignored.
    is_color, is_noisy : (N,) boolean array
        Whether the image has chroma, and whether the noise has a positive standard deviation.

    Returns
    -------
    (N, CONDITION_SIZE) array
        The one-hot family, the linear interpolation weights of each log2 ratio, and the two flags.
    """
    families = xp.arange(len(OPERATOR_FAMILIES), device=ratios.device)
    knots = xp.arange(_KNOT_COUNT, dtype=ratios.dtype, device=ratios.device)
    positions = xp.log2(xp.clip(ratios, 2.0**_MIN_LOG2_RATIO, 1)) - _MIN_LOG2_RATIO
    knot_weights = xp.clip(1 - abs(positions[..., None] - knots), 0, None)
    parts = [
        family[:, None] == families,
        knot_weights[:, 0],
        knot_weights[:, 1] * is_color[:, None],
        knot_weights[:, 2] * is_color[:, None],
        is_color[:, None],
        is_noisy[:, None],
    ]
    return xp.concatenate(parts, axis=1)


def compute_row_weights(xp: Any, density: Any) -> Any:
    """Compute the weights that amplify the residuals of sparsely sampled subbands.

    Parameters
    ----------
    xp : module
        `numpy` or `torch`.
    density : array
        For each measurement, the measured fraction of its subband's dimensions. For "hadamard"
        and "fourier", a subband is a half-octave ring of sequencies or frequencies.
    """
    return xp.clip(density, _MIN_DENSITY, 1) ** -_DENSITY_EXPONENT


def compute_step_size(xp: Any, residual_energy: Any, noise_energy: Any) -> Any:
    """Compute the fraction of a plane's residual that is not noise, which is 1 without noise.

    Parameters
    ----------
    xp : module
        `numpy` or `torch`.
    residual_energy : array
        ‖y - A x‖², for orthonormal rows.
    noise_energy : array
        The measurement count times sigma².
    """
    return xp.clip(1 - noise_energy / (residual_energy + _MIN_ENERGY), 0, None)
