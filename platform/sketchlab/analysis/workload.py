"""How much of a study is done, and how much is sure to come."""

from dataclasses import dataclass
from typing import NamedTuple

from sketchlab.analysis.ablation import seeds_wanted
from sketchlab.record.events import Phase
from sketchlab.record.state import Run, State
from sketchlab.study.spec import Base


@dataclass(frozen=True)
class Stage:
    """One phase of one row."""

    base: str
    row: str
    phase: Phase
    count: int  # of runs that it is sure to take
    most: int  # if its verdict stays open to the last seed
    small: bool = False  # whether it trains at `search.scale`


class Tally(NamedTuple):
    stage: Stage
    runs: list[Run]  # so far
    expected: int  # how many it is now expected to take

    @property
    def settled(self) -> int:
        return sum(run.settled for run in self.runs)

    @property
    def is_barren(self) -> bool:
        """Whether it is a search whose trials so far have all ended, and none of them usably."""
        unusable = all(run.settled and run.status != "finished" for run in self.runs)
        return self.stage.phase == "search" and bool(self.runs) and unusable


def stages(name: str, base: Base) -> list[Stage]:
    found = []
    for row in base.rows:
        if search := base.search_of(row):
            top = min(search.confirm.top, search.trials)
            repeats = top * search.confirm.seeds * (top > 1)
            small = bool(base.search_scale)
            found += [
                Stage(name, row, "search", search.trials, search.trials, small),
                Stage(name, row, "confirm", repeats, repeats, small),
            ]
        most = base.seeds.max if len(base.rows) > 1 else base.seeds.min
        found.append(Stage(name, row, "ablation", base.seeds.min, most))
    return [stage for stage in found if stage.count]


def tallies(state: State) -> list[Tally]:
    found = []
    for name, base in state.study.bases.items():
        wanted = seeds_wanted(state, name) if base.seeds.max else {}
        for stage in stages(name, base):
            runs = state.runs_of(name, stage.row, stage.phase)
            if stage.phase == "ablation":
                expected = wanted.get(stage.row, 0)
            else:
                expected = 0 if (name, stage.row) in state.winners else stage.count
            found.append(Tally(stage, runs, max(expected, len(runs))))
    return found


def share_done(run: Run, epoch: int = 0) -> float:
    """`epoch` may be ahead of the record, which hears only of some epochs."""
    return 1 if run.settled else max(epoch, run.epoch) / run.epochs
