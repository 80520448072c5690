"""How long a study's runs take, and so how far it has got and how long the rest will take."""

from dataclasses import dataclass

from sketchlab.analysis.completion import latest_single_run, runs_done
from sketchlab.analysis.workload import Stage, Tally, share_done, tallies
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Leg:
    """The part of a study whose progress is shown. It has a name unless it is all that is left."""

    name: str
    settled: int
    expected: int
    shares: dict[str, float]  # by run: how much of the leg's time it stands for

    def share(self, done: dict[str, float]) -> float:
        """How much of the leg is done, given how much of each run is."""
        return min(1, sum(self.shares.get(run, 0) * part for run, part in done.items()))


def present_leg(state: State) -> Leg:
    """Small trials say nothing of a full run's pace, so a search with a scale is followed apart from the rest."""
    every = tallies(state)
    barren = {(tally.stage.base, tally.stage.row) for tally in every if tally.is_barren}
    searching = any(
        tally.stage.small and tally.settled < tally.expected
        for tally in every
        if tally.stage.phase == "search" or (tally.stage.base, tally.stage.row) not in barren  # or none will follow
    )
    followed = [tally for tally in every if tally.stage.small == searching]
    if len(paces := _paces(followed)) < len(followed):
        paces = {tally.stage: 1 for tally in followed}
    whole = sum(paces[tally.stage] * tally.expected for tally in followed)
    return Leg(
        name="the search" if searching else "",
        settled=sum(tally.settled for tally in followed),
        expected=sum(tally.expected for tally in followed),
        shares={run.id: paces[tally.stage] / whole for tally in followed for run in tally.runs},
    )


def seconds_left(state: State) -> float | None:
    """For the runs that are sure to come, at the pace so far and with none pruned. None while a pace is unknown."""
    if single := latest_single_run(state):
        pace = _seconds_per_run([single])
        return None if pace is None else pace * (1 - share_done(single))
    stages = tallies(state)
    if len(paces := _paces(stages)) < len(stages):
        return None
    work = sum(paces[stage] * (count - sum(map(share_done, runs))) for stage, runs, count in stages)
    done, expected = runs_done(state)
    return work / max(1, min(state.declared.allocation.concurrency, expected - done))


def _paces(stages: list[Tally]) -> dict[Stage, float]:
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
