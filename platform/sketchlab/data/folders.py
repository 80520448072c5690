"""What the names of folders mean, and which folders belong together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sketchlab.data.pairing import Split
from sketchlab.errors import UserError, reading_files, some
from sketchlab.images import IMAGE_SUFFIXES, list_files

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
class FolderTags:
    """What a folder holds: CUHK_training_cropped_photos has the set CUHK_cropped, the split train, the role photo."""

    set: str = ""
    split: Split | None = None
    role: Role | None = None

    def nested(self, inner: "FolderTags") -> "FolderTags":
        """The tags of a folder inside this one."""
        return FolderTags(joined(self.set, inner.set), inner.split or self.split, inner.role or self.role)


def tags_of(name: str) -> FolderTags:
    if lettered := _LETTERED.fullmatch(name.casefold()):
        return FolderTags("", SPLIT_WORDS.get(lettered[1]), "A" if lettered[2] == "a" else "B")
    words = _WORD.findall(name)
    role = _ROLE_WORDS.get(words[-1].casefold()) if words else None
    words = words[:-1] if role else words
    splits = [SPLIT_WORDS[word.casefold()] for word in words if word.casefold() in SPLIT_WORDS]
    if not (role or splits):
        return FolderTags(name)
    rest = "_".join(word for word in words if word.casefold() not in SPLIT_WORDS)
    return FolderTags(rest, splits[-1] if splits else None, role)


def joined(*names: str) -> str:
    return "/".join(filter(None, names))


def subfolders(parent: Path) -> list[Path]:
    ignored = (".", "__macosx", "lost+found", "@eadir", "$recycle.bin", "system volume information")
    with reading_files():
        named = [path for path in parent.iterdir() if not path.name.casefold().startswith(ignored)]
        return sorted(filter(Path.is_dir, named))


def photo_folders(root: Path) -> list[Path]:
    """DIR/photos and DIR/<split>/photos, or else DIR itself. Unlike a data set, they need no sketches or splits."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Give a data set's folder, or a folder of photos.")
    parents = [root, *subfolders(root)]
    nested = [folder for parent in parents if (folder := subfolder(parent, PHOTO_FOLDERS)) and files_in(folder)]
    if not (nested or files_in(root)):
        raise UserError(f"There are no photos in {root}. Put them in it, in its photos/, or in its train/photos/.")
    return nested or [root]


def home_of(photos: Path) -> Path:
    """The folder that holds these photos' masks/ and sketches/: the parent of photos/, or else the folder itself."""
    spelled_out = photos if photos.name else photos.absolute()  # "." has no name
    return spelled_out.parent if spelled_out.name.casefold() in PHOTO_FOLDERS else photos


def mask_folder(photos: Path) -> Path:
    return subfolder(home_of(photos), MASK_FOLDERS) or home_of(photos) / MASK_FOLDERS[0]


def subfolder(parent: Path, names: Sequence[str]) -> Path | None:
    found = [folder for folder in subfolders(parent) if folder.name.casefold() in names]
    if len(found) > 1:
        raise UserError(f"{some(found)} have the same role. Keep one, and rename the others.")
    return found[0] if found else None


def files_in(folder: Path | None, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    with reading_files():
        return list_files(folder, suffixes) if folder and folder.is_dir() else []
