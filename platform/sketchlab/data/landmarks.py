"""Finds the three points that place a face (both eye centres and the mouth centre), in a landmark file or a mask."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sketchlab.data.components import EYES, HAIR, INNER_MOUTH, LIPS, SKIN
from sketchlab.data.pairing import words_of
from sketchlab.errors import UserError, reading_files
from sketchlab.images import Pixels

# Rows of (x, y). The centre of the top left pixel is (0, 0).
Points = NDArray[np.float64]

# Bounds on the mouth's place, in eye distances from the midpoint of the eyes. Faces seen from the front have it about
# 1.1 below and 0 aside; the bounds leave room for a turned head, and keep out points that would tear the picture apart.
MOUTH_BELOW = (0.5, 2.5)
MOUTH_ASIDE = 1.0

LANDMARK_SUFFIXES = frozenset({".3pts", ".csv", ".dat", ".pts", ".txt"})

# For each count of landmarks, the rows whose mean is an eye, the other eye and the mouth.
SCHEMES = {
    3: (slice(0, 1), slice(1, 2), slice(2, 3)),  # CUFS fiducial points
    5: (slice(0, 1), slice(1, 2), slice(3, 5)),  # eyes, nose, mouth corners
    68: (slice(36, 42), slice(42, 48), slice(48, 68)),  # iBUG 300-W and dlib
}
NOSE_AND_CORNERS = {5: [2, 3, 4], 68: [30, 48, 54]}
MAX_MISFIT = 0.8
PARTS = ("eye|pupil", "nose", "mouth|lip")  # patterns for the points' names, in the order of the 3- and 5-point files
SPECK = 0.15  # a patch with less than this share of the heaviest patch's weight is a parser's mistake

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?0*\d{1,2})?")
TOKEN = re.compile(r"""[^\s,;|:="'()\[\]{}]+""")
MISSING = frozenset({"na", "nan"})
DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class Coordinates:
    points: Points
    names: list[list[str]]  # the words that label each point, if the file has any
    is_flat_list: bool = False  # the file is a plain list of numbers, so x and y may or may not alternate


@dataclass(frozen=True)
class LandmarkLine:
    text: str
    comment: str
    numbers: list[float]
    labels: list[str]


def _face_points(eye: Points, other_eye: Points, mouth: Points) -> Points:
    """Returns the eye that is on the left once the face is upright, the other eye, and the mouth.

    The mouth decides which eye is which, so a face at any angle is turned and never mirrored.
    """
    across, down = other_eye - eye, mouth - (eye + other_eye) / 2
    unit = across @ across
    below, aside = across[0] * down[1] - across[1] * down[0], across @ down
    if not (MOUTH_BELOW[0] * unit < abs(below) < MOUTH_BELOW[1] * unit and abs(aside) < MOUTH_ASIDE * unit):
        left, right, lips = (f"({x:.0f}, {y:.0f})" for x, y in (eye, other_eye, mouth))
        raise UserError(f"eyes at {left} and {right} with a mouth at {lips} are not a face")
    return np.array([eye, other_eye, mouth] if below > 0 else [other_eye, eye, mouth])


def is_upright(face: Points) -> bool:
    """Whether the line through the eyes is within 45 degrees of an upright face's."""
    across, down = face[1] - face[0]
    return bool(across > abs(down))


def mask_centres(masks: Pixels) -> Points:
    """The centroids of the eyes and of the mouth, in the largest face."""
    face = ndimage.binary_fill_holes(_patches(masks[..., SKIN:HAIR].sum(2, dtype=np.float32)) == 1)
    eye_weight, mouth_weight = (
        masks[..., own].sum(2, dtype=np.float32) * face for own in ([EYES], [LIPS, INNER_MOUTH])
    )
    eyes, mouth = _patches(eye_weight), _patches(mouth_weight)
    if eyes.max() < 2:
        raise UserError(f"its mask shows {'one eye' if eyes.any() else 'no eyes'}")
    if not mouth.any():
        raise UserError("its mask shows no mouth")
    weights = eye_weight * (eyes == 1), eye_weight * (eyes == 2), mouth_weight * (mouth > 0)
    return _face_points(*(np.array(ndimage.center_of_mass(weight.astype(np.float64))[::-1]) for weight in weights))


