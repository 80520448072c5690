"""The table of metrics, which everything else reads. To add a metric, add a row here and a module of that name.

The module has `compare(reference, candidate) -> float`, which is given the features of one pair or, for a metric over
the set, two lists of them. Features come from the module's `features(image)`, or else from `eval.fid_network`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    version: int = 1  # raise it when the same images get another score; runs are then scored again
    lower_is_better: bool = False
    over_set: bool = False  # otherwise it is taken pair by pair, and averaged
    fewest_pairs: int = 1
    uses_network: bool = False
    in_percent: bool = False  # how people are shown it; files and JSON hold fractions
    decimals: int = 4
    margin: float = 0.005  # the default of `ablation.margin`
    function: Callable[..., float] | None = field(default=None, compare=False)  # a user's metric has no module

    def merit(self, score: float) -> float:
        """The score, with its sign chosen so that more is better. NaN is the worst."""
        if not math.isfinite(score):
            return -math.inf
        return -score if self.lower_is_better else score


METRICS = {
    metric.name: metric
    for metric in (
        Metric("scoot", "Scoot", in_percent=True, decimals=2),
        Metric("fsim", "FSIM", in_percent=True, decimals=2),
        Metric("fid", "FID", lower_is_better=True, over_set=True, fewest_pairs=2, uses_network=True,
               decimals=2, margin=1),
        Metric("nlda", "NLDA", over_set=True, fewest_pairs=4, in_percent=True, decimals=2),
    )
}  # fmt: skip

# Gain is worked out from these metrics, which are therefore always scored.
GAIN, GAIN_PARTS = Metric("gain", "gain"), ("scoot", "fsim")


def metric_named(name: str, lower_is_better: bool = False) -> Metric:
    """A row of the table, gain, or else a user's metric with the given direction."""
    return GAIN if name == GAIN.name else METRICS.get(name) or Metric(name, name, lower_is_better=lower_is_better)


def in_order(metrics: Iterable[str]) -> list[str]:
    """As tables show them: ours, then the user's own, then gain."""
    places = {metric: place for place, metric in enumerate(METRICS)} | {GAIN.name: len(METRICS) + 1}
    return sorted(set(metrics), key=lambda metric: (places.get(metric, len(METRICS)), metric))


def gain(scores: Mapping[str, float], untouched: Mapping[str, float]) -> float:
    """The geometric mean of its parts, each over the untouched input's. 1 is no better, and NaN stays NaN."""
    texture, structure = GAIN_PARTS
    return math.sqrt(scores[texture] / untouched[texture] * scores[structure] / untouched[structure])
