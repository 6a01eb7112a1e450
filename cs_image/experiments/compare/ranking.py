"""Rank the methods of each setting by mean PSNR, and test the lead for significance."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

from cs_image.experiments.compare.grid import Layout, Method
from cs_image.experiments.compare.summary import ImageScores

CONFIDENCE_LEVEL = 0.95
PSNR_DECIMALS = 2  # As printed in the tables. Scores that are equal at this precision are tied.

Outcome = Literal["clear", "unsure", "close", "unknown", "tie", "unopposed"]

_OUTCOME_TEMPLATES: dict[Outcome, str] = {
    "clear": "the lead is clear: the margin exceeds the spread between seeds, and passes a paired"
    f" t-test at {CONFIDENCE_LEVEL:.0%}",
    "unsure": "the margin exceeds the spread between seeds, but the seeds are too few to be sure"
    " of the lead over {doubtful}",
    "close": "the margin is within the spread between seeds, so it is too close to call",
    "unknown": "this comparison cannot tell whether the margin exceeds the spread between seeds,"
    " because {cause}",
    "tie": "there is a tie: {leaders} have the same mean PSNR to two decimals",
    "unopposed": "there is no winner, because fewer than two methods have a mean",
}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The ranking of the methods in one setting, by mean PSNR.

    Attributes
    ----------
    setting : str
        Those of the operator, the noise level and the ratio that identify the setting.
    outcome : str
        - "clear": the lead over every other method passes a paired t-test over the seeds.
        - "unsure": the margin exceeds its spread, but the test fails for a `doubtful` method.
        - "close": the margin is within its spread.
        - "unknown": there is one seed, or the seeds changed no result.
        - "tie": there are several `leaders`.
        - "unopposed": fewer than two methods finished all their jobs.
    leaders : tuple of str
        The methods with the highest mean PSNR, to two decimals.
    runner_up : str or None
        The second-best method, if there is a single leader.
    margin_db, spread_db : float or None
        The lead over `runner_up`, and its standard deviation between seeds.
    seeds : int
        The number of seeds that the leader and `runner_up` share.
    ahead_on : int
        The number of images on which the leader beats `runner_up`.
    doubtful : tuple of str
        The methods over which the lead is not significant.
    unranked : tuple of str
        The methods with failed jobs.
    """

    setting: str
    outcome: Outcome
    leaders: tuple[str, ...]
    runner_up: str | None = None
    margin_db: float | None = None
    spread_db: float | None = None
    seeds: int = 0
    ahead_on: int = 0
    doubtful: tuple[str, ...] = ()
    unranked: tuple[str, ...] = ()


def rank_settings(
    layout: Layout,
    psnr_by_seed: Mapping[Method, Sequence[float]],
    image_scores: Iterable[ImageScores],
) -> list[Verdict]:
    """Apply `rank_methods` to each setting, and count the images on which each leader is ahead."""
    settings: defaultdict[str, dict[str, Method]] = defaultdict(dict)
    for method, position in layout.positions.items():
        settings[position.setting][position.row] = method
    verdicts = [
        rank_methods(setting, {name: psnr_by_seed[method] for name, method in methods.items()})
        for setting, methods in settings.items()
    ]
    win_counts: Counter[str] = Counter()
    for image in image_scores:
        for verdict, methods in zip(verdicts, settings.values(), strict=True):
            if verdict.runner_up is not None:
                leader_db = _round_psnr(image.psnr_db[methods[verdict.leaders[0]]])
                runner_up_db = _round_psnr(image.psnr_db[methods[verdict.runner_up]])
                win_counts[verdict.setting] += leader_db > runner_up_db
    return [replace(verdict, ahead_on=win_counts[verdict.setting]) for verdict in verdicts]


def rank_methods(setting: str, psnr_by_seed: Mapping[str, Sequence[float]]) -> Verdict:
    """Rank methods by their mean PSNR for each seed. An empty sequence marks failed jobs."""
    means = {name: fmean(scores) for name, scores in psnr_by_seed.items() if scores}
    ranking = sorted(means, key=lambda name: -means[name])
    best_db = _round_psnr(max(means.values(), default=None))
    verdict = Verdict(
        setting=setting,
        outcome="unopposed" if len(ranking) < 2 else "tie",
        leaders=tuple(name for name in ranking if _round_psnr(means[name]) == best_db),
        unranked=tuple(name for name in psnr_by_seed if name not in means),
    )
    if len(ranking) < 2 or len(verdict.leaders) > 1:
        return verdict

    leader, runner_up = ranking[:2]
    margin_db = means[leader] - means[runner_up]
    seed_count = min(len(psnr_by_seed[leader]), len(psnr_by_seed[runner_up]))
    verdict = replace(verdict, runner_up=runner_up, margin_db=margin_db, seeds=seed_count)
    differences = {
        name: _compute_differences(psnr_by_seed[leader], psnr_by_seed[name]) for name in ranking[1:]
    }
    if not differences[runner_up]:
        return replace(verdict, outcome="unknown")
    # A method with a lower mean may have a higher variance, so the test is run against each.
    doubtful = tuple(name for name in differences if not _is_significant(differences[name]))
    spread_db = stdev(differences[runner_up])
    verdict = replace(verdict, spread_db=spread_db, doubtful=doubtful)
    if margin_db <= spread_db:
        return replace(verdict, outcome="close")
    return replace(verdict, outcome="unsure" if doubtful else "clear")


