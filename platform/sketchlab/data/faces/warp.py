"""Moves a picture so that its face lands on the template of the 250x200 crop."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from sketchlab.data.faces.points import Points
from sketchlab.images import Pixels, Size, resize, size_of

CROP: Size = (250, 200)
# The eyes are where CUFS has them. docs/faces.md says how the mouth was measured.
TEMPLATE: Points = np.array([[75.0, 125.0], [125.0, 125.0], [100.0, 180.0]])

# Of shape (2, 3): takes (x, y, 1) in the crop to (x, y) in the source picture.
Matrix = NDArray[np.float64]


def fit(points: Points, keep_shape: bool) -> Matrix:
    """The affine map that places all three points or, to keep the face's shape, the similarity that places the eyes."""
    template = TEMPLATE
    if keep_shape:
        template, points = _right_angle(template), _right_angle(points)
    return np.linalg.solve(np.column_stack([template, np.ones(3)]), points).T.astype(np.float64)


def rescaled(matrix: Matrix, old: Size, new: Size) -> Matrix:
    """The same move for a resized source. Resizing keeps the picture's edges, half a pixel beyond its first centre."""
    scale = np.divide(new, old)[::-1]
    moved: Matrix = matrix * scale[:, None]
    moved[:, 2] += (scale - 1) / 2
    return moved


def warp_picture(pixels: Pixels, matrix: Matrix) -> Pixels:
    """What lies beyond the source takes the median colour of its border: a photo's backdrop, a sketch's paper."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return _warp(pixels, matrix, np.median(border, axis=0), Image.Resampling.LANCZOS, order=3)


def warp_masks(masks: Pixels, matrix: Matrix) -> Pixels:
    """Linear filters do not overshoot, so the weights keep their sum. What lies beyond the source is background."""
    return _warp(masks, matrix, 255 * np.eye(masks.shape[2])[0], Image.Resampling.BILINEAR, order=1)


def _right_angle(points: Points) -> Points:
    """Swaps the mouth for a corner of the square on the eyes. An affine map between two squares is a similarity."""
    x, y = points[1] - points[0]
    return np.array([points[0], points[1], points[0] + (-y, x)])


def _warp(pixels: Pixels, matrix: Matrix, fill: NDArray[np.floating], shrink: Image.Resampling, order: int) -> Pixels:
    # Sampling alone would skip most pixels of a large source, and turn hair and pencil strokes into moiré.
    step = max(1.0, float(np.sqrt(abs(np.linalg.det(matrix[:, :2])))))
    height, width = size_of(pixels)
    size = max(1, round(height / step)), max(1, round(width / step))
    by_row_and_column = rescaled(matrix, (height, width), size)[::-1, [1, 0, 2]]
    planes = [
        ndimage.affine_transform(
            resize(pixels[..., channel, None], size, shrink)[..., 0],
            by_row_and_column,
            output_shape=CROP,
            output=np.float32,
            order=order,
            mode="grid-constant",
            cval=value,
        )
        for channel, value in enumerate(fill)
    ]
    warped: Pixels = np.rint(np.stack(planes, axis=2)).clip(0, 255).astype(np.uint8)
    return warped
