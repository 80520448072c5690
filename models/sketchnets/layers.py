"""Small parts that the generators and discriminators share."""

import math
from collections.abc import Callable
from typing import Literal, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sketchnets.seeding import stream_seed

Norm = Literal["instance", "affine", "none"]
Convolution = TypeVar("Convolution", bound=nn.Conv2d | nn.ConvTranspose2d)

LEAK = 0.2
INITIAL_SPREAD = 0.02
FEW_PIXELS, MANY_WEIGHTS = 64, 2**16
MANY_VALUES = 2**22


class InstanceNorm(nn.Module):
    """Instance norm that keeps channels-last memory, which `nn.InstanceNorm2d` copies out of and back.

    With `affine` it is the released CA-GAN's batch norm, which only ever sees a batch of one.
    """

    def __init__(self, channels: int, affine: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels)) if affine else None
        self.bias = nn.Parameter(torch.zeros(channels)) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return torch.cat([self.forward(image) for image in x.split(1)])
        return F.batch_norm(x, None, None, self.weight, self.bias, training=True)


class Dropout(nn.Dropout):
    """On a CPU, each 64 random bits decide four values. torch's own spends a draw on each, on one thread."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = x.new_empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view_as(x.movedim(1, -1)).movedim(-1, 1)  # channels-last
        return x * (draws >= int(self.p * 2**16) - 2**15).to(x.dtype).div_(1 - self.p)


class Blur(nn.Module):
    """A 3x3 binomial filter. It removes any pattern that repeats every 2 pixels, as a transposed convolution's does."""

    kernel: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor([1, 2, 1]) / 4
        self.register_buffer("kernel", torch.outer(taps, taps).repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernel, padding=1, groups=len(self.kernel))


def norm_layer(norm: Norm, channels: int) -> nn.Module:
    return nn.Identity() if norm == "none" else InstanceNorm(channels, affine=norm == "affine")


def normed(convolution: Convolution, norm: Norm, *after: nn.Module) -> nn.Sequential:
    """A convolution, its norm, and whatever follows."""
    if norm != "none" and convolution.bias is not None:
        # The norm removes this bias, so its gradient is rounding noise, which Adam would turn into full steps.
        convolution.bias.requires_grad_(False)
    return nn.Sequential(convolution, norm_layer(norm, convolution.out_channels), *after)


def forgetfully(function: Callable[..., Tensor], x: Tensor, *more: Tensor | None, keeps: int) -> Tensor:
    """On a CPU, a function that keeps many values for the backward pass makes them again there instead."""
    if x.is_cpu and keeps >= MANY_VALUES and torch.is_grad_enabled():
        result: Tensor = checkpoint(function, x, *more, use_reentrant=False, preserve_rng_state=False)
        return result
    return function(x, *more)


def conv3(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, padding=1)


# A U-Net's innermost layers hold most of its weights and almost no pixels. torch's CPU kernels spend their time
# reordering those weights; in one matrix product they are read once, as they lie in channels-last memory.


class Halving(nn.Conv2d):
    """The papers' strided convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        if not _is_innermost(self, x, 4 * FEW_PIXELS):
            return super().forward(x)
        windows = F.pad(x, (1, 1, 1, 1)).unfold(2, 4, 2).unfold(3, 4, 2)  # (B, in, H/2, W/2, 4, 4)
        rows = windows.permute(0, 2, 3, 4, 5, 1).flatten(3)  # (B, H/2, W/2, 16 * in)
        return _biased(_product(rows, _matrix(self).T).permute(0, 3, 1, 2), self.bias)


class Doubling(nn.ConvTranspose2d):
    """The papers' transposed convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, stride=2, padding=1)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _is_innermost(self, x, FEW_PIXELS):
            return super().forward(x, output_size)
        batch, _, height, width = x.shape
        stamps = _product(x.flatten(2).mT, _matrix(self))  # (B, pixels, 16 * out)
        stamps = stamps.view(batch, -1, 16, self.out_channels).permute(0, 3, 2, 1).flatten(1, 2)
        return _biased(F.fold(stamps, (2 * height, 2 * width), 4, stride=2, padding=1), self.bias)


def _is_innermost(layer: Halving | Doubling, x: Tensor, most_pixels: int) -> bool:
    return x.is_cpu and x[:, 0].numel() <= most_pixels and layer.weight.numel() >= MANY_WEIGHTS


def _matrix(layer: Halving | Doubling) -> Tensor:
    return layer.weight.permute(0, 2, 3, 1).flatten(1)


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    copied = matrix.numel() * torch.is_autocast_enabled("cpu")  # to bfloat16
    return forgetfully(torch.matmul, rows, matrix, keeps=copied)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    x = x if bias is None else x + bias.to(x.dtype).view(-1, 1, 1)
    return x.contiguous(memory_format=torch.channels_last)


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeats the last row and column until the multiple divides both sides."""
    height, width = (math.ceil(side / multiple) * multiple for side in x.shape[2:])
    if (height, width) == x.shape[2:]:
        return x
    return F.pad(x, (0, width - x.shape[3], 0, height - x.shape[2]), mode="replicate")


def crop_like(x: Tensor, image: Tensor) -> Tensor:
    return x[:, :, : image.shape[2], : image.shape[3]]


def initialise(network: nn.Module, seed: int) -> None:
    """Draws weights from N(0, 0.02) and zeroes biases, as both papers do. Each layer has its own random stream."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            stream = torch.Generator().manual_seed(stream_seed(seed, name))
            nn.init.normal_(layer.weight, std=INITIAL_SPREAD, generator=stream)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
