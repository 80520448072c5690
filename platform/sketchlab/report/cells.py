"""The tables as text in cells. The terminal, Markdown, LaTeX and HTML only lay these out."""

import math
from dataclasses import dataclass, replace
from operator import add

from sketchlab.analysis.ablation import Row, Spread, Table, set_rows, tables
from sketchlab.analysis.comparisons import ComparisonResult, Interval
from sketchlab.analysis.estimates import highest_rate
from sketchlab.analysis.progress import is_finished
from sketchlab.analysis.verdicts import FINDINGS, LostRuns, Verdict
from sketchlab.errors import counted
from sketchlab.metrics import Metric, in_order
from sketchlab.record.events import BASE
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

ON_THESE_FACES = "on these faces"
KINDS = {
    "factor": "A main effect is the mean of the rows with that change, minus the mean of those without it.",
    "interaction": "An interaction (×) is the effect of two changes together, minus the sum of their separate effects.",
}

Cell = tuple[str, ...]  # its lines; the first matters most


@dataclass(frozen=True)
class TableLine:
    name: str
    seeds: Cell
    scores: list[Cell]  # by metric: mean and spread, then any comparison's difference and its interval
    verdict: Cell = ()
    tone: str = ""  # the verdict, for a medium that has colours
    changes: str = ""  # the row's settings, for a medium that has room for them

    @property
    def cells(self) -> list[Cell]:
        """One for each column. Every format sets the first and the last as text, and those between as numbers."""
        return [(self.name,), self.seeds, *self.scores, self.verdict]


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    sections: list[tuple[str, list[TableLine]]]  # each with its heading, which is empty for the study's own rows
    notes: list[str]
    objective_column: int | None = None


def text_tables(state: State) -> list[TextTable]:
    return [text_table(table, state) for table in tables(state)]


def text_table(table: Table, state: State) -> TextTable:
    published = {metric for rows in table.published.values() for values in rows.values() for metric in values}
    metrics = [state.metric(name) for name in in_order([*table.metrics, *published])]
    untouched = [_cell(words.number(table.untouched.get(metric.name, math.nan), metric)) for metric in metrics]
    ours = [line for row in table.rows for line in _lines(row, metrics, state.objective)]
    theirs = [
        (f"Published, not comparable: {words.one_line(source)}", _published_lines(rows, metrics))
        for source, rows in table.published.items()
    ]
    # Papers report plain weights, so a table with their values has ours too.
    if table.rows[0].plain and (table.published or any(result.plain_disagrees for result in table.comparisons)):
        plain = [line for row in table.rows if not row.same_as for line in _plain_lines(row, metrics)]
        theirs.insert(0, ("The same runs with their own weights, not averaged", plain))
    pairs = counted(state.declared.pairs[table.base].get("test", 0), "test pair")
    return TextTable(
        title=f"{words.subject(state, table.base)}: {'ablation' if len(table.rows) > 1 else 'scores'} on {pairs}",
        header=["Variant", "Seeds", *map(words.heading, metrics), f"Verdict on {state.objective.title}"],
        sections=[("", [*ours, TableLine(table.untouched_name, (), untouched)]), *theirs],
        notes=_notes(table, state),
        objective_column=2 + metrics.index(state.objective),
    )


def text_table_by_set(state: State, base: str, table: Table | None) -> TextTable | None:
    """A section for each pooled set. It has no column of verdicts."""
    if not (rows := set_rows(state, base, table)):
        return None
    metrics = [state.metric(name) for name in rows[0].scores]
    sections: dict[str, list[TableLine]] = {}
    for row in rows:
        line = TableLine(words.one_line(row.variant), (str(row.seeds),), [_mean(row.scores, each) for each in metrics])
        sections.setdefault(words.one_line(row.set), []).append(line)
    notes = [
        "Mean ± standard deviation over seeds. Each set's gain is over its own untouched input. Verdicts are given on "
        "all sets together only. A score that is taken over the whole set, as FID is, depends on the number of pairs, "
        "so compare it only within a set.",
        *words.overlap_note(state, base),
    ]
    header = ["Variant", "Seeds", *map(words.heading, metrics)]
    return TextTable(words.subject(state, base), header, list(sections.items()), notes)


