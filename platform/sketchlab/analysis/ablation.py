"""A base's rows and comparisons, as numbers. All scores here are on the test set."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sketchlab.analysis.verdicts import Decision, Design, Verdict, compare, interval
from sketchlab.metrics import GAIN, in_order
from sketchlab.record.events import BASE, Comparison, Evaluation, Keys, Scores
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float  # NaN with one seed


@dataclass(frozen=True, kw_only=True)
class ComparisonResult(Decision):
    """The decision on the objective, together with the same weighted sum of every metric."""

    declared: Comparison
    differences: dict[str, tuple[float, float, float]]  # by metric: the weighted sum, then its interval
    failed: list[Run]  # runs that it still needs and that ended in an error

    @property
    def is_difference(self) -> bool:
        """Whether it is simply one row minus another."""
        return self.declared.weights == {self.declared.row: 1, self.declared.against: -1}

    @property
    def is_against_base(self) -> bool:
        return self.is_difference and self.declared.against == BASE


@dataclass(frozen=True)
class Row:
    name: str
    changes: Keys
    runs: list[Run]  # in seed order; if the row has comparisons, only the seeds that some verdict rests on
    scores: dict[str, Spread]  # by metric, over the runs that gave a score
    comparison: ComparisonResult | None  # the one that has the row's name and is this row minus another
    further: list[ComparisonResult]  # its other comparisons, which each get a line of their own
    same_as_base: bool
    lost: dict[str, int]  # seeds that count against it, by cause: diverged, or blank test drawings
    failed: list[Run]  # its own runs that it still needs and that ended in an error
    implied: dict[str, tuple[Any, Any]]  # defaults that differ from the base's: the base's value, then its own


@dataclass(frozen=True)
class Table:
    base: str
    objective: str
    metrics: list[str]  # the last is gain
    design: Design
    rows: list[Row]  # the base first
    untouched: Scores
    untouched_name: str
    fid_network: str | None
    published: dict[str, dict[str, dict[str, float]]]  # by source, row and metric, as the paper prints them

    @property
    def comparisons(self) -> list[ComparisonResult]:
        return [result for row in self.rows for result in (row.comparison, *row.further) if result]


@dataclass(frozen=True)
class SetRow:
    """A row's scores on one of several pooled sets, or on one of FS2K's styles."""

    set: str
    variant: str
    seeds: int
    scores: dict[str, Spread]  # by metric
    fid_network: str | None


def seeds_wanted(state: State, base: str) -> dict[str, int]:
    """How many seeds each row should have, on what is known now. Only the rows of undecided comparisons get more."""
    declared = state.study.bases[base]
    wanted = {row: declared.min_seeds for row in declared.rows if row not in state.same_as_base.get(base, [])}
    for comparison in declared.comparisons:
        weights = _weights(state, base, comparison)
        decision = _decide(state, base, weights)
        wanted |= {row: max(wanted[row], decision.next_look or decision.seeds) for row in weights}
    return wanted


def tables(state: State) -> list[Table]:
    """One for each base whose ablation has an outcome to show: a result, or a failure of a run that it needs."""
    return [
        _table(state, base)
        for base, declared in state.study.bases.items()
        if any(_ended_seeds(state, base, row) for row in declared.rows)
        or any(_failed(state, base, row, count) for row, count in seeds_wanted(state, base).items())
    ]


def set_rows(state: State, base: str, table: Table | None) -> list[SetRow]:
    """The scores by set of the runs in the base's table. Without a table, those of its search's winner."""
    winner = state.winners.get((base, BASE))
    runs = {row.name: row.runs for row in table.rows} if table else {BASE: [state.runs[winner.run]]} if winner else {}
    tests = {row: list(filter(None, map(_test, seeds))) for row, seeds in runs.items()}
    found = []
    for name in sorted({name for seeds in tests.values() for test in seeds for name in test.sets}):
        for row, seeds in tests.items():
            if scored := [test.sets[name] for test in seeds if name in test.sets]:
                spreads = {metric: _spread([each[metric] for each in scored]) for metric in in_order(scored[0])}
                found.append(SetRow(name, row, len(scored), spreads, seeds[0].fid_network))
    return found


def implied_changes(base: Keys, row: Keys, typed: Collection[str]) -> dict[str, tuple[Any, Any]]:
    """The settings in which a row differs from the base, though nobody typed them: another model's defaults, say."""
    shared = (key for key in base if key in row and key not in (*typed, "train.seed"))
    return {key: (base[key], row[key]) for key in shared if base[key] != row[key]}


def input_name(run: Run) -> str:
    """What the run's generator is given: `photo` or `sketch`."""
    return str(run.proposal.settings["data.direction"]).split("-")[0]


def _design(state: State, base: str) -> Design:
    declared = state.study.bases[base]
    margin = state.objective.margin if declared.margin is None else declared.margin
    return Design(max(1, len(declared.comparisons)), declared.min_seeds, declared.max_seeds, margin)


def _ended_seeds(state: State, base: str, row: str) -> list[Run]:
    """A row's runs from its first seed on, up to the first that has no result.

    Seeds are used in order, so that runs which end early cannot bias the verdict. A failed run has no result: an error
    says nothing about the idea.
    """
    runs = []
    for number, run in enumerate(state.runs_of(base, row, "ablation")[: state.study.bases[base].max_seeds], 1):
        if run.proposal.number != number or run.lacks_work(test=True):
            break
        runs.append(run)
    return runs


