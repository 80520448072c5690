"""Cuts the validation rows from the training rows."""

from dataclasses import dataclass

from sketchlab.data import lottery
from sketchlab.data.dataset import Dataset
from sketchlab.data.folders import face_in
from sketchlab.errors import UserError

MIN_VAL_PAIRS = 2  # FID needs a covariance


@dataclass(frozen=True)
class Splits:
    train: tuple[int, ...]
    val: tuple[int, ...]
    test: tuple[int, ...]


def split(dataset: Dataset, val: float) -> Splits:
    """The draw depends on the training names and `val` alone, so every run validates on the same faces.

    A set that has a validation split of its own keeps it. With `val` 0, that too is trained on.
    """
    if not 0 <= val < 1:
        raise UserError(f"data.val is {val}; use a share from 0 up to, but not including, 1.")
    rows, given, test = dataset.rows("train"), dataset.rows("val"), tuple(dataset.rows("test"))
    if not val:
        return Splits((*rows, *given), (), test)
    sets_with_val = {dataset.sets[row] for row in given}
    face_of = {row: face_in(dataset.names[row]) for row in rows if dataset.sets[row] not in sets_with_val}
    faces = list(dict.fromkeys(face_of.values()))
    count = max(MIN_VAL_PAIRS - len(given), round(len(faces) * val), 0)
    if count and count >= len(faces):
        if not faces:
            raise UserError(
                f"The validation split has one pair, and needs {MIN_VAL_PAIRS}. Add one, or set data.val=0."
            )
        raise UserError(
            f"data.val={val} takes {count} pairs for validation, and the training split has only {len(faces)}, "
            "which leaves none to train on. Add pairs, or lower data.val (0 turns validation off)."
        )
    chosen = {faces[index] for index in lottery.draw(faces, count, seed="val")}
    drawn = {row for row, face in face_of.items() if face in chosen}
    return Splits(tuple(row for row in rows if row not in drawn), (*sorted(drawn), *given), test)
