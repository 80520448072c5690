"""Real studies, small enough to train in seconds."""

import torch

from sketchlab.config.load import load_study
from sketchlab.engine.runner import StudyRunner
from sketchlab.preflight.setup import set_up
from sketchlab.preflight.stale import declare, refuse_stale_work
from sketchlab.record.events import Ended
from sketchlab.record.journal import writing
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import execute

TINY = {
    "model.name": "cgan",
    "model.width": 4,
    "data.size": "32x32",
    "train.epochs": 2,
    "train.batch": 16,
    "train.precision": "float32",
    "eval.metrics": ["scoot", "fsim"],
    "eval.gain": ["scoot", "fsim"],
    "eval.every": 1,
    "eval.size": "32x32",
}


def outcomes(record, test=True):
    """All that a study found, for comparing it with another."""
    return {
        (run.title, run.proposal.phase): (
            run.proposal.settings,
            run.status,
            run.losses,
            {epoch: scored.scores for epoch, scored in run.validations.items()},
            test and run.test and run.test.scores,
        )
        for run in record.state.active()
    }


def run_without_ray(document, out, overrides=None, data=None, rerun=False, messages=None, fails=None, keep_stale=False):
    """The real study runner and training loop, one run after another. It breaks off after `messages`, as if killed.

    The runs for which `fails` is true end in an error, as on a card that is too small.
    """
    setup = set_up(load_study(document, overrides), data)
    with writing(Folder.at(out) / setup.study.name) as record:
        declare(setup, record, refuse_stale_work(setup, record, rerun, keep_stale))
        runner = StudyRunner(setup, record)
        seen = 0
        while task := runner.next_task():
            failing = fails and fails(record.state.runs[task.run])
            failure = [Ended(run=task.run, status="failed", message="RuntimeError: the card is too small")]
            for message in failure if failing else execute(task, ProcessGroup(torch.device("cpu"))):
                going = runner.observe(message)
                if (seen := seen + 1) == messages:
                    return record
                if not going:
                    break
    return record