def verdict_of(row: Row) -> str:
    """The verdict on the row's own line of the table. It is empty for a complete row that has no comparison."""
    if row.comparison:
        return VERDICTS[row.comparison.verdict]
    if row.failed:
        return VERDICTS[Verdict.INCOMPLETE]
    return f"same as {words.one_line(row.same_as)}" if row.same_as else ""


def scoped_verdict(result: ComparisonResult) -> str:
    return f"{VERDICTS[result.verdict]} {ON_THESE_FACES}" if result.is_on_these_faces else VERDICTS[result.verdict]


def _lines(row: Row, metrics: list[Metric], objective: Metric) -> list[TableLine]:
    """The row's own line, then one for each of its further comparisons."""
    line = blank = TableLine("", (), [() for _ in metrics])
    if not row.same_as:
        seeds = (str(len(row.runs)), *(f"{count} {cause}" for cause, count in row.lost.items()))
        line = TableLine("", seeds, [_mean(row.scores, metric) for metric in metrics])
    verdict = _cell(verdict_of(row), f"{counted(len(row.failed), 'run')} failed" if row.failed else "")
    line = replace(line, name=words.one_line(row.name), verdict=verdict, changes=words.exact(row.changes))
    return [
        _with_comparison(line, row.comparison, metrics, objective) if row.comparison else line,
        *(
            _with_comparison(replace(blank, seeds=(str(result.seeds),)), result, metrics, objective)
            for result in row.further
        ),
    ]


def _plain_lines(row: Row, metrics: list[Metric]) -> list[TableLine]:
    def line(name: str, means: list[Cell], result: ComparisonResult | None) -> TableLine:
        differences = (_difference(result.plain if result else {}, metric) for metric in metrics)
        verdict = ("the other direction",) if result and result.plain_disagrees else ()
        return TableLine(name, (), list(map(add, means, differences)), verdict)

    return [
        line(words.one_line(row.name), [_mean(row.plain, metric) for metric in metrics], row.comparison),
        *(line(words.title(result), [() for _ in metrics], result) for result in row.further),
    ]


def _with_comparison(line: TableLine, result: ComparisonResult, metrics: list[Metric], objective: Metric) -> TableLine:
    return replace(
        line,
        name=words.title(result),
        scores=[
            mean + _difference(result.differences, metric) for mean, metric in zip(line.scores, metrics, strict=True)
        ],
        verdict=_cell(
            VERDICTS[result.verdict],
            ON_THESE_FACES * result.is_on_these_faces,
            words.against(result),
            *_remarks(result, objective),
        ),
        tone=result.verdict.value,
    )


def _mean(scores: dict[str, Spread], metric: Metric) -> Cell:
    spread = scores.get(metric.name, Spread(math.nan, math.nan))
    mean = words.number(spread.mean, metric)
    return (f"{mean} ± {words.number(spread.deviation, metric)}" if math.isfinite(spread.deviation) else mean,)


def _difference(differences: dict[str, Interval], metric: Metric) -> Cell:
    values = differences.get(metric.name, (math.nan,) * 3)
    difference, low, high = (words.number(value, metric, "+") if math.isfinite(value) else "" for value in values)
    return _cell(difference and f"Δ {difference}", low and f"[{low}, {high}]")


def _remarks(result: ComparisonResult, objective: Metric) -> list[str]:
    """What a reader must know beside the verdict."""
    if cause := _cause(result):
        return [cause]
    remarks = []
    if result.verdict is Verdict.UNDECIDED:
        remarks.append(f"any effect is under {words.bound(result.largest_effect, objective)}")
    if result.more_seeds:
        remarks.append(f"about {counted(result.more_seeds, 'more seed')}")
    if result.faces and result.verdict in FINDINGS:
        remarks.append(f"better on {result.faces.wins} of {result.faces.faces} faces")
    if result.verdict in (Verdict.BETTER, Verdict.SAME):
        seen = f"{result.treatment_lost} lost" if result.treatment_lost else "no collapse"
        remarks.append(f"{seen} in {result.seeds} (rate up to {highest_rate(result.treatment_lost, result.seeds):.0%})")
    return remarks


