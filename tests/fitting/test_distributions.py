"""The distribution families and their maximum-likelihood fits."""

import numpy as np
import pytest
from scipy import integrate, stats

from cs_image.fitting.distributions import FAMILIES, fit_family
from cs_image.fitting.fit import FamilyComparison
from cs_image.fitting.histogram import Histogram
from support.distributions import DISTRIBUTIONS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("key", FAMILIES)
def test_density_cdf_and_samples_agree(key):
    distribution = DISTRIBUTIONS[key]
    area = integrate.quad(lambda x: np.exp(distribution.logpdf(x)), 0, 0.1)[0]
    assert area == pytest.approx(distribution.cdf(0.1) - 0.5)
    assert stats.kstest(distribution.sample(5000), distribution.cdf).pvalue > 0.01


def test_meridian_density_matches_the_paper():
    assert np.exp(DISTRIBUTIONS["meridian"].logpdf(-0.2)) == pytest.approx(0.03 / 2 / 0.23**2)


@pytest.mark.parametrize("key", FAMILIES)
@pytest.mark.parametrize("censored_fraction", [0, 0.8])
def test_fit_recovers_parameters_with_and_without_censoring(key, censored_fraction):
    distribution = DISTRIBUTIONS[key]
    values = distribution.sample(200_000)
    threshold = float(distribution.compute_tail_quantile(1 - censored_fraction))
    comparison = FamilyComparison.from_histogram(
        Histogram.from_values(np.where(np.abs(values) < threshold, 0, values), threshold=threshold)
    )
    family_fit = comparison.fits[key]
    assert comparison.best_of_all == key
    assert family_fit.distribution.shape == pytest.approx(distribution.shape, rel=0.04)
    assert family_fit.distribution.scale == pytest.approx(distribution.scale, rel=0.08)
    assert family_fit.ks < 0.004


@pytest.mark.parametrize(
    ("key", "scipy_family"),
    [
        ("laplacian", stats.laplace),
        ("cauchy", stats.cauchy),
        ("generalized-gaussian", stats.gennorm),
    ],
)
def test_binned_fit_matches_scipy_on_raw_values(key, scipy_family):
    values = DISTRIBUTIONS["generalized-gaussian"].sample(5000, seed=1)
    actual = fit_family(FAMILIES[key], Histogram.from_values(values))
    expected = scipy_family(*scipy_family.fit(values, floc=0))
    assert actual.distribution.scale == pytest.approx(expected.args[-1], rel=5e-3)
    assert actual.log_likelihood == pytest.approx(expected.logpdf(values).mean(), abs=1e-5)
    assert actual.aic == pytest.approx(
        2 * len(actual.parameters) - 2 * expected.logpdf(values).sum(), abs=0.1
    )
    assert actual.ks == pytest.approx(stats.kstest(values, expected.cdf).statistic, abs=1e-3)
