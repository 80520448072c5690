"""The files in a run's folder: its checkpoints while it trains, then its generator and its test drawings."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from zipfile import BadZipFile, ZipFile, ZipInfo

from PIL import Image

from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size, from_pillow
from sketchlab.storage import Folder

GENERATOR = "generator.safetensors"
SETTINGS = "settings.json"
MODEL_FILES = (SETTINGS, GENERATOR)
ORIGIN = "run.txt"  # in best/<base>: the run that the other files are from. It is written last.
DRAWINGS = "test-drawings-"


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


@dataclass(frozen=True)
class Drawing:
    name: str  # of its pair
    png: bytes
    is_blank: bool

    def pixels(self) -> Pixels:
        return from_pillow(Image.open(io.BytesIO(self.png)))


def drawings_name(references: str, size: Size | None) -> str:
    """Named by the digest of the test pairs and by `eval.size`, so that drawings of other pairs are never scored."""
    return f"{DRAWINGS}{references}{f'-{size[0]}x{size[1]}' if size else ''}.zip"


def plain_name(drawings: str) -> str:
    """Of the same pairs, drawn with the last step's own weights."""
    return drawings.replace(".zip", "-plain.zip")


def write_drawings(folder: Folder, name: str, drawings: Sequence[Drawing], epoch: int) -> None:
    with folder.staged(name) as path, ZipFile(path, "w") as archive:
        archive.comment = str(epoch).encode()
        for drawing in drawings:
            entry = ZipInfo(f"{drawing.name}.png")
            entry.comment = b"blank" * drawing.is_blank
            archive.writestr(entry, drawing.png)


def read_drawings(folder: Folder, name: str) -> tuple[list[Drawing], int]:
    """The drawings in the order of their pairs, and the epoch of the weights that drew them."""
    try:
        with ZipFile(io.BytesIO(folder.read(name))) as archive:
            entries = archive.infolist()
            drawings = [Drawing(each.filename[:-4], archive.read(each), bool(each.comment)) for each in entries]
            return drawings, int(archive.comment)
    except (BadZipFile, ValueError):
        raise UserError(f"{folder}/{name} is damaged. Restore or remove it.") from None
