"""The smallest effect that an ablation is likely to find, and the seeds that it would take to halve that."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from sketchlab.analysis.estimates import Estimate, Weights
from sketchlab.analysis.looks import MIN_PAIRS, MOST_SEEDS, Design

POWER = 0.8
SLACK = 1.1  # a real interval in a table takes the largest of several estimates, and so is this much wider on average


@dataclass(frozen=True)
class Sensitivity:
    seeds: int
    effect: float  # for the median comparison, in units of the deviation that it was given
    seeds_to_halve: int | None  # None if that is over `MOST_SEEDS`, or if half the effect is inside the margin


def sensitivity(comparisons: Sequence[Weights], design: Design, deviation: float) -> Sensitivity | None:
    """`deviation` is that of a run's score, apart from what its seed does to all rows alike."""
    if not comparisons or design.max_seeds < MIN_PAIRS:
        return None
    rows = len({row for weights in comparisons for row in weights})
    deviation *= statistics.median(math.hypot(*weights.values()) for weights in comparisons)

    def effect(seeds: int) -> float:
        degrees, plan = (rows - 1) * (seeds - 1), replace(design, max_seeds=seeds)
        estimate = Estimate(seeds, seeds, 0, deviation, deviation, degrees, 0, 0)
        half_width = estimate.half_width_ahead(plan, len(comparisons)) * (SLACK if len(comparisons) > 1 else 1)
        threshold = max(half_width, design.margin)
        return threshold + float(stdtrit(degrees, POWER)) * deviation / math.sqrt(seeds)

    now, totals = effect(design.max_seeds), range(design.max_seeds + 1, MOST_SEEDS + 1)
    first = bisect_left(totals, True, key=lambda seeds: effect(seeds) <= now / 2)
    return Sensitivity(design.max_seeds, now, totals[first] if first < len(totals) else None)
