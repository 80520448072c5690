"""What pictures show: nothing, a drawing on light or dark paper, colour, or a row of several pictures."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sketchlab.images import Pixels, to_pillow

Paper = Literal["light", "dark"]

THUMBNAIL_SIDE = 16
BLANK_LEVELS = 2  # what a scanner's noise or a speck leaves in a thumbnail
PAPER_TONE = 0.7
MOST_PANELS = 8
LEAST_LIKENESS = 0.15  # medians in CUFS and FS2K: at most 0.06 for a wrong number of panels, from 0.21 for the right

_SAMPLED_SIDE = 32
_NARROWEST_PANEL = 16


@dataclass(frozen=True, slots=True)
class Look:
    """A tone is a median level, from 0 for the picture's darkest to 1 for its lightest."""

    tone: float
    middle_tone: float
    colour: float  # in grey levels

    @property
    def paper(self) -> Paper | None:
        """None unless one end of the range clearly prevails. Borders and backgrounds do not reach the middle."""
        if min(self.tone, self.middle_tone) >= PAPER_TONE:
            return "light"
        return "dark" if max(self.tone, self.middle_tone) <= 1 - PAPER_TONE else None


def thumbnail(pixels: Pixels, margin: float = 0) -> NDArray[np.uint8]:
    """In grey, without the share `margin` on every side."""
    image = to_pillow(pixels).convert("L")
    box = margin * image.width, margin * image.height, (1 - margin) * image.width, (1 - margin) * image.height
    return np.asarray(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, box))


def is_blank(small: NDArray[np.uint8]) -> bool:
    """Takes a thumbnail."""
    return bool(np.ptp(small) <= BLANK_LEVELS)


def look_of(pixels: Pixels) -> Look:
    # Single pixels: averaging would mix the lines into the paper.
    rows, columns = ((np.arange(_SAMPLED_SIDE) * 2 + 1) * side // (2 * _SAMPLED_SIDE) for side in pixels.shape[:2])
    sampled = pixels[np.ix_(rows, columns)].astype(np.float32)
    levels = sampled @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32)
    inner = slice(_SAMPLED_SIDE // 4, -_SAMPLED_SIDE // 4)
    whole, middle = np.sort(levels, None), np.sort(levels[inner, inner], None)
    darkest, lightest = whole[len(whole) // 100], whole[-len(whole) // 100]
    if darkest == lightest:  # very few lines
        darkest, lightest = 0, 255
    tone, middle_tone = (float((part[len(part) // 2] - darkest) / (lightest - darkest)) for part in (whole, middle))
    return Look(tone, middle_tone, _colour(sampled.reshape(levels.size, -1), levels.ravel()))


def _colour(values: NDArray[np.float32], levels: NDArray[np.float32]) -> float:
    """What brightness does not explain. Tinted paper and one colour of ink count for nothing."""
    channels, levels = values.T - values.T.mean(1, keepdims=True), levels - levels.mean()
    rest = channels - np.outer(channels @ levels / (levels @ levels + 1e-6), levels)
    return float(np.sqrt(np.square(rest).mean(1).max()))


def panel_likeness(pixels: Pixels) -> list[float]:
    """For 2 to MOST_PANELS equal panels in a row, how well the edges of neighbouring ones correlate."""
    image = to_pillow(pixels).convert("L")
    likeness = []
    for count in range(2, MOST_PANELS + 1):
        side = min(_SAMPLED_SIDE, image.width // count, image.height)
        if side < _NARROWEST_PANEL or image.width / count < 0.4 * image.height:
            likeness.append(0.0)
            continue
        small = np.asarray(image.resize((side * count, side), Image.Resampling.BILINEAR), np.float32)
        down, across = np.gradient(np.stack(np.split(small, count, axis=1)), axis=(1, 2))
        edges = np.sqrt(np.hypot(down, across))[:, 2:-2, 2:-2]
        edges -= edges.mean(2, keepdims=True)  # any slices of one face have their eyes in the same rows
        edges /= np.linalg.norm(edges, axis=(1, 2), keepdims=True) + 1e-6
        likeness.append(float((edges[1:] * edges[:-1]).sum((1, 2)).mean()))
    return likeness
