"""The three points that place a face: both eye centres and the mouth centre."""

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError

# Rows of (x, y). The centre of the top left pixel is (0, 0).
Points = NDArray[np.float64]

# Bounds on the mouth's place, in eye distances from the midpoint of the eyes. Faces seen from the front have it about
# 1.1 below and 0 aside; the bounds leave room for a turned head, and keep out points that would tear the picture apart.
MOUTH_BELOW = (0.5, 2.5)
MOUTH_ASIDE = 1.0


def face_points(eye: Points, other_eye: Points, mouth: Points) -> Points:
    """The eye that is on the left once the face is upright, the other eye, and the mouth.

    The mouth decides which eye is which, so a face at any angle is turned and never mirrored.
    """
    across, down = other_eye - eye, mouth - (eye + other_eye) / 2
    unit = across @ across
    below, aside = across[0] * down[1] - across[1] * down[0], across @ down
    if not (MOUTH_BELOW[0] * unit < abs(below) < MOUTH_BELOW[1] * unit and abs(aside) < MOUTH_ASIDE * unit):
        raise UserError(f"eyes at {_text(eye)} and {_text(other_eye)} with a mouth at {_text(mouth)} are not a face")
    return np.array([eye, other_eye, mouth] if below > 0 else [other_eye, eye, mouth])


def is_upright(face: Points) -> bool:
    """Whether the line through the eyes is within 45 degrees of an upright face's."""
    across, down = face[1] - face[0]
    return bool(across > abs(down))


def _text(point: Points) -> str:
    return f"({point[0]:.0f}, {point[1]:.0f})"
