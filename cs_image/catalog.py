"""The registry of solvers and operators, and the values of the other named options.

This module imports nothing numerical, so that ``csimage --help`` starts quickly.
"""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import Any, Final, NamedTuple


class Entry(NamedTuple):
    """A solver or operator class that is imported on first use.

    Attributes
    ----------
    target : str
        The class, as "module:Class" relative to `cs_image`.
    summary : str
        One line of help text.
    vector_target : str, optional
        The solver class for sparse vectors, if `target` only applies to images.
    variant : tuple of (str, str), optional
        The name of an option, and the class that replaces `target` for images if it is set.
    """

    target: str
    summary: str
    vector_target: str | None = None
    variant: tuple[str, str] | None = None

    def load(self, *, vectors: bool = False, options: Collection[str] = ()) -> Any:
        """Import the class.

        Parameters
        ----------
        vectors : bool, optional
            Whether the problem is a sparse vector rather than an image.
        options : collection of str, optional
            The names of the options that are set.

        Returns
        -------
        type
            The solver or operator class.
        """
        target = self.target
        if vectors:
            target = self.vector_target or target
        elif self.variant is not None:
            option_name, variant_target = self.variant
            if option_name in options:
                target = variant_target
        return resolve_name(f"cs_image.{target}")


_PNP = "solvers.pnp.methods"
_SPARSE = "solvers.sparse"

SOLVERS = {
    "lowrank": Entry(f"{_PNP}:LowRank", "similar patches have low rank; best pictures"),
    "mbcs": Entry(
        f"{_PNP}:Meridian",
        "meridian prior on wavelet coefficients; fastest",
        vector_target=f"{_SPARSE}.reweighted:Mbcs",
    ),
    "tv": Entry(
        f"{_PNP}:TotalVariation",
        "total variation",
        variant=("weight", "solvers.weighted_tv:WeightedTotalVariation"),
    ),
    "mbcs-paper": Entry(f"{_SPARSE}.reweighted:MbcsPaper", "MBCS, Algorithm 1 as printed"),
    "irls": Entry(f"{_SPARSE}.reweighted:Irls", "Lp by reweighted least squares"),
    "fista": Entry(f"{_SPARSE}.proximal:Fista", "L1 by accelerated proximal gradient"),
    "ista": Entry(f"{_SPARSE}.proximal:Ista", "L1 by plain proximal gradient"),
    "admm": Entry(f"{_SPARSE}.admm:LassoAdmm", "L1 by alternating directions"),
    "nsgpbb": Entry(f"{_SPARSE}.projected:Nsgpbb", "L1 by projected gradient, alternating steps"),
    "nspg": Entry(f"{_SPARSE}.projected:Nspg", "L1 by projected gradient, averaged search"),
    "spg": Entry(f"{_SPARSE}.projected:Spg", "L1 by spectral projected gradient"),
    "scg": Entry(f"{_SPARSE}.projected:Scg", "L1 by spectral conjugate gradient projection"),
    "bp": Entry(f"{_SPARSE}.pursuit:BasisPursuit", "basis pursuit: least L1 norm that fits"),
    "reweighted-l1": Entry(f"{_SPARSE}.pursuit:ReweightedL1", "basis pursuit, reweighted"),
    "amp": Entry(
        f"{_SPARSE}.amp:Amp",
        "approximate message passing",
        variant=("prior", "solvers.pnp.amp:DenoisingAmp"),
    ),
    "cosamp": Entry(f"{_SPARSE}.greedy:Cosamp", "compressive sampling matching pursuit"),
    "omp": Entry(f"{_SPARSE}.greedy:Omp", "orthogonal matching pursuit"),
    "iht": Entry(f"{_SPARSE}.greedy:Iht", "iterative hard thresholding"),
}

OPERATORS = {
    "multilevel": Entry(
        "operators.multilevel:Multilevel", "low frequencies first; the best fixed one"
    ),
    "adaptive": Entry(
        "operators.adaptive:Adaptive", "chooses later measurements from earlier ones"
    ),
    "uniform": Entry("operators.uniform:Uniform", "a fast stand-in for a Gaussian matrix"),
    "hadamard": Entry("operators.hadamard:Hadamard", "±1 patterns, as in a single-pixel camera"),
    "fourier": Entry("operators.fourier:Fourier", "variable-density Fourier samples, as in MRI"),
    "pixels": Entry("operators.pixels:Pixels", "a random mask of pixels"),
    "gaussian": Entry("operators.gaussian:Gaussian", "a dense Gaussian matrix; small pictures"),
    "block": Entry("operators.block:Block", "one matrix on every block, as in published tables"),
}
ADAPTIVE = "adaptive"
BLOCK = "block"
SEEDED = tuple(name for name in OPERATORS if name != ADAPTIVE)
"""The operators that are determined by a seed, independently of the image."""

COLORS = ("ycc", "rgb", "gray")
AXES = ("hwc", "chw", "frames")
EFFORTS = ("fast", "normal", "high")
ORDERS = ("variable-density", "natural", "sequency", "sequency-2d", "cake-cutting", "zig-zag")
BASES = ("hadamard", "fourier")
PROGRESSIVE = "progressive"
"""An order for `PatternSet` only, in which every prefix is a variable-density sample."""
ORIGINS = ("centre", "corner")
FLIPS = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}
"""The image axes that each value of `flip` reverses."""


class Default:
    """The default values that the Python functions and the commands share."""

    ratio: Final = 0.25
    operator: Final = "multilevel"
    color: Final = "ycc"
    wavelet: Final = "db8"
    solvers: Final = ("lowrank", "mbcs", "tv")
    ratios: Final = (0.1, 0.25, 0.5)
