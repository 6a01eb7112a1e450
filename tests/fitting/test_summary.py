"""The sentences that summarize a fit."""

import re

import pytest

from cs_image.fitting.summary import COMPARED_FAMILIES, FitSummary

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("pooled_advantage", "subband_advantage", "wins", "expected_summary", "explanation_pattern"),
    [
        (0.2, 0.1, (9, 3), ". Subband by subband, the meridian fits better in 9 of 12.", "own.$"),
        (-0.2, -0.1, (3, 9), ". Subband by subband, the Laplacian fits better in 9 of", "own.$"),
        (0.2, 0.1, (3, 9), "But subband by subband, the Laplacian", "meridian is ahead in both"),
        (-0.2, -0.1, (9, 3), "But subband by subband, the meridian", "Laplacian is ahead in both"),
        (-0.2, 0.1, (9, 3), "But subband by subband, the meridian", "helps the meridian more"),
        (0.2, -0.1, (6, 6), "each fits better in 6 of 12", "mixture"),
        (0.2, None, (0, 0), "No single subband", "^$"),
    ],
)
def test_sentences_match_the_statistics(
    pooled_advantage, subband_advantage, wins, expected_summary, explanation_pattern
):
    fit_summary = FitSummary(
        pooled_advantage=pooled_advantage,
        subband_advantage=subband_advantage,
        subband_wins=dict(zip(COMPARED_FAMILIES, wins, strict=True)),
        scale_ratio=5.0,
    )
    assert (
        f"pooled, the {'meridian' if pooled_advantage > 0 else 'Laplacian'} fits"
        in fit_summary.summary
    )
    assert expected_summary in fit_summary.summary
    assert re.search(explanation_pattern, fit_summary.explanation)