def _cause(result: ComparisonResult) -> str:
    """Why the verdict does not simply follow from the interval, if it does not."""
    if result.failed:
        rows = [run.proposal.variant for run in result.failed]
        own = rows.count(result.declared.row) if result.is_difference else len(rows)
        return f"{counted(own, 'run')} failed" if own else f"{words.sides(result)[1]}'s run failed"
    if result.lost_runs is LostRuns.DECIDED:
        treatment, control = words.sides(result)
        return f"{treatment if result.verdict is Verdict.WORSE else control} loses more runs"
    return "because of lost runs" if result.lost_runs is LostRuns.BLOCKED else ""


def _published_lines(rows: dict[str, dict[str, float]], metrics: list[Metric]) -> list[TableLine]:
    def printed(values: dict[str, float], metric: str) -> str:
        if metric not in values:
            return words.MISSING
        # A float does not keep its trailing zeros, so all of a column get the most decimals that any has.
        places = max(len(f"{row.get(metric, 0):f}".rstrip("0").partition(".")[2]) for row in rows.values())
        return f"{values[metric]:.{places}f}"

    return [
        TableLine(words.one_line(name), (), [(printed(row, each.name),) for each in metrics])
        for name, row in rows.items()
    ]


def _cell(*lines: str) -> Cell:
    return tuple(filter(None, lines))


def _notes(table: Table, state: State) -> list[str]:
    averaged = [run.is_averaged for row in table.rows for run in row.runs]
    weights = ", with averaged weights" if any(averaged) else ""
    if weights and not all(averaged):
        weights += " where train.ema is not 0"
    notes = [f"Mean ± standard deviation over seeds{weights}.", *words.gain_note(state, table.gain_parts)]
    if table.comparisons:
        objective = state.objective
        notes += [
            f"Δ is {words.subtraction(table)} on paired seeds, with its interval. "
            f"On {objective.title}, the chance of any false finding is at most {table.design.error_rate:.0%}, "
            "over all rows and looks.",
            "The intervals cover training seeds, not other faces.",
            *(
                [f'"{ON_THESE_FACES.capitalize()}" means that the interval over seeds and faces together holds 0.']
                * any(result.is_on_these_faces for result in table.comparisons)
            ),
            "A verdict is about making the change, in a typical run: if removing a part hurts, that part is useful. "
            "The margin is "
            f"{words.scaled(table.design.margin, objective):g}{words.points(objective)}.",
            *(note for kind, note in KINDS.items() if any(each.declared.kind == kind for each in table.comparisons)),
        ]
    base = state.study.bases[table.base]
    if any(base.searches.get(row.name) for row in table.rows[1:]):
        notes.append("Variants were tuned again, each with a search as large as the base's.")
    if any(row.lost for row in table.rows):
        notes.append("Seeds that diverged, collapsed or drew blank pages weigh on verdicts; means leave them out.")
    if len({len(row.runs) for row in table.rows if row.runs}) > 1:
        notes.append("Rows have different numbers of seeds, so Δ need not be the difference of two means.")
    for row in table.rows:
        if row.failed:
            notes.append(f"{words.one_line(row.name)} is incomplete. {words.failures(row.failed)}")
        if row.same_as not in (None, BASE):
            notes.append(words.one_line(f"{row.name} trains exactly like {row.same_as}, whose runs it shares."))
        if row.implied:
            notes.append(words.implied_note(row.name, row.implied))
    notes += words.overlap_note(state, table.base)
    notes += words.kept_stale_note(run for row in table.rows for run in row.runs)
    if table.published:
        notes.append("Published values are as their papers print them, and are not comparable across scorers.")
    if not is_finished(state):
        notes.append("The study is unfinished.")
    return notes + words.fid_note([table.fid_network])
