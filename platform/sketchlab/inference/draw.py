"""Applies a trained model to the user's own images."""

import hashlib
import io
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from sketchlab.data.candidates import INPUT_MARK, MODEL_MARK
from sketchlab.data.components import LAYOUTS
from sketchlab.data.dataset import pixel_digest
from sketchlab.data.folders import MASK_FOLDERS, subfolder
from sketchlab.data.mask_files import MASK_SUFFIXES, read_masks
from sketchlab.data.pairing import folded_stem, match
from sketchlab.errors import UserError, counted, raise_problems, reading_files, some, suggest
from sketchlab.images import Pixels, list_files, read_picture, size_of, to_pillow
from sketchlab.inference.predictor import Predictor
from sketchlab.progress import tracked
from sketchlab.storage import make_writable_folder, write_file

OWN_LAYOUT = "components"  # our own numbering of mask classes; it overrides the layout that a model was trained on
THREADS = 4


@dataclass(frozen=True)
class Photo:
    path: Path
    mask: Path | None

    def read(self, layout: str | None) -> tuple[Pixels, Pixels | None]:
        image = read_picture(self.path)
        masks = read_masks(self.mask, layout) if self.mask else None
        if masks is not None and size_of(masks) != size_of(image):
            raise UserError(f"{self.mask} is not the size of {self.path}. Make the mask again from this photo.")
        return image, masks


def draw_photos(
    predictor: Predictor,
    photos: str | Path,
    out: str | Path,
    masks: str | Path | None,
    mask_layout: str | None,
    batch: int,
    overwrite: bool,
) -> list[Path]:
    if batch < 1:
        raise UserError(f"batch is {batch}; use 1 or more.")
    if "://" in str(out):
        raise UserError("Drawings are written to a local folder. Give --out one, and copy it to the bucket afterwards.")
    source, folder = Path(photos).expanduser(), Path(out).expanduser()
    layout = choose_layout(mask_layout, predictor.settings.data.mask_layout)
    found, problems = find_photos(source, masks, predictor.generator.reads_masks)
    make_writable_folder(folder)
    model_mark = _model_mark(predictor)
    _prepare_output_folder(folder, source, found, model_mark, overwrite)

    drawn = []
    with ThreadPoolExecutor(THREADS) as pool:
        reading = deque(pool.submit(photo.read, layout) for photo in found[:batch])
        writing: deque[Future[None]] = deque()
        for index, photo in enumerate(tracked(found, "Drawing", len(found))):
            reading.extend(pool.submit(later.read, layout) for later in found[index + batch : index + batch + 1])
            try:
                inputs = reading.popleft().result()
            except UserError as error:
                problems.append(str(error))
                continue
            marks = {MODEL_MARK: model_mark, INPUT_MARK: _input_mark(predictor, *inputs)}
            drawn.append(target := _target(folder, photo))
            if _read_marks(target) != marks:
                writing.append(pool.submit(_write, target, predictor.draw(*inputs), marks))
            if len(writing) > batch:
                writing.popleft().result()
        for write in writing:
            write.result()
    raise_problems(problems, f"{counted(len(drawn), 'other photo')} drawn into {folder}. Run it again for the rest.")
    return drawn


def choose_layout(asked: str | None, trained_on: str | None) -> str | None:
    if asked not in (None, OWN_LAYOUT, *LAYOUTS):
        raise UserError(f"There is no mask layout {asked!r}. {suggest(str(asked), [OWN_LAYOUT, *LAYOUTS])}")
    return None if asked == OWN_LAYOUT else asked or trained_on


