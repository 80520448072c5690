"""The Arrow IPC file that holds a decoded data set: a row a pair, at its native size."""

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

from sketchlab.data.components import COMPONENTS
from sketchlab.data.samples import Sample
from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size

# Raise it when the schema changes, or what decoding gives or refuses for the same files.
FORMAT_VERSION = "3"
# A batch a row would cost every reader kilobytes a row; one batch would cost the writer the whole set.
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


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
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


def pixel_digest(*images: Pixels) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(str(image.shape).encode())
        digest.update(image.tobytes())
    return digest.hexdigest()


class Dataset:
    """A memory map of the file. Photos and sketches are read-only views of it, which all processes share."""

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

    def _cell(self, column: str, row: int) -> memoryview:
        # An Arrow scalar would copy its bytes.
        batch = bisect_right(self._batch_starts, row) - 1
        _, offsets, cells = self._table[column].chunk(batch).buffers()
        start, end = np.frombuffer(offsets, np.int64)[row - self._batch_starts[batch] :][:2]
        return memoryview(cells)[start:end]

    def _pixels(self, buffer: bytes | memoryview, row: int, channels: int) -> Pixels:
        return np.frombuffer(buffer, np.uint8).reshape(*self.size(row), channels)
