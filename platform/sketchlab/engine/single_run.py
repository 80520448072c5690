"""One run in this process, with a record like a study's."""

from dataclasses import replace

import torch

from sketchlab.config.study import BASE
from sketchlab.engine.proposals import propose, resume, task_for
from sketchlab.errors import MEMORY_ADVICE, OUT_OF_MEMORY, UserError
from sketchlab.preflight.setup import Setup
from sketchlab.progress import Progress, say
from sketchlab.record.events import Allocation, Ended, Reported
from sketchlab.record.journal import Record
from sketchlab.record.state import Run
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import Task, execute


def train_here(setup: Setup, record: Record, device: torch.device, test: bool) -> None:
    """Resumes the run that has these very settings and data, or adds one beside the folder's others."""
    state = record.state
    if any(run.proposal.phase != "train" for run in state.runs.values()):
        raise UserError(f"{record.folder} holds a study. Give this run another name, or another --out.")
    cpus = setup.study.resources.cpus or torch.get_num_threads()
    torch.set_num_threads(cpus)
    setup = replace(setup, allocation=Allocation(gpus=device.type == "cuda", cpus=cpus))
    record.append(setup.declaration())
    identity = setup.identity(BASE, setup.settings(BASE, BASE, {}))
    if run := next((run for run in state.runs.values() if run.proposal.identity == identity), None):
        record.append(run.proposal.again())
    else:
        run = propose(record, setup, BASE, BASE, "train", len(state.runs) + 1, {})
    if run.lacks_work(test):
        resume(run, record)
        _follow(task_for(run, record, setup, setup.inputs[BASE].assets(), test), run, record, device)


def _follow(task: Task, run: Run, record: Record, device: torch.device) -> None:
    epochs, before = run.epochs, run.epoch / run.epochs
    try:
        with Progress("Training") as progress:

            def on_step(done: float) -> None:
                progress.update(done / epochs, f"epoch {min(int(done) + 1, epochs)} of {epochs}", done_before=before)

            for message in execute(task, ProcessGroup(device), on_step):
                if isinstance(message, Reported | Ended):
                    record.append(message)
                if isinstance(message, Reported) and (found := message.evaluation):
                    scores = ", ".join(f"{metric} {score:.4f}" for metric, score in found.scores.items())
                    say(f"Epoch {message.epoch}, {found.split}: {scores}")
    except BaseException as error:
        if not run.settled:
            status = "failed" if isinstance(error, Exception) else "stopped"
            record.append(Ended(run=run.id, status=status, message=repr(error)))
        if OUT_OF_MEMORY.search(repr(error)):
            raise UserError(MEMORY_ADVICE) from error
        raise
