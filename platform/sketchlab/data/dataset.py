"""Turns a folder, or the built-in faces, into a data set in the cache."""

import hashlib
import json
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
from sketchlab.data.listing import SPLITS, Pair
from sketchlab.data.overlap import Overlap
from sketchlab.data.samples import Sample, decode, layout_problems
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
    listing = discover(on_disk(root), masks, sets)
    shown = label(root)
    _refuse(shown, listing.problems + layout_problems(listing.pairs, mask_layout))
    if not listing.pairs[0].mask:
        mask_layout = None  # it decides nothing, so it must not name a second copy
    try:
        content = _content_key(listing.pairs)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read ({error.strerror}). Replace it, or remove it.") from error
    name = f"data-{_key(FORMAT_VERSION, content, mask_layout)}.arrow"
    dataset = Dataset(cached_file(name, lambda path: write_samples(path, _decoded(shown, listing.pairs, mask_layout))))
    dataset.notes = [*listing.notes, *_overlap_notes(dataset)]
    return dataset


def _overlap_notes(dataset: Dataset) -> list[str]:
    def write(memo: Path) -> None:
        overlap = Overlap()
        for split in SPLITS:
            for row in dataset.rows(split):
                overlap.add(dataset.names[row], split, dataset.photo(row), dataset.sketch(row))
        memo.write_text(json.dumps(overlap.notes()))

    return list(json.loads(cached_file(f"overlap/{dataset.path.stem}.json", write).read_text()))


def _prepare_cartoons(masks: bool) -> Dataset:
    code = [path.read_bytes() for path in sorted(Path(cartoons.__file__).parent.glob("*.py"))]
    name = f"cartoons-{_key(FORMAT_VERSION, code, np.__version__, PIL.__version__, masks)}.arrow"
    samples = (sample if masks else replace(sample, masks=None) for sample in cartoons.samples())
    return Dataset(cached_file(name, lambda path: write_samples(path, samples)))


def _decoded(root: str, pairs: Sequence[Pair], mask_layout: str | None) -> Iterator[Sample]:
    problems = []
    for pair in tracked(pairs, "Decoding", len(pairs)):
        try:
            yield decode(pair, mask_layout)
        except UserError as error:
            problems.append(str(error))
            if len(problems) > PROBLEMS_SHOWN:
                break
    _refuse(root, problems)


def _refuse(root: str, problems: Sequence[str]) -> None:
    if problems:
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
