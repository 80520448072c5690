"""The eight facial components of CA-GAN, how parsers number them, and whether a label map shows a face."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import or_

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError, suggest

Region = NDArray[np.bool_]

COMPONENTS = ("background", "skin", "brows", "eyes", "nose", "lips", "inner mouth", "hair")
BACKGROUND, SKIN, BROWS, EYES, NOSE, LIPS, INNER_MOUTH, HAIR = range(len(COMPONENTS))

# As a share of the skin's area. The largest feature in CUHK's masks is a nose of 0.11.
_LARGEST_FEATURE = 0.4
# In a smaller mask, an eye or a lip may fall between the pixels, so its shapes are not checked.
_MIN_CHECKED_PIXELS = 32 * 32
# As a share of all changes of class between neighbouring pixels. CUHK's masks have under 0.06, and 0.3 once smoothed.
_MAX_IN_BETWEEN = 0.15


@dataclass(frozen=True)
class MaskLayout:
    """How a parser numbers its classes. A class that is not listed belongs to no component."""

    classes: int
    sources: tuple[tuple[int, ...], ...]  # the parser's class numbers for each of COMPONENTS

    def merge_matrix(self) -> NDArray[np.uint8]:
        """(classes, 8): 1 where the class is part of the component."""
        return np.array([[label in source for source in self.sources] for label in range(self.classes)], np.uint8)


LAYOUTS = {
    "helen11": MaskLayout(11, ((0,), (1,), (2, 3), (4, 5), (6,), (7, 9), (8,), (10,))),
    "cagan19": MaskLayout(19, ((0,), (1,), (6, 7), (4, 5), (2,), (11, 12), (10,), (13,))),
    "bisenet19": MaskLayout(19, ((0,), (1,), (2, 3), (4, 5), (10,), (12, 13), (11,), (17,))),
}
_DEFAULT_LAYOUT = MaskLayout(len(COMPONENTS), tuple((label,) for label in range(len(COMPONENTS))))
MAX_CLASSES = max(layout.classes for layout in LAYOUTS.values())
SAVE_AS_GREY = "Save each pixel's class number as its level in an 8-bit grey PNG."
NAME_A_LAYOUT = f"Set data.mask_layout (or --mask-layout) to the numbering of the parser used: {', '.join(LAYOUTS)}."


def find_layout(name: str | None) -> MaskLayout:
    """Without a name, the labels are the indices of COMPONENTS."""
    if name is None:
        return _DEFAULT_LAYOUT
    if name not in LAYOUTS:
        raise UserError(f"data.mask_layout is {name!r}, which is no known layout. {suggest(name, LAYOUTS)}")
    return LAYOUTS[name]


def from_labels(labels: NDArray[np.integer], layout: MaskLayout = _DEFAULT_LAYOUT) -> NDArray[np.uint8]:
    """Turns (H, W) class numbers into (H, W, 8) weights from 0 to 255."""
    return (layout.merge_matrix() * np.uint8(255)).take(labels, axis=0)


class FaceRegions:
    """Where each component lies, if the labels are read in this layout. It is used to detect a wrong layout.

    Any part but the skin may be hidden or missed, and the face may lie at any angle. Each check returns what is
    wrong, or None.
    """

    def __init__(self, labels: NDArray[np.integer], layout: str | None) -> None:
        regions = [reduce(or_, (labels == label for label in own)) for own in find_layout(layout).sources]
        self.background, self.skin, _, _, _, self.lips, self.inner_mouth, self.hair = regions
        # The features that are visible, from the top of the face.
        self.features = {COMPONENTS[index]: regions[index] for index in range(BROWS, HAIR) if regions[index].any()}

    def impossible_shape(self) -> str | None:
        """Shapes that even a poor parser does not give."""
        if not self.skin.any():
            return "it has no skin"
        if not self.features:
            return "it has no brows, eyes, nose or mouth"
        for name, region in self.features.items():
            if (share := np.count_nonzero(region) / np.count_nonzero(self.skin)) > _LARGEST_FEATURE:
                return f"its {name} would be {share:.0%} of the size of its skin"
        return None

    def unlikely_shape(self) -> str | None:
        """Shapes that a wrong layout usually gives, but that a parser's mistake or a second face may give too."""
        pixels = {name: _coordinates(region) for name, region in self.features.items()}
        if mouth := [pixels.pop(name) for name in ("lips", "inner mouth") if name in pixels]:
            centre = np.median(mouth[0], axis=0)
            pixels["mouth"] = mouth[-1]
            distances = {name: np.median(np.linalg.norm(part - centre, axis=1)) for name, part in pixels.items()}
            for upper, lower in pairwise(distances):
                if distances[upper] < distances[lower]:
                    return f"its {upper} and {lower} would be in the wrong order"
        if self.inner_mouth.any() and _shared_border(self.inner_mouth, self.skin) > _shared_border(
            self.lips, self.skin
        ):
            return "its inner mouth would not lie between its lips"
        return None

    def flaw(self) -> str | None:
        return self.impossible_shape() or self.unlikely_shape()

    def swapped_regions(self) -> str | None:
        """Signs that skin, hair and background have changed places. A tight crop may show them too."""
        features = reduce(or_, self.features.values())
        if _shared_border(features, self.skin) < max(
            _shared_border(features, self.background), _shared_border(features, self.hair)
        ):
            return "its features would not lie on its skin"
        for name, region in (("skin", self.skin), ("hair", self.hair)):
            if self.background.any() and region.any() and _share_on_edge(region) > _share_on_edge(self.background):
                return f"its {name} would lie around its background"
        return None


