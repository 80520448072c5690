from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options of `sketchlab figure`."""

    data: str | Path | None = None
    rows: Sequence[str] = ()
    faces: Sequence[str] = ()
    count: int = 4
    validation: bool = False
    photos: str | Path | None = None
    masks: str | Path | None = None
    mask_layout: str | None = None
    pixels: Sequence[tuple[int, int]] = ()  # row, column
    smooth: int | None = None
    device: str | None = None
