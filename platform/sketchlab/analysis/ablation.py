"""A base's ablation table, as numbers. All of it is on the test set."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sketchlab.analysis.verdicts import Comparison, Design, compare, interval
from sketchlab.metrics import in_order
from sketchlab.record.events import Scores
from sketchlab.record.state import Run, State
from sketchlab.record.study import BASE, Keys


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float  # NaN with one seed


@dataclass(frozen=True)
class Row:
    name: str
    changes: Keys
    runs: list[Run]  # in seed order; for a variant, those that its verdict rests on
    scores: dict[str, Spread]  # by metric, over the runs that gave a score
    differences: dict[str, tuple[float, float, float]]  # by metric: variant minus base, then its interval
    comparison: Comparison | None  # on the objective; None for the base, and for a variant that equals it
    same_as_base: bool
    lost: dict[str, int]  # seeds that count against it, by cause: diverged, or blank test drawings
    failed: list[Run]  # runs that it still needs and that ended in an error: its own, then the base's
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


def design_of(state: State, base: str) -> Design:
    declared = state.study.bases[base]
    margin = state.objective.margin if declared.margin is None else declared.margin
    return Design(max(1, len(declared.rows) - 1), declared.min_seeds, declared.max_seeds, margin)


def ended_seeds(state: State, base: str, row: str) -> list[Run]:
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


def tested_scores(runs: list[Run], metric: str) -> list[float]:
    return [
        run.test.scores.get(metric, math.nan) if run.test and run.status == "finished" else math.nan for run in runs
    ]


def judge(state: State, base: str, row: str) -> Comparison:
    objective = state.study.objective
    base_scores, row_scores = (tested_scores(ended_seeds(state, base, name), objective) for name in (BASE, row))
    return compare(base_scores, row_scores, design_of(state, base), not state.objective.lower_is_better)


def seeds_wanted(state: State, base: str) -> dict[str, int]:
    """How many seeds each row should have, on what is known now. Only undecided rows get more."""
    declared = state.study.bases[base]
    variants = [row for row in declared.rows if row != BASE and row not in state.same_as_base.get(base, [])]
    comparisons = {row: judge(state, base, row) for row in variants}
    wanted = {row: comparison.next_look or comparison.seeds for row, comparison in comparisons.items()}
    return {BASE: max([declared.min_seeds, *wanted.values()])} | wanted


def failed_seeds(state: State, base: str, row: str) -> list[Run]:
    """The failed runs that keep a row from being complete."""
    declared = state.study.bases[base]
    needed = declared.min_seeds if row == BASE else judge(state, base, row).next_look or 0
    runs = (run for name in dict.fromkeys([row, BASE]) for run in state.runs_of(base, name, "ablation"))
    return [run for run in runs if run.status == "failed" and run.proposal.number <= needed]


def implied_changes(base: Keys, row: Keys, typed: Collection[str]) -> dict[str, tuple[Any, Any]]:
    """The settings in which a row differs from the base, though nobody typed them: another model's defaults, say."""
    shared = (key for key in base if key in row and key not in (*typed, "train.seed"))
    return {key: (base[key], row[key]) for key in shared if base[key] != row[key]}


def tables(state: State) -> list[Table]:
    """One for each base whose ablation has an outcome to show."""
    begun = [
        base
        for base, declared in state.study.bases.items()
        if any(ended_seeds(state, base, row) or failed_seeds(state, base, row) for row in declared.rows)
    ]
    return [_table(state, base) for base in begun]


def _table(state: State, base: str) -> Table:
    declared = state.study.bases[base]
    runs = [run for row in declared.rows for run in state.runs_of(base, row, "ablation")]
    sample = next((run.test.evaluation for run in runs if run.test), None)
    untouched = sample.untouched if sample else {}
    metrics = in_order([*untouched, "gain"])
    return Table(
        base=base,
        objective=state.study.objective,
        metrics=metrics,
        design=design_of(state, base),
        rows=[_row(state, base, row, metrics) for row in declared.rows],
        untouched=untouched,
        untouched_name=f"untouched {runs[0].proposal.settings['data.direction'].split('-')[0]}",
        fid_network=sample.fid_network if sample else None,
        published=declared.published,
    )


def _row(state: State, base: str, name: str, metrics: list[str]) -> Row:
    same = name in state.same_as_base.get(base, [])
    runs = [] if same else ended_seeds(state, base, name)
    comparison, differences = None, {}
    if name != BASE and not same:
        comparison = judge(state, base, name)
        runs = runs[: comparison.seeds or None]
        partners = ended_seeds(state, base, BASE)[: len(runs)]
        differences = {
            metric: interval(tested_scores(partners, metric), tested_scores(runs, metric), design_of(state, base))
            for metric in metrics
        }
    causes = [
        "blank" if run.status == "finished" else run.status
        for run, score in zip(runs, tested_scores(runs, "gain"), strict=True)
        if math.isnan(score)
    ]
    return Row(
        name=name,
        changes=state.study.bases[base].rows[name],
        runs=runs,
        scores={metric: spread_of(tested_scores(runs, metric)) for metric in metrics},
        differences=differences,
        comparison=comparison,
        same_as_base=same,
        lost={cause: causes.count(cause) for cause in causes},
        failed=[] if same else failed_seeds(state, base, name),
        implied=_implied(state, base, name),
    )


def _implied(state: State, base: str, name: str) -> dict[str, tuple[Any, Any]]:
    partners, runs = (state.runs_of(base, row, "ablation") for row in (BASE, name))
    if not (partners and runs):
        return {}
    theirs, ours = partners[0].proposal, runs[0].proposal
    typed = [*state.study.bases[base].rows[name], *theirs.searched, *ours.searched]
    return implied_changes(theirs.settings, ours.settings, typed)


def spread_of(scores: list[float]) -> Spread:
    known = [score for score in scores if math.isfinite(score)]
    return Spread(
        statistics.fmean(known) if known else math.nan, statistics.stdev(known) if len(known) > 1 else math.nan
    )
