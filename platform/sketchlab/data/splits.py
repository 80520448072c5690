"""Draws the test split where none is given, and the validation split. Both draws are seeded."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sketchlab.data.overlap import Copies, connected_components
from sketchlab.data.pairing import Listing, folded
from sketchlab.errors import UserError

if TYPE_CHECKING:
    from sketchlab.data.dataset import Dataset

TEST_SHARE = 0.2
MIN_VAL_PAIRS = 2  # FID needs a covariance
FURTHER_SKETCH = ", sketch "  # "anna, sketch 2" names the second pair of one photo


@dataclass(frozen=True)
class Splits:
    train: tuple[int, ...]
    val: tuple[int, ...]
    test: tuple[int, ...]


def split(dataset: "Dataset", val: float) -> Splits:
    """The draw depends on the training pairs and `val` alone, so every run validates on the same faces.

    A set with a validation split of its own keeps it, without any copies of training pairs. If `val` is 0, that split
    is trained on too.
    """
    if not 0 <= val < 1:
        raise UserError(f"data.val is {val}; use a share from 0 up to, but not including, 1.")
    rows, given, test = dataset.rows("train"), dataset.rows("val"), tuple(dataset.rows("test"))
    if not val:
        return Splits((*rows, *given), (), test)
    overlap = dataset.overlap()
    given = sorted(set(given) - set(overlap.leaked_rows("val")))
    sets_with_val = {dataset.sets[row] for row in given}
    face_of = {row: _face_name(dataset.names[row]) for row in rows if dataset.sets[row] not in sets_with_val}
    faces = list(dict.fromkeys(face_of.values()))
    count = max(MIN_VAL_PAIRS - len(given), round(len(faces) * val), 0)
    if count and count >= len(faces):
        if not faces:
            raise UserError(
                f"The validation split has one pair that is no copy of a training pair, and needs {MIN_VAL_PAIRS}. "
                "Add one, or set data.val=0."
            )
        raise UserError(
            f"data.val={val} takes {count} pairs for validation, and the training split has only {len(faces)}, "
            "which leaves none to train on. Add pairs, or lower data.val (0 turns validation off)."
        )
    groups = _grouped([[_face_name(dataset.names[row]), *overlap.pictures(row)] for row in rows])
    group_of = dict(zip(rows, groups, strict=True))
    trained = {group_of[row] for row in rows if row not in face_of}  # groups that reach into a set with a given split
    candidates = {face: group_of[row] for row, face in face_of.items() if group_of[row] not in trained}
    chosen = _draw_groups(list(candidates.items()), count, least=MIN_VAL_PAIRS - len(given), seed="val")
    drawn = [row for row in rows if group_of[row] in chosen]
    if len(drawn) + len(given) < MIN_VAL_PAIRS:
        raise UserError(
            f"The training pairs are copies of so few faces that {MIN_VAL_PAIRS} cannot be kept apart for validation. "
            "Add other faces, or set data.val=0."
        )
    return Splits(tuple(row for row in rows if group_of[row] not in chosen), (*drawn, *given), test)


def seen_in_training(dataset: "Dataset") -> list[str]:
    """The names of the test pairs whose photo or sketch is also a training or validation one."""
    return [dataset.names[row] for row in dataset.overlap().leaked_rows("test")]


def draw_test_splits(listing: Listing, sets: Sequence[str], copies: Copies) -> None:
    """Moves pairs of these sets from training to test.

    The sketches of one photo stay together, and so do copies. A copy of a pair with a given split joins that split,
    unless that would test more than a draw does.
    """
    pairs = listing.pairs
    keys = [[(pair.split, _face_name(pair.name)), *copies.get((pair.photo, pair.sketch), ())] for pair in pairs]
    groups = _grouped(keys)
    rows_of: dict[str, list[int]] = {name: [] for name in sets}
    is_test: dict[int, bool] = {}  # for each group whose side is already known
    for row, pair in enumerate(pairs):
        if pair.split == "train" and pair.set in rows_of:
            rows_of[pair.set].append(row)
        else:
            is_test[groups[row]] = is_test.get(groups[row], True) and pair.split == "test"

    given_test = {group for group, tested in is_test.items() if tested}
    for name, rows in rows_of.items():
        # Without the set's name, so that a set is split alike whether it is pooled or read alone.
        faces = {_face_name(pairs[row].name).removeprefix(f"{name}/"): groups[row] for row in rows}
        already_tested = sum(is_test.get(group, False) for group in faces.values())
        candidates = [(face, group) for face, group in faces.items() if group not in is_test]
        count = max(1, round(len(faces) * TEST_SHARE)) if len(faces) > 1 else 0
        if (copied := sum(group in given_test for group in faces.values())) > max(1, count):
            listing.problems.append(
                f"{name} has no test split, and {copied} of its {len(faces)} faces are copies of given test pairs, "
                f"where a draw would test {count}. Remove the copies, or leave a set out with data.sets."
            )
            continue
        drawn = _draw_groups(candidates, count - already_tested, least=min(1, count) - already_tested, seed="test")
        is_test |= {group: group in drawn for _, group in candidates}
        tested = [row for row in rows if is_test[groups[row]]]
        for row in tested:
            pairs[row] = replace(pairs[row], split="test")
        own = sum(groups[row] in drawn for row in rows)
        joined = f", and {len(tested) - own} joined it as copies of other test pairs" if len(tested) > own else ""
        if count:
            listing.notes.append(
                f"{name or 'The data'} has no test split, so {own} of the {len(rows)} pairs were drawn for it, by name "
                f"and with a fixed seed{joined}. To choose them yourself, use train and test folders or a split column."
            )


def ranking(names: Sequence[str], seed: str) -> list[int]:
    """The names' indices in a random order. Sorting by hash, unlike a shuffle, barely changes when a name is added."""
    hashes = [hashlib.sha256(f"{seed}/{folded(name)}".encode()).digest() for name in names]
    return sorted(range(len(names)), key=hashes.__getitem__)


def _draw_groups(members: Sequence[tuple[str, int]], count: int, least: int, seed: str) -> set[int]:
    """Draws whole groups from (name, group) pairs: up to `count` names, or more if that is needed to reach `least`."""
    sizes = Counter(members[index][1] for index in ranking([name for name, _ in members], seed))
    drawn, held = set(), 0
    for group, size in sizes.items():
        if held + size <= count:
            drawn.add(group)
            held += size
    too_large = sorted((group for group in sizes if group not in drawn), key=sizes.__getitem__)
    for group in too_large[:-1]:  # one stays for training
        if held < least:
            drawn.add(group)
            held += sizes[group]
    return drawn


def _face_name(name: str) -> str:
    """The part of a pair's name that all the pairs of one photo share."""
    return name.partition(FURTHER_SKETCH)[0]


def _grouped(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """Each item's group. Items that share a key are in the same one."""
    first: dict[Hashable, int] = {}
    links = ((first.setdefault(key, item), item) for item, own in enumerate(keys) for key in own)
    return connected_components(len(keys), links)
