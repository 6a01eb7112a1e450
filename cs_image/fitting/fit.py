"""Compare distribution families on the wavelet coefficients of an image. See docs/fit.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.catalog import Default
from cs_image.fitting.distributions import FAMILIES, FamilyFit, fit_family
from cs_image.fitting.histogram import Histogram
from cs_image.fitting.summary import COMPARED_FAMILIES, FitSummary, select_better_family
from cs_image.imaging.color import get_plane_names, resolve_color_mode, split_planes
from cs_image.imaging.image_data import ImageData
from cs_image.transforms.wavelets import Wavelet, sparsify_coefficients

_MIN_VALUE_COUNT = 16  # Fewer nonzero coefficients than this are not fitted.
# The error of the float32 transform at level k is below this times 2^k times the largest pixel.
_RELATIVE_ROUNDING_ERROR = 2e-7


@dataclass(frozen=True)
class FamilyComparison:
    """The fits of all families to one set of coefficients.

    Attributes
    ----------
    name : str
        The name of the subband or channel.
    histogram : Histogram
        The binned coefficients.
    fits : dict of str to FamilyFit
        The fit of each family, by its key. Empty if there are fewer than 16 nonzero coefficients.
    """

    name: str
    histogram: Histogram
    fits: dict[str, FamilyFit]

    @classmethod
    def from_histogram(cls, histogram: Histogram, name: str = "") -> FamilyComparison:
        """Fit every family to a histogram.

        Parameters
        ----------
        histogram : Histogram
            The binned coefficients.
        name : str, optional
            The name in reports.

        Returns
        -------
        FamilyComparison
        """
        return FamilyComparison(name, histogram, _fit_families(histogram))

    @property
    def advantage(self) -> float | None:
        """The meridian's log-likelihood minus the Laplacian's, in nats per coefficient."""
        return _compute_advantage([self])

    @property
    def best(self) -> str | None:
        """The better fit, "meridian" or "laplacian"; None without fits."""
        return select_better_family(self.advantage)

    @property
    def best_of_all(self) -> str | None:
        """The key of the family with the lowest BIC; None without fits."""
        return _select_by_bic([self])

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON-serializable values.

        Returns
        -------
        dict
            The keys that docs/fit.md lists for a channel or subband.
        """
        histogram = self.histogram
        return {
            "name": self.name,
            "coefficients": histogram.count + histogram.zero_count,
            "zeros": histogram.zero_count + histogram.censored_count,
            "best": self.best,
            "best_of_all": self.best_of_all,
            "advantage": self.advantage,
            "quartile_delta": histogram.estimate_quartile_delta() if self.fits else None,
            "fits": {
                key: {
                    **family_fit.parameters,
                    "log_likelihood": family_fit.log_likelihood,
                    "aic": family_fit.aic,
                    "ks": family_fit.ks,
                }
                for key, family_fit in self.fits.items()
            },
        }


@dataclass(frozen=True)
class ChannelFit(FamilyComparison):
    """The fits to the pooled detail coefficients of one channel, and to each of its subbands.

    Attributes
    ----------
    subbands : tuple of FamilyComparison
        The detail subbands, from fine to coarse.
    """

    subbands: tuple[FamilyComparison, ...]

    @property
    def scale_ratio(self) -> float:
        """The largest Laplacian scale among the subbands, divided by the smallest."""
        scales = [
            subband.fits["laplacian"].distribution.scale
            for subband in self.subbands
            if subband.fits
        ]
        return max(scales) / min(scales) if scales else 1.0

    @override
    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "subbands": [subband.to_dict() for subband in self.subbands]}


