"""pix2pix's layouts, which call their pictures A and B and do not say which is the photo."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from sketchlab.data.folders import tags_of
from sketchlab.data.pairing import Listing, Pair, Split, folded_stem, masks_of
from sketchlab.data.readers.lists import read_text
from sketchlab.data.splits import ranking
from sketchlab.errors import UserError
from sketchlab.images import Pixels, grey, list_files, read_picture, resize, to_pillow

T = TypeVar("T")

ORDER_FILE = "order.txt"
SAMPLES = 12
MIN_HUE_VARIATION = 4.0  # grey levels
COLOUR_RATIO = 3.0
MAX_PANELS = 8
MIN_LIKENESS = 0.15  # CUFS and FS2K give at most 0.06 for a wrong number of panels, and at least 0.21 for the right one
_NARROWEST_PANEL = 16
_MEASURED_SIDE = 32


def holds_joined_pictures(folder: Path) -> bool:
    """Whether its images could be two pictures side by side."""
    if order_file(folder):
        return bool(list_files(folder))
    shapes = list(_sampled(list_files(folder), lambda path: read_picture(path).shape))
    return bool(shapes) and sum(width > height for height, width, _ in shapes) > len(shapes) / 2


def read_joined(folders: dict[Split, Path], mask_folders: dict[Split, Path], home: Path) -> Listing:
    listing = Listing()
    files = {split: list_files(folder) for split, folder in folders.items()}
    listing.problems.extend(
        f"The pictures in {folders[split]}, such as {paths[0].name}, are strips of {count} pictures, not pairs. "
        "Cut the photo and the sketch out of each, into the folders photos and sketches."
        for split, paths in files.items()
        if (count := _panels(paths)) > 2
    )
    if listing.problems:
        return listing
    pictures = _sampled(list(chain(*files.values())), lambda path: halves(read_picture(path), path))
    first = _photo_is_first(pictures, home, ("the left half", "the right half"), listing)
    for split, paths in files.items():
        masks = masks_of(paths, mask_folders.get(split), listing)
        listing.pairs.extend(
            Pair(split, path, path, masks.get(path), photo_side="left" if first else "right") for path in paths
        )
    return listing


def a_is_the_photo(b_of: dict[Path, Path], home: Path, listing: Listing) -> bool:
    pictures = _sampled(list(b_of), lambda a: (read_picture(a), read_picture(b_of[a])))
    return _photo_is_first(pictures, home, ("A", "B"), listing)


def halves(pixels: Pixels, path: Path) -> tuple[Pixels, Pixels]:
    middle, odd = divmod(pixels.shape[1], 2)
    if odd:
        raise UserError(f"{path} is {pixels.shape[1]} pixels wide, so it has no equal halves. Join the pair again.")
    return pixels[:, :middle], pixels[:, middle:]


def order_file(folder: Path) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.casefold() == ORDER_FILE), None)


def order_is_stated(pair: Pair) -> bool:
    """Whether a file in or above its photo's folder says that the pair was read the right way round."""
    folders = pair.photo.parents[:3]  # the folders of its role, split and set
    is_second = pair.photo_side == "right" or any(tags_of(folder.name).role == "B" for folder in folders)
    read_as = ["sketch", "photo"] if is_second else ["photo", "sketch"]
    with suppress(OSError):  # a folder above the data may be closed to the user
        return any((path := order_file(folder)) and _order_in(path) == read_as for folder in folders)
    return False


def _order_in(path: Path) -> list[str]:
    return read_text(path).casefold().replace(",", " ").split()


def _panels(paths: Sequence[Path]) -> int:
    """How many pictures stand side by side. The halves of four or six are alike too, so a higher count wins."""
    if measured := list(_sampled(paths, lambda path: _panel_likeness(read_picture(path)))):
        as_halves, *as_more = np.median(measured, axis=0)
        if max(as_more) > max(MIN_LIKENESS, 0.75 * as_halves):
            return 3 + int(np.argmax(as_more))
    return 2


def _panel_likeness(pixels: Pixels) -> list[float]:
    """For 2 to MAX_PANELS equal panels in a row, how well the edges of neighbouring ones correlate."""
    image = to_pillow(pixels).convert("L")
    likeness = []
    for count in range(2, MAX_PANELS + 1):
        side = min(_MEASURED_SIDE, image.width // count, image.height)
        if side < _NARROWEST_PANEL or image.width / count < 0.4 * image.height:
            likeness.append(0.0)
            continue
        small = np.asarray(image.resize((side * count, side), Image.Resampling.BILINEAR), np.float32)
        down, across = np.gradient(np.stack(np.split(small, count, axis=1)), axis=(1, 2))
        edges = np.sqrt(np.hypot(down, across))[:, 2:-2, 2:-2]
        edges -= edges.mean(2, keepdims=True)  # otherwise any two slices of one face would correlate by their rows
        edges /= np.linalg.norm(edges, axis=(1, 2), keepdims=True) + 1e-6
        likeness.append(float((edges[1:] * edges[:-1]).sum((1, 2)).mean()))
    return likeness


def _photo_is_first(
    pairs: Iterable[tuple[Pixels, Pixels]], home: Path, sides: tuple[str, str], listing: Listing
) -> bool:
    answers = f"`photo sketch` if {sides[0]} is the photo, or `sketch photo` if {sides[1]} is"
    if path := order_file(home):
        words = _order_in(path)
        if sorted(words) != ["photo", "sketch"]:
            listing.problems.append(f"{path} must read {answers}.")
        return words[:1] == ["photo"]
    colours = [(_hue_variation(a), _hue_variation(b)) for a, b in pairs]
    first = sum(a >= max(MIN_HUE_VARIATION, COLOUR_RATIO * b) for a, b in colours)
    second = sum(b >= max(MIN_HUE_VARIATION, COLOUR_RATIO * a) for a, b in colours)
    if min(first, second) == 0 and max(first, second) > 0.7 * len(colours):  # a few photos may be black and white
        photo, sketch = sides if first else sides[::-1]
        listing.notes.append(
            f"In {home}, {photo} was taken for the photo, because it is in colour and {sketch} is not. "
            f"If that is wrong, write `{'sketch photo' if first else 'photo sketch'}` in {home / ORDER_FILE}."
        )
    else:
        listing.problems.append(
            f"Colour does not show whether {sides[0]} or {sides[1]} is the photo in {home}. "
            f"Make a file {home / ORDER_FILE} that reads {answers}."
        )
    return first >= second


def _sampled(paths: Sequence[Path], measure: Callable[[Path], T]) -> Iterator[T]:
    for index in ranking([folded_stem(path) for path in paths], seed="sides")[:SAMPLES]:
        with suppress(UserError):  # decoding names the damaged files later
            yield measure(paths[index])


def _hue_variation(pixels: Pixels) -> float:
    """How much the hue varies. An even tint, as of scanned paper, gives 0."""
    small = resize(pixels, (_MEASURED_SIDE, _MEASURED_SIDE))
    return float((small.astype(np.float32) - grey(small)).std((0, 1)).max())
