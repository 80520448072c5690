"""What a paper's figure is drawn from: the rows of one base, each with a trained generator, and some faces."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from sketchlab.analysis.ablation import input_name
from sketchlab.analysis.progress import latest_single_run
from sketchlab.analysis.search import best_run
from sketchlab.config.generators import outline
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.splits import split
from sketchlab.errors import UserError, raise_problems, some
from sketchlab.images import Pixels
from sketchlab.inference.draw import choose_layout, find_photos
from sketchlab.inference.predictor import Predictor
from sketchlab.record.events import BASE, BUILT_IN, Declared, Keys
from sketchlab.record.journal import Record
from sketchlab.record.run_files import GENERATOR, checkpoints, epoch_of
from sketchlab.record.state import Run
from sketchlab.record.tensor_files import read_tensors, under, write_tensors
from sketchlab.storage import Folder

MODEL_TITLES = {"panet": "PANet", "cagan": "CA-GAN", "scagan": "SCA-GAN", "cgan": "cGAN"}


@dataclass(frozen=True)
class ShownFace:
    name: str
    source: Pixels
    masks: Pixels | None
    reference: Pixels | None


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    """The options of `sketchlab figure`."""

    data: str | Path | None = None
    rows: Sequence[str] = ()
    faces: Sequence[str] = ()
    count: int = 4
    validation: bool = False
    photos: str | Path | None = None
    masks: str | Path | None = None
    mask_layout: str | None = None
    pixels: Sequence[tuple[int, int]] = ()  # row, column
    smooth: int | None = None
    device: str | None = None


class DoesNotApply(Exception):
    """The study lacks what this kind of figure shows. The message says what that is."""


@dataclass(frozen=True)
class TrainedRow:
    name: str
    runs: list[Run]  # those that finished, in seed order
    chosen: Run
    checkpoint: str | None = None  # to draw from, if its only run has not ended

    @property
    def settings(self) -> Keys:
        return self.chosen.proposal.settings

    @property
    def title(self) -> str:
        model = self.settings["model.name"]
        title = f"base ({MODEL_TITLES.get(model, model)})" if self.name == BASE else self.name
        if self.checkpoint:
            title += f", at epoch {epoch_of(self.checkpoint)} of {self.chosen.epochs}"
        return title


@dataclass(frozen=True)
class FigureInputs:
    record: Record
    base: str
    options: FigureOptions

    @property
    def declared_rows(self) -> list[str]:
        spec = self.record.state.study.bases.get(self.base)
        return list(spec.rows) if spec else [BASE]

    @cached_property
    def rows(self) -> list[TrainedRow]:
        """Those that were asked for and have a run to show."""
        names = dict.fromkeys(self.options.rows or self.declared_rows)
        return [row for name in names if name in self.declared_rows and (row := self._row(name))]

    def _row(self, name: str) -> TrainedRow | None:
        """Chooses the seed that is best on validation, or else the first. Test scores never choose it."""
        state = self.record.state
        single = latest_single_run(state)
        seeds = [single] if single else state.runs_of(self.base, name, "ablation")
        runs = [run for run in seeds if run.status == "finished"]
        if not runs and self.options.validation and (row := self._under_way(name, seeds)):
            return row
        if not runs and not single and name == BASE and (best := best_run(state, self.base)):
            runs = [best]
        return TrainedRow(name, runs, max(runs, key=lambda run: run.merit)) if runs else None

    def _under_way(self, name: str, runs: list[Run]) -> TrainedRow | None:
        """The run that is furthest on, of those with a validation and a checkpoint."""
        for run in sorted(runs, key=lambda run: -run.epoch):
            if not run.settled and run.validations and (saved := checkpoints(self.record.run_folder(run.id))):
                return TrainedRow(name, [run], run, saved[0])
        return None

    @property
    def direction(self) -> str:
        return str(self.rows[0].settings["data.direction"])

    @property
    def input_title(self) -> str:
        return input_name(self.rows[0].chosen)

    def predictor(self, row: TrainedRow) -> Predictor:
        """It is not cached, because the generators of all rows together can take gigabytes."""
        folder, device = self.record.run_folder(row.chosen.id), self.options.device
        if row.checkpoint:
            predictor = _predictor_at(row.checkpoint, row.chosen, folder, device)
        else:
            predictor = Predictor.load(folder, device)
        return predictor if self.origin == "own" else predictor.as_in_training()

    @property
    def origin(self) -> Literal["own", "val", "test"]:
        """Which faces are shown. Test faces are shown only once some row has been scored on them."""
        if self.options.photos:
            return "own"
        return "test" if any(row.chosen.test for row in self.rows) and not self.options.validation else "val"

    @cached_property
    def faces(self) -> list[ShownFace]:
        runs = [row.chosen for row in self.rows]
        if (origin := self.origin) == "own":
            return _own_faces(Path(str(self.options.photos)).expanduser(), runs, self.options)
        return _held_out_faces(origin, runs[0], self.record.state.declared, self.options)


def _predictor_at(checkpoint: str, run: Run, folder: Folder, device: str | None) -> Predictor:
    """A predictor with the checkpoint's weights, averaged if the run averages them, as for a validation."""
    try:
        tensors, _ = read_tensors(folder, checkpoint)
    except FileNotFoundError:
        raise UserError(f"{run.title} has moved on from the checkpoint that was chosen. Try again.") from None
    weights = under("average.", tensors) or under("generator.", tensors)
    with tempfile.TemporaryDirectory() as scratch:
        note = {"settings": run.proposal.settings, "epoch": epoch_of(checkpoint)}
        write_tensors(Folder.at(scratch), GENERATOR, weights, note)
        return Predictor.load(scratch, device)


