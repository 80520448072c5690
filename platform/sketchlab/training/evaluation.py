"""Scores a generator on the validation or the test pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from sketchlab.config.generators import outline
from sketchlab.config.settings import Settings
from sketchlab.config.terms import build_own_metrics
from sketchlab.data.canvas import restore
from sketchlab.data.dataset import Dataset
from sketchlab.images import Pixels, encode_png, grey, resize, rgb, size_of
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics.gain import gain
from sketchlab.metrics.scorer import Measurement, Scorer, summarise
from sketchlab.record.events import Evaluation, Scores
from sketchlab.record.state import merit
from sketchlab.training.distributed import ProcessGroup

FIRST_SHOWN, WORST_SHOWN = 3, 2
DRAWINGS_KEPT = 64  # for the strip; others are drawn again
BLANK_SHARE = 0.995  # of a drawing's pixels; a few stray ones do not make a blank page a drawing
TALLEST_SAMPLE = {"val": 128, "test": 256}  # a run has many validations and one test

# The same for every run of a study, so a reused worker finds them once.
_untouched: dict[object, "Sheet"] = {}


def scorer_for(settings: Settings, device: str = "cpu") -> Scorer:
    ours = ("scoot", "fsim", *(metric for metric in settings.eval.metrics if ":" not in metric))
    return Scorer(ours, settings.eval.fid_network, device, build_own_metrics(settings))


@dataclass(frozen=True)
class Sheet:
    whole: Scores
    by_pair: list[Scores]
    by_set: dict[str, Scores]  # empty unless several sets are pooled


class Evaluator:
    """Each worker scores its share of the pairs, and all get the same result."""

    def __init__(
        self,
        dataset: Dataset,
        split: Literal["val", "test"],
        rows: Sequence[int],
        settings: Settings,
        group: ProcessGroup,
    ) -> None:
        self._dataset, self._split, self._rows, self._settings, self._group = dataset, split, rows, settings, group
        self._scorer = scorer_for(settings, str(group.device))
        self._digest = dataset.digest(rows, masks=outline(settings).reads_masks)
        pair = dataset.photo, dataset.sketch
        self._source, self._target = pair if settings.data.direction == "photo-to-sketch" else pair[::-1]

    def draw(self, predictor: Predictor, row: int) -> tuple[Pixels, bool]:
        """The drawing, and whether it is blank."""
        predictor, source, data = predictor.as_in_training(), self._source(row), self._settings.data
        output = predictor.output(source, self._dataset.masks(row) if predictor.generator.reads_masks else None)
        drawing = restore(output, size_of(source), data.fit, self._settings.eval.size)
        return drawing, _is_blank(output[predictor.window(source)], self._target(row))

    def evaluate(self, predictor: Predictor) -> tuple[Evaluation, bytes]:
        """The scores, and a PNG of some drawings between their inputs and references."""

        @lru_cache(DRAWINGS_KEPT)
        def draw(row: int) -> tuple[Pixels, bool]:
            return self.draw(predictor, row)

        def to_score(row: int) -> Pixels:
            drawing, is_blank = draw(row)
            return np.zeros_like(drawing) if is_blank else drawing  # a flat image has no Scoot, and so no gain

        ours, untouched = self._score(to_score), self._untouched()
        gains = [gain(*both) for both in zip(ours.by_pair, untouched.by_pair, strict=True)]
        worst = sorted(range(FIRST_SHOWN, len(gains)), key=lambda index: merit(gains[index], "gain"))[:WORST_SHOWN]
        shown = [*self._rows[:FIRST_SHOWN], *(self._rows[index] for index in worst)]
        names = self._dataset.names
        evaluation = Evaluation(
            split=self._split,
            scores=_with_gain(ours.whole, untouched.whole),
            untouched=_with_gain(untouched.whole, untouched.whole),
            sets={name: _with_gain(scores, untouched.by_set[name]) for name, scores in ours.by_set.items()},
            gains={names[row]: round(value, 5) for row, value in zip(self._rows, gains, strict=True)},
            shown=[names[row] for row in shown],
            worst=len(worst),
            fid_network=self._scorer.network_name,
            references=self._digest,
        )
        return evaluation, self._strip(shown, lambda row: draw(row)[0]) if self._group.is_leader else b""

    def _untouched(self) -> Sheet:
        sets = tuple(self._dataset.sets[row] for row in self._rows)
        key = self._digest, self._settings.eval, self._scorer.network_name, self._settings.data.direction, sets
        if not all(self._group.gather(key in _untouched)):
            _untouched[key] = self._score(self._at_scoring_size(self._source))
        return _untouched[key]

    def _at_scoring_size(self, read: Callable[[int], Pixels]) -> Callable[[int], Pixels]:
        return lambda row: resize(image := read(row), self._settings.eval.size or size_of(image))

    def _score(self, candidate: Callable[[int], Pixels]) -> Sheet:
        reference, group = self._at_scoring_size(self._target), self._group
        shares = group.gather(
            self._scorer.measure((reference(row), candidate(row)) for row in self._rows[group.rank :: group.size])
        )
        measured: list[Measurement] = [
            shares[index % group.size][index // group.size] for index in range(len(self._rows))
        ]
        by_set: dict[str, list[Measurement]] = {}
        sets = self._dataset.sets
        for row, pair in zip(self._rows, measured, strict=True):
            by_set.setdefault(sets[row], []).append(pair)
        return Sheet(
            summarise(measured),
            [summarise([Measurement(pair.scoot, pair.fsim)]) for pair in measured],
            {name: summarise(pairs) for name, pairs in by_set.items()} if len(by_set) > 1 else {},
        )

    def _strip(self, rows: Sequence[int], draw: Callable[[int], Pixels]) -> bytes:
        height, width = self._settings.eval.size or self._dataset.size(rows[0])
        scale = min(1, TALLEST_SAMPLE[self._split] / height)
        tile = round(height * scale), max(1, round(width * scale))
        lines = [
            np.hstack([rgb(resize(read(row), tile)) for row in rows]) for read in (self._source, draw, self._target)
        ]
        return encode_png(np.vstack(lines))


def _is_blank(drawing: Pixels, reference: Pixels) -> bool:
    """One grey level, or only pure black and white where the artist used greys: its last layer is saturated."""
    counts, artists = (
        np.bincount(grey(image).ravel(), minlength=256) / grey(image).size for image in (drawing, reference)
    )
    return bool(counts.max() >= BLANK_SHARE or counts[[0, 255]].sum() >= BLANK_SHARE > artists[[0, 255]].sum())


def _with_gain(scores: Scores, untouched: Scores) -> Scores:
    return scores | {"gain": gain(scores, untouched)}
