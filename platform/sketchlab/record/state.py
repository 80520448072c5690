"""Where a study stands, after its events so far."""

import math
from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field

from sketchlab.config.study import BASE, Study
from sketchlab.metrics import LOWER_IS_BETTER
from sketchlab.record.events import (
    Chosen,
    Declared,
    Ended,
    Evaluation,
    Event,
    Matched,
    Phase,
    Proposed,
    Reported,
    Retired,
    Scores,
)


def merit(score: float, objective: str) -> float:
    """A score turned so that more is better, and NaN is worst."""
    if not math.isfinite(score):
        return -math.inf
    return -score if objective in LOWER_IS_BETTER else score


@dataclass(frozen=True)
class Scored:
    epoch: int
    evaluation: Evaluation
    entry: int  # its number in the record, which also names its sample strip
    time: float

    @property
    def scores(self) -> Scores:
        return self.evaluation.scores


@dataclass(eq=False)
class Run:
    proposal: Proposed
    losses: dict[int, Scores] = field(default_factory=dict)  # by epoch
    validations: dict[int, Scored] = field(default_factory=dict)  # by epoch
    arrivals: dict[int, int] = field(default_factory=dict)  # by epoch: the entry that first gave its validation
    test: Scored | None = None  # on the study's present test set
    tests: list[Scored] = field(default_factory=list)  # on every test set that the study has had
    ended: Ended | None = None
    retired: bool = False
    promoted: bool = False  # pruned once, and then given its full training after all
    device: str | None = None
    seconds: float = 0
    last_entry: int = 0  # the latest event that changed it
    _best: tuple[object, Scored | None] = field(default=(None, None), repr=False)

    @property
    def id(self) -> str:
        return self.proposal.run

    @property
    def seed(self) -> int:
        return int(self.proposal.settings["train.seed"])

    @property
    def epoch(self) -> int:
        return max(self.losses, default=0)

    @property
    def epochs(self) -> int:
        """That it is to train for."""
        return int(self.proposal.settings["train.epochs"])

    @property
    def status(self) -> str:
        return self.ended.status if self.ended else "running"

    @property
    def settled(self) -> bool:
        """Whether it has an outcome, good or bad."""
        return self.status not in ("running", "stopped")

    @property
    def title(self) -> str:
        proposal = self.proposal
        what = {
            "search": f"trial {proposal.number}",
            "confirm": f"trial {proposal.number} on seed {self.seed}",
            "ablation": f"seed {self.seed}",
            "train": f"run {proposal.number}",
        }[proposal.phase]
        base = [proposal.base] if proposal.base != BASE and proposal.phase != "train" else []
        row = [proposal.variant] if proposal.variant != BASE or proposal.phase == "ablation" else []
        return " / ".join([*base, *row, what])

    def lacks_work(self, test: bool) -> bool:
        """Whether launching it could add something. `test` says if it should have a test score."""
        return not self.settled or self.status == "failed" or (test and self.status == "finished" and self.test is None)

    def outcome(self, objective: str) -> str:
        """A line for people on how it ended."""
        line = f"{self.title}: {self.status}"
        if self.status == "pruned":
            line += f" at epoch {self.epoch}"
        if (best := self.best(objective)) and self.status in ("finished", "pruned"):
            line += f", validation {objective} {best.scores[objective]:.4f} (epoch {best.epoch})"
        if self.test and self.status == "finished":
            line += f", test {objective} {self.test.scores[objective]:.4f}"
        if self.ended and self.ended.message:
            line += f" ({self.ended.message.strip().splitlines()[-1]})"
        return line

    def best(self, objective: str) -> Scored | None:
        """The validation whose weights are kept: the first with the best objective."""
        if (objective, self.last_entry) != self._best[0]:  # a search asks for every trial's, at every proposal
            merits = {
                epoch: merit(scored.scores.get(objective, math.nan), objective)
                for epoch, scored in self.validations.items()
            }
            epoch = max(sorted(merits), key=merits.__getitem__, default=None)
            found = None if epoch is None or merits[epoch] == -math.inf else self.validations[epoch]
            self._best = (objective, self.last_entry), found
        return self._best[1]

    def score(self, objective: str) -> float:
        """Its best validation score, or NaN if it has none that may count."""
        best = self.best(objective)
        return best.scores[objective] if best and self.status not in ("diverged", "failed") else math.nan

    def merit(self, objective: str) -> float:
        return merit(self.score(objective), objective)


@dataclass
class State:
    declarations: list[Declared] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)  # by id, in the order of their proposal, retired ones too
    winners: dict[tuple[str, str], Chosen] = field(default_factory=dict)  # by base and variant
    same_as_base: dict[str, list[str]] = field(default_factory=dict)
    gpu_hours: float = 0
    updated: float = 0
    _under_way: set[str] = field(default_factory=set)
    _groups: dict[tuple[str, str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))

    @property
    def declared(self) -> Declared:
        return self.declarations[-1]

    @property
    def study(self) -> Study:
        return self.declared.study

    def active(self) -> list[Run]:
        return [run for run in self.runs.values() if not run.retired]

    def runs_of(self, base: str, variant: str, phase: Phase) -> list[Run]:
        """In order of number, then seed."""
        return list(self._groups[base, variant, phase])

    def apply(self, entry: int, event: Event) -> None:
        self.updated = event.time
        match event:
            case Declared():
                self.declarations.append(event)
                self.same_as_base.clear()
                self._under_way.clear()
                for run in self.runs.values():
                    test = next((each for each in reversed(run.tests) if event.is_tested_by(each.evaluation)), None)
                    if test is not run.test:
                        run.test, run.last_entry = test, entry
            case Proposed():
                if (known := self.runs.get(event.run)) and not known.retired:
                    self._group(known).remove(known)
                run = self.runs.setdefault(event.run, Run(event))
                if event.restart:
                    run.ended, run.losses, run.validations, run.tests, run.seconds = None, {}, {}, [], 0
                promoted = run.status == "pruned" and not run.retired
                run.proposal, run.retired, run.last_entry = event, False, entry
                run.promoted |= promoted
                if promoted or run.status in ("failed", "stopped"):
                    run.ended = None
                if not run.settled:
                    self._under_way.add(run.id)
                insort(self._group(run), run, key=lambda run: (run.proposal.number, run.seed))
            case Reported():
                run = self._charge(entry, event)
                run.device = event.device
                run.losses |= event.losses
                if event.evaluation:
                    scored = Scored(event.epoch, event.evaluation, entry, event.time)
                    if event.evaluation.split == "val":
                        run.validations[event.epoch] = scored
                        run.arrivals.setdefault(event.epoch, entry)
                    else:
                        run.test = scored
                        run.tests.append(scored)
            case Ended():
                self._charge(entry, event).ended = event
                self._under_way.remove(event.run)
            case Chosen():
                self.winners[event.base, event.variant] = event
            case Matched():
                self.same_as_base[event.base] = event.variants
            case Retired():
                for run in (self.runs[name] for name in event.runs):
                    run.retired, run.last_entry = True, entry
                    self._group(run).remove(run)
                for winner in event.winners:
                    del self.winners[winner]

    def _group(self, run: Run) -> list[Run]:
        return self._groups[run.proposal.base, run.proposal.variant, run.proposal.phase]

    def _charge(self, entry: int, event: Reported | Ended) -> Run:
        run = self.runs[event.run]
        run.seconds += event.seconds
        run.last_entry = entry
        self._under_way.add(run.id)  # a run that a killed job left is not proposed again
        self.gpu_hours += event.seconds * self.declared.allocation.billed_workers(len(self._under_way)) / 3600
        return run
