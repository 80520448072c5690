"""Decodes the pairs' files, and checks that they belong together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sketchlab.data.appearance import BLANK_LEVELS, is_blank, look_of, thumbnail
from sketchlab.data.components import LAYOUTS, is_soft, read_masks
from sketchlab.data.listing import Pair, Split
from sketchlab.data.mixups import Looks, mixups
from sketchlab.data.readers.pix2pix import halves
from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size, grey, read_picture, rgb, size_of
from sketchlab.progress import tracked


@dataclass(frozen=True)
class Sample:
    name: str
    split: Split
    photo: Pixels  # (H, W, 3)
    sketch: Pixels  # (H, W, 1)
    masks: Pixels | None  # (H, W, 8)
    set: str = ""


def decoded(pairs: Sequence[Pair], mask_layout: str | None, problems: list[str]) -> Iterator[tuple[Pair, Sample]]:
    """The pairs that can be decoded. By the end, `problems` has the others' too, and those of the whole."""
    unreadable_masks = layout_problems(pairs, mask_layout)
    problems += unreadable_masks
    seen = []
    for pair in tracked(pairs, "Decoding", len(pairs)):
        try:
            sample, looks = _decode(replace(pair, mask=None) if unreadable_masks else pair, mask_layout)
        except UserError as error:
            problems.append(str(error))
        else:
            seen.append((pair, looks))
            yield pair, sample
    problems.extend(mixups(seen))


def _decode(pair: Pair, mask_layout: str | None) -> tuple[Sample, Looks]:
    if pair.photo_side:
        left, right = halves(read_picture(pair.photo), pair.photo)
        photo, sketch = (left, right) if pair.photo_side == "left" else (right, left)
    else:
        photo, sketch = read_picture(pair.photo), read_picture(pair.sketch)
    _check_size(pair.sketch, size_of(sketch), pair.photo, size_of(photo))
    small_photo, small_sketch = thumbnail(photo), thumbnail(sketch)
    for role, path, small in (("photo", pair.photo, small_photo), ("sketch", pair.sketch, small_sketch)):
        if is_blank(small):
            raise UserError(
                f"The {role} in {path} is blank. Replace it or remove its pair, since a blank picture has no score."
            )
    masks = None
    if pair.mask:
        masks = read_masks(pair.mask, mask_layout)
        _check_size(pair.mask, size_of(masks), pair.photo, size_of(photo))
    are_same = bool(np.abs(small_photo.astype(np.int16) - small_sketch).max() <= BLANK_LEVELS)
    sample = Sample(pair.name, pair.split, rgb(photo), grey(sketch), masks, pair.set)
    return sample, Looks(look_of(photo), look_of(sketch), are_same)


def layout_problems(pairs: Sequence[Pair], mask_layout: str | None) -> list[str]:
    """Says once, from the names, what decoding would say about every .mat file."""
    soft = [pair.mask for pair in pairs if pair.mask and is_soft(pair.mask)]
    if mask_layout is not None or not soft:
        return []
    return [
        f"{soft[0]} and masks like it do not say which class each channel is. Set data.mask_layout "
        f"(--mask-layout for `sketchlab data`) to the numbering of the parser that made them: {', '.join(LAYOUTS)}."
    ]


def _check_size(path: Path, size: Size, photo: Path, photo_size: Size) -> None:
    if size != photo_size:
        raise UserError(
            f"{path} is {size[0]}x{size[1]}, but its photo {photo} is {photo_size[0]}x{photo_size[1]} "
            "(height x width). They must align pixel for pixel: crop both alike, or remove the pair."
        )
