"""Random problem instances and success criteria of the published experiments."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cs_image._util.arrays import Array
from cs_image.fitting.distributions import GeneralizedCauchy
from cs_image.imaging.metrics import compute_decibels
from cs_image.operators.gaussian import orthonormalize_rows

_EXACT_RECOVERY_TOLERANCE = 1e-4  # The MBCS paper's bound on the maximum absolute error.


class Instance(NamedTuple):
    """A linear inverse problem y = Ax + noise with a known solution.

    Attributes
    ----------
    A : ndarray of shape (m, n)
        The measurement matrix.
    x : ndarray of shape (n,)
        The true signal.
    y : ndarray of shape (m,)
        The measurements.
    """

    A: Array
    x: Array
    y: Array


def observe(rng: Generator, matrix: Array, x: Array, noise: float = 0.0) -> Instance:
    """Measure a signal with additive white Gaussian noise.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of the noise.
    matrix : ndarray of shape (m, n)
        The measurement matrix.
    x : ndarray of shape (n,)
        The signal.
    noise : float
        The standard deviation of the noise.

    Returns
    -------
    Instance
    """
    return Instance(A=matrix, x=x, y=matrix @ x + noise * rng.standard_normal(len(matrix)))


def unit_columns(rng: Generator, m: int, n: int) -> Array:
    """Draw an (m, n) Gaussian matrix, and normalize its columns to unit L2 norm."""
    matrix = rng.standard_normal((m, n))
    return matrix / np.linalg.norm(matrix, axis=0)


def sparse_signal(rng: Generator, n: int, amplitudes: Array) -> Array:
    """Draw a signal of length `n` that has the `amplitudes` on a uniformly random support."""
    x = np.zeros(n)
    support = rng.choice(n, len(amplitudes), replace=False)
    x[support] = amplitudes
    return x


def spike_signal(rng: Generator, n: int, k: int, height: float = 1.0) -> Array:
    """Draw a signal of length `n` with `k` nonzeros of ±`height`."""
    return sparse_signal(rng, n, rng.choice([-height, height], k))


def meridian_signal(rng: Generator, n: int, delta: float) -> Array:
    """Draw `n` independent samples of the meridian distribution with scale `delta`."""
    return GeneralizedCauchy(delta, 1.0).sample(n, seed=int(rng.integers(2**63)))


def sparse_instance(rng: Generator, m: int, k: int, n: int = 1000, noise: float = 0.0) -> Instance:
    """Draw the problem of Carrillo, Aysal and Barner (2010).

    The matrix is Gaussian with unit-norm columns, and the nonzeros are N(0, 10²).

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of the signal, the matrix and the noise.
    m : int
        The number of measurements.
    k : int
        The number of nonzeros.
    n : int
        The signal length.
    noise : float
        The standard deviation of the measurement noise.

    Returns
    -------
    Instance
    """
    x = sparse_signal(rng, n, 10 * rng.standard_normal(k))
    return observe(rng, unit_columns(rng, m, n), x, noise)


def spike_instance(rng: Generator, *, orthonormal: bool = True) -> Instance:
    """Draw the problem of Guo and Li (2015).

    The signal has 160 spikes of ±1 among 4096 entries. There are 1024 Gaussian measurements with
    a noise standard deviation of 0.01.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of the matrix, the signal and the noise.
    orthonormal : bool
        Whether to orthonormalize the rows of the matrix, whose entries are otherwise N(0, 1).

    Returns
    -------
    Instance
    """
    matrix = rng.standard_normal((1024, 4096))
    if orthonormal:
        matrix = orthonormalize_rows(matrix)
    return observe(rng, matrix, spike_signal(rng, n=4096, k=160), noise=0.01)


def rsnr_db(x: Array, estimate: Array) -> float:
    """Compute the reconstruction SNR, 10·log₁₀(‖x‖² / ‖x − estimate‖²).

    Parameters
    ----------
    x : ndarray
        The true signal.
    estimate : ndarray
        Its estimate, with the same shape.

    Returns
    -------
    float
        The R-SNR in dB.
    """
    return compute_decibels(float(np.sum(x**2)), float(np.sum((estimate - x) ** 2)))


def is_exact(x: Array, estimate: Array) -> bool:
    """Return whether no entry of `estimate` differs from `x` by more than 1e-4."""
    return bool(np.abs(estimate - x).max() <= _EXACT_RECOVERY_TOLERANCE)
