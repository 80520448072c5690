"""Reads a face's three points from a text file of 3, 5 or 68 landmarks."""

import re
from pathlib import Path

import numpy as np

from sketchlab.data.faces.coordinates import Coordinates, read_coordinates
from sketchlab.data.faces.points import Points, face_points, is_upright
from sketchlab.errors import UserError

LANDMARK_SUFFIXES = frozenset({".3pts", ".csv", ".dat", ".pts", ".txt"})

# For each count of landmarks, the rows whose mean is an eye, the other eye and the mouth.
SCHEMES = {
    3: (slice(0, 1), slice(1, 2), slice(2, 3)),  # CUFS fiducial points
    5: (slice(0, 1), slice(1, 2), slice(3, 5)),  # eyes, nose, mouth corners
    68: (slice(36, 42), slice(42, 48), slice(48, 68)),  # iBUG 300-W and dlib
}
NOSE_AND_CORNERS = {5: [2, 3, 4], 68: [30, 48, 54]}
MOST_MISFIT = 0.8
PARTS = ("eye|pupil", "nose", "mouth|lip")  # in the order of the schemes of 3 and 5


def read_landmarks(path: Path) -> Points:
    found = read_coordinates(path, SCHEMES)
    if 0 < abs(found.points).max() < 2:
        raise UserError(f"{path} holds fractions of the picture's size; give pixels")
    try:
        return _from_run(found.points) if found.in_one_run else _face(_in_order(found))
    except UserError as error:
        raise UserError(f"in {path}, {error}") from error


def _in_order(found: Coordinates) -> Points:
    """Points that are all named as an eye, the nose or the mouth may come in any order."""
    parts = [[rank for rank, part in enumerate(PARTS) if re.search(part, "".join(name))] for name in found.names]
    if not parts or len(parts) > 5 or any(len(ranks) != 1 for ranks in parts):
        return found.points
    if sum(ranks == [0] for ranks in parts) != 2 or [2] not in parts:
        raise UserError("the points are not named as two eyes and a mouth; give those")
    return found.points[np.argsort(np.ravel(parts), kind="stable")]


def _from_run(pairs: Points) -> Points:
    """Most programs write x and y in turn, but MTCNN writes all five x and then all five y."""
    other = pairs.reshape(2, -1).T
    if not _is_face(other):
        return _face(pairs)
    if len(pairs) == 3:  # three points make a face by chance too often to choose by their shape
        if is_upright(face := _face(pairs)) or not is_upright(_face(other)):
            return face
    elif not _is_face(pairs) or _misfit(other) < _misfit(pairs) / 2:
        return _face(other)
    elif _misfit(pairs) < _misfit(other):
        return _face(pairs)
    raise UserError("the numbers make a face both as x y x y and as x x y y; give one point a line")


def _is_face(landmarks: Points) -> bool:
    try:
        _face(landmarks)
    except UserError:
        return False
    return True


def _face(landmarks: Points) -> Points:
    eye, other_eye, mouth = (landmarks[rows].mean(0) for rows in SCHEMES[len(landmarks)])
    try:
        face = face_points(eye, other_eye, mouth)
    except UserError as error:
        raise UserError(f"{error}; list both eyes first, each point as x then y") from error
    if len(landmarks) == 5 and _misfit(landmarks) > MOST_MISFIT:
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
