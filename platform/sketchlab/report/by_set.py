"""Test scores of pooled sets, or FS2K's styles, each scored apart."""

from dataclasses import dataclass

from sketchlab.analysis.ablation import Spread, Table, spread_of
from sketchlab.metrics import in_order
from sketchlab.record.events import Evaluation
from sketchlab.record.state import State
from sketchlab.record.study import BASE
from sketchlab.report import words
from sketchlab.report.cells import level_of


@dataclass(frozen=True)
class SetRow:
    set: str
    variant: str
    seeds: int
    scores: dict[str, Spread]  # by metric
    fid_network: str | None


@dataclass(frozen=True)
class SetSheet:
    title: str
    header: list[str]
    sections: dict[str, list[list[str]]]  # by set: a line of cells for each variant
    notes: list[str]


def set_rows(state: State, base: str, table: Table | None) -> list[SetRow]:
    """On the same runs as the base's table. Without a table, on its search's winner."""
    winner = state.winners.get((base, BASE))
    runs = {row.name: row.runs for row in table.rows} if table else {BASE: [state.runs[winner.run]]} if winner else {}
    tests = {
        variant: [run.test.evaluation for run in seeds if run.test and run.status == "finished"]
        for variant, seeds in runs.items()
    }
    names = sorted({name for seeds in tests.values() for test in seeds for name in test.sets})
    return [
        _row(name, variant, scored)
        for name in names
        for variant, seeds in tests.items()
        if (scored := [test for test in seeds if name in test.sets])
    ]


def set_sheet(state: State, base: str, table: Table | None) -> SetSheet | None:
    rows = set_rows(state, base, table)
    if not rows:
        return None
    sections: dict[str, list[list[str]]] = {}
    for row in rows:
        levels = (level_of(spread, metric) for metric, spread in row.scores.items())
        sections.setdefault(words.one_line(row.set), []).append([words.one_line(row.variant), str(row.seeds), *levels])
    header = ["Variant", "Seeds", *map(words.heading, rows[0].scores)]
    return SetSheet(words.subject(state, base), header, sections, words.overlap_note(state, base))


def _row(name: str, variant: str, tests: list[Evaluation]) -> SetRow:
    scores = {
        metric: spread_of([test.sets[name][metric] for test in tests]) for metric in in_order(tests[0].sets[name])
    }
    return SetRow(name, variant, len(tests), scores, tests[0].fid_network)
