"""What a comparison says face by face, and whether it holds for other faces like the test set's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sketchlab.analysis.looks import Design, critical_t
from sketchlab.analysis.verdicts import Decision
from sketchlab.metrics import GAIN, LEAST_PART, Metric
from sketchlab.record.events import Evaluation

FEWEST_FACES = 2


@dataclass(frozen=True)
class ByFace:
    faces: int
    wins: int  # the faces on which the treatment is better, in the mean over seeds
    low: float  # the interval over seeds and faces together
    high: float


def shares_of_gain(test: Evaluation, parts: Sequence[Metric]) -> list[float]:
    """What each face adds to the set's gain, to first order. Their mean is that gain, which the faces' own is not.

    Empty if a part is taken over the set.
    """
    if any(part.name not in test.faces for part in parts):
        return []
    changes = [
        (np.divide(test.faces[part.name], max(test.scores[part.name], LEAST_PART)) - 1) * (-1) ** part.lower_is_better
        for part in parts
    ]
    return list(test.scores[GAIN.name] * (1 + np.mean(changes, axis=0)))


def by_face(own: ArrayLike, shares: ArrayLike, decision: Decision, design: Design) -> ByFace | None:
    """Both have the comparison's weighted sum by seed and face: of the face's own score, and of its share in the set's.

    Seeds and faces are crossed random effects. The seeds' interval already holds what varies with both, so only the
    faces' own variance is added to it, with its own degrees of freedom.
    """
    table = np.array(shares, ndmin=2)
    table = table[:, np.isfinite(table).all(0)]
    seeds, faces = table.shape
    if faces < FEWEST_FACES or not math.isfinite(decision.low):
        return None
    means = table.mean(0)
    residuals = table - means - table.mean(1, keepdims=True) + table.mean()
    variance = means.var(ddof=1) - np.square(residuals).sum() / ((seeds - 1) * (faces - 1)) / seeds
    over_faces = critical_t(design.level(decision.seeds, decision.sharers), faces - 1) * math.sqrt(
        max(0, variance) / faces
    )
    half_width = math.hypot(decision.high - decision.difference, over_faces)
    wins = np.count_nonzero(np.mean(np.asarray(own), axis=0) * (1 if design.higher_is_better else -1) > 0)
    return ByFace(faces, int(wins), decision.difference - half_width, decision.difference + half_width)
