"""Finds the photos and sketches that are copies of each other, even if one was resized, mirrored or retouched."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sketchlab.data.pairing import SPLITS, Pair, Split
from sketchlab.errors import some
from sketchlab.images import THUMBNAIL_SIDE, Pixels, thumbnail

# Maps the photo and sketch of each pair that has a copy to keys. Two pairs that hold the same picture share a key.
Copies = Mapping[tuple[Path, Path], Sequence[Hashable]]

# Two thumbnails are the same if their root-mean-square difference, once aligned, is within both of these.
MAX_LEVELS = 4.0
MAX_SHARE_OF_CONTRAST = 0.08  # different faces of CUFS and FS2K are at least 0.16 apart
MIN_CONTRAST = 4.0  # a picture's middle is compared on its own only if it has this much contrast

# Raise it when other pictures count as copies.
OVERLAP_VERSION = 2
_AXES = 16  # principal axes in the k-d tree
_CHUNK_ROWS = 64
# In shares of the contrast. A crop moves a thumbnail as far as another face does, so only the nearest few are tried.
_RADIUS, _CROP_RADIUS, _NEAREST = 0.1, 0.3, 3


@dataclass(frozen=True)
class Overlap:
    """Which rows of a data set are copies of each other."""

    photos: list[int]  # for each row, the first row that has the same photo
    sketches: list[int]
    splits: Sequence[str]

    def pictures(self, row: int) -> tuple[tuple[str, int], ...]:
        return ("photos", self.photos[row]), ("sketches", self.sketches[row])

    def copies(self, pairs: Sequence[Pair]) -> Copies:
        """`pairs` are the rows' pairs. The result has those that share a picture with another."""
        uses = Counter(chain.from_iterable(map(self.pictures, range(len(pairs)))))
        return {
            (pair.photo, pair.sketch): self.pictures(row)
            for row, pair in enumerate(pairs)
            if any(uses[picture] > 1 for picture in self.pictures(row))
        }

    def leaks(self, split: Split) -> list[tuple[str, int, int]]:
        """(role, row, other row) for each picture of this split that is also in an earlier one: train, then val."""
        earlier = [row for row, own in enumerate(self.splits) if own in SPLITS[: SPLITS.index(split)]]
        first = {picture: row for row in reversed(earlier) for picture in self.pictures(row)}
        rows = (row for row, own in enumerate(self.splits) if own == split)
        return [(picture[0], row, first[picture]) for row in rows for picture in self.pictures(row) if picture in first]

    def leaked_rows(self, split: Split) -> list[int]:
        return sorted({row for _, row, _ in self.leaks(split)})

    def test_copies(self, pairs: Sequence[Pair]) -> dict[str, list[tuple[str, str]]]:
        """For "photos" and "sketches", the names of each test pair and of its copy in training or validation."""
        leaks = [(role, (pairs[row].name, pairs[other].name)) for role, row, other in self.leaks("test")]
        return {role: [names for own, names in leaks if own == role] for role in ("photos", "sketches")}

    def notes(self, pairs: Sequence[Pair]) -> list[str]:
        notes = [
            f"Test {role} that are also in training or validation flatter the scores: "
            f"{some([f'{tested} (as {trained})' for tested, trained in names])}."
            for role, names in self.test_copies(pairs).items()
            if names
        ]
        if leaked := [pairs[row].name for row in self.leaked_rows("val")]:
            notes.append(f"Validation leaves out the pairs whose photo or sketch is a training one: {some(leaked)}.")
        return notes


def fingerprint(pixels: Pixels) -> bytes:
    """Two thumbnails: of the whole, which survives resizing, and of the middle, which survives framing."""
    whole, middle = thumbnail(pixels), thumbnail(pixels, margin=0.25)
    return whole.tobytes() + (middle if middle.std() >= MIN_CONTRAST else whole).tobytes()


def first_copies(fingerprints: Iterable[bytes]) -> list[int]:
    """For each picture, the index of the first one that is the same picture."""
    views = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, 2, THUMBNAIL_SIDE**2)
    return connected_components(len(views), chain(_similar_rows(views[:, 0]), _similar_rows(views[:, 1])))


def _similar_rows(thumbnails: NDArray[np.uint8]) -> Iterator[tuple[int, int]]:
    """Yields the pairs of rows whose thumbnails are the same picture."""
    from scipy.spatial import KDTree  # slow to import, and needed once for a data set

    first: dict[bytes, int] = {}
    for row, each in enumerate(thumbnails):
        yield first.setdefault(each.tobytes(), row), row
    rows = np.array(list(first.values()))
    if len(rows) < 2:
        return
    # Projecting never increases a distance, so a tree over a few principal axes finds the copies, and few others.
    axes = np.linalg.eigh(np.cov(_normalised(thumbnails[rows[:: len(rows) // 1000 + 1]]).T)).eigenvectors[:, -_AXES:]
    chunks = np.array_split(rows, len(rows) // _CHUNK_ROWS + 1)
    tree = KDTree(np.concatenate([_normalised(thumbnails[chunk]) @ axes for chunk in chunks]))
    for chunk, step in product(chunks, (1, -1)):  # as they are, and mirrored
        ours = thumbnails[chunk].reshape(len(chunk), -1, THUMBNAIL_SIDE)[..., ::step].reshape(len(chunk), -1)
        points = _normalised(ours) @ axes
        nearest = np.asarray(tree.query(points, _NEAREST, eps=1, distance_upper_bound=_CROP_RADIUS)[1])
        for row, own, within, few in zip(chunk, ours, tree.query_ball_point(points, _RADIUS), nearest, strict=True):
            if near := [other for other in rows[list({*within, *few} - {len(rows)})] if other != row]:
                yield from ((int(row), int(other)) for other in compress(near, _are_same(own, thumbnails[near])))


def _normalised(thumbnails: NDArray[np.uint8]) -> NDArray[np.float64]:
    """With a mean of 0 and a length of 1, so that brightness and contrast do not count."""
    centred = thumbnails - thumbnails.mean(-1, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9))


def _are_same(own: NDArray[np.uint8], others: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Compares by tangent distance: least squares removes what a slight shift or stretch of the picture explains."""
    ours, theirs = (_normalised(each).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE) for each in (own, others))
    down, across = np.gradient(ours + theirs, axis=(1, 2))
    ramp = np.linspace(-1, 1, THUMBNAIL_SIDE)
    terms = np.stack([down, down * ramp[:, None], across, across * ramp, ours + theirs, ours - theirs], axis=-1)
    shares = np.abs(np.linalg.qr(terms.reshape(len(others), own.size, -1), mode="r"))[:, -1, -1]  # the residual
    # Both limits shrink with the part of the picture that is flat, or wide padding would make all faces alike.
    detailed = np.mean(np.hypot(*np.gradient(own.reshape(ours.shape[1:]))) > 1)
    return np.asarray(shares <= detailed * min(MAX_SHARE_OF_CONTRAST, MAX_LEVELS / (own.std() + 1e-9)))


def connected_components(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` items, the first item that a chain of links joins it to (union-find)."""
    parents = list(range(count))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for link in links:
        first, second = sorted(map(root, link))
        parents[second] = first
    return [root(item) for item in range(count)]
