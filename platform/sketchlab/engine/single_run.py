"""One run in this process, without Ray. Its folder has a record like a study's, in which each run stands alone."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import AfterValidator

from sketchlab.config.generators import outline
from sketchlab.config.imports import look_again
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys
from sketchlab.config.study import BASE, FolderName, Part, Resources
from sketchlab.config.values import validated
from sketchlab.config.yaml_text import flatten
from sketchlab.engine.proposals import launch, propose
from sketchlab.errors import MEMORY_ADVICE, OUT_OF_MEMORY, UserError
from sketchlab.hardware import choose_device, fastest_precision
from sketchlab.preflight.inputs import prepare_inputs
from sketchlab.preflight.setup import announce, declaration
from sketchlab.progress import Progress, say
from sketchlab.record.events import Allocation, Ended, Reported, StudySpec
from sketchlab.record.journal import Record
from sketchlab.record.state import Run
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import Task, execute

TRAIN = "train"  # the default folder of single runs


class RunOptions(Part):
    """The keys of a study that also apply to a single run."""

    name: FolderName = TRAIN
    objective: Annotated[str, AfterValidator(str.lower)] = "gain"
    resources: Resources = Resources()
    keep: str = "all"
    upload_faces: bool = False


class SingleRun:
    """It is checked when it is made, so that a mistake leaves nothing in the record."""

    def __init__(self, overrides: Keys, data: Path | str | None, device: str | None, test: bool) -> None:
        look_again()
        keys, resources = flatten(overrides), {}
        for key in [key for key in keys if key.startswith("resources.")]:
            resources[key.removeprefix("resources.")] = keys.pop(key)
        own = {key: keys.pop(key) for key in RunOptions.model_fields if key in keys}
        self.options = options = validated(RunOptions, own | {"resources": resources})
        if options.resources.workers > 1 or any(key.startswith(("search", "ablation", "budget")) for key in keys):
            raise UserError("`train` is one run in one process. For a search, an ablation, a budget or DDP, use `run`.")
        if device is None and options.resources.gpus is not None:
            device = "cuda" if options.resources.gpus else "cpu"
        settings = resolve(keys)
        outline(settings)  # the generator's constructor checks its own arguments
        self._data, self._test, self._device = data, test, choose_device(device)
        self._settings = settings.with_precision(fastest_precision(self._device))
        self._inputs = prepare_inputs([settings], options.objective, data, test)
        announce({BASE: self._inputs}, data)

    def train(self, record: Record) -> None:
        """Resumes the run that has this training key, or adds one beside the folder's others."""
        options, inputs, settings, runs = self.options, self._inputs, self._settings, record.state.runs
        if any(run.proposal.phase != "train" for run in runs.values()):
            raise UserError(f"{record.folder} holds a study. Give this run another name, or another --out.")
        torch.set_num_threads(cpus := options.resources.cpus or torch.get_num_threads())
        spec = StudySpec(name=options.name, objective=options.objective, upload_faces=options.upload_faces)
        allocation = Allocation(gpus=self._device.type == "cuda", cpus=cpus)
        record.append(declaration(spec, self._data, {BASE: inputs}, allocation, fastest_precision(self._device)))
        labels = {"base": BASE, "variant": BASE, "phase": "train", "number": len(runs) + 1}
        run = propose(record, inputs.proposal(settings, 1, searched={}, seed_offset=0, **labels), inputs, settings)
        if run.lacks_work(self._test):
            _follow(launch(run, record, inputs, settings, inputs.assets(), self._test), run, record, self._device)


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
