"""Gives each comparison of a table its verdict, and says which rows need more seeds (docs/verdicts.md)."""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from scipy.special import bdtr, stdtr

from sketchlab.analysis.estimates import Estimate, RowScores, Weights, collapses, estimates, without
from sketchlab.analysis.looks import MIN_PAIRS, MOST_SEEDS, Design

SEEDS_PER_FORGIVEN_LOSS = 10  # otherwise one lost run of a shared control would block every "hurts"
FUTILE = 0.1  # a comparison gets no more seeds if it has a smaller chance of being decided by `max_seeds`


class Verdict(StrEnum):
    """What a typical run of the treatment is, against one of the control."""

    BETTER = "better"
    WORSE = "worse"
    SAME = "same"
    UNDECIDED = "undecided"
    TOO_FEW = "too_few"
    # These two do not follow from scores, so `judge` never gives them.
    INCOMPLETE = "incomplete"  # a run that it needs has failed
    IDENTICAL = "identical"  # its rows all train exactly like the base


FINDINGS = (Verdict.BETTER, Verdict.WORSE)


class LostRuns(StrEnum):
    """The part that diverged, blank and collapsed runs played in a verdict."""

    NO_EFFECT = "no_effect"
    DECIDED = "decided"  # one side loses significantly more runs, whatever the interval says
    BLOCKED = "blocked"  # the surviving pairs were too few, or gave a verdict that the lost runs contradict


@dataclass(frozen=True)
class Decision(Estimate):
    verdict: Verdict
    lost_runs: LostRuns
    sharers: int  # how many comparisons shared the error when it was decided, or share it now
    low: float
    high: float
    next_look: int | None  # the seed count to train up to; None if it is decided, futile or at `max_seeds`

    @property
    def largest_effect(self) -> float:
        """The interval rules out any effect of a greater size."""
        return max(abs(self.low), abs(self.high))


def judge(scores: RowScores, comparisons: Sequence[Weights], design: Design) -> list[Decision]:
    """Holm's step-down: each finding passes its share of the error on to the comparisons that are left.

    Runs that collapsed count as lost, like those without a score. A comparison that is declared twice counts once.
    """
    names = [frozenset(weights.items()) for weights in comparisons]
    left = dict(zip(names, comparisons, strict=True))
    typical = without(scores, collapses(scores, design))
    estimated = dict(zip(left, estimates(typical, list(left.values()), design), strict=True))
    decisions: dict[object, Decision] = {}
    while left:
        sharers = max(1, len({_either_way(weights) for weights in left.values() if weights}))
        decisions |= {name: _decide(estimated[name], weights, design, sharers) for name, weights in left.items()}
        still_open = {name: weights for name, weights in left.items() if decisions[name].verdict not in FINDINGS}
        left = still_open if len(still_open) < len(left) else {}
    return [decisions[name] for name in names]


def seeds_needed(
    scores: RowScores, comparisons: Sequence[Weights], design: Design, stuck: Collection[str] = ()
) -> dict[str, int]:
    """How many seeds each row should have by now. Nothing waits for the `stuck` rows, whose next run has failed.

    Rows share their variance, so seeds are added in rounds. Otherwise the order in which runs end would matter.
    """
    compared = {row for weights in comparisons for row in weights}
    needed = {row: design.looks[0] if row in compared else design.min_seeds for row in scores}
    while all(len(scores[row]) >= count for row, count in needed.items() if row not in stuck):
        following = next_round(scores, needed, comparisons, design)
        if following == needed:  # after an edit to the study, rows may have further seeds, which count too
            following = {row: max(count, len(scores[row])) for row, count in needed.items()}
        if following == needed:
            break
        needed = following
    return needed


def next_round(
    scores: RowScores, seeds: dict[str, int], comparisons: Sequence[Weights], design: Design
) -> dict[str, int]:
    """Judges the table on so many seeds of each row, and takes the rows of the open comparisons to their next look."""
    decisions = judge({row: scores[row][:count] for row, count in seeds.items()}, comparisons, design)
    for weights, decision in zip(comparisons, decisions, strict=True):
        seeds = seeds | {row: max(seeds[row], decision.next_look or 0) for row in weights}
    return seeds


