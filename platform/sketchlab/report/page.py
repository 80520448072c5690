"""report.html: what it says about each base, and how to repeat the study."""

import base64
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from sketchlab.analysis.ablation import Table, tables
from sketchlab.analysis.progress import stage_counts
from sketchlab.analysis.search import best_run, confirmations, confirmed_standing, ranked_trials
from sketchlab.errors import counted, some
from sketchlab.progress import duration
from sketchlab.record.events import BASE, BUILT_IN, Keys, SearchSpec, StudySpec
from sketchlab.record.journal import Record
from sketchlab.record.keys import digest
from sketchlab.record.state import Run, State
from sketchlab.report import findings, words
from sketchlab.report.cells import TextTable, text_table, text_table_by_set
from sketchlab.report.figures.charts import forest, learning_curves, search_progress, sweep_curve, trade_off
from sketchlab.report.figures.style import encoded, styled
from sketchlab.report.samples import Gallery, galleries

FEWEST_LEADERS = 3


@dataclass(frozen=True)
class Chart:
    name: str  # of its file, without the suffix
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Finding:
    text: str
    tone: str = ""
    lead: str = ""  # in bold, before the text


@dataclass(frozen=True)
class SearchReport:
    subject: str
    summary: list[str]
    pasteable: str
    warnings: list[str]
    leaders: list[dict[str, object]]
    charts: list[Chart]


@dataclass(frozen=True)
class BaseReport:
    subject: str
    findings: list[Finding]
    table: TextTable | None
    by_set: TextTable | None
    effects: list[Chart]  # the forest plot, and a curve for each sweep
    learning: list[Chart]  # one or none
    searches: list[SearchReport]
    galleries: list[Gallery]

    @property
    def charts(self) -> list[Chart]:
        return [*self.effects, *self.learning, *(chart for search in self.searches for chart in search.charts)]


def render(record: Record, faces: bool = True) -> tuple[str, dict[str, bytes]]:
    """The page, and each figure by its file name. Only the page's samples show faces."""
    state = record.state
    by_base = {table.base: table for table in tables(state)}
    with styled():
        bases = [base_report(record, base, by_base.get(base), faces) for base in state.study.bases]
    # Old validations may have another FID network than the tests. A chart that shows them names its own.
    scored = [run.test for run in state.active() if run.test] or [run.best for run in state.active() if run.best]
    loader = PackageLoader("sketchlab.report")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "some": some}
    page = templates.get_template("page.html").render(
        name=state.study.name,
        objective=state.objective.title,
        gain_notes=dict.fromkeys(
            note for each in scored for note in words.gain_note(state, each.evaluation.gain_parts)
        ),
        runs=counted(len(state.active()), "run"),
        updated=datetime.fromtimestamp(state.updated, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        cautions=findings.cautions(state, by_base.values()),
        fid_notes=words.fid_note(each.evaluation.fid_network for each in scored),
        bases=bases,
        faces=faces,
        stages=[
            (words.subject(state, stage.base), stage.row, stage.phase, words.endings(runs))
            for stage, runs, _ in stage_counts(state)
            if runs
        ],
        troubles=findings.troubles(state, "diverged", "failed", "stopped"),
        study_yaml=study_yaml(state.study),
        command=_command(state),
        facts=_facts(state),
    )
    return page, {f"{chart.name}.pdf": chart.pdf for base in bases for chart in base.charts}


def base_report(record: Record, base: str, table: Table | None, faces: bool = True) -> BaseReport:
    state = record.state
    declared, subject = state.study.bases[base], words.subject(state, base)
    usual = not table or all(result.is_against_base for result in table.comparisons)
    shown = "each variant's paired difference from the base" if usual else "each comparison on paired seeds"
    caption = f"{subject}: {shown}, with its interval. The band is the margin."
    return BaseReport(
        subject=subject,
        findings=_findings(state, base, table),
        table=text_table(table, state) if table else None,
        by_set=text_table_by_set(state, base, table),
        effects=_charts(f"forest-{base}", caption, forest(table, state.objective)) + _sweeps(state, table)
        if table
        else [],
        learning=_learning(state, base),
        searches=[
            # A variant's files are named by its place in the table, since its name may not be a valid file name.
            _search(state, base, row, search, f"{place or ''}-{base}")
            for place, row in enumerate(declared.rows)
            if (search := declared.searches.get(row)) and state.runs_of(base, row, "search")
        ],
        galleries=galleries(record, base) if faces else [],
    )


def _charts(name: str, caption: str, figure: Figure | None) -> list[Chart]:
    return [Chart(name, caption, **encoded(figure, "svg", "pdf"))] if figure else []


def _sweeps(state: State, table: Table) -> list[Chart]:
    caption = "{}: the test score for each value of {}. A bar is the interval of the difference from the base."
    return [
        chart
        for place, (key, points) in enumerate(state.study.bases[table.base].sweeps.items())
        for chart in _charts(
            f"sweep{place or ''}-{table.base}",
            caption.format(words.subject(state, table.base), key),
            sweep_curve(table, key, points, state.objective),
        )
    ]


def _findings(state: State, base: str, table: Table | None) -> list[Finding]:
    found = []
    if chosen := state.winners.get((base, BASE)):
        settings = words.brief(state.runs[chosen.run].proposal.searched)
        found.append(Finding(" ".join([f"The search chose {settings}.", *findings.winner_scores(state, chosen)])))
        found += [Finding(warning, "warning") for warning in findings.edge_warnings(state, chosen)]
    elif leaders := ranked_trials(state, base, BASE):
        found.append(Finding(f"The search has no winner yet; {words.brief(leaders[0].proposal.searched)} leads."))
    if table:
        found.append(Finding(findings.base_sentence(table, state)))
        for result in table.comparisons:
            sentence = findings.comparison_sentence(result, table, state.objective)
            found.append(Finding(sentence, result.verdict, words.title(result)))
    return found or [Finding("No run has a result yet.")]


def _learning(state: State, base: str) -> list[Chart]:
    rows = {row: runs for row in state.study.bases[base].rows if (runs := state.runs_of(base, row, "ablation"))}
    if not rows and (trial := best_run(state, base)):
        rows = {f"trial {trial.proposal.number}": [trial, *confirmations(state, trial)]}
    caption = f"{words.subject(state, base)}: a line is the mean over seeds; its band spans the lowest to the highest."
    return _charts(f"learning-{base}", caption, learning_curves(state, rows))


def _search(state: State, base: str, row: str, search: SearchSpec, suffix: str) -> SearchReport:
    trials, chosen = state.runs_of(base, row, "search"), state.winners.get((base, row))
    subject = words.subject(state, base, row)
    importance = " Importance is estimated from these trials alone." if chosen and chosen.importance else ""
    progress = f"{subject}: the best validation score of each trial.{importance}"
    traded = f"{subject}: the trade-off between metrics, at the kept checkpoint of each finished trial."
    leaders = ranked_trials(state, base, row)[: max(FEWEST_LEADERS, search.confirm_top)]
    return SearchReport(
        subject=subject,
        summary=[
            f"{len(trials)} of {counted(search.trials, 'trial')}: {words.endings(trials)}.",
            *(findings.winner_scores(state, chosen) if chosen else ["It has no winner yet."]),
        ],
        pasteable=words.pasteable(state.runs[chosen.run].proposal.searched) if chosen else "",
        warnings=findings.edge_warnings(state, chosen) if chosen else [],
        leaders=[_leader(state, trial) | {"winner": chosen and chosen.run == trial.id} for trial in leaders],
        charts=_charts(f"search{suffix}", progress, search_progress(trials, chosen, state.objective))
        + _charts(f"tradeoff{suffix}", traded, trade_off(state, trials, chosen)),
    )


def _leader(state: State, trial: Run) -> dict[str, object]:
    objective, repeats = state.objective, confirmations(state, trial)
    each = (words.number(run.score, objective) if run.status == "finished" else run.status for run in repeats)
    _, mean = confirmed_standing([run for run in repeats if run.settled])
    return {
        "trial": trial.proposal.number,
        "settings": words.brief(trial.proposal.searched),
        "score": words.number(trial.score, objective),
        "repeats": ", ".join(each) or words.MISSING,
        "confirmed": words.number(mean, objective),
    }


def study_yaml(study: StudySpec) -> str:
    """The study as a file for `sketchlab run`, with the command line's changes worked in."""
    document = _without_empty_parts(study.document | {"upload_faces": None})
    document["bases"] = {  # put last, since it is the longest part
        name: {"base" if part == "settings" else part: value for part, value in base.items()}
        for name, base in document.pop("bases", {}).items()
    }
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)


