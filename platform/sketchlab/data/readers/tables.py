"""The rows of a list of pairs: CSV, Parquet or CA-GAN's `photo||sketch||mask||id`."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa

from sketchlab.data.readers.names import SPLIT_WORDS
from sketchlab.errors import UserError

Row = tuple[str, dict[str, str]]  # where it stands, and its cells by column

COLUMNS = {
    "photo": ("photo", "photos", "image", "images", "img", "picture", "input", "source"),
    "sketch": ("sketch", "sketches", "drawing", "drawings", "target", "gt", "ground truth"),
    "mask": ("mask", "masks", "parsing", "segmentation"),
    "split": ("split", "partition", "phase"),
    "set": ("set", "dataset", "data set", "database", "subset"),
}
TITLE_ROWS = 20  # how far down the header may stand
_DELIMITERS = ",;\t|"
_FILLER_WORDS = ("path", "file", "filename", "filepath", "name")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).") from None


def is_cagan_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and "||" in read_text(path)


def cagan_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = [cell.strip() for cell in line.split("||")]
        is_title = number == 1 and (len(cells) == 1 or _columns(cells))
        if any(cells) and not is_title and not line.startswith("#"):
            if cells[-1].isdecimal():  # the identity, which may follow the sketch directly
                cells.pop()
            yield f"line {number}", dict(zip(("photo", "sketch", "mask"), cells, strict=False))


def has_header(path: Path) -> bool:
    return any(_columns(cells) for _, cells in islice(_cells(path), TITLE_ROWS))


def table_rows(path: Path) -> Iterator[Row]:
    rows = _cells(path)
    header = next((cells for _, cells in islice(rows, TITLE_ROWS) if _columns(cells)), None)
    if header is None:
        raise UserError(
            f"{path} has no header that names a photo and a sketch column. "
            "Start it with the line photo,sketch and, if you have them, mask, split and set."
        )
    columns = _columns(header)
    body = []
    for place, cells in rows:
        filled = [cell for cell in cells if cell.strip()]
        is_comment = len(filled) == 1 and filled[0].startswith("#")
        if filled and cells != header and not is_comment:
            body.append((place, [cell.strip() for cell in cells]))
    if "split" not in columns and (places := _split_columns([cells for _, cells in body], columns)):
        columns["split"] = places
    for column, places in columns.items():
        if len(places) > 1:
            twins = " and ".join(header[place] for place in places if place < len(header))
            raise UserError(f"In {path}, {twins} could each be the {column} column. Rename one.")
    for place, cells in body:
        yield place, {column: cells[index] for column, [index] in columns.items() if index < len(cells)}


def _split_columns(rows: Sequence[list[str]], known: dict[str, list[int]]) -> list[int]:
    """The columns that hold only splits, training and test among them. None, if a known column is such a one."""
    said = [{SPLIT_WORDS.get(cell.casefold()) for cell in column} for column in zip(*rows, strict=False)]
    places = [place for place, splits in enumerate(said) if {"train", "test"} <= splits and None not in splits]
    return [] if any(place in own for own in known.values() for place in places) else places


def _cells(path: Path) -> Iterator[tuple[str, list[str]]]:
    return _parquet(path) if path.suffix.lower() == ".parquet" else _csv(path)


def _columns(header: Sequence[str]) -> dict[str, list[int]]:
    """The places of the known columns, or nothing if this is no header. A column's own name beats its synonyms."""
    titles = [_title(cell) for cell in header]
    found = {}
    for column, synonyms in COLUMNS.items():
        accepted = (column,) if column in titles else synonyms
        if places := [place for place, title in enumerate(titles) if title in accepted]:
            found[column] = places
    return found if {"photo", "sketch"} <= found.keys() else {}


def _title(cell: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    return " ".join(word for word in words if word not in _FILLER_WORDS)


def _csv(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Read with the delimiter that yields a header."""
    text = read_text(path)
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            if any(map(_columns, islice(csv.reader(io.StringIO(text), delimiter=delimiter), TITLE_ROWS))):
                break
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield f"line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num} is not valid CSV ({error}). Check its quotes.") from None


def _parquet(path: Path) -> Iterator[tuple[str, list[str]]]:
    from pyarrow import parquet  # slow to import, and rarely needed

    try:
        file = parquet.ParquetFile(path)
        yield "header", file.schema_arrow.names
        rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            if any(isinstance(cell, bytes | dict) for title, cell in row.items() if _title(title) in COLUMNS["photo"]):
                raise UserError(f"{path} holds the images themselves. Save them as files, and list their paths.")
            yield f"row {number}", ["" if cell is None else str(cell) for cell in row.values()]
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Save it again.") from None
