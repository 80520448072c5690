"""Where a study stands, after its events so far."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sketchlab.metrics import GAIN, Metric, metric_named
from sketchlab.record import events
from sketchlab.record.selection import Selection


@dataclass(frozen=True)
class Scored:
    epoch: int
    evaluation: events.Evaluation
    entry: int  # its number in the record, which also names its sample strip
    time: float
    score_keys: Mapping[str, str] = field(default_factory=dict)  # by metric

    @property
    def scores(self) -> events.Scores:
        return self.evaluation.scores


@dataclass(eq=False)
class Run:
    proposal: events.Proposed
    losses: dict[int, events.Scores] = field(default_factory=dict)  # by epoch
    validations: dict[int, Scored] = field(default_factory=dict)  # by epoch
    arrivals: dict[int, int] = field(default_factory=dict)  # by epoch: the entry that first gave its validation
    test: Scored | None = None  # on the study's present test pairs and metrics
    tests: list[Scored] = field(default_factory=list)  # all that it has had
    ended: events.Ended | None = None
    was_finished: bool = False  # it may since have been launched to be scored again, and may have failed at that
    retired: bool = False
    promoted: bool = False  # pruned once, and then given its full training after all
    device: str | None = None
    seconds: float = 0
    first_outcome: tuple[int, tuple[int, int]] | None = None  # its entry, and the ablation's range of seeds then
    last_entry: int = 0  # the latest event that changed it
    _best: tuple[int | None, Scored | None] = field(default=(None, None), repr=False)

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
        """How many it is to train for."""
        return int(self.proposal.settings["train.epochs"])

    @property
    def status(self) -> str:
        return self.ended.status if self.ended else "running"

    @property
    def is_trained(self) -> bool:
        return self.was_finished or self.status == "finished"

    @property
    def is_averaged(self) -> bool:
        return bool(self.proposal.settings.get("train.ema"))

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
        base = [proposal.base] if proposal.base != events.BASE and proposal.phase != "train" else []
        row = [proposal.variant] if proposal.variant != events.BASE or proposal.phase == "ablation" else []
        return " / ".join([*base, *row, what])

    def lacks_work(self, test: bool) -> bool:
        """Whether it is unfinished, has failed, or lacks its test score. `test` says if it should have one."""
        return not self.settled or self.status == "failed" or (test and self.status == "finished" and self.test is None)

    @property
    def outcome(self) -> str:
        """A line for people on how it ended."""
        line, objective = f"{self.title}: {self.status}", self.objective.name
        if self.status == "pruned":
            line += f" at epoch {self.epoch}"
        if self.best and self.status in ("finished", "pruned"):
            line += f", validation {objective} {self.best.scores[objective]:.4f} (epoch {self.best.epoch})"
        if self.test and self.status == "finished":
            line += f", test {objective} {self.test.scores[objective]:.4f}"
        if self.ended and self.ended.message:
            line += f" ({self.ended.message.strip().splitlines()[-1]})"
        return line

    @property
    def objective(self) -> Metric:
        return metric_named(self.proposal.objective, self.proposal.lower_is_better)

    @property
    def best(self) -> Scored | None:
        """The validation whose weights are kept."""
        if self._best[0] != self.last_entry:  # cached, since a search asks for every trial's at every proposal
            self._best = self.last_entry, next(reversed(self.kept_in_turn()), None)
        return self._best[1]

    def kept_in_turn(self) -> list[Scored]:
        """The validations whose weights were kept, each until the next."""
        selection, ema = Selection(), self.proposal.settings.get("train.ema")
        ordered = (each for _, each in sorted(self.validations.items()))
        return [each for each in ordered if selection.keeps(each.evaluation, self.objective, ema)]

    @property
    def score(self) -> float:
        """Its kept validation score, or NaN if it has none that may count."""
        counts = self.is_trained or self.status not in ("diverged", "failed")
        return self.best.scores[self.objective.name] if self.best and counts else math.nan

    @property
    def merit(self) -> float:
        return self.objective.merit(self.score)

    def merit_of(self, scored: Scored) -> float:
        return self.objective.merit(scored.scores[self.objective.name])

    def test_under(self, declared: events.Declared, score_keys: Mapping[str, str]) -> Scored | None:
        """Its latest test on the declared pairs that has these scores. Any further scores are left out."""
        for test in reversed(self.tests):
            if declared.is_tested_by(test.evaluation) and score_keys.items() <= test.score_keys.items():
                return replace(test, evaluation=test.evaluation.only([*score_keys, GAIN.name]))
        return None


@dataclass
class State:
    declarations: list[events.Declared] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)  # by id, in the order of their proposal, retired ones too
    winners: dict[tuple[str, str], events.Chosen] = field(default_factory=dict)  # by base and variant
    same_as: dict[str, dict[str, str]] = field(default_factory=dict)  # by base and row: the row that it trains like
    gpu_hours: float = 0
    updated: float = 0
    _under_way: set[str] = field(default_factory=set)
    _groups: dict[tuple[str, str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))

    @property
    def declared(self) -> events.Declared:
        return self.declarations[-1]

    @property
    def study(self) -> events.StudySpec:
        return self.declared.study

    @property
    def objective(self) -> Metric:
        return self.metric(self.study.objective)

    def metric(self, name: str) -> Metric:
        """How a score is read and shown. For a metric of the user's, their code is not needed."""
        return metric_named(name, name in self.study.lower_is_better)

    def active(self) -> list[Run]:
        return [run for run in self.runs.values() if not run.retired]

    def runs_of(self, base: str, variant: str, phase: events.Phase) -> list[Run]:
        """In order of number, then seed."""
        return list(self._groups[base, variant, phase])

    def apply(self, entry: int, event: events.Event) -> None:
        self.updated = event.time
        match event:
            case events.Declared():
                self._declare(entry, event)
            case events.Proposed():
                self._propose(entry, event)
            case events.Reported():
                self._report(entry, event)
            case events.Ended():
                run = self._charge(entry, event)
                run.was_finished, run.ended = run.is_trained, event
                self._under_way.remove(event.run)
                if run.proposal.phase == "ablation" and event.status in ("finished", "diverged"):
                    base = self.study.bases[run.proposal.base]
                    run.first_outcome = run.first_outcome or (entry, (base.min_seeds, base.max_seeds))
            case events.Chosen():
                self.winners[event.base, event.variant] = event
            case events.Matched():
                self.same_as[event.base] = {row: event.like.get(row, events.BASE) for row in event.variants}
            case events.Retired():
                for run in (self.runs[name] for name in event.runs):
                    run.retired, run.last_entry = True, entry
                    self._group(run).remove(run)
                for winner in event.winners:
                    del self.winners[winner]

    def _declare(self, entry: int, event: events.Declared) -> None:
        self.declarations.append(event)
        self.same_as.clear()
        self._under_way.clear()
        for proposal in event.amended:
            self._activate(entry, self.runs[proposal.run], proposal)
        winners = [(self.runs[chosen.run].proposal, chosen) for chosen in self.winners.values()]
        self.winners = {
            (of.base, of.variant): chosen.model_copy(update={"base": of.base, "variant": of.variant})
            for of, chosen in winners
        }
        # Runs of `sketchlab train` stand alone, so one command's test pairs say nothing about another's run.
        for run in (run for run in self.active() if run.proposal.phase != "train"):
            if (test := run.test_under(event, run.proposal.score_keys)) != run.test:
                run.test, run.last_entry = test, entry

    def _propose(self, entry: int, event: events.Proposed) -> None:
        run = self.runs.setdefault(event.run, Run(event, retired=True))
        promoted = run.status == "pruned" and not run.retired
        self._activate(entry, run, event)
        run.promoted |= promoted
        if event.restart:
            run.losses, run.validations, run.tests, run.seconds, run.was_finished = {}, {}, [], 0, False
        if event.restart or promoted or run.status in ("failed", "stopped"):
            run.ended = None
        run.test = run.test_under(self.declared, event.score_keys)
        if not run.settled:
            self._under_way.add(run.id)

    def _activate(self, entry: int, run: Run, proposal: events.Proposed) -> None:
        """Makes it an active run of the proposal's row."""
        if not run.retired:
            self._group(run).remove(run)
        run.proposal, run.retired, run.last_entry = proposal, False, entry
        insort(self._group(run), run, key=lambda run: (run.proposal.number, run.seed))

    def _report(self, entry: int, event: events.Reported) -> None:
        run = self._charge(entry, event)
        run.device = event.device
        run.losses |= event.losses
        if event.evaluation:
            scored = Scored(event.epoch, event.evaluation, entry, event.time, run.proposal.score_keys)
            if event.evaluation.split == "val":
                run.validations[event.epoch] = scored
                run.arrivals.setdefault(event.epoch, entry)
            else:
                run.tests.append(scored)
                run.test = scored

    def _group(self, run: Run) -> list[Run]:
        return self._groups[run.proposal.base, run.proposal.variant, run.proposal.phase]

    def _charge(self, entry: int, event: events.Reported | events.Ended) -> Run:
        run = self.runs[event.run]
        run.seconds += event.seconds
        run.last_entry = entry
        self._under_way.add(run.id)  # a run that a killed job left unfinished reports without a new proposal
        self.gpu_hours += event.seconds * self.declared.allocation.billed_workers(len(self._under_way)) / 3600
        return run
