"""Reads rows of (x, y) from a text file, as people, spreadsheets and face detectors write them."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sketchlab.data.faces.points import Points
from sketchlab.errors import UserError

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?0*\d{1,2})?")
TOKEN = re.compile(r"""[^\s,;|:="'()\[\]{}]+""")
MISSING = frozenset({"na", "nan"})
DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class Coordinates:
    points: Points
    names: list[list[str]]  # the words that label each point; empty if the points have none
    in_one_run: bool = False  # nothing but their order says which numbers are x


@dataclass(frozen=True)
class Line:
    text: str
    comment: str
    numbers: list[float]
    labels: list[str]


def read_coordinates(path: Path, counts: Collection[int]) -> Coordinates:
    """`counts` are the numbers of points that the file may hold."""
    text = _read_text(path)
    # Commas that separate x from y would leave too few numbers if they were taken for decimal commas.
    for spelling in (re.sub(r"(?<=\d),(?=\d)", ".", text), text):
        lines = [_parse(line) for line in spelling.splitlines()]
        header, rows = _table(lines)
        found = _arrange(header, rows)
        if found and len(found.points) in counts:
            # Five points less two would pass for three.
            for number, line in enumerate(lines, 1):
                if sum(label.lower() in MISSING for label in line.labels) > 1 and line not in rows:
                    raise UserError(f"{path} has a point without coordinates on line {number}; give every point")
            return found
    *first, last = map(str, counts)
    raise UserError(
        f"{path} holds {sum(len(row.numbers) for row in rows)} coordinates, which cannot be read as "
        f"{', '.join(first)} or {last} points; give one point a line, and head its columns x and y"
    )


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror})") from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _parse(line: str) -> Line:
    text, _, comment = line.partition("#")
    tokens = TOKEN.findall(text)
    numbers = [float(token) for token in tokens if NUMBER.fullmatch(token)]
    return Line(text, comment, numbers, [token for token in tokens if not NUMBER.fullmatch(token)])


def _table(lines: list[Line]) -> tuple[str, list[Line]]:
    """The header that names x and y, and the lines of points. Titles, braces and a count of points are left out."""
    header, lines = _split_header(lines)
    rows = [line for line in lines if line.numbers and not line.labels]
    labelled = [line for line in lines if len(line.numbers) > 1 and line.labels]
    widths = Counter(len(line.numbers) for line in labelled)
    labelled = [line for line in labelled if len(line.numbers) == widths.most_common(1)[0][0]]
    if len(rows) < 2 and sum(len(row.numbers) for row in rows) < sum(len(row.numbers) for row in labelled):
        rows = labelled
    if len(rows) > 1 and len(rows[1].numbers) > 1:
        first = rows[0].numbers
        if len(first) == 1 or first == list(range(len(first))):  # pandas heads unnamed columns 0, 1 and so on
            rows = rows[1:]
    return header, rows


def _split_header(lines: list[Line]) -> tuple[str, list[Line]]:
    """The first line or comment that names both x and y above the numbers, and the lines below it."""
    for index, line in enumerate(lines):
        if line.numbers and not line.labels:
            break
        text = line.text.strip(" ") or line.comment
        is_header = len(line.numbers) < 2 and {"x", "y"} <= set(_axes(_cells(text)))
        if is_header and any(later.numbers for later in lines[index + 1 :]):
            return text, lines[index + 1 :]
    return "", lines


def _arrange(header: str, rows: list[Line]) -> Coordinates | None:
    if not rows:
        return None
    titles = _cells(header)
    named = [_by_name(titles, row) for row in rows]
    if all(named):
        xs, ys = ([number for row in named for name, number in row if name == axis] for axis in "xy")
        if len(rows) == 1:
            names = [_words(title) for title, axis in zip(titles, _axes(titles), strict=True) if axis == "x"]
        else:
            names = _row_names(rows)
        return _named(np.column_stack([xs, ys]), names) if len(xs) == len(ys) else None
    if "".join(_axes(titles)).startswith("y"):  # the header fits no columns, yet warns against reading x first
        return None

    table = [row.numbers for row in rows]
    if len(rows) > 1 and len({len(row) for row in table}) == 1 and len(table[0]) > 2:
        if [row[0] - index for index, row in enumerate(table)] in ([0] * len(rows), [1] * len(rows)):
            table = [row[1:] for row in table]  # a column that counts the rows
        if len(rows) == 2:
            return Coordinates(np.transpose(table), [])
    numbers = [number for row in table for number in row]
    if len(numbers) % 2:
        return None
    points = np.reshape(numbers, (-1, 2))
    if {len(row) for row in table} == {2}:
        return _named(points, _row_names(rows))
    return Coordinates(points, [], in_one_run=True)


def _by_name(titles: list[str], row: Line) -> list[tuple[str, float]]:
    """The row's coordinates with their axes, if its own words or the header's say which they are."""
    own, axes = [axis for axis in _axes(row.labels) if axis], _axes(titles)
    if len(own) == 1 and len(row.labels) == 1:  # a row of x, or of y
        return [(own[0], number) for number in row.numbers]
    for names in (own, [axis for axis in axes if axis]):
        if len(names) == len(row.numbers):
            return list(zip(names, row.numbers, strict=True))
    cells = _cells(row.text)
    if len(cells) != len(axes):
        return []
    chosen = [(axis, cell) for axis, cell in zip(axes, cells, strict=True) if axis]
    return [(axis, float(cell)) for axis, cell in chosen] if all(NUMBER.fullmatch(cell) for _, cell in chosen) else []


def _named(points: Points, names: list[list[str]]) -> Coordinates:
    return Coordinates(points, names if len(names) == len(points) else [])


def _row_names(rows: list[Line]) -> list[list[str]]:
    return [_words(" ".join(row.labels)) for row in rows]


def _cells(text: str) -> list[str]:
    delimiter = next((mark for mark in DELIMITERS if mark in text), None)
    return [cell.strip().strip("\"'") for cell in text.split(delimiter)]


def _axes(titles: list[str]) -> list[str]:
    """For each title "x", "y" or nothing. Rows and columns stand for y and x only where those are not named."""
    for spellings in ({"x": "x", "y": "y"}, {"col": "x", "column": "x", "row": "y"}):
        found = [{spellings[word] for word in _words(title) if word in spellings} for title in titles]
        if any(found):
            break
    return [axes.pop() if len(axes) == 1 else "" for axes in found]


def _words(label: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", label).lower())
