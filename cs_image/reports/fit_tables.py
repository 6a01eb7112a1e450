"""Format the results of a fit as table rows, for the terminal and the HTML page."""

from cs_image.fitting.distributions import FAMILIES
from cs_image.fitting.fit import ChannelFit, FamilyComparison

FAMILY_HEADER = ("family", "parameters", "log-lik.", "AIC", "KS")
SUBBAND_HEADER = (
    "subband",
    "better",
    "best of five",
    "meridian gain",
    "δ",
    "quartile δ",
    "b",
    "zeros",
)


def format_caption(comparison: FamilyComparison) -> str:
    """Return the name, the number of fitted coefficients, and the quartile estimate of δ."""
    name = comparison.name
    histogram = comparison.histogram
    if not comparison.fits:
        return f"{name}: {histogram.observed_count} nonzero coefficients, too few to fit"
    delta = histogram.estimate_quartile_delta()
    return f"{name}: {histogram.count:,} coefficients, quartile estimate of δ = {delta:.3g}"


def format_family_rows(comparison: FamilyComparison) -> list[tuple[str, ...]]:
    """Return a row for each family, with the columns of `FAMILY_HEADER`."""
    return [
        (
            family_fit.family.label,
            family_fit.format_parameters(),
            f"{family_fit.log_likelihood:.4f}",
            f"{family_fit.aic:,.0f}",
            f"{family_fit.ks:.4f}",
        )
        for family_fit in comparison.fits.values()
    ]


def format_subband_rows(channel: ChannelFit) -> list[tuple[str, ...]]:
    """Return a row for each subband that was fitted, with the columns of `SUBBAND_HEADER`."""
    return [
        (
            subband.name,
            FAMILIES[subband.best].label,
            FAMILIES[subband.best_of_all].label,
            f"{subband.advantage:+.3f}",
            f"{subband.fits['meridian'].distribution.scale:.3g}",
            f"{subband.histogram.estimate_quartile_delta():.3g}",
            f"{subband.fits['laplacian'].distribution.scale:.3g}",
            f"{subband.histogram.zero_count + subband.histogram.censored_count:,}",
        )
        for subband in channel.subbands
        if subband.best and subband.best_of_all
    ]
