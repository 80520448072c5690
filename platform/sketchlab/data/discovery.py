"""Lists the pairs in a folder or a list, pools its sets, and gives every pair a split and a name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonpath, relpath
from pathlib import Path

from sketchlab.data.folders import joined
from sketchlab.data.overlap import Copies
from sketchlab.data.pairing import SPLITS, Listing, Pair, Sets, folded
from sketchlab.data.readers import read_tree
from sketchlab.data.readers.lists import TABLE_SUFFIXES, read_lists
from sketchlab.data.splits import FURTHER_SKETCH, draw_test_splits
from sketchlab.errors import UserError, reading_files, some, suggest
from sketchlab.images import list_files

EXPECTED_LAYOUT = """The expected layout is
  DIR/train/photos/anna.jpg   DIR/train/sketches/anna.png   DIR/train/masks/anna.png (optional)
  DIR/test/photos/ben.jpg     DIR/test/sketches/ben.png     DIR/test/masks/ben.png (optional)
or DIR/photos and DIR/sketches, from which a test split is drawn.
For any other layout, give a CSV file with the columns photo and sketch."""


def discover(root: Path, masks: bool = True, sets: Sequence[str] = (), copies: Copies | None = None) -> Listing:
    """The pairs, sorted by split and name. With masks=False, masks are not looked for. `sets` keeps only those named.

    Only pixels show which pairs are copies. A caller that decodes the pairs and finds some calls again with `copies`.
    """
    root = root.expanduser()
    with reading_files():
        found = _without_wrapper(_read(root, masks))
    whole, to_draw_from = Listing(), []
    for name, listing in _chosen(found, sets).items():
        whole.extend(replace(listing, pairs=_named(listing.pairs, name)))
        # No split is drawn for a set with problems, since one of them may be why it has no test pairs.
        if not listing.problems and not any(pair.split == "test" for pair in listing.pairs):
            to_draw_from.append(name)
    if to_draw_from:
        draw_test_splits(whole, sorted(to_draw_from), copies or {})
    whole.pairs.sort(key=lambda pair: (SPLITS.index(pair.split), folded(pair.name)))
    counts = Counter(pair.set for pair in whole.pairs)
    if len(counts) > 1:
        pooled = some([f"{name or 'no name'} ({count} pairs)" for name, count in sorted(counts.items())], 10)
        whole.notes.append(f"{len(counts)} sets are pooled: {pooled}. data.sets keeps only some.")
    if any(pair.split == "val" for pair in whole.pairs):
        whole.notes.append("The given validation pairs are used for any data.val above 0. With 0, they are trained on.")
    problems = list(dict.fromkeys(whole.problems)) or _whole_set_problems(root, whole)
    return Listing(whole.pairs, problems, list(dict.fromkeys(whole.notes)))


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
    """Drops from the sets' names a folder that they all lie in, such as an archive's own."""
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
    """Names each pair by its photo's stem, and by its folder too if another photo of the split has that stem."""
    photos = {(pair.split, pair.photo) for pair in pairs}
    stems = Counter((split, folded(photo.stem)) for split, photo in photos)
    clashing = {photo.absolute().parent for split, photo in photos if stems[split, folded(photo.stem)] > 1}
    home = commonpath(clashing) if clashing else ""
    taken: Counter[tuple[str, str]] = Counter()
    named = []
    for pair in sorted(pairs, key=lambda pair: folded(str(pair.sketch))):
        clashes = stems[pair.split, folded(pair.photo.stem)] > 1
        name = pair.name or (relpath(pair.photo.with_suffix(""), home) if clashes else pair.photo.stem)
        taken[pair.split, folded(name)] += 1
        if (number := taken[pair.split, folded(name)]) > 1:
            name += f"{FURTHER_SKETCH}{number}"
        named.append(replace(pair, set=set_name, name=joined(set_name, name)))
    return named


def _whole_set_problems(root: Path, listing: Listing) -> list[str]:
    problems = [
        f"{root} has no {split} pairs. Add some that are not copies of the others."
        for split in ("train", "test")
        if not any(pair.split == split for pair in listing.pairs)
    ]
    unmasked = [pair for pair in listing.pairs if not pair.mask]
    if 0 < len(unmasked) < len(listing.pairs):
        problems.append(
            f"The {' and '.join(dict.fromkeys(pair.split for pair in unmasked))} photos "
            f"{some([pair.photo for pair in unmasked], 3)} have no masks, while other photos do. "
            "Give every photo a mask, or none."
        )
    return problems
