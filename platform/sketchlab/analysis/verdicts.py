"""Decides a comparison from paired seeds, with repeated confidence intervals (docs/verdicts.md).

A comparison has two sides, each with one score for each seed. The treatment is what its weighted sum adds, and the
control what it subtracts: for a variant, the variant's score and the base's."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.special import bdtr, ndtr, stdtrit

Floats = NDArray[np.float64]

# Two-sided p-values, falling from 1 to 3e-12. Even steps in the normal score resolve the tail at any sample size.
_P_VALUES: Floats = 2 * ndtr(-np.linspace(0, 7, 281))
_ANGLE_COUNT = 160


@cache
def critical_t(level: float, pairs: int) -> float:
    """The size of t statistic, on this many differences, whose two-sided p-value is `level`."""
    return -float(stdtrit(pairs - 1, level / 2))


@cache
def quadratic_levels(looks: tuple[int, ...], error_rate: float) -> tuple[float, ...]:
    """Each look's level when the error is spent as the square of the share of seeds run (Kim and DeMets)."""
    spent = tuple(error_rate * (look / looks[-1]) ** 2 for look in looks)
    return spending_levels(looks, spent)


def spending_levels(looks: tuple[int, ...], spent: tuple[float, ...]) -> tuple[float, ...]:
    """Two-sided levels at which a true null hypothesis is rejected by `looks[i]` with probability `spent[i]`."""
    levels = [spent[0]]
    stopped = np.zeros_like(_P_VALUES)  # the chance that an earlier look rejected, given each p-value now
    for size in range(looks[0], looks[-1]):
        boundary = critical_t(levels[-1], size) if size in looks else math.inf
        stopped = _add_observation(stopped, size, boundary)
        if size + 1 in looks:
            look = len(levels)
            levels.append(_level_that_spends(spent[look] - spent[look - 1], stopped))
    return tuple(levels)


def _add_observation(stopped: Floats, size: int, boundary: float) -> Floats:
    """Carries the chance of having stopped from `size` observations to one more.

    The newest observation holds a share sin²(angle) of the sum of squared deviations. That angle is independent of
    the new t statistic, has density cos^(size - 2), and together with it gives the previous t statistic.
    """
    widest = min(math.pi / 2, 6 / math.sqrt(size))  # six standard deviations
    angles = widest * ((2 * np.arange(_ANGLE_COUNT) + 1) / _ANGLE_COUNT - 1)
    weights = np.cos(angles) ** (size - 2)
    previous_t = np.abs(_t_grid(size + 1)[:, None] - np.sin(angles)) / np.cos(angles)
    previous_t *= math.sqrt((size - 1) / (size + 1))
    had_stopped = np.where(previous_t > boundary, 1.0, np.interp(previous_t, _t_grid(size), stopped))
    return np.asarray(had_stopped @ weights / weights.sum())


def _level_that_spends(error: float, stopped: Floats) -> float:
    # A p-value is uniform, so a level spends the integral of the chance of still running, from 0 up to that level.
    rising_p = _P_VALUES[::-1]
    spent_by_level = cumulative_trapezoid(1 - stopped[::-1], rising_p, initial=0)
    return float(np.interp(error, spent_by_level, rising_p))


@cache
def _t_grid(size: int) -> Floats:
    return np.asarray(-stdtrit(size - 1, _P_VALUES / 2))


MIN_PAIRS = 3
SEEDS_PER_FORGIVEN_LOSS = 10  # otherwise one diverged run of a shared control would block every "hurts"
_LONGEST_FORECAST = 1000  # seeds


