"""The table of metrics, which everything else reads. To add a metric, add a row here and a module of that name.

The module has `compare(reference, candidate) -> float`, which is given the features of one pair or, for a metric over
the set, two lists of them. Features come from the module's `features(image)`. A metric on FID's network gets its
vectors instead, and one on VGG-16 has `features(images, vgg)`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    version: int = 1  # raise it when the same images get another score; runs are then scored again
    lower_is_better: bool = False
    over_set: bool = False  # otherwise it is taken pair by pair, and averaged
    fewest_pairs: int = 1
    network: Literal["fid_network", "vgg_network"] | None = None  # the setting under `eval` that names it
    in_percent: bool = False  # how people are shown it; files and JSON hold fractions
    decimals: int = 4
    margin: float = 0.005  # the default of `ablation.margin`
    function: Callable[..., float] | None = field(default=None, compare=False)  # a user's metric has no module

    @property
    def uses_fid_network(self) -> bool:
        return self.network == "fid_network"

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
        Metric("ssim", "SSIM", in_percent=True, decimals=2),
        Metric("lpips", "LPIPS", lower_is_better=True, network="vgg_network"),
        Metric("dists", "DISTS", lower_is_better=True, network="vgg_network"),
        Metric("fid", "FID", lower_is_better=True, over_set=True, fewest_pairs=2, network="fid_network",
               decimals=2, margin=1),
        Metric("kid", "KID", lower_is_better=True, over_set=True, fewest_pairs=2, network="fid_network",
               margin=0.001),
        Metric("nlda", "NLDA", over_set=True, fewest_pairs=4, in_percent=True, decimals=2),
    )
}  # fmt: skip

GAIN = Metric("gain", "gain")
GAIN_PARTS = ("scoot", "ssim", "lpips")  # by default: texture, structure and perceptual likeness
ALWAYS_SCORED = ("scoot", "fsim")  # they are cheap, and are NaN for a blank drawing
LEAST_PART = 0.001  # a smaller score counts as this in gain, so that a perfect LPIPS or a negative SSIM has a ratio
VGG = "timm/vgg16.tv_in1k"


def metric_named(name: str, lower_is_better: bool = False) -> Metric:
    """A row of the table, gain, or else a user's metric with the given direction."""
    return GAIN if name == GAIN.name else METRICS.get(name) or Metric(name, name, lower_is_better=lower_is_better)


def in_order(metrics: Iterable[str]) -> list[str]:
    """As tables show them: ours, then the user's own, then gain."""
    places = {metric: place for place, metric in enumerate(METRICS)} | {GAIN.name: len(METRICS) + 1}
    return sorted(set(metrics), key=lambda metric: (places.get(metric, len(METRICS)), metric))


def gain(scores: Mapping[str, float], untouched: Mapping[str, float], parts: Sequence[Metric]) -> float:
    """The geometric mean of how many times better each part is than the untouched input's. 1 is no better."""
    if not parts or any(math.isnan(scores[name]) for name in ALWAYS_SCORED):
        return math.nan
    product = 1.0
    for part in parts:
        ours, theirs = (max(each[part.name], LEAST_PART) for each in (scores, untouched))  # NaN stays NaN
        product = product * theirs / ours if part.lower_is_better else product * ours / theirs
    return math.pow(product, 1 / len(parts))
