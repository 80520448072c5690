"""Finds the photos and sketches that are copies of each other, even if one was saved again, resized or framed."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sketchlab.cache import cached_file
from sketchlab.data.appearance import THUMBNAIL_SIDE, thumbnail
from sketchlab.data.arrow import Dataset
from sketchlab.data.groups import connected
from sketchlab.data.listing import Copies, Pair
from sketchlab.errors import some
from sketchlab.images import Pixels

# Two thumbnails are the same if their root-mean-square difference is within both of these.
MOST_LEVELS = 2.0
MOST_SHARE_OF_CONTRAST = 0.05
LEAST_CONTRAST = 4.0  # of a picture's middle, for it to be compared on its own

# Raise it when other pictures count as copies.
_VERSION = 1
_AXES = 16
_AT_ONCE = 64


@dataclass(frozen=True)
class Overlap:
    """For each row, the first row that has the same photo, and the first that has the same sketch."""

    photos: list[int]
    sketches: list[int]

    def pictures(self, row: int) -> tuple[tuple[str, int], ...]:
        return ("photos", self.photos[row]), ("sketches", self.sketches[row])

    def copies(self, pairs: Sequence[Pair]) -> Copies:
        """Of the rows' pairs, those that share a picture with another."""
        uses = Counter(chain.from_iterable(map(self.pictures, range(len(pairs)))))
        return {
            (pair.photo, pair.sketch): self.pictures(row)
            for row, pair in enumerate(pairs)
            if any(uses[picture] > 1 for picture in self.pictures(row))
        }

    def twins(self, rows: Iterable[int], others: Sequence[int]) -> dict[str, list[tuple[int, int]]]:
        """For "photos" and "sketches", each of `rows` that has a copy among `others`, with that copy."""
        holder = {picture: other for other in reversed(others) for picture in self.pictures(other)}
        found: dict[str, list[tuple[int, int]]] = {"photos": [], "sketches": []}
        for row in rows:
            for picture in self.pictures(row):
                if picture in holder:
                    found[picture[0]].append((row, holder[picture]))
        return found

    def repeated(self, rows: Iterable[int], others: Sequence[int]) -> list[int]:
        """Those of `rows` whose photo or sketch is among `others`."""
        return sorted({row for twins in self.twins(rows, others).values() for row, _ in twins})

    def test_twins(self, pairs: Sequence[Pair]) -> dict[str, list[tuple[str, str]]]:
        """For "photos" and "sketches", the names of each test pair and of its copy in training or validation."""
        found = self.twins(_rows(pairs, "test"), _rows(pairs, "train", "val"))
        return {role: [(pairs[a].name, pairs[b].name) for a, b in twins] for role, twins in found.items()}

    def unfit_for_validation(self, pairs: Sequence[Pair]) -> list[int]:
        return self.repeated(_rows(pairs, "val"), _rows(pairs, "train"))

    def notes(self, pairs: Sequence[Pair]) -> list[str]:
        notes = [
            f"Test {role} that are also in training or validation flatter the scores: "
            f"{some([f'{tested} (as {trained})' for tested, trained in twins])}."
            for role, twins in self.test_twins(pairs).items()
            if twins
        ]
        if unfit := [pairs[row].name for row in self.unfit_for_validation(pairs)]:
            notes.append(f"Validation leaves out the pairs whose photo or sketch is a training one: {some(unfit)}.")
        return notes


class Thumbnails:
    """Of each picture, the whole and the middle. A border changes only the first, and resizing mostly the second."""

    def __init__(self) -> None:
        self._photos, self._sketches = bytearray(), bytearray()

    def add(self, photo: Pixels, sketch: Pixels) -> None:
        for held, pixels in ((self._photos, photo), (self._sketches, sketch)):
            whole, middle = thumbnail(pixels), thumbnail(pixels, margin=0.25)
            held += whole.tobytes() + (middle if middle.std() >= LEAST_CONTRAST else whole).tobytes()

    def overlap(self) -> Overlap:
        photos, sketches = (
            np.frombuffer(held, np.uint8).reshape(-1, 2, THUMBNAIL_SIDE**2) for held in (self._photos, self._sketches)
        )
        return Overlap(
            *(connected(len(views), chain(_alike(views[:, 0]), _alike(views[:, 1]))) for views in (photos, sketches))
        )


def overlap_of(dataset: Dataset) -> Overlap:
    def write(memo: Path) -> None:
        thumbnails = Thumbnails()
        for row in range(len(dataset)):
            thumbnails.add(dataset.photo(row), dataset.sketch(row))
        memo.write_text(json.dumps(vars(thumbnails.overlap())))

    name = f"overlap/{dataset.digest(range(len(dataset)), masks=False)}-v{_VERSION}.json"
    return Overlap(**json.loads(cached_file(name, write).read_text()))


def _rows(pairs: Sequence[Pair], *splits: str) -> list[int]:
    return [row for row, pair in enumerate(pairs) if pair.split in splits]


def _alike(thumbnails: NDArray[np.uint8]) -> Iterator[tuple[int, int]]:
    from scipy.spatial import KDTree  # slow to import, and needed once for a data set

    first: dict[bytes, int] = {}
    for row, each in enumerate(thumbnails):
        yield first.setdefault(each.tobytes(), row), row
    rows = np.array(list(first.values()))
    if len(rows) < 2:
        return
    # No distance grows along the principal axes, so a tree over a few of them misses no copy, and offers few others.
    axes = np.linalg.eigh(np.cov(thumbnails[rows[:: len(rows) // 1000 + 1]].T)).eigenvectors[:, -_AXES:]
    chunks = np.array_split(rows, len(rows) // _AT_ONCE + 1)
    tree = KDTree(np.concatenate([thumbnails[chunk] @ axes for chunk in chunks]))
    for chunk in chunks:
        ours = thumbnails[chunk]
        radii = THUMBNAIL_SIDE * np.minimum(MOST_LEVELS, MOST_SHARE_OF_CONTRAST * ours.std(1))
        for row, radius, near in zip(chunk, radii, tree.query_ball_point(ours @ axes, radii + 1e-6), strict=True):
            if len(near) > 1:
                squares = np.square(thumbnails[rows[near]].astype(np.int32) - thumbnails[row]).sum(1)
                yield from ((int(row), int(other)) for other in rows[near][squares <= radius**2])
