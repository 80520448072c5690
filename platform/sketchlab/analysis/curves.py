"""Learning curves over seeds, and the trials that no other beats on every metric."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sketchlab.metrics import metric_named
from sketchlab.record.events import Scores


@dataclass(frozen=True)
class Point:
    epoch: int
    mean: float
    lowest: float
    highest: float


def band(curves: Sequence[dict[int, Scores]], key: str) -> list[Point]:
    """One value by epoch, over the seeds that have it there."""
    values = defaultdict(list)
    for curve in curves:
        for epoch, scores in curve.items():
            if math.isfinite(scores.get(key, math.nan)):
                values[epoch].append(scores[key])
    return [Point(epoch, statistics.fmean(found), min(found), max(found)) for epoch, found in sorted(values.items())]


def pareto_front(trials: Sequence[Scores], metrics: Sequence[str]) -> list[bool]:
    """For each trial, whether none is as good on all the metrics and better on one."""
    merits = [tuple(metric_named(metric).merit(scores[metric]) for metric in metrics) for scores in trials]
    return [
        not any(other != own and all(a >= b for a, b in zip(other, own, strict=True)) for other in merits)
        for own in merits
    ]
