"""Cuts a feature map into n x n regions, and pools or convolves all of them at once."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

POOLED_SIDE = 32


@dataclass(frozen=True)
class Axis:
    """One side of the map, cut into n spans. Each span has a slot for each of its pixels and one more at each end."""

    sources: Tensor  # (n, slots): the pixel in each slot, or the side's length for a slot that holds zero
    pooling: Tensor  # (n * 32, length): the averages that shrink, or stretch, each span to 32 values
    span: Tensor  # (length,): the span that each pixel belongs to
    place: Tensor  # (length,): and its place in that span


def cut_axis(length: int, n: int, rim: bool, device: torch.device) -> Axis:
    """With `rim`, spans are equal, may overhang the map, and include one pixel of each neighbour.

    Without it, their lengths may differ by one, and their end slots hold zero.
    """
    longest = math.ceil(length / n)
    overhang, cuts = (n * longest - length) // 2, torch.arange(n + 1)
    edges = cuts * longest - overhang if rim else cuts * length // n
    sources = torch.full((n, longest + 2), length)
    pooling = []
    for index in range(n):
        seen = torch.arange(int(edges[index]) - rim, int(edges[index + 1]) + rim)
        seen[(seen < 0) | (seen >= length)] = length
        sources[index, 1 - rim : 1 - rim + len(seen)] = seen
        picks = F.one_hot(seen, length + 1)[:, :length].double()
        pooling.append(
            F.adaptive_avg_pool1d(picks.T, POOLED_SIDE).T if len(seen) else picks.new_zeros(POOLED_SIDE, length)
        )
    pixels = torch.arange(length)
    span = torch.bucketize(pixels, edges, right=True) - 1
    return Axis(*(table.to(device) for table in (sources, torch.cat(pooling), span, pixels - edges[span])))


@dataclass(frozen=True)
class Grid:
    """The regions of one pyramid level. They are always ordered by row, then column, then image."""

    n: int
    rows: Axis
    columns: Axis

    def pool(self, x: Tensor) -> Tensor:
        """(B, C, H, W) -> (n * n * B, C * 32 * 32)"""
        pooled = self.rows.pooling.to(x.dtype) @ x @ self.columns.pooling.to(x.dtype).T
        regions = pooled.view(*x.shape[:2], self.n, POOLED_SIDE, self.n, POOLED_SIDE)
        return regions.permute(2, 4, 0, 1, 3, 5).reshape(self.n**2 * len(x), -1)

    def convolve(self, x: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
        """Applies each region's own 3x3 filters, which are a row of `weights`, as the groups of one convolution."""
        kernel, bias = weights.reshape(-1, x.shape[1], 3, 3), None if biases is None else biases.flatten()
        return self._join(F.conv2d(self._split(x), kernel, bias, groups=len(weights)), len(x))

    def _split(self, x: Tensor) -> Tensor:
        """(B, C, H, W) -> (1, n * n * B * C, h + 2, w + 2), ready for a 3x3 convolution without padding"""
        batch, channels, height, width = x.shape
        pixels = F.pad(x.permute(0, 2, 3, 1), (0, 0, 0, 1, 0, 1)).reshape(-1, channels)
        row = self.rows.sources.T[:, None, :, None, None]
        column = self.columns.sources.T[None, :, None, :, None]
        image = torch.arange(batch, device=x.device)
        regions = F.embedding((image * (height + 1) + row) * (width + 1) + column, pixels)  # (h + 2, w + 2, n, n, B, C)
        return regions.flatten(2).unsqueeze(0).permute(0, 3, 1, 2)

    def _join(self, regions: Tensor, batch: int) -> Tensor:
        """(1, n * n * B * C, h, w) -> (B, C, H, W)"""
        count = self.n**2 * batch
        pixels = regions.permute(0, 2, 3, 1).reshape(-1, regions.shape[1] // count)
        place = self.rows.place[:, None] * regions.shape[3] + self.columns.place
        region = self.rows.span[:, None] * self.n + self.columns.span
        image = torch.arange(batch, device=regions.device)[:, None, None]
        return F.embedding(place * count + region * batch + image, pixels).permute(0, 3, 1, 2)


@lru_cache(maxsize=64)
@torch.inference_mode(False)  # the tables are cached, and training cannot use inference tensors
def cut_into_regions(height: int, width: int, n: int, rim: bool, device: torch.device) -> Grid:
    return Grid(n, cut_axis(height, n, rim, device), cut_axis(width, n, rim, device))
