"""What `run`, `train` and `report` print when they end."""

import math
import shlex

from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import latest_single_run
from sketchlab.analysis.search import best_run, ranked_trials
from sketchlab.cli.output import print_table
from sketchlab.errors import some
from sketchlab.metrics import in_order
from sketchlab.record.state import Run, State
from sketchlab.report import findings, words
from sketchlab.report.cells import sheet_of
from sketchlab.report.frames import kept_validation
from sketchlab.report.results import Results
from sketchlab.report.terminal import print_sheet
from sketchlab.report.views import PAGE, TABLE_BY_SET, TABLES
from sketchlab.storage import Folder


def print_summary(results: Results) -> None:
    if single := latest_single_run(results.record.state):
        _print_single_run(single, results.record.state)
    else:
        _print_study(results)
    _print_places(results.folder)


def _print_study(results: Results) -> None:
    state = results.record.state
    judged = tables(state)
    for table in judged:
        print_sheet(sheet_of(table, state))
    for name, base in state.study.bases.items():
        for row in base.rows:
            if base.searches.get(row):
                _print_best_settings(state, name, row)
    print(f"Runs: {findings.endings(state.active()) or 'none yet'}.")
    for why, titles in findings.troubles(state, "failed").items():
        print(f"{some(titles, 3)} {why}")
    for caution in findings.cautions(state, judged):
        print(caution)
    if results.halted:
        print(f"The study halted: {results.halted}.")


def _print_best_settings(state: State, base: str, row: str) -> None:
    subject, objective = words.subject(state, base, row), state.study.objective
    if chosen := state.winners.get((base, row)):
        run = state.runs[chosen.run]
        title = f"Best settings of {subject}"
        lines = findings.winner_scores(state, chosen)
        lines += [f"Warning: {warning}" for warning in findings.edge_warnings(state, chosen)]
    elif leaders := ranked_trials(state, base, row):
        run = leaders[0]
        title = f"Leading settings of {subject}"
        lines = [f"Validation: {words.score(run.score, objective)}, not yet confirmed."]
    else:
        return
    lines += words.fid_note(scored.evaluation.fid_network for scored in run.validations.values())
    print(f"{title} (trial {run.proposal.number}):", words.pasteable(run.proposal.searched), *lines, sep="\n  ")
    print()


def _print_single_run(run: Run, state: State) -> None:
    if run.status != "finished":
        why = f": {words.cause(run)}" if run.ended else ""
        print(f"Run {run.proposal.number} {run.status if run.ended else 'is running'} at epoch {run.epoch}{why}.")
        if earlier := best_run(state, run.proposal.base):
            print(f"best/{run.proposal.base} holds run {earlier.proposal.number}, not this one.")
        return
    validation = kept_validation(run, state)
    kept = f"epoch {validation.epoch} of {run.epoch}" if validation else f"its last epoch, {run.epoch}"
    print(f"Run {run.proposal.number} finished and kept {kept}.")
    if found := [scored.evaluation for scored in (validation, run.test) if scored]:
        metrics = in_order(metric for each in found for metric in each.scores)
        untouched = f"untouched {run.proposal.settings['data.direction'].split('-')[0]}"
        rows = [
            [each.split, name, *(words.number(scores.get(metric, math.nan), metric) for metric in metrics)]
            for each in found
            for name, scores in (
                ("model", each.scores),
                *((f"model, on {words.one_line(name)}", scores) for name, scores in each.sets.items()),
                (untouched, each.untouched),
            )
        ]
        print_table(["Split", "Drawn by", *map(words.heading, metrics)], rows)
        for note in words.fid_note(each.fid_network for each in found):
            print(note)
        for note in words.overlap_note(state, run.proposal.base) if run.test else ():
            print(note)
    if run.test is None:
        print("It has no test score. Once the settings are final, run the same command with --test.")


def _print_places(folder: Folder) -> None:
    bases = (folder / "best").names()
    names = [name for name in (PAGE, *TABLES, TABLE_BY_SET, "results.parquet") if folder.has(name)]
    print(f"\nResults are in {folder}: {', '.join([*names, *(f'best/{base}' for base in bases)])}")
    print(f"Open MLflow with: sketchlab ui --out {shlex.quote(folder.label.rpartition('/')[0] or '/')}")