@dataclass(frozen=True)
class Design:
    """The plan of an ablation. `error_rate` bounds the chance of a wrong verdict on any comparison, at any look."""

    comparisons: int
    min_seeds: int
    max_seeds: int
    margin: float
    error_rate: float = 0.05

    def __post_init__(self) -> None:
        if self.comparisons < 1:
            raise ValueError(f"comparisons is {self.comparisons}; use 1 or more.")
        if not 1 <= self.min_seeds <= self.max_seeds:
            raise ValueError(f"min_seeds is {self.min_seeds} and max_seeds {self.max_seeds}; use 1 <= min <= max.")
        if not self.margin >= 0:
            raise ValueError(f"margin is {self.margin}; use 0 or more.")
        if not 0 < self.error_rate < 1:
            raise ValueError(f"error_rate is {self.error_rate}; use a fraction between 0 and 1.")

    @cached_property
    def looks(self) -> tuple[int, ...]:
        """The seed counts at which a comparison is judged. Later ones are sparser, since every look costs power."""
        looks = []
        seeds = max(self.min_seeds, MIN_PAIRS)
        while seeds < self.max_seeds:
            looks.append(seeds)
            seeds += max(1, seeds // 4)
        return (*looks, self.max_seeds)

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The two-sided level of each look's interval."""
        return quadratic_levels(self.looks, self.error_rate / self.comparisons)


class Verdict(StrEnum):
    """What the treatment is, against the control."""

    BETTER = "better"
    WORSE = "worse"
    SAME = "same"
    UNDECIDED = "undecided"
    TOO_FEW = "too_few"
    # These two do not follow from scores, so `compare` never gives them.
    INCOMPLETE = "incomplete"  # a run that it needs has failed
    IDENTICAL = "identical"  # its rows all train exactly like the base


class LostRuns(StrEnum):
    """The part that diverged runs played in a verdict."""

    NO_EFFECT = "no_effect"
    DECIDED = "decided"  # one side diverges significantly more often, whatever the interval says
    BLOCKED = "blocked"  # the surviving pairs were too few, or gave a verdict that the lost runs contradict


@dataclass(frozen=True)
class Decision:
    """Where a comparison stands. The difference is treatment minus control, in the metric's own sign, or NaN."""

    verdict: Verdict
    seeds: int  # that the verdict rests on
    pairs: int  # of those, the seeds on which both sides gave a score
    difference: float
    low: float
    high: float
    next_look: int | None  # the seed count to train up to; None once decided or at `max_seeds`
    more_seeds: int | None  # beyond `seeds`, to decide it if its mean and spread hold
    lost_runs: LostRuns = LostRuns.NO_EFFECT
    control_lost: int = 0
    treatment_lost: int = 0


@dataclass(frozen=True)
class _Sample:
    seeds: int
    pairs: int
    mean: float
    deviation: float
    control_lost: int
    treatment_lost: int


def compare(
    control: Sequence[float],
    treatment: Sequence[float],
    design: Design,
    higher_is_better: bool = True,
    balanced: bool = True,
) -> Decision:
    """Walks the looks in order, and stops at the first that decides or the last that both sides have reached.

    Scores come in seed order. NaN (or infinity) marks a run that diverged. `balanced` says that both sides have
    equally many rows. If not, the larger side loses more seeds by chance alone, so lost seeds may not decide.
    """
    ended = min(len(control), len(treatment))
    verdict, lost_runs = Verdict.TOO_FEW, LostRuns.NO_EFFECT
    next_look: int | None = None
    sample, level = None, math.nan
    for look, look_level in zip(design.looks, design.levels, strict=True):
        if look > ended:
            next_look = look
            break
        sample, level = _summarise(control[:look], treatment[:look]), look_level
        verdict, lost_runs = _judge(sample, level, design.margin, higher_is_better, balanced)
        if verdict not in (Verdict.UNDECIDED, Verdict.TOO_FEW):
            break
    sample = sample or _summarise(control, treatment)
    low, high = _bounds(sample, level)
    foreseeable = verdict is Verdict.UNDECIDED and lost_runs is LostRuns.NO_EFFECT
    return Decision(
        verdict=verdict,
        seeds=sample.seeds,
        pairs=sample.pairs,
        difference=sample.mean,
        low=low,
        high=high,
        next_look=next_look,
        more_seeds=_forecast_more_seeds(sample, design) if foreseeable else None,
        lost_runs=lost_runs,
        control_lost=sample.control_lost,
        treatment_lost=sample.treatment_lost,
    )


def interval(control: Sequence[float], treatment: Sequence[float], design: Design) -> tuple[float, float, float]:
    """The difference, low and high on exactly these seeds, at the level of the last look that they reach."""
    sample = _summarise(control, treatment)
    reached = bisect_right(design.looks, sample.seeds)
    return sample.mean, *_bounds(sample, design.levels[reached - 1] if reached else math.nan)


def _summarise(control: Sequence[float], treatment: Sequence[float]) -> _Sample:
    differences = []
    control_lost = treatment_lost = 0
    for control_score, treatment_score in zip(control, treatment, strict=False):
        if math.isfinite(control_score) and math.isfinite(treatment_score):
            differences.append(float(treatment_score) - float(control_score))
        else:
            control_lost += not math.isfinite(control_score)
            treatment_lost += not math.isfinite(treatment_score)
    pairs = len(differences)
    mean = math.fsum(differences) / pairs if pairs else math.nan
    deviation = math.dist(differences, [mean] * pairs) / math.sqrt(pairs - 1) if pairs > 1 else math.nan
    return _Sample(min(len(control), len(treatment)), pairs, mean, deviation, control_lost, treatment_lost)


def _bounds(sample: _Sample, level: float) -> tuple[float, float]:
    if sample.pairs < MIN_PAIRS or math.isnan(level):
        return math.nan, math.nan
    half_width = _half_width(sample.deviation, sample.pairs, level)
    return sample.mean - half_width, sample.mean + half_width


def _half_width(deviation: float, pairs: int, level: float) -> float:
    return critical_t(level, pairs) * deviation / math.sqrt(pairs)


def _judge(
    sample: _Sample, level: float, margin: float, higher_is_better: bool, balanced: bool
) -> tuple[Verdict, LostRuns]:
    if sample.seeds < MIN_PAIRS:
        return Verdict.TOO_FEW, LostRuns.NO_EFFECT
    extra_losses = sample.treatment_lost - sample.control_lost
    favoured_by_losses = Verdict.WORSE if extra_losses > 0 else Verdict.BETTER
    if balanced and extra_losses and _losses_p_value(abs(extra_losses), sample.seeds) <= level:
        return favoured_by_losses, LostRuns.DECIDED
    if sample.pairs < MIN_PAIRS:
        return Verdict.TOO_FEW, LostRuns.BLOCKED

    improvement = sample.mean if higher_is_better else -sample.mean
    verdict = _read_interval(improvement, _half_width(sample.deviation, sample.pairs, level), margin)
    lopsided = abs(extra_losses) > sample.seeds // SEEDS_PER_FORGIVEN_LOSS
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


def _forecast_more_seeds(sample: _Sample, design: Design) -> int | None:
    def decides(seeds: int) -> bool:
        half_width = _half_width(sample.deviation, seeds * sample.pairs // sample.seeds, design.levels[-1])
        return _read_interval(sample.mean, half_width, design.margin) is not Verdict.UNDECIDED

    totals = range(sample.seeds + 1, _LONGEST_FORECAST + 1)
    first = bisect_left(totals, True, key=decides)
    return totals[first] - sample.seeds if first < len(totals) else None
