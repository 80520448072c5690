"""Finds pairs that decode well, but whose sketches are inverted, swapped with the photos, or the photos again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sketchlab.data.appearance import Look, Paper
from sketchlab.data.listing import Pair
from sketchlab.data.readers.pix2pix import LEAST_COLOUR, ORDER_FILE, order_is_stated
from sketchlab.errors import some

FEWEST_GREY_PAIRS = 5  # without colour, one pair says little

_DRAWN: dict[Paper, str] = {"light": "dark on light", "dark": "light on dark"}


@dataclass(frozen=True, slots=True)
class Looks:
    photo: Look
    sketch: Look
    are_same: bool


Seen = Sequence[tuple[Pair, Looks]]


def mixups(seen: Seen) -> Iterator[str]:
    sets, splits = defaultdict(list), defaultdict(list)
    for pair, looks in seen:
        sets[pair.set].append((pair, looks))
        splits[pair.set, pair.split].append((pair, looks))
    misplaced = set()
    for (name, _), members in splits.items():
        if problem := _repeated(members) or _swapped(members):
            misplaced.add(name)
            yield problem
    pooled = _usual_paper([each for each in seen if each[0].split == "train"])
    for name, members in sets.items():
        # Sets may differ from each other, unless one is there only to test the others.
        usual = _usual_paper(splits[name, "train"]) if (name, "train") in splits else pooled
        if usual and name not in misplaced and (problem := _inverted(members, usual)):
            yield problem


def _repeated(members: Seen) -> str | None:
    same = [pair for pair, looks in members if looks.are_same]
    if len(same) <= len(members) / 2:
        return None
    return (
        f"In {len(same)} of {_described(members)}, the sketch is the photo again, as {same[0].sketch} is. "
        "Put the drawings in their place."
    )


def _swapped(members: Seen) -> str | None:
    swapped = [pair for pair, looks in members if _look_swapped(looks, len(members) >= FEWEST_GREY_PAIRS)]
    if len(swapped) <= len(members) / 2 or order_is_stated(swapped[0]):
        return None
    return (
        f"Photos and sketches look swapped in {len(swapped)} of {_described(members)}: the photo {swapped[0].photo} "
        "looks like a drawing, and its sketch does not. Swap them (data.direction=sketch-to-photo trains the other "
        f"way), or, if they are right, write `photo sketch` in a file {ORDER_FILE} in or above the folder of photos."
    )


def _look_swapped(looks: Looks, trust_grey: bool) -> bool:
    photo, sketch = looks.photo, looks.sketch
    # The middle of a drawing is mostly paper, and that of a photo is skin.
    more_paper = abs(photo.middle_tone - 0.5) - abs(sketch.middle_tone - 0.5)
    if photo.colour >= LEAST_COLOUR:
        return False
    if sketch.colour >= LEAST_COLOUR:
        return more_paper > 0
    return trust_grey and more_paper > 0.05 and photo.paper == "light" and sketch.paper != "dark"


def _usual_paper(members: Seen) -> Paper | None:
    """None for a style that shows no paper."""
    papers = Counter(paper for _, looks in members if (paper := looks.sketch.paper))
    return papers.most_common(1)[0][0] if papers.total() > len(members) / 2 else None


def _inverted(members: Seen, usual: Paper) -> str | None:
    odd = [(pair, paper) for pair, looks in members if (paper := looks.sketch.paper) and paper != usual]
    if not odd:
        return None
    splits = " and ".join(dict.fromkeys(pair.split for pair, _ in odd))
    return (
        f"Most training sketches are {_DRAWN[usual]}, but at least {len(odd)} of the {splits} sketches are inverted, "
        f"{_DRAWN[odd[0][1]]}: {some([pair.sketch for pair, _ in odd], 3)}. Invert one kind, so that all agree."
    )


def _described(members: Seen) -> str:
    pair = members[0][0]
    return f"the {len(members)} {pair.split} pairs{f' of {pair.set}' if pair.set else ''}"
