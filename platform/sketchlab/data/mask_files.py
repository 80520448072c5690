"""Reads and writes mask files: label maps, and MATLAB files of a parser's soft output."""

import io
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sketchlab.data.components import MAX_CLASSES, NAME_A_LAYOUT, SAVE_AS_GREY, check_labels, find_layout, from_labels
from sketchlab.errors import UserError
from sketchlab.images import IMAGE_SUFFIXES, Pixels, encode_png, open_image, rounded

MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat"}
MAT_KEY = "res_label"

# Resampled probabilities overshoot 0..1 by less than this. Logits lie much further out.
_OVERSHOOT = 0.25


def is_soft(mask: Path) -> bool:
    """Whether the file holds a parser's score for every class, instead of one label for each pixel."""
    return mask.suffix.lower() == ".mat"


def read_masks(path: Path, layout: str | None) -> NDArray[np.uint8]:
    """(H, W, 8): each component's weight at each pixel, from 0 to 255."""
    if is_soft(path):
        return _read_soft(path, layout)
    labels, may_be_reordered = _read_labels(path)
    check_labels(labels, layout, str(path), may_be_reordered)
    return from_labels(labels, find_layout(layout))


def layout_problems(masks: Iterable[Path | None], layout: str | None) -> list[str]:
    """MATLAB files cannot be read without a layout. This says so once for all of them, without opening any."""
    soft = [mask for mask in masks if mask and is_soft(mask)]
    if soft and layout is None:
        return [f"{soft[0]} and masks like it do not say which class each channel is. {NAME_A_LAYOUT}"]
    return []


def encode_masks(masks: Pixels, layout: str | None, soft: bool) -> bytes:
    """The content of a mask file, in which each component is written as its first class in the layout.

    A soft file is like those of CA-GAN's authors. Otherwise it is a PNG of each pixel's likeliest component.
    """
    from scipy.io import savemat  # slow to import

    numbering = find_layout(layout)
    classes = np.array([own[0] for own in numbering.sources], np.uint8)
    if soft:
        probabilities = np.zeros((*masks.shape[:2], numbering.classes), np.float32)
        probabilities[..., classes] = masks / np.float32(255)
        check_labels(probabilities.argmax(2), layout, "the new mask")  # never write a mask that training would refuse
        savemat(buffer := io.BytesIO(), {MAT_KEY: probabilities}, do_compression=True)
        return buffer.getvalue()
    weights = masks.astype(np.int16)
    weights[..., 0] = 255 - weights[..., 1:].sum(2)  # weight that belongs to no component is background
    labels = classes[weights.argmax(2)]
    check_labels(labels, layout, "the new mask")
    return encode_png(labels[..., None])


def _read_labels(path: Path) -> tuple[NDArray[np.int32], bool]:
    """The class numbers, and whether they are the indices of a palette that an image editor may have reordered."""
    image = open_image(path)
    if lossy := _lossy_format(image, path):
        raise UserError(f"{path} is {lossy}, whose compression changes labels. Make the label maps again, as PNG.")
    if image.mode == "1":
        raise UserError(f"{path} has one bit a pixel, which cannot tell a face's components apart. {SAVE_AS_GREY}")
    if image.mode.startswith(("I", "F")):
        return _labels_from_deep_grey(np.asarray(image), path), False
    shown = np.asarray(image.convert("RGBA"))
    levels, is_grey = shown[..., 0].astype(np.int32), _is_grey(shown).all()
    # A palette of nearly black greys is not meant for display. Its greys are the labels, whatever their indices.
    if image.mode == "P" and not (is_grey and levels.max() < MAX_CLASSES):
        return np.asarray(image).astype(np.int32), not _has_spare_colours(image)
    if not is_grey:
        raise UserError(f"{path} holds colours, not labels. {SAVE_AS_GREY}")
    if levels[shown[..., 3] == 0].any():
        raise UserError(f"{path} has labels under its transparent pixels, which may or may not count. {SAVE_AS_GREY}")
    return levels, False


def _lossy_format(image: Image.Image, path: Path) -> str | None:
    if image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression")):  # a TIFF may hold one
        return "a JPEG"
    if image.format == "WEBP" and b"VP8L" not in path.read_bytes():  # the lossless chunk, which Pillow does not report
        return "a lossy WebP"
    return "an AVIF" if image.format == "AVIF" else None


def _labels_from_deep_grey(levels: NDArray[np.number], path: Path) -> NDArray[np.int32]:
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


def _read_soft(path: Path, layout: str | None) -> NDArray[np.uint8]:
    numbering = find_layout(layout)
    if problems := layout_problems([path], layout):
        raise UserError(problems[0])
    scores = _read_scores(path)
    if scores.shape[2] != numbering.classes:
        way_out = "Save it as height x width x classes." if len(scores) == numbering.classes else NAME_A_LAYOUT
        raise UserError(f"{path} has {scores.shape[2]} classes, but {layout} has {numbering.classes}. {way_out}")
    probabilities = _probabilities(scores)
    check_labels(probabilities.argmax(2), layout, str(path))
    return rounded((probabilities @ numbering.merge_matrix()) * 255)


def _read_scores(path: Path) -> NDArray[np.float32]:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    try:
        variables = loadmat(path, variable_names=[MAT_KEY])
    except (MatReadError, NotImplementedError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise UserError(f"{path} cannot be read as a MATLAB file ({error}). Save it again, with -v7.") from error
    scores = np.asarray(variables.get(MAT_KEY))
    if scores.ndim != 3 or scores.size == 0 or scores.dtype.kind not in "buif" or not np.isfinite(scores).all():
        raise UserError(f"{path} must hold {MAT_KEY}: finite numbers, height x width x classes. Make the mask again.")
    return scores.astype(np.float32)


def _probabilities(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    if scores.min() >= -_OVERSHOOT and scores.max() <= 1 + _OVERSHOOT:
        return scores
    for whole in (100, 255):  # percentages, or probabilities in bytes
        if scores.min() >= 0 and np.isclose(np.median(scores.sum(2)[scores.any(2)]), whole, rtol=0.05):
            return scores / np.float32(whole)
    powers = np.exp(scores - scores.max(2, keepdims=True))
    # Parsers fill what lies outside their crop with zeros, which a softmax would share out evenly.
    softmax: NDArray[np.float32] = powers / powers.sum(2, keepdims=True) * scores.any(2, keepdims=True)
    return softmax
