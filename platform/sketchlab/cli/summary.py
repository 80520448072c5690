"""A study in the terminal: the summary that `run`, `train` and `report` end with, and what `status` prints."""

import math
import shlex
import time

from sketchlab.analysis.ablation import input_name, tables
from sketchlab.analysis.progress import StageCount, latest_single_run
from sketchlab.analysis.search import best_run, ranked_trials
from sketchlab.cli.common import print_json, print_table, print_text_table
from sketchlab.errors import some
from sketchlab.metrics import in_order
from sketchlab.progress import duration
from sketchlab.record.journal import RESULTS
from sketchlab.record.state import Run, State
from sketchlab.report import findings, frames, words
from sketchlab.report.cells import text_table, text_tables
from sketchlab.report.results import Results
from sketchlab.report.status import leaders, running, shown_stages, status_of
from sketchlab.report.views import FACES, PAGE, TABLE_BY_SET, TABLES, VERDICTS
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
        print_text_table(text_table(table, state))
    for name, base in state.study.bases.items():
        for row in base.searches:
            _print_best_settings(state, name, row)
    print(f"Runs: {words.endings(state.active()) or 'none yet'}.")
    for why, titles in findings.troubles(state, "failed").items():
        print(f"{some(titles, 3)} {why}")
    for caution in findings.cautions(state, judged):
        print(caution)
    if results.halted:
        print(f"The study halted: {results.halted}.")


def _print_best_settings(state: State, base: str, row: str) -> None:
    subject, objective = words.subject(state, base, row), state.objective
    if chosen := state.winners.get((base, row)):
        run = state.runs[chosen.run]
        title = f"Best settings of {subject}"
        lines = findings.winner_scores(state, chosen)
        lines += [f"Warning: {warning}" for warning in findings.edge_warnings(state, chosen)]
    elif ranked := ranked_trials(state, base, row):
        run = ranked[0]
        title = f"Leading settings of {subject}"
        lines = [f"Validation: {words.score(run.score, objective)}, not yet confirmed."]
    else:
        return
    lines += words.fid_note(scored.evaluation.fid_network for scored in [run.test or run.best] if scored)
    print(f"{title} (trial {run.proposal.number}):", words.pasteable(run.proposal.searched), *lines, sep="\n  ")
    print()


def _print_single_run(run: Run, state: State) -> None:
    if run.status != "finished":
        why = f": {words.cause(run)}" if run.ended else ""
        print(f"Run {run.proposal.number} {run.status if run.ended else 'is running'} at epoch {run.epoch}{why}.")
        if earlier := best_run(state, run.proposal.base):
            print(f"best/{run.proposal.base} holds run {earlier.proposal.number}, not this one.")
        return
    validation = run.best
    kept = f"epoch {validation.epoch} of {run.epoch}" if validation else f"its last epoch, {run.epoch}"
    print(f"Run {run.proposal.number} finished and kept {kept}.")
    if found := [scored.evaluation for scored in (validation, run.test) if scored]:
        metrics = [state.metric(name) for name in in_order(name for each in found for name in each.scores)]
        rows = [
            [each.split, name, *(words.number(scores.get(metric.name, math.nan), metric) for metric in metrics)]
            for each in found
            for name, scores in (
                ("model", each.scores),
                *((f"model, on {words.one_line(name)}", scores) for name, scores in each.sets.items()),
                (f"untouched {input_name(run)}", each.untouched),
            )
        ]
        print_table(["Split", "Drawn by", *map(words.heading, metrics)], rows)
        notes = words.fid_note(each.fid_network for each in found)
        if len(notes) > 1:  # the network was changed after training, and only the test pairs were scored again
            notes = [f"On {each.split}: {note}" for each, note in zip(found, notes, strict=True)]
        for note in notes + (words.overlap_note(state, run.proposal.base) if run.test else []):
            print(note)
    if run.test is None:
        print("It has no test score. Once the settings are final, run the same command with --test.")


def _print_places(folder: Folder) -> None:
    bases = (folder / "best").names()
    names = [name for name in (PAGE, *TABLES, TABLE_BY_SET, VERDICTS, RESULTS, FACES) if folder.has(name)]
    print(f"\nResults are in {folder}: {', '.join([*names, *(f'best/{base}' for base in bases)])}")
    print(f"Open MLflow with: sketchlab ui --out {shlex.quote(folder.label.rpartition('/')[0] or '/')}")


def print_status(state: State, as_json: bool) -> None:
    found = status_of(state, time.time())
    if as_json:
        print_json(found | {"table": frames.ablation(state).to_pylist()})
        return
    if found["finished"]:
        print(f"{state.study.name}: finished, {found['done']} of {found['expected']} runs.")
    else:
        left = f", about {duration(found['seconds_left'])} left" if found["seconds_left"] else ""
        print(f"{state.study.name}: unfinished, {found['done']} of at least {found['expected']} runs{left}.")
    budget = f"of a budget of {state.study.gpu_hours:g}" if state.study.gpu_hours else "with no budget"
    print(f"Spent {state.gpu_hours:.3g} GPU hours, {budget}. Last entry {duration(found['seconds_since_entry'])} ago.")
    if not found["finished"] and not found["running"]:
        print("Nothing is running. Run the study again to resume it.")
    print()
    if stages := shown_stages(state):
        print_table(["Base", "Variant", "Stage", "Runs", "Of which"], map(_stage_cells, stages))
        print()
    for title, runs in (("Running", running(state)), ("Leading" if stages else "Run", leaders(state))):
        if runs:
            header = [title, "Status", "Epoch", f"Validation {words.heading(state.objective)}", "Searched"]
            print_table(header, map(_run_cells, runs))
            print()
    for table in text_tables(state):
        print_text_table(table)


def _stage_cells(count: StageCount) -> list[str]:
    stage, done = count.stage, f"{count.settled} of {count.expected}"
    return [stage.base, words.one_line(stage.row), stage.phase, done, words.endings(count.runs)]


def _run_cells(run: Run) -> list[str]:
    score, searched = words.number(run.score, run.objective), words.brief(run.proposal.searched)
    return [words.one_line(run.title), run.status, f"{run.epoch} of {run.epochs}", score, searched]