def _round_psnr(psnr_db: float | None) -> float:
    return -math.inf if psnr_db is None else round(psnr_db, PSNR_DECIMALS)


def _compute_differences(leader: Sequence[float], other: Sequence[float]) -> list[float]:
    """Return the paired differences, which cancel the effect of a seed on both methods.

    The list is empty if the seeds cannot be paired, or all gave the same scores: identical
    repetitions carry no information about the variance.
    """
    if len(leader) != len(other) or len(set(zip(leader, other, strict=True))) < 2:
        return []
    return [a - b for a, b in zip(leader, other, strict=True)]


def _is_significant(differences: Sequence[float]) -> bool:
    """Run Student's t-test. It is two-sided because the leader is selected from the same data."""
    from scipy.special import stdtrit

    if not differences:
        return False
    critical_t = stdtrit(len(differences) - 1, (1 + CONFIDENCE_LEVEL) / 2)
    return bool(fmean(differences) > critical_t * stdev(differences) / math.sqrt(len(differences)))


def format_headline(verdicts: Sequence[Verdict], image_count: int, has_fixed_matrix: bool) -> str:
    """Summarize all settings in one sentence per winner and one per distinct outcome."""
    sentences = []
    wins = [verdict for verdict in verdicts if verdict.runner_up is not None]
    for winner, win_count in Counter(verdict.leaders[0] for verdict in wins).most_common():
        won = [verdict for verdict in wins if verdict.leaders[0] == winner]
        margins = sorted(verdict.margin_db or 0 for verdict in won)
        margin = " to ".join(dict.fromkeys(map(_format_db, (margins[0], margins[-1]))))
        scope = _format_scope(win_count, len(verdicts))
        sentence = f"{winner} wins{scope}: its mean PSNR leads by {margin} dB"
        if image_count > 1 and all(verdict.ahead_on == image_count for verdict in won):
            sentence += ", and it beats the runner-up on every picture"
        sentences.append(sentence)
    outcomes = Counter(_format_outcome(verdict, has_fixed_matrix) for verdict in verdicts)
    for outcome, setting_count in outcomes.most_common():
        scope = _format_scope(setting_count, len(verdicts)).lstrip()
        sentences.append(capitalize_first(f"{scope}, {outcome}" if scope else outcome))
    return _join_sentences(sentences, [name for v in verdicts for name in v.unranked])


def format_verdict(verdict: Verdict, image_count: int, has_fixed_matrix: bool) -> str:
    """Describe one setting: the margin, its spread, the number of images won and the outcome."""
    outcome = _format_outcome(verdict, has_fixed_matrix)
    sentence = f"With {join_with_and(verdict.setting.split(', '))}, "
    if verdict.margin_db is None:
        return _join_sentences([sentence + outcome], verdict.unranked)
    margin = _format_db(verdict.margin_db)
    sentence += f"{verdict.leaders[0]} leads {verdict.runner_up} by {margin} dB of PSNR"
    if verdict.spread_db is not None:
        sentence += f" (spread over {verdict.seeds} seeds: {_format_db(verdict.spread_db)} dB)"
    if image_count > 1:
        sentence += f", and is ahead on {verdict.ahead_on:,} of {image_count:,} pictures"
    return _join_sentences([sentence, capitalize_first(outcome)], verdict.unranked)


def join_with_and(items: Sequence[str]) -> str:
    """Join `items` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalize_first(text: str) -> str:
    """Capitalize the first letter, and unlike `str.capitalize` leave the others unchanged."""
    return text[:1].upper() + text[1:]


def _format_outcome(verdict: Verdict, has_fixed_matrix: bool) -> str:
    if verdict.seeds > 1:
        cause = "the seeds changed no result"
    else:
        cause = "the matrix is fixed" if has_fixed_matrix else "there is one seed; give several"
    return _OUTCOME_TEMPLATES[verdict.outcome].format(
        cause=cause,
        leaders=join_with_and(verdict.leaders),
        doubtful=join_with_and(verdict.doubtful),
    )


def _format_scope(setting_count: int, total_count: int) -> str:
    if setting_count < total_count:
        return f" in {setting_count} of {total_count} settings"
    return {1: "", 2: " in both settings"}.get(total_count, f" in all {total_count} settings")


def _format_db(value: float) -> str:
    return f"{value:.2f}" if value >= 0.005 else "less than 0.01"


def _join_sentences(sentences: list[str], unranked: Sequence[str]) -> str:
    if unranked:
        names = join_with_and(list(dict.fromkeys(unranked)))
        sentences = [*sentences, f"Where jobs failed, {names} could not be ranked"]
    return " ".join(f"{sentence}." for sentence in sentences)
