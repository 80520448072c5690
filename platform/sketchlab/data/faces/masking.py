"""Makes the masks that a folder of photos lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sketchlab.data.components import BROWS, COMPONENTS, EYES, LIPS, MASK_SUFFIXES, NOSE, SKIN
from sketchlab.data.faces.files import encode_labels, encode_soft, make_writable_folder, write_file
from sketchlab.data.faces.listing import files_in, mask_folder, photo_folders, require_distinct_names
from sketchlab.data.folders import PHOTO_FOLDERS, SKETCH_FOLDERS
from sketchlab.data.pairing import match
from sketchlab.errors import UserError
from sketchlab.images import Pixels, read_picture
from sketchlab.progress import say, tracked

SOFT_LAYOUT = "helen11"

# Shares of the photo. A face an eighth of the photo's width has about 1.5% of skin, and features of 0.03% each.
LEAST_SKIN = 5e-3
LEAST_FEATURE = 1e-4


@dataclass(frozen=True)
class Job:
    photo: Path
    target: Path
    existing: Path | None  # its name or format may differ from the target's


@dataclass
class Masked:
    folders: list[Path]
    kept: int
    written: int = 0
    problems: list[str] = field(default_factory=list)


def make_masks(root: Path, out: Path | None, parser_name: str, *, soft: bool, overwrite: bool, batch: int) -> Masked:
    jobs = [job for folder in photo_folders(root) for job in _jobs(folder, _target_folder(root, folder, out), soft)]
    to_do = [job for job in jobs if overwrite or job.existing is None]
    result = Masked(sorted({job.target.parent for job in jobs}), kept=len(jobs) - len(to_do))
    if not to_do:
        return result
    for folder in {job.target.parent for job in to_do}:
        make_writable_folder(folder)

    from sketchlab.data.faces.parser import FaceParser  # torch takes seconds to import

    parser = FaceParser(parser_name)
    say(f"Parsing with {parser_name} on {parser.device}.")
    starts = range(0, len(to_do), batch)
    for start in tracked(starts, f"Parsing in batches of {batch}", len(starts)):
        photos = _read_photos(to_do[start : start + batch], result.problems)
        for job, masks in zip(photos, parser(list(photos.values())) if photos else [], strict=True):
            if (content := _encode(masks, soft)) is None:
                result.problems.append(f"No face was found in {job.photo}.")
                continue
            write_file(job.target, content)
            if job.existing and not job.existing.samefile(job.target):  # two masks for a photo would be ambiguous
                job.existing.unlink()
            result.written += 1
    return result


def shows_a_face(masks: Pixels) -> bool:
    """Skin and any two features, since glasses, a fringe or a hand may hide the others."""
    labels = masks.argmax(2).ravel()
    shares = np.bincount(labels, minlength=len(COMPONENTS)) / labels.size
    return bool(shares[SKIN] >= LEAST_SKIN and (shares[[BROWS, EYES, NOSE, LIPS]] >= LEAST_FEATURE).sum() >= 2)


def _encode(masks: Pixels, soft: bool) -> bytes | None:
    """The file's content, unless the parser found no face."""
    if not shows_a_face(masks):
        return None
    try:
        return encode_soft(masks, SOFT_LAYOUT) if soft else encode_labels(masks, None)
    except UserError:  # its advice is about files that the user made
        return None


def _target_folder(root: Path, photos: Path, out: Path | None) -> Path:
    if out is None:
        return mask_folder(photos)
    target = out if photos == root else out / mask_folder(photos).relative_to(root)
    if target.resolve() == photos.resolve() or target.resolve().name.casefold() in PHOTO_FOLDERS + SKETCH_FOLDERS:
        raise UserError(f"--out would put the masks among the pictures in {target}. Choose another folder.")
    return target


def _jobs(photo_folder: Path, target_folder: Path, soft: bool) -> list[Job]:
    photos = files_in(photo_folder)
    require_distinct_names(photos)
    masks = files_in(target_folder, MASK_SUFFIXES)
    # A mask of the photo's own name counts even where a second one makes the match ambiguous.
    by_stem, matched = {mask.stem: mask for mask in masks}, dict(match(photos, masks).pairs)
    suffix = ".mat" if soft else ".png"
    return [
        Job(photo, target_folder / f"{photo.stem}{suffix}", matched.get(photo, by_stem.get(photo.stem)))
        for photo in photos
    ]


def _read_photos(jobs: Sequence[Job], problems: list[str]) -> dict[Job, Pixels]:
    photos = {}
    for job in jobs:
        try:
            photos[job] = read_picture(job.photo)
        except UserError as error:
            problems.append(str(error))
    return photos
