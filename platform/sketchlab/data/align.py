"""`sketchlab align`: writes a copy of a folder of faces, with their eyes and mouths moved onto a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from scipy import ndimage

from sketchlab.data.components import find_layout
from sketchlab.data.folders import (
    PHOTO_FOLDERS,
    SKETCH_FOLDERS,
    files_in,
    home_of,
    mask_folder,
    photo_folders,
    subfolder,
)
from sketchlab.data.landmarks import LANDMARK_SUFFIXES, Points, is_upright, mask_centres, read_landmarks
from sketchlab.data.mask_files import MASK_SUFFIXES, encode_masks, is_soft, layout_problems, read_masks
from sketchlab.data.pairing import distinctly_named, folded_stem, match
from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size, encode_png, read_picture, resize, rounded, size_of, size_text
from sketchlab.progress import tracked
from sketchlab.storage import make_writable_folder, write_file

CROP: Size = (250, 200)
# The eyes are where CUFS has them. docs/faces.md says how the mouth was measured.
TEMPLATE: Points = np.array([[75.0, 125.0], [125.0, 125.0], [100.0, 180.0]])

# Of shape (2, 3): takes (x, y, 1) in the crop to (x, y) in the source picture.
Matrix = NDArray[np.float64]

LANDMARK_FOLDERS = ("landmarks", "points", "photo_landmarks", "photo_points")
SKETCH_LANDMARK_FOLDERS = ("sketch_landmarks", "sketch_points")


@dataclass(frozen=True)
class AlignOptions:
    landmarks: Path | None = None
    sketch_landmarks: Path | None = None
    one_based: bool = False
    mask_layout: str | None = None
    keep_shape: bool = False


@dataclass
class AlignResult:
    problems: list[str]
    by_landmarks: int = 0
    by_masks: int = 0


@dataclass(frozen=True)
class FaceFiles:
    split_folder: Path  # relative, and empty where there are no splits
    photo: Path
    sketch: Path | None
    mask: Path | None
    landmarks: Path | None
    sketch_landmarks: Path | None


def align_folder(root: Path, out: Path, options: AlignOptions) -> AlignResult:
    find_layout(options.mask_layout)
    faces, problems = _find_faces(root, options)
    _check_inputs(root, faces, options)
    _check_output(root, out, faces)
    make_writable_folder(out)
    result = AlignResult(problems)
    for face in tracked(faces, "Aligning", len(faces)):
        try:
            contents = _aligned_files(face, options)
        except UserError as error:
            result.problems.append(f"{face.photo}: {str(error).removesuffix('.')}.")
            continue
        for source, target in _targets(face, out).items():
            make_writable_folder(target.parent)
            write_file(target, contents[source])
        result.by_landmarks += face.landmarks is not None
        result.by_masks += face.landmarks is None
    return result


def _find_faces(root: Path, options: AlignOptions) -> tuple[list[FaceFiles], list[str]]:
    """Gathers each face's files. Also returns a problem for each photo or sketch without a partner."""
    faces, problems = [], []
    for folder in photo_folders(root):
        home = home_of(folder)
        split = Path() if folder == root else home.relative_to(root)
        sketch_folder = subfolder(home, SKETCH_FOLDERS)
        photos, sketches = distinctly_named(files_in(folder)), files_in(sketch_folder)
        sketch_of: dict[Path, Path | None] = dict.fromkeys(photos)
        if sketches:
            sketched = match(photos, sketches)
            sketch_of = dict(sketched.pairs)
            problems += sketched.problems

        shared = _given_folder(options.landmarks, split) or subfolder(home, LANDMARK_FOLDERS)
        for_photos = _landmark_files(shared, PHOTO_FOLDERS) + files_in(folder, LANDMARK_SUFFIXES)
        # Where photos and sketches have different names, as in CUHK, one folder can hold the landmarks of both.
        sketch_names = set(map(folded_stem, sketches)) - set(map(folded_stem, photos))
        sketches_own = _given_folder(options.sketch_landmarks, split) or subfolder(home, SKETCH_LANDMARK_FOLDERS)
        for_sketches = [
            *(path for path in for_photos if folded_stem(path) in sketch_names),
            *files_in(shared and subfolder(shared, SKETCH_FOLDERS), LANDMARK_SUFFIXES),
            *_landmark_files(sketches_own, SKETCH_FOLDERS),
            *files_in(sketch_folder, LANDMARK_SUFFIXES),
        ]
        masks = _partners(photos, files_in(mask_folder(folder), MASK_SUFFIXES))
        points = _partners(photos, [path for path in for_photos if folded_stem(path) not in sketch_names])
        points |= _partners(sketches, for_sketches)
        faces += [
            FaceFiles(split, photo, sketch, masks.get(photo), points.get(photo), sketch and points.get(sketch))
            for photo, sketch in sketch_of.items()
        ]
    return faces, problems