def _without_empty_parts(part: Keys) -> Keys:
    """Settings are left as they are, because there null and [] are values."""
    kept = {}
    for key, value in part.items():
        if key in ("bases", "space"):  # their keys are the user's names, and each value is a part
            value = {name: _without_empty_parts(each) for name, each in value.items()}
        elif key in ("search", "ablation", "resources", "budget") and value:
            value = _without_empty_parts(value)
        if value not in (None, {}, []):
            kept[key] = value
    return kept


def _command(state: State) -> str:
    data = state.declared.data
    return shlex.join(["sketchlab", "run", "study.yaml", *([] if data == BUILT_IN else ["--data", data])])


def _facts(state: State) -> dict[str, str]:
    declared, allocation, budget = state.declared, state.declared.allocation, state.study.gpu_hours
    devices = ", ".join(dict.fromkeys(run.device for run in state.active() if run.device))
    precisions = dict.fromkeys(str(run.proposal.settings["train.precision"]) for run in state.active())
    return {
        "Last launched as": shlex.join(declared.arguments),
        "Data": declared.data,
        **{f"Pairs of {words.subject(state, base)}": _pairs(state, base) for base in state.study.bases},
        "Code": _code(state.active()),
        "Hardware": f"{devices or 'none has reported'}; {counted(allocation.workers, 'worker')} a run, each with "
        f"{allocation.gpus:g} GPU and {allocation.cpus} CPU; {allocation.concurrency} at a time",
        "Precision": ", ".join(precisions) or declared.precision,
        "Spend": f"{state.gpu_hours:.3g} GPU hours{f' of {budget:g}' if budget else ''}, where a worker without a GPU "
        f"counts as one with; {duration(state.updated - state.declarations[0].time)} from first entry to last",
        "Versions": ", ".join(f"{package} {version}" for package, version in declared.versions.items()),
    }


def _code(runs: list[Run]) -> str:
    proposals = [run.proposal for run in runs]
    ours = [f"training version {of.training_key.get('training version') or 'unknown'}" for of in proposals]
    return ", ".join(dict.fromkeys([*ours, *(f"your code {digest(of.code)}" for of in proposals if of.code)]))


def _pairs(state: State, base: str) -> str:
    counts = ", ".join(f"{count} {split}" for split, count in state.declared.pairs[base].items())
    keys = [run.proposal.training_key for run in state.active() if run.proposal.base == base]
    splits = ("training", "validation")
    digests = dict.fromkeys(
        f"{split} {found}" for split in splits for key in keys if (found := key.get(f"{split} pairs"))
    )
    return f"{counts}. Digests: {', '.join([*digests, f'test {state.declared.test_sets[base]}'])}"
