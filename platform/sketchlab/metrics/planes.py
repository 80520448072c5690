"""The grey plane that Scoot and FSIM are defined on."""

from sketchlab.errors import UserError
from sketchlab.images import Pixels, grey, size_of

MIN_SIDE = 16


def require_min_side(image: Pixels, name: str = "An image") -> None:
    height, width = size_of(image)
    if min(height, width) < MIN_SIDE:
        raise UserError(
            f"{name} is {height}x{width}, but the metrics need at least {MIN_SIDE} pixels a side. Use larger images."
        )


def grey_plane(image: Pixels) -> Pixels:
    """Grey levels of shape (height, width)."""
    require_min_side(image)
    return grey(image)[..., 0]


def is_flat(plane: Pixels) -> bool:
    """Neither metric is defined on one grey level, and round-off would turn FSIM's 0/0 into a plausible number."""
    return bool(plane.min() == plane.max())
