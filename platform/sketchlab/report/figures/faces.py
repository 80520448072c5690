"""The faces that a figure shows: the user's own, or held-out pairs that are checked to be the study's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sketchlab.config.generators import outline
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.splits import split
from sketchlab.errors import UserError, raise_problems, some
from sketchlab.images import Pixels
from sketchlab.inference.draw import choose_layout, find_photos
from sketchlab.record.events import BUILT_IN, Declared
from sketchlab.record.state import Run
from sketchlab.report.figures.choices import Choices


@dataclass(frozen=True)
class Face:
    name: str
    source: Pixels
    masks: Pixels | None
    reference: Pixels | None


def own_faces(source: Path, runs: Sequence[Run], choices: Choices) -> list[Face]:
    photos, problems = find_photos(source, choices.masks, any(map(_reads_masks, runs)))
    raise_problems(problems, "Mend these, or move them out of the folder.")
    layout = choose_layout(choices.mask_layout, runs[0].proposal.settings["data.mask_layout"])
    picked = [photos[index] for index in _pick([photo.path.stem for photo in photos], choices)]
    return [Face(photo.path.stem, *photo.read(layout), None) for photo in picked]


def held_out_faces(which: Literal["val", "test"], run: Run, declared: Declared, choices: Choices) -> list[Face]:
    where = choices.data or declared.data
    dataset = _dataset(where, run, declared)
    rows = _validation_rows(dataset, run) if which == "val" else _test_rows(dataset, run, declared)
    if rows is None:
        raise UserError(
            f"The {'validation' if which == 'val' else 'test'} pairs of {where} are not those that the study "
            "was scored on. Name its data with --data, or show other faces with --photos."
        )
    pair = dataset.photo, dataset.sketch
    source, target = pair if run.proposal.settings["data.direction"] == "photo-to-sketch" else pair[::-1]
    return [
        Face(dataset.names[row], source(row), dataset.masks(row) if dataset.has_masks else None, target(row))
        for row in (rows[index] for index in _pick([dataset.names[row] for row in rows], choices))
    ]


def _pick(names: list[str], choices: Choices) -> list[int]:
    """Unless faces are named they are evenly spaced, so they owe nothing to how well they were drawn."""
    for name in choices.faces:
        if name not in names:
            raise UserError(f"There is no face {name!r} among those to show. Choose from {some(names)}.")
    count = min(choices.count, len(names))
    return [names.index(name) for name in choices.faces] or [n * len(names) // count for n in range(count)]


def _dataset(where: str | Path, run: Run, declared: Declared) -> Dataset:
    root = None if where == BUILT_IN else where
    if root and "://" not in str(root) and not Path(root).expanduser().exists():
        raise UserError(f"The study's data is not at {root}. Say where it is now with --data.")
    settings, masked = run.proposal.settings, run.proposal.base in declared.test_masks
    return prepare(root, settings["data.mask_layout"], masks=masked, sets=settings.get("data.sets", ()))


def _validation_rows(dataset: Dataset, run: Run) -> Sequence[int] | None:
    if not run.validations:
        way_out = "leave out --validation" if run.test else "open the test set by running it again with --test"
        raise UserError(f"This run had no validation pairs, since data.val is 0. Use --photos, or {way_out}.")
    rows = split(dataset, run.proposal.settings["data.val"]).val
    scored_on = run.validations[max(run.validations)].evaluation.references
    return rows if dataset.digest(rows, masks=_reads_masks(run)) == scored_on else None


def _test_rows(dataset: Dataset, run: Run, declared: Declared) -> Sequence[int] | None:
    rows = dataset.rows("test")
    return rows if dataset.digest(rows, masks=False) == declared.test_sets[run.proposal.base] else None


def _reads_masks(run: Run) -> bool:
    return outline(resolve(run.proposal.settings)).reads_masks
