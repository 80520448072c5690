"""Tells a face's components from a map whose classes are numbered otherwise.

Any part but the skin may be hidden or missed, and the face may lie at any angle.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Region = NDArray[np.bool_]

# Of the skin's area. The largest feature in CUHK's masks is a nose of 0.11.
LARGEST_FEATURE = 0.4


@dataclass(frozen=True)
class Anatomy:
    background: Region
    skin: Region
    brows: Region
    eyes: Region
    nose: Region
    lips: Region
    inner_mouth: Region
    hair: Region

    def features(self) -> dict[str, Region]:
        """Those that are shown, from the top of the face."""
        features = {
            "brows": self.brows,
            "eyes": self.eyes,
            "nose": self.nose,
            "lips": self.lips,
            "inner mouth": self.inner_mouth,
        }
        return {name: region for name, region in features.items() if region.any()}

    def fault(self) -> str | None:
        """What even a poor parser does not make of a face."""
        if not self.skin.any():
            return "it has no skin"
        if not (features := self.features()):
            return "it has no brows, eyes, nose or mouth"
        for name, region in features.items():
            if (share := np.count_nonzero(region) / np.count_nonzero(self.skin)) > LARGEST_FEATURE:
                return f"its {name} would be {share:.0%} of the size of its skin"
        return None

    def doubt(self) -> str | None:
        """What a wrong numbering usually gives, but a parser's slip or a second face may give too."""
        pixels = {name: _pixels(region) for name, region in self.features().items()}
        if mouth := [pixels.pop(name) for name in ("lips", "inner mouth") if name in pixels]:
            centre = np.median(mouth[0], axis=0)
            pixels["mouth"] = mouth[-1]
            distances = {name: np.median(np.linalg.norm(part - centre, axis=1)) for name, part in pixels.items()}
            for upper, lower in pairwise(distances):
                if distances[upper] < distances[lower]:
                    return f"its {upper} and {lower} would be in the wrong order"
        if self.inner_mouth.any() and _contact(self.inner_mouth, self.skin) > _contact(self.lips, self.skin):
            return "its inner mouth would not lie between its lips"
        return None

    def swap(self) -> str | None:
        """What shows that two of the large regions may have changed places. A tight crop may look so too."""
        features = np.logical_or.reduce(list(self.features().values()))
        if _contact(features, self.skin) < max(_contact(features, self.background), _contact(features, self.hair)):
            return "its features would not lie on its skin"
        for name, region in (("skin", self.skin), ("hair", self.hair)):
            if self.background.any() and region.any() and _on_frame(region) > _on_frame(self.background):
                return f"its {name} would lie around its background"
        return None


def _pixels(region: Region) -> NDArray[np.intp]:
    return np.column_stack(np.divmod(np.flatnonzero(region), region.shape[1]))


def _contact(one: Region, other: Region) -> int:
    """The length of their common border."""
    return sum(
        int(np.count_nonzero(a[1:] & b[:-1]) + np.count_nonzero(a[:, 1:] & b[:, :-1]))
        for a, b in ((one, other), (other, one))
    )


def _on_frame(region: Region) -> float:
    """The share of it that is on the picture's edge."""
    return float(1 - np.count_nonzero(region[1:-1, 1:-1]) / np.count_nonzero(region))