def find_photos(source: Path, masks: str | Path | None, masked: bool) -> tuple[list[Photo], list[str]]:
    """The photos in a file or folder, with their masks if `masked`, and why any others are left out."""
    with reading_files("Check the path."):
        if not source.exists():
            raise UserError(f"{source} does not exist. Give an image, or a folder of images.")
        paths = list_files(source) if source.is_dir() else [source]
        if not paths:
            raise UserError(f"{source} holds no images. Give the folder that holds them, not one above it.")
        stems = Counter(map(folded_stem, paths))
        problems = [
            f"{some([path for path in paths if folded_stem(path) == stem])} would share a drawing. Rename all but one."
            for stem, count in stems.items()
            if count > 1
        ]
        paths = [path for path in paths if stems[folded_stem(path)] == 1]
        if not masked:
            return [Photo(path, None) for path in paths], problems
        place = Path(masks).expanduser() if masks else _masks_beside(source)
        if place.is_file() and source.is_file():
            return [Photo(source, place)], problems
        # Match a single photo together with the others in its folder, so that it never gets one of their masks.
        neighbours = list_files(source.parent) if source.is_file() else []
        others = [path for path in neighbours if folded_stem(path) not in stems]
        mask_of = dict(match(paths + others, list_files(place, MASK_SUFFIXES)).pairs)
    problems += [f"{path} has no mask of its own in {place}. Add exactly one." for path in paths if path not in mask_of]
    return [Photo(path, mask_of[path]) for path in paths if path in mask_of], problems


def _masks_beside(source: Path) -> Path:
    home = source if source.is_dir() else source.parent
    for parent in (home, home.absolute().parent):
        if folder := subfolder(parent, MASK_FOLDERS):
            return folder
    raise UserError(
        f"This model needs masks, and there is no masks folder in or beside {home}. "
        f"Make them with `sketchlab masks {home}`, or name their folder with --masks."
    )


def _prepare_output_folder(
    folder: Path, source: Path, photos: Sequence[Photo], model_mark: str, overwrite: bool
) -> None:
    """Deletes another model's pictures before any new one is written, so an interruption cannot leave a mixture."""
    inputs = {path.resolve() for photo in photos for path in (photo.path, photo.mask) if path}
    targets = {_target(folder, photo) for photo in photos}
    input_folders = {source, *(photo.mask.parent for photo in photos if photo.mask and source.is_dir())}
    if any(map(folder.samefile, input_folders)) or any(target.resolve() in inputs for target in targets):
        raise UserError(f"{folder} holds the photos or masks that are being read. Choose another folder with --out.")
    pictures = [path for path in list_files(folder, frozenset({".png"})) if path.resolve() not in inputs]
    drawn_by = {path: _read_marks(path).get(MODEL_MARK) for path in pictures}
    stale = [path for path, mark in drawn_by.items() if mark != model_mark and (mark or path in targets)]
    if stale and not overwrite:
        raise UserError(
            f"{folder} holds pictures that this model did not draw: {some([path.name for path in stale])}. "
            "Choose another folder with --out, or have them deleted with --overwrite."
        )
    for path in stale:
        path.unlink()


def _target(folder: Path, photo: Photo) -> Path:
    return folder / f"{photo.path.stem}.png"


def _model_mark(predictor: Predictor) -> str:
    digest = hashlib.sha256(predictor.settings.model_dump_json().encode())
    for _, weights in sorted(predictor.generator.state_dict().items()):
        digest.update(weights.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _input_mark(predictor: Predictor, image: Pixels, masks: Pixels | None) -> str:
    """The input's digest, and an extended photo's window, so that a drawing of the squashed photo is made again."""
    digest = pixel_digest(image) if masks is None else pixel_digest(image, masks)
    rows, columns = window = predictor.window(image)
    if window == predictor.as_in_training().window(image):
        return digest
    return f"{digest} {rows.start}:{rows.stop},{columns.start}:{columns.stop}"


def _read_marks(path: Path) -> dict[str, str]:
    """The digests of model and input that `_write` stores in a PNG's text."""
    try:
        with Image.open(path) as image:
            return {key: image.info[key] for key in (MODEL_MARK, INPUT_MARK) if key in image.info}
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return {}


def _write(path: Path, pixels: Pixels, marks: dict[str, str]) -> None:
    text, buffer = PngInfo(), io.BytesIO()
    for key, value in marks.items():
        text.add_text(key, value)
    to_pillow(pixels).save(buffer, "PNG", compress_level=3, pnginfo=text)
    write_file(path, buffer.getvalue())
