"""Finds photos, and the folders beside them. Unlike a data set, they need no sketches and no splits."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sketchlab.data.folders import MASK_FOLDERS, PHOTO_FOLDERS, reading, subfolders
from sketchlab.data.pairing import folded_stem
from sketchlab.errors import UserError, some
from sketchlab.images import IMAGE_SUFFIXES, list_files


def photo_folders(root: Path) -> list[Path]:
    """DIR/photos and DIR/<split>/photos, or else DIR itself."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Give a data set's folder, or a folder of photos.")
    with reading():
        parents = [root, *subfolders(root)]
    nested = [folder for parent in parents if (folder := subfolder_named(parent, PHOTO_FOLDERS)) and files_in(folder)]
    if not (nested or files_in(root)):
        raise UserError(f"There are no photos in {root}. Put them in it, in its photos/, or in its train/photos/.")
    return nested or [root]


def home_of(photos: Path) -> Path:
    """Where the folders that go with these photos lie. A folder with a name of its own keeps them inside it."""
    spelled_out = photos if photos.name else photos.absolute()  # "." has no name
    return spelled_out.parent if spelled_out.name.casefold() in PHOTO_FOLDERS else photos


def mask_folder(photos: Path) -> Path:
    return subfolder_named(home_of(photos), MASK_FOLDERS) or home_of(photos) / MASK_FOLDERS[0]


def subfolder_named(parent: Path, names: Sequence[str]) -> Path | None:
    with reading():
        found = [folder for folder in subfolders(parent) if folder.name.casefold() in names]
    if len(found) > 1:
        raise UserError(f"{some(found)} have the same role. Keep one, and rename the others.")
    return found[0] if found else None


def files_in(folder: Path | None, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    with reading():
        return list_files(folder, suffixes) if folder and folder.is_dir() else []


def require_distinct_names(photos: Sequence[Path]) -> None:
    counts = Counter(map(folded_stem, photos))
    if twins := [photo for photo in photos if counts[folded_stem(photo)] > 1]:
        raise UserError(f"{some(twins)} have the same name. Remove the spare files, or rename them.")
