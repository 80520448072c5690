"""Pairs that a file lists: CSV, Parquet, CA-GAN's `photo||sketch||mask||id`, or FS2K's annotations."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from sketchlab.data.folders import SPLIT_WORDS, FolderTags, tags_of
from sketchlab.data.mask_files import MASK_SUFFIXES
from sketchlab.data.pairing import SPLITS, Listing, Pair, Sets, Split, folded, words_of
from sketchlab.errors import UserError, counted, some, suggest

ListRow = tuple[str, dict[str, str]]  # its place in the file, such as "line 3", and its cells by column

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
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
_LIST_STEM = re.compile(rf"pairs|{'|'.join(SPLIT_WORDS)}|(list|pairs)_(train|val|test)(_.+)?", re.IGNORECASE)
_NO_MASK = ("", "-", "na", "n/a", "nan", "none", "null")


def folded_without_suffix(name: str) -> str:
    """Unlike a stem, it keeps the end of a name such as `anna.2`."""
    return folded(Path(name).stem if Path(name).suffix.lower() in MASK_SUFFIXES else name)


class FileFinder:
    """Finds the files that a list names, even if it was written on another system or for another copy of the data.

    Letter case, the direction of slashes and the extension may differ, as long as only one file fits.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._contents: dict[Path, dict[str, list[str]]] = {}

    def file(self, written: str) -> Path:
        path = self._root / written.replace("\\", "/")
        if path.is_file():
            return path
        found = [each for each in self._like(path) if each.suffix.lower() in MASK_SUFFIXES]
        found = [each for each in found if folded(each.name) == folded(path.name)] or found
        if not found:
            raise UserError(f"there is no file {path}. Correct the path, which starts from the list's folder.")
        if len(found) > 1:
            raise UserError(f"{written} could be any of {some(found)}. Remove the spare files.")
        return found[0]

    def _like(self, path: Path) -> list[Path]:
        parents = [path.parent] if path.parent.is_dir() else filter(Path.is_dir, self._like(path.parent))
        key = folded_without_suffix(path.name)
        return [parent / name for parent in parents for name in self._content(parent).get(key, [])]

    def _content(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._contents:
            self._contents[folder] = defaultdict(list)
            for name in sorted(path.name for path in folder.iterdir()):
                self._contents[folder][folded_without_suffix(name)].append(name)
        return self._contents[folder]


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).") from None


def find_fs2k(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.casefold() in ("anno_train.json", "anno_test.json"))


def read_fs2k(annotations: list[Path], masks: bool) -> Sets:
    """FS2K's annotations give each pair's split and style. Each style is a set."""
    sets: Sets = defaultdict(Listing)
    finder = FileFinder(annotations[0].parent)
    masks = masks and any(annotations[0].parent.glob("*/*/masks/*"))  # where `sketchlab masks` puts them
    seen = set()
    for path in annotations:
        split = SPLIT_WORDS[path.stem.casefold().removeprefix("anno_")]
        for number, entry in enumerate(_fs2k_entries(path), 1):
            name, listing = entry["image_name"].replace("\\", "/"), sets[f"style{entry['style']}"]
            sketch = name.casefold().replace("photo", "sketch").replace("image", "sketch")
            folder, _, stem = name.rpartition("/")
            try:
                if name in seen:
                    raise UserError(f"{name} is annotated twice. Remove one entry.")
                seen.add(name)
                files = finder.file(f"photo/{name}"), finder.file(f"sketch/{sketch}")
                mask = finder.file(f"photo/{folder}/masks/{stem}") if masks else None
                listing.pairs.append(Pair(split, *files, mask, name=name))
            except UserError as error:
                listing.problems.append(f"{path}, entry {number}: {error}")
    return dict(sets)


def _fs2k_entries(path: Path) -> list[dict[str, Any]]:
    try:
        entries = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("image_name"), str) and "style" in entry for entry in entries
    ):
        raise UserError(f"{path} must be a list whose entries have an image_name and a style. Download it again.")
    return entries


def find_lists(folder: Path) -> list[Path]:
    """Only files with a name such as pairs.csv count, so that an unrelated table never decides what is trained on."""
    named = sorted(path for path in folder.iterdir() if _LIST_STEM.fullmatch(path.stem) and path.is_file())
    return [path for path in named if _lists_pairs(path)]


def read_found_lists(paths: list[Path], masks: bool) -> Sets:
    """Also notes which lists were used, since the user named only their folder."""
    sets = read_lists(paths, masks)
    for listing in sets.values():
        listing.notes.append(f"The pairs in {paths[0].parent} are those of {some([path.name for path in paths])}.")
    return sets


def _lists_pairs(path: Path) -> bool:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return _is_cagan_list(path)
    # A train.csv may hold attributes instead, so it counts only if it has a photo and a sketch column.
    return path.stem.casefold() not in SPLIT_WORDS or any(
        _columns(cells) for _, cells in islice(_cells(path), TITLE_ROWS)
    )


