"""A histogram with logarithmic bins, which makes the cost of a fit independent of image size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util.arrays import Array

# A bin index is the upper 16 bits of a float32: its sign, its exponent and 7 bits of its mantissa.
_BIN_SHIFT = 16
_BIN_COUNT = 2**15  # For each sign.
_BINS_PER_OCTAVE = 128
_CHUNK_SIZE = 2**19  # Bounds the temporary arrays.


@dataclass(frozen=True)
class Histogram:
    """The occupied bins, by increasing magnitude. No bin is wider than 0.8% of its values.

    Attributes
    ----------
    bins : ndarray
        The indices of the occupied magnitude bins.
    counts : ndarray
        Shape (2, len(bins)): the counts of the positive values, then of the negative ones.
    sums : ndarray
        The sum of the magnitudes in each bin.
    zero_count : int
        The number of zeros, which are excluded because no density can model them.
    censored_count : int
        The number of values that are known only to have a magnitude of at most `threshold`.
    threshold : float
        The censoring threshold, or 0.
    """

    bins: Array
    counts: Array
    sums: Array
    zero_count: int = 0
    censored_count: int = 0
    threshold: float = 0.0

    @classmethod
    def from_values(
        cls, values: ArrayLike, *, rounding_error: float = 0.0, threshold: float = 0.0
    ) -> Self:
        """Bin `values`, which are exact to `rounding_error` and were zeroed below `threshold`."""
        flat_values = np.ascontiguousarray(values, np.float32).reshape(-1)
        counts = np.zeros(2 * _BIN_COUNT, np.int64)
        sums = np.zeros(2 * _BIN_COUNT)
        for start in range(0, flat_values.size, _CHUNK_SIZE):
            chunk = flat_values[start : start + _CHUNK_SIZE]
            indices = (chunk.view(np.uint32) >> _BIN_SHIFT).astype(np.intp)
            counts += np.bincount(indices, minlength=2 * _BIN_COUNT)
            sums += np.bincount(indices, chunk, minlength=2 * _BIN_COUNT)
        counts_by_sign = counts.reshape(2, _BIN_COUNT)
        magnitude_counts = counts_by_sign.sum(axis=0)

        first_bin = _find_first_nonzero_bin(magnitude_counts, rounding_error)
        bins = first_bin + np.flatnonzero(magnitude_counts[first_bin:])
        zero_count = int(magnitude_counts[:first_bin].sum())
        return cls(
            bins=bins,
            counts=counts_by_sign[:, bins],
            sums=sums[bins] - sums[_BIN_COUNT + bins],
            zero_count=0 if threshold else zero_count,
            censored_count=zero_count if threshold else 0,
            threshold=threshold,
        )

    @classmethod
    def from_histograms(cls, histograms: Sequence[Histogram]) -> Self:
        """Pool histograms that have the same `threshold`."""
        all_bins = np.concatenate([histogram.bins for histogram in histograms])
        all_counts = np.concatenate([histogram.counts for histogram in histograms], axis=1)
        all_sums = np.concatenate([histogram.sums for histogram in histograms])
        bins, indices = np.unique(all_bins, return_inverse=True)
        return cls(
            bins=bins,
            counts=np.array([np.bincount(indices, counts) for counts in all_counts], np.int64),
            sums=np.bincount(indices, all_sums),
            zero_count=sum(histogram.zero_count for histogram in histograms),
            censored_count=sum(histogram.censored_count for histogram in histograms),
            threshold=histograms[0].threshold,
        )

    @property
    def observed_count(self) -> int:
        """The number of values in the bins."""
        return int(self.counts.sum())

    @property
    def count(self) -> int:
        """The number of values that enter a fit, observed or censored."""
        return self.observed_count + self.censored_count

    def fold_signs(self) -> tuple[Array, Array]:
        """Return the mean magnitude of each bin, and its count over both signs."""
        counts = self.counts.sum(axis=0)
        return self.sums / counts, counts

    def compute_cdf(self) -> tuple[Array, Array]:
        """Return both edges of every bin in increasing order, and the exact CDF at each edge."""
        edges = _get_lower_edges(np.stack([self.bins, self.bins + 1], axis=1).reshape(-1))
        # For each sign, the values that are further from zero than a bin's inner and outer edge.
        inner_counts = np.cumsum(self.counts[:, ::-1], axis=1)[:, ::-1]
        outer_counts = inner_counts - self.counts
        tail_counts = np.stack([inner_counts, outer_counts], axis=2).reshape(2, -1)
        positive_tail, negative_tail = tail_counts / self.count
        signed_edges = np.concatenate([-edges[::-1], edges])
        return signed_edges, np.concatenate([negative_tail[::-1], 1 - positive_tail])

    def estimate_quartile_delta(self) -> float:
        """Return half the interquartile range, the MBCS paper's estimate of the meridian's δ."""
        edges, cdf = self.compute_cdf()
        quartiles = np.interp([0.25, 0.75], cdf, edges)
        # The paper's estimator would see censored values as zeros.
        quartiles[np.abs(quartiles) < self.threshold] = 0
        return float(quartiles[1] - quartiles[0]) / 2


def _find_first_nonzero_bin(magnitude_counts: Array, rounding_error: float) -> int:
    """Return the index of the first bin whose values are not treated as zeros.

    A continuous density has as many values in the octave above `rounding_error` as below it. A
    large excess below it consists of zeros that rounding has perturbed.
    """
    boundary = _get_bin_index(rounding_error) + 1
    count_below = magnitude_counts[:boundary].sum()
    count_above = magnitude_counts[boundary : boundary + _BINS_PER_OCTAVE].sum()
    return boundary if count_below > 3 * count_above + 3 else 1


def _get_lower_edges(bins: Array) -> Array:
    return (bins.astype(np.uint32) << _BIN_SHIFT).view(np.float32).astype(np.float64)


def _get_bin_index(magnitude: float) -> int:
    return int(np.float32(magnitude).view(np.uint32)) >> _BIN_SHIFT
