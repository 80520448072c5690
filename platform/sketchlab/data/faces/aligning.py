"""Writes an aligned copy of a folder of faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from sketchlab.data.components import LAYOUTS, find_layout, is_soft, read_masks
from sketchlab.data.faces.centres import mask_centres
from sketchlab.data.faces.files import encode_labels, encode_soft, make_writable_folder, write_file
from sketchlab.data.faces.landmarks import read_landmarks
from sketchlab.data.faces.points import Points, is_upright
from sketchlab.data.faces.sources import Face, find_faces
from sketchlab.data.faces.warp import fit, warp_masks, warp_picture
from sketchlab.errors import UserError
from sketchlab.images import Pixels, encode_png, read_picture, size_of
from sketchlab.progress import tracked


@dataclass(frozen=True, kw_only=True)
class Options:
    landmarks: Path | None = None
    sketch_landmarks: Path | None = None
    one_based: bool = False
    mask_layout: str | None = None
    keep_shape: bool = False


@dataclass
class Aligned:
    problems: list[str]
    by_landmarks: int = 0
    by_masks: int = 0


def align_folder(root: Path, out: Path, options: Options) -> Aligned:
    find_layout(options.mask_layout)
    faces, problems = find_faces(root, options.landmarks, options.sketch_landmarks)
    _check_inputs(root, faces, options)
    _check_output(root, out, faces)
    make_writable_folder(out)
    result = Aligned(problems)
    for face in tracked(faces, "Aligning", len(faces)):
        try:
            contents = _align(face, options)
        except UserError as error:
            result.problems.append(f"{face.photo}: {str(error).removesuffix('.')}.")
            continue
        for source, target in _targets(face, out).items():
            make_writable_folder(target.parent)
            write_file(target, contents[source])
        result.by_landmarks += face.landmarks is not None
        result.by_masks += face.landmarks is None
    return result


def _align(face: Face, options: Options) -> dict[Path, bytes]:
    """The new content of each of the face's files."""
    photo = read_picture(face.photo)
    masks = read_masks(face.mask, options.mask_layout) if face.mask else None
    if masks is not None and size_of(masks) != size_of(photo):
        raise UserError(f"it is {_size(photo)}, but its mask is {_size(masks)}; make the mask again")
    if face.landmarks:
        points = _landmarks_in(face.photo, photo, face.landmarks, options)
    elif masks is not None:
        points = mask_centres(masks)
    else:
        raise UserError("it has neither a landmark file nor a mask")
    matrix = fit(points, options.keep_shape)

    contents = {face.photo: encode_png(warp_picture(photo, matrix))}
    if face.mask and masks is not None:
        moved = warp_masks(masks, matrix)
        # Label maps keep their numbering too, so that the copy is read with the same settings as the original.
        encode = encode_soft if is_soft(face.mask) else encode_labels
        try:
            contents[face.mask] = encode(moved, options.mask_layout)
        except UserError as error:
            raise UserError("its mask shows no face where its points are; check its landmarks and its mask") from error
    if face.sketch:
        sketch = read_picture(face.sketch)
        if face.sketch_landmarks:
            matrix = fit(_landmarks_in(face.sketch, sketch, face.sketch_landmarks, options), options.keep_shape)
        elif size_of(sketch) != size_of(photo):
            raise UserError(
                f"it is {_size(photo)}, but its sketch is {_size(sketch)}; "
                f"give {face.sketch.name} landmarks of its own, beside it or in sketch_landmarks/"
            )
        contents[face.sketch] = encode_png(warp_picture(sketch, matrix))
    return contents


def _landmarks_in(picture_path: Path, picture: Pixels, path: Path, options: Options) -> Points:
    points = read_landmarks(path) - int(options.one_based)
    if (points < 0).any() or (points > size_of(picture)[::-1]).any():
        raise UserError(f"{path} has points outside the picture, which is {_size(picture)}; give x, then y, in pixels")
    if not is_upright(points) and _is_turned_by_exif(picture_path):
        raise UserError(
            f"{path} holds a face that is not upright, so it may ignore the EXIF rotation of {picture_path.name}; "
            "save the picture upright, and find its landmarks again"
        )
    return points


def _is_turned_by_exif(path: Path) -> bool:
    with Image.open(path) as image:
        return bool(image.getexif().get(ExifTags.Base.Orientation, 1) > 1)


def _targets(face: Face, out: Path) -> dict[Path, Path]:
    """The photo comes last, so that an interrupted run leaves no photo without its partners."""
    home = out / face.split_folder
    targets = {}
    if face.mask:
        targets[face.mask] = home / "masks" / f"{face.mask.stem}{'.mat' if is_soft(face.mask) else '.png'}"
    if face.sketch:
        targets[face.sketch] = home / "sketches" / f"{face.sketch.stem}.png"
    return targets | {face.photo: home / "photos" / f"{face.photo.stem}.png"}


def _check_inputs(root: Path, faces: Sequence[Face], options: Options) -> None:
    """Says once what would otherwise be said of every face."""
    if options.landmarks and not any(face.landmarks for face in faces):
        raise UserError(f"No file in {options.landmarks} is named like a photo. Name each after its photo.")
    if options.sketch_landmarks and not any(face.sketch_landmarks for face in faces):
        raise UserError(f"No file in {options.sketch_landmarks} is named like a sketch. Name each after its sketch.")
    if faces and not any(face.landmarks or face.mask for face in faces):
        raise UserError(
            f"The photos in {root} have neither landmark files nor masks. "
            f"Name a folder of landmarks with --landmarks, or run: sketchlab masks {root}"
        )
    if options.mask_layout is None and any(face.mask and is_soft(face.mask) for face in faces):
        raise UserError(f"The .mat masks in {root} need --mask-layout. Choose from: {', '.join(LAYOUTS)}.")


def _check_output(root: Path, out: Path, faces: Sequence[Face]) -> None:
    moves = [move for face in faces for move in _targets(face, out).items()]
    # Either a file or its folder may be a link.
    read = {folder for source, _ in moves for folder in (source.parent.resolve(), source.resolve().parent)}
    if out.resolve() in {root.resolve(), *read} or read & {target.parent.resolve() for _, target in moves}:
        raise UserError(f"--out {out} would write into the input. Choose a new folder.")


def _size(pixels: Pixels) -> str:
    return f"{pixels.shape[0]}x{pixels.shape[1]}"
