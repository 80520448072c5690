"""Splits that are given as lists of names, such as train.txt and test_list.txt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sketchlab.data.components import MASK_SUFFIXES
from sketchlab.data.listing import Listing, Pair, Split
from sketchlab.data.readers.finder import folded_without_suffix
from sketchlab.data.readers.names import PHOTO_FOLDERS, SKETCH_FOLDERS, SPLIT_WORDS, subfolders
from sketchlab.data.readers.tables import read_text
from sketchlab.errors import some
from sketchlab.images import list_files

LIST_SUFFIXES = frozenset({".txt", ".lst", ".list", ".flist", ".csv", ".tsv"})
LIST_FOLDERS = ("splits", "split", "lists", "list", "imagesets")

_FILLERS = ("list", "file", "name", "id", "set", "split", "pair", "data", *PHOTO_FOLDERS, *SKETCH_FOLDERS)
FILLER = rf"(?:{'|'.join(_FILLERS)})s?|[ ._-]"
LIST_STEM = re.compile(rf"(?:{FILLER})*({'|'.join(SPLIT_WORDS)})(?:{FILLER})*")


class NameIndex:
    """Pairs by the name of their photo or sketch, with any folder and extension."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs: dict[str, set[Pair]] = defaultdict(set)
        for pair in pairs:
            for file in (pair.photo, pair.sketch):
                self._pairs[folded_without_suffix(file.name)].add(pair)

    def called(self, text: str) -> set[Pair]:
        return self._pairs.get(folded_without_suffix(_file_name(text)), set())

    def named_in(self, line: str) -> set[Pair]:
        """A line is one name, or has further cells, such as the sketch or a label. Files count before other cells."""
        cells = re.split(r"[,;\t|]", line)
        if whole := self.called(line):
            return whole.union(*map(self.called, filter(_is_file, cells)))
        if len(cells) == 1:  # `anna.jpg 3` has two, but `anna 2.jpg` is one name
            cells = re.split(r"(?<=\.\w{3})\s+|(?<=\.\w{4})\s+", line)
        return {pair for cell in list(filter(_is_file, cells)) or cells for pair in self.called(cell)}


def split_by_name_lists(listing: Listing, folder: Path) -> Listing:
    """Without a training list, the pairs that no list names are the training split."""
    lists = _lists(folder)
    if not lists:
        return listing
    index = NameIndex(listing.pairs)
    result = replace(listing, pairs=[])
    splits: dict[Pair, Split] = {}
    for path, split in lists.items():
        for number, line in enumerate(read_text(path).splitlines(), 1):
            name, found = _file_name(line), list(index.named_in(line))
            is_title = number == 1 and not found and "." not in name and not any(map(str.isdigit, name))
            if not name or is_title or line.startswith("#"):
                continue
            if len(found) != 1:
                result.problems.append(f"{path}, line {number}: {name} names {len(found)} pairs, not one. Correct it.")
            elif (first := splits.setdefault(found[0], split)) != split:
                result.problems.append(f"{path}, line {number}: {name} is in the {first} list too. Keep it in one.")
    unlisted = [pair for pair in listing.pairs if pair not in splits]
    if "train" not in lists.values():
        result.pairs.extend(unlisted)
    elif unlisted:
        result.notes.append(f"No list in {folder} names {some([pair.photo.name for pair in unlisted])}: left out.")
    result.pairs.extend(replace(pair, split=split) for pair, split in splits.items())
    return result


def _lists(folder: Path) -> dict[Path, Split]:
    """A split that has a plain train.txt or the like needs no other list."""
    found = {
        path: SPLIT_WORDS[named[1]]
        for path in list_candidates(folder, LIST_SUFFIXES)
        if (named := LIST_STEM.fullmatch(path.stem.casefold()))
    }
    plain = {
        path: split
        for path, split in found.items()
        if path.parent == folder and path.suffix.lower() == ".txt" and path.stem.casefold() in SPLIT_WORDS
    }
    return plain | {path: split for path, split in found.items() if split not in plain.values()}


def list_candidates(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    places = [folder, *(inner for inner in subfolders(folder) if inner.name.casefold() in LIST_FOLDERS)]
    return [path for place in places for path in list_files(place, suffixes)]


def _is_file(cell: str) -> bool:
    return Path(_file_name(cell)).suffix.lower() in MASK_SUFFIXES


def _file_name(text: str) -> str:
    return text.strip().strip('"').replace("\\", "/").rpartition("/")[2]