def read_lists(paths: Sequence[Path], masks: bool) -> Sets:
    """If there are several lists, each one's name gives its split."""
    sets: Sets = defaultdict(Listing)
    spelling: dict[str, str] = {}
    seen: dict[tuple[Split, Path, Path], str] = {}
    repeats = defaultdict(list)
    for path in paths:
        finder, cagan = FileFinder(path.parent), _is_cagan_list(path)
        split = (tags_of(path.stem).split if len(paths) > 1 else None) or "train"
        rows = _cagan_rows(path) if cagan else _with_splits_in_place(list(_table_rows(path)))
        for place, cells in rows:
            name = cells.get("set", "")
            name = spelling.setdefault(folded(name), name)
            listing, where = sets[name], f"{path}, {place}"
            try:
                pair = _pair(cells, finder, split, masks)
            except UserError as error:
                listing.problems.append(f"{where}: {error}")
                continue
            first = seen.setdefault((pair.split, pair.photo, pair.sketch), where)
            if first == where:
                listing.pairs.append(pair)
            else:
                repeats[name].append(where)
    for name, places in repeats.items():
        sets[name].notes.append(f"Left out {counted(len(places), 'repeated row')}: {some(places, 3)}.")
    return dict(sets)


def _pair(cells: dict[str, str], finder: FileFinder, split: Split, masks: bool) -> Pair:
    for column in ("photo", "sketch"):
        if not cells.get(column):
            raise UserError(f"it names no {column}. Fill it in, or remove the row.")
    if "split" in cells:
        word = cells["split"].casefold()
        if word not in SPLIT_WORDS:
            raise UserError(f"the split is {cells['split']!r}. {suggest(word, SPLITS)}")
        split = SPLIT_WORDS[word]
    photo, sketch = finder.file(cells["photo"]), finder.file(cells["sketch"])
    if photo == sketch:
        raise UserError(f"{photo} is both the photo and the sketch. Correct one of them.")
    has_mask = masks and cells.get("mask", "").casefold() not in _NO_MASK
    return Pair(split, photo, sketch, finder.file(cells["mask"]) if has_mask else None)


def _with_splits_in_place(rows: list[ListRow]) -> Iterator[ListRow]:
    """Reads a column called `set` or `subset` as the split if it holds splits. Ignores an all-blank split column."""
    has_splits = any(cells.get("split") for _, cells in rows)
    sets_are_splits = not has_splits and any(cells.get("set", "").casefold() in SPLIT_WORDS for _, cells in rows)
    for place, cells in rows:
        split = cells.pop("set" if sets_are_splits else "split", "")
        yield place, cells | ({"split": split} if has_splits or sets_are_splits else {})


def _is_cagan_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and "||" in read_text(path)


def _cagan_rows(path: Path) -> Iterator[ListRow]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = [cell.strip() for cell in line.split("||")]
        is_title = number == 1 and (len(cells) == 1 or _columns(cells))
        if any(cells) and not is_title and not line.startswith("#"):
            if cells[-1].isdecimal():  # the identity, which may follow the sketch directly
                cells.pop()
            tags = FolderTags()  # AR/photos/1.jpg belongs to the set AR
            for folder in Path(cells[0].replace("\\", "/") if cells else "").parts[:-1]:
                tags = tags.nested(tags_of(folder.strip("./")))
            yield f"line {number}", dict(zip(("photo", "sketch", "mask"), cells, strict=False)) | {"set": tags.set}


def _table_rows(path: Path) -> Iterator[ListRow]:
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
            titles = " and ".join(header[place] for place in places if place < len(header))
            raise UserError(f"In {path}, {titles} could each be the {column} column. Rename one.")
    for place, cells in body:
        yield place, {column: cells[index] for column, [index] in columns.items() if index < len(cells)}


def _split_columns(rows: Sequence[list[str]], known: dict[str, list[int]]) -> list[int]:
    """The columns that hold only names of splits, including train and test. Empty if a known column is one."""
    words = [{SPLIT_WORDS.get(cell.casefold()) for cell in column} for column in zip(*rows, strict=False)]
    places = [place for place, splits in enumerate(words) if {"train", "test"} <= splits and None not in splits]
    return [] if any(place in own for own in known.values() for place in places) else places


def _cells(path: Path) -> Iterator[tuple[str, list[str]]]:
    return _parquet(path) if path.suffix.lower() == ".parquet" else _csv(path)


def _columns(header: Sequence[str]) -> dict[str, list[int]]:
    """The places of the known columns, or {} if this row is no header. Synonyms count only if the name is absent."""
    titles = [_title(cell) for cell in header]
    found = {}
    for column, synonyms in COLUMNS.items():
        accepted = (column,) if column in titles else synonyms
        if places := [place for place, title in enumerate(titles) if title in accepted]:
            found[column] = places
    return found if {"photo", "sketch"} <= found.keys() else {}


def _title(cell: str) -> str:
    return " ".join(word for word in words_of(cell, r"[^\W_]+") if word not in _FILLER_WORDS)


def _csv(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Uses the first delimiter that yields a header."""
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
