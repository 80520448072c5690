"""Where a study stands right now. The fields are the keys of `sketchlab status --json`."""

import math
from collections import Counter
from dataclasses import dataclass

from sketchlab.analysis.pace import seconds_left
from sketchlab.analysis.progress import is_finished, latest_single_run, runs_done, stage_counts
from sketchlab.record.state import Run, State
from sketchlab.record.study import Keys

LEADERS_SHOWN = 3


@dataclass(frozen=True)
class StageStatus:
    base: str
    variant: str
    phase: str
    done: int
    expected: int
    statuses: dict[str, int]


@dataclass(frozen=True)
class RunStatus:
    run: str
    title: str
    status: str
    epoch: int
    epochs: int
    score: float  # its best validation objective so far
    searched: Keys


@dataclass(frozen=True)
class Status:
    study: str
    objective: str
    finished: bool
    done: int
    expected: int
    seconds_since_entry: float
    seconds_left: float | None
    gpu_hours: float
    budget_gpu_hours: float | None
    stages: list[StageStatus]
    running: list[RunStatus]
    leaders: list[RunStatus]


def status_of(state: State, now: float) -> Status:
    objective, single = state.study.objective, latest_single_run(state)
    stages = [] if single else stage_counts(state)
    leaders = [run for stage, runs, _ in stages if stage.phase == "search" for run in _leaders(runs, objective)]
    done, expected = runs_done(state)
    return Status(
        study=state.study.name,
        objective=objective,
        finished=is_finished(state),
        done=done,
        expected=expected,
        seconds_since_entry=max(0, now - state.updated),  # the writer's clock may be ahead of ours
        seconds_left=seconds_left(state),
        gpu_hours=state.gpu_hours,
        budget_gpu_hours=state.study.gpu_hours,
        stages=[_stage(stage.base, stage.row, stage.phase, runs, count) for stage, runs, count in stages if count],
        running=[_run(run, objective) for run in ([single] if single else state.active()) if run.status == "running"],
        leaders=[_run(run, objective) for run in ([single] if single and single.settled else leaders)],
    )


def _leaders(trials: list[Run], objective: str) -> list[Run]:
    scored = [run for run in trials if math.isfinite(run.score)]
    return sorted(scored, key=lambda run: -run.merit)[:LEADERS_SHOWN]


def _stage(base: str, row: str, phase: str, runs: list[Run], expected: int) -> StageStatus:
    counts: dict[str, int] = dict(Counter(run.status for run in runs))
    return StageStatus(base, row, phase, sum(run.settled for run in runs), expected, counts)


def _run(run: Run, objective: str) -> RunStatus:
    return RunStatus(run.id, run.title, run.status, run.epoch, run.epochs, run.score, run.proposal.searched)
