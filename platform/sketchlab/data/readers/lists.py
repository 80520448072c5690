"""Pairs that a list names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sketchlab.data.listing import SPLITS, Listing, Pair, Sets, Split
from sketchlab.data.pairing import folded
from sketchlab.data.readers.finder import Finder
from sketchlab.data.readers.names import SPLIT_WORDS, Meaning, meaning
from sketchlab.data.readers.tables import Row, cagan_rows, has_header, is_cagan_list, table_rows
from sketchlab.errors import UserError, counted, some, suggest

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")

_LIST_STEM = re.compile(rf"pairs|{'|'.join(SPLIT_WORDS)}|(list|pairs)_(train|val|test)(_.+)?", re.IGNORECASE)
_NO_MASK = ("", "-", "na", "n/a", "nan", "none", "null")


def lists_in(folder: Path) -> list[Path]:
    """Only names that are meant for it, so that a stray table never decides what is trained on."""
    named = sorted(path for path in folder.iterdir() if _LIST_STEM.fullmatch(path.stem) and path.is_file())
    return [path for path in named if _names_pairs(path)]


def _names_pairs(path: Path) -> bool:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return is_cagan_list(path)
    return path.stem.casefold() not in SPLIT_WORDS or has_header(path)  # a train.csv may hold attributes


def read_lists(paths: Sequence[Path], masks: bool) -> Sets:
    """Of several lists, each one's name gives its split."""
    sets: Sets = defaultdict(Listing)
    spelling: dict[str, str] = {}
    seen: dict[tuple[Split, Path, Path], str] = {}
    repeats = defaultdict(list)
    for path in paths:
        finder, cagan = Finder(path.parent), is_cagan_list(path)
        split = (meaning(path.stem).split if len(paths) > 1 else None) or "train"
        rows = _with_folder_as_set(cagan_rows(path)) if cagan else _with_splits_in_place(list(table_rows(path)))
        for place, cells in rows:
            name = cells.get("set", "")
            name = spelling.setdefault(folded(name), name)
            listing, where = sets[name], f"{path}, {place}"
            try:
                pair = _pair(cells, finder, split, masks)
            except UserError as error:
                listing.problems.append(f"{where}: {error}")
                continue
            first = seen.setdefault((pair.split, pair.photo, pair.sketch), where)
            if first == where:
                listing.pairs.append(pair)
            else:
                repeats[name].append(where)
    for name, places in repeats.items():
        sets[name].notes.append(f"Left out {counted(len(places), 'repeated row')}: {some(places, 3)}.")
    return dict(sets)


def _pair(cells: dict[str, str], finder: Finder, split: Split, masks: bool) -> Pair:
    for column in ("photo", "sketch"):
        if not cells.get(column):
            raise UserError(f"it names no {column}. Fill it in, or remove the row.")
    if "split" in cells:
        word = cells["split"].casefold()
        if word not in SPLIT_WORDS:
            raise UserError(f"the split is {cells['split']!r}. {suggest(word, SPLITS)}")
        split = SPLIT_WORDS[word]
    photo, sketch = finder.file(cells["photo"]), finder.file(cells["sketch"])
    if photo == sketch:
        raise UserError(f"{photo} is both the photo and the sketch. Correct one of them.")
    has_mask = masks and cells.get("mask", "").casefold() not in _NO_MASK
    return Pair(split, photo, sketch, finder.file(cells["mask"]) if has_mask else None)


def _with_splits_in_place(rows: list[Row]) -> Iterator[Row]:
    """Many people call the column of splits `set` or `subset`. A split column that is all blank is no column."""
    has_splits = any(cells.get("split") for _, cells in rows)
    sets_are_splits = not has_splits and any(cells.get("set", "").casefold() in SPLIT_WORDS for _, cells in rows)
    for place, cells in rows:
        split = cells.pop("set" if sets_are_splits else "split", "")
        yield place, cells | ({"split": split} if has_splits or sets_are_splits else {})


def _with_folder_as_set(rows: Iterator[Row]) -> Iterator[Row]:
    """CA-GAN's AR/photos/1.jpg belongs to the set AR."""
    for place, cells in rows:
        said = Meaning()
        for folder in Path(cells.get("photo", "").replace("\\", "/")).parts[:-1]:
            said = said.then(meaning(folder.strip("./")))
        yield place, cells | {"set": said.set}
