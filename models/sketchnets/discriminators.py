"""Patch discriminators, and the augmentation of their input: a drawing joined to what it was drawn from."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sketchnets.layers import LEAK, Norm, normed

Kind = Literal["patch70", "shallow"]

MIN_SIDE = 24  # on a smaller image, PatchGAN-70's output would be empty
AUGMENT_DRAWS = 6  # random numbers that `diff_augment` takes for each image
MAX_SHIFT, CUTOUT_SIDE = 1 / 8, 1 / 2  # as shares of the image's side


class PatchDiscriminator(nn.Module):
    """`patch70` is pix2pix's PatchGAN-70. `shallow` is the released CA-GAN's, with three layers instead of five."""

    def __init__(self, in_channels: int, width: int = 64, kind: Kind = "patch70") -> None:
        super().__init__()
        strides = (2, 2, 2, 1) if kind == "patch70" else (2, 1)
        norm: Norm = "instance" if kind == "patch70" else "affine"
        widths = [in_channels, *(width * 2**level for level in range(len(strides)))]
        hidden = [
            normed(
                nn.Conv2d(widths[level], widths[level + 1], 4, stride, padding=1),
                norm if level else "none",
                nn.LeakyReLU(LEAK, inplace=True),
            )
            for level, stride in enumerate(strides)
        ]
        self.layers = nn.Sequential(*hidden, nn.Conv2d(widths[-1], 1, 4, padding=1))

    def forward(self, x: Tensor) -> Tensor:  # (B, C, 256, 256) -> (B, 1, 30, 30) logits
        if min(x.shape[2:]) < MIN_SIDE:
            x = F.pad(x, (0, max(0, MIN_SIDE - x.shape[3]), 0, max(0, MIN_SIDE - x.shape[2])))
        logits: Tensor = self.layers(x)
        return logits


class StageDiscriminators(nn.ModuleList):
    """A discriminator for each stage of a stack."""

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return [discriminator(x).to(x.dtype) for discriminator, x in zip(self, inputs, strict=True)]


def diff_augment(condition: Tensor, drawing: Tensor, draws: Tensor) -> Tensor:
    """Differentiable augmentation (Zhao et al., 2020), so that a discriminator cannot memorise a small training set.

    Changes the drawing's brightness and contrast, joins it to its condition, and applies one shift and cutout to both.
    `draws` is (B, 6), uniform in [0, 1).
    """
    brightness, contrast, down, right, hole_row, hole_column = draws.T[:, :, None, None, None]
    mean = drawing.mean((1, 2, 3), keepdim=True)
    pair = torch.cat([condition, (drawing - mean) * (contrast + 0.5) + mean + brightness - 0.5], 1)
    height, width = pair.shape[2:]
    rows = torch.arange(height, device=pair.device)[:, None]
    columns = torch.arange(width, device=pair.device)
    source_rows = rows + ((2 * down - 1) * MAX_SHIFT * height).round().long()
    source_columns = columns + ((2 * right - 1) * MAX_SHIFT * width).round().long()
    shifted = pair.gather(2, (source_rows % height).expand_as(pair)).gather(3, (source_columns % width).expand_as(pair))
    inside = (source_rows >= 0) & (source_rows < height) & (source_columns >= 0) & (source_columns < width)
    hole = ((rows / height - hole_row).abs() < CUTOUT_SIDE / 2) & (
        (columns / width - hole_column).abs() < CUTOUT_SIDE / 2
    )
    return torch.where(inside & ~hole, shifted, 0)
