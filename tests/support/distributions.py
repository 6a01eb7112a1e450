"""A distribution with known parameters from each family."""

from cs_image.fitting.distributions import FAMILIES

_SHAPES = {"generalized-cauchy": 1.4, "generalized-gaussian": 0.6}
DISTRIBUTIONS = {
    key: family.distribution_type(0.03, _SHAPES.get(key, family.shape))
    for key, family in FAMILIES.items()
}
