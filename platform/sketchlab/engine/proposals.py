"""Enters a run in the record, and turns it into a task."""

import hashlib
import json

from sketchlab.config.settings import Keys
from sketchlab.preflight.setup import Setup
from sketchlab.record.events import Phase, Proposed
from sketchlab.record.journal import Record
from sketchlab.record.state import Run
from sketchlab.training.assets import Assets
from sketchlab.training.loop import Task


def propose(
    record: Record, setup: Setup, base: str, row: str, phase: Phase, number: int, searched: Keys, seed_offset: int = 0
) -> Run:
    """Takes back a retired run that did exactly this work, or else enters a new one."""
    settings = setup.settings(base, row, searched, seed_offset, phase)
    identity = setup.identity(base, settings)
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    twins = (
        run.id
        for run in record.state.runs.values()
        if run.retired and run.proposal.identity == identity and run.proposal.phase == phase
    )
    name = next(twins, f"{base}-{len(record.state.runs) + 1:03d}-{digest}")
    record.append(
        Proposed(
            run=name,
            base=base,
            phase=phase,
            variant=row,
            number=number,
            seed_offset=seed_offset,
            searched=searched,
            settings=settings.dotted(),
            identity=identity,
        )
    )
    return record.state.runs[name]


def resume(run: Run, record: Record) -> None:
    """Enters in the record that a run with work left is launched again."""
    if run.status in ("failed", "stopped"):
        record.append(run.proposal.again())
    elif run.status == "finished" and not record.restore_generator(run.id):
        record.append(run.proposal.again(restart=True))


def task_for(run: Run, record: Record, setup: Setup, assets: Assets, test: bool) -> Task:
    # From the study, not the proposal: the batch of one worker may have changed with the number of workers.
    proposal = run.proposal
    settings = setup.settings(proposal.base, proposal.variant, proposal.searched, proposal.seed_offset, proposal.phase)
    return Task(
        run.id, settings, assets, record.run_folder(run.id), setup.study.objective, test, setup.sources(settings)
    )
