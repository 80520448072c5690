"""Measures pairs one by one, then summarises them. The two steps may run in different processes."""

import hashlib
import os
import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import islice
from statistics import fmean
from types import ModuleType
from typing import Any

import numpy as np

from sketchlab.errors import UserError, suggest
from sketchlab.images import Pixels, grey, resize, rgb, size_of
from sketchlab.metrics import METRICS, VGG, Metric, in_order

Array = Any  # NumPy's, or anything else that has `nbytes`
Key = tuple[str, tuple[int, ...], bytes]

NETWORK = "network"  # begins the name of each kind of features that a FID network gives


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
            if isinstance(features, np.ndarray):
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
            if key not in self._features:
                self._features[key] = features
                self._room -= features.nbytes
            # Evict at random: each evaluation reads the same images in order, so the oldest is the next one needed.
            while self._room < 0:
                self._room += self._features.pop(self._random.choice(list(self._features))).nbytes


ImagePair = tuple[Pixels, Pixels]  # reference, candidate
Measurement = dict[str, Any]  # of one pair, by metric: its score or, for a metric over the set, both images' features

PAIRS_AT_ONCE, PIXELS_AT_ONCE = 16, 2**20

# LPIPS keeps 12 MB for each reference of 250 x 200. Eight runs may share a machine, so each takes a sixteenth at most.
reference_features = FeatureMemo(
    capacity=min(2 * 2**30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16)
)


def network_module(setting: str) -> ModuleType:
    """It has `locate_network` and `load_network`. It is imported late, since torch takes seconds."""
    return import_module(f"sketchlab.metrics.{'vgg' if setting == 'vgg_network' else 'networks'}")


class Scorer:
    """Loads its networks at once, so that missing weights stop a run before it has trained."""

    def __init__(
        self,
        metrics: Iterable[str | Metric],
        fid_network: str = "canonical",
        device: str = "cpu",
        vgg_network: str = VGG,
    ) -> None:
        self.metrics = {metric.name: metric for metric in map(_looked_up, metrics)}
        self._networks = {
            setting: network_module(setting).load_network(source, device)
            for setting, source in {"fid_network": fid_network, "vgg_network": vgg_network}.items()
            if any(metric.network == setting for metric in self.metrics.values())
        }
        self.network_name: str | None = self._networks["fid_network"].name if "fid_network" in self._networks else None

    def measure(self, pairs: Iterable[ImagePair]) -> list[Measurement]:
        """Takes (reference, candidate) pairs. A candidate is given its reference's size, and its colour or grey."""
        matched = ((reference, _like(reference, candidate)) for reference, candidate in pairs)
        measurements: list[Measurement] = []
        for first in matched:
            batch = [first, *islice(matched, min(PAIRS_AT_ONCE - 1, PIXELS_AT_ONCE // first[0][..., 0].size))]
            extracted: dict[str, list[Any]] = {}  # by kind, since FID and KID have the same features
            columns = [self._measure(metric, batch, extracted) for metric in self.metrics.values()]
            measurements += (dict(zip(self.metrics, row, strict=True)) for row in zip(*columns, strict=True))
        return measurements

    def _measure(self, metric: Metric, batch: Sequence[ImagePair], extracted: dict[str, list[Any]]) -> list[Any]:
        references, candidates = zip(*batch, strict=True)
        if metric.function:  # it gets the images themselves, and may change them
            features = [(reference.copy(), candidate.copy()) for reference, candidate in batch]
        else:
            kind, extract = self._extractor(metric)
            if kind not in extracted:
                theirs = reference_features.features(kind, references, extract)
                extracted[kind] = list(zip(theirs, extract(candidates), strict=True))
            features = extracted[kind]
        return features if metric.over_set else [_compare(metric, *pair) for pair in features]

    def _extractor(self, metric: Metric) -> tuple[str, Callable[[Sequence[Pixels]], Sequence[Array]]]:
        """A name for the metric's kind of features, and the function that gives those of some images."""
        if metric.uses_fid_network:
            return f"{NETWORK} {self.network_name}", self._networks["fid_network"].embed
        features = import_module(f"sketchlab.metrics.{metric.name}").features
        if metric.network:
            return metric.name, lambda images: features(images, self._networks["vgg_network"])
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
