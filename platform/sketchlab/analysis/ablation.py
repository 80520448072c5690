"""A base's rows and comparisons, as numbers. All scores here are on the test set."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sketchlab.analysis.comparisons import Ablation, ComparisonResult, evaluation_of
from sketchlab.analysis.looks import Design
from sketchlab.metrics import GAIN, in_order
from sketchlab.record.events import BASE, Keys, Scores
from sketchlab.record.state import Run, State


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float  # NaN with one seed


@dataclass(frozen=True)
class Row:
    name: str
    changes: Keys
    runs: list[Run]  # in seed order; if the row has comparisons, only the seeds that some verdict rests on
    typical: list[Run]  # those of them that did not collapse
    scores: dict[str, Spread]  # by metric, over the runs that were not lost
    plain: dict[str, Spread]  # the same with the last step's own weights; empty unless weights were averaged
    comparison: ComparisonResult | None  # the one that has the row's name and is this row minus another
    further: list[ComparisonResult]  # its other comparisons, which each get a line of their own
    same_as: str | None  # the row that it trains like, if it is not run for that reason
    lost: dict[str, int]  # seeds that count against it, by cause: diverged, blank or collapsed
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
    gain_parts: list[str]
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
    """How many seeds each row should have, on what is known now. Only the rows of open comparisons get more."""
    return Ablation(state, base).seeds_wanted()


def tables(state: State) -> list[Table]:
    """One for each base whose ablation has an outcome to show: a result, or a failure of a run that it needs."""
    return [
        _table(state, base, ablation)
        for base, ablation in ((base, Ablation(state, base)) for base in state.study.bases)
        if any(ablation.runs.values()) or any(ablation.failed(*wanted) for wanted in ablation.seeds_wanted().items())
    ]


def set_rows(state: State, base: str, table: Table | None) -> list[SetRow]:
    """The scores by set of the runs in the base's table. Without a table, those of its search's winner."""
    winner = state.winners.get((base, BASE))
    runs = (
        {row.name: row.typical for row in table.rows} if table else {BASE: [state.runs[winner.run]]} if winner else {}
    )
    tests = {row: list(filter(None, map(evaluation_of, seeds))) for row, seeds in runs.items()}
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


def _spread(scores: Sequence[float]) -> Spread:
    known = [score for score in scores if math.isfinite(score)]
    return Spread(
        statistics.fmean(known) if known else math.nan, statistics.stdev(known) if len(known) > 1 else math.nan
    )


def _table(state: State, base: str, ablation: Ablation) -> Table:
    declared = state.study.bases[base]
    runs = [run for row in declared.rows for run in state.runs_of(base, row, "ablation")]
    sample = next((run.test.evaluation for run in runs if run.test), None)
    untouched = sample.untouched if sample else {}
    metrics = in_order([*untouched, GAIN.name, state.study.objective])
    results = ablation.results(metrics)
    scores = {metric: ablation.scores(metric) for metric in metrics}
    plain = {metric: found for metric in metrics if (found := ablation.plain_scores(metric))}

    def row(name: str) -> Row:
        own = [result for result in results if result.declared.row == name]
        main = next((result for result in own if result.is_difference and result.declared.name == name), None)
        runs, same = ablation.runs.get(name, []), state.same_as.get(base, {}).get(name)
        if name != BASE:
            used = (result.seeds for result, weights in zip(results, ablation.weights, strict=True) if name in weights)
            runs = runs[: max(used, default=0) or None]
        lost = (
            "collapsed" if at in ablation.collapsed[name] else "blank" if run.status == "finished" else run.status
            for at, run in enumerate(runs)
            if math.isnan(scores[GAIN.name][name][at])
        )
        needed = max([declared.min_seeds, *(result.next_look or 0 for result in own)])
        return Row(
            name=name,
            changes=declared.rows[name],
            runs=runs,
            typical=[run for at, run in enumerate(runs) if at not in ablation.collapsed[name]],
            scores={metric: _spread(each.get(name, [])[: len(runs)]) for metric, each in scores.items()},
            plain={metric: _spread(each.get(name, [])[: len(runs)]) for metric, each in plain.items()},
            comparison=main,
            further=[result for result in own if result is not main],
            same_as=same,
            lost=Counter(lost),
            failed=[] if same else ablation.failed(name, needed),
            implied=_implied(state, base, name),
        )

    return Table(
        base=base,
        objective=state.study.objective,
        metrics=metrics,
        design=ablation.design,
        rows=list(map(row, declared.rows)),
        untouched=untouched,
        untouched_name=f"untouched {input_name(runs[0])}",
        fid_network=sample.fid_network if sample else None,
        gain_parts=sample.gain_parts if sample else [],
        published=declared.published,
    )


def _implied(state: State, base: str, name: str) -> dict[str, tuple[Any, Any]]:
    partners, runs = (state.runs_of(base, row, "ablation") for row in (BASE, name))
    if not (partners and runs):
        return {}
    theirs, ours = partners[0].proposal, runs[0].proposal
    typed = [*state.study.bases[base].rows[name], *theirs.searched, *ours.searched]
    return implied_changes(theirs.settings, ours.settings, typed)
