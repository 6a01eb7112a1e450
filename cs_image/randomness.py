"""Pseudorandom numbers that are identical on every machine and NumPy version.

A measurement file stores only a seed, so every function here derives its output from SplitMix64,
as docs/measurement-files.md specifies. The streams of one seed are independent of each other.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from cs_image._util import parallel
from cs_image._util.arrays import Array

MAX_SEED = 2**63 - 1

_WORD_BITS = 64
# Larger chunks have less call overhead. A chunk of this many words stays in the cache.
_CHUNK_SIZE = 2**16
# Beyond this many standard deviations the table of quantiles is inexact, and ndtri replaces it.
_TAIL_THRESHOLD = 2.3
# The increment of SplitMix64: 2⁶⁴ divided by the golden ratio.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def words(seed: int, stream: int, count: int) -> Array:
    """Generate distinct 64-bit words.

    Parameters
    ----------
    seed : int
        From 0 to `MAX_SEED`.
    stream : int
        Index of the stream. Use a different one for each purpose.
    count : int
        Number of words.

    Returns
    -------
    ndarray of uint64, shape (count,)
        The first `count` words of the stream.

    References
    ----------
    .. [1] G. L. Steele, D. Lea and C. H. Flood, "Fast splittable pseudorandom number
           generators", OOPSLA 2014.
    """
    chunks = _map_chunks(lambda chunk, _: chunk, seed, stream, count)
    return np.concatenate([np.empty(0, np.uint64), *chunks])


def signs(seed: int, stream: int, count: int) -> Array:
    """Generate independent signs, +1 or -1 with equal probability.

    Parameters
    ----------
    seed, stream : int
        As for `words`.
    count : int
        Number of signs.

    Returns
    -------
    ndarray of int8, shape (count,)
        One sign for each bit of the stream, least significant bit first. A set bit gives -1.
    """
    word_count = math.ceil(count / _WORD_BITS)
    packed_bits = words(seed, stream, word_count).astype("<u8").view(np.uint8)
    bits = np.unpackbits(packed_bits, count=count, bitorder="little")
    return 1 - 2 * bits.view(np.int8)


def permutation(seed: int, stream: int, size: int) -> Array:
    """Generate a uniformly random permutation of ``range(size)``.

    Parameters
    ----------
    seed, stream : int
        As for `words`.
    size : int
        Length of the permutation.

    Returns
    -------
    ndarray of intp, shape (size,)
        The indices that sort the first `size` words of the stream.
    """
    return np.argsort(words(seed, stream, size))


def subset(seed: int, stream: int, size: int, count: int) -> Array:
    """Sample indices from ``range(size)`` without replacement.

    Parameters
    ----------
    seed, stream : int
        As for `words`.
    size : int
        Size of the population.
    count : int
        Number of indices, from 0 to `size`.

    Returns
    -------
    ndarray of intp, shape (count,)
        The first `count` entries of ``permutation(seed, stream, size)``, in ascending order.
    """
    if count in (0, size):
        return np.arange(count)
    # Keep only candidates for the smallest words. The probability that too few words are below
    # the threshold is less than 1e-30.
    expected_candidate_count = int(count) + 12 * math.isqrt(count) + 150
    word_range = 2**_WORD_BITS
    threshold = np.uint64(min(expected_candidate_count * word_range // int(size), word_range - 1))

    def select_candidates(chunk: Array, offset: int) -> Array:
        indices = np.flatnonzero(chunk <= threshold)
        return np.column_stack([chunk[indices], (indices + offset).astype(np.uint64)])

    keys, indices = np.concatenate(_map_chunks(select_candidates, seed, stream, size)).T
    first_excluded_key = np.partition(keys, count)[count]
    return indices[keys < first_excluded_key].astype(np.intp)


def normal(seed: int, stream: int, count: int, dtype: DTypeLike = np.float64) -> Array:
    """Generate standard normal samples.

    Parameters
    ----------
    seed, stream : int
        As for `words`.
    count : int
        Number of samples.
    dtype : dtype, optional
        float64 or float32.

    Returns
    -------
    ndarray, shape (count,)
        The inverse normal CDF of the top 52 bits of each word, read as a fraction.
    """
    from scipy.special import ndtri

    from cs_image.kernels.normal import CELL_BITS, compute_normal_quantiles

    # The inverse CDF and its derivative at the center of each cell of a uniform grid.
    cell_count = 2**CELL_BITS
    quantiles = ndtri((np.arange(cell_count) + 0.5) / cell_count)
    slopes = math.sqrt(2 * math.pi) * np.exp(quantiles**2 / 2)
    samples = np.empty(count, dtype)

    def fill_samples(chunk: Array, offset: int) -> None:
        out = samples[offset : offset + chunk.size]
        compute_normal_quantiles(chunk, quantiles, slopes, out)
        tail_indices = np.flatnonzero(np.abs(out) > _TAIL_THRESHOLD)
        top_bits = chunk[tail_indices] >> np.uint64(12)
        out[tail_indices] = ndtri((top_bits + 0.5) / 2.0**52)

    _map_chunks(fill_samples, seed, stream, count)
    return samples


def _map_chunks[T](
    function: Callable[[Array, int], T], seed: int, stream: int, count: int
) -> list[T]:
    """Call ``function(chunk, offset)`` in parallel on chunks of a stream's first `count` words."""
    state = int(_run_splitmix64(int(seed), start=0, stop=stream + 1)[-1])

    def process_chunk(start: int, stop: int) -> T:
        return function(_run_splitmix64(state, start, stop), start)

    return parallel.map_ranges(process_chunk, count, _CHUNK_SIZE)


def _run_splitmix64(state: int, start: int, stop: int) -> Array:
    """Return the outputs ``start:stop`` of SplitMix64 with the initial `state`."""
    z = np.arange(start + 1, stop + 1, dtype=np.uint64)
    z *= _GOLDEN_GAMMA
    z += np.uint64(state)
    z ^= z >> np.uint64(30)
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z
