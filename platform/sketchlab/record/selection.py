"""Which validation's weights a run keeps. The trainer and the record follow the same rule."""

import math
import statistics
from dataclasses import dataclass, field

from sketchlab.metrics import Metric
from sketchlab.record.events import Evaluation

CLEARLY = 2  # standard errors over the validation faces


@dataclass
class Selection:
    """It is given a run's validations in order."""

    best_merit: float = -math.inf
    best_faces: list[float] = field(default_factory=list)  # each face's merit in the best validation

    def keeps(self, validation: Evaluation, objective: Metric, ema: object) -> bool:
        """Whether these weights take the place of those that were kept before.

        The best of many scores on a dozen faces is partly luck, which adds to the spread between seeds. So under
        `train.ema=auto` later weights are kept, unless they are clearly worse than the best.
        """
        merit = objective.merit(validation.scores[objective.name])
        faces = list(map(objective.merit, validation.by_face(objective.name).values()))
        if merit > self.best_merit:
            self.best_merit, self.best_faces = merit, faces
            return True
        drops = [best - now for best, now in zip(self.best_faces, faces, strict=False)]
        if ema != "auto" or len(drops) < 2 or not all(map(math.isfinite, [merit, *drops])):
            return False
        return self.best_merit - merit <= CLEARLY * statistics.stdev(drops) / math.sqrt(len(drops))
