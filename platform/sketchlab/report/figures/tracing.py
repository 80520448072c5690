"""Follows an output pixel back through PANet's three perceiving layers, to the 9 x 9 x 9 places that it reads.

Points are (row, column), with pixel centres at whole numbers. Only the centres of the fixed convolutions between
those layers are followed, since their spread is the same for every pixel.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor

from sketchlab.data.canvas import Fit, Proportions, window
from sketchlab.images import Pixels, Size
from sketchlab.inference.predictor import Predictor
from sketchnets.layers import DeformableConv
from sketchnets.ops.deformable import TAPS, sample, tap_positions

SCALES = (4, 2, 1)  # canvas pixels to one of each perceiving layer's, in the order in which they run


@dataclass(frozen=True)
class Placement:
    """Where a photo lies on the network's canvas."""

    corner: Tensor
    stretch: Tensor

    @staticmethod
    def of(original: Size, canvas: Size, fit: Fit, proportions: Proportions | None = None) -> "Placement":
        sides = window(original, canvas, fit, proportions)
        corner, inner = [side.start for side in sides], [side.stop - side.start for side in sides]
        return Placement(torch.tensor(corner), torch.tensor(inner) / torch.tensor(original))

    def to_canvas(self, points: Tensor) -> Tensor:
        return _rescaled(points, self.stretch) + self.corner

    def to_photo(self, points: Tensor) -> Tensor:
        return _rescaled(points - self.corner, 1 / self.stretch)


def learned_offsets(predictor: Predictor, image: Pixels) -> list[Tensor]:
    """(1, 18, H, W) for each deformable layer of the last stage, in the order in which they run."""
    offsets: list[Tensor] = []

    def keep(layer: DeformableConv, inputs: tuple[Tensor, ...]) -> None:
        offsets.append(layer.offsets(inputs[0]).float().cpu())

    with ExitStack() as hooks:
        for layer in predictor.generator[-1].modules():
            if isinstance(layer, DeformableConv):
                hooks.enter_context(layer.register_forward_pre_hook(keep))
        predictor.draw(image)
    return offsets


def no_offsets(like: Sequence[Tensor]) -> list[Tensor]:
    """A plain convolution is a deformable one whose taps stay where they are."""
    return [torch.zeros_like(offsets) for offsets in like]


def trace(offsets: Sequence[Tensor], pixel: Tensor) -> Tensor:
    """The (N, 2) points on the canvas behind one of its pixels: 729, less those that read only a layer's padding."""
    points = pixel.view(1, 2).float()
    for layer, scale in zip(reversed(offsets), reversed(SCALES), strict=True):
        # A 4x4 transposed convolution of stride 2 and padding 1 doubles a map about its outer edge, as a resize does.
        points = _rescaled(_taps(layer, _rescaled(points, 1 / scale)), scale)
    return points


def _taps(offsets: Tensor, points: Tensor) -> Tensor:
    """A point between pixels is a blend of its neighbours, and so reads at the same blend of their taps."""
    size = torch.tensor(offsets.shape[2:])
    nearest = torch.minimum(points.clamp(min=0), size - 1)
    positions = tap_positions(offsets).flatten(3).permute(0, 3, 1, 2)
    taps = (sample(positions, nearest[None]).view(-1, TAPS, 2) + (points - nearest)[:, None]).flatten(0, 1)
    return taps[((taps > -1) & (taps < size)).all(1)]


def _rescaled(points: Tensor, factor: Tensor | float) -> Tensor:
    return (points + 0.5) * factor - 0.5
