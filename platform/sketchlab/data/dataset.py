"""A data set in the cache: one Arrow file with a row for each pair, and copies of it at the network's size."""

import hashlib
import json
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import numpy as np
import PIL
import pyarrow as pa

from sketchlab.data import cartoons
from sketchlab.data.canvas import Fit, place, place_masks
from sketchlab.data.components import COMPONENTS, find_layout
from sketchlab.data.discovery import discover
from sketchlab.data.mask_files import layout_problems
from sketchlab.data.overlap import OVERLAP_VERSION, Overlap, fingerprint, first_copies
from sketchlab.data.pairing import Listing, Pair
from sketchlab.data.samples import Sample, decoded
from sketchlab.data.source import label, on_disk
from sketchlab.errors import UserError, grouped_problems, reading_files
from sketchlab.images import Pixels, Size
from sketchlab.progress import tracked
from sketchlab.storage import cached_file

T = TypeVar("T")

PROBLEMS_SHOWN = 5
# Raise it when the schema changes, or what decoding gives or refuses for the same files.
FORMAT_VERSION = "4"
# Raise it when `place` or `place_masks` gives other pixels.
_FITTED_VERSION = 1
# Every reader spends kilobytes on each record batch, and the writer holds a whole batch in memory.
_BATCH_BYTES = 4_000_000
_VERSION_KEY = b"sketchlab.format"
_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "split": pa.string(),
        "set": pa.string(),
        "height": pa.int32(),
        "width": pa.int32(),
        "photo": pa.large_binary(),
        "sketch": pa.large_binary(),
        "masks": pa.large_binary(),  # zlib: raw masks would be two thirds of the file, and are mostly flat
        "pair_digest": pa.string(),
        "masks_digest": pa.string(),
    },
    metadata={_VERSION_KEY: FORMAT_VERSION},
)


class Dataset:
    """A memory map of the Arrow file. Photos and sketches are read-only views of it, which all processes share."""

    def __init__(self, path: Path, notes: Sequence[str] = ()) -> None:
        self.path = path
        self.notes = list(notes)  # what the user should know about how the data was read
        remedy = "Delete it, and it will be made again."
        try:
            self._table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        except (pa.ArrowInvalid, OSError) as error:
            raise UserError(f"{path} cannot be read as a decoded data set ({error}). {remedy}") from error
        if (self._table.schema.metadata or {}).get(_VERSION_KEY) != FORMAT_VERSION.encode():
            raise UserError(f"{path} is not in version {FORMAT_VERSION} of sketchlab's data format. {remedy}")
        self.names: list[str] = self._table["name"].to_pylist()  # unique within a split
        self.sets: list[str] = self._table["set"].to_pylist()  # "" where there is one set without a name
        self.has_masks: bool = self._table["masks"].null_count == 0
        self._heights, self._widths = (self._table[side].to_numpy() for side in ("height", "width"))
        self._batch_starts = [0, *accumulate(map(len, self._table["name"].chunks))]

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Path, list[str]]]:
        return Dataset, (self.path, self.notes)  # pickling the table would copy every pixel

    def __len__(self) -> int:
        return len(self.names)

    def rows(self, split: str) -> list[int]:
        return [row for row, own in enumerate(self._table["split"].to_pylist()) if own == split]

    def size(self, row: int) -> Size:
        return int(self._heights[row]), int(self._widths[row])

    def photo(self, row: int) -> Pixels:
        return self._pixels(self._cell("photo", row), row, 3)

    def sketch(self, row: int) -> Pixels:
        return self._pixels(self._cell("sketch", row), row, 1)

    def masks(self, row: int) -> Pixels:
        if not self.has_masks:
            raise UserError("The data set has no masks. Make them with `sketchlab masks DIR`.")
        return self._pixels(zlib.decompress(self._cell("masks", row)), row, len(COMPONENTS))

    def digest(self, rows: Iterable[int], masks: bool) -> str:
        """Identifies the pixels of these rows, in this order, and nothing else."""
        columns = ("pair_digest", "masks_digest") if masks and self.has_masks else ("pair_digest",)
        digests = [self._table[column].to_pylist() for column in columns]
        return hashlib.sha256("".join(column[row] for row in rows for column in digests).encode()).hexdigest()[:16]

    def overlap(self) -> Overlap:
        """Which rows are copies of each other. The answer is kept in the cache."""
        rows = range(len(self))

        def write(memo: Path) -> None:
            photos, sketches = (first_copies(map(fingerprint, map(read, rows))) for read in (self.photo, self.sketch))
            memo.write_text(json.dumps({"photos": photos, "sketches": sketches}))

        memo = cached_file(f"overlap/{self.digest(rows, masks=False)}-v{OVERLAP_VERSION}.json", write)
        return Overlap(**json.loads(memo.read_text()), splits=self._table["split"].to_pylist())

    def _cell(self, column: str, row: int) -> memoryview:
        # An Arrow scalar would copy its bytes.
        batch = bisect_right(self._batch_starts, row) - 1
        _, offsets, cells = self._table[column].chunk(batch).buffers()
        start, end = np.frombuffer(offsets, np.int64)[row - self._batch_starts[batch] :][:2]
        return memoryview(cells)[start:end]

    def _pixels(self, buffer: bytes | memoryview, row: int, channels: int) -> Pixels:
        return np.frombuffer(buffer, np.uint8).reshape(*self.size(row), channels)


