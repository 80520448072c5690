"""Reads the pairs in a folder, in whichever layout they lie.

To add a layout, write its two functions in this package and add them to READERS. A folder that no reader claims is
read by the names of its subfolders, in which set, split and role may be nested in any order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.data.folders import FolderTags, Role, joined, subfolders, tags_of
from sketchlab.data.mask_files import MASK_SUFFIXES
from sketchlab.data.pairing import SPLITS, Listing, Pair, Sets, Split, masks_of, paired
from sketchlab.data.readers.lists import find_fs2k, find_lists, read_found_lists, read_fs2k
from sketchlab.data.readers.name_lists import refuse_unread_splits, split_by_name_lists
from sketchlab.data.readers.pix2pix import a_is_the_photo, holds_joined_pictures, order_file, read_joined
from sketchlab.errors import some
from sketchlab.images import list_files


@dataclass(frozen=True)
class Reader:
    find: Callable[[Path], list[Path]]  # the files that show a folder to be in this layout; none if it is not
    read: Callable[[list[Path], bool], Sets]  # takes those files, and whether masks are wanted


READERS = (Reader(find_fs2k, read_fs2k), Reader(find_lists, read_found_lists))
MAX_DEPTH = 4  # an archive's own folder, a set, a split and a role


@dataclass
class _SetFolders:
    """One set's folders of images."""

    home: Path  # where its name lists and order.txt would be
    folders: dict[tuple[Split | None, Role | None], list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def roles(self) -> set[Role | None]:
        return {role for _, role in self.folders}

    @property
    def paths(self) -> list[Path]:
        return [folder for folders in self.folders.values() for folder in folders]


def read_tree(root: Path, masks: bool) -> Sets:
    if listed := _read_claimed(root, masks):
        refuse_unread_splits(root, listed, dict.fromkeys(listed, root), _claimed_files)
        return listed
    found: dict[str, _SetFolders] = {}
    sets: Sets = {}
    homes = {"": root}
    for folder, tags, home in _walk(root, FolderTags(), root, 0):
        if folder != root and not tags.split and (listed := _read_claimed(folder, masks)):
            sets |= {joined(tags.set, name): listing for name, listing in listed.items()}
            homes |= {joined(tags.set, name): folder for name in listed}
        elif (tags.role or tags.split or order_file(folder)) and list_files(folder, MASK_SUFFIXES):
            found.setdefault(tags.set, _SetFolders(home)).folders[tags.split, tags.role].append(folder)

    unused = []
    for name, each in found.items():
        listing = _read_set(each, masks, root)
        if listing is None:
            unused += _relative(each.paths, root)
        else:
            sets[name], homes[name] = listing, each.home
    if not sets and holds_joined_pictures(root):
        sets, unused = {"": split_by_name_lists(read_joined({"train": root}, {}, root), root)}, []
    left_out = []
    if "" in sets:  # if the folder has pairs of its own, other sets in it are probably old or aligned copies
        unused += [name for name in sets if name]
        sets = {"": sets[""]}
        # These may be a test split that was not read. test_results/ is not among them, since it holds only drawings.
        left_out = [
            path
            for name, each in found.items()
            for path in each.paths
            if (name and len(each.roles) > 1)
            or tags_of(path.relative_to(root).as_posix().split("/")[0]) == FolderTags(split="test")
        ]
    refuse_unread_splits(root, sets, homes, _claimed_files, left_out)
    if sets and unused:
        sets.setdefault("", Listing()).notes.append(f"In {root}, left out {some(unused)}.")
    return sets


def _read_claimed(folder: Path, masks: bool) -> Sets:
    """The pairs that the first reader to claim the folder finds in it."""
    return next((reader.read(files, masks) for reader in READERS if (files := reader.find(folder))), {})


def _claimed_files(folder: Path) -> list[Path]:
    return [path for reader in READERS for path in reader.find(folder)]


def _walk(folder: Path, tags: FolderTags, home: Path, depth: int) -> Iterator[tuple[Path, FolderTags, Path]]:
    """Yields each folder, its tags, and its home: the nearest folder at or above it that is no split or role."""
    yield folder, tags, home
    if depth == MAX_DEPTH or (depth and not tags.split and any(reader.find(folder) for reader in READERS)):
        return
    for inner in subfolders(folder):
        own = tags_of(inner.name)
        yield from _walk(inner, tags.nested(own), home if own.split or own.role else inner, depth + 1)


def _read_set(found: _SetFolders, masks: bool, root: Path) -> Listing | None:
    """None if the folders do not hold pairs."""
    listing = Listing()
    has_splits = any(split and role != "mask" for split, role in found.folders)
    folders: dict[Role | None, dict[Split, Path]] = defaultdict(dict)
    for (split, role), paths in found.folders.items():
        if has_splits and not split:
            listing.notes.append(f"In {root}, left out {some(_relative(paths, root))}, which is in no split.")
        elif masks or role != "mask":
            folders[role][split or "train"] = paths[0]
            if len(paths) > 1 and role:
                listing.problems.append(f"{some(paths)} have the same role. Keep one, and rename the others.")

    if found.roles >= {"photo", "sketch"}:
        _add_pairs(listing, folders["photo"], folders["sketch"], folders["mask"], None)
    elif found.roles >= {"A", "B"}:
        _add_pairs(listing, folders["A"], folders["B"], folders["mask"], found.home)
    elif folders[None] and (order_file(found.home) or all(map(holds_joined_pictures, folders[None].values()))):
        listing.extend(read_joined(folders[None], folders["mask"], found.home))
    else:
        return None
    return listing if has_splits else split_by_name_lists(listing, found.home)


def _add_pairs(
    listing: Listing,
    firsts: dict[Split, Path],
    seconds: dict[Split, Path],
    masks: dict[Split, Path],
    lettered_home: Path | None,
) -> None:
    """`firsts` hold the photos. With `lettered_home`, they are pix2pix's A, and either side may hold the photos."""
    matched = {}
    for split in SPLITS:
        if split in firsts and split in seconds:
            files = list_files(firsts[split]), list_files(seconds[split])
            matched[split] = paired(*files, listing, lettered=lettered_home is not None)
        elif unmatched := firsts.get(split) or seconds.get(split):
            listing.problems.append(f"There are no images in a folder that goes with {unmatched}. Add that folder.")
    all_pairs = {first: second for pairs in matched.values() for first, second in pairs}
    swapped = lettered_home and all_pairs and not a_is_the_photo(all_pairs, lettered_home, listing)
    for split, pairs in matched.items():
        mask_of = masks_of(list_files((seconds if swapped else firsts)[split]), masks.get(split), listing)
        for photo, sketch in (pair[::-1] if swapped else pair for pair in pairs):
            listing.pairs.append(Pair(split, photo, sketch, mask_of.get(photo)))


def _relative(paths: list[Path], root: Path) -> list[str]:
    return [str(path.relative_to(root)) for path in paths]
