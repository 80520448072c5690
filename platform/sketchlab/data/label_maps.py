"""Reads the class numbers in an image file, whichever way it stores them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sketchlab.errors import UserError
from sketchlab.images import open_image

SAVE_AS_GREY = "Save each pixel's class number as its level in an 8-bit grey PNG."

# Of the steps between neighbouring pixels. CUHK's masks have under 0.06, and about 0.3 after a smooth resize.
_MOST_IN_BETWEEN = 0.15


@dataclass(frozen=True)
class LabelMap:
    labels: NDArray[np.int32]
    maybe_quantised: bool = False  # the labels are the indices of a palette that an image editor may have ordered


def read_label_map(path: Path, most_classes: int) -> LabelMap:
    """`most_classes` is the size of the largest layout. No level from there on is a class number."""
    image = open_image(path)
    if lossy := _lossy_format(image, path):
        raise UserError(f"{path} is {lossy}, whose compression changes labels. Make the label maps again, as PNG.")
    if image.mode == "1":
        raise UserError(f"{path} has one bit a pixel, which cannot tell a face's components apart. {SAVE_AS_GREY}")
    if image.mode.startswith(("I", "F")):
        return LabelMap(_deep_levels(np.asarray(image), path))
    shown = np.asarray(image.convert("RGBA"))
    levels, is_grey = shown[..., 0].astype(np.int32), _is_grey(shown).all()
    # Greys so close to black are not for display: they are the labels, and the indices are in any order.
    if image.mode == "P" and not (is_grey and levels.max() < most_classes):
        return LabelMap(np.asarray(image).astype(np.int32), maybe_quantised=not _has_spare_colours(image))
    if not is_grey:
        raise UserError(f"{path} holds colours, not labels. {SAVE_AS_GREY}")
    if levels[shown[..., 3] == 0].any():
        raise UserError(f"{path} has labels under its transparent pixels, which may or may not count. {SAVE_AS_GREY}")
    return LabelMap(levels)


def is_interpolated(labels: NDArray[np.integer]) -> bool:
    """Whether the borders between classes pass through the numbers in between, as after a smooth resize."""
    in_between = steps = 0
    for lines in (labels, labels.T):
        signs = np.sign(np.diff(lines.astype(np.int16), axis=0))
        # Class 1 is the skin, of which a parser may leave a thin rim between background and hair.
        in_between += int(np.count_nonzero((signs[1:] * signs[:-1] > 0) & (lines[1:-1] > 1)))
        steps += int(np.count_nonzero(signs))
    return in_between > _MOST_IN_BETWEEN * steps


def _lossy_format(image: Image.Image, path: Path) -> str | None:
    if image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression")):  # a TIFF may hold one
        return "a JPEG"
    if image.format == "WEBP" and b"VP8L" not in path.read_bytes():  # the lossless chunk, which Pillow does not report
        return "a lossy WebP"
    return "an AVIF" if image.format == "AVIF" else None


def _deep_levels(levels: NDArray[np.number], path: Path) -> NDArray[np.int32]:
    """Editors keep a level's brightness when they widen it: 1 becomes 257 in 16 bits, and 1/255 as a float."""
    for unit in (257, 1, 1 / 255):
        labels: NDArray[np.float64] = np.rint(levels.astype(np.float64) / unit)
        if np.isfinite(labels).all() and np.allclose(labels * unit, levels, rtol=0, atol=1e-5):
            return labels.astype(np.int32)
    raise UserError(f"{path} holds fractions, not labels. {SAVE_AS_GREY}")


def _has_spare_colours(image: Image.Image) -> bool:
    """A parser's palette has colours for classes that are absent. An editor keeps those in use, and pads with grey."""
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    unused = np.array(image.histogram()[: len(palette)]) == 0
    return not _is_grey(palette[unused]).all()


def _is_grey(colours: NDArray[np.integer]) -> NDArray[np.bool_]:
    grey: NDArray[np.bool_] = (colours[..., 0] == colours[..., 1]) & (colours[..., 0] == colours[..., 2])
    return grey
