"""Decodes a pair's files, and checks that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sketchlab.data.components import LAYOUTS, is_soft, read_masks
from sketchlab.data.listing import Pair, Split
from sketchlab.data.readers.pix2pix import halves
from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size, grey, read_picture, rgb, size_of


@dataclass(frozen=True)
class Sample:
    name: str
    split: Split
    photo: Pixels  # (H, W, 3)
    sketch: Pixels  # (H, W, 1)
    masks: Pixels | None  # (H, W, 8)
    set: str = ""


def decode(pair: Pair, mask_layout: str | None) -> Sample:
    if pair.photo_side:
        left, right = halves(read_picture(pair.photo), pair.photo)
        photo, sketch = (left, right) if pair.photo_side == "left" else (right, left)
    else:
        photo, sketch = read_picture(pair.photo), read_picture(pair.sketch)
    _check_size(pair.sketch, size_of(sketch), pair.photo, size_of(photo))
    masks = None
    if pair.mask:
        masks = read_masks(pair.mask, mask_layout)
        _check_size(pair.mask, size_of(masks), pair.photo, size_of(photo))
    return Sample(pair.name, pair.split, rgb(photo), grey(sketch), masks, pair.set)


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
