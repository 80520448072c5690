"""The commands that take a study's or a run's settings: `run`, `train` and `plan`."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sketchlab.cli.common import Data, Device, Json, Out, Overrides, StudyName, print_json, print_table
from sketchlab.environment import DEFAULT_OUT
from sketchlab.errors import counted

if TYPE_CHECKING:
    from sketchlab.config.study import Study


def run(
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
    ] = "demo",
    overrides: Overrides = None,
    data: Data = None,
    out: Out = DEFAULT_OUT,
    rerun: Annotated[bool, typer.Option("--rerun", help="Redo recorded work that no longer fits the study.")] = False,
    keep_stale: Annotated[
        bool,
        typer.Option("--keep-stale", help="Keep runs whose code was edited, if a trial step gives the same result."),
    ] = False,
) -> None:
    """Search and ablate, on the running Ray cluster or a local one. Run it again to resume.

    Example: sketchlab run panet-table4 --data faces/ model.width=16 resources.workers=2
    """
    from sketchlab import api
    from sketchlab.cli.summary import print_summary
    from sketchlab.config.yaml_text import parse_overrides

    arguments = overrides or []
    if "=" in study:  # the study was left out
        study, arguments = "demo", [study, *arguments]
    print_summary(results := api.run(study, data, out, parse_overrides(arguments), rerun, keep_stale))
    raise typer.Exit(int(results.broken))


def train(
    overrides: Overrides = None,
    data: Data = None,
    out: Out = DEFAULT_OUT,
    device: Device = None,
    test: Annotated[bool, typer.Option("--test", help="Score the kept generator on the test set.")] = False,
) -> None:
    """Train one run in this process, without Ray. Run it again to resume.

    Example: sketchlab train --data faces/ model.name=cagan train.epochs=100
    """
    from sketchlab import api
    from sketchlab.cli.summary import print_summary
    from sketchlab.config.yaml_text import parse_overrides

    print_summary(results := api.train(parse_overrides(overrides or []), data, out, device, test))
    raise typer.Exit(int(results.broken))


def plan(
    study: StudyName,
    overrides: Overrides = None,
    data: Data = None,
    out: Out = DEFAULT_OUT,
    device: Device = None,
    timing: Annotated[bool, typer.Option(help="Time a few real steps of each variant.")] = True,
    as_json: Json = False,
) -> None:
    """Check a study, and say what it would run and what that would cost on this machine.

    Example: sketchlab plan panet-table5 --data faces/ ablation.seeds.max=20
    """
    from sketchlab.config.load import load_study
    from sketchlab.config.yaml_text import parse_overrides
    from sketchlab.hardware import choose_device, device_name, fastest_precision
    from sketchlab.preflight.checks import SwitchChecker
    from sketchlab.preflight.cost import peak_memory, plan_power, plan_rows
    from sketchlab.preflight.setup import set_up
    from sketchlab.preflight.stale import refuse_forgotten_data, review
    from sketchlab.record.events import Allocation
    from sketchlab.record.journal import Record
    from sketchlab.storage import Folder

    spec, chosen = load_study(study, parse_overrides(overrides or [])), choose_device(device)
    record = Record(Folder.at(out) / spec.name)
    state = record.state
    refuse_forgotten_data(state, data)
    setup = set_up(spec, data, need_weights=False)
    SwitchChecker(setup).refuse_those_without_effect()
    precision = state.declared.precision if state.runs else fastest_precision(chosen)
    setup = replace(setup, precision=precision, allocation=Allocation(workers=spec.resources.workers))
    found = review(setup, record)
    rows = plan_rows(setup, state, found, chosen if timing else None)

    document: dict[str, Any] = {
        "runs": sum(row.runs for row in rows),
        "most_runs": sum(row.most_runs for row in rows),
        "runs_done": sum(row.runs_done for row in rows),
        "variants": [asdict(row) for row in rows],
        "comparisons": [
            {"base": name, "name": each.name, "kind": each.kind}
            for name, base in setup.spec.bases.items()
            for each in base.comparisons
        ],
        "power": [asdict(each) for each in plan_power(setup, state, rows)],
        "redo": found.reasons(),
        "runs_to_score": len(found.unscored) - len(found.untestable),
        "problems": sorted({why for inputs in setup.inputs.values() for why in inputs.missing_weights.values()}),
    }
    if timing:
        # A run holds two checkpoints, and a third while it is written.
        checkpoints = 3 * (spec.resources.concurrency or 1) * max(row.checkpoint_bytes or 0 for row in rows)
        document |= {
            "concurrency": spec.resources.concurrency or 1,
            "device": device_name(chosen),
            "hours": sum(row.hours or 0 for row in rows),
            "most_hours": sum(row.most_hours or 0 for row in rows),
            "peak_memory_bytes": peak_memory(chosen),
            "disk_bytes": sum(row.kept_bytes or 0 for row in rows) + checkpoints,
        }
    if as_json:
        print_json(document)
    else:
        _print_plan(document, spec)


def _print_plan(plan: dict[str, Any], study: "Study") -> None:
    from sketchlab.report.words import implied_note

    timed, budget = "hours" in plan, study.budget.gpu_hours
    names = [f"{row['base']} / {row['name']}" if len(study.bases) > 1 else row["name"] for row in plan["variants"]]
    print_table(
        ["variant", "parameters", "runs", "done", *(["seconds a step", "hours left"] if timed else [])],
        (
            [
                name,
                f"{row['parameters']:,}",
                _span(row["runs"], row["most_runs"], "d"),
                str(row["runs_done"]),
                *([f"{row['step_seconds']:.3f}", _span(row["hours"], row["most_hours"], ",.2f")] if timed else []),
            ]
            for name, row in zip(names, plan["variants"], strict=True)
        ),
    )
    print(f"\nRuns: {_span(plan['runs'], plan['most_runs'], 'd')}, of which {plan['runs_done']} are done.")
    if timed:
        print(f"Hours left: {_span(plan['hours'], plan['most_hours'], ',.2f')} on {plan['device']}, one run at a time.")
        at_once = counted(plan["concurrency"], "run")
        memory, disk = plan["peak_memory_bytes"] / 1e9, plan["disk_bytes"] / 1e9
        print(f"Peak memory: {memory:.1f} GB for a worker. Disk: up to {disk:.2f} GB, with {at_once} at a time.")
        if any(base.search and base.search.early_stopping for base in study.bases.values()):
            print("Trials that are stopped early will take less.")
        if plan["most_runs"] > plan["runs"]:
            print("The upper figures hold if every verdict stays open.")
        if budget and plan["hours"] > budget:
            print(f"At this pace the budget of {budget:g} GPU hours ends the study early.")
    for power in plan["power"]:
        print(_power_sentences(power, f"The ablation of {power['base']}" if len(study.bases) > 1 else "The ablation"))
    for name, row in zip(names, plan["variants"], strict=True):
        if row["implied"]:
            print(implied_note(name, row["implied"]))
    if plan["runs_to_score"]:
        print(f"To be scored again, with no training: {counted(plan['runs_to_score'], 'run')}.")
    for reason in plan["redo"]:
        print(f"To be redone, with --rerun: {reason}.")
    for problem in plan["problems"]:
        print(f"It cannot run here yet{', and was timed without this network' if timed else ''}: {problem}")


def _power_sentences(power: dict[str, Any], subject: str) -> str:
    from sketchlab.analysis.looks import MOST_SEEDS
    from sketchlab.metrics import metric_named
    from sketchlab.report.words import bound

    if power["unit"] == "SD":
        size = f"{power['effect']:.1f} standard deviations of a paired difference, which the first runs will measure"
    else:
        size = f"{bound(power['effect'], metric := metric_named(power['unit']))} in {metric.title}"
    text = f"{subject}, with up to {power['seeds']} seeds, has an 80% chance of finding an effect of {size}."
    if not power["seeds_to_halve"]:
        return f"{text} Halving that would take over {MOST_SEEDS} seeds, or a smaller margin."
    hours = f" ({power['hours_to_halve']:,.2f} hours)" if power["hours_to_halve"] else ""
    runs = counted(power["runs_to_halve"], "more run")
    return f"{text} Halving that takes ablation.seeds.max={power['seeds_to_halve']}: up to {runs}{hours}."


def _span(least: float, most: float, form: str) -> str:
    low, high = format(least, form), format(most, form)
    return low if low == high else f"{low} to {high}"
