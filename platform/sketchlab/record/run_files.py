"""The files in a run's folder. Checkpoints are large, so each is kept only while resuming could need it."""

from sketchlab.storage import Folder

GENERATOR = "generator.safetensors"
SETTINGS = "settings.json"
MODEL_FILES = (SETTINGS, GENERATOR)
ORIGIN = "run.txt"  # in best/<base>: the run that the other files are from. It is written last.


def checkpoint_name(epoch: int) -> str:
    return f"checkpoint-{epoch:07d}.safetensors"


def epoch_of(checkpoint: str) -> int:
    return int(checkpoint.removeprefix("checkpoint-").removesuffix(".safetensors"))


def checkpoints(folder: Folder) -> list[str]:
    """The latest first."""
    return [name for name in reversed(folder.names()) if name.startswith("checkpoint-")]


def remove_checkpoints(folder: Folder, keep: int = 0) -> None:
    for name in checkpoints(folder)[keep:]:
        folder.remove(name)
