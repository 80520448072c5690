"""Scores a generator's drawings of the validation or the test pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from sketchlab.config.generators import outline
from sketchlab.config.imports import sources_of
from sketchlab.config.plugins import metrics_of
from sketchlab.config.settings import Settings
from sketchlab.data.canvas import restore
from sketchlab.data.dataset import Dataset, source_and_target
from sketchlab.images import Pixels, encode_png, grey, resize, rgb, size_of
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics import GAIN, gain
from sketchlab.metrics.scorer import Measurement, Scorer, summarise
from sketchlab.record.events import Evaluation, Scores
from sketchlab.record.run_files import Drawing, drawings_name
from sketchlab.training.distributed import ProcessGroup

T = TypeVar("T")

FIRST_SHOWN, WORST_SHOWN = 3, 2
BLANK_SHARE = 0.995  # of a drawing's pixels; a few stray ones do not make a blank page a drawing
LEAST_INK = 0.1  # of the references'; drawings with less are blank too
LEAST_UNTOUCHED = 0.25  # of the set's mean
TALLEST_SAMPLE = {"val": 128, "test": 256}  # a run has many validations and one test


@dataclass(frozen=True)
class SplitScores:
    whole: Scores
    by_pair: list[Scores]  # of the metrics that are taken pair by pair
    by_set: dict[str, Scores]  # empty unless several sets are pooled


# The untouched inputs score the same in every run of a study, so a reused worker scores them once.
untouched_scores: dict[object, SplitScores] = {}


def references_digest(dataset: Dataset, rows: Sequence[int], settings: Settings) -> str:
    return dataset.digest(rows, masks=outline(settings).reads_masks)


def drawings_file_for(dataset: Dataset, settings: Settings) -> str:
    return drawings_name(references_digest(dataset, dataset.rows("test"), settings), settings.eval.size)


class Evaluator:
    """Each worker draws and scores its share of the pairs, and all get the same result."""

    def __init__(
        self,
        dataset: Dataset,
        split: Literal["val", "test"],
        rows: Sequence[int],
        settings: Settings,
        group: ProcessGroup,
    ) -> None:
        self._dataset, self._split, self._rows, self._settings, self._group = dataset, split, rows, settings, group
        metrics, scoring = metrics_of(settings), settings.eval
        self._scorer = Scorer(metrics.values(), scoring.fid_network, str(group.device), scoring.vgg_network)
        self._gain_parts = [metrics[name] for name in scoring.gain]
        self._digest = references_digest(dataset, rows, settings)
        self._source, self._target = source_and_target(dataset.photo, dataset.sketch, settings.data.direction)

    def evaluate(self, predictor: Predictor) -> tuple[Evaluation, bytes]:
        return self.score(self.draw(predictor))

    def draw(self, predictor: Predictor) -> list[Drawing]:
        predictor, data = predictor.as_in_training(), self._settings.data

        def draw_one(row: int) -> tuple[Drawing, float]:
            source = self._source(row)
            output = predictor.output(source, self._dataset.masks(row) if predictor.generator.reads_masks else None)
            pixels = restore(output, size_of(source), data.fit, self._settings.eval.size)
            is_blank = _is_blank(output[predictor.window(source)], self._target(row))
            spare_ink = _ink(pixels) - LEAST_INK * _ink(self._target(row))
            return Drawing(self._dataset.names[row], encode_png(pixels), is_blank), spare_ink

        drawn = self._shared_out(lambda rows: list(map(draw_one, rows)))
        # Judged over all the pairs, since a sound model may draw one face much more lightly than its artist did.
        too_faint = sum(spare_ink for _, spare_ink in drawn) < 0
        return [replace(drawing, is_blank=drawing.is_blank or too_faint) for drawing, _ in drawn]

    def score(self, drawings: Sequence[Drawing]) -> tuple[Evaluation, bytes]:
        """The scores, and a PNG of some drawings between their inputs and references."""
        by_row = dict(zip(self._rows, drawings, strict=True))
        # A blank drawing is made flat. A flat image has no Scoot, and so no gain.
        ours = self._score(lambda row: by_row[row].pixels() * np.uint8(not by_row[row].is_blank))
        untouched, names = self._untouched(), self._dataset.names
        by_pair = [part for part in self._gain_parts if not part.over_set]
        # A face whose input happens to score about 0 would have a gain that outweighs all the others.
        least = {name: LEAST_UNTOUCHED * score for name, score in untouched.whole.items()}
        inputs = ({name: max(score, least[name]) for name, score in pair.items()} for pair in untouched.by_pair)
        gains = {
            row: gain(pair, given, by_pair) for row, pair, given in zip(self._rows, ours.by_pair, inputs, strict=True)
        }
        faces = {name: [round(pair[name], 6) for pair in ours.by_pair] for name in ours.by_pair[0]}
        worst = sorted(self._rows[FIRST_SHOWN:], key=lambda row: GAIN.merit(gains[row]))[:WORST_SHOWN]
        shown = [*self._rows[:FIRST_SHOWN], *worst]
        evaluation = Evaluation(
            split=self._split,
            scores=self._with_gain(ours.whole, untouched.whole),
            untouched=self._with_gain(untouched.whole, untouched.whole),
            sets={name: self._with_gain(scores, untouched.by_set[name]) for name, scores in ours.by_set.items()},
            gain_parts=list(self._settings.eval.gain),
            faces=faces,
            gains={names[row]: round(value, 5) for row, value in gains.items()},
            shown=[names[row] for row in shown],
            worst=len(worst),
            fid_network=self._scorer.network_name,
            references=self._digest,
        )
        return evaluation, self._strip(shown, lambda row: by_row[row].pixels()) if self._group.is_leader else b""

    def _with_gain(self, scores: Scores, untouched: Scores) -> Scores:
        return scores | {GAIN.name: gain(scores, untouched, self._gain_parts)}

    def _untouched(self) -> SplitScores:
        settings, sets = self._settings, tuple(self._dataset.sets[row] for row in self._rows)
        own_code = tuple(sources_of(settings.eval.own_metrics.values()).values())
        key = self._digest, sets, settings.eval, settings.data.direction, self._scorer.network_name, own_code
        if not all(self._group.gather(key in untouched_scores)):
            untouched_scores[key] = self._score(self._at_scoring_size(self._source))
        return untouched_scores[key]

    def _at_scoring_size(self, read: Callable[[int], Pixels]) -> Callable[[int], Pixels]:
        return lambda row: resize(image := read(row), self._settings.eval.size or size_of(image))

    def _shared_out(self, work: Callable[[Sequence[int]], list[T]]) -> list[T]:
        """Does the work on this worker's share of the rows, and gives all workers' results in the order of the rows."""
        size = self._group.size
        shares = self._group.gather(work(self._rows[self._group.rank :: size]))
        return [shares[index % size][index // size] for index in range(len(self._rows))]

    def _score(self, candidate: Callable[[int], Pixels]) -> SplitScores:
        reference, scorer = self._at_scoring_size(self._target), self._scorer
        measured = self._shared_out(lambda rows: scorer.measure((reference(row), candidate(row)) for row in rows))
        by_set: dict[str, list[Measurement]] = {}
        for row, pair in zip(self._rows, measured, strict=True):
            by_set.setdefault(self._dataset.sets[row], []).append(pair)
        return SplitScores(
            summarise(measured, scorer.metrics),
            [{name: pair[name] for name in pair if not scorer.metrics[name].over_set} for pair in measured],
            {name: summarise(pairs, scorer.metrics) for name, pairs in by_set.items()} if len(by_set) > 1 else {},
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
    """It has one grey level. Or it is saturated: it has only pure black and white, where the reference has greys."""
    ours, theirs = (np.bincount(image.ravel(), minlength=256) / image.size for image in map(grey, (drawing, reference)))
    return bool(ours.max() >= BLANK_SHARE or ours[[0, 255]].sum() >= BLANK_SHARE > theirs[[0, 255]].sum())


def _ink(image: Pixels) -> float:
    """How far its mean is from a white or a black page."""
    return 127.5 - abs(float(image.mean()) - 127.5)
