"""Decides when to give up on a run that keeps crashing, and on a study whose runs keep failing."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from sketchlab.errors import MEMORY_ADVICE, OUT_OF_MEMORY
from sketchlab.record.state import Run, State

MOST_CRASHES = 3
NOTICE_SECONDS = 120  # Ray may take a minute to declare a node dead, before or after its workers' errors arrive
FIRST_FAILURES, LATER_FAILURES = 3, 10  # failures in a row that stop a job, before and after any run has trained


def with_advice(cause: str) -> str:
    """Appends any advice, since people are shown only the last line of the cause."""
    return f"{cause.rstrip()}\n{MEMORY_ADVICE}" if OUT_OF_MEMORY.search(cause) else cause


@dataclass(frozen=True)
class _Crash:
    epoch: int  # that the run had reached
    time: float
    nodes: Collection[str]  # that it ran on; none if it crashed before it could say


class CrashCounter:
    """Counts each run's crashes since it last got further. One does not count if its node was lost at that time."""

    def __init__(self, dead_nodes: Callable[[], set[str]], clock: Callable[[], float] = time.monotonic) -> None:
        self._dead_nodes, self._clock = dead_nodes, clock
        self._lost_at = dict.fromkeys(dead_nodes(), -math.inf)
        self._crashes: dict[str, list[_Crash]] = {}

    def note_lost_nodes(self) -> None:
        """Call it every few seconds, since Ray does not say when a node was lost."""
        self._lost_at = dict.fromkeys(self._dead_nodes(), self._clock()) | self._lost_at

    def add(self, run: Run, nodes: Collection[str]) -> None:
        self.note_lost_nodes()
        earlier = [crash for crash in self._crashes.get(run.id, []) if crash.epoch >= run.epoch]
        self._crashes[run.id] = [*earlier, _Crash(run.epoch, self._clock(), nodes)]

    def exceeded(self, run: Run) -> bool:
        return sum(not self._lost_its_node(crash) for crash in self._crashes[run.id]) >= MOST_CRASHES

    def forget(self, run: Run) -> None:
        self._crashes.pop(run.id, None)

    def _lost_its_node(self, crash: _Crash) -> bool:
        losses = (self._lost_at.get(node, math.inf) for node in crash.nodes or self._lost_at)
        return any(abs(lost_at - crash.time) <= NOTICE_SECONDS for lost_at in losses)


class FailureStreak:
    """Counts failures between which no run made progress. After enough of them, the rest would fail too."""

    def __init__(self, state: State) -> None:
        self._failed_before = {run.id for run in state.active() if run.status == "failed"}  # a retry does not count
        self._limit = LATER_FAILURES if any(run.losses for run in state.active()) else FIRST_FAILURES
        self.length = 0

    @property
    def should_abort(self) -> bool:
        return self.length >= self._limit

    def saw_progress(self) -> None:
        self.length, self._limit = 0, LATER_FAILURES

    def saw_failure(self, run: Run) -> None:
        self.length += run.id not in self._failed_before
