"""Tune and ablate face photo-sketch GANs on a Ray cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sketchlab.api import draw as draw
    from sketchlab.api import load as load
    from sketchlab.api import run as run
    from sketchlab.api import train as train


def __getattr__(name: str) -> Any:
    # On first use, so that `sketchlab --help` does not wait for torch.
    if name in ("draw", "load", "run", "train"):
        return getattr(import_module("sketchlab.api"), name)
    raise AttributeError(f"module 'sketchlab' has no attribute {name!r}")
