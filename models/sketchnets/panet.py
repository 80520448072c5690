"""PANet (Nie et al., "Unconstrained Face Sketch Synthesis via Perception-Adaptive Network and A New Benchmark")."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sketchnets.layers import LEAK, Blur, DeformableConv, Norm, conv3, crop_like, norm_layer, normed, pad_to_multiple
from sketchnets.ops.layers import Dropout, GroupedLinear, UpConv
from sketchnets.ops.regions import POOLED_SIDE, Grid, cut_into_regions

Pooled = Literal["summary", "features"]
Grouped = Literal["last", "all"]

FINEST_GRID = 16
GROUPS = 32  # of a grouped layer in CAPM's filter generator


class Encoder(nn.Module):
    """The Fully Convolutional Encoder (section 4.1): four pairs of convolutions, with a pool between pairs."""

    def __init__(self, in_channels: int, width: int, norm: Norm, leak: float) -> None:
        super().__init__()
        widths = [in_channels, *(width * factor for factor in (1, 1, 2, 2, 3, 3, 4, 4))]
        layers = [
            normed(
                conv3(widths[number - 1], widths[number]),
                "none" if number in (2, 8) else norm,
                nn.ReLU(inplace=True) if number == 8 else nn.LeakyReLU(leak, inplace=True),
            )
            for number in range(1, 9)
        ]
        self.stages = nn.ModuleList(nn.Sequential(*layers[first : first + 2]) for first in (0, 2, 4, 6))

    def forward(self, x: Tensor) -> list[Tensor]:  # at full, 1/2, 1/4 and 1/8 size
        maps: list[Tensor] = []
        for stage in self.stages:
            maps.append(stage(F.max_pool2d(maps[-1], 2) if maps else x))
        return maps


class Decoder(nn.Module):
    """The Face-Adaptive Perceiving Decoder (section 4.2): three times, upsample, join the skip and deform."""

    def __init__(self, width: int, deformable: bool, norm: Norm, dropout: float, blur: bool) -> None:
        super().__init__()

        def double(in_channels: int, out_channels: int, *after: nn.Module) -> nn.Module:
            smooth = Blur(out_channels) if blur else nn.Identity()
            return normed(UpConv(in_channels, out_channels), norm, smooth, *after)

        def perceive(channels: int) -> nn.Module:
            return normed((DeformableConv if deformable else conv3)(channels, channels), norm, nn.ReLU(inplace=True))

        self.upsample = nn.ModuleList(
            [
                double(4 * width, 3 * width),
                double(6 * width, 2 * width, Dropout(dropout)),
                double(4 * width, width, Dropout(dropout)),
            ]
        )
        narrow = normed(conv3(2 * width, width), norm, nn.ReLU(inplace=True))
        self.perceive = nn.ModuleList(
            [perceive(6 * width), perceive(4 * width), nn.Sequential(narrow, perceive(width))]
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        *skips, x = maps
        for upsample, perceive, skip in zip(self.upsample, self.perceive, reversed(skips), strict=True):
            x = perceive(torch.cat([skip, upsample(x)], 1).relu_())
        return x


class CAPM(nn.Module):
    """The Component-Adaptive Perceiving Module (section 4.3): each region is convolved with filters made from it.

    Each n in `regions` adds a branch that cuts the feature map into n x n regions. `PANet` explains the options.
    """

    def __init__(
        self,
        channels: int,
        regions: Sequence[int],
        *,
        pools: Pooled,
        rim: bool,
        shared: bool,
        grouped: Grouped,
        signed: bool,
        bias: bool,
    ) -> None:
        super().__init__()
        self.regions, self.rim, self.shared, self.biased = tuple(regions), rim, shared, bias
        self.branch_channels = max(1, channels // 2)
        self.summary: nn.Module = nn.Identity()
        if pools == "summary":
            self.summary = nn.Sequential(conv3(channels, channels), nn.LeakyReLU(LEAK), conv3(channels, 1), nn.Tanh())
        pooled = POOLED_SIDE**2 * (1 if pools == "summary" else channels)
        hidden_groups = GROUPS if grouped == "all" else 1

        def filter_generator() -> nn.Module:
            return nn.Sequential(
                GroupedLinear(pooled, 4 * channels, hidden_groups),
                nn.ReLU(),
                GroupedLinear(4 * channels, 8 * channels, hidden_groups),
                nn.ReLU(),
                GroupedLinear(8 * channels, self.branch_channels * (9 * channels + bias), GROUPS),
                nn.Identity() if signed else nn.ReLU(),
            )

        # Named by grid, so that a grid starts from the same weights in every pyramid that has it.
        self.generators = nn.ModuleDict({str(name): filter_generator() for name in (["all"] if shared else regions)})

    def forward(self, x: Tensor) -> list[Tensor]:  # (B, C, H, W) -> (B, C/2, H, W) for each grid
        grids = [cut_into_regions(x.shape[2], x.shape[3], n, self.rim, x.device) for n in self.regions]
        summary = self.summary(x)
        pooled = [grid.pool(summary) for grid in grids]  # (n * n * B, values) each
        if self.shared:
            filters = self.generators["all"](torch.cat(pooled)).split([len(regions) for regions in pooled])
        else:
            filters = [generate(regions) for generate, regions in zip(self.generators.values(), pooled, strict=True)]
        return [self.convolve(x, grid, generated) for grid, generated in zip(grids, filters, strict=True)]

    def convolve(self, x: Tensor, grid: Grid, filters: Tensor) -> Tensor:
        weights, biases = filters.tensor_split([self.branch_channels * x.shape[1] * 9], dim=1)
        return grid.convolve(x, weights, biases if self.biased else None)


class PANet(nn.Module):
    """The defaults are the authors' released network. With no regions it is FAPD; with a plain decoder too, FAPD-SC.

    Args:
        width: Channels of the first layer; all others follow from it.
        regions: CAPM's pyramid. Each n adds a branch that cuts the face into n x n regions.
        deformable: Whether the decoder's three perceiving layers are deformable or plain.
        norm: The norm in the encoder, decoder and head.
        leak: The slope below zero of the encoder's activations.
        dropout: The rate after the decoder's last two upsamplings.
        blur: Whether each upsampling is blurred, which prevents checkerboards. It is not in the paper.
        capm_pools: What filters are generated from: a learned one-channel `summary` of a region, or its `features`.
        capm_rim: Whether a region sees one pixel of its neighbours, or zeros.
        capm_shared: One filter generator for all grids, or one for each.
        capm_grouped: Which layers of the filter generator are grouped.
        capm_signed: Whether generated weights may be negative.
        capm_bias: Whether a bias is generated with each filter.
        capm_skip: Whether the head sees CAPM's input beside its branches.
        stand_in: Whether, with no regions, a convolution as wide as the 3, 4, 5 pyramid takes CAPM's place.
    """

    channels_last = True

    def __init__(
        self,
        in_channels: int = 3,
        out_channels: int = 1,
        *,
        width: int = 64,
        regions: tuple[int, ...] = (3, 4, 5),
        deformable: bool = True,
        norm: Norm = "instance",
        leak: float = LEAK,
        dropout: float = 0.5,
        blur: bool = False,
        capm_pools: Pooled = "summary",
        capm_rim: bool = True,
        capm_shared: bool = True,
        capm_grouped: Grouped = "last",
        capm_signed: bool = False,
        capm_bias: bool = True,
        capm_skip: bool = True,
        stand_in: bool = True,
    ) -> None:
        super().__init__()
        if len(set(regions)) < len(regions) or not all(1 <= n <= FINEST_GRID for n in regions):
            raise ValueError(
                f"regions is {list(regions)}; use different numbers from 1 to {FINEST_GRID}, as in [3, 4, 5]"
            )
        for name, value in (("leak", leak), ("dropout", dropout)):
            if not 0 <= value < 1:
                raise ValueError(f"{name} is {value}; use 0 or more, and less than 1")
        self.encoder = Encoder(in_channels, width, norm, leak)
        self.decoder = Decoder(width, deformable, norm, dropout, blur)
        self.capm_skip = capm_skip
        self.capm: CAPM | None = None
        self.merge: nn.Module = nn.Identity()
        channels = width
        if regions:
            self.capm = CAPM(
                width,
                regions,
                pools=capm_pools,
                rim=capm_rim,
                shared=capm_shared,
                grouped=capm_grouped,
                signed=capm_signed,
                bias=capm_bias,
            )
            channels = width * capm_skip + len(regions) * self.capm.branch_channels
            self.merge = nn.Sequential(norm_layer(norm, channels), nn.ReLU(inplace=True))
        elif stand_in:
            channels = width + 3 * (width // 2)
            self.merge = normed(conv3(width, channels), norm, nn.ReLU(inplace=True))
        self.head = nn.Conv2d(channels, out_channels, 1)

    def forward(self, image: Tensor) -> Tensor:  # (B, 3, H, W) in [-1, 1]
        features = self.decoder(self.encoder(pad_to_multiple(image, 8)))  # (B, 64, H, W)
        if self.capm is not None:
            branches = self.capm(features)  # (B, 32, H, W) for each grid
            features = torch.cat([features, *branches] if self.capm_skip else branches, 1)
        return crop_like(torch.tanh(self.head(self.merge(features))), image)  # (B, 1, H, W) in [-1, 1]
