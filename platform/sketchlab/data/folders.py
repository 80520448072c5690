"""Finds the pairs in a folder or a list, pools its sets, and gives every pair a split and a name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os.path import commonpath, relpath
from pathlib import Path

from sketchlab.data import lottery
from sketchlab.data.listing import SPLITS, Listing, Pair, Sets
from sketchlab.data.pairing import folded
from sketchlab.data.readers.lists import TABLE_SUFFIXES, read_lists
from sketchlab.data.readers.names import MASK_FOLDERS, PHOTO_FOLDERS, SKETCH_FOLDERS, joined, subfolders
from sketchlab.data.readers.tree import read_tree
from sketchlab.errors import UserError, some, suggest
from sketchlab.images import list_files

__all__ = ["MASK_FOLDERS", "PHOTO_FOLDERS", "SKETCH_FOLDERS", "discover", "face_in", "reading", "subfolders"]

TEST_SHARE = 0.2
FURTHER_SKETCH = ", sketch "  # "anna, sketch 2" names the second pair of one photo

EXPECTED_LAYOUT = """The expected layout is
  DIR/train/photos/anna.jpg   DIR/train/sketches/anna.png   DIR/train/masks/anna.png (optional)
  DIR/test/photos/ben.jpg     DIR/test/sketches/ben.png     DIR/test/masks/ben.png (optional)
or DIR/photos and DIR/sketches, from which a test split is drawn.
For any other layout, give a CSV file with the columns photo and sketch."""


def discover(root: Path, masks: bool = True, sets: Sequence[str] = ()) -> Listing:
    """The pairs by split and name. With masks=False, masks are not looked for. `sets` keeps only those named."""
    root = root.expanduser()
    with reading():
        found = _without_wrapper(_read(root, masks))
    kept = _chosen(found, sets)
    whole = Listing()
    for name, listing in kept.items():
        whole.extend(_with_test_split(replace(listing, pairs=_named(listing.pairs, name)), name))
    whole.pairs.sort(key=lambda pair: (SPLITS.index(pair.split), folded(pair.name)))
    counts = Counter(pair.set for pair in whole.pairs)
    if len(counts) > 1:
        pooled = some([f"{name or 'no name'} ({count} pairs)" for name, count in sorted(counts.items())], 10)
        whole.notes.append(f"{len(counts)} sets are pooled: {pooled}. data.sets keeps only some.")
    if any(pair.split == "val" for pair in whole.pairs):
        whole.notes.append("The given validation pairs are used, whatever share data.val names; 0 trains on them too.")
    return Listing(whole.pairs, whole.problems or _whole_set_problems(root, whole), list(dict.fromkeys(whole.notes)))


def face_in(name: str) -> str:
    """The part of a pair's name that all the pairs of one photo share."""
    return name.partition(FURTHER_SKETCH)[0]


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read ({error.strerror}). Check its permissions.") from error


def _read(root: Path, masks: bool) -> Sets:
    if root.is_file() and root.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
        return read_lists([root], masks)
    if not root.is_dir():
        raise UserError(f"{root} is not a folder, nor a list of pairs (CSV, Parquet or text). {EXPECTED_LAYOUT}")
    if sets := read_tree(root, masks):
        return sets
    tables = list_files(root, frozenset(TABLE_SUFFIXES))
    hint = f" Did you mean {some(tables)}?" if tables else ""
    raise UserError(f"Found no folders of photos and sketches in {root}.{hint} {EXPECTED_LAYOUT}")


def _without_wrapper(sets: Sets) -> Sets:
    """A folder that all sets lie in, such as an archive's own, is no part of their names."""
    names = [name for name, listing in sets.items() if name or listing.pairs]
    wrapper = commonpath([name.rpartition("/")[0].lstrip("/") for name in names]) if names else ""
    if not wrapper:
        return sets
    return {name.removeprefix(f"{wrapper}/"): listing for name, listing in sets.items()}


def _chosen(sets: Sets, wanted: Sequence[str]) -> Sets:
    known = {folded(name) for name in sets if name}
    for name in wanted:
        if folded(name) not in known:
            way_out = suggest(name, known) if known else "It is one set without a name, so give data.sets=[]."
            raise UserError(f"The data has no set {name!r}. {way_out}")
    keys = set(map(folded, wanted))
    return {name: each for name, each in sets.items() if not keys or folded(name) in keys or not (name or each.pairs)}


def _named(pairs: Sequence[Pair], set_name: str) -> list[Pair]:
    """By the photo's stem; with its folder where another photo of the split has that stem."""
    photos = {(pair.split, pair.photo) for pair in pairs}
    stems = Counter((split, folded(photo.stem)) for split, photo in photos)
    twins = {photo.absolute().parent for split, photo in photos if stems[split, folded(photo.stem)] > 1}
    home = commonpath(twins) if twins else ""
    taken: Counter[tuple[str, str]] = Counter()
    named = []
    for pair in sorted(pairs, key=lambda pair: folded(str(pair.sketch))):
        is_twin = stems[pair.split, folded(pair.photo.stem)] > 1
        name = pair.name or (relpath(pair.photo.with_suffix(""), home) if is_twin else pair.photo.stem)
        taken[pair.split, folded(name)] += 1
        if (number := taken[pair.split, folded(name)]) > 1:
            name += f"{FURTHER_SKETCH}{number}"
        named.append(replace(pair, set=set_name, name=joined(set_name, name)))
    return named


def _with_test_split(listing: Listing, set_name: str) -> Listing:
    # By photo, so that two sketches of one photo never land on both sides.
    face_of = {pair: face_in(pair.name) for pair in listing.pairs if pair.split == "train"}
    faces = list(dict.fromkeys(face_of.values()))
    if len(faces) < 2 or any(pair.split == "test" for pair in listing.pairs):
        return listing
    # Without the set's name, so that a set is split alike whether it is pooled or read alone.
    tickets = [face.removeprefix(f"{set_name}/") for face in faces]
    drawn = {faces[index] for index in lottery.draw(tickets, max(1, round(len(faces) * TEST_SHARE)), seed="test")}
    pairs = [replace(pair, split="test") if face_of.get(pair) in drawn else pair for pair in listing.pairs]
    note = (
        f"{set_name or 'The data'} has no test split, so {sum(pair.split == 'test' for pair in pairs)} of the "
        f"{len(face_of)} pairs were drawn for it, by name and with a fixed seed. To choose them yourself, make train "
        "and test folders, or a split column."
    )
    return Listing(pairs, listing.problems, [*listing.notes, note])


def _whole_set_problems(root: Path, listing: Listing) -> list[str]:
    problems = [
        f"{root} has no {split} pairs. Add some to it."
        for split in ("train", "test")
        if not any(pair.split == split for pair in listing.pairs)
    ]
    bare = [pair for pair in listing.pairs if not pair.mask]
    if 0 < len(bare) < len(listing.pairs):
        problems.append(
            f"The {' and '.join(dict.fromkeys(pair.split for pair in bare))} photos "
            f"{some([pair.photo for pair in bare], 3)} have no masks, while other photos do. "
            "Give every photo a mask, or none."
        )
    return problems
