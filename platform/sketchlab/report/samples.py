"""Sample drawings, cut from the strips in the record."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from sketchlab.analysis.search import best_run
from sketchlab.images import encode_png
from sketchlab.metrics import GAIN
from sketchlab.record.journal import Record
from sketchlab.record.state import Run, Scored
from sketchlab.report import words

STRIP_ROWS = ("input", "drawing", "reference")


@dataclass(frozen=True)
class Column:
    title: str
    tiles: list[bytes]  # PNGs, from top to bottom
    detail: str = ""
    worst: bool = False


@dataclass(frozen=True)
class Gallery:
    caption: str
    rows: list[str]
    columns: list[Column]


def galleries(record: Record, base: str) -> list[Gallery]:
    return [gallery for gallery in (_of_the_best(record, base), _of_the_variants(record, base)) if gallery]


def _of_the_best(record: Record, base: str) -> Gallery | None:
    state = record.state
    run = best_run(state, base)
    scored = (run.test or run.best) if run else None
    if run is None or scored is None or not (faces := _cut(record, scored)):
        return None
    found = scored.evaluation
    columns = [
        Column(name, tiles, words.score(found.gains.get(name, math.nan), GAIN), place >= len(faces) - found.worst)
        for place, (name, tiles) in enumerate(zip(found.shown, faces, strict=True))
    ]
    caption = (
        f"The generator in best/{base} ({run.title}, epoch {scored.epoch}) on the first "
        f"{'test' if found.split == 'test' else 'validation'} pairs"
        f"{', then on those of the rest with the lowest gain' if found.worst else ''}."
    )
    return Gallery(caption, list(STRIP_ROWS), columns)


def _of_the_variants(record: Record, base: str) -> Gallery | None:
    state = record.state
    by_seed: dict[int, list[tuple[Run, Scored]]] = {}
    for row in state.study.bases[base].rows:
        for run in state.runs_of(base, row, "ablation"):
            if run.test:
                by_seed.setdefault(run.proposal.number, []).append((run, run.test))
    # Take the first seed that the most rows have, so that no drawing is picked because it looks good.
    tested = max((by_seed[number] for number in sorted(by_seed)), key=len, default=[])
    if len(tested) < 2:
        return None
    first, sample = tested[0]
    names = sample.evaluation.shown[: len(sample.evaluation.shown) - sample.evaluation.worst]
    strips = {run.proposal.variant: _cut(record, scored)[: len(names)] for run, scored in tested}
    if not all(strips.values()):
        return None
    faces = strips[first.proposal.variant]
    columns = [
        Column("input", [face[0] for face in faces]),
        *(Column(row, [face[1] for face in strip]) for row, strip in strips.items()),
        Column("reference", [face[2] for face in faces]),
    ]
    return Gallery(f"The variants on the first test pairs, all trained on seed {first.seed}.", names, columns)


def _cut(record: Record, scored: Scored) -> list[list[bytes]]:
    """Each face's input, drawing and reference. Empty if the strip is gone, as in a record shared without faces."""
    try:
        strip = np.asarray(Image.open(io.BytesIO(record.samples(scored))).convert("RGB"))
    except OSError:
        return []
    faces = np.array_split(strip, len(scored.evaluation.shown), axis=1)
    return [list(map(encode_png, np.array_split(face, len(STRIP_ROWS)))) for face in faces]
