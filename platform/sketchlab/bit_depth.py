"""Brings levels of more than 8 bits down to 8. A file's type does not say what white is: 16 bits often hold 12."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchlab.errors import UserError

WHITES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16, 31, 32)))
OVERSHOOT = 0.25  # of the range: resampling and sharpening take floats a little beyond it
DIMMEST = {1: 0, 255: 32}  # the least peak that speaks for these whites; for the others, half the white

_WAY_OUT = "Save it with 8 bits a channel, or with 16 where white is 65535."


def eight_bits(levels: NDArray[Any], span: tuple[int, int]) -> NDArray[np.uint8]:
    """`span` holds the levels of black and of white."""
    black, white = span
    rounded: NDArray[np.floating] = np.rint((levels - black) * (255 / (white - black)))
    return rounded.clip(0, 255).astype(np.uint8)


def find_span(levels: NDArray[Any], path: Path) -> tuple[int, int]:
    """The levels of black and of white: the narrowest usual range that holds the picture, if the picture fills it."""
    if not np.isfinite(levels).all():
        raise UserError(f"{path} holds NaN or infinite values, which are no grey. Fill them in. {_WAY_OUT}")
    low, high, is_float = float(levels.min()), float(levels.max()), levels.dtype.kind == "f"
    slack = OVERSHOOT if is_float else 0
    if is_float and -1 - slack <= low <= -0.5 and high <= 1 + slack:  # as a generator gives them
        return -1, 1
    if not is_float and low >= 0 and high <= 65535 and not (levels % 257).any():  # 8 bits made 16, however dark
        return 0, 65535
    white = next((white for white in WHITES if high <= white * (1 + slack)), None)
    if white and low >= -slack * white and (white == 65535 or high >= DIMMEST.get(white, white / 2)):
        return 0, white
    raise UserError(
        f"{path} holds values from {low:g} to {high:g}, which do not show what black and white are. {_WAY_OUT}"
    )
