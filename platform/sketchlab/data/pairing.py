"""Pairs of files, and how two folders' files are paired: by their names, and never by their order."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from sketchlab.data.mask_files import MASK_SUFFIXES
from sketchlab.errors import UserError, some
from sketchlab.images import list_files

Split = Literal["train", "val", "test"]

SPLITS: tuple[Split, ...] = ("train", "val", "test")

# Words that say what a file is, not whom it shows.
ROLE_WORDS = frozenset(
    {"photo", "image", "img", "sketch", "drawing", "mask", "label", "parsing", "gt", "real", "fake", "output"}
)

_WORD_OR_NUMBER = re.compile(r"[^\d\s._-]+|\d+")
_SIDE_LETTER = re.compile(r"(?<=[\d ._-])[ab]$")
_CUFS_SKETCH_SUFFIX = re.compile(r"[._-]sz\d$")
# CUHK's training sketches say F2 and M2 where their photos say f and m. f1 and m1 are other people.
_CUHK_SKETCH_DIGIT = re.compile(r"(?<=^[fm])2(?=-\d{3}-\d{2})")


@dataclass(frozen=True, slots=True)
class Pair:
    split: Split
    photo: Path
    sketch: Path
    mask: Path | None
    set: str = ""
    name: str = ""  # if the reader gives none, `discover` uses the photo's stem
    photo_side: Literal["left", "right"] | None = None  # if one file holds both pictures


@dataclass(frozen=True)
class Listing:
    """What a reader finds. A problem stops training, and a note is only shown."""

    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Listing") -> None:
        self.pairs.extend(other.pairs)
        self.problems.extend(other.problems)
        self.notes.extend(other.notes)


# A listing for each set, so that one set's problems do not stop the others. Notes about all sets are under "".
Sets = dict[str, Listing]


@dataclass(frozen=True)
class Matching:
    pairs: list[tuple[Path, Path]]  # sorted by the left file's name
    problems: list[str]


def match(left: Sequence[Path], right: Sequence[Path], lettered: bool = False) -> Matching:
    """Tries ever looser rules for comparing names. Two files pair if a rule matches them and no third file.

    With `lettered`, names may end in _A and _B.
    """
    left, right = sorted(left, key=_name_order), sorted(right, key=_name_order)
    unpaired = {(0, path) for path in left} | {(1, path) for path in right}
    pairs, problems = [], []
    ignored = [None, _CUHK_SKETCH_DIGIT, *([_SIDE_LETTER] if lettered else [])]
    rules: list[Callable[[Path], Hashable]] = [folded_stem, *(partial(_name_parts, ignored=each) for each in ignored)]
    for rule in rules:
        if not unpaired:
            break
        # Files that are already paired stay in their groups, so that no pair is found merely by elimination.
        left_groups, right_groups = _grouped(left, rule), _grouped(right, rule)
        for key, lefts in left_groups.items():
            rights = right_groups.get(key, [])
            # Not `&`: it would scan the whole table of a set that has been emptied.
            open_left = {(0, path) for path in lefts if (0, path) in unpaired}
            open_right = {(1, path) for path in rights if (1, path) in unpaired}
            if not (open_left and open_right):
                continue
            unpaired -= open_left | open_right
            if len(lefts) == len(rights) == 1:
                pairs.append((lefts[0], rights[0]))
            else:
                problems.append(
                    f"The names of {some(lefts + rights)} are ambiguous: they pair in more than one way. "
                    "Remove the spare files, or give each pair a name of its own."
                )
    problems += _without_partner([path for path in left if (0, path) in unpaired], right)
    problems += _without_partner([path for path in right if (1, path) in unpaired], left)
    return Matching(sorted(pairs, key=lambda pair: _name_order(pair[0])), problems)


def paired(
    firsts: Sequence[Path], seconds: Sequence[Path], listing: Listing, lettered: bool = False
) -> list[tuple[Path, Path]]:
    """The pairs among two folders' files. The reasons why other files have no partner are added to `listing`."""
    matching = match(firsts, seconds, lettered)
    if matching.pairs or min(len(firsts), len(seconds)) < 2:
        listing.problems.extend(matching.problems)
    else:
        one, other = (
            f"the {len(files)} files in {files[0].parent} ({some([file.name for file in files], 2)})"
            for files in (firsts, seconds)
        )
        listing.problems.append(
            f"None of {one} pairs by name with one of {other}. "
            "Order is never used, so give partners the same name, or list the pairs in a CSV file."
        )
    return matching.pairs


def masks_of(photos: Sequence[Path], folder: Path | None, listing: Listing) -> dict[Path, Path]:
    files = list_files(folder, MASK_SUFFIXES) if folder else []
    return dict(paired(photos, files, listing)) if files else {}


def distinctly_named(paths: list[Path]) -> list[Path]:
    """Returns `paths`, or refuses them if two have the same stem."""
    counts = Counter(map(folded_stem, paths))
    if clashing := [path for path in paths if counts[folded_stem(path)] > 1]:
        raise UserError(f"{some(clashing)} have the same name. Remove the spare files, or rename them.")
    return paths


def folded(name: str) -> str:
    """The name in a form for comparing: without letter case, and with accents alike on macOS and Linux."""
    return unicodedata.normalize("NFC", name).casefold()


def folded_stem(path: Path) -> str:
    return folded(path.stem)


def words_of(title: str, word: str = "[a-z]+") -> list[str]:
    """The lower-case words of a title such as leftEye or left_eye. `word` is the pattern of one word."""
    return re.findall(word, re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def _name_order(path: Path) -> tuple[str, Path]:
    """A sort key that a change of letter case or extension leaves alone."""
    return folded_stem(path), path


def _name_parts(path: Path, ignored: re.Pattern[str] | None = None) -> tuple[str, ...]:
    """The words and numbers of its name, without role words, leading zeros, and what `ignored` matches."""
    stem = ignored.sub("", folded_stem(path)) if ignored else folded_stem(path)
    parts = _WORD_OR_NUMBER.findall(_CUFS_SKETCH_SUFFIX.sub("", stem))
    return tuple(str(int(part)) if part.isdecimal() else part for part in parts if part not in ROLE_WORDS)


def _grouped(paths: Sequence[Path], rule: Callable[[Path], Hashable]) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[rule(path)].append(path)
    return groups


def _without_partner(paths: Sequence[Path], others: Sequence[Path]) -> list[str]:
    if not paths:
        return []
    folders = sorted({other.parent for other in others})
    where = f" in {some(folders)}" if folders else ""
    return [f"{path} has no partner{where}. Add one of the same name, or remove the file." for path in paths]
