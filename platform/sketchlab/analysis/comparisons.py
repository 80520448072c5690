"""Reads a base's test scores from the record, and judges its comparisons on them."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sketchlab.analysis.estimates import RowScores, Weights, collapses, estimates, without
from sketchlab.analysis.faces import ByFace, by_face, shares_of_gain
from sketchlab.analysis.looks import MIN_PAIRS, Design, SeedRange
from sketchlab.analysis.verdicts import FINDINGS, Decision, LostRuns, Verdict, judge, more_seeds, seeds_needed
from sketchlab.metrics import GAIN, Metric
from sketchlab.record.events import BASE, BaseSpec, Comparison, Evaluation, Scores
from sketchlab.record.state import Run, State

Interval = tuple[float, float, float]  # a weighted sum, then the ends of its interval


@dataclass(frozen=True, kw_only=True)
class ComparisonResult(Decision):
    """The decision on the objective, together with the same weighted sum of every metric."""

    declared: Comparison
    more_seeds: int | None  # that would decide it, if its difference and its deviation held
    is_futile: bool  # it gets no more seeds, since those up to `seeds.max` would hardly decide it
    differences: dict[str, Interval]  # by metric
    plain: dict[str, Interval]  # the same with the last step's own weights; empty unless weights were averaged
    plain_disagrees: bool  # about the direction on the objective, where either is clear about it
    faces: ByFace | None
    failed: list[Run]  # runs that it still needs and that ended in an error

    @property
    def is_difference(self) -> bool:
        """Whether it is simply one row minus another."""
        return self.declared.weights == {self.declared.row: 1, self.declared.against: -1}

    @property
    def is_against_base(self) -> bool:
        return self.is_difference and self.declared.against == BASE

    @property
    def is_on_these_faces(self) -> bool:
        """Whether it is a finding whose interval over seeds and faces together holds 0."""
        is_measured = self.verdict in FINDINGS and self.lost_runs is LostRuns.NO_EFFECT
        return is_measured and self.faces is not None and self.faces.low <= 0 <= self.faces.high


class Ablation:
    """A base's ablation, as far as it has got."""

    def __init__(self, state: State, base: str) -> None:
        self._state, self._base, self._declared = state, base, state.study.bases[base]
        self._same = state.same_as.get(base, {})
        self.runs = {row: self._ended_seeds(row) for row in self._declared.rows if row not in self._same}
        self.weights = list(map(self._weights, self._declared.comparisons))
        self.design = design_of(self._declared, state.objective, self._history())
        self._objective = self._read(state.study.objective, lambda test: test.scores)

    @cached_property
    def collapsed(self) -> dict[str, list[int]]:
        """By row, the places of its runs that collapsed."""
        return collapses(self._objective, self.design)

    def scores(self, metric: str) -> RowScores:
        """NaN for a run that was lost."""
        return without(self._read(metric, lambda test: test.scores), self.collapsed)

    def plain_scores(self, metric: str) -> RowScores | None:
        """With the last step's own weights. None unless some run's weights were averaged."""
        if not any(test.plain for runs in self.runs.values() for test in map(evaluation_of, runs) if test):
            return None
        plain, scores = self._read(metric, lambda test: test.plain), self.scores(metric)
        plain = {row: (plain if runs and runs[0].is_averaged else scores)[row] for row, runs in self.runs.items()}
        return without(plain, self.collapsed)

    def seeds_wanted(self) -> dict[str, int]:
        """How many seeds each row should have, on what is known now."""
        if not self._declared.max_seeds:
            return dict.fromkeys(self.runs, 0)
        stuck = [row for row, runs in self.runs.items() if self.failed(row, len(runs) + 1) or self._is_untunable(row)]
        return seeds_needed(self._objective, list(filter(None, self.weights)), self.design, stuck)

    def failed(self, row: str, seeds: int) -> list[Run]:
        runs = self._state.runs_of(self._base, row, "ablation")
        return [run for run in runs if run.status == "failed" and run.proposal.number <= seeds]

    def results(self, metrics: list[str]) -> list[ComparisonResult]:
        decisions, objective = judge(self._objective, self.weights, self.design), self._state.study.objective
        differences = {metric: self._intervals(self.scores(metric), decisions) for metric in metrics}
        plain = {each: self._intervals(scores, decisions) for each in metrics if (scores := self.plain_scores(each))}
        results = []
        for at, (comparison, weights, decision) in enumerate(
            zip(self._declared.comparisons, self.weights, decisions, strict=True)
        ):
            if failed := [run for row in weights for run in self.failed(row, decision.next_look or 0)]:
                decision = replace(decision, verdict=Verdict.INCOMPLETE)
            elif not weights:
                decision = replace(decision, verdict=Verdict.IDENTICAL, next_look=None)
            is_cut_short = decision.next_look is None and decision.seeds < self.design.max_seeds
            results.append(
                ComparisonResult(
                    **vars(decision),
                    declared=comparison,
                    more_seeds=more_seeds(decision, self.design),
                    is_futile=decision.verdict is Verdict.UNDECIDED and is_cut_short,
                    differences={metric: each[at] for metric, each in differences.items()},
                    plain={metric: each[at] for metric, each in plain.items()},
                    plain_disagrees=objective in plain and _disagree(decision, plain[objective][at]),
                    faces=self._by_face(weights, decision),
                    failed=failed,
                )
            )
        return results

    def _intervals(self, scores: RowScores, decisions: list[Decision]) -> list[Interval]:
        """At the levels of the decisions on the objective."""
        return [
            (estimate.difference, *estimate.interval(self.design, decision.sharers))
            for estimate, decision in zip(estimates(scores, self.weights, self.design), decisions, strict=True)
        ]

    def _by_face(self, weights: Weights, decision: Decision) -> ByFace | None:
        objective, scores = self._state.objective, self.scores(self._state.study.objective)
        seeds = [seed for seed in range(decision.seeds) if all(math.isfinite(scores[row][seed]) for row in weights)]
        tests = [[test for row in weights if (test := evaluation_of(self.runs[row][seed]))] for seed in seeds]
        own = [[list(test.by_face(objective.name).values()) for test in seed] for seed in tests]
        shares = [[self._shares(test) for test in seed] for seed in tests]
        if len({len(faces) for seed in (*own, *shares) for faces in seed}) != 1:
            return None  # some run has no score for each face
        by_row = list(weights.values())
        return by_face(np.dot(by_row, own), np.dot(by_row, shares), decision, self.design)

    def _shares(self, test: Evaluation) -> list[float]:
        if self._state.objective != GAIN:
            return test.faces.get(self._state.objective.name, [])
        parts = list(map(self._state.metric, test.gain_parts))
        return shares_of_gain(test, parts) if test.faces else list(test.gains.values())

    def _ended_seeds(self, row: str) -> list[Run]:
        """A row's runs from its first seed on, up to the first that has no result.

        Seeds are used in order, so that runs which end early cannot bias the verdict. A failed run has no result: an
        error says nothing about the idea.
        """
        runs = []
        for number, run in enumerate(self._state.runs_of(self._base, row, "ablation")[: self._declared.max_seeds], 1):
            if run.proposal.number != number or run.lacks_work(test=True):
                break
            runs.append(run)
        return runs

    def _is_untunable(self, row: str) -> bool:
        """Whether its own search has no winner to give it, unless the study is changed or run again."""
        trials, repeats = (self._state.runs_of(self._base, row, phase) for phase in ("search", "confirm"))
        is_hopeless = bool(trials) and all(run.settled and not run.is_trained for run in trials)
        return not self.runs[row] and (is_hopeless or any(run.status == "failed" for run in repeats))

    def _history(self) -> tuple[SeedRange, ...]:
        """The ranges of seeds under which some run was far enough on to have been part of a look."""
        runs = (run for row in self.runs for run in self._state.runs_of(self._base, row, "ablation"))
        outcomes = sorted((*run.first_outcome, run.proposal.number) for run in runs if run.first_outcome)
        return tuple(dict.fromkeys(seeds for _, seeds, number in outcomes if number >= max(seeds[0], MIN_PAIRS)))

    def _weights(self, comparison: Comparison) -> Weights:
        """The weights by row that is trained. A row stands in for those that train like it, so weights may cancel."""
        weights: dict[str, float] = defaultdict(float)
        for row, weight in comparison.weights.items():
            weights[self._same.get(row, row)] += weight
        return {row: weight for row, weight in weights.items() if round(weight, 9)}

    def _read(self, metric: str, part: Callable[[Evaluation], Scores]) -> RowScores:
        return {
            row: [part(test).get(metric, math.nan) if test else math.nan for test in map(evaluation_of, runs)]
            for row, runs in self.runs.items()
        }


def design_of(declared: BaseSpec, objective: Metric, history: tuple[SeedRange, ...]) -> Design:
    margin = objective.margin if declared.margin is None else declared.margin
    return Design(
        max(1, declared.min_seeds), max(1, declared.max_seeds), margin, not objective.lower_is_better, history=history
    )


def evaluation_of(run: Run) -> Evaluation | None:
    return run.test.evaluation if run.test and run.status == "finished" else None


def _disagree(decision: Decision, plain: Interval) -> bool:
    difference, low, high = plain
    return difference * decision.difference < 0 and (decision.verdict in FINDINGS or low * high > 0)
