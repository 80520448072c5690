"""How long a study's runs take, and so how far it has got and how long the rest will take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sketchlab.analysis.progress import Stage, StageCount, latest_single_run, runs_done, share_done, stage_counts
from sketchlab.errors import counted
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Segment:
    """The part of a study whose progress is shown. It has a name unless it is all that is left."""

    name: str
    settled: int
    expected: int
    shares: dict[str, float]  # by run: how much of the leg's time it stands for

    def share(self, done: dict[str, float]) -> float:
        """How much of the leg is done, given how much of each run is."""
        return min(1, sum(self.shares.get(run, 0) * part for run, part in done.items()))


def present_segment(state: State) -> Segment:
    """Small trials say nothing of a full run's pace, so a search with a scale is followed apart from the rest."""
    every = stage_counts(state)
    barren = {(count.stage.base, count.stage.row) for count in every if count.has_no_usable_trial}
    searching = any(
        count.stage.small and count.settled < count.expected
        for count in every
        if count.stage.phase == "search" or (count.stage.base, count.stage.row) not in barren  # or none will follow
    )
    followed = [count for count in every if count.stage.small == searching]
    if len(paces := _paces(followed)) < len(followed):
        paces = {count.stage: 1 for count in followed}
    whole = sum(paces[count.stage] * count.expected for count in followed)
    return Segment(
        name="the search" if searching else "",
        settled=sum(count.settled for count in followed),
        expected=sum(count.expected for count in followed),
        shares={run.id: paces[count.stage] / whole for count in followed for run in count.runs},
    )


def seconds_left(state: State) -> float | None:
    """For the runs that are sure to come, at the pace so far and with none pruned. None while a pace is unknown."""
    if single := latest_single_run(state):
        pace = _seconds_per_run([single])
        return None if pace is None else pace * (1 - share_done(single))
    stages = stage_counts(state)
    if len(paces := _paces(stages)) < len(stages):
        return None
    work = sum(paces[stage] * (count - sum(map(share_done, runs))) for stage, runs, count in stages)
    done, expected = runs_done(state)
    return work / max(1, min(state.declared.allocation.concurrency, expected - done))


def _paces(stages: list[StageCount]) -> dict[Stage, float]:
    """The seconds that a run of each stage takes, where that can be told. Rows can differ several times over.

    A stage that has not begun borrows from the nearest runs of its size: its row's, its base's, or the study's.
    """
    kin: dict[tuple[object, ...], list[Run]] = {}
    for stage, runs, _ in stages:
        for group in _groups(stage):
            kin.setdefault(group, []).extend(runs)
    timed = {group: pace for group, runs in kin.items() if (pace := _seconds_per_run(runs))}
    nearest = {stage: [timed[group] for group in _groups(stage) if group in timed] for stage, _, _ in stages}
    return {stage: found[0] for stage, found in nearest.items() if found}


def _groups(stage: Stage) -> list[tuple[object, ...]]:
    path = stage.small, stage.base, stage.row, stage.phase
    return [path[:length] for length in range(len(path), 0, -1)]


def _seconds_per_run(runs: list[Run]) -> float | None:
    trained = sum(run.epoch / run.epochs for run in runs)
    return sum(run.seconds for run in runs) / trained if trained else None


class ProgressReport(NamedTuple):
    done: float  # a share of the present leg
    detail: str
    segment: str
    done_before: float  # when this job began the leg


class ProgressTracker:
    """It is read many times a second, so the runs that are not under way are counted only when told."""

    def __init__(self, state: State) -> None:
        self._state, self._segment = state, present_segment(state)
        self._at_start = self._at_count = self._shares_done()
        self.count()

    def count(self) -> None:
        segment, self._at_count = present_segment(self._state), self._shares_done()
        if segment.name != self._segment.name:
            self._at_start = self._at_count
        # Weighed anew, as each row's pace becomes known.
        self._segment, self._done, self._done_before = (
            segment,
            segment.share(self._at_count),
            segment.share(self._at_start),
        )

    def read(self, epochs: Mapping[Run, int]) -> ProgressReport:
        """`epochs` has each run under way, and the last epoch that it told of."""
        segment, objective = self._segment, self._state.study.objective
        since = {
            run.id: max(0, share_done(run, epoch) - self._at_count.get(run.id, 0)) for run, epoch in epochs.items()
        }
        detail = f"{segment.settled} of {counted(segment.expected, 'run')}"
        if scored := [run for run in epochs if not run.settled and run.best]:
            best = max(scored, key=lambda run: run.merit)
            detail += f", validation {objective} {best.score:.4f}"
        return ProgressReport(min(1, self._done + segment.share(since)), detail, segment.name, self._done_before)

    def _shares_done(self) -> dict[str, float]:
        return {run.id: share_done(run) for run in self._state.active()}
