"""A stored study, as the commands and the Python API open it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sketchlab.analysis.progress import is_finished, latest_single_run, searches_without_usable_trial
from sketchlab.analysis.search import best_run
from sketchlab.config.load import LARGEST_FILE, shipped_studies
from sketchlab.config.yaml_text import parse_yaml
from sketchlab.errors import UserError, counted, suggest
from sketchlab.record.events import Keys
from sketchlab.record.journal import Record, holds_a_study, studies_in
from sketchlab.report import frames
from sketchlab.report.words import endings
from sketchlab.storage import Folder

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Results:
    record: Record
    halted: str | None = None  # why the job stopped before the study's end

    @property
    def folder(self) -> Folder:
        """Where the record and its views are. `folder.local` is its path, unless it is in a bucket."""
        return self.record.folder

    @property
    def evaluations(self) -> "pd.DataFrame":
        """A row for each run and evaluation, as in results.parquet."""
        return cast("pd.DataFrame", frames.evaluations(self.record.state).to_pandas())

    @property
    def table(self) -> "pd.DataFrame":
        """The ablation table, as in table.csv."""
        return cast("pd.DataFrame", frames.ablation(self.record.state).to_pandas())

    @property
    def verdicts(self) -> "pd.DataFrame":
        """A row for each comparison, as in verdicts.csv."""
        return cast("pd.DataFrame", frames.verdicts(self.record.state).to_pandas())

    @property
    def faces(self) -> "pd.DataFrame":
        """A row for each tested run and test face, as in faces.parquet."""
        return cast("pd.DataFrame", frames.faces(self.record.state).to_pandas())

    @property
    def table_by_set(self) -> "pd.DataFrame":
        """The test scores of each pooled set, as in table-by-set.csv."""
        return cast("pd.DataFrame", frames.by_set(self.record.state).to_pandas())

    @property
    def best(self) -> dict[str, Keys]:
        """By base, all the settings of the generator in best/. A base without a finished run is left out."""
        state = self.record.state
        return {base: dict(run.proposal.settings) for base in state.declared.pairs if (run := best_run(state, base))}

    @property
    def broken(self) -> bool:
        """Whether the job should exit with status 1. A diverged trial or a spent budget is no reason to."""
        state = self.record.state
        if single := latest_single_run(state):
            return single.status in ("diverged", "failed")
        # A search that was cut short may yet find a usable trial.
        hopeless = any(
            not self.halted or len(state.runs_of(base, row, "search")) >= search.trials
            for base, row in searches_without_usable_trial(state)
            if (search := state.study.bases[base].searches.get(row))
        )
        # A search that has named its winner needs none of its other trials.
        winners = {search: chosen.run for search, chosen in state.winners.items()}
        failed = [run.proposal for run in state.active() if run.status == "failed"]
        return hopeless or any(
            of.phase == "ablation" or winners.get((of.base, of.variant), of.run) == of.run for of in failed
        )

    def __repr__(self) -> str:
        state = self.record.state
        standing = "broken" if self.broken else "finished" if is_finished(state) else "unfinished"
        runs = f"{counted(len(state.active()), 'run')} ({endings(state.active()) or 'none begun'})"
        return (
            f"<Results of {state.study.name!r}, {standing}: {runs} in {self.folder}; see .table, .evaluations, .best>"
        )


def find_record(study: str, out: str) -> Record:
    """`study` is a study's name in `out`, its folder, or a study file or shipped study that gives that name."""
    root = Folder.at(out)
    is_name = "/" not in study and study not in ("", ".", "..")
    for folder in [root / study, Folder.at(study)] if is_name else [Folder.at(study)]:
        if holds_a_study(folder):
            return Record(folder)
    if "://" in study:
        raise UserError(f"{Folder.at(study)} holds no study's record. Name the folder that has record/ in it.")
    name = _declared_name(study) or study
    if holds_a_study(root / name):
        return Record(root / name)
    known = studies_in(root)
    hint = suggest(name, known) if known else "It holds no studies: give the --out that the study was run with."
    raise UserError(f"There is no study {name!r} in {root}. {hint}")


def _declared_name(study: str) -> str | None:
    """Reads only the name, because checking the whole study would build its models."""
    given = Path(study).expanduser()
    shipped = shipped_studies().get(study.removeprefix("search_spaces/").removesuffix(".yaml"))
    path = given if given.is_file() else shipped
    if path is None or path.stat().st_size > LARGEST_FILE:
        return None
    document = parse_yaml(path.read_bytes(), str(path))
    return str(document.get("name", path.stem)) if isinstance(document, dict) else None
