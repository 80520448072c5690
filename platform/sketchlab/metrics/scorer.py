"""Measures pairs one by one, then summarises them. The two steps may run in different processes."""

import hashlib
import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError, suggest
from sketchlab.images import Pixels, grey, resize, rgb, size_of
from sketchlab.metrics import METRICS, Metric, in_order

Array = NDArray[Any]
Key = tuple[str, tuple[int, ...], bytes]

NETWORK = "network"  # begins the name of each kind of features that a network gives


class FeatureMemo:
    """Finds features by their image's content, and holds at most `capacity` bytes of them."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._features: dict[Key, Array] = {}
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def features(
        self, kind: str, images: Sequence[Pixels], compute: Callable[[Sequence[Pixels]], Sequence[Array]]
    ) -> list[Array]:
        """Each image's features of this kind, read-only. `compute` is given only the images that are not known."""
        keys = [(kind, image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()) for image in images]
        with self._lock:
            found = {key: self._features[key] for key in keys if key in self._features}
        missing = {key: image for key, image in zip(keys, images, strict=True) if key not in found}
        for key, features in zip(missing, compute(list(missing.values())), strict=True):
            features.setflags(write=False)
            found[key] = features
            self.keep(key, features)
        return [found[key] for key in keys]

    def by_networks(self) -> dict[Key, Array]:
        """The features that are small, and costly to compute again."""
        with self._lock:
            return {key: features for key, features in self._features.items() if key[0].startswith(NETWORK)}

    def keep(self, key: Key, features: Array) -> None:
        with self._lock:
            if self._features.setdefault(key, features) is features:
                self._room -= features.nbytes
            # Evict at random: each evaluation reads the same images in order, so the oldest is the next one needed.
            while self._room < 0:
                self._room += self._features.pop(self._random.choice(list(self._features))).nbytes


ImagePair = tuple[Pixels, Pixels]  # reference, candidate
Measurement = dict[str, Any]  # of one pair, by metric: its score or, for a metric over the set, both images' features

PAIRS_AT_ONCE = 16

reference_features = FeatureMemo(capacity=512 * 2**20)


class Scorer:
    """Loads the FID network at once, so that missing weights stop a run before it has trained."""

    def __init__(self, metrics: Iterable[str | Metric], fid_network: str = "canonical", device: str = "cpu") -> None:
        self.metrics = {metric.name: metric for metric in map(_looked_up, metrics)}
        self._network = None
        if any(metric.uses_network for metric in self.metrics.values()):
            from sketchlab.metrics.networks import load_network  # torch takes seconds to import

            self._network = load_network(fid_network, device)
        self.network_name: str | None = self._network.name if self._network else None

    def measure(self, pairs: Iterable[ImagePair]) -> list[Measurement]:
        """Takes (reference, candidate) pairs. A candidate is given its reference's size, and its colour or grey."""
        matched = ((reference, _like(reference, candidate)) for reference, candidate in pairs)
        measurements: list[Measurement] = []
        while batch := list(islice(matched, PAIRS_AT_ONCE)):
            columns = [self._measure(metric, batch) for metric in self.metrics.values()]
            measurements += (dict(zip(self.metrics, row, strict=True)) for row in zip(*columns, strict=True))
        return measurements

    def _measure(self, metric: Metric, batch: Sequence[ImagePair]) -> list[Any]:
        references, candidates = zip(*batch, strict=True)
        if metric.function:  # it gets the images themselves, and may change them
            features = [(reference.copy(), candidate.copy()) for reference, candidate in batch]
        else:
            kind, extract = self._extractor(metric)
            features = list(
                zip(reference_features.features(kind, references, extract), extract(candidates), strict=True)
            )
        return features if metric.over_set else [_compare(metric, *pair) for pair in features]

    def _extractor(self, metric: Metric) -> tuple[str, Callable[[Sequence[Pixels]], Sequence[Array]]]:
        """A name for the metric's kind of features, and the function that gives those of some images."""
        if metric.uses_network and self._network:
            return f"{NETWORK} {self._network.name}", self._network.embed
        features = import_module(f"sketchlab.metrics.{metric.name}").features
        return metric.name, lambda images: [features(image) for image in images]


def summarise(measurements: Sequence[Measurement], metrics: Mapping[str, Metric] = METRICS) -> dict[str, float]:
    """The set's score on each metric that was measured. NLDA's splits follow the order of the measurements."""
    scores = {}
    for name in in_order(measurements[0] if measurements else ()):
        metric, column = metrics[name], [each[name] for each in measurements]
        scores[name] = _compare(metric, *map(list, zip(*column, strict=True))) if metric.over_set else fmean(column)
    return scores


def _looked_up(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric not in METRICS:
        raise UserError(f"There is no metric {metric!r}. {suggest(metric, METRICS)}")
    return METRICS[metric]


def _compare(metric: Metric, *features: object) -> float:
    return float((metric.function or import_module(f"sketchlab.metrics.{metric.name}").compare)(*features))


def _like(reference: Pixels, candidate: Pixels) -> Pixels:
    """A tint that the reference's file could not hold should not count against the candidate."""
    return (grey if reference.shape[2] == 1 else rgb)(resize(candidate, size_of(reference)))
