"""The ablation table as text in cells. The terminal, Markdown, LaTeX and HTML only lay these out."""

import math
from dataclasses import dataclass

from sketchlab.analysis.ablation import ComparisonResult, Row, Spread, Table, tables
from sketchlab.analysis.progress import is_finished
from sketchlab.analysis.verdicts import LostRuns, Verdict
from sketchlab.errors import counted
from sketchlab.metrics import in_order
from sketchlab.record.state import State
from sketchlab.report import words

VERDICTS = {
    Verdict.BETTER: "this change helps",
    Verdict.WORSE: "this change hurts",
    Verdict.SAME: "no practical difference",
    Verdict.UNDECIDED: "undecided",
    Verdict.TOO_FEW: "too few seeds",
    Verdict.INCOMPLETE: "incomplete",
    Verdict.IDENTICAL: "same as base",
}

Cell = tuple[str, ...]  # its lines; the first matters most


@dataclass(frozen=True)
class Line:
    name: str
    seeds: Cell
    scores: list[Cell]  # by metric: mean and spread, then any comparison's difference and its interval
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
    ours = [*(line for row in table.rows for line in _lines(row, metrics)), Line(table.untouched_name, (), untouched)]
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
    """The verdict on the row's own line of the table. It is empty for a complete row that has no comparison."""
    if row.comparison:
        return VERDICTS[row.comparison.verdict]
    return VERDICTS[Verdict.INCOMPLETE] if row.failed else VERDICTS[Verdict.IDENTICAL] if row.same_as_base else ""


def level_of(spread: Spread, metric: str) -> str:
    mean = words.number(spread.mean, metric)
    return f"{mean} ± {words.number(spread.deviation, metric)}" if math.isfinite(spread.deviation) else mean


def _lines(row: Row, metrics: list[str]) -> list[Line]:
    """The row's own line, then one for each of its further comparisons."""
    seeds = _cell(str(len(row.runs)), *(f"{count} {cause}" for cause, count in row.lost.items()))
    levels = [level_of(row.scores[metric], metric) if metric in row.scores else words.MISSING for metric in metrics]
    if row.same_as_base:
        seeds, levels = (), [""] * len(metrics)

    def line(name: str, seeds: Cell, levels: list[str], result: ComparisonResult | None) -> Line:
        if result is None:
            why = f"{counted(len(row.failed), 'run')} failed" if row.failed else ""
            return Line(words.one_line(name), seeds, list(map(_cell, levels)), _cell(verdict_of(row), why))
        scores = [_cell(level, *_difference(result, metric)) for level, metric in zip(levels, metrics, strict=True)]
        verdict = _cell(VERDICTS[result.verdict], words.against(result), _remark(result))
        return Line(words.one_line(name), seeds, scores, verdict, result.verdict.value)

    further = (line(each.declared.name, (str(each.seeds),), [""] * len(metrics), each) for each in row.further)
    return [line(row.name, seeds, levels, row.comparison), *further]


def _difference(result: ComparisonResult, metric: str) -> Cell:
    difference, low, high = result.differences.get(metric, (math.nan,) * 3)
    if not math.isfinite(difference):
        return ()
    return f"Δ {words.number(difference, metric, '+')}", words.interval(low, high, metric)


def _remark(result: ComparisonResult) -> str:
    """What a reader must know beside the verdict."""
    if result.failed:
        rows = [run.proposal.variant for run in result.failed]
        own = rows.count(result.declared.row) if result.is_difference else len(rows)
        return f"{counted(own, 'run')} failed" if own else f"{words.sides(result)[1]}'s run failed"
    if result.lost_runs is LostRuns.DECIDED:
        treatment, control = words.sides(result)
        return f"{treatment if result.verdict is Verdict.WORSE else control} loses more runs"
    if result.lost_runs is LostRuns.BLOCKED:
        return "because of lost runs"
    return f"about {counted(result.more_seeds, 'more seed')}" if result.more_seeds else ""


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
    if table.comparisons:
        points = " points" if table.objective in words.IN_PERCENT else ""
        notes += [
            f"Δ is {words.subtraction(table)} on paired seeds, with its interval. "
            f"On {words.name_of(table.objective)} the intervals hold together at {1 - table.design.error_rate:.0%}, "
            "over all rows and looks.",
            "They cover training seeds, not other faces.",
            "A verdict is about making the change: if removing a part hurts, that part is useful. The margin is "
            f"{words.scaled(table.design.margin, table.objective):g}{points}.",
            *(words.formula(result) for result in table.comparisons if not result.is_difference),
        ]
    base = state.study.bases[table.base]
    if any(base.searches.get(row.name) for row in table.rows[1:]):
        notes.append("Variants were tuned again, each with a search as large as the base's.")
    if any(row.lost for row in table.rows):
        notes.append("Seeds that diverged or drew blank pages weigh on the verdict; the means leave them out.")
    if len({len(row.runs) for row in table.rows if row.runs}) > 1:
        notes.append("Rows have different numbers of seeds, so Δ need not be the difference of two means.")
    for row in table.rows:
        if row.failed:
            notes.append(f"{words.one_line(row.name)} is incomplete. {words.failures(row.failed)}")
        if row.implied:
            notes.append(words.implied_note(row.name, row.implied))
    notes += words.overlap_note(state, table.base)
    if table.published:
        notes.append("Published values are as their papers print them, and are not comparable across scorers.")
    if not is_finished(state):
        notes.append("The study is unfinished.")
    return notes + words.fid_note([table.fid_network])
