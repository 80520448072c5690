"""All that the page says about one base."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from sketchlab.analysis.ablation import Table
from sketchlab.analysis.search import best_run, confirmations, confirmed_standing, ranked_trials
from sketchlab.errors import counted
from sketchlab.record.journal import Record
from sketchlab.record.state import Run, State
from sketchlab.record.study import BASE, SearchSpec
from sketchlab.report import findings, words
from sketchlab.report.ablation_figures import forest, learning_curves
from sketchlab.report.by_set import SetSheet, set_sheet
from sketchlab.report.cells import Sheet, sheet_of
from sketchlab.report.plotting import Chart, chart
from sketchlab.report.samples import Gallery, galleries
from sketchlab.report.search_figures import progress, trade_off

FEWEST_LEADERS = 3


@dataclass(frozen=True)
class Finding:
    lead: str
    text: str
    tone: str = ""


@dataclass(frozen=True)
class Leader:
    trial: int
    settings: str
    score: str  # in the search
    repeats: str  # on each fresh seed
    confirmed: str
    winner: bool


@dataclass(frozen=True)
class SearchPart:
    subject: str
    summary: list[str]
    pasteable: str
    warnings: list[str]
    leaders: list[Leader]
    charts: list[Chart]


@dataclass(frozen=True)
class Chapter:
    subject: str
    findings: list[Finding]
    sheet: Sheet | None
    by_set: SetSheet | None
    changes: dict[str, str]  # by variant
    forest: list[Chart]  # one or none
    learning: list[Chart]  # one or none
    searches: list[SearchPart]
    galleries: list[Gallery]

    @property
    def charts(self) -> list[Chart]:
        return [*self.forest, *self.learning, *(chart for search in self.searches for chart in search.charts)]


def chapter_of(record: Record, base: str, table: Table | None) -> Chapter:
    state = record.state
    declared, subject = state.study.bases[base], words.subject(state, base)
    usual = not table or all(result.is_against_base for result in table.comparisons)
    shown = "each variant's paired difference from the base" if usual else "each comparison on paired seeds"
    difference = f"{subject}: {shown}, with its interval. The band is the margin."
    return Chapter(
        subject=subject,
        findings=_findings(state, base, table),
        sheet=sheet_of(table, state) if table else None,
        by_set=set_sheet(state, base, table),
        changes={row: words.exact(changes) for row, changes in declared.rows.items() if row != BASE},
        forest=_charts(f"forest-{base}", difference, forest(table) if table else None),
        learning=_learning(state, base),
        searches=[
            # Variants go by their place, since their names need not be fit for a file.
            _search(state, base, row, search, f"{place or ''}-{base}")
            for place, row in enumerate(declared.rows)
            if (search := declared.searches.get(row)) and state.runs_of(base, row, "search")
        ],
        galleries=galleries(record, base),
    )


def _charts(name: str, caption: str, figure: Figure | None) -> list[Chart]:
    return [chart(name, caption, figure)] if figure else []


def _findings(state: State, base: str, table: Table | None) -> list[Finding]:
    found = []
    if chosen := state.winners.get((base, BASE)):
        settings = words.brief(state.runs[chosen.run].proposal.searched)
        found.append(Finding("", " ".join([f"The search chose {settings}.", *findings.winner_scores(state, chosen)])))
        found += [Finding("", warning, "warning") for warning in findings.edge_warnings(state, chosen)]
    elif leaders := ranked_trials(state, base, BASE):
        found.append(Finding("", f"The search has no winner yet; {words.brief(leaders[0].proposal.searched)} leads."))
    if table:
        found.append(Finding("", findings.base_sentence(table)))
        for result in table.comparisons:
            found.append(Finding(result.declared.name, findings.comparison_sentence(result, table), result.verdict))
    return found or [Finding("", "No run has a result yet.")]


def _learning(state: State, base: str) -> list[Chart]:
    rows = {row: runs for row in state.study.bases[base].rows if (runs := state.runs_of(base, row, "ablation"))}
    if not rows and (best := best_run(state, base)):
        leader = next(run for run in ranked_trials(state, base, BASE) if run.proposal.number == best.proposal.number)
        rows = {f"trial {leader.proposal.number}": [leader, *confirmations(state, leader)]}
    caption = f"{words.subject(state, base)}: a line is the mean over seeds; its band spans the lowest to the highest."
    return _charts(f"learning-{base}", caption, learning_curves(rows, state.study.objective))


def _search(state: State, base: str, row: str, search: SearchSpec, suffix: str) -> SearchPart:
    trials, chosen = state.runs_of(base, row, "search"), state.winners.get((base, row))
    subject, objective = words.subject(state, base, row), state.study.objective
    importance = " Importance is estimated from these trials alone." if chosen and chosen.importance else ""
    leaders = ranked_trials(state, base, row)[: max(FEWEST_LEADERS, search.confirm_top)]
    return SearchPart(
        subject=subject,
        summary=[
            f"{len(trials)} of {counted(search.trials, 'trial')}: {findings.endings(trials)}.",
            *(findings.winner_scores(state, chosen) if chosen else ["It has no winner yet."]),
        ],
        pasteable=words.pasteable(state.runs[chosen.run].proposal.searched) if chosen else "",
        warnings=findings.edge_warnings(state, chosen) if chosen else [],
        leaders=[_leader(state, trial, chosen is not None and chosen.run == trial.id) for trial in leaders],
        charts=[
            *_charts(
                f"search{suffix}",
                f"{subject}: the best validation score of each trial.{importance}",
                progress(trials, chosen, objective),
            ),
            *_charts(
                f"tradeoff{suffix}",
                f"{subject}: the trade-off between metrics, at the kept checkpoint of each finished trial.",
                trade_off(trials, chosen, objective),
            ),
        ],
    )


def _leader(state: State, trial: Run, winner: bool) -> Leader:
    objective, repeats = state.study.objective, confirmations(state, trial)
    each = (words.number(run.score, objective) if run.status == "finished" else run.status for run in repeats)
    _, mean = confirmed_standing([run for run in repeats if run.settled])
    return Leader(
        trial=trial.proposal.number,
        settings=words.brief(trial.proposal.searched),
        score=words.number(trial.score, objective),
        repeats=", ".join(each) or words.MISSING,
        confirmed=words.number(mean, objective),
        winner=winner,
    )
