"""Deformable convolution as one bilinear gather and one matrix product."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from sketchnets.ops.layers import checkpoint_if_large

TAPS = 9
MAX_BAND_VALUES = 10_000_000


def deformable_conv(x: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Equals torchvision's `deform_conv2d` with a 3x3 kernel and padding 1."""
    kernel = weight.permute(0, 2, 3, 1).reshape(len(weight), -1, 1, 1)

    def convolve(positions: Tensor) -> Tensor:
        return F.conv2d(sample(x, positions).view(*positions.shape[:3], -1).permute(0, 3, 1, 2), kernel, bias)

    # The samples are nine times as large as the input, so a CPU processes a large map in bands of rows.
    samples = TAPS * x.numel()
    bands = tap_positions(offsets).chunk(math.ceil(samples / MAX_BAND_VALUES) if x.is_cpu else 1, 1)
    parts = [checkpoint_if_large(convolve, band, saved_values=samples) for band in bands]
    return torch.cat(parts, 2) if len(parts) > 1 else parts[0]


def tap_positions(offsets: Tensor) -> Tensor:
    """Where each tap of each pixel reads: (B, 18, H, W) offsets become (B, H, W, 9, 2) rows and columns."""
    batch, _, height, width = offsets.shape
    # Never half precision: bfloat16 cannot tell row 200 from row 200.4.
    dtype = torch.promote_types(offsets.dtype, torch.float32)
    rows, columns, steps = (torch.arange(n, dtype=dtype, device=offsets.device) for n in (height, width, 3))
    pixels = torch.cartesian_prod(rows, columns).view(height, width, 1, 2)
    taps = torch.cartesian_prod(steps - 1, steps - 1)
    return pixels + taps + offsets.permute(0, 2, 3, 1).reshape(batch, height, width, TAPS, 2)


def sample(x: Tensor, positions: Tensor) -> Tensor:
    """Reads (B, C, H, W) bilinearly at (B, ..., 2) positions, as zero outside the image. Gives a row per position."""
    batch, channels, height, width = x.shape
    # The image gets a border of zeros, and positions outside the image are clamped to that border.
    table = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 2, 1, 2)).to(positions.dtype)
    stride = width + 3
    row = positions[..., 0].reshape(batch, -1).clamp(-1, height)
    column = positions[..., 1].reshape(batch, -1).clamp(-1, width)
    # A diverged run has NaN positions. They must reach the loss as NaN, and never index outside the table.
    top, left = row.detach().nan_to_num().floor(), column.detach().nan_to_num().floor()
    down, right = row - top, column - left

    first_rows = torch.arange(batch, dtype=torch.int32, device=x.device).unsqueeze(1) * (height + 3)
    corner = (first_rows + top.int() + 1) * stride + left.int() + 1
    corners = torch.stack([corner, corner + 1, corner + stride, corner + stride + 1], -1)
    weights = torch.stack([(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right], -1)
    return F.embedding_bag(
        corners.view(-1, 4), table.reshape(-1, channels), mode="sum", per_sample_weights=weights.view(-1, 4)
    )
