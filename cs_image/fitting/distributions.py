"""Five symmetric distribution families for wavelet coefficients, and maximum-likelihood fitting.

With t = |x| / scale, the densities are proportional to::

    meridian               1 / (1 + t)²
    Laplacian              exp(-t)
    Cauchy                 1 / (1 + t²)
    generalized Cauchy     (1 + t^p)^(-2/p)     p = 1 is meridian, p = 2 is Cauchy
    generalized Gaussian   exp(-t^β)            β = 1 is Laplacian, β = 2 is Gaussian
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from cs_image._util.arrays import Array
from cs_image.fitting.histogram import Histogram

_LOG_MEDIAN_BOUNDS = (-25.0, 2.0)  # The search range of log(median magnitude / mean magnitude).
_MIN_PROBABILITY = 1e-300  # Keeps the log-likelihood of censored values finite.


@dataclass(frozen=True)
class Distribution(ABC):
    """A distribution that is symmetric about zero.

    Attributes
    ----------
    scale : float
        The scale, in the units of the values.
    shape : float
        The exponent of ``|x| / scale``.
    """

    scale: float
    shape: float

    shape_bounds: ClassVar[tuple[float, float]]
    """The range in which `fit_family` searches for the shape."""

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Array:
        """Return the logarithm of the density at `x`."""

    @abstractmethod
    def compute_tail_probability(self, x: ArrayLike) -> Array:
        """Return P(|X| > |x|)."""

    @abstractmethod
    def compute_tail_quantile(self, probability: ArrayLike) -> Array:
        """Return the magnitude that |X| exceeds with `probability`."""

    def cdf(self, x: ArrayLike) -> Array:
        """Return P(X ≤ x)."""
        return 0.5 + np.sign(x) * (1 - self.compute_tail_probability(x)) / 2

    def sample(self, size: int | tuple[int, ...], seed: int = 0) -> Array:
        """Draw an array of shape `size` by inverse transform sampling."""
        rng = np.random.default_rng(seed)
        magnitudes = self.compute_tail_quantile(1 - rng.random(size))
        return magnitudes * rng.choice([-1, 1], size)

    def scale_to_median(self, median: float) -> Self:
        """Return the distribution with the same shape whose median magnitude is `median`."""
        return replace(self, scale=self.scale * median / float(self.compute_tail_quantile(0.5)))

    def _compute_power(self, x: ArrayLike) -> Array:
        return (np.abs(x, dtype=np.float64) / self.scale) ** self.shape


class GeneralizedCauchy(Distribution):
    """The generalized Cauchy distribution, for which 1 / (1 + t^p) follows Beta(1/p, 1/p)."""

    shape_bounds = (0.1, 10.0)

    @override
    def logpdf(self, x: ArrayLike) -> Array:
        a = 1 / self.shape
        log_normalizer = math.log(2 * a * self.scale * special.beta(a, a))
        return -2 * a * np.log1p(self._compute_power(x)) - log_normalizer

    @override
    def compute_tail_probability(self, x: ArrayLike) -> Array:
        a = 1 / self.shape
        return special.betainc(a, a, 1 / (1 + self._compute_power(x)))

    @override
    def compute_tail_quantile(self, probability: ArrayLike) -> Array:
        a = 1 / self.shape
        return self.scale * (1 / special.betaincinv(a, a, probability) - 1) ** a


class GeneralizedGaussian(Distribution):
    """The generalized Gaussian distribution, for which t^β follows Gamma(1/β)."""

    shape_bounds = (0.05, 10.0)

    @override
    def logpdf(self, x: ArrayLike) -> Array:
        return -self._compute_power(x) - math.log(2 * self.scale) - math.lgamma(1 + 1 / self.shape)

    @override
    def compute_tail_probability(self, x: ArrayLike) -> Array:
        return special.gammaincc(1 / self.shape, self._compute_power(x))

    @override
    def compute_tail_quantile(self, probability: ArrayLike) -> Array:
        a = 1 / self.shape
        return self.scale * special.gammainccinv(a, probability) ** a


@dataclass(frozen=True)
class Family:
    """A parametric family, whose shape is either fixed or fitted.

    Attributes
    ----------
    label : str
        The name in reports.
    distribution_type : type
        The class of its members.
    symbols : tuple of str
        The symbol of the scale, followed by that of the shape if the shape is fitted.
    shape : float
        The fixed shape, or the initial value of a fitted one.
    """

    label: str
    distribution_type: type[Distribution]
    symbols: tuple[str, ...]
    shape: float = 1.0

    @property
    def parameter_count(self) -> int:
        """The number of fitted parameters."""
        return len(self.symbols)


FAMILIES = {
    "meridian": Family("meridian", GeneralizedCauchy, ("δ",)),
    "laplacian": Family("Laplacian", GeneralizedGaussian, ("b",)),
    "cauchy": Family("Cauchy", GeneralizedCauchy, ("γ",), shape=2.0),
    "generalized-cauchy": Family("generalized Cauchy", GeneralizedCauchy, ("σ", "p")),
    "generalized-gaussian": Family("generalized Gaussian", GeneralizedGaussian, ("α", "β")),
}


@dataclass(frozen=True)
class FamilyFit:
    """The maximum-likelihood fit of one family.

    Attributes
    ----------
    family : Family
        The family that was fitted.
    distribution : Distribution
        Its member of maximum likelihood.
    count : int
        The number of values, including censored ones.
    log_likelihood : float
        The mean log-likelihood, in nats per value.
    ks : float
        The Kolmogorov-Smirnov distance between the fitted and the empirical distribution.
    """

    family: Family
    distribution: Distribution
    count: int
    log_likelihood: float
    ks: float

    @property
    def aic(self) -> float:
        """The Akaike information criterion."""
        return 2 * self.family.parameter_count - 2 * self.count * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.aic + self.family.parameter_count * (math.log(self.count) - 2)

    @property
    def parameters(self) -> dict[str, float]:
        """The fitted parameters: "scale", and "shape" unless the family fixes it."""
        parameters = {"scale": self.distribution.scale}
        if self.family.parameter_count > 1:
            parameters["shape"] = self.distribution.shape
        return parameters

    def format_parameters(self) -> str:
        """Format the parameters with their symbols.

        Returns
        -------
        str
            For example, ``"α=0.03 β=0.6"``.
        """
        pairs = zip(self.family.symbols, self.parameters.values(), strict=True)
        return " ".join(f"{symbol}={value:.3g}" for symbol, value in pairs)


def fit_family(family: Family, histogram: Histogram) -> FamilyFit:
    """Maximize the likelihood. A censored value contributes P(|X| ≤ threshold)."""
    magnitudes, counts = histogram.fold_signs()
    weights = counts / histogram.count
    censored_fraction = histogram.censored_count / histogram.count
    mean_magnitude = float(weights @ magnitudes / weights.sum())

    # The parameters are log(median / mean_magnitude) and optionally log(shape). The median is
    # nearly independent of the shape, whereas the scale is strongly coupled to it.
    def create_distribution(log_parameters: Array) -> Distribution:
        shape = math.exp(log_parameters[1]) if len(log_parameters) > 1 else family.shape
        median = mean_magnitude * math.exp(log_parameters[0])
        return family.distribution_type(scale=1.0, shape=shape).scale_to_median(median)

    def compute_cost(log_parameters: Array) -> float:
        """Return the negative log-likelihood, shifted so that it does not depend on the units."""
        distribution = create_distribution(log_parameters)
        log_likelihood = weights @ distribution.logpdf(magnitudes)
        if censored_fraction:
            probability = 1 - float(distribution.compute_tail_probability(histogram.threshold))
            log_likelihood += censored_fraction * math.log(max(probability, _MIN_PROBABILITY))
        return -float(log_likelihood) - math.log(mean_magnitude)

    # Fit the scale alone first, so that a generalized family is never worse than its special case.
    log_median = optimize.minimize_scalar(
        lambda value: compute_cost(np.array([value])), bounds=_LOG_MEDIAN_BOUNDS
    ).x
    log_parameters = np.array([log_median])
    if family.parameter_count > 1:
        log_parameters = optimize.minimize(
            compute_cost,
            [log_median, math.log(family.shape)],
            method="L-BFGS-B",
            bounds=[_LOG_MEDIAN_BOUNDS, np.log(family.distribution_type.shape_bounds)],
            options={"ftol": 1e-11},
        ).x

    distribution = create_distribution(log_parameters)
    edges, empirical_cdf = histogram.compute_cdf()
    return FamilyFit(
        family=family,
        distribution=distribution,
        count=histogram.count,
        log_likelihood=-compute_cost(log_parameters) - math.log(mean_magnitude),
        ks=float(np.abs(distribution.cdf(edges) - empirical_cdf).max()),
    )
