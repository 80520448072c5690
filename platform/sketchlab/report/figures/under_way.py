"""Draws with a run that has not ended. This stands outside `training`, where any edit makes recorded runs stale."""

import tempfile

from sketchlab.errors import UserError
from sketchlab.inference.predictor import Predictor
from sketchlab.record.run_files import GENERATOR, epoch_of
from sketchlab.record.state import Run
from sketchlab.record.tensor_files import read_tensors, under, write_tensors
from sketchlab.storage import Folder


def predictor_at(checkpoint: str, run: Run, folder: Folder, device: str | None) -> Predictor:
    """With the weights that a validation would have scored there."""
    try:
        tensors, _ = read_tensors(folder, checkpoint)
    except FileNotFoundError:
        raise UserError(f"{run.title} has moved on from the checkpoint that was chosen. Try again.") from None
    weights = under("average.", tensors) or under("generator.", tensors)
    with tempfile.TemporaryDirectory() as scratch:
        note = {"settings": run.proposal.settings, "epoch": epoch_of(checkpoint)}
        write_tensors(Folder.at(scratch), GENERATOR, weights, note)
        return Predictor.load(scratch, device)
