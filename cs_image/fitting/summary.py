"""Describe the comparison of the meridian and the Laplacian, pooled and per subband, in words."""

from collections.abc import Mapping
from dataclasses import dataclass

from cs_image.fitting.distributions import FAMILIES

COMPARED_FAMILIES = ("meridian", "laplacian")
_METHOD_SENTENCE = (
    "The pooled fit gives all subbands of a channel one scale,"
    " while the separate fits give each subband its own."
)


def select_better_family(advantage: float | None) -> str | None:
    """Return "meridian" if its log-likelihood `advantage` is positive, else "laplacian"."""
    if advantage is None:
        return None
    return "meridian" if advantage > 0 else "laplacian"


@dataclass(frozen=True, kw_only=True)
class FitSummary:
    """The statistics from which the summary and the explanation of a fit are composed.

    Attributes
    ----------
    pooled_advantage : float
        The meridian's log-likelihood minus the Laplacian's, in nats per coefficient.
    subband_advantage : float or None
        The same difference with a separate scale for each subband.
    subband_wins : mapping of str to int
        The number of subbands that each of `COMPARED_FAMILIES` fits better.
    scale_ratio : float
        The largest ratio between the scales of two subbands of one channel.
    """

    pooled_advantage: float
    subband_advantage: float | None
    subband_wins: Mapping[str, int]
    scale_ratio: float

    @property
    def summary(self) -> str:
        """One sentence on the pooled fit, and one on the subbands."""
        better, worse = self._pooled_ranking
        return (
            f"With the subbands pooled, the {FAMILIES[better].label} fits better than the"
            f" {FAMILIES[worse].label}, by {abs(self.pooled_advantage):.3f} nats per coefficient."
            f" {self._describe_subbands()}"
        )

    @property
    def explanation(self) -> str:
        """How the two comparisons are made, and why their results differ if they do."""
        if self.subband_advantage is None:
            return ""
        if self._subband_margin > 0:
            return _METHOD_SENTENCE
        return f"{_METHOD_SENTENCE} {self._explain_disagreement()}"

    @property
    def _pooled_ranking(self) -> tuple[str, ...]:
        """The better family for the pooled subbands, then the worse one."""
        is_first_better = select_better_family(self.pooled_advantage) == COMPARED_FAMILIES[0]
        return COMPARED_FAMILIES if is_first_better else COMPARED_FAMILIES[::-1]

    @property
    def _subband_margin(self) -> int:
        """The subband wins of the better pooled family, minus those of the other."""
        better, worse = self._pooled_ranking
        return self.subband_wins[better] - self.subband_wins[worse]

    def _describe_subbands(self) -> str:
        subband_count = sum(self.subband_wins.values())
        if subband_count == 0:
            return "No single subband has enough nonzero coefficients to fit."
        if self._subband_margin == 0:
            return (
                f"Subband by subband, each fits better in {subband_count // 2} of {subband_count}."
            )
        better, worse = self._pooled_ranking
        if self._subband_margin > 0:
            opening, majority_family = "Subband by subband", better
        else:
            opening, majority_family = "But subband by subband", worse
        return (
            f"{opening}, the {FAMILIES[majority_family].label} fits better"
            f" in {self.subband_wins[majority_family]} of {subband_count}."
        )

    def _explain_disagreement(self) -> str:
        better = self._pooled_ranking[0]
        if select_better_family(self.subband_advantage) == better:
            return (
                f"Summed over all coefficients, the {FAMILIES[better].label} is ahead in both:"
                " the subbands that it wins are larger, or it wins them by a wider margin."
            )
        if better == "laplacian":
            return "Here that freedom helps the meridian more than the Laplacian."
        return (
            f"Here those scales differ by a factor of up to {self.scale_ratio:,.1f}. A mixture"
            " of narrow and wide subbands has a sharp peak and heavy tails, which suits the"
            " meridian even if each subband alone is nearer to a Laplacian."
        )
