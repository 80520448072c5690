"""Measures pairs one by one, then summarises them. The two steps may run in different processes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError, suggest
from sketchlab.images import Pixels, grey, resize, rgb, size_of
from sketchlab.metrics import METRICS, fid, fsim, nlda, scoot
from sketchlab.metrics.memo import Array, FeatureMemo

Pair = tuple[Pixels, Pixels]  # reference, candidate
Embeddings = tuple[NDArray[np.float32], NDArray[np.float32]]  # reference, candidate

PAIRS_AT_ONCE = 16
PAIR_METRICS: dict[str, tuple[Callable[[Pixels], Array], Callable[[Array, Array], float]]] = {
    "scoot": (scoot.features, scoot.compare),
    "fsim": (fsim.features, fsim.compare),
}

_references = FeatureMemo(capacity=512 * 2**20)


@dataclass(frozen=True, eq=False)
class Measurement:
    """What one pair adds to each metric, or None where the metric was not asked for."""

    scoot: float | None = None
    fsim: float | None = None
    embeddings: Embeddings | None = None  # for FID
    greys: Pair | None = None  # for NLDA
    own: Mapping[str, float] = field(default_factory=dict)  # the user's metrics


class Scorer:
    """Loads the FID network at once, so that missing weights stop a run before it has trained."""

    def __init__(
        self,
        metrics: Sequence[str],
        fid_network: str = "canonical",
        device: str = "cpu",
        own: Mapping[str, Callable[[Pixels, Pixels], float]] | None = None,
    ) -> None:
        self._own = own or {}
        for metric in metrics:
            if metric not in METRICS:
                raise UserError(f"There is no metric {metric!r}. {suggest(metric, METRICS)}")
        self._metrics = frozenset(metrics)
        self._network = None
        if "fid" in metrics:
            from sketchlab.metrics.networks import load_network  # torch takes seconds to import

            self._network = load_network(fid_network, device)
        self.network_name: str | None = self._network.name if self._network else None

    def measure(self, pairs: Iterable[Pair]) -> list[Measurement]:
        """Takes (reference, candidate) pairs, in colour or grey. A candidate is resized to its reference."""
        resized = ((reference, resize(candidate, size_of(reference))) for reference, candidate in pairs)
        measurements = []
        while batch := list(islice(resized, PAIRS_AT_ONCE)):
            for (reference, candidate), embeddings in zip(batch, self._embeddings(batch), strict=True):
                greys = grey(reference), grey(candidate)
                measurements.append(
                    Measurement(
                        scoot=self._score("scoot", *greys),
                        fsim=self._score("fsim", *greys),
                        embeddings=embeddings,
                        greys=greys if "nlda" in self._metrics else None,
                        own={
                            name: float(metric(reference.copy(), _like(reference, candidate)))
                            for name, metric in self._own.items()
                        },
                    )
                )
        return measurements

    def _score(self, metric: str, reference: Pixels, candidate: Pixels) -> float | None:
        if metric not in self._metrics:
            return None
        features, compare = PAIR_METRICS[metric]
        [known] = _references.features(metric, [reference], lambda images: [features(image) for image in images])
        return compare(known, features(candidate))

    def _embeddings(self, batch: Sequence[Pair]) -> Sequence[Embeddings | None]:
        if self._network is None:
            return [None] * len(batch)
        references = [reference for reference, _ in batch]
        # A tint that the reference's file could not hold should not count against the candidate.
        candidates = [grey(candidate) if reference.shape[2] == 1 else candidate for reference, candidate in batch]
        known = _references.features(f"fid {self._network.name}", references, self._network.embed)
        return list(zip(known, self._network.embed(candidates), strict=True))


def _like(reference: Pixels, candidate: Pixels) -> Pixels:
    return (grey(candidate) if reference.shape[2] == 1 else rgb(candidate)).copy()


def summarise(measurements: Sequence[Measurement]) -> dict[str, float]:
    """The set's score on each metric that was measured. NLDA's splits follow the order of the measurements."""
    scores = {}
    if scoots := [each.scoot for each in measurements if each.scoot is not None]:
        scores["scoot"] = fmean(scoots)
    if fsims := [each.fsim for each in measurements if each.fsim is not None]:
        scores["fsim"] = fmean(fsims)
    if embeddings := [each.embeddings for each in measurements if each.embeddings is not None]:
        scores["fid"] = fid.distance([pair[0] for pair in embeddings], [pair[1] for pair in embeddings])
    if greys := [each.greys for each in measurements if each.greys is not None]:
        scores["nlda"] = nlda.accuracy([pair[0] for pair in greys], [pair[1] for pair in greys])
    for name in measurements[0].own if measurements else ():
        scores[name] = fmean(each.own[name] for each in measurements)
    return scores