def _failed(state: State, base: str, row: str, seeds: int) -> list[Run]:
    runs = state.runs_of(base, row, "ablation")
    return [run for run in runs if run.status == "failed" and run.proposal.number <= seeds]


def _test(run: Run) -> Evaluation | None:
    return run.test.evaluation if run.test and run.status == "finished" else None


def _scores(runs: list[Run], metric: str) -> list[float]:
    return [test.scores.get(metric, math.nan) if test else math.nan for test in map(_test, runs)]


def _spread(scores: list[float]) -> Spread:
    known = [score for score in scores if math.isfinite(score)]
    return Spread(
        statistics.fmean(known) if known else math.nan, statistics.stdev(known) if len(known) > 1 else math.nan
    )


def _weights(state: State, base: str, comparison: Comparison) -> dict[str, float]:
    """The weights by row that is trained. The base stands in for a row that equals it, so weights may cancel."""
    weights: dict[str, float] = defaultdict(float)
    for row, weight in comparison.weights.items():
        weights[BASE if row in state.same_as_base.get(base, []) else row] += weight
    return {row: weight for row, weight in weights.items() if round(weight, 9)}


def _sides(state: State, base: str, weights: dict[str, float], metric: str) -> tuple[list[float], list[float]]:
    """For each seed that all the rows have: what the weighted sum subtracts, and what it adds.

    A side is NaN on a seed if any of its runs was lost.
    """
    scores = (_scores(_ended_seeds(state, base, row), metric) for row in weights)
    seeds = [list(zip(weights.values(), seed, strict=True)) for seed in zip(*scores, strict=False)]
    subtracted = [sum(-weight * score for weight, score in seed if weight < 0) for seed in seeds]
    return subtracted, [sum(weight * score for weight, score in seed if weight > 0) for seed in seeds]


def _decide(state: State, base: str, weights: dict[str, float]) -> Decision:
    subtracted, added = _sides(state, base, weights, state.study.objective)
    balanced = 2 * sum(weight > 0 for weight in weights.values()) == len(weights)
    return compare(subtracted, added, _design(state, base), not state.objective.lower_is_better, balanced)


def _result(state: State, base: str, comparison: Comparison, metrics: list[str]) -> ComparisonResult:
    weights = _weights(state, base, comparison)
    decision = _decide(state, base, weights)
    failed = [run for row in weights for run in _failed(state, base, row, decision.next_look or 0)]
    if failed:
        decision = replace(decision, verdict=Verdict.INCOMPLETE, more_seeds=None)
    elif not weights:
        decision = replace(decision, verdict=Verdict.IDENTICAL, next_look=None)
    differences = {}
    for metric in metrics:
        subtracted, added = _sides(state, base, weights, metric)
        differences[metric] = interval(subtracted, added[: decision.seeds], _design(state, base))
    return ComparisonResult(**vars(decision), declared=comparison, differences=differences, failed=failed)


def _table(state: State, base: str) -> Table:
    declared = state.study.bases[base]
    runs = [run for row in declared.rows for run in state.runs_of(base, row, "ablation")]
    sample = next((run.test.evaluation for run in runs if run.test), None)
    untouched = sample.untouched if sample else {}
    metrics = in_order([*untouched, GAIN.name])
    results = [_result(state, base, comparison, metrics) for comparison in declared.comparisons]
    return Table(
        base=base,
        objective=state.study.objective,
        metrics=metrics,
        design=_design(state, base),
        rows=[_row(state, base, row, metrics, results) for row in declared.rows],
        untouched=untouched,
        untouched_name=f"untouched {input_name(runs[0])}",
        fid_network=sample.fid_network if sample else None,
        published=declared.published,
    )


def _row(state: State, base: str, name: str, metrics: list[str], results: list[ComparisonResult]) -> Row:
    declared, same = state.study.bases[base], name in state.same_as_base.get(base, [])
    own = [result for result in results if result.declared.row == name]
    main = next((result for result in own if result.is_difference and result.declared.name == name), None)
    runs = [] if same else _ended_seeds(state, base, name)
    if own:
        used = (result.seeds for result in results if name in _weights(state, base, result.declared))
        runs = runs[: max(used, default=0) or None]
    lost = (run for run, gain in zip(runs, _scores(runs, GAIN.name), strict=True) if math.isnan(gain))
    needed = max([declared.min_seeds, *(result.next_look or 0 for result in own)])
    return Row(
        name=name,
        changes=declared.rows[name],
        runs=runs,
        scores={metric: _spread(_scores(runs, metric)) for metric in metrics},
        comparison=main,
        further=[result for result in own if result is not main],
        same_as_base=same,
        lost=Counter("blank" if run.status == "finished" else run.status for run in lost),
        failed=[] if same else _failed(state, base, name, needed),
        implied=_implied(state, base, name),
    )


def _implied(state: State, base: str, name: str) -> dict[str, tuple[Any, Any]]:
    partners, runs = (state.runs_of(base, row, "ablation") for row in (BASE, name))
    if not (partners and runs):
        return {}
    theirs, ours = partners[0].proposal, runs[0].proposal
    typed = [*state.study.bases[base].rows[name], *theirs.searched, *ours.searched]
    return implied_changes(theirs.settings, ours.settings, typed)
