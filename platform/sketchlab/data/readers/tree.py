"""Walks a folder, and reads every set in it. Set, split and role may be nested in any order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.data.components import MASK_SUFFIXES
from sketchlab.data.listing import SPLITS, Listing, Pair, Sets, Split, masks_of, paired
from sketchlab.data.readers.fs2k import annotations_in, read_fs2k
from sketchlab.data.readers.lists import lists_in, read_lists
from sketchlab.data.readers.name_lists import split_by_name_lists
from sketchlab.data.readers.names import Meaning, Role, joined, meaning, subfolders
from sketchlab.data.readers.pix2pix import a_is_the_photo, holds_joined_pictures, order_file, read_joined
from sketchlab.data.readers.unread_splits import refuse_unread_splits
from sketchlab.errors import some
from sketchlab.images import list_files

DEEPEST = 4  # an archive's own folder, a set, a split and a role

_TEST = Meaning(split="test")


@dataclass
class _Found:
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
    if listed := _read_listed(root, masks):
        refuse_unread_splits(root, listed, dict.fromkeys(listed, root))
        return listed
    found: dict[str, _Found] = {}
    sets: Sets = {}
    homes = {"": root}
    for folder, said, home in _walk(root, Meaning(), root, 0):
        if folder != root and not said.split and (listed := _read_listed(folder, masks)):
            sets |= {joined(said.set, name): listing for name, listing in listed.items()}
            homes |= {joined(said.set, name): folder for name in listed}
        elif (said.role or said.split or order_file(folder)) and list_files(folder, MASK_SUFFIXES):
            found.setdefault(said.set, _Found(home)).folders[said.split, said.role].append(folder)

    unused = []
    for name, one in found.items():
        listing = _read_set(one, masks, root)
        if listing is None:
            unused += _relative(one.paths, root)
        else:
            sets[name], homes[name] = listing, one.home
    if not sets and holds_joined_pictures(root):
        sets, unused = {"": split_by_name_lists(read_joined({"train": root}, {}, root), root)}, []
    left_out = []
    if "" in sets:  # beside a set of the folder's own, others are more likely old or aligned copies
        unused += [name for name in sets if name]
        sets = {"": sets[""]}
        # Both roles, or a place in test/, since a folder such as test_results/ holds drawings alone.
        left_out = [
            path
            for name, one in found.items()
            for path in one.paths
            if (name and len(one.roles) > 1) or meaning(path.relative_to(root).as_posix().split("/")[0]) == _TEST
        ]
    refuse_unread_splits(root, sets, homes, left_out)
    if sets and unused:
        sets.setdefault("", Listing()).notes.append(f"In {root}, left out {some(unused)}.")
    return sets


def _read_listed(folder: Path, masks: bool) -> Sets:
    if annotations := annotations_in(folder):
        return read_fs2k(annotations, masks)
    if not (lists := lists_in(folder)):
        return {}
    sets = read_lists(lists, masks)
    for listing in sets.values():
        listing.notes.append(f"The pairs in {folder} are those of {some(_relative(lists, folder))}.")
    return sets


def _walk(folder: Path, said: Meaning, home: Path, depth: int) -> Iterator[tuple[Path, Meaning, Path]]:
    yield folder, said, home
    if depth == DEEPEST or (depth and not said.split and (annotations_in(folder) or lists_in(folder))):
        return
    for inner in subfolders(folder):
        own = meaning(inner.name)
        yield from _walk(inner, said.then(own), home if own.split or own.role else inner, depth + 1)


def _read_set(found: _Found, masks: bool, root: Path) -> Listing | None:
    """None if the folders are not pairs."""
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
    """The first folders hold the photos, unless they are the A of a `lettered_home` whose B does."""
    matched = {}
    for split in SPLITS:
        if split in firsts and split in seconds:
            files = list_files(firsts[split]), list_files(seconds[split])
            matched[split] = paired(*files, listing, lettered=lettered_home is not None)
        elif lonely := firsts.get(split) or seconds.get(split):
            listing.problems.append(f"There are no images in a folder that goes with {lonely}. Add that folder.")
    everyone = {first: second for pairs in matched.values() for first, second in pairs}
    swapped = lettered_home and everyone and not a_is_the_photo(everyone, lettered_home, listing)
    for split, pairs in matched.items():
        mask_of = masks_of(list_files((seconds if swapped else firsts)[split]), masks.get(split), listing)
        for photo, sketch in (pair[::-1] if swapped else pair for pair in pairs):
            listing.pairs.append(Pair(split, photo, sketch, mask_of.get(photo)))


def _relative(paths: list[Path], root: Path) -> list[str]:
    return [str(path.relative_to(root)) for path in paths]
