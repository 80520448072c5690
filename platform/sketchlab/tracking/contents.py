"""What each MLflow run should hold, worked out from the record alone."""

import json
import math
import re
from dataclasses import dataclass, field, replace

import numpy as np

from sketchlab.analysis.ablation import Row, Table, set_rows, tables
from sketchlab.metrics import GAIN, in_order
from sketchlab.record.events import BASE, Event, Keys, Proposed, Reported, Scores
from sketchlab.record.journal import Record
from sketchlab.record.state import Run, Scored, State
from sketchlab.report import words
from sketchlab.report.cells import scoped_verdict, verdict_of
from sketchlab.storage import Folder
from sketchlab.tracking.store import digest, without_credentials

STUDY_TAG, RECORD_TAG = "sketchlab.study", "sketchlab.record"  # an experiment's study, by name and by fingerprint
RUN_TAG = "sketchlab.run"  # the key of a run's contents
STATUSES = {"running": "RUNNING", "finished": "FINISHED", "diverged": "FAILED", "failed": "FAILED"}  # the rest: KILLED
LONGEST_MESSAGE = 4000  # MLflow refuses a tag of twice that
LONGEST_NAME = 100
NO_SAMPLES = "To upload pictures of faces, run the same command with upload_faces=true."

Curves = dict[tuple[str, int], tuple[float, float]]  # by metric and epoch: the value and its time
Tags = dict[str, str | None]  # a tag without a value is removed


class History(Record):
    """The record, with the facts about its past that MLflow shows and `State` does not keep. Each is by run."""

    def __init__(self, folder: Folder) -> None:
        self.started: dict[str, float] = {}  # a retry keeps it; training again from the start does not
        self.workers: dict[str, int] = {}  # as the study had it when the run got its settings
        self.epoch_times: dict[str, dict[int, float]] = {}
        self.upload_faces: dict[str, bool] = {}  # only for `sketchlab train`, whose runs each have their own data
        super().__init__(folder)

    @property
    def fingerprint(self) -> str:
        """Tells this study from an earlier one of the same name."""
        first = self.state.declarations[0]
        return digest(f"{first.study.name} {first.time!r}")

    def _take(self, event: Event) -> None:
        if isinstance(event, Proposed):
            known = self.state.runs.get(event.run)
            if known is None or event.restart:
                self.started[event.run] = event.time
            if known is None or event.restart or known.proposal.settings != event.settings:
                self.workers[event.run] = self.state.declared.allocation.workers
            if event.phase == "train":
                self.upload_faces[event.run] = self.state.study.upload_faces
        elif isinstance(event, Reported):
            self.epoch_times.setdefault(event.run, {}).update(dict.fromkeys(event.losses, event.time))
        super()._take(event)


@dataclass(frozen=True)
class RunContents:
    key: str  # the same in every store
    start: float
    end: float | None
    status: str
    params: dict[str, str]
    tags: Tags
    curves: Curves = field(default_factory=dict)
    summary: Scores | None = None  # a row's parent run has this in place of curves: only the latest values count
    strips: dict[str, Scored] = field(default_factory=dict)  # by file name


def row_key(base: str, row: str) -> str:
    return f"row-{digest(json.dumps([base, row]))}"


def of_trial(history: History, run: Run, parent: str | None, job_over: bool, faces: bool) -> RunContents:
    proposal = run.proposal
    status = "interrupted" if job_over and not run.ended else run.status
    validations = [_with_current_metrics(run, scored) for _, scored in sorted(run.validations.items())]
    strips = {f"val-epoch-{scored.epoch:04d}.png": scored for scored in validations}
    if run.test:
        strips["test.png"] = run.test
    return RunContents(
        key=run.id,
        start=history.started[run.id],
        end=run.ended.time if run.ended else history.state.updated if job_over else None,
        status=STATUSES.get(status, "KILLED"),
        params=_params(proposal.settings | {"resources.workers": history.workers[run.id]}),
        tags={
            "mlflow.runName": run.title,
            "mlflow.parentRunId": parent,
            "kind": "trial",
            "base": proposal.base,
            "phase": proposal.phase,
            "variant": proposal.variant,
            "seed": str(run.seed),
            "status": status,
            "device": run.device,
            "fid_network": next(filter(None, (scored.evaluation.fid_network for scored in strips.values())), None),
            "message": without_credentials(run.ended.message)[-LONGEST_MESSAGE:] if run.ended else None,
            "samples": None if faces else NO_SAMPLES,
        },
        curves=_curves(history, run, validations),
        strips=strips if faces else {},
    )


def _with_current_metrics(run: Run, scored: Scored) -> Scored:
    """A validation is never scored again, so it may hold metrics that were since removed or are now taken otherwise."""
    current = [name for name, _ in run.proposal.score_keys.items() & scored.score_keys.items()]
    return replace(scored, evaluation=scored.evaluation.only([*current, run.objective.name]))