def _own_faces(source: Path, runs: Sequence[Run], options: FigureOptions) -> list[ShownFace]:
    photos, problems = find_photos(source, options.masks, any(map(_reads_masks, runs)))
    raise_problems(problems, "Mend these, or move them out of the folder.")
    layout = choose_layout(options.mask_layout, runs[0].proposal.settings["data.mask_layout"])
    picked = [photos[index] for index in _pick([photo.path.stem for photo in photos], options)]
    return [ShownFace(photo.path.stem, *photo.read(layout), None) for photo in picked]


def _held_out_faces(
    which: Literal["val", "test"], run: Run, declared: Declared, options: FigureOptions
) -> list[ShownFace]:
    where = options.data or declared.data
    dataset = _dataset(where, run, declared)
    if which == "test":
        rows: Sequence[int] = dataset.rows("test")
        same = dataset.digest(rows, masks=False) == declared.test_sets[run.proposal.base]
    elif run.validations:
        rows = split(dataset, run.proposal.settings["data.val"]).val
        same = dataset.digest(rows, _reads_masks(run)) == run.validations[max(run.validations)].evaluation.references
    else:
        way_out = "leave out --validation" if run.test else "open the test set by running it again with --test"
        raise UserError(f"This run had no validation pairs, since data.val is 0. Use --photos, or {way_out}.")
    if not same:
        raise UserError(
            f"The {'validation' if which == 'val' else 'test'} pairs of {where} are not those that the study "
            "was scored on. Name its data with --data, or show other faces with --photos."
        )
    pair = dataset.photo, dataset.sketch
    source, target = pair if run.proposal.settings["data.direction"] == "photo-to-sketch" else pair[::-1]
    return [
        ShownFace(dataset.names[row], source(row), dataset.masks(row) if dataset.has_masks else None, target(row))
        for row in (rows[index] for index in _pick([dataset.names[row] for row in rows], options))
    ]


def _pick(names: list[str], options: FigureOptions) -> list[int]:
    """Unless faces are named they are evenly spaced, so that none is picked for how well it was drawn."""
    for name in options.faces:
        if name not in names:
            raise UserError(f"There is no face {name!r} among those to show. Choose from {some(names)}.")
    count = min(options.count, len(names))
    return [names.index(name) for name in options.faces] or [n * len(names) // count for n in range(count)]


def _dataset(where: str | Path, run: Run, declared: Declared) -> Dataset:
    root = None if where == BUILT_IN else where
    if root and "://" not in str(root) and not Path(root).expanduser().exists():
        raise UserError(f"The study's data is not at {root}. Say where it is now with --data.")
    settings, masked = run.proposal.settings, run.proposal.base in declared.test_masks
    return prepare(root, settings["data.mask_layout"], masks=masked, sets=settings.get("data.sets", ()))


def _reads_masks(run: Run) -> bool:
    return outline(resolve(run.proposal.settings)).reads_masks