def _patches(weight: NDArray[np.float32]) -> NDArray[np.intp]:
    """Numbers the connected patches from 1, the heaviest first. Specks and the space between patches are 0."""
    labels, count = ndimage.label(weight > max(weight.max(), 128) / 4, structure=np.ones((3, 3)))
    masses = np.bincount(labels.ravel(), weight.ravel(), minlength=count + 1)
    masses[0] = 0
    kept = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses > SPECK * masses.max())]
    ranks = np.zeros(count + 1, np.intp)
    ranks[kept] = np.arange(1, len(kept) + 1)
    ranked: NDArray[np.intp] = ranks[labels]
    return ranked


def read_landmarks(path: Path) -> Points:
    """Reads a text file of 3, 5 or 68 landmarks."""
    found = _read_coordinates(path)
    if 0 < abs(found.points).max() < 2:
        raise UserError(f"{path} holds fractions of the picture's size; give pixels")
    try:
        return _from_flat_list(found.points) if found.is_flat_list else _checked_face(_ordered_by_name(found))
    except UserError as error:
        raise UserError(f"in {path}, {error}") from error


def _ordered_by_name(found: Coordinates) -> Points:
    """Points that are all named as an eye, the nose or the mouth may come in any order."""
    parts = [[rank for rank, part in enumerate(PARTS) if re.search(part, "".join(name))] for name in found.names]
    if len(parts) != len(found.points) or len(parts) > 5 or any(len(ranks) != 1 for ranks in parts):
        return found.points
    if sum(ranks == [0] for ranks in parts) != 2 or [2] not in parts:
        raise UserError("the points are not named as two eyes and a mouth; give those")
    return found.points[np.argsort(np.ravel(parts), kind="stable")]


def _from_flat_list(pairs: Points) -> Points:
    """Most programs write x and y in turn, but MTCNN writes all five x and then all five y."""
    other = pairs.reshape(2, -1).T
    if not _is_face(other):
        return _checked_face(pairs)
    if len(pairs) == 3:  # three points often form a face by chance, so their shape cannot decide
        if is_upright(face := _checked_face(pairs)) or not is_upright(_checked_face(other)):
            return face
    elif not _is_face(pairs) or _misfit(other) < _misfit(pairs) / 2:
        return _checked_face(other)
    elif _misfit(pairs) < _misfit(other):
        return _checked_face(pairs)
    raise UserError("the numbers make a face both as x y x y and as x x y y; give one point a line")


def _is_face(landmarks: Points) -> bool:
    try:
        _checked_face(landmarks)
    except UserError:
        return False
    return True


def _checked_face(landmarks: Points) -> Points:
    eye, other_eye, mouth = (landmarks[rows].mean(0) for rows in SCHEMES[len(landmarks)])
    try:
        face = _face_points(eye, other_eye, mouth)
    except UserError as error:
        raise UserError(f"{error}; list both eyes first, each point as x then y") from error
    if len(landmarks) == 5 and _misfit(landmarks) > MAX_MISFIT:
        raise UserError("the five points are not a face; list both eyes, the nose and both corners of the mouth")
    # Swapping x and y, or counting y upwards, turns a face and also mirrors it. A turned photo only turns it.
    if not is_upright(face) and not np.array_equal(face[0], eye):
        raise UserError(
            "the face is both turned and mirrored, as when y comes first or counts upwards; head the columns y,x, "
            "or count y from the top, or, if the face does lie so, list first the eye that is left once it is upright"
        )
    return face