def _given_folder(folder: Path | None, split: Path) -> Path | None:
    """A folder named on the command line may have a subfolder for each split."""
    if folder is None:
        return None
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the landmark files.")
    return folder / split if (folder / split).is_dir() else folder


def _landmark_files(folder: Path | None, subfolders: Sequence[str]) -> list[Path]:
    return files_in(folder and (subfolder(folder, subfolders) or folder), LANDMARK_SUFFIXES)


def _partners(pictures: Sequence[Path], files: Sequence[Path]) -> dict[Path, Path]:
    """Each picture's file. Spare files and pictures without one are allowed here, but two files for one are not."""
    files = list({path.resolve(): path for path in files}.values())
    names = set(map(folded_stem, pictures))
    distinctly_named([path for path in files if folded_stem(path) in names])
    return dict(match(pictures, files).pairs)


def _aligned_files(face: FaceFiles, options: AlignOptions) -> dict[Path, bytes]:
    """The new content of each of the face's files."""
    photo = read_picture(face.photo)
    masks = read_masks(face.mask, options.mask_layout) if face.mask else None
    if masks is not None and size_of(masks) != size_of(photo):
        raise UserError(f"it is {size_text(photo)}, but its mask is {size_text(masks)}; make the mask again")
    if face.landmarks:
        points = _landmarks_in(face.photo, photo, face.landmarks, options)
    elif masks is not None:
        points = mask_centres(masks)
    else:
        raise UserError("it has neither a landmark file nor a mask")
    matrix = find_transform(points, options.keep_shape)

    contents = {face.photo: encode_png(warp_picture(photo, matrix))}
    if face.mask and masks is not None:
        # The layout is kept, so that the copy is read with the same settings as the original.
        try:
            contents[face.mask] = encode_masks(warp_masks(masks, matrix), options.mask_layout, is_soft(face.mask))
        except UserError as error:
            raise UserError("its mask shows no face where its points are; check its landmarks and its mask") from error
    if face.sketch:
        sketch = read_picture(face.sketch)
        if face.sketch_landmarks:
            points = _landmarks_in(face.sketch, sketch, face.sketch_landmarks, options)
        elif size_of(sketch) != size_of(photo):
            raise UserError(
                f"it is {size_text(photo)}, but its sketch is {size_text(sketch)}; "
                f"give {face.sketch.name} landmarks of its own, beside it or in sketch_landmarks/"
            )
        contents[face.sketch] = encode_png(warp_picture(sketch, find_transform(points, options.keep_shape)))
    return contents


def _landmarks_in(picture_path: Path, picture: Pixels, path: Path, options: AlignOptions) -> Points:
    points = read_landmarks(path) - int(options.one_based)
    if (points < 0).any() or (points > size_of(picture)[::-1]).any():
        raise UserError(f"{path} has points outside the picture ({size_text(picture)}); give x, then y, in pixels")
    with Image.open(picture_path) as image:
        if not is_upright(points) and image.getexif().get(ExifTags.Base.Orientation, 1) > 1:
            raise UserError(
                f"{path} holds a face that is not upright, so it may ignore the EXIF rotation of {picture_path.name}; "
                "save the picture upright, and find its landmarks again"
            )
    return points