@dataclass(frozen=True, repr=False)
class Fit:
    """The result of `fit`.

    Each channel has its own parameters. The properties combine the channels' log-likelihoods.

    Attributes
    ----------
    channels : tuple of ChannelFit
        The fits of each channel in the color basis.
    wavelet : str
        The name of the wavelet.
    levels : int
        The number of decomposition levels that were used.
    """

    channels: tuple[ChannelFit, ...]
    wavelet: str
    levels: int

    @property
    def advantage(self) -> float | None:
        """The meridian's pooled log-likelihood minus the Laplacian's, in nats per coefficient."""
        return _compute_advantage(self.channels)

    @property
    def best(self) -> str | None:
        """The better pooled fit, "meridian" or "laplacian"; None for an image without detail."""
        return select_better_family(self.advantage)

    @property
    def best_of_all(self) -> str | None:
        """The key of the family with the lowest pooled BIC; None for an image without detail."""
        return _select_by_bic(self.channels)

    @property
    def subband_wins(self) -> dict[str, int]:
        """The number of subbands that "meridian" and "laplacian" each fit better."""
        better_families = [subband.best for subband in self._subbands]
        return {key: better_families.count(key) for key in COMPARED_FAMILIES}

    @property
    def subband_advantage(self) -> float | None:
        """The same difference as `advantage`, with a separate scale for each subband."""
        return _compute_advantage(self._subbands)

    @property
    def summary(self) -> str:
        """The pooled result and the per-subband result, in one sentence each."""
        if fit_summary := self._summarize_fits():
            return fit_summary.summary
        return (
            f"No channel has {_MIN_VALUE_COUNT} nonzero detail coefficients, "
            "so there is nothing to fit."
        )

    @property
    def explanation(self) -> str:
        """What the two results mean, and why they differ if they do. Empty unless both exist."""
        fit_summary = self._summarize_fits()
        return fit_summary.explanation if fit_summary else ""

    @property
    def notes(self) -> list[str]:
        """Sentences on the best of all families and on the treatment of zeros."""
        if self.best_of_all is None:
            return []
        label = FAMILIES[self.best_of_all].label
        notes = [f"Of all five families, the {label} fits the pooled subbands best (BIC)."]
        histograms = [channel.histogram for channel in self.channels]
        total_count = sum(histogram.count + histogram.zero_count for histogram in histograms)
        if zero_count := sum(histogram.zero_count for histogram in histograms):
            notes.append(
                f"Zeros, exact or to rounding, were left out of every fit: {zero_count:,} of "
                f"{total_count:,} coefficients ({zero_count / total_count:.1%})."
            )
        if censored_count := sum(histogram.censored_count for histogram in histograms):
            notes.append(
                f"Sparsification left {censored_count:,} zeros "
                f"({censored_count / total_count:.1%}); the fits count each as an unknown value "
                "below the threshold."
            )
        return notes

    @property
    def sentences(self) -> list[str]:
        """The summary, the explanation and the notes, without empty strings."""
        return [text for text in (self.summary, self.explanation, *self.notes) if text]

    def to_dict(self) -> dict[str, Any]:
        """Convert to finite, JSON-serializable values.

        Returns
        -------
        dict
            The keys that docs/fit.md lists under "Results".
        """
        return {
            "best": self.best,
            "best_of_all": self.best_of_all,
            "advantage": self.advantage,
            "subband_wins": self.subband_wins,
            "subband_advantage": self.subband_advantage,
            "summary": self.summary,
            "explanation": self.explanation,
            "notes": self.notes,
            "wavelet": self.wavelet,
            "levels": self.levels,
            "channels": [channel.to_dict() for channel in self.channels],
        }

    @override
    def __repr__(self) -> str:
        return " ".join(self.sentences)

    @property
    def _subbands(self) -> list[FamilyComparison]:
        return [subband for channel in self.channels for subband in channel.subbands]

    def _summarize_fits(self) -> FitSummary | None:
        advantage = self.advantage
        if advantage is None:
            return None
        return FitSummary(
            pooled_advantage=advantage,
            subband_advantage=self.subband_advantage,
            subband_wins=self.subband_wins,
            scale_ratio=max(channel.scale_ratio for channel in self.channels),
        )


