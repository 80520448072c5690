"""Test scores of pooled sets, or FS2K's styles, each scored apart."""

from dataclasses import dataclass

from sketchlab.analysis.ablation import Table, set_rows
from sketchlab.record.state import State
from sketchlab.report import words
from sketchlab.report.cells import level_of


@dataclass(frozen=True)
class SetSheet:
    title: str
    header: list[str]
    sections: dict[str, list[list[str]]]  # by set: a line of cells for each variant
    notes: list[str]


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
