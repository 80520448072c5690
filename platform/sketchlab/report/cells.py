"""The ablation table as text in cells. The terminal, Markdown, LaTeX and HTML only lay these out."""

import math
from dataclasses import dataclass

from sketchlab.analysis.ablation import Row, Spread, Table, tables
from sketchlab.analysis.progress import is_finished
from sketchlab.analysis.verdicts import Comparison, LostRuns, Verdict
from sketchlab.errors import counted
from sketchlab.metrics import in_order
from sketchlab.record.state import State
from sketchlab.report import words

SAME_AS_BASE, INCOMPLETE = "same as base", "incomplete"
VERDICTS = {
    Verdict.BETTER: "this change helps",
    Verdict.WORSE: "this change hurts",
    Verdict.SAME: "no practical difference",
    Verdict.UNDECIDED: "undecided",
    Verdict.TOO_FEW: "too few seeds",
}

Cell = tuple[str, ...]  # its lines; the first matters most


@dataclass(frozen=True)
class Line:
    name: str
    seeds: Cell
    scores: list[Cell]  # by metric: mean and spread, then for a variant the difference and its interval
    verdict: Cell = ()
    tone: str = ""  # the verdict, for a medium that has colours

    @property
    def cells(self) -> list[Cell]:
        return [(self.name,), self.seeds, *self.scores, self.verdict]


@dataclass(frozen=True)
class Sheet:
    title: str
    header: list[str]
    sections: list[tuple[str, list[Line]]]  # ours, which has no heading, then each published source
    notes: list[str]


def sheets(state: State) -> list[Sheet]:
    return [sheet_of(table, state) for table in tables(state)]


def sheet_of(table: Table, state: State) -> Sheet:
    published = {metric for rows in table.published.values() for values in rows.values() for metric in values}
    metrics = in_order([*table.metrics, *published])
    untouched: list[Cell] = [(words.number(table.untouched.get(metric, math.nan), metric),) for metric in metrics]
    ours = [*(_line(row, metrics) for row in table.rows), Line(table.untouched_name, (), untouched)]
    theirs = [
        (f"Published, not comparable: {words.one_line(source)}", _published_lines(rows, metrics))
        for source, rows in table.published.items()
    ]
    pairs = counted(state.declared.pairs[table.base].get("test", 0), "test pair")
    return Sheet(
        title=f"{words.subject(state, table.base)}: {'ablation' if len(table.rows) > 1 else 'scores'} on {pairs}",
        header=["Variant", "Seeds", *map(words.heading, metrics), f"Verdict on {words.name_of(table.objective)}"],
        sections=[("", ours), *theirs],
        notes=_notes(table, state),
    )


def verdict_of(row: Row) -> str:
    if row.failed:
        return INCOMPLETE
    return SAME_AS_BASE if row.same_as_base else VERDICTS[row.comparison.verdict] if row.comparison else ""


def own_failures(row: Row) -> int:
    return sum(run.proposal.variant == row.name for run in row.failed)


def remark(comparison: Comparison) -> str:
    """What a reader must know beside the verdict."""
    if comparison.lost_runs is LostRuns.DECIDED:
        return f"{'it' if comparison.verdict is Verdict.WORSE else 'the base'} loses more runs"
    if comparison.lost_runs is LostRuns.BLOCKED:
        return "because of lost runs"
    return f"about {counted(comparison.more_seeds, 'more seed')}" if comparison.more_seeds else ""


def level_of(spread: Spread, metric: str) -> str:
    mean = words.number(spread.mean, metric)
    return f"{mean} ± {words.number(spread.deviation, metric)}" if math.isfinite(spread.deviation) else mean


def _line(row: Row, metrics: list[str]) -> Line:
    name = words.one_line(row.name)
    if row.same_as_base:
        return Line(name, (), [() for _ in metrics], (SAME_AS_BASE,))
    seeds = (str(len(row.runs)), *(f"{count} {cause}" for cause, count in row.lost.items()))
    scores = [_score_cell(row, metric) for metric in metrics]
    if row.failed:
        why = f"{counted(count, 'run')} failed" if (count := own_failures(row)) else "the base's run failed"
        return Line(name, seeds, scores, (INCOMPLETE, why))
    if row.comparison is None:
        return Line(name, seeds, scores)
    return Line(name, seeds, scores, _cell(verdict_of(row), remark(row.comparison)), row.comparison.verdict.value)


def _score_cell(row: Row, metric: str) -> Cell:
    if metric not in row.scores:
        return (words.MISSING,)
    level = level_of(row.scores[metric], metric)
    difference, low, high = row.differences.get(metric, (math.nan,) * 3)
    if not math.isfinite(difference):
        return (level,)
    return _cell(level, f"Δ {words.number(difference, metric, '+')}", words.interval(low, high, metric))


def _published_lines(rows: dict[str, dict[str, float]], metrics: list[str]) -> list[Line]:
    def printed(values: dict[str, float], metric: str) -> str:
        if metric not in values:
            return words.MISSING
        # A number forgets its last zeros, so 71.0 takes its places from the 71.2 beside it.
        places = max(len(f"{row.get(metric, 0):f}".rstrip("0").partition(".")[2]) for row in rows.values())
        return f"{values[metric]:.{places}f}"

    return [Line(words.one_line(name), (), [(printed(row, each),) for each in metrics]) for name, row in rows.items()]


def _cell(*lines: str) -> Cell:
    return tuple(filter(None, lines))


def _notes(table: Table, state: State) -> list[str]:
    notes = [f"Mean ± standard deviation over seeds. A gain of 1 is no better than the {table.untouched_name}."]
    if len(table.rows) > 1:
        points = " points" if table.objective in words.IN_PERCENT else ""
        notes += [
            f"Δ is variant minus base on paired seeds, with its interval. On {words.name_of(table.objective)} the "
            f"intervals hold together at {1 - table.design.error_rate:.0%}, over all rows and looks.",
            "They cover training seeds, not other faces.",
            "A verdict is about making the change: if removing a part hurts, that part is useful. The margin is "
            f"{words.scaled(table.design.margin, table.objective):g}{points}.",
        ]
    base = state.study.bases[table.base]
    if any(base.searches.get(row.name) for row in table.rows[1:]):
        notes.append("Variants were tuned again, each with a search as large as the base's.")
    if any(row.lost for row in table.rows):
        notes.append("Seeds that diverged or drew blank pages weigh on the verdict; the means leave them out.")
    if len({len(row.runs) for row in table.rows if row.runs}) > 1:
        notes.append("Rows have different numbers of seeds, so Δ need not be the difference of two means.")
    for row in table.rows:
        if own_failures(row):
            notes.append(f"{words.one_line(row.name)} is incomplete. {words.failures(row.failed[: own_failures(row)])}")
        if row.implied:
            notes.append(words.implied_note(row.name, row.implied))
    notes += words.overlap_note(state, table.base)
    if table.published:
        notes.append("Published values are as their papers print them, and are not comparable across scorers.")
    if not is_finished(state):
        notes.append("The study is unfinished.")
    return notes + words.fid_note([table.fid_network])