def fit(
    image: ArrayLike | ImageData,
    *,
    wavelet: str = Default.wavelet,
    levels: int | None = 4,
    color: str = Default.color,
    keep: float | None = None,
    threshold: float | None = None,
    axes: str | None = None,
) -> Fit:
    """Fit five distribution families to the wavelet detail coefficients of an image.

    The meridian, Laplacian, Cauchy, generalized Cauchy and generalized Gaussian families are
    fitted by maximum likelihood, to each channel's pooled subbands and to each subband alone.

    Parameters
    ----------
    image : array_like or ImageData
        Shape (H, W) or (H, W, C). Integers are scaled as in `measure`.
    wavelet : str, default "db8"
        The name of an orthogonal wavelet.
    levels : int or None, default 4
        The number of decomposition levels, as in `reconstruct`.
    color : str, default "ycc"
        The color basis, as in `reconstruct`.
    keep : float, optional
        First zero all but this fraction of the coefficients. The zeros are treated as censored.
    threshold : float, optional
        First zero the coefficients below this magnitude. The zeros are treated as censored.
    axes : {"hwc", "chw", "frames"}, optional
        The layout of a 3-D array. By default it is inferred.

    Returns
    -------
    Fit
        The fitted parameters, the better of meridian and Laplacian, and a summary in words.

    Raises
    ------
    InputError
        If the image or an option is invalid.

    Examples
    --------
    >>> import cs_image
    >>> cs_image.fit(cs_image.sample("camera")).best
    'meridian'
    """
    pixels, color_basis = resolve_color_mode(ImageData.from_array(image, axes).pixels, color)
    transform = Wavelet(wavelet, pixels.shape, levels)
    planes = split_planes(pixels, color_basis)
    rounding_error = _RELATIVE_ROUNDING_ERROR * max(float(planes.max()), -float(planes.min()))
    channels = []
    for name, plane in zip(get_plane_names(color_basis, len(planes)), planes, strict=True):
        # Remove the mean, which would leak into the details along an axis of odd length.
        coefficients = transform.forward(plane - float(plane.mean(dtype=np.float64)))
        censoring_threshold = 0.0
        if keep is not None or threshold is not None:
            coefficients = sparsify_coefficients(coefficients, keep=keep, threshold=threshold)
            min_magnitude = float(np.abs(coefficients).min(where=coefficients != 0, initial=np.inf))
            # A threshold within the rounding error has removed only zeros.
            if keep != 1 and rounding_error * 2**transform.levels < min_magnitude < np.inf:
                censoring_threshold = min_magnitude
        channel = _fit_channel(
            name,
            coefficients,
            transform,
            rounding_error=rounding_error,
            threshold=censoring_threshold,
        )
        channels.append(channel)
    return Fit(channels=tuple(channels), wavelet=wavelet, levels=transform.levels)


def _fit_channel(
    name: str, coefficients: Array, transform: Wavelet, *, rounding_error: float, threshold: float
) -> ChannelFit:
    detail_subbands = sorted(transform.subbands[1:], key=lambda subband: subband.level)
    histograms = parallel.map_parallel(
        lambda subband: Histogram.from_values(
            coefficients[subband.region],
            rounding_error=rounding_error * 2**subband.level,
            threshold=threshold,
        ),
        detail_subbands,
    )
    subbands = tuple(
        FamilyComparison.from_histogram(histogram, f"level {subband.level} {subband.orientation}")
        for subband, histogram in zip(detail_subbands, histograms, strict=True)
    )
    pooled = Histogram.from_histograms(histograms or [Histogram.from_values([])])
    return ChannelFit(name=name, histogram=pooled, fits=_fit_families(pooled), subbands=subbands)


def _fit_families(histogram: Histogram) -> dict[str, FamilyFit]:
    if histogram.observed_count < _MIN_VALUE_COUNT:
        return {}
    return {key: fit_family(family, histogram) for key, family in FAMILIES.items()}


def _compute_advantage(comparisons: Sequence[FamilyComparison]) -> float | None:
    """Average the meridian's advantage, weighted by the number of coefficients."""
    all_fits = [comparison.fits for comparison in comparisons if comparison.fits]
    if not all_fits:
        return None
    advantages = [
        fits["meridian"].log_likelihood - fits["laplacian"].log_likelihood for fits in all_fits
    ]
    return float(np.average(advantages, weights=[fits["meridian"].count for fits in all_fits]))


def _select_by_bic(comparisons: Sequence[FamilyComparison]) -> str | None:
    """Use BIC, because AIC prefers a generalized family to its true special case 1 time in 6."""
    all_fits = [comparison.fits for comparison in comparisons if comparison.fits]
    if not all_fits:
        return None
    return min(FAMILIES, key=lambda key: sum(fits[key].bic for fits in all_fits))
