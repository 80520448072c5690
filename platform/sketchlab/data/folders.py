"""Finds the pairs in a folder or a list, pools its sets, and gives every pair a split and a name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os.path import commonpath, relpath
from pathlib import Path

from sketchlab.data import lottery
from sketchlab.data.groups import FURTHER_SKETCH, face_in, grouped
from sketchlab.data.listing import SPLITS, Copies, Listing, Pair, Sets
from sketchlab.data.pairing import folded
from sketchlab.data.readers.lists import TABLE_SUFFIXES, read_lists
from sketchlab.data.readers.names import MASK_FOLDERS, PHOTO_FOLDERS, SKETCH_FOLDERS, joined, subfolders
from sketchlab.data.readers.tree import read_tree
from sketchlab.errors import UserError, some, suggest
from sketchlab.images import list_files

__all__ = ["MASK_FOLDERS", "PHOTO_FOLDERS", "SKETCH_FOLDERS", "discover", "reading", "subfolders"]

TEST_SHARE = 0.2

EXPECTED_LAYOUT = """The expected layout is
  DIR/train/photos/anna.jpg   DIR/train/sketches/anna.png   DIR/train/masks/anna.png (optional)
  DIR/test/photos/ben.jpg     DIR/test/sketches/ben.png     DIR/test/masks/ben.png (optional)
or DIR/photos and DIR/sketches, from which a test split is drawn.
For any other layout, give a CSV file with the columns photo and sketch."""


def discover(root: Path, masks: bool = True, sets: Sequence[str] = (), copies: Copies | None = None) -> Listing:
    """The pairs by split and name. With masks=False, masks are not looked for. `sets` keeps only those named.

    Only pixels show which pairs are `copies`, so whoever decodes the pairs and finds some asks again.
    """
    root = root.expanduser()
    with reading():
        found = _without_wrapper(_read(root, masks))
    whole, to_draw_from = Listing(), []
    for name, listing in _chosen(found, sets).items():
        whole.extend(replace(listing, pairs=_named(listing.pairs, name)))
        # A problem may be why no test pair was found.
        if not listing.problems and not any(pair.split == "test" for pair in listing.pairs):
            to_draw_from.append(name)
    if to_draw_from:
        _draw_test_splits(whole, sorted(to_draw_from), copies or {})
    whole.pairs.sort(key=lambda pair: (SPLITS.index(pair.split), folded(pair.name)))
    counts = Counter(pair.set for pair in whole.pairs)
    if len(counts) > 1:
        pooled = some([f"{name or 'no name'} ({count} pairs)" for name, count in sorted(counts.items())], 10)
        whole.notes.append(f"{len(counts)} sets are pooled: {pooled}. data.sets keeps only some.")
    if any(pair.split == "val" for pair in whole.pairs):
        whole.notes.append("The given validation pairs are used, whatever share data.val names; 0 trains on them too.")
    problems = list(dict.fromkeys(whole.problems)) or _whole_set_problems(root, whole)
    return Listing(whole.pairs, problems, list(dict.fromkeys(whole.notes)))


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


def _draw_test_splits(listing: Listing, sets: Sequence[str], copies: Copies) -> None:
    """The sketches of one photo stay together, and so do copies. Those of a pair with a given split follow it."""
    pairs = listing.pairs
    groups = grouped([[(pair.split, face_in(pair.name)), *copies.get((pair.photo, pair.sketch), ())] for pair in pairs])
    rows_of: dict[str, list[int]] = {name: [] for name in sets}
    is_test: dict[int, bool] = {}  # by group, once it is settled
    for row, pair in enumerate(pairs):
        if pair.split == "train" and pair.set in rows_of:
            rows_of[pair.set].append(row)
        else:
            is_test[groups[row]] = is_test.get(groups[row], True) and pair.split == "test"

    for name, rows in rows_of.items():
        # Without the set's name, so that a set is split alike whether it is pooled or read alone.
        faces = {face_in(pairs[row].name).removeprefix(f"{name}/"): groups[row] for row in rows}
        settled = sum(is_test.get(group, False) for group in faces.values())
        unsettled = [(face, group) for face, group in faces.items() if group not in is_test]
        count = max(1, round(len(faces) * TEST_SHARE)) if len(faces) > 1 else 0
        drawn = lottery.draw(unsettled, count - settled, least=min(1, count) - settled, seed="test")
        is_test |= {group: group in drawn for _, group in unsettled}
        tested = [row for row in rows if is_test[groups[row]]]
        for row in tested:
            pairs[row] = replace(pairs[row], split="test")
        if count:
            listing.notes.append(
                f"{name or 'The data'} has no test split, so {len(tested)} of the {len(rows)} pairs were drawn for it, "
                "by name and with a fixed seed. To choose them yourself, make train and test folders, or a split "
                "column."
            )


def _whole_set_problems(root: Path, listing: Listing) -> list[str]:
    problems = [
        f"{root} has no {split} pairs. Add some that are no copies of the others."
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