def _misfit(landmarks: Points) -> float:
    """How far the nose and the mouth's corners are from where these eyes and this mouth would have them."""
    eye, other_eye, mouth = (landmarks[rows].mean(0) for rows in SCHEMES[len(landmarks)])
    nose, corner, other_corner = landmarks[NOSE_AND_CORNERS[len(landmarks)]]
    eyes = (eye + other_eye) / 2
    axes = np.column_stack([other_eye - eye, mouth - eyes])
    nose_across, nose_down = np.linalg.solve(axes, nose - eyes)
    width, slant = np.linalg.solve(axes, other_corner - corner)
    # A turned head moves its nose aside, so that counts for less.
    return float(np.linalg.norm([nose_across / 3, nose_down - 0.55, abs(width) - 0.85, slant]))


def _read_coordinates(path: Path) -> Coordinates:
    """Reads rows of (x, y) in the forms that people, spreadsheets and face detectors write."""
    with reading_files():
        content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    # Decimal commas are tried first. If the commas really separate x from y, that gives too few points.
    for spelling in (re.sub(r"(?<=\d),(?=\d)", ".", text), text):
        lines = [_parse_line(line) for line in spelling.splitlines()]
        header, rows = _point_rows(lines)
        found = _to_coordinates(header, rows)
        if found and len(found.points) in SCHEMES:
            # A file of five points with two missing would otherwise be read as a file of three.
            for number, line in enumerate(lines, 1):
                if sum(label.lower() in MISSING for label in line.labels) > 1 and line not in rows:
                    raise UserError(f"{path} has a point without coordinates on line {number}; give every point")
            return found
    *first, last = map(str, SCHEMES)
    raise UserError(
        f"{path} holds {sum(len(row.numbers) for row in rows)} coordinates, which cannot be read as "
        f"{', '.join(first)} or {last} points; give one point a line, and head its columns x and y"
    )


def _parse_line(line: str) -> LandmarkLine:
    text, _, comment = line.partition("#")
    tokens = TOKEN.findall(text)
    numbers = [float(token) for token in tokens if NUMBER.fullmatch(token)]
    return LandmarkLine(text, comment, numbers, [token for token in tokens if not NUMBER.fullmatch(token)])


def _point_rows(lines: list[LandmarkLine]) -> tuple[str, list[LandmarkLine]]:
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


def _split_header(lines: list[LandmarkLine]) -> tuple[str, list[LandmarkLine]]:
    """The first line or comment that names both x and y above the numbers, and the lines below it."""
    for index, line in enumerate(lines):
        if line.numbers and not line.labels:
            break
        text = line.text.strip(" ") or line.comment
        is_header = len(line.numbers) < 2 and {"x", "y"} <= set(_axes(_cells(text)))
        if is_header and any(later.numbers for later in lines[index + 1 :]):
            return text, lines[index + 1 :]
    return "", lines


def _to_coordinates(header: str, rows: list[LandmarkLine]) -> Coordinates | None:
    if not rows:
        return None
    titles, names = _cells(header), [words_of(" ".join(row.labels)) for row in rows]
    named = [_by_name(titles, row) for row in rows]
    if all(named):
        xs, ys = ([number for row in named for name, number in row if name == axis] for axis in "xy")
        if len(rows) == 1:
            names = [words_of(title) for title, axis in zip(titles, _axes(titles), strict=True) if axis == "x"]
        return Coordinates(np.column_stack([xs, ys]), names) if len(xs) == len(ys) else None
    if "".join(_axes(titles)).startswith("y"):  # the header does not match the columns, but says that y is first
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
        return Coordinates(points, names)
    return Coordinates(points, [], is_flat_list=True)


def _by_name(titles: list[str], row: LandmarkLine) -> list[tuple[str, float]]:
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


def _cells(text: str) -> list[str]:
    delimiter = next((mark for mark in DELIMITERS if mark in text), None)
    return [cell.strip().strip("\"'") for cell in text.split(delimiter)]


def _axes(titles: list[str]) -> list[str]:
    """For each title, "x", "y" or "". "row" and "column" mean y and x only if no title says x or y."""
    for spellings in ({"x": "x", "y": "y"}, {"col": "x", "column": "x", "row": "y"}):
        found = [{spellings[word] for word in words_of(title) if word in spellings} for title in titles]
        if any(found):
            break
    return [axes.pop() if len(axes) == 1 else "" for axes in found]