@dataclass(frozen=True)
class Fitted:
    """A data set at the network's size, as read-only memory maps, so that a training step only indexes them."""

    photos: Pixels  # (N, H, W, 3)
    sketches: Pixels  # (N, H, W, 1)
    masks: Pixels | None  # (N, H, W, 8)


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
    dataset = _prepare_listing(label(root), listing, mask_layout)
    if copies := dataset.overlap().copies(listing.pairs):
        listing = discover(folder, masks, sets, copies)
        dataset = _prepare_listing(label(root), listing, mask_layout)
    dataset.notes = [*listing.notes, *dataset.overlap().notes(listing.pairs)]
    return dataset


def fitted(dataset: Dataset, size: Size, fit: Fit) -> Fitted:
    rows = range(len(dataset))

    def stacked(kind: str, channels: int, image: Callable[[int], Pixels]) -> Pixels:
        def write(path: Path) -> None:
            # Appending keeps memory flat; filling a writable map would hold every page that it touched.
            with path.open("wb") as file:
                for row in tracked(rows, f"Fitting {kind}", len(rows)):
                    file.write(image(row).tobytes())

        digest = dataset.digest(rows, masks=kind == "masks")
        path = cached_file(f"fitted/{digest}-{size[0]}x{size[1]}-{fit}-v{_FITTED_VERSION}.{kind}", write)
        return np.memmap(path, np.uint8, "r", shape=(len(rows), *size, channels))

    photos = stacked("photos", 3, lambda row: place(dataset.photo(row), size, fit))
    sketches = stacked("sketches", 1, lambda row: place(dataset.sketch(row), size, fit))
    masks = None
    if dataset.has_masks:
        masks = stacked("masks", len(COMPONENTS), lambda row: place_masks(dataset.masks(row), size, fit))
    return Fitted(photos, sketches, masks)


def source_and_target(photo: T, sketch: T, direction: str) -> tuple[T, T]:
    """The generator's input and its target under `data.direction`. It takes images, arrays or `Dataset` methods."""
    return (photo, sketch) if direction == "photo-to-sketch" else (sketch, photo)


def pixel_digest(*images: Pixels) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(str(image.shape).encode())
        digest.update(image.tobytes())
    return digest.hexdigest()


def _prepare_listing(root: str, listing: Listing, mask_layout: str | None) -> Dataset:
    _raise_if_any(root, listing.problems + layout_problems((pair.mask for pair in listing.pairs), mask_layout))
    if not listing.pairs[0].mask:
        mask_layout = None  # without masks the layout has no effect, so it must not change the file's name
    with reading_files("Replace it, or remove it."):
        content = _content_key(listing.pairs)
    name = f"data-{_key(FORMAT_VERSION, content, mask_layout)}.arrow"
    samples = _checked_samples(root, listing.pairs, mask_layout)
    return Dataset(cached_file(name, lambda path: _write_samples(path, samples)))


def _prepare_cartoons(masks: bool) -> Dataset:
    code = Path(cartoons.__file__).read_bytes()
    name = f"cartoons-{_key(FORMAT_VERSION, code, np.__version__, PIL.__version__, masks)}.arrow"
    drawn = map(cartoons.sample, range(cartoons.TRAIN_PAIRS + cartoons.TEST_PAIRS))
    samples = (sample if masks else replace(sample, masks=None) for sample in drawn)
    return Dataset(cached_file(name, lambda path: _write_samples(path, samples)))


def _checked_samples(root: str, pairs: Sequence[Pair], mask_layout: str | None) -> Iterator[Sample]:
    problems: list[str] = []
    yield from (sample for _, sample in decoded(pairs, mask_layout, problems) if not problems)
    _raise_if_any(root, problems)


def _raise_if_any(root: str, problems: Sequence[str]) -> None:
    if problems := grouped_problems(problems):
        lines = [f"{root} cannot be used as it is:", *(f"- {problem}" for problem in problems[:PROBLEMS_SHOWN])]
        if len(problems) > PROBLEMS_SHOWN:
            lines.append(f"There are more; `sketchlab data {root}` lists them all.")
        raise UserError("\n".join(lines))


def _content_key(pairs: Sequence[Pair]) -> str:
    """A hash of the names and bytes, the same on every machine. It is cached until any of the files is touched."""
    rows = [(pair.split, pair.set, pair.name, pair.photo_side, pair.mask is not None) for pair in pairs]
    files = [path for pair in pairs for path in (pair.photo, pair.sketch, pair.mask) if path]
    # ctime reveals a file that was replaced by a copy with the old size and mtime.
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]

    def write(memo: Path) -> None:
        hashes = [hashlib.sha256(path.read_bytes()).digest() for path in tracked(files, "Reading", len(files))]
        memo.write_text(_key(rows, hashes))

    return cached_file(f"folders/{_key(rows, [str(path.absolute()) for path in files], stamps)}", write).read_text()


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _write_samples(path: Path, samples: Iterable[Sample]) -> None:
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, _SCHEMA) as writer:
        rows, held = [], 0
        for sample in samples:
            rows.append(_row(sample))
            held += sample.photo.nbytes + sample.sketch.nbytes
            if held >= _BATCH_BYTES:
                writer.write_batch(pa.RecordBatch.from_pylist(rows, _SCHEMA))
                rows, held = [], 0
        if rows:
            writer.write_batch(pa.RecordBatch.from_pylist(rows, _SCHEMA))


def _row(sample: Sample) -> dict[str, object]:
    return {
        "name": sample.name,
        "split": sample.split,
        "set": sample.set,
        "height": sample.photo.shape[0],
        "width": sample.photo.shape[1],
        "photo": sample.photo.tobytes(),
        "sketch": sample.sketch.tobytes(),
        "masks": None if sample.masks is None else zlib.compress(sample.masks.tobytes(), 1),
        "pair_digest": pixel_digest(sample.photo, sample.sketch),
        "masks_digest": None if sample.masks is None else pixel_digest(sample.masks),
    }
