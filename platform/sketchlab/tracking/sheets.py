"""What each MLflow run should hold, worked out from the record alone."""

import json
import math
import re
from dataclasses import dataclass, field

import numpy as np

from sketchlab.analysis.ablation import Row, Table, set_rows, tables
from sketchlab.metrics import metric_named
from sketchlab.record.events import Scores
from sketchlab.record.state import Run, Scored, State
from sketchlab.record.study import BASE, Keys
from sketchlab.report.cells import verdict_of
from sketchlab.tracking.destination import digest, without_credentials
from sketchlab.tracking.history import History

STATUSES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "KILLED",
    "stopped": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
LONGEST_MESSAGE = 4000  # MLflow refuses a tag of twice that
LONGEST_SET = 100
PARENT = "mlflow.parentRunId"
NO_SAMPLES = "To upload pictures of faces, run the same command with upload_faces=true."

Curves = dict[tuple[str, int], tuple[float, float]]  # by metric and epoch: the value and its time


@dataclass(frozen=True)
class Sheet:
    key: str  # the same in every store
    name: str
    start: float
    end: float | None
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    curves: Curves = field(default_factory=dict)
    standing: Scores = field(default_factory=dict)  # metrics of which only the latest value counts
    strips: dict[str, Scored] = field(default_factory=dict)  # by file name


def row_key(base: str, row: str) -> str:
    return f"row-{digest(json.dumps([base, row]))}"


def trial_sheet(history: History, run: Run, parent: str | None, job_over: bool, faces: bool) -> Sheet:
    proposal = run.proposal
    status = "interrupted" if job_over and not run.ended else run.status
    strips = {f"val-epoch-{epoch:04d}.png": scored for epoch, scored in run.validations.items()}
    if run.test:
        strips["test.png"] = run.test
    tags = {
        "kind": "trial",
        "base": proposal.base,
        "phase": proposal.phase,
        "variant": proposal.variant,
        "seed": str(run.seed),
        "status": status,
        "device": run.device,
        "fid_network": next((scored.evaluation.fid_network for scored in strips.values()), None),
        "message": run.ended and without_credentials(run.ended.message)[-LONGEST_MESSAGE:],
        "samples": None if faces else NO_SAMPLES,
        PARENT: parent,
    }
    return Sheet(
        key=run.id,
        name=run.title,
        start=history.started[run.id],
        end=run.ended.time if run.ended else history.state.updated if job_over else None,
        status=STATUSES[status],
        params=_params(proposal.settings | {"resources.workers": history.workers[run.id]}),
        tags={name: value for name, value in tags.items() if value},
        curves=_curves(history, run),
        strips=strips if faces else {},
    )


def row_sheets(history: History, job_over: bool) -> list[Sheet]:
    """A parent for each row of an ablation that has begun."""
    state = history.state
    judged = {(table.base, row.name): (table, row) for table in tables(state) for row in table.rows}
    sheets = []
    for base, declared in state.study.bases.items():
        for name, changes in declared.rows.items():
            seeds = state.runs_of(base, name, "ablation")
            same = name in state.same_as_base.get(base, [])
            sources = seeds or (state.runs_of(base, BASE, "ablation") if same else [])
            if not sources:
                continue
            first = sources[0]
            settings = first.proposal.settings | {"resources.workers": history.workers[first.id]}
            del settings["train.seed"]
            ends = [run.ended.time for run in sources if run.ended]
            whole = len(ends) == len(sources)
            standing, tags = _findings(state, *judged[base, name]) if (base, name) in judged else ({}, {})
            if changes:
                tags["changes"] = ", ".join(f"{key}={value}" for key, value in _params(changes).items())
            sheets.append(
                Sheet(
                    key=row_key(base, name),
                    name=name if base == BASE else f"{base} / {name}",
                    start=min(history.started[run.id] for run in sources),
                    end=max(ends) if whole else state.updated if job_over else None,
                    status=STATUSES["finished" if whole else "interrupted" if job_over else "running"],
                    params=_params(settings),
                    tags={"kind": "variant", "base": base, "phase": "ablation", "variant": name} | tags,
                    standing=standing,
                )
            )
    return sheets


def _findings(state: State, table: Table, row: Row) -> tuple[Scores, dict[str, str]]:
    standing: Scores = {"seeds": len(row.runs)}
    for metric, spread in row.scores.items():
        standing |= {f"test/{metric}": spread.mean, f"deviation/{metric}": spread.deviation}
    for part in set_rows(state, table.base, table):
        if part.variant == row.name:
            standing |= {f"{_set_group('test', part.set)}/{name}": each.mean for name, each in part.scores.items()}
    for metric, (difference, low, high) in row.comparison.differences.items() if row.comparison else ():
        standing |= {f"difference/{metric}": difference, f"difference_low/{metric}": low}
        standing[f"difference_high/{metric}"] = high
    tags = {
        "verdict": verdict_of(row),
        "fid_network": table.fid_network,
        "lost_seeds": ", ".join(f"{count} {cause}" for cause, count in row.lost.items()),
    }
    return (
        {name: value for name, value in standing.items() if not math.isnan(value)},
        {name: value for name, value in tags.items() if value},
    )


def _curves(history: History, run: Run) -> Curves:
    objective = run.proposal.objective
    curves: Curves = {}

    def add(group: str, scores: Scores, epoch: int, time: float) -> None:
        curves.update({(f"{group}/{name}", epoch): (value, time) for name, value in scores.items()})

    def add_evaluation(split: str, scored: Scored) -> None:
        add(split, scored.scores, scored.epoch, scored.time)
        for name, scores in scored.evaluation.sets.items():
            add(_set_group(split, name), scores, scored.epoch, scored.time)

    for epoch, losses in run.losses.items():
        add("loss", losses, epoch, history.epoch_times[run.id][epoch])
    best, to_beat = None, -math.inf
    for epoch, scored in sorted(run.validations.items()):
        add_evaluation("val", scored)
        if (worth := metric_named(objective).merit(scored.scores.get(objective, math.nan))) > to_beat:
            best, to_beat = scored, worth
        if best:
            add("best", best.scores | {"epoch": best.epoch}, epoch, scored.time)
    if run.test:
        add_evaluation("test", run.test)
    # MLflow sorts and filters parameters as text, which puts 100 before 20.
    numbers = {key: value for key, value in run.proposal.searched.items() if type(value) in (int, float)}
    # The comparison page opens with the metric that was logged first, so these wait for the first score.
    if run.validations:
        add("searched", numbers, 0, history.started[run.id])
    return dict(sorted(curves.items(), key=lambda point: point[0][0] != f"best/{objective}"))


def _set_group(group: str, name: str) -> str:
    """A set is named after its folder, and MLflow refuses most punctuation in a metric's name."""
    plain = re.sub(r"[^\w-]", "_", name)[:LONGEST_SET]
    return f"{group}/sets/{plain if plain == name and name else f'{plain}-{digest(name)[:6]}'}"


def _params(settings: Keys) -> dict[str, str]:
    return {key: _text(value) for key, value in settings.items()}


def _text(value: object) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
