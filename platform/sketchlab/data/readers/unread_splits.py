"""Finds a test split that the user gave in a form that is not read, so that none is drawn in its place."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sketchlab.data.listing import Listing, Pair, Sets
from sketchlab.data.readers.fs2k import annotations_in
from sketchlab.data.readers.lists import lists_in
from sketchlab.data.readers.name_lists import FILLER, LIST_STEM, LIST_SUFFIXES, NameIndex, list_candidates
from sketchlab.data.readers.names import SPLIT_WORDS

TEXT_SUFFIXES = LIST_SUFFIXES | {".json", ".jsonl", ".yaml", ".yml"}

_OTHER_SUFFIXES = frozenset({".mat", ".npy", ".npz", ".parquet", ".pkl", ".xls", ".xlsx"})
_TEST_WORD = re.compile(rf"(?<![a-z])(test(ing)?|eval(uation)?|h[eo]ld[ _-]?out)({FILLER})?(?![a-z])")
_ONLY_ABOUT_SPLITS = re.compile(rf"({FILLER}|{'|'.join(SPLIT_WORDS)}|eval|partition|idx|index|indices|\d)+")


def refuse_unread_splits(root: Path, sets: Sets, homes: Mapping[str, Path], left_out: Sequence[Path] = ()) -> None:
    """Adds a problem to each set without test pairs that has such a list in or above its home, or such a folder."""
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
        for path in _test_lists([pair for listing in listings for pair in listing.pairs], folder):
            problem = (
                f"{path} seems to give a test split, but no test pair could be read from it. Give the splits as "
                "train.txt and test.txt beside the folders of photos and sketches, with a name a line, or as a "
                "pairs.csv with a split column, or move the file away to have a test split drawn."
            )
            for listing in listings:
                listing.problems.append(problem)


def _test_lists(pairs: Sequence[Pair], folder: Path) -> Iterator[Path]:
    """By its name alone, by its name and a pair that it names, or by naming most pairs and saying `test`."""
    read = {*lists_in(folder), *annotations_in(folder)}
    paths = [path for path in list_candidates(folder, TEXT_SUFFIXES | _OTHER_SUFFIXES) if path not in read]
    index = NameIndex(pairs if paths else [])
    for path in paths:
        stem = path.stem.casefold()
        says_so = _TEST_WORD.search(stem) or (re.search("split|partition", stem) and not LIST_STEM.fullmatch(stem))
        if says_so and _ONLY_ABOUT_SPLITS.fullmatch(stem):
            yield path
        elif path.suffix.lower() in TEXT_SUFFIXES:
            text = path.read_text("utf-8-sig", errors="replace").casefold()
            cells = {*re.split(r"""[\s,;|:"'\[\]{}]+""", text), *text.splitlines()}
            named = {pair for cell in cells for pair in index.called(cell)}
            if named if says_so else len(named) > len(pairs) / 2 and any(map(_TEST_WORD.fullmatch, cells)):
                yield path
