"""Cuts the validation rows from the training rows."""

from dataclasses import dataclass

from sketchlab.data import lottery
from sketchlab.data.dataset import Dataset
from sketchlab.data.groups import face_in, grouped
from sketchlab.data.overlap import overlap_of
from sketchlab.errors import UserError

MIN_VAL_PAIRS = 2  # FID needs a covariance


@dataclass(frozen=True)
class Splits:
    train: tuple[int, ...]
    val: tuple[int, ...]
    test: tuple[int, ...]


def split(dataset: Dataset, val: float) -> Splits:
    """The draw depends on the training pairs and `val` alone, so every run validates on the same faces.

    A set that has a validation split of its own keeps it, less any copies of training pairs. With `val` 0, all of
    it is trained on.
    """
    if not 0 <= val < 1:
        raise UserError(f"data.val is {val}; use a share from 0 up to, but not including, 1.")
    rows, given, test = dataset.rows("train"), dataset.rows("val"), tuple(dataset.rows("test"))
    if not val:
        return Splits((*rows, *given), (), test)
    overlap = overlap_of(dataset)
    given = sorted(set(given) - set(overlap.repeated(given, rows)))
    sets_with_val = {dataset.sets[row] for row in given}
    face_of = {row: face_in(dataset.names[row]) for row in rows if dataset.sets[row] not in sets_with_val}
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
    groups = grouped([[face_in(dataset.names[row]), *overlap.pictures(row)] for row in rows])
    group_of = dict(zip(rows, groups, strict=True))
    trained = {group_of[row] for row in rows if row not in face_of}
    candidates = {face: group_of[row] for row, face in face_of.items() if group_of[row] not in trained}
    chosen = lottery.draw(list(candidates.items()), count, least=MIN_VAL_PAIRS - len(given), seed="val")
    drawn = [row for row in rows if group_of[row] in chosen]
    if len(drawn) + len(given) < MIN_VAL_PAIRS:
        raise UserError(
            f"The training pairs are copies of so few faces that {MIN_VAL_PAIRS} cannot be kept apart for validation. "
            "Add other faces, or set data.val=0."
        )
    return Splits(tuple(row for row in rows if group_of[row] not in chosen), (*drawn, *given), test)


def seen_in_training(dataset: Dataset) -> list[str]:
    """The names of the test pairs whose photo or sketch is also a training or validation one."""
    seen = overlap_of(dataset).repeated(dataset.rows("test"), [*dataset.rows("train"), *dataset.rows("val")])
    return [dataset.names[row] for row in seen]