def check_labels(labels: NDArray[np.integer], layout: str | None, name: str, may_be_reordered: bool = False) -> None:
    """Refuses (H, W) class numbers that show no face in this layout, or that suit another one better.

    The indices of a palette that an image editor may have reordered are refused at any sign of a wrong order.
    """
    low, high, classes = labels.min(), labels.max(), find_layout(layout).classes
    if low < 0 or high >= classes:
        in_no_layout = low < 0 or high >= MAX_CLASSES
        raise UserError(
            f"{name} holds labels from {low} to {high}, but {_describe(layout)} has only 0 to {classes - 1}. "
            + (f"They may have been scaled for display. {SAVE_AS_GREY}" if in_no_layout else NAME_A_LAYOUT)
        )
    if high == 0:
        raise UserError(f"{name} is empty: all of it is background. Make the mask again, or remove the face.")
    if labels.size < _MIN_CHECKED_PIXELS:
        return
    face = FaceRegions(labels, layout)
    impossible, flaw = face.impossible_shape(), face.flaw()
    if may_be_reordered and (sign := flaw or face.swapped_regions()):
        raise UserError(
            f"{name} holds a palette of colours whose indices do not fit {_describe(layout)}: {sign}. "
            f"{SAVE_AS_GREY} If the indices are a parser's classes, set data.mask_layout to its numbering."
        )
    if _is_interpolated(labels):
        raise UserError(
            f"{name} has other classes along the borders of its components, as after smooth resizing or lossy "
            "compression. Make the mask again, and resize it only by nearest neighbour."
        )
    # An unlikely shape is refused only if another layout finds at least as many features and has no such flaw.
    if better := _better_layouts(labels, layout, 0 if impossible else len(face.features) - bool(flaw)):
        unset = "Leave data.mask_layout unset (for `draw`: --mask-layout components)."
        raise UserError(
            f"{name} does not fit {_describe(layout)}: {flaw or 'features would be missing'}. It fits "
            f"{' or '.join(map(_describe, better))}. {unset if None in better else NAME_A_LAYOUT}"
        )
    if impossible:
        raise UserError(
            f"{name} shows no face in {_describe(layout)}: {impossible}. "
            f"Make the mask again, or number its classes from 0 as {', '.join(COMPONENTS)} and set no layout."
        )


def _better_layouts(labels: NDArray[np.integer], layout: str | None, features: int) -> list[str | None]:
    """The other layouts in which the labels show a face with no flaw and more than `features` features.

    The face must have lips and two other features, or their order could not be checked.
    """
    others = [name for name in (None, *LAYOUTS) if name != layout and labels.max() < find_layout(name).classes]
    faces = {name: FaceRegions(labels, name) for name in others}
    counts = {name: len(face.features) for name, face in faces.items() if face.lips.any() and not face.flaw()}
    return [name for name, count in counts.items() if count > max(features, 2) and count == max(counts.values())]


def _describe(layout: str | None) -> str:
    return layout or "the default layout"


def _is_interpolated(labels: NDArray[np.integer]) -> bool:
    """Whether the borders between classes pass through the numbers in between, as after a smooth resize."""
    in_between = steps = 0
    for lines in (labels, labels.T):
        signs = np.sign(np.diff(lines.astype(np.int16), axis=0))
        # Class 1 is the skin, of which a parser may leave a thin rim between background and hair.
        in_between += int(np.count_nonzero((signs[1:] * signs[:-1] > 0) & (lines[1:-1] > 1)))
        steps += int(np.count_nonzero(signs))
    return in_between > _MAX_IN_BETWEEN * steps


def _coordinates(region: Region) -> NDArray[np.intp]:
    return np.column_stack(np.divmod(np.flatnonzero(region), region.shape[1]))


def _shared_border(one: Region, other: Region) -> int:
    """The length of the two regions' common border."""
    return sum(
        int(np.count_nonzero(a[1:] & b[:-1]) + np.count_nonzero(a[:, 1:] & b[:, :-1]))
        for a, b in ((one, other), (other, one))
    )


def _share_on_edge(region: Region) -> float:
    """The share of the region that lies on the picture's edge."""
    return float(1 - np.count_nonzero(region[1:-1, 1:-1]) / np.count_nonzero(region))
