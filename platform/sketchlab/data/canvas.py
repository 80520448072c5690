"""Fits an image to the network's size (the canvas), and the network's output back to the image's size."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from PIL import Image

from sketchlab.images import Pixels, Size, resize, size_of

Fit = Literal["resize", "pad"]
Proportions = tuple[float, float]  # the least and the greatest width / height

PADDING_GREY = 128  # 0 once pixels are scaled to -1..1
PROPORTION_TOLERANCE = 1.02  # proportions within this factor differ only by rounding


def proportions_of(sizes: Iterable[Size]) -> Proportions:
    ratios = [width / height for height, width in sizes]
    return min(ratios), max(ratios)


def place(pixels: Pixels, size: Size, fit: Fit, proportions: Proportions | None = None) -> Pixels:
    """With `proportions`, the fit `resize` first pads an image that lies outside that range to its nearer end."""
    inner = _inner_size(size_of(pixels), size, fit, proportions)
    return _centred(resize(pixels, inner), size, fit, PADDING_GREY)


def place_masks(masks: Pixels, size: Size, fit: Fit, proportions: Proportions | None = None) -> Pixels:
    inner = _inner_size(size_of(masks), size, fit, proportions)
    # Bicubic would overshoot at edges and be clipped, and the masks would no longer sum to 255.
    planes = [resize(plane, inner, Image.Resampling.BILINEAR) for plane in np.split(masks, masks.shape[2], axis=2)]
    return _centred(np.concatenate(planes, axis=2), size, fit, 0)


def restore(
    pixels: Pixels, original: Size, fit: Fit, to: Size | None = None, proportions: Proportions | None = None
) -> Pixels:
    """Undoes `place` for an image whose size was `original`. With `to`, the result has that size instead."""
    return resize(pixels[window(original, size_of(pixels), fit, proportions)], to or original)


def window(original: Size, size: Size, fit: Fit, proportions: Proportions | None = None) -> tuple[slice, slice]:
    """The part of the canvas that the image covers."""
    return middle(_inner_size(original, size, fit, proportions), size)


def middle(inner: Size, size: Size) -> tuple[slice, slice]:
    top, left = (size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2
    return slice(top, top + inner[0]), slice(left, left + inner[1])


def scaled_to_fit(original: Size, size: Size, max_scale: float = math.inf) -> Size:
    """The largest size within `size` that has the proportions of `original`."""
    scale = min(max_scale, size[0] / original[0], size[1] / original[1])
    return max(1, round(original[0] * scale)), max(1, round(original[1] * scale))


def _inner_size(original: Size, size: Size, fit: Fit, proportions: Proportions | None) -> Size:
    if fit == "pad":
        return scaled_to_fit(original, size, max_scale=1)
    ratio = original[1] / original[0]
    narrowest, widest = proportions or (ratio, ratio)
    if ratio > widest * PROPORTION_TOLERANCE:
        return max(1, round(size[0] * widest / ratio)), size[1]
    if ratio < narrowest / PROPORTION_TOLERANCE:
        return size[0], max(1, round(size[1] * ratio / narrowest))
    return size


def _centred(pixels: Pixels, size: Size, fit: Fit, fill: int) -> Pixels:
    rows, columns = middle(size_of(pixels), size)
    margins = (rows.start, size[0] - rows.stop), (columns.start, size[1] - columns.stop), (0, 0)
    # A network that was trained without padding would draw a line along its border, so the image's edge is continued.
    return np.pad(pixels, margins, constant_values=fill) if fit == "pad" else np.pad(pixels, margins, "edge")
