"""The eight facial components of CA-GAN, read from label maps or from a face parser's soft output."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sketchlab.data.anatomy import Anatomy
from sketchlab.data.label_maps import SAVE_AS_GREY, is_interpolated, read_label_map
from sketchlab.errors import UserError, suggest
from sketchlab.images import IMAGE_SUFFIXES

COMPONENTS = ("background", "skin", "brows", "eyes", "nose", "lips", "inner mouth", "hair")
BACKGROUND, SKIN, BROWS, EYES, NOSE, LIPS, INNER_MOUTH, HAIR = range(len(COMPONENTS))
MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat"}
MAT_KEY = "res_label"

# Resampled probabilities overshoot 0..1 a little; logits leave it far behind.
_OVERSHOOT = 0.25
# In a smaller mask, an eye or a lip may fall between the pixels, so its shapes are not judged.
_LEAST_PIXELS = 32 * 32


@dataclass(frozen=True)
class Layout:
    """How a parser numbers its classes. A class that is not listed belongs to no component."""

    classes: int
    sources: tuple[tuple[int, ...], ...]  # the parser's classes for each of COMPONENTS

    def merger(self) -> NDArray[np.uint8]:
        """(classes, 8): 1 where the class is part of the component."""
        return np.array([[label in source for source in self.sources] for label in range(self.classes)], np.uint8)

    def anatomy(self, labels: NDArray[np.integer]) -> Anatomy:
        return Anatomy(*(np.logical_or.reduce([labels == label for label in source]) for source in self.sources))


LAYOUTS: Mapping[str, Layout] = {
    "helen11": Layout(11, ((0,), (1,), (2, 3), (4, 5), (6,), (7, 9), (8,), (10,))),
    "cagan19": Layout(19, ((0,), (1,), (6, 7), (4, 5), (2,), (11, 12), (10,), (13,))),
    "bisenet19": Layout(19, ((0,), (1,), (2, 3), (4, 5), (10,), (12, 13), (11,), (17,))),
}
_OWN_LAYOUT = Layout(len(COMPONENTS), tuple((label,) for label in range(len(COMPONENTS))))
_MOST_CLASSES = max(layout.classes for layout in LAYOUTS.values())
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
    return _read_soft(path, layout) if is_soft(path) else _read_hard(path, layout)


def from_labels(labels: NDArray[np.integer], layout: Layout = _OWN_LAYOUT) -> NDArray[np.uint8]:
    """(H, W) class numbers as (H, W, 8) weights."""
    weights: NDArray[np.uint8] = layout.merger()[labels] * np.uint8(255)
    return weights


def check_labels(labels: NDArray[np.integer], layout: str | None, name: str) -> None:
    """Refuses (H, W) class numbers that show no face in this layout, or that suit another one better."""
    if not labels.any():
        raise UserError(f"{name} is empty: all of it is background. Make the mask again, or remove the face.")
    if labels.size < _LEAST_PIXELS:
        return
    if is_interpolated(labels):
        raise UserError(
            f"{name} has other classes along the borders of its components, as after smooth resizing or lossy "
            "compression. Make the mask again, and resize it only by nearest neighbour."
        )
    face = find_layout(layout).anatomy(labels)
    fault = face.fault()
    flaw = fault or face.doubt()
    # A doubt alone refuses nothing, but it lets a layout that finds as many features win.
    if better := _better_layouts(labels, layout, 0 if fault else len(face.features()) - bool(flaw)):
        raise UserError(
            f"{name} does not fit {_describe(layout)}: {flaw or 'features would be missing'}. It fits "
            f"{' or '.join(map(_describe, better))}. "
            + (
                "Leave data.mask_layout unset (for `draw`: --mask-layout components)."
                if None in better
                else _NAME_A_LAYOUT
            )
        )
    if fault:
        raise UserError(
            f"{name} shows no face in {_describe(layout)}: {fault}. "
            f"Make the mask again, or number its classes from 0 as {', '.join(COMPONENTS)} and set no layout."
        )


def _better_layouts(labels: NDArray[np.integer], layout: str | None, features: int) -> list[str | None]:
    """The other layouts in which the labels are a flawless face with more than so many features.

    It takes lips and two other features to check their order.
    """
    others = [name for name in (None, *LAYOUTS) if name != layout and labels.max() < find_layout(name).classes]
    faces = {name: find_layout(name).anatomy(labels) for name in others}
    sound = {
        name: count
        for name, face in faces.items()
        if (count := len(face.features())) > max(features, 2) and face.lips.any() and not (face.fault() or face.doubt())
    }
    return [name for name, count in sound.items() if count == max(sound.values())]


def _describe(layout: str | None) -> str:
    return layout or "the default layout"


def _read_hard(path: Path, layout: str | None) -> NDArray[np.uint8]:
    numbering = find_layout(layout)
    found = read_label_map(path, _MOST_CLASSES)
    labels = found.labels
    if labels.min() < 0 or labels.max() >= numbering.classes:
        in_no_layout = labels.min() < 0 or labels.max() >= _MOST_CLASSES
        raise UserError(
            f"{path} holds labels from {labels.min()} to {labels.max()}, but {_describe(layout)} has only 0 to "
            f"{numbering.classes - 1}. "
            + (f"They may have been scaled for display. {SAVE_AS_GREY}" if in_no_layout else _NAME_A_LAYOUT)
        )
    if found.maybe_quantised and labels.size >= _LEAST_PIXELS:
        face = numbering.anatomy(labels)
        if flaw := face.fault() or face.doubt() or face.swap():
            raise UserError(
                f"{path} holds a palette of colours whose indices do not fit {_describe(layout)}: {flaw}. "
                f"{SAVE_AS_GREY} If the indices are a parser's classes, set data.mask_layout to its numbering."
            )
    check_labels(labels, layout, str(path))
    return from_labels(labels, numbering)


def _read_soft(path: Path, layout: str | None) -> NDArray[np.uint8]:
    numbering = find_layout(layout)
    if layout is None:
        raise UserError(f"{path} does not say which class each of its channels is. {_NAME_A_LAYOUT}")
    scores = _read_scores(path)
    if scores.shape[2] != numbering.classes:
        way_out = "Save it as height x width x classes." if len(scores) == numbering.classes else _NAME_A_LAYOUT
        raise UserError(f"{path} has {scores.shape[2]} classes, but {layout} has {numbering.classes}. {way_out}")
    probabilities = _probabilities(scores)
    check_labels(probabilities.argmax(2), layout, str(path))
    weights: NDArray[np.float32] = np.rint((probabilities @ numbering.merger()).clip(0, 1) * 255)
    return weights.astype(np.uint8)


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
    for whole in (100, 255):  # percentages, or probabilities in bytes
        if scores.min() >= 0 and np.isclose(np.median(scores.sum(2)[scores.any(2)]), whole, rtol=0.05):
            return scores / np.float32(whole)
    powers = np.exp(scores - scores.max(2, keepdims=True))
    # Parsers fill what lies outside their crop with zeros, which a softmax would share out evenly.
    softmax: NDArray[np.float32] = powers / powers.sum(2, keepdims=True) * scores.any(2, keepdims=True)
    return softmax
