"""Pairs the files of two folders by their names, and never by their order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sketchlab.errors import some

# Words that say what a file is, not whom it shows.
ROLE_WORDS = frozenset(
    {"photo", "image", "img", "sketch", "drawing", "mask", "label", "parsing", "gt", "real", "fake", "output"}
)

_WORD_OR_NUMBER = re.compile(r"[^\d\s._-]+|\d+")
_SIDE_LETTER = re.compile(r"(?<=[\d ._-])[ab]$")
_CUFS_SKETCH_SUFFIX = re.compile(r"[._-]sz\d$")
# CUHK's training sketches say F2 and M2 where their photos say f and m. f1 and m1 are other people.
_CUHK_SKETCH_PREFIX = re.compile(r"^([fm])2(?=-\d{3}-\d{2})")


@dataclass(frozen=True)
class Matching:
    pairs: list[tuple[Path, Path]]  # sorted by the left file's name
    problems: list[str]


def match(left: Sequence[Path], right: Sequence[Path], lettered: bool = False) -> Matching:
    """Tries ever looser readings of the names. Two files pair if a reading fits them and no third file.

    With `lettered`, names may end in _A and _B.
    """
    left, right = sorted(left, key=name_order), sorted(right, key=name_order)
    unsettled = {(0, path) for path in left} | {(1, path) for path in right}
    pairs, problems = [], []
    for reading in (folded_stem, _without_role, _without_cuhk_prefix, *([_without_letter] if lettered else [])):
        if not unsettled:
            break
        # Settled files stay in their groups, so that no pair is found merely by elimination.
        left_groups, right_groups = _grouped(left, reading), _grouped(right, reading)
        for key, lefts in left_groups.items():
            rights = right_groups.get(key, [])
            # Not `&`: it would scan the whole table of a set that has been emptied.
            open_left = {(0, path) for path in lefts if (0, path) in unsettled}
            open_right = {(1, path) for path in rights if (1, path) in unsettled}
            if not (open_left and open_right):
                continue
            unsettled -= open_left | open_right
            if len(lefts) == len(rights) == 1:
                pairs.append((lefts[0], rights[0]))
            else:
                problems.append(
                    f"The names of {some(lefts + rights)} are ambiguous: they pair in more than one way. "
                    "Remove the spare files, or give each pair a name of its own."
                )
    problems += _without_partner([path for path in left if (0, path) in unsettled], right)
    problems += _without_partner([path for path in right if (1, path) in unsettled], left)
    return Matching(sorted(pairs, key=lambda pair: name_order(pair[0])), problems)


def folded(name: str) -> str:
    # macOS and Linux spell accented letters differently.
    return unicodedata.normalize("NFC", name).casefold()


def folded_stem(path: Path) -> str:
    return folded(path.stem)


def name_order(path: Path) -> tuple[str, Path]:
    """A sort key that a change of letter case or extension leaves alone."""
    return folded_stem(path), path


def _without_role(path: Path) -> tuple[str, ...]:
    return _identity(folded_stem(path))


def _without_cuhk_prefix(path: Path) -> tuple[str, ...]:
    return _identity(_CUHK_SKETCH_PREFIX.sub(r"\1", folded_stem(path)))


def _without_letter(path: Path) -> tuple[str, ...]:
    return _identity(_SIDE_LETTER.sub("", folded_stem(path)))


def _identity(stem: str) -> tuple[str, ...]:
    parts = _WORD_OR_NUMBER.findall(_CUFS_SKETCH_SUFFIX.sub("", stem))
    return tuple(str(int(part)) if part.isdecimal() else part for part in parts if part not in ROLE_WORDS)


def _grouped(paths: Sequence[Path], reading: Callable[[Path], Hashable]) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[reading(path)].append(path)
    return groups


def _without_partner(paths: Sequence[Path], others: Sequence[Path]) -> list[str]:
    if not paths:
        return []
    folders = sorted({other.parent for other in others})
    where = f" in {some(folders)}" if folders else ""
    return [f"{path} has no partner{where}. Add one of the same name, or remove the file." for path in paths]
