"""How much of a study is done, how much is sure to come, and how long that will take."""

from dataclasses import dataclass
from typing import NamedTuple

from sketchlab.analysis.ablation import seeds_wanted
from sketchlab.analysis.search import full_size_winner
from sketchlab.record.events import BaseSpec, Phase
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Stage:
    """One phase of one row."""

    base: str
    row: str
    phase: Phase
    count: int  # of runs that it is sure to take
    most: int  # of runs that it takes if a comparison stays undecided to the last seed
    small: bool = False  # whether it trains at `search.scale`


class StageCount(NamedTuple):
    stage: Stage
    runs: list[Run]  # so far
    expected: int  # how many it is now expected to take

    @property
    def settled(self) -> int:
        return sum(run.settled for run in self.runs)

    @property
    def has_no_usable_trial(self) -> bool:
        """Whether it is a search whose trials so far have all ended, and none of them usably."""
        unusable = all(run.settled and run.status != "finished" for run in self.runs)
        return self.stage.phase == "search" and bool(self.runs) and unusable


def stages(name: str, base: BaseSpec) -> list[Stage]:
    found = []
    for row in base.rows:
        if search := base.searches.get(row):
            top = min(search.confirm_top, search.trials)
            repeats = top * search.confirm_seeds * (top > 1)
            small = bool(base.search_scale)
            found += [
                Stage(name, row, "search", search.trials, search.trials, small),
                Stage(name, row, "confirm", repeats, repeats, small),
            ]
        most = base.max_seeds if any(row in each.weights for each in base.comparisons) else base.min_seeds
        found.append(Stage(name, row, "ablation", base.min_seeds, most))
    return [stage for stage in found if stage.count]


def stage_counts(state: State) -> list[StageCount]:
    found = []
    for name, base in state.study.bases.items():
        wanted = seeds_wanted(state, name) if base.max_seeds else {}
        for stage in stages(name, base):
            runs = state.runs_of(name, stage.row, stage.phase)
            if stage.phase == "ablation":
                expected = wanted.get(stage.row, 0)
            else:
                expected = 0 if (name, stage.row) in state.winners else stage.count
            found.append(StageCount(stage, runs, max(expected, len(runs))))
    return found


def share_done(run: Run, epoch: int = 0) -> float:
    """`epoch` may be ahead of the record, in which only some epochs are reported."""
    return 1 if run.settled else max(epoch, run.epoch) / run.epochs


def latest_single_run(state: State) -> Run | None:
    """In the folder of `sketchlab train`, the run last asked for. None in a study."""
    singles = (run for run in state.active() if run.proposal.phase == "train")
    return max(singles, key=lambda run: run.proposal.time, default=None)


def searches_without_usable_trial(state: State) -> list[tuple[str, str]]:
    """The base and row of each."""
    return [(count.stage.base, count.stage.row) for count in stage_counts(state) if count.has_no_usable_trial]


def runs_done(state: State) -> tuple[int, int]:
    """How many runs have an outcome, and how many the study is now expected to take."""
    if single := latest_single_run(state):
        return int(single.settled), 1
    found = stage_counts(state)
    return sum(count.settled for count in found), sum(count.expected for count in found)


def is_finished(state: State) -> bool:
    done, expected = runs_done(state)
    if latest_single_run(state):
        return done == expected
    searches = [(stage.base, stage.row) for stage, _, _ in stage_counts(state) if stage.phase == "search"]
    winners = filter(None, (full_size_winner(state, base) for base in state.study.bases))
    seeds = (
        run
        for base in state.study.bases
        for row, count in seeds_wanted(state, base).items()
        for run in state.runs_of(base, row, "ablation")[:count]
    )
    lacking = any(run.lacks_work(test=True) for run in (*winners, *seeds))
    return done == expected and all(search in state.winners for search in searches) and not lacking


@dataclass(frozen=True)
class Segment:
    """The part of a study whose progress is shown: a search at a smaller scale, or else (unnamed) all the rest."""

    name: str
    settled: int
    expected: int
    shares: dict[str, float]  # by run: how much of the segment's time it stands for

    def share(self, done: dict[str, float]) -> float:
        """How much of the segment is done, given how much of each run is."""
        return min(1, sum(self.shares.get(run, 0) * part for run, part in done.items()))


def present_segment(state: State) -> Segment:
    """Small trials say nothing of a full run's pace, so a search with a scale is followed apart from the rest."""
    every = stage_counts(state)
    unusable = {(count.stage.base, count.stage.row) for count in every if count.has_no_usable_trial}
    searching = any(
        count.stage.small and count.settled < count.expected
        for count in every
        # A search without a usable trial has no confirmations to come.
        if count.stage.phase == "search" or (count.stage.base, count.stage.row) not in unusable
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
    grouped: dict[tuple[object, ...], list[Run]] = {}
    for stage, runs, _ in stages:
        for group in _groups(stage):
            grouped.setdefault(group, []).extend(runs)
    timed = {group: pace for group, runs in grouped.items() if (pace := _seconds_per_run(runs))}
    nearest = {stage: [timed[group] for group in _groups(stage) if group in timed] for stage, _, _ in stages}
    return {stage: found[0] for stage, found in nearest.items() if found}


def _groups(stage: Stage) -> list[tuple[object, ...]]:
    path = stage.small, stage.base, stage.row, stage.phase
    return [path[:length] for length in range(len(path), 0, -1)]


def _seconds_per_run(runs: list[Run]) -> float | None:
    trained = sum(run.epoch / run.epochs for run in runs)
    return sum(run.seconds for run in runs) / trained if trained else None
