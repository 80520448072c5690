"""Decodes the pairs' files, and checks that they show a photo and its sketch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from sketchlab.data.mask_files import layout_problems, read_masks
from sketchlab.data.pairing import Pair, Split
from sketchlab.data.readers.pix2pix import ORDER_FILE, halves, order_is_stated
from sketchlab.errors import UserError, some
from sketchlab.images import MIN_COLOUR, Pixels, colourfulness, grey, read_picture, rgb, size_of, size_text, thumbnail
from sketchlab.progress import tracked

Paper = Literal["light", "dark"]

BLANK_LEVELS = 2  # a scanner's noise or a speck changes a thumbnail by at most this many grey levels
PAPER_TONE = 0.7
MIN_GREY_PAIRS = 5  # without colour, it takes this many pairs to tell that photos and sketches are swapped

_SAMPLED_SIDE = 32
_DRAWN: dict[Paper, str] = {"light": "dark on light", "dark": "light on dark"}


@dataclass(frozen=True)
class Sample:
    name: str
    split: Split
    photo: Pixels  # (H, W, 3)
    sketch: Pixels  # (H, W, 1)
    masks: Pixels | None  # (H, W, 8)
    set: str = ""


@dataclass(frozen=True, slots=True)
class ImageStats:
    paper: Paper | None  # None unless the picture is clearly light or dark, both as a whole and in its middle
    middle_tone: float  # the median of its middle, from 0 for the picture's darkest level to 1 for its lightest
    colour: float


@dataclass(frozen=True, slots=True)
class PairStats:
    pair: Pair
    photo: ImageStats
    sketch: ImageStats
    are_same: bool


def decoded(pairs: Sequence[Pair], mask_layout: str | None, problems: list[str]) -> Iterator[tuple[Pair, Sample]]:
    """Yields the pairs that can be decoded. Adds to `problems` why others cannot, and finally any mix-ups."""
    unreadable_masks = layout_problems((pair.mask for pair in pairs), mask_layout)
    problems += unreadable_masks
    seen = []
    for pair in tracked(pairs, "Decoding", len(pairs)):
        try:
            sample, stats = _decode(replace(pair, mask=None) if unreadable_masks else pair, mask_layout)
        except UserError as error:
            problems.append(str(error))
        else:
            seen.append(stats)
            yield pair, sample
    problems.extend(_mixups(seen))


def _decode(pair: Pair, mask_layout: str | None) -> tuple[Sample, PairStats]:
    if pair.photo_side:
        left, right = halves(read_picture(pair.photo), pair.photo)
        photo, sketch = (left, right) if pair.photo_side == "left" else (right, left)
    else:
        photo, sketch = read_picture(pair.photo), read_picture(pair.sketch)
    _check_size(pair.sketch, sketch, pair.photo, photo)
    small_photo, small_sketch = thumbnail(photo), thumbnail(sketch)
    for role, path, small in (("photo", pair.photo, small_photo), ("sketch", pair.sketch, small_sketch)):
        if np.ptp(small) <= BLANK_LEVELS:
            raise UserError(
                f"The {role} in {path} is blank. Replace it or remove its pair, since a blank picture has no score."
            )
    masks = None
    if pair.mask:
        masks = read_masks(pair.mask, mask_layout)
        _check_size(pair.mask, masks, pair.photo, photo)
    are_same = bool(np.abs(small_photo.astype(np.int16) - small_sketch).max() <= BLANK_LEVELS)
    sample = Sample(pair.name, pair.split, rgb(photo), grey(sketch), masks, pair.set)
    return sample, PairStats(pair, _stats_of(photo), _stats_of(sketch), are_same)


def _check_size(path: Path, pixels: Pixels, photo_path: Path, photo: Pixels) -> None:
    if size_of(pixels) != size_of(photo):
        raise UserError(
            f"{path} is {size_text(pixels)}, but its photo {photo_path} is {size_text(photo)} "
            "(height x width). They must align pixel for pixel: crop both alike, or remove the pair."
        )


def _stats_of(pixels: Pixels) -> ImageStats:
    # Single pixels are sampled, because averaging would mix the lines into the paper.
    rows, columns = ((np.arange(_SAMPLED_SIDE) * 2 + 1) * side // (2 * _SAMPLED_SIDE) for side in pixels.shape[:2])
    sampled = pixels[np.ix_(rows, columns)]
    levels = sampled @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32)
    inner = slice(_SAMPLED_SIDE // 4, -_SAMPLED_SIDE // 4)
    whole, middle = np.sort(levels, None), np.sort(levels[inner, inner], None)
    darkest, lightest = whole[len(whole) // 100], whole[-len(whole) // 100]
    if darkest == lightest:  # very few lines
        darkest, lightest = 0, 255
    tone, middle_tone = (float((part[len(part) // 2] - darkest) / (lightest - darkest)) for part in (whole, middle))
    is_light, is_dark = min(tone, middle_tone) >= PAPER_TONE, max(tone, middle_tone) <= 1 - PAPER_TONE
    return ImageStats("light" if is_light else "dark" if is_dark else None, middle_tone, colourfulness(sampled))


def _mixups(seen: Sequence[PairStats]) -> Iterator[str]:
    """Finds sketches that are the photos again, swapped with the photos, or inverted."""
    sets, splits = defaultdict(list), defaultdict(list)
    for each in seen:
        sets[each.pair.set].append(each)
        splits[each.pair.set, each.pair.split].append(each)
    misplaced = set()
    for (name, split), members in splits.items():
        described = f"the {len(members)} {split} pairs{f' of {name}' if name else ''}"
        if problem := _repeated(members, described) or _swapped(members, described):
            misplaced.add(name)
            yield problem
    pooled = _usual_paper([each for each in seen if each.pair.split == "train"])
    for name, members in sets.items():
        # Sets may differ in style. A set without training pairs must agree with the training pairs of the others.
        usual = _usual_paper(splits[name, "train"]) if (name, "train") in splits else pooled
        if usual and name not in misplaced and (problem := _inverted(members, usual)):
            yield problem


def _are_many(odd: Sequence[Pair], members: Sequence[PairStats]) -> bool:
    return len(odd) > min(len(members) / 2, max(1, len(members) / 4))  # one pair may look odd by chance


def _repeated(members: Sequence[PairStats], described: str) -> str | None:
    same = [each.pair for each in members if each.are_same]
    if not _are_many(same, members):
        return None
    return (
        f"In {len(same)} of {described}, the sketch is the photo again, as {same[0].sketch} is. "
        "Put the drawings in their place."
    )


def _swapped(members: Sequence[PairStats], described: str) -> str | None:
    trust_grey = len(members) >= MIN_GREY_PAIRS
    swapped = [each.pair for each in members if _look_swapped(each.photo, each.sketch, trust_grey)]
    right = [each.pair for each in members if _look_swapped(each.sketch, each.photo, trust_grey)]
    # A minority counts only beside pairs that are clearly the other way round. Otherwise it is an unusual style.
    is_mixed = _are_many(swapped, members) and _are_many(right, members)
    if not (is_mixed or len(swapped) > len(members) / 2) or order_is_stated(swapped[0]):
        return None
    return (
        f"Photos and sketches look swapped in {len(swapped)} of {described}: the photo {swapped[0].photo} "
        "looks like a drawing, and its sketch does not. Swap them (data.direction=sketch-to-photo trains the other "
        f"way), or, if they are right, write `photo sketch` in a file {ORDER_FILE} in or above the folder of photos."
    )


def _look_swapped(photo: ImageStats, sketch: ImageStats, trust_grey: bool) -> bool:
    # The middle of a drawing is mostly paper, and that of a photo is skin.
    more_paper = abs(photo.middle_tone - 0.5) - abs(sketch.middle_tone - 0.5)
    if photo.colour >= MIN_COLOUR:
        return False
    if sketch.colour >= MIN_COLOUR:
        return more_paper > 0
    return trust_grey and more_paper > 0.05 and photo.paper == "light" and sketch.paper != "dark"


def _usual_paper(members: Sequence[PairStats]) -> Paper | None:
    """The paper that most sketches are on, or None for a style that shows no paper."""
    papers = Counter(paper for each in members if (paper := each.sketch.paper))
    return papers.most_common(1)[0][0] if papers.total() > len(members) / 2 else None


def _inverted(members: Sequence[PairStats], usual: Paper) -> str | None:
    odd = [(each.pair, paper) for each in members if (paper := each.sketch.paper) and paper != usual]
    if not odd:
        return None
    splits = " and ".join(dict.fromkeys(pair.split for pair, _ in odd))
    return (
        f"Most training sketches are {_DRAWN[usual]}, but at least {len(odd)} of the {splits} sketches are inverted, "
        f"{_DRAWN[odd[0][1]]}: {some([pair.sketch for pair, _ in odd], 3)}. Invert one kind, so that all agree."
    )
