"""What a reader finds: pairs of files, and what the user should know about them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sketchlab.data.components import MASK_SUFFIXES
from sketchlab.data.pairing import match
from sketchlab.errors import some
from sketchlab.images import list_files

Split = Literal["train", "val", "test"]
Side = Literal["left", "right"]

SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Pair:
    split: Split
    photo: Path
    sketch: Path
    mask: Path | None
    set: str = ""
    name: str = ""  # given by `discover`, where the reader has no better one than the photo's stem
    photo_side: Side | None = None  # where one file holds both pictures


@dataclass(frozen=True)
class Listing:
    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Listing") -> None:
        self.pairs.extend(other.pairs)
        self.problems.extend(other.problems)
        self.notes.extend(other.notes)


# A listing for each set, so that one set's problems do not stop the others. What concerns all stands under "".
Sets = dict[str, Listing]

# By its photo and sketch, each pair that has a copy. Two pairs that hold the same picture share a key.
Copies = Mapping[tuple[Path, Path], Sequence[Hashable]]


def masks_of(photos: Sequence[Path], folder: Path | None, listing: Listing) -> dict[Path, Path]:
    files = list_files(folder, MASK_SUFFIXES) if folder else []
    if not files:
        return {}
    return dict(paired(photos, files, listing))


def paired(
    firsts: Sequence[Path], seconds: Sequence[Path], listing: Listing, lettered: bool = False
) -> list[tuple[Path, Path]]:
    """The pairs among two folders' files. What keeps the others from pairing goes into the listing."""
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
