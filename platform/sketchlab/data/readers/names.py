"""What the name of a folder or a list says about its content."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sketchlab.data.listing import Split

Role = Literal["photo", "sketch", "mask", "A", "B"]

PHOTO_FOLDERS = ("photos", "photo", "images", "image", "imgs", "img")
SKETCH_FOLDERS = ("sketches", "sketch", "ground_truth", "drawings", "drawing", "gt")
MASK_FOLDERS = ("masks", "mask", "mat")
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "valset", "validationset"), "val"),
    **dict.fromkeys(("test", "testing", "test_rename", "testset", "testingset"), "test"),
}

_ROLE_WORDS: dict[str, Role] = {
    **dict.fromkeys(PHOTO_FOLDERS, "photo"),
    **dict.fromkeys(SKETCH_FOLDERS, "sketch"),
    **dict.fromkeys(MASK_FOLDERS, "mask"),
}
_WORD = re.compile(r"ground_truth|test_rename|[^\s._-]+", re.IGNORECASE)
_LETTERED = re.compile(rf"({'|'.join(SPLIT_WORDS)})?[ _-]?([ab])")


@dataclass(frozen=True)
class Meaning:
    """CUHK_training_cropped_photos is the training split and the photos of the set CUHK_cropped."""

    set: str = ""
    split: Split | None = None
    role: Role | None = None

    def then(self, inner: "Meaning") -> "Meaning":
        """The meaning of a folder inside this one."""
        return Meaning(joined(self.set, inner.set), inner.split or self.split, inner.role or self.role)


def meaning(name: str) -> Meaning:
    if lettered := _LETTERED.fullmatch(name.casefold()):
        return Meaning("", SPLIT_WORDS.get(lettered[1]), "A" if lettered[2] == "a" else "B")
    words = _WORD.findall(name)
    role = _ROLE_WORDS.get(words[-1].casefold()) if words else None
    words = words[:-1] if role else words
    splits = [SPLIT_WORDS[word.casefold()] for word in words if word.casefold() in SPLIT_WORDS]
    if not (role or splits):
        return Meaning(name)
    rest = "_".join(word for word in words if word.casefold() not in SPLIT_WORDS)
    return Meaning(rest, splits[-1] if splits else None, role)


def joined(*names: str) -> str:
    return "/".join(filter(None, names))


def subfolders(parent: Path) -> list[Path]:
    strays = (".", "__macosx", "lost+found", "@eadir", "$recycle.bin", "system volume information")
    return sorted(path for path in parent.iterdir() if not path.name.casefold().startswith(strays) and path.is_dir())
