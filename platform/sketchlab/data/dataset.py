"""Turns a folder, or the built-in faces, into a data set in the cache."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL

from sketchlab.cache import cached_file
from sketchlab.data import cartoons
from sketchlab.data.arrow import FORMAT_VERSION, Dataset, write_samples
from sketchlab.data.components import find_layout
from sketchlab.data.folders import discover
from sketchlab.data.listing import Listing, Pair
from sketchlab.data.overlap import overlap_of
from sketchlab.data.problems import by_kind
from sketchlab.data.samples import Sample, decoded, layout_problems
from sketchlab.data.source import label, on_disk
from sketchlab.errors import UserError
from sketchlab.progress import tracked

__all__ = ["Dataset", "prepare"]

PROBLEMS_SHOWN = 5


def prepare(
    root: Path | str | None, mask_layout: str | None = None, masks: bool = True, sets: Sequence[str] = ()
) -> Dataset:
    """Decodes the folder unless the cache has it already. No folder means the built-in faces.

    `root` may also be a list of pairs or a bucket URI. With `sets`, only the sets of those names are kept.
    """
    find_layout(mask_layout)
    if root is None:
        if sets:
            raise UserError("data.sets is given, but the built-in faces are one set. Give --data, or data.sets=[].")
        return _prepare_cartoons(masks)
    folder = on_disk(root)
    listing = discover(folder, masks, sets)
    dataset = _cached(label(root), listing, mask_layout)
    if copies := overlap_of(dataset).copies(listing.pairs):
        listing = discover(folder, masks, sets, copies)
        dataset = _cached(label(root), listing, mask_layout)
    dataset.notes = [*listing.notes, *overlap_of(dataset).notes(listing.pairs)]
    return dataset


def _cached(root: str, listing: Listing, mask_layout: str | None) -> Dataset:
    _refuse(root, listing.problems + layout_problems(listing.pairs, mask_layout))
    if not listing.pairs[0].mask:
        mask_layout = None  # it decides nothing, so it must not name a second copy
    try:
        content = _content_key(listing.pairs)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read ({error.strerror}). Replace it, or remove it.") from error
    name = f"data-{_key(FORMAT_VERSION, content, mask_layout)}.arrow"
    return Dataset(cached_file(name, lambda path: write_samples(path, _samples(root, listing.pairs, mask_layout))))


def _prepare_cartoons(masks: bool) -> Dataset:
    code = [path.read_bytes() for path in sorted(Path(cartoons.__file__).parent.glob("*.py"))]
    name = f"cartoons-{_key(FORMAT_VERSION, code, np.__version__, PIL.__version__, masks)}.arrow"
    samples = (sample if masks else replace(sample, masks=None) for sample in cartoons.samples())
    return Dataset(cached_file(name, lambda path: write_samples(path, samples)))


def _samples(root: str, pairs: Sequence[Pair], mask_layout: str | None) -> Iterator[Sample]:
    problems: list[str] = []
    yield from (sample for _, sample in decoded(pairs, mask_layout, problems) if not problems)
    _refuse(root, problems)


def _refuse(root: str, problems: Sequence[str]) -> None:
    if problems := by_kind(problems):
        lines = [f"{root} cannot be used as it is:", *(f"- {problem}" for problem in problems[:PROBLEMS_SHOWN])]
        if len(problems) > PROBLEMS_SHOWN:
            lines.append(f"There are more; `sketchlab data {root}` lists them all.")
        raise UserError("\n".join(lines))


def _content_key(pairs: Sequence[Pair]) -> str:
    """A hash of the names and bytes, alike on every machine. It is remembered for as long as no file is touched."""
    rows = [(pair.split, pair.set, pair.name, pair.photo_side, pair.mask is not None) for pair in pairs]
    files = [path for pair in pairs for path in (pair.photo, pair.sketch, pair.mask) if path]
    # ctime gives away a file that was replaced by a copy with the old size and mtime.
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]

    def write(memo: Path) -> None:
        hashes = [hashlib.sha256(path.read_bytes()).digest() for path in tracked(files, "Reading", len(files))]
        memo.write_text(_key(rows, hashes))

    return cached_file(f"folders/{_key(rows, [str(path.absolute()) for path in files], stamps)}", write).read_text()


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
