"""pix2pix's layouts, which call their pictures A and B and do not say which is the photo."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from sketchlab.data import lottery
from sketchlab.data.appearance import LEAST_LIKENESS, panel_likeness
from sketchlab.data.listing import Listing, Pair, Split, masks_of
from sketchlab.data.pairing import folded_stem
from sketchlab.data.readers.names import meaning
from sketchlab.data.readers.tables import read_text
from sketchlab.errors import UserError
from sketchlab.images import Pixels, grey, list_files, read_picture, resize

T = TypeVar("T")

ORDER_FILE = "order.txt"
SAMPLES = 12
LEAST_COLOUR = 4.0  # grey levels
COLOUR_RATIO = 3.0


def holds_joined_pictures(folder: Path) -> bool:
    """Whether its images could be two pictures side by side."""
    if order_file(folder):
        return bool(list_files(folder))
    shapes = _sampled(list_files(folder), lambda path: read_picture(path).shape)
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
    colours = _sampled([path for paths in files.values() for path in paths], _colour_of_halves)
    first = _photo_is_first(colours, home, ("the left half", "the right half"), listing)
    for split, paths in files.items():
        masks = masks_of(paths, mask_folders.get(split), listing)
        listing.pairs.extend(
            Pair(split, path, path, masks.get(path), photo_side="left" if first else "right") for path in paths
        )
    return listing


def a_is_the_photo(b_of: dict[Path, Path], home: Path, listing: Listing) -> bool:
    colours = _sampled(list(b_of), lambda a: (_colour(read_picture(a)), _colour(read_picture(b_of[a]))))
    return _photo_is_first(colours, home, ("A", "B"), listing)


def halves(pixels: Pixels, path: Path) -> tuple[Pixels, Pixels]:
    middle, odd = divmod(pixels.shape[1], 2)
    if odd:
        raise UserError(f"{path} is {pixels.shape[1]} pixels wide, so it has no equal halves. Join the pair again.")
    return pixels[:, :middle], pixels[:, middle:]


def order_file(folder: Path) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.casefold() == ORDER_FILE), None)


def order_is_stated(pair: Pair) -> bool:
    """Whether a file in or above its photo's folder says that the pair was read the right way round."""
    folders = pair.photo.parents[:3]  # a role, a split and a set
    is_second = pair.photo_side == "right" or any(meaning(folder.name).role == "B" for folder in folders)
    read_as = ["sketch", "photo"] if is_second else ["photo", "sketch"]
    with suppress(OSError):  # a folder above the data may be closed to the user
        return any((path := order_file(folder)) and _order_in(path) == read_as for folder in folders)
    return False


def _order_in(path: Path) -> list[str]:
    return read_text(path).casefold().replace(",", " ").split()


def _panels(paths: Sequence[Path]) -> int:
    """How many pictures stand side by side in each file. Four or six are alike as halves too, so more beat two."""
    if measured := _sampled(paths, lambda path: panel_likeness(read_picture(path))):
        as_halves, *as_more = np.median(measured, axis=0)
        if max(as_more) > max(LEAST_LIKENESS, 0.75 * as_halves):
            return 3 + int(np.argmax(as_more))
    return 2


def _photo_is_first(colours: list[tuple[float, float]], home: Path, sides: tuple[str, str], listing: Listing) -> bool:
    answers = f"`photo sketch` if {sides[0]} is the photo, or `sketch photo` if {sides[1]} is"
    if path := order_file(home):
        words = _order_in(path)
        if sorted(words) != ["photo", "sketch"]:
            listing.problems.append(f"{path} must read {answers}.")
        return words[:1] == ["photo"]
    first = sum(a >= max(LEAST_COLOUR, COLOUR_RATIO * b) for a, b in colours)
    second = sum(b >= max(LEAST_COLOUR, COLOUR_RATIO * a) for a, b in colours)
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


def _sampled(paths: Sequence[Path], measure: Callable[[Path], T]) -> list[T]:
    measured = []
    for index in lottery.ranking([folded_stem(path) for path in paths], seed="sides")[:SAMPLES]:
        with suppress(UserError):  # decoding names the damaged files later
            measured.append(measure(paths[index]))
    return measured


def _colour_of_halves(path: Path) -> tuple[float, float]:
    left, right = halves(read_picture(path), path)
    return _colour(left), _colour(right)


def _colour(pixels: Pixels) -> float:
    """How much the hue varies. An even tint, as of scanned paper, counts for nothing."""
    small = resize(pixels, (32, 32))
    return float((small.astype(np.float32) - grey(small)).std((0, 1)).max())
