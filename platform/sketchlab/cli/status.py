import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from sketchlab.cli.options import Json, Out
from sketchlab.cli.output import print_json, print_table
from sketchlab.cli.report import RecordedStudy
from sketchlab.environment import DEFAULT_OUT
from sketchlab.progress import duration

if TYPE_CHECKING:
    from sketchlab.report.status import Status


def status(study: RecordedStudy, out: Out = DEFAULT_OUT, json: Json = False) -> None:
    """Show a study's progress, spend and standing, from any machine that can read its folder.

    Example: sketchlab status demo --out s3://bucket/runs
    """
    from sketchlab.report import frames
    from sketchlab.report.cells import sheets
    from sketchlab.report.find import find_record
    from sketchlab.report.status import status_of
    from sketchlab.report.terminal import print_sheet

    state = find_record(study, out).state
    found = status_of(state, time.time())
    if json:
        print_json(asdict(found) | {"table": frames.ablation(state).to_pylist()})
        return
    _print_headline(found)
    _print_work(found)
    for sheet in sheets(state):
        print_sheet(sheet)


def _print_headline(found: "Status") -> None:
    if found.finished:
        print(f"{found.study}: finished, {found.done} of {found.expected} runs.")
    else:
        left = f", about {duration(found.seconds_left)} left" if found.seconds_left else ""
        print(f"{found.study}: unfinished, {found.done} of at least {found.expected} runs{left}.")
    budget = f"of a budget of {found.budget_gpu_hours:g}" if found.budget_gpu_hours else "with no budget"
    print(f"Spent {found.gpu_hours:.3g} GPU hours, {budget}. Last entry {duration(found.seconds_since_entry)} ago.")
    if not found.finished and not found.running:
        print("Nothing is running. Run the study again to resume it.")
    print()


def _print_work(found: "Status") -> None:
    from sketchlab.report import words

    if found.stages:
        rows = [
            [
                *(stage.base, words.one_line(stage.variant), stage.phase, f"{stage.done} of {stage.expected}"),
                ", ".join(f"{count} {name}" for name, count in stage.statuses.items()),
            ]
            for stage in found.stages
        ]
        print_table(["Base", "Variant", "Stage", "Runs", "Of which"], rows)
        print()
    for title, runs in (("Running", found.running), ("Leading" if found.stages else "Run", found.leaders)):
        if runs:
            rows = [
                [
                    *(words.one_line(run.title), run.status, f"{run.epoch} of {run.epochs}"),
                    *(words.number(run.score, found.objective), words.brief(run.searched)),
                ]
                for run in runs
            ]
            print_table([title, "Status", "Epoch", f"Validation {words.heading(found.objective)}", "Searched"], rows)
            print()
