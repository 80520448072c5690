"""Finds a face's three points in its component masks."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sketchlab.data.components import EYES, HAIR, INNER_MOUTH, LIPS, SKIN
from sketchlab.data.faces.points import Points, face_points
from sketchlab.errors import UserError
from sketchlab.images import Pixels

SPECK = 0.15  # a patch this much lighter than the heaviest is a parser's slip, not an eye or a lip

Plane = NDArray[np.float32]


def mask_centres(masks: Pixels) -> Points:
    """The centroids of the eyes and of the mouth, in the largest face."""
    face = ndimage.binary_fill_holes(_patches(_weight(masks, *range(SKIN, HAIR))) == 1)
    eye_weight, mouth_weight = _weight(masks, EYES) * face, _weight(masks, LIPS, INNER_MOUTH) * face
    eyes, mouth = _patches(eye_weight), _patches(mouth_weight)
    if eyes.max() < 2:
        raise UserError(f"its mask shows {'one eye' if eyes.any() else 'no eyes'}")
    if not mouth.any():
        raise UserError("its mask shows no mouth")
    return face_points(
        _centroid(eye_weight, eyes == 1), _centroid(eye_weight, eyes == 2), _centroid(mouth_weight, mouth > 0)
    )


def _weight(masks: Pixels, *components: int) -> Plane:
    weight: Plane = masks[..., components].sum(2, dtype=np.float32)
    return weight


def _patches(weight: Plane) -> NDArray[np.intp]:
    """Numbers the connected patches from 1, the heaviest first. Specks and the space between patches are 0."""
    labels, count = ndimage.label(weight > max(weight.max(), 128) / 4, structure=np.ones((3, 3)))
    masses = np.bincount(labels.ravel(), weight.ravel(), minlength=count + 1)
    masses[0] = 0
    kept = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses > SPECK * masses.max())]
    ranks = np.zeros(count + 1, np.intp)
    ranks[kept] = np.arange(1, len(kept) + 1)
    ranked: NDArray[np.intp] = ranks[labels]
    return ranked


def _centroid(weight: Plane, patch: NDArray[np.bool_]) -> Points:
    rows, columns = np.nonzero(patch)
    return np.array([np.average(columns, weights=weight[patch]), np.average(rows, weights=weight[patch])])
