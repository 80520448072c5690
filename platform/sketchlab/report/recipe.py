"""What it takes to repeat a study."""

import shlex

import yaml

from sketchlab.errors import counted
from sketchlab.progress import duration
from sketchlab.record.events import BUILT_IN
from sketchlab.record.state import State
from sketchlab.record.study import StudySpec
from sketchlab.report import words


def study_yaml(study: StudySpec) -> str:
    """The study as a file for `sketchlab run`, with the command line's changes worked in."""
    document = {key: value for key, value in study.document.items() if key != "upload_faces"}
    document["bases"] = {
        name: {"base" if part == "settings" else part: value for part, value in base.items() if value}
        for name, base in document.get("bases", {}).items()
    }
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)


def command(state: State) -> str:
    data = state.declared.data
    return shlex.join(["sketchlab", "run", "study.yaml", *([] if data == BUILT_IN else ["--data", data])])


def facts(state: State) -> dict[str, str]:
    declared, allocation, budget = state.declared, state.declared.allocation, state.study.gpu_hours
    devices = ", ".join(dict.fromkeys(run.device for run in state.active() if run.device))
    precisions = dict.fromkeys(str(run.proposal.settings["train.precision"]) for run in state.active())
    return {
        "Last launched as": shlex.join(declared.arguments),
        "Data": declared.data,
        **{f"Pairs of {words.subject(state, base)}": _pairs(state, base) for base in state.study.bases},
        "Code": _digests(state, None, ("training version",)),
        "Hardware": f"{devices or 'none has reported'}; {counted(allocation.workers, 'worker')} a run, each with "
        f"{allocation.gpus:g} GPU and {allocation.cpus} CPU; {allocation.concurrency} at a time",
        "Precision": ", ".join(precisions) or declared.precision,
        "Spend": f"{state.gpu_hours:.3g} GPU hours{f' of {budget:g}' if budget else ''}, where a worker without a GPU "
        f"counts as one with; {duration(state.updated - state.declarations[0].time)} from first entry to last",
        "Versions": ", ".join(f"{package} {version}" for package, version in declared.versions.items()),
    }


def _pairs(state: State, base: str) -> str:
    counts = ", ".join(f"{count} {split}" for split, count in state.declared.pairs[base].items())
    digests = [_digests(state, base, ("training pairs", "validation pairs")), f"test {state.declared.test_sets[base]}"]
    return f"{counts}. Digests: {', '.join(filter(None, digests))}"


def _digests(state: State, base: str | None, keys: tuple[str, ...]) -> str:
    identities = [run.proposal.training_key for run in state.active() if base in (None, run.proposal.base)]
    return ", ".join(dict.fromkeys(f"{key.split()[0]} {of[key]}" for key in keys for of in identities if of.get(key)))
