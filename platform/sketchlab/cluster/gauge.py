"""What the progress line says of a study."""

from collections.abc import Mapping
from typing import NamedTuple

from sketchlab.analysis.pace import present_leg
from sketchlab.analysis.workload import share_done
from sketchlab.errors import counted
from sketchlab.record.state import Run, State


class Reading(NamedTuple):
    done: float  # a share of the present leg
    detail: str
    leg: str
    done_before: float  # when this job began the leg


class Gauge:
    """It is read many times a second, so the runs that are not under way are counted only when told."""

    def __init__(self, state: State) -> None:
        self._state, self._leg = state, present_leg(state)
        self._at_start = self._at_count = self._shares_done()
        self.count()

    def count(self) -> None:
        leg, self._at_count = present_leg(self._state), self._shares_done()
        if leg.name != self._leg.name:
            self._at_start = self._at_count
        # Weighed anew, as each row's pace becomes known.
        self._leg, self._done, self._done_before = leg, leg.share(self._at_count), leg.share(self._at_start)

    def read(self, epochs: Mapping[Run, int]) -> Reading:
        """`epochs` has each run under way, and the last epoch that it told of."""
        leg, objective = self._leg, self._state.study.objective
        since = {
            run.id: max(0, share_done(run, epoch) - self._at_count.get(run.id, 0)) for run, epoch in epochs.items()
        }
        detail = f"{leg.settled} of {counted(leg.expected, 'run')}"
        if scored := [run for run in epochs if not run.settled and run.best(objective)]:
            best = max(scored, key=lambda run: run.merit(objective))
            detail += f", validation {objective} {best.score(objective):.4f}"
        return Reading(min(1, self._done + leg.share(since)), detail, leg.name, self._done_before)

    def _shares_done(self) -> dict[str, float]:
        return {run.id: share_done(run) for run in self._state.active()}
