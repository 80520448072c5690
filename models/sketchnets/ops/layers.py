"""Faster replacements for torch's own layers. They keep channels-last memory, and have the same parameters."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

MATMUL_MAX_PIXELS, MATMUL_MIN_WEIGHTS = 64, 2**16  # a convolution within these limits runs as a matrix product
RECOMPUTE_MIN_VALUES = 2**22


class InstanceNorm(nn.Module):
    """Instance norm that works in channels-last memory. `nn.InstanceNorm2d` would copy its input and its output.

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
    """On a CPU, one 64-bit random number decides four values. torch draws one for each value, on a single thread."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = x.new_empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view_as(x.movedim(1, -1)).movedim(-1, 1)  # channels-last
        return x * (draws >= int(self.p * 2**16) - 2**15).to(x.dtype).div_(1 - self.p)


class GroupedLinear(nn.Conv1d):
    """A fully connected layer split into groups: a grouped 1x1 convolution, computed as a batched matrix product."""

    def __init__(self, in_features: int, out_features: int, max_groups: int) -> None:
        super().__init__(in_features, out_features, 1, groups=math.gcd(max_groups, in_features, out_features))

    def forward(self, x: Tensor) -> Tensor:  # (N, in) -> (N, out)
        assert self.bias is not None
        inputs = x.view(len(x), self.groups, -1).transpose(0, 1)
        weights = self.weight.view(self.groups, self.out_channels // self.groups, -1).transpose(1, 2)
        return torch.baddbmm(self.bias.view(self.groups, 1, -1), inputs, weights).transpose(0, 1).flatten(1)


# A U-Net's innermost layers hold most of its weights and almost no pixels. torch's CPU kernels spend their time
# reordering those weights. A matrix product reads them once, in their channels-last order.


class DownConv(nn.Conv2d):
    """The papers' 4x4 strided convolution, which halves each side."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        if not _is_innermost(self, x, 4 * MATMUL_MAX_PIXELS):
            return super().forward(x)
        windows = F.pad(x, (1, 1, 1, 1)).unfold(2, 4, 2).unfold(3, 4, 2)  # (B, in, H/2, W/2, 4, 4)
        rows = windows.permute(0, 2, 3, 4, 5, 1).flatten(3)  # (B, H/2, W/2, 16 * in)
        return _add_bias(_matmul(rows, _weight_matrix(self).T).permute(0, 3, 1, 2), self.bias)


class UpConv(nn.ConvTranspose2d):
    """The papers' 4x4 transposed convolution, which doubles each side."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, stride=2, padding=1)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _is_innermost(self, x, MATMUL_MAX_PIXELS):
            return super().forward(x, output_size)
        batch, _, height, width = x.shape
        patches = _matmul(x.flatten(2).mT, _weight_matrix(self))  # (B, pixels, 16 * out)
        patches = patches.view(batch, -1, 16, self.out_channels).permute(0, 3, 2, 1).flatten(1, 2)
        return _add_bias(F.fold(patches, (2 * height, 2 * width), 4, stride=2, padding=1), self.bias)


def _is_innermost(layer: DownConv | UpConv, x: Tensor, max_pixels: int) -> bool:
    return x.is_cpu and x[:, 0].numel() <= max_pixels and layer.weight.numel() >= MATMUL_MIN_WEIGHTS


def _weight_matrix(layer: DownConv | UpConv) -> Tensor:
    return layer.weight.permute(0, 2, 3, 1).flatten(1)


def _matmul(rows: Tensor, matrix: Tensor) -> Tensor:
    copied = matrix.numel() * torch.is_autocast_enabled("cpu")  # autocast would keep a bfloat16 copy
    return checkpoint_if_large(torch.matmul, rows, matrix, saved_values=copied)


def _add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    x = x if bias is None else x + bias.to(x.dtype).view(-1, 1, 1)
    return x.contiguous(memory_format=torch.channels_last)


def checkpoint_if_large(function: Callable[..., Tensor], *inputs: Tensor, saved_values: int) -> Tensor:
    """On a CPU, a function that would save many values for the backward pass computes them again there instead.

    For a full-size PANet this costs a tenth of the speed, and saves 400 MB.
    """
    if inputs[0].is_cpu and saved_values >= RECOMPUTE_MIN_VALUES and torch.is_grad_enabled():
        result: Tensor = checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)
        return result
    return function(*inputs)
