"""The ranking of methods, its significance test, and its sentences."""

import re

import numpy as np
import pytest
from scipy.stats import ttest_rel

from cs_image import compare
from cs_image.experiments.compare import report
from cs_image.experiments.compare.ranking import format_headline, format_verdict, rank_methods
from support.comparison import GRAY_IMAGE, TWO_IMAGES, attenuate, back_project


@pytest.mark.parametrize(
    ("psnr_by_seed", "outcome", "pattern"),
    [
        ({"a": [31], "b": [30]}, "unknown", "cannot tell .* there is one seed"),
        ({"a": [31, 31], "b": [30, 30]}, "unknown", "seeds changed no result"),
        # Each method varies by far more than the margin, but the two are correlated.
        ({"a": [20.5, 30.51, 40.49], "b": [20, 30, 40]}, "clear", "passes a paired t-test"),
        ({"a": [31, 29.5, 30.1], "b": [30, 30, 30]}, "close", "within the spread"),
        ({"a": [31, 30.5], "b": [30, 30]}, "unsure", "too few to be sure of the lead over b"),
        ({"a": [31, 31.1, 31], "b": [30, 30, 30], "c": [35, 20, 25]}, "unsure", "too few.* over c"),
        ({"a": [30.001], "b": [30.002], "c": [9]}, "tie", "b and a have the same mean"),
        ({"a": [20], "b": []}, "unopposed", "no winner.* b could not be ranked"),
        ({"a": [], "b": []}, "unopposed", "no winner"),
    ],
)
def test_outcome_and_sentences_follow_from_the_scores(psnr_by_seed, outcome, pattern):
    verdict = rank_methods("ratio 0.1", psnr_by_seed)
    assert verdict.outcome == outcome
    assert re.search(pattern, format_headline([verdict], image_count=2, has_fixed_matrix=False))
    sentence = format_verdict(verdict, image_count=2, has_fixed_matrix=False)
    assert re.match(f"With ratio 0.1, .*{pattern}", sentence)


def test_clear_outcome_agrees_with_scipy_paired_t_test():
    rng = np.random.default_rng(0)
    clear_count = 0
    for seed_count in rng.integers(2, 8, 200):
        a, b = 30 + rng.normal([[1], [0]], 0.6, (2, seed_count))
        is_clear = rank_methods("", {"a": list(a), "b": list(b)}).outcome == "clear"
        # With 7 or more seeds, the t-test can pass for a margin that is within its spread.
        exceeds_spread = abs(np.mean(a - b)) > np.std(a - b, ddof=1)
        assert is_clear == (ttest_rel(a, b).pvalue < 0.05 and exceeds_spread)
        clear_count += is_clear
    assert 40 < clear_count < 160


def test_headline_counts_the_settings_of_each_winner_and_outcome():
    scores = [(2, 1), (3, 1), (1, 2), (1, 1)]
    verdicts = [rank_methods("", {"a": [a], "b": [b]}) for a, b in scores]
    assert format_headline(verdicts, image_count=1, has_fixed_matrix=True) == (
        "a wins in 2 of 4 settings: its mean PSNR leads by 1.00 to 2.00 dB."
        " b wins in 1 of 4 settings: its mean PSNR leads by 1.00 dB."
        " In 3 of 4 settings, this comparison cannot tell whether the margin exceeds the spread"
        " between seeds, because the matrix is fixed."
        " In 1 of 4 settings, there is a tie: a and b have the same mean PSNR to two decimals."
    )


def test_verdict_is_consistent_with_the_rows():
    result = compare(TWO_IMAGES, [attenuate, back_project], 0.3, seeds=[0, 1, 2])
    psnr_db = np.reshape([row["psnr_db"] for row in result.rows()], (2, 3, 2))
    margins = (psnr_db[..., 1] - psnr_db[..., 0]).mean(axis=0)
    (verdict,) = result.verdicts
    assert (verdict.leaders, verdict.runner_up) == (("back_project",), "attenuate")
    assert verdict.ahead_on == 2
    assert verdict.margin_db == pytest.approx(margins.mean())
    assert verdict.spread_db == pytest.approx(margins.std(ddof=1))
    expected_start = f"back_project wins: its mean PSNR leads by {margins.mean():.2f} dB"
    assert result.headline.startswith(expected_start)
    psnr_by_image = [list(image.psnr_db.values()) for image in result.per_picture()]
    assert np.allclose(psnr_by_image, psnr_db.mean(axis=1))
    latex_rows = [line for line in report.render_summary_latex(result).splitlines() if "&" in line]
    assert [row.count("textbf") for row in latex_rows[-2:]] == [0, 2]


def test_seeds_without_effect_give_no_significance():
    solvers = [attenuate, back_project]
    result = compare(TWO_IMAGES, solvers, 0.3, "hadamard", seeds=[0, 1, 2], order="zig-zag")
    assert "cannot tell" in result.headline


def test_solver_with_a_failed_job_is_not_ranked():
    def fail_on_small_images(A, y):
        return back_project(A, y) if len(y) > 200 else 1 / 0

    images = {"large": GRAY_IMAGE, "small": GRAY_IMAGE[:16]}
    result = compare(images, [fail_on_small_images, attenuate], 0.3)
    (verdict,) = result.verdicts
    assert (verdict.leaders, verdict.unranked) == (("attenuate",), ("fail_on_small_images",))
    assert "no winner" in result.headline
    assert "textbf" not in report.render_summary_latex(result)
    assert "small & failed" in report.render_images_latex(result)


def test_exact_results_are_tied():
    result = compare({"black": GRAY_IMAGE * 0}, [back_project, attenuate], 0.3, seeds=[0, 1])
    assert result.verdicts[0].outcome == "tie"
    assert report.render_images_latex(result).count(r"\textbf{100.00}") == 2


def test_operators_are_ranked_if_there_is_one_solver():
    result = compare(TWO_IMAGES, back_project, 0.3, ["uniform", "multilevel"])
    assert result.headline.startswith("multilevel wins")
