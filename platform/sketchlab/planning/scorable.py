"""Refuses an objective that no drawing could score on these pairs. Every run would be trained for nothing."""

import math
from collections.abc import Mapping, Sequence

from sketchlab.config.settings import Settings
from sketchlab.config.terms import build_own_metrics
from sketchlab.data.dataset import Dataset
from sketchlab.errors import UserError, counted, some
from sketchlab.images import Pixels, grey, resize, rgb, size_of
from sketchlab.metrics.planes import require_min_side

FEWEST_PAIRS = {"fid": 2, "nlda": 4}  # a covariance needs two; NLDA trains on two people and tests on two others


def check_scorable(objective: str, settings: Settings, dataset: Dataset, splits: Mapping[str, Sequence[int]]) -> None:
    for split, rows in splits.items():
        for row in rows if settings.eval.size is None else ():
            require_min_side(dataset.photo(row), f"The {split} pair {dataset.names[row]}")
        if 0 < len(rows) < FEWEST_PAIRS.get(objective, 0):
            raise UserError(
                f"The objective is {objective}, which needs {FEWEST_PAIRS[objective]} pairs, and the {split} split "
                f"has {counted(len(rows), 'pair')}. {'Add test pairs' if split == 'test' else 'Raise data.val'}, "
                "or choose another objective."
            )
        if names := _unscorable_by_own_metric(objective, settings, dataset, rows):
            raise UserError(
                f"The objective {settings.eval.own_metrics[objective]} gives no number for the {split} pairs "
                f"{some(names)}, even when the reference is the drawing. Mend the metric, or remove these pairs."
            )


def _unscorable_by_own_metric(objective: str, settings: Settings, dataset: Dataset, rows: Sequence[int]) -> list[str]:
    if objective not in settings.eval.own_metrics:
        return []
    metric = build_own_metrics(settings)[objective]

    def candidates(row: int) -> list[Pixels]:
        """The untouched input, then the reference."""
        photo, sketch = dataset.photo(row), dataset.sketch(row)
        images = (grey(photo), sketch) if settings.data.direction == "photo-to-sketch" else (rgb(sketch), photo)
        return [resize(image, settings.eval.size or size_of(image)) for image in images]

    def is_scorable(row: int) -> bool:
        images = candidates(row)
        try:
            return any(math.isfinite(metric(images[-1].copy(), image.copy())) for image in images)
        except Exception as error:  # the user's code may raise anything
            raise UserError(
                f"The objective {settings.eval.own_metrics[objective]} failed on the pair {dataset.names[row]} "
                f"({type(error).__name__}: {error}). Mend the metric, or remove the pair."
            ) from error

    return [dataset.names[row] for row in rows if not is_scorable(row)]
