"""How long a study's runs take, and so how far it has got and how long the rest will take."""

from dataclasses import dataclass

from sketchlab.analysis.completion import latest_single_run, runs_done
from sketchlab.analysis.workload import Stage, Standing, share_done, standing
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Leg:
    """The part of a study whose progress is shown. It has a name unless it is all that is left."""

    name: str
    settled: int
    expected: int
    shares: dict[str, float]  # by run: how much of the leg's time it stands for
    done: float  # the share of the settled runs


def present_leg(state: State) -> Leg:
    """Small trials say nothing of a full run's pace, so a search with a scale is followed apart from the rest."""
    every = standing(state)
    searching = any(stage.small and sum(run.settled for run in runs) < count for stage, runs, count in every)
    stages = [(stage, runs, count) for stage, runs, count in every if stage.small == searching]
    paces = _paces(stages)
    if len(paces) < len(stages):
        paces = {stage: 1 for stage, _, _ in stages}
    whole = sum(paces[stage] * count for stage, _, count in stages)
    shares = {run.id: paces[stage] / whole for stage, runs, _ in stages for run in runs}
    settled = [run.id for _, runs, _ in stages for run in runs if run.settled]
    return Leg(
        name="the search" if searching else "",
        settled=len(settled),
        expected=sum(count for _, _, count in stages),
        shares=shares,
        done=sum(shares[run] for run in settled),
    )


def seconds_left(state: State) -> float | None:
    """For the runs that are sure to come, at the pace so far and with none pruned. None while a pace is unknown."""
    if single := latest_single_run(state):
        pace = _seconds_per_run([single])
        return None if pace is None else pace * (1 - share_done(single))
    stages = standing(state)
    if len(paces := _paces(stages)) < len(stages):
        return None
    work = sum(paces[stage] * (count - sum(map(share_done, runs))) for stage, runs, count in stages)
    done, expected = runs_done(state)
    return work / max(1, min(state.declared.allocation.concurrency, expected - done))


def _paces(stages: Standing) -> dict[Stage, float]:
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
    trained = sum(run.epoch / int(run.proposal.settings["train.epochs"]) for run in runs)
    return sum(run.seconds for run in runs) / trained if trained else None