def more_seeds(decision: Decision, design: Design) -> int | None:
    """How many further seeds would decide it, if its difference and its deviation held."""
    if decision.verdict is not Verdict.UNDECIDED or decision.lost_runs is not LostRuns.NO_EFFECT:
        return None

    def decides(seeds: int) -> bool:
        half_width = decision.extended(seeds).half_width_ahead(design, decision.sharers)
        return _read_interval(decision.difference, half_width, design.margin) is not Verdict.UNDECIDED

    totals = [*(look for look in design.looks if look > decision.seeds), *range(design.max_seeds + 1, MOST_SEEDS + 1)]
    first = bisect_left(totals, True, key=decides)
    return totals[first] - decision.seeds if first < len(totals) else None


def _either_way(weights: Weights) -> frozenset[tuple[str, float]]:
    """The same for a comparison and for its reverse."""
    return frozenset((row, weight / weights[min(weights)]) for row, weight in weights.items())


def _decide(estimate: Estimate, weights: Weights, design: Design, sharers: int) -> Decision:
    low, high = estimate.interval(design, sharers)
    # If one side has more rows, it loses more seeds by chance alone, so lost seeds may not decide.
    balanced = 2 * sum(weight > 0 for weight in weights.values()) == len(weights)
    verdict, lost_runs = _verdict(estimate, high - estimate.difference, design, sharers, balanced)
    is_open = verdict in (Verdict.UNDECIDED, Verdict.TOO_FEW)
    next_look = next((look for look in design.looks if look > estimate.seeds), None) if is_open else None
    if next_look and (verdict, lost_runs) == (Verdict.UNDECIDED, LostRuns.NO_EFFECT):
        next_look = next_look if _chance_of_a_verdict(estimate, design, sharers) >= FUTILE else None
    return Decision(
        **vars(estimate), verdict=verdict, lost_runs=lost_runs, sharers=sharers, low=low, high=high, next_look=next_look
    )


def _verdict(
    estimate: Estimate, half_width: float, design: Design, sharers: int, balanced: bool
) -> tuple[Verdict, LostRuns]:
    if math.isnan(level := design.level(estimate.seeds, sharers)):
        return Verdict.TOO_FEW, LostRuns.NO_EFFECT
    extra_losses = estimate.treatment_lost - estimate.control_lost
    favoured_by_losses = Verdict.WORSE if extra_losses > 0 else Verdict.BETTER
    if balanced and extra_losses and _losses_p_value(abs(extra_losses), estimate.seeds) <= level:
        return favoured_by_losses, LostRuns.DECIDED
    if estimate.pairs < MIN_PAIRS:
        return Verdict.TOO_FEW, LostRuns.BLOCKED

    improvement = estimate.difference if design.higher_is_better else -estimate.difference
    verdict = _read_interval(improvement, half_width, design.margin)
    lopsided = abs(extra_losses) > estimate.seeds // SEEDS_PER_FORGIVEN_LOSS
    if lopsided and verdict not in (Verdict.UNDECIDED, favoured_by_losses):
        return Verdict.UNDECIDED, LostRuns.BLOCKED
    return verdict, LostRuns.NO_EFFECT


def _read_interval(improvement: float, half_width: float, margin: float) -> Verdict:
    if abs(improvement) + half_width <= margin:
        return Verdict.SAME
    if abs(improvement) > max(half_width, margin):
        return Verdict.BETTER if improvement > 0 else Verdict.WORSE
    return Verdict.UNDECIDED


def _losses_p_value(extra_losses: int, seeds: int) -> float:
    # Two sides that diverge equally often differ most at a rate of 1/2, where seeds ± extra is Binomial(2 seeds, 1/2).
    return 2 * float(bdtr(seeds - extra_losses, 2 * seeds, 0.5))


def _chance_of_a_verdict(estimate: Estimate, design: Design, sharers: int) -> float:
    """Predictive power: the chance that the difference at the last look will decide it, given the seeds so far."""
    last = estimate.extended(design.max_seeds)
    half_width = last.half_width_ahead(design, sharers)
    if not (spread := estimate.deviation * math.sqrt(1 / estimate.pairs - 1 / last.pairs)):
        return 1

    def within(size: float) -> float:
        below, above = (stdtr(estimate.degrees, (end - estimate.difference) / spread) for end in (-size, size))
        return max(0, float(above - below))

    return 1 - within(max(half_width, design.margin)) + within(design.margin - half_width)
