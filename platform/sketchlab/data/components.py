"""The eight facial components of CA-GAN, read from label maps or from a face parser's soft output."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError, suggest
from sketchlab.images import IMAGE_SUFFIXES, open_image

COMPONENTS = ("background", "skin", "brows", "eyes", "nose", "lips", "inner mouth", "hair")
BACKGROUND, SKIN, BROWS, EYES, NOSE, LIPS, INNER_MOUTH, HAIR = range(len(COMPONENTS))
MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat"}
MAT_KEY = "res_label"

# Resampled probabilities overshoot 0..1 a little; logits leave it far behind.
_OVERSHOOT = 0.25


@dataclass(frozen=True)
class Layout:
    """How a parser numbers its classes. A class that is not listed belongs to no component."""

    classes: int
    sources: tuple[tuple[int, ...], ...]  # the parser's classes for each of COMPONENTS

    def merger(self) -> NDArray[np.uint8]:
        """(classes, 8): 1 where the class is part of the component."""
        return np.array([[label in source for source in self.sources] for label in range(self.classes)], np.uint8)


LAYOUTS: Mapping[str, Layout] = {
    "helen11": Layout(11, ((0,), (1,), (2, 3), (4, 5), (6,), (7, 9), (8,), (10,))),
    "cagan19": Layout(19, ((0,), (1,), (6, 7), (4, 5), (2,), (11, 12), (10,), (13,))),
    "bisenet19": Layout(19, ((0,), (1,), (2, 3), (4, 5), (10,), (12, 13), (11,), (17,))),
}
_OWN_LAYOUT = Layout(len(COMPONENTS), tuple((label,) for label in range(len(COMPONENTS))))
_NAME_A_LAYOUT = f"Set data.mask_layout to the numbering of the parser that made it: {', '.join(LAYOUTS)}."


def find_layout(name: str | None) -> Layout:
    """No name means labels that count through COMPONENTS."""
    if name is None:
        return _OWN_LAYOUT
    if name not in LAYOUTS:
        raise UserError(f"data.mask_layout is {name!r}, which is no known layout. {suggest(name, LAYOUTS)}")
    return LAYOUTS[name]


def is_soft(mask: Path) -> bool:
    """Whether it holds a parser's scores for every class, and not a label a pixel."""
    return mask.suffix.lower() == ".mat"


def read_masks(path: Path, layout: str | None) -> NDArray[np.uint8]:
    """(H, W, 8): each component's weight at each pixel, from 0 to 255."""
    numbering = find_layout(layout)
    if not is_soft(path):
        labels = _read_labels(path)
        if labels.min() < 0 or labels.max() >= numbering.classes:
            raise UserError(
                f"{path} holds labels from {labels.min()} to {labels.max()}, but {layout or 'the default layout'} "
                f"has only 0 to {numbering.classes - 1}. {_NAME_A_LAYOUT}"
            )
        return from_labels(labels, numbering)
    if layout is None:
        raise UserError(f"{path} does not say which class each of its channels is. {_NAME_A_LAYOUT}")
    scores = _read_scores(path)
    if scores.shape[2] != numbering.classes:
        raise UserError(f"{path} has {scores.shape[2]} classes, but {layout} has {numbering.classes}. {_NAME_A_LAYOUT}")
    merged = _probabilities(scores) @ numbering.merger()
    weights: NDArray[np.float32] = np.rint(merged.clip(0, 1) * 255)
    return weights.astype(np.uint8)


def from_labels(labels: NDArray[np.integer], layout: Layout = _OWN_LAYOUT) -> NDArray[np.uint8]:
    """(H, W) class numbers as (H, W, 8) weights."""
    weights: NDArray[np.uint8] = layout.merger()[labels] * np.uint8(255)
    return weights


def _read_labels(path: Path) -> NDArray[np.int32]:
    image = open_image(path)
    if image.format == "JPEG":
        raise UserError(f"{path} is a JPEG, whose compression changes labels. Save the label maps as PNG.")
    if len(image.getbands()) == 1:  # a palette image gives its indices here
        return np.asarray(image).astype(np.int32)
    colours = np.asarray(image.convert("RGB"))
    if (colours != colours[..., :1]).any():
        raise UserError(f"{path} holds colours, not labels. Save each pixel's class number in a grey or palette PNG.")
    return colours[..., 0].astype(np.int32)


def _read_scores(path: Path) -> NDArray[np.float32]:
    # SciPy is slow to import, and most data sets have no use for it.
    from scipy.io.matlab import MatReadError, loadmat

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
    powers = np.exp(scores - scores.max(2, keepdims=True))
    # Parsers fill what lies outside their crop with zeros, which a softmax would share out evenly.
    softmax: NDArray[np.float32] = powers / powers.sum(2, keepdims=True) * scores.any(2, keepdims=True)
    return softmax
