"""Splits that are given as lists of names, such as train.txt, and test splits in a form that cannot be read."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sketchlab.data.folders import PHOTO_FOLDERS, SKETCH_FOLDERS, SPLIT_WORDS, subfolders
from sketchlab.data.mask_files import MASK_SUFFIXES
from sketchlab.data.pairing import Listing, Pair, Sets, Split
from sketchlab.data.readers.lists import folded_without_suffix, read_text
from sketchlab.errors import some
from sketchlab.images import list_files

LIST_SUFFIXES = frozenset({".txt", ".lst", ".list", ".flist", ".csv", ".tsv"})
LIST_FOLDERS = ("splits", "split", "lists", "list", "imagesets")

_FILLERS = ("list", "file", "name", "id", "set", "split", "pair", "data", *PHOTO_FOLDERS, *SKETCH_FOLDERS)
_FILLER = rf"(?:{'|'.join(_FILLERS)})s?|[ ._-]"
_LIST_STEM = re.compile(rf"(?:{_FILLER})*({'|'.join(SPLIT_WORDS)})(?:{_FILLER})*")

TEXT_SUFFIXES = LIST_SUFFIXES | {".json", ".jsonl", ".yaml", ".yml"}

_OTHER_SUFFIXES = frozenset({".mat", ".npy", ".npz", ".parquet", ".pkl", ".xls", ".xlsx"})
_TEST_WORD = re.compile(rf"(?<![a-z])(test(ing)?|eval(uation)?|h[eo]ld[ _-]?out)({_FILLER})?(?![a-z])")
_ONLY_ABOUT_SPLITS = re.compile(rf"({_FILLER}|{'|'.join(SPLIT_WORDS)}|eval|partition|idx|index|indices|\d)+")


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
        """A line is one name, or several cells, such as a photo, a sketch and a label. File names take precedence."""
        cells = re.split(r"[,;\t|]", line)
        if whole := self.called(line):
            return whole.union(*map(self.called, filter(_is_file, cells)))
        if len(cells) == 1:  # `anna.jpg 3` has two cells, but `anna 2.jpg` is one name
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
    """Each list's split. If a split has a plain train.txt or the like, its other lists are ignored."""
    found = {
        path: SPLIT_WORDS[named[1]]
        for place in (folder, *(inner for inner in subfolders(folder) if inner.name.casefold() in LIST_FOLDERS))
        for path in list_files(place, LIST_SUFFIXES)
        if (named := _LIST_STEM.fullmatch(path.stem.casefold()))
    }
    plain = {
        path: split
        for path, split in found.items()
        if path.parent == folder and path.suffix.lower() == ".txt" and path.stem.casefold() in SPLIT_WORDS
    }
    return plain | {path: split for path, split in found.items() if split not in plain.values()}


def _list_candidates(folder: Path, homes: set[Path], depth: int = 3) -> Iterator[Path]:
    """The files in and below the folder that could be lists. What lies in another set's home is about that set."""
    yield from list_files(folder, TEXT_SUFFIXES | _OTHER_SUFFIXES | {""})
    for inner in subfolders(folder) if depth else ():
        if inner not in homes and os.access(inner, os.R_OK | os.X_OK):
            yield from _list_candidates(inner, homes, depth - 1)


def refuse_unread_splits(
    root: Path,
    sets: Sets,
    homes: Mapping[str, Path],
    claimed_files: Callable[[Path], list[Path]],
    left_out: Sequence[Path] = (),
) -> None:
    """Adds a problem to each set without test pairs whose test split seems to be given in a form that is not read.

    Otherwise a test split would silently be drawn in its place. `claimed_files` gives the files that a reader has read.
    """
    below: dict[Path, list[Listing]] = defaultdict(list)
    for name, listing in sets.items():
        if listing.problems or any(pair.split == "test" for pair in listing.pairs):
            continue
        home = homes[name].relative_to(root)
        for folder in (home, *home.parents):
            below[root / folder].append(listing)
        listing.problems.extend(
            f"{root / folder} seems to be a test split, but is not read as one. Call it test, with the folders "
            "photos and sketches in it, or give it another name or place if it is none."
            for folder in (home, *(path.relative_to(root) for path in left_out))
            if _TEST_WORD.search(str(folder).casefold())
        )
    for folder, listings in below.items():
        pairs = [pair for listing in listings for pair in listing.pairs]
        unread = set(_list_candidates(folder, set(homes.values()))) - set(claimed_files(folder))
        for path in _test_lists(pairs, sorted(unread)):
            problem = (
                f"{path} seems to give a test split, but no test pair could be read from it. Give the splits as "
                "train.txt and test.txt beside the folders of photos and sketches, with a name a line, or as a "
                "pairs.csv with a split column, or move the file away to have a test split drawn."
            )
            for listing in listings:
                listing.problems.append(problem)


def _test_lists(pairs: Sequence[Pair], paths: Sequence[Path]) -> Iterator[Path]:
    """The files that seem to give a test split.

    Such a file has a name that is only about splits, or has `test` in its name and names a pair, or names most pairs
    and holds the word `test`.
    """
    index = NameIndex(pairs if paths else [])
    for path in paths:
        stem = path.stem.casefold()
        if index.called(path.name) or stem.isdigit():  # a pair's mask or landmarks, or an entry in a study's record
            continue
        name_says_test = _TEST_WORD.search(stem) or (
            re.search("split|partition", stem) and not _LIST_STEM.fullmatch(stem)
        )
        if name_says_test and _ONLY_ABOUT_SPLITS.fullmatch(stem):
            yield path
        elif path.suffix.lower() in TEXT_SUFFIXES or (name_says_test and not path.suffix):
            text = path.read_text("utf-8-sig", errors="replace").casefold()
            cells = {*re.split(r"""[\s,;|:"'\[\]{}]+""", text), *text.splitlines()}
            named = {pair for cell in cells for pair in index.called(cell)}
            if named if name_says_test else len(named) > len(pairs) / 2 and any(map(_TEST_WORD.fullmatch, cells)):
                yield path


def _is_file(cell: str) -> bool:
    return Path(_file_name(cell)).suffix.lower() in MASK_SUFFIXES


def _file_name(text: str) -> str:
    return text.strip().strip('"').replace("\\", "/").rpartition("/")[2]
