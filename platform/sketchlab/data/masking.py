"""`sketchlab masks`: makes the masks that a folder of photos lacks."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sketchlab.data.components import BROWS, COMPONENTS, EYES, LIPS, NOSE, SKIN
from sketchlab.data.folders import PHOTO_FOLDERS, SKETCH_FOLDERS, files_in, mask_folder, photo_folders
from sketchlab.data.mask_files import MASK_SUFFIXES, encode_masks
from sketchlab.data.pairing import distinctly_named, match
from sketchlab.errors import UserError
from sketchlab.images import Pixels, read_picture
from sketchlab.progress import say, tracked
from sketchlab.storage import make_writable_folder, write_file

SOFT_LAYOUT = "helen11"

# Shares of the photo. A face an eighth of the photo's width has about 1.5% of skin, and features of 0.03% each.
MIN_SKIN = 5e-3
MIN_FEATURE = 1e-4


@dataclass(frozen=True)
class MaskJob:
    photo: Path
    target: Path
    existing: Path | None  # the photo's present mask, whose name or format may differ from the target's


@dataclass
class MaskResult:
    folders: list[Path]
    kept: int
    written: int = 0
    problems: list[str] = field(default_factory=list)


def make_masks(root: Path, out: Path | None, model: str, *, soft: bool, overwrite: bool, batch: int) -> MaskResult:
    jobs = [job for folder in photo_folders(root) for job in _jobs(folder, _target_folder(root, folder, out), soft)]
    to_do = [job for job in jobs if overwrite or job.existing is None]
    result = MaskResult(sorted({job.target.parent for job in jobs}), kept=len(jobs) - len(to_do))
    if not to_do:
        return result
    for folder in {job.target.parent for job in to_do}:
        make_writable_folder(folder)

    from sketchlab.data.face_parser import FaceParser  # torch takes seconds to import

    parser = FaceParser(model)
    say(f"Parsing with {model} on {parser.device}.")
    starts = range(0, len(to_do), batch)
    for start in tracked(starts, f"Parsing in batches of {batch}", len(starts)):
        photos = {}
        for job in to_do[start : start + batch]:
            try:
                photos[job] = read_picture(job.photo)
            except UserError as error:
                result.problems.append(str(error))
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
    """A face needs skin and any two features, since glasses, a fringe or a hand may hide the others."""
    labels = masks.argmax(2).ravel()
    shares = np.bincount(labels, minlength=len(COMPONENTS)) / labels.size
    return bool(shares[SKIN] >= MIN_SKIN and (shares[[BROWS, EYES, NOSE, LIPS]] >= MIN_FEATURE).sum() >= 2)


def _encode(masks: Pixels, soft: bool) -> bytes | None:
    """The file's content, unless the parser found no face."""
    try:
        return encode_masks(masks, SOFT_LAYOUT if soft else None, soft) if shows_a_face(masks) else None
    except UserError:  # the mask fails training's checks, whose advice is meant for files that the user made
        return None


def _target_folder(root: Path, photos: Path, out: Path | None) -> Path:
    if out is None:
        return mask_folder(photos)
    target = out if photos == root else out / mask_folder(photos).relative_to(root)
    if target.resolve() == photos.resolve() or target.resolve().name.casefold() in PHOTO_FOLDERS + SKETCH_FOLDERS:
        raise UserError(f"--out would put the masks among the pictures in {target}. Choose another folder.")
    return target


def _jobs(photo_folder: Path, target_folder: Path, soft: bool) -> list[MaskJob]:
    photos, masks = distinctly_named(files_in(photo_folder)), files_in(target_folder, MASK_SUFFIXES)
    # A mask of the photo's own name counts even where a second one makes the match ambiguous.
    by_stem, matched = {mask.stem: mask for mask in masks}, dict(match(photos, masks).pairs)
    suffix = ".mat" if soft else ".png"
    return [
        MaskJob(photo, target_folder / f"{photo.stem}{suffix}", matched.get(photo, by_stem.get(photo.stem)))
        for photo in photos
    ]
