"""What a figure shows: the rows of one base, each with a trained generator, and some faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from sketchlab.analysis.completion import latest_single_run
from sketchlab.analysis.search import best_run
from sketchlab.config.generators import outline
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.splits import split
from sketchlab.drawing import choose_layout, find_photos
from sketchlab.errors import UserError, raise_problems, some
from sketchlab.images import Pixels
from sketchlab.record.events import BUILT_IN
from sketchlab.record.journal import Record
from sketchlab.record.run_files import checkpoints, epoch_of
from sketchlab.record.state import Run, merit
from sketchlab.study.spec import BASE
from sketchlab.training.artist import Artist
from sketchlab.training.evaluation import digest_of_pairs

MODEL_TITLES = {"panet": "PANet", "cagan": "CA-GAN", "scagan": "SCA-GAN", "cgan": "cGAN"}


class DoesNotApply(Exception):
    """The study lacks what this kind of figure shows. The message says what that is."""


@dataclass(frozen=True, kw_only=True)
class Choices:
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


@dataclass(frozen=True)
class Face:
    name: str
    source: Pixels
    masks: Pixels | None
    reference: Pixels | None


@dataclass(frozen=True)
class Row:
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
            title += f", at epoch {epoch_of(self.checkpoint)} of {self.settings['train.epochs']}"
        return title


@dataclass(frozen=True)
class Subject:
    record: Record
    base: str
    choices: Choices

    @cached_property
    def rows(self) -> list[Row]:
        """Those with a run to show."""
        declared = self.record.state.study.bases[self.base].rows
        names = filter(declared.__contains__, dict.fromkeys(self.choices.rows or declared))
        return [row for name in names if (row := self._row(name))]

    def _row(self, name: str) -> Row | None:
        """Test scores never choose the run, and with no validation it is the first seed."""
        state, objective = self.record.state, self.record.state.study.objective
        single = latest_single_run(state)
        seeds = [single] if single else state.runs_of(self.base, name, "ablation")
        runs = [run for run in seeds if run.status == "finished"]
        if not runs and self.choices.validation and (row := self._under_way(name, seeds)):
            return row
        if not runs and name == BASE and (best := best_run(state, self.base)):
            runs = [best]
        return Row(name, runs, max(runs, key=lambda run: merit(run.score(objective), objective))) if runs else None

    def _under_way(self, name: str, runs: list[Run]) -> Row | None:
        """The run that is furthest on, of those with a validation and a checkpoint."""
        for run in sorted(runs, key=lambda run: -run.epoch):
            if not run.settled and run.validations and (saved := checkpoints(self.record.run_folder(run.id))):
                return Row(name, [run], run, saved[0])
        return None

    @property
    def direction(self) -> str:
        return str(self.rows[0].settings["data.direction"])

    @property
    def input_title(self) -> str:
        return self.direction.split("-")[0]

    def artist(self, row: Row) -> Artist:
        """Never kept: the rows of a table can be gigabytes together."""
        folder, device = self.record.run_folder(row.chosen.id), self.choices.device
        if row.checkpoint is None:
            return Artist.load(folder, device)
        try:
            return Artist.under_way(folder, row.settings, row.checkpoint, device)
        except FileNotFoundError:
            raise UserError(
                f"{row.chosen.title} has moved on from the checkpoint that was chosen. Try again."
            ) from None

    @property
    def origin(self) -> Literal["own", "val", "test"]:
        """Whose faces are shown. A test set that no run here has been scored on stays closed, if it can."""
        if self.choices.photos:
            return "own"
        untested = not any(row.chosen.test for row in self.rows)
        return "val" if self.choices.validation or (untested and self.rows[0].settings["data.val"]) else "test"

    @cached_property
    def faces(self) -> list[Face]:
        return self._own_faces(Path(self.choices.photos).expanduser()) if self.choices.photos else self._held_out()

    def _own_faces(self, source: Path) -> list[Face]:
        masked = any(outline(resolve(row.settings)).reads_masks for row in self.rows)
        photos, problems = find_photos(source, self.choices.masks, masked)
        raise_problems(problems, "Mend these, or move them out of the folder.")
        layout = choose_layout(self.choices.mask_layout, self.rows[0].settings["data.mask_layout"])
        picked = [photos[index] for index in self._pick([photo.path.stem for photo in photos])]
        return [Face(photo.path.stem, *photo.read(layout), None) for photo in picked]

    def _held_out(self) -> list[Face]:
        dataset = self._dataset()
        rows = self._validation_rows(dataset) if self.origin == "val" else self._test_rows(dataset)
        pair = dataset.photo, dataset.sketch
        source, target = pair if self.direction == "photo-to-sketch" else pair[::-1]
        return [
            Face(dataset.names[row], source(row), dataset.masks(row) if dataset.has_masks else None, target(row))
            for row in (rows[index] for index in self._pick([dataset.names[row] for row in rows]))
        ]

    def _pick(self, names: list[str]) -> list[int]:
        """Unless faces are named they are evenly spaced, so they owe nothing to how well they were drawn."""
        for name in self.choices.faces:
            if name not in names:
                raise UserError(f"There is no face {name!r} among those to show. Choose from {some(names)}.")
        count = min(self.choices.count, len(names))
        return [names.index(name) for name in self.choices.faces] or [n * len(names) // count for n in range(count)]

    def _dataset(self) -> Dataset:
        declared = self.record.state.declared
        where = self.choices.data or declared.data
        root = None if where == BUILT_IN else where
        if root and "://" not in str(root) and not Path(root).expanduser().exists():
            raise UserError(f"The study's data is not at {root}. Say where it is now with --data.")
        masked = self.base in declared.test_masks
        settings = self.rows[0].settings
        return prepare(root, settings["data.mask_layout"], masks=masked, sets=settings.get("data.sets", ()))

    def _validation_rows(self, dataset: Dataset) -> Sequence[int]:
        run = self.rows[0].chosen
        if not run.validations:
            raise UserError("These runs had no validation pairs, since data.val is 0. Leave out --validation.")
        rows = split(dataset, run.proposal.settings["data.val"]).val
        scored_on = run.validations[max(run.validations)].evaluation.references
        if digest_of_pairs(dataset, rows, resolve(run.proposal.settings)) != scored_on:
            raise self._other_pairs("validation")
        return rows

    def _test_rows(self, dataset: Dataset) -> Sequence[int]:
        if dataset.digest(dataset.rows("test"), masks=False) != self.record.state.declared.test_sets[self.base]:
            raise self._other_pairs("test")
        return dataset.rows("test")

    def _other_pairs(self, which: str) -> UserError:
        return UserError(
            f"The {which} pairs of {self.choices.data or self.record.state.declared.data} are not those that the study "
            "was scored on. Name its data with --data, or show other faces with --photos."
        )
