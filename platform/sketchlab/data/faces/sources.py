"""Gathers the files of each face that is to be aligned."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sketchlab.data.components import MASK_SUFFIXES
from sketchlab.data.faces.landmarks import LANDMARK_SUFFIXES
from sketchlab.data.faces.listing import (
    files_in,
    home_of,
    mask_folder,
    photo_folders,
    require_distinct_names,
    subfolder_named,
)
from sketchlab.data.folders import PHOTO_FOLDERS, SKETCH_FOLDERS
from sketchlab.data.pairing import folded_stem, match
from sketchlab.errors import UserError

LANDMARK_FOLDERS = ("landmarks", "points", "photo_landmarks", "photo_points")
SKETCH_LANDMARK_FOLDERS = ("sketch_landmarks", "sketch_points")


@dataclass(frozen=True)
class Face:
    split_folder: Path  # relative, and empty where there are no splits
    photo: Path
    sketch: Path | None
    mask: Path | None
    landmarks: Path | None
    sketch_landmarks: Path | None


def find_faces(root: Path, landmarks: Path | None, sketch_landmarks: Path | None) -> tuple[list[Face], list[str]]:
    """The faces, and the problems of the files that belong to none."""
    faces, problems = [], []
    for folder in photo_folders(root):
        home = home_of(folder)
        split = Path() if folder == root else home.relative_to(root)
        sketch_folder = subfolder_named(home, SKETCH_FOLDERS)
        photos, sketches = files_in(folder), files_in(sketch_folder)
        require_distinct_names(photos)
        sketch_of: dict[Path, Path | None] = dict.fromkeys(photos)
        if sketches:
            sketched = match(photos, sketches)
            sketch_of = dict(sketched.pairs)
            problems += sketched.problems

        shared = _chosen(landmarks, split) or subfolder_named(home, LANDMARK_FOLDERS)
        for_photos = _landmark_files(shared, PHOTO_FOLDERS) + files_in(folder, LANDMARK_SUFFIXES)
        # Where the names differ, as in CUHK, one folder can hold the landmarks of both.
        sketch_names = set(map(folded_stem, sketches)) - set(map(folded_stem, photos))
        sketches_own = _chosen(sketch_landmarks, split) or subfolder_named(home, SKETCH_LANDMARK_FOLDERS)
        for_sketches = [
            *(path for path in for_photos if folded_stem(path) in sketch_names),
            *files_in(shared and subfolder_named(shared, SKETCH_FOLDERS), LANDMARK_SUFFIXES),
            *_landmark_files(sketches_own, SKETCH_FOLDERS),
            *files_in(sketch_folder, LANDMARK_SUFFIXES),
        ]
        masks = _partners(photos, files_in(mask_folder(folder), MASK_SUFFIXES))
        points = _partners(photos, [path for path in for_photos if folded_stem(path) not in sketch_names])
        points |= _partners(sketches, for_sketches)
        faces += [
            Face(split, photo, sketch, masks.get(photo), points.get(photo), sketch and points.get(sketch))
            for photo, sketch in sketch_of.items()
        ]
    return faces, problems


def _chosen(folder: Path | None, split: Path) -> Path | None:
    """A folder named on the command line may have a subfolder for each split."""
    if folder is None:
        return None
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the landmark files.")
    return folder / split if (folder / split).is_dir() else folder


def _landmark_files(folder: Path | None, subfolders: Sequence[str]) -> list[Path]:
    return files_in(folder and (subfolder_named(folder, subfolders) or folder), LANDMARK_SUFFIXES)


def _partners(pictures: Sequence[Path], files: Sequence[Path]) -> dict[Path, Path]:
    """Spare files and pictures without one are no mistake here, but two files for one picture are."""
    files = list({path.resolve(): path for path in files}.values())
    names = set(map(folded_stem, pictures))
    require_distinct_names([path for path in files if folded_stem(path) in names])
    return dict(match(pictures, files).pairs)
