"""What a comparison says face by face, and whether it holds for other faces like the test set's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sketchlab.analysis.looks import Design, critical_t
from sketchlab.analysis.verdicts import Decision

FEWEST_FACES = 2


@dataclass(frozen=True)
class ByFace:
    faces: int
    wins: int  # the faces on which the treatment is better, in the mean over seeds
    low: float  # the interval over seeds and faces together
    high: float


def by_face(differences: Sequence[Sequence[float]], decision: Decision, design: Design) -> ByFace | None:
    """`differences` has the comparison's weighted sum for each seed and face.

    Seeds and faces are crossed random effects. The seeds' interval already holds what varies with both, so only the
    faces' own variance is added to it, with its own degrees of freedom.
    """
    table = np.array(differences, ndmin=2)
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
    wins = np.count_nonzero(means > 0 if design.higher_is_better else means < 0)
    return ByFace(faces, int(wins), decision.difference - half_width, decision.difference + half_width)