def _curves(history: History, run: Run, validations: list[Scored]) -> Curves:
    curves: Curves = {}

    def add(group: str, scores: Scores, epoch: int, time: float) -> None:
        curves.update({(f"{group}/{name}", epoch): (value, time) for name, value in scores.items()})

    for epoch, losses in run.losses.items():
        add("loss", losses, epoch, history.epoch_times[run.id][epoch])
    best, kept = None, {scored.epoch for scored in run.kept_in_turn()}
    for scored in [*validations, *([run.test] if run.test else [])]:
        split = scored.evaluation.split
        add(split, scored.scores, scored.epoch, scored.time)
        add(f"{split}/plain", scored.evaluation.plain, scored.epoch, scored.time)
        for name, scores in scored.evaluation.sets.items():
            add(f"{split}/sets/{_plain(name)}", scores, scored.epoch, scored.time)
        if split == "val" and scored.epoch in kept:
            best = scored
        if split == "val" and best:
            add("best", best.scores | {"epoch": best.epoch}, scored.epoch, scored.time)
    # MLflow sorts and filters parameters as text, which puts 100 before 20.
    numbers = {key: value for key, value in run.proposal.searched.items() if type(value) in (int, float)}
    # The comparison page opens with the metric that was logged first, so these wait for the first score.
    if validations:
        add("searched", numbers, 0, history.started[run.id])
    return dict(sorted(curves.items(), key=lambda point: point[0][0] != f"best/{run.objective.name}"))


def of_rows(history: History, job_over: bool) -> list[RunContents]:
    """A parent run for each row of an ablation that has begun."""
    state = history.state
    judged = {(table.base, row.name): (table, row) for table in tables(state) for row in table.rows}
    parents = []
    for base, declared in state.study.bases.items():
        for name, changes in declared.rows.items():
            same = state.same_as.get(base, {}).get(name, name)
            seeds = state.runs_of(base, name, "ablation") or state.runs_of(base, same, "ablation")
            if not seeds:
                continue
            settings = seeds[0].proposal.settings | {"resources.workers": history.workers[seeds[0].id]}
            del settings["train.seed"]
            ends = [run.ended.time for run in seeds if run.ended]
            all_ended = len(ends) == len(seeds)
            table, row = judged.get((base, name), (None, None))
            further, lost = (row.further, row.lost) if row else ([], {})
            tags: Tags = {
                "mlflow.runName": name if base == BASE else f"{base} / {name}",
                "kind": "variant",
                "base": base,
                "phase": "ablation",
                "variant": name,
                "changes": ", ".join(f"{key}={value}" for key, value in _params(changes).items()),
                "verdict": verdict_of(row) if row else None,
                "on_these_faces": "true" if row and row.comparison and row.comparison.is_on_these_faces else None,
                "other_verdicts": "; ".join(f"{words.title(each)}: {scoped_verdict(each)}" for each in further),
                "fid_network": table.fid_network if table else None,
                "lost_seeds": ", ".join(f"{count} {cause}" for cause, count in lost.items()),
            }
            parents.append(
                RunContents(
                    key=row_key(base, name),
                    start=min(history.started[run.id] for run in seeds),
                    end=max(ends) if all_ended else state.updated if job_over else None,
                    status="FINISHED" if all_ended else "KILLED" if job_over else "RUNNING",
                    params=_params(settings),
                    tags=tags,
                    summary=_summary(state, table, row) if table and row else {},
                )
            )
    return parents


def _summary(state: State, table: Table, row: Row) -> Scores:
    summary: Scores = {"seeds": len(row.runs)}
    for metric, spread in row.scores.items():
        summary |= {f"test/{metric}": spread.mean, f"deviation/{metric}": spread.deviation}
    summary |= {f"test/plain/{metric}": spread.mean for metric, spread in row.plain.items()}
    for part in set_rows(state, table.base, table):
        if part.variant == row.name:
            summary |= {f"test/sets/{_plain(part.set)}/{name}": each.mean for name, each in part.scores.items()}
    for result in filter(None, [row.comparison, *row.further]):
        group = "" if result is row.comparison else f"comparisons/{_plain(result.declared.name)}/"
        for metric, (difference, low, high) in result.differences.items():
            values = {"difference": difference, "difference_low": low, "difference_high": high}
            summary |= {f"{name}/{group}{metric}": value for name, value in values.items()}
    return {name: value for name, value in summary.items() if not math.isnan(value)}


def table_view(state: State) -> str:
    """A saved view of the runs table. MLflow's own shows no metric and no parameter until they are picked."""
    metrics = dict.fromkeys([GAIN.name, *in_order(name for run in state.active() for name in run.proposal.score_keys)])
    searched = {
        key: None for base in state.study.bases.values() for each in base.searches.values() for key in each.space
    }
    columns = [
        *(f"metrics.`{group}/{metric}`" for group in ("best", "test") for metric in metrics),
        f"metrics.`difference/{state.objective.name}`",
        *(f"params.`{key}`" for key in searched),
        *(f"tags.`{name}`" for name in ("status", "verdict")),
    ]
    # No order is set, since MLflow nests runs only in its own. Without SHOW_ALL, charts draw the first ten runs.
    return json.dumps({"selectedColumns": columns, "runsHiddenMode": "SHOW_ALL"})


def _plain(name: str) -> str:
    """A set's or comparison's name as part of a metric's, in which MLflow refuses most punctuation."""
    plain = re.sub(r"[^\w-]", "_", name)[:LONGEST_NAME]
    return plain if name and plain == name else f"{plain}-{digest(name)[:6]}"


def _params(settings: Keys) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, float):
            return np.format_float_positional(value, trim="-")
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return {key: text(value) for key, value in settings.items()}
