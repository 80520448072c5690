"""Where a study stands right now, for `sketchlab status` and for the progress bar of a job."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from sketchlab.analysis import progress
from sketchlab.errors import counted
from sketchlab.record.state import Run, State
from sketchlab.report import words

LEADERS_SHOWN = 3


def status_of(state: State, now: float) -> dict[str, Any]:
    """What `sketchlab status --json` prints, apart from the table."""
    done, expected = progress.runs_done(state)
    return {
        "study": state.study.name,
        "objective": state.study.objective,
        "finished": progress.is_finished(state),
        "done": done,
        "expected": expected,
        "seconds_since_entry": max(0, now - state.updated),  # the writer's clock may be ahead of ours
        "seconds_left": progress.seconds_left(state),
        "gpu_hours": state.gpu_hours,
        "budget_gpu_hours": state.study.gpu_hours,
        "stages": [_stage(count) for count in shown_stages(state)],
        "running": list(map(_run, running(state))),
        "leaders": list(map(_run, leaders(state))),
    }


def shown_stages(state: State) -> list[progress.StageCount]:
    counts = [] if progress.latest_single_run(state) else progress.stage_counts(state)
    return [count for count in counts if count.expected]


def running(state: State) -> list[Run]:
    single = progress.latest_single_run(state)
    return [run for run in ([single] if single else state.active()) if run.status == "running"]


def leaders(state: State) -> list[Run]:
    """The best trials so far of each search, or the latest single run once it has ended."""
    if single := progress.latest_single_run(state):
        return [single] if single.settled else []
    searches = (count.runs for count in progress.stage_counts(state) if count.stage.phase == "search")
    best = (run for trials in searches for run in sorted(trials, key=lambda run: -run.merit)[:LEADERS_SHOWN])
    return [run for run in best if math.isfinite(run.score)]


def _stage(count: progress.StageCount) -> dict[str, Any]:
    place = {"base": count.stage.base, "variant": count.stage.row, "phase": count.stage.phase}
    statuses = Counter(run.status for run in count.runs)
    return place | {"done": count.settled, "expected": count.expected, "statuses": statuses}


def _run(run: Run) -> dict[str, Any]:
    standing = {"run": run.id, "title": run.title, "status": run.status, "epoch": run.epoch, "epochs": run.epochs}
    return standing | {"score": run.score, "searched": run.proposal.searched}


class ProgressReport(NamedTuple):
    done: float  # a share of the present segment
    detail: str
    segment: str
    done_before: float  # the share that was done when this job began the segment


class ProgressTracker:
    """`read` is called many times a second, so it looks only at the runs under way. `count` looks at all runs."""

    def __init__(self, state: State) -> None:
        self._state, self._segment = state, progress.present_segment(state)
        self._at_start = self._at_count = self._shares_done()
        self.count()

    def count(self) -> None:
        segment, self._at_count = progress.present_segment(self._state), self._shares_done()
        if segment.name != self._segment.name:
            self._at_start = self._at_count
        self._segment = segment
        # The share at the start is worked out again too, because runs' weights change as their pace becomes known.
        self._done, self._done_before = segment.share(self._at_count), segment.share(self._at_start)

    def read(self, epochs: Mapping[Run, int]) -> ProgressReport:
        """`epochs` has each run under way, and the last epoch that it reported."""
        segment = self._segment
        shares = {run.id: progress.share_done(run, epoch) for run, epoch in epochs.items()}
        since = {run: max(0, share - self._at_count.get(run, 0)) for run, share in shares.items()}
        detail = f"{segment.settled} of {counted(segment.expected, 'run')}"
        if scored := [run for run in epochs if not run.settled and run.best]:
            best = max(scored, key=lambda run: run.merit)
            detail += f", validation {words.score(best.score, best.objective)}"
        return ProgressReport(min(1, self._done + segment.share(since)), detail, segment.name, self._done_before)

    def _shares_done(self) -> dict[str, float]:
        return {run.id: progress.share_done(run) for run in self._state.active()}
