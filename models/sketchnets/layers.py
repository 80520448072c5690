"""Small parts that the generators and discriminators share."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sketchnets.ops.deformable import TAPS, deformable_conv
from sketchnets.ops.layers import InstanceNorm

Norm = Literal["instance", "affine", "none"]

LEAK = 0.2  # the negative slope of every leaky ReLU


class DeformableConv(nn.Conv2d):
    """A 3x3 convolution whose nine taps are moved, at each pixel, by offsets computed from the input.

    Dai et al., 2017, and equation 1 of the PANet paper.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.offsets = conv3(in_channels, 2 * TAPS)

    def forward(self, x: Tensor) -> Tensor:
        return deformable_conv(x, self.offsets(x), self.weight, self.bias)


class Blur(nn.Module):
    """A 3x3 binomial filter. It removes any pattern that repeats every 2 pixels, such as a checkerboard artefact."""

    kernel: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor([1, 2, 1]) / 4
        self.register_buffer("kernel", torch.outer(taps, taps).repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernel, padding=1, groups=len(self.kernel))


def norm_layer(norm: Norm, channels: int) -> nn.Module:
    return nn.Identity() if norm == "none" else InstanceNorm(channels, affine=norm == "affine")


def normed(convolution: nn.Conv2d | nn.ConvTranspose2d, norm: Norm, *after: nn.Module) -> nn.Sequential:
    """A convolution, its norm, and whatever follows."""
    if norm != "none" and convolution.bias is not None:
        # The norm removes this bias, so its gradient is rounding noise, which Adam would turn into full steps.
        convolution.bias.requires_grad_(False)
    return nn.Sequential(convolution, norm_layer(norm, convolution.out_channels), *after)


def conv3(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, padding=1)


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeats the last row and column until both sides are divisible by `multiple`."""
    height, width = (math.ceil(side / multiple) * multiple for side in x.shape[2:])
    if (height, width) == x.shape[2:]:
        return x
    return F.pad(x, (0, width - x.shape[3], 0, height - x.shape[2]), mode="replicate")


def crop_like(x: Tensor, image: Tensor) -> Tensor:
    return x[:, :, : image.shape[2], : image.shape[3]]