def _targets(face: FaceFiles, out: Path) -> dict[Path, Path]:
    """Where each file goes. The photo is last, so that an interrupted run leaves no photo without its partners."""
    home = out / face.split_folder
    targets = {}
    if face.mask:
        targets[face.mask] = home / "masks" / f"{face.mask.stem}{'.mat' if is_soft(face.mask) else '.png'}"
    if face.sketch:
        targets[face.sketch] = home / "sketches" / f"{face.sketch.stem}.png"
    return targets | {face.photo: home / "photos" / f"{face.photo.stem}.png"}


def _check_inputs(root: Path, faces: Sequence[FaceFiles], options: AlignOptions) -> None:
    """Reports once the mistakes that would otherwise be reported for every face."""
    if options.landmarks and not any(face.landmarks for face in faces):
        raise UserError(f"No file in {options.landmarks} is named like a photo. Name each after its photo.")
    if options.sketch_landmarks and not any(face.sketch_landmarks for face in faces):
        raise UserError(f"No file in {options.sketch_landmarks} is named like a sketch. Name each after its sketch.")
    if faces and not any(face.landmarks or face.mask for face in faces):
        raise UserError(
            f"The photos in {root} have neither landmark files nor masks. "
            f"Name a folder of landmarks with --landmarks, or run: sketchlab masks {root}"
        )
    if problems := layout_problems((face.mask for face in faces), options.mask_layout):
        raise UserError(problems[0])


def _check_output(root: Path, out: Path, faces: Sequence[FaceFiles]) -> None:
    moves = [move for face in faces for move in _targets(face, out).items()]
    # Either a file or its folder may be a link.
    read = {folder for source, _ in moves for folder in (source.parent.resolve(), source.resolve().parent)}
    if out.resolve() in {root.resolve(), *read} or read & {target.parent.resolve() for _, target in moves}:
        raise UserError(f"--out {out} would write into the input. Choose a new folder.")


def find_transform(points: Points, keep_shape: bool) -> Matrix:
    """The affine map that places all three points or, to keep the face's shape, the similarity that places the eyes."""
    template = TEMPLATE
    if keep_shape:
        template, points = _right_angle(template), _right_angle(points)
    return np.linalg.solve(np.column_stack([template, np.ones(3)]), points).T.astype(np.float64)


def warp_picture(pixels: Pixels, matrix: Matrix) -> Pixels:
    """What lies beyond the source takes the median colour of its border: a photo's backdrop, a sketch's paper."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return _warp(pixels, matrix, np.median(border, axis=0), Image.Resampling.LANCZOS, order=3)


def warp_masks(masks: Pixels, matrix: Matrix) -> Pixels:
    """Linear filters do not overshoot, so the weights keep their sum. What lies beyond the source is background."""
    return _warp(masks, matrix, 255 * np.eye(masks.shape[2])[0], Image.Resampling.BILINEAR, order=1)


def _right_angle(points: Points) -> Points:
    """Swaps the mouth for a corner of the square on the eyes. An affine map between two squares is a similarity."""
    x, y = points[1] - points[0]
    return np.array([points[0], points[1], points[0] + (-y, x)])


def _warp(pixels: Pixels, matrix: Matrix, fill: NDArray[np.floating], shrink: Image.Resampling, order: int) -> Pixels:
    # The source is shrunk first. Sampling alone would skip most pixels, and turn hair and strokes into moiré.
    step = max(1.0, float(np.sqrt(abs(np.linalg.det(matrix[:, :2])))))
    height, width = size_of(pixels)
    size = max(1, round(height / step)), max(1, round(width / step))
    scale = np.divide(size, (height, width))
    by_row_and_column = matrix[::-1, [1, 0, 2]] * scale[:, None]
    by_row_and_column[:, 2] += (scale - 1) / 2  # resizing keeps the edges, half a pixel beyond the first centre
    planes = [
        ndimage.affine_transform(
            resize(pixels[..., channel, None], size, shrink)[..., 0],
            by_row_and_column,
            output_shape=CROP,
            output=np.float32,
            order=order,
            mode="grid-constant",
            cval=value,
        )
        for channel, value in enumerate(fill)
    ]
    return rounded(np.stack(planes, axis=2))
