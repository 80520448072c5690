"""Enters a run in the record, and turns it into a task."""

from sketchlab.config.imports import sources_of
from sketchlab.config.plugins import references
from sketchlab.config.settings import Settings
from sketchlab.preflight.inputs import BaseInputs
from sketchlab.preflight.stale import comparable
from sketchlab.record.events import Proposed
from sketchlab.record.journal import Record
from sketchlab.record.keys import digest
from sketchlab.record.run_files import DRAWINGS
from sketchlab.record.state import Run
from sketchlab.training.assets import Assets
from sketchlab.training.evaluation import drawings_file_for
from sketchlab.training.loop import Task


def propose(record: Record, proposal: Proposed, inputs: BaseInputs, settings: Settings) -> Run:
    """Takes back a run that did exactly this work and that nothing else uses, or else enters a new one."""
    runs = record.state.runs
    for old in (run.proposal for run in runs.values() if run.retired or run.proposal.phase == "train"):
        if (old.phase, old.training_key) == (proposal.phase, proposal.training_key):
            old, new = comparable(old, proposal, inputs, settings)
            if new.code in (old.code, old.accepted_code) and not inputs.has_drifted(old, settings):
                number = old.number if old.phase == "train" else new.number
                accepted = None if new.code == old.code else new.code
                record.append(
                    new.again(run=old.run, probe=old.probe, number=number, code=old.code, accepted_code=accepted)
                )
                return runs[old.run]
    name = f"{proposal.base}-{len(runs) + 1:03d}-{digest([proposal.training_key, proposal.code])}"
    record.append(proposal.again(run=name, probe=inputs.probe(settings) if proposal.code else None))
    return runs[name]


def launch(run: Run, record: Record, inputs: BaseInputs, settings: Settings, assets: Assets, test: bool) -> Task:
    """Makes the task for a run with work left, and enters in the record if that work starts again."""
    folder = record.run_folder(run.id)
    if run.status in ("failed", "stopped"):
        record.append(run.proposal.again())
    elif run.status == "finished" and not (
        folder.has(drawings_file_for(inputs.dataset, settings)) or record.restore_generator(run.id)
    ):
        for name in folder.names():
            if name.startswith(DRAWINGS):  # they are by the weights that are gone
                folder.remove(name)
        record.append(run.proposal.again(restart=True))
    sources = sources_of([*references(settings), *settings.eval.own_metrics.values()])
    return Task(run.id, settings, assets, folder, run.proposal.objective, test, sources)
