"""What a figure shows: the rows of one base, each with a trained generator, and some faces."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from sketchlab.analysis.progress import latest_single_run
from sketchlab.analysis.search import best_run
from sketchlab.inference.predictor import Predictor
from sketchlab.record.journal import Record
from sketchlab.record.run_files import checkpoints, epoch_of
from sketchlab.record.state import Run
from sketchlab.record.study import BASE, Keys
from sketchlab.report.figures.choices import Choices
from sketchlab.report.figures.faces import Face, held_out_faces, own_faces
from sketchlab.report.figures.under_way import predictor_at

MODEL_TITLES = {"panet": "PANet", "cagan": "CA-GAN", "scagan": "SCA-GAN", "cgan": "cGAN"}


class DoesNotApply(Exception):
    """The study lacks what this kind of figure shows. The message says what that is."""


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
            title += f", at epoch {epoch_of(self.checkpoint)} of {self.chosen.epochs}"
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
        state, _objective = self.record.state, self.record.state.study.objective
        single = latest_single_run(state)
        seeds = [single] if single else state.runs_of(self.base, name, "ablation")
        runs = [run for run in seeds if run.status == "finished"]
        if not runs and self.choices.validation and (row := self._under_way(name, seeds)):
            return row
        if not runs and not single and name == BASE and (best := best_run(state, self.base)):
            runs = [best]
        return Row(name, runs, max(runs, key=lambda run: run.merit)) if runs else None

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

    def predictor(self, row: Row) -> Predictor:
        """Never kept: the rows of a table can be gigabytes together."""
        folder, device = self.record.run_folder(row.chosen.id), self.choices.device
        predictor = (
            predictor_at(row.checkpoint, row.chosen, folder, device)
            if row.checkpoint
            else Predictor.load(folder, device)
        )
        return predictor if self.origin == "own" else predictor.as_in_training()

    @property
    def origin(self) -> Literal["own", "val", "test"]:
        """Whose faces are shown. A test set that no run here has been scored on stays closed."""
        if self.choices.photos:
            return "own"
        return "test" if any(row.chosen.test for row in self.rows) and not self.choices.validation else "val"

    @cached_property
    def faces(self) -> list[Face]:
        runs = [row.chosen for row in self.rows]
        if (origin := self.origin) == "own":
            return own_faces(Path(str(self.choices.photos)).expanduser(), runs, self.choices)
        return held_out_faces(origin, runs[0], self.record.state.declared, self.choices)
