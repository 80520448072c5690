"""CA-GAN's generator (Yu et al., "Towards Realistic Face Photo-Sketch Synthesis via Composition-Aided GANs")."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sketchnets.layers import LEAK, Norm, crop_like, normed, pad_to_multiple
from sketchnets.ops.layers import DownConv, UpConv

Inputs = Literal["both", "image", "masks"]

COMPONENTS = 8
MAX_LEVELS = 8


class Encoder(nn.Module):
    def __init__(self, in_channels: int, widths: list[int], norm: Norm) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            normed(DownConv(before, after), norm if 0 < level < len(widths) - 1 else "none")
            for level, (before, after) in enumerate(zip([in_channels, *widths], widths, strict=False))
        )

    def forward(self, x: Tensor) -> list[Tensor]:  # at 1/2, 1/4, ... size
        maps: list[Tensor] = []
        for level in self.levels:
            maps.append(level(F.leaky_relu(maps[-1], LEAK) if maps else x))
        return maps


class CAGAN(nn.Module):
    """A U-Net with an appearance encoder for the image and a composition encoder for its masks.

    With the image alone it is pix2pix's generator, the papers' cGAN.

    Args:
        width: Channels of the first layer; all others follow from it.
        inputs: What the generator is given: the `image`, its component `masks`, or `both`.
        single_encoder: Whether image and masks pass through one encoder together.
        norm: The norm in encoders and decoder.
    """

    channels_last = True

    def __init__(
        self,
        in_channels: int = 3,
        out_channels: int = 1,
        size: tuple[int, int] = (256, 256),
        *,
        width: int = 64,
        inputs: Inputs = "both",
        single_encoder: bool = False,
        norm: Norm = "instance",
    ) -> None:
        super().__init__()
        self.reads_image, self.reads_masks = inputs != "masks", inputs != "image"
        sources = {"appearance": in_channels * self.reads_image, "composition": COMPONENTS * self.reads_masks}
        if single_encoder and inputs == "both":
            sources = {"appearance": sum(sources.values())}
        levels = min(MAX_LEVELS, min(size).bit_length() - 1)
        widths = [width * min(2**level, 8) for level in range(levels)]
        self.encoders = nn.ModuleDict(
            {name: Encoder(channels, widths, norm) for name, channels in sources.items() if channels}
        )
        self.decoder = nn.ModuleList(
            normed(
                UpConv(
                    widths[level] * (len(self.encoders) + (level < levels - 1)),
                    widths[level - 1] if level else out_channels,
                ),
                norm if level else "none",
            )
            for level in reversed(range(levels))
        )

    def forward(self, image: Tensor, masks: Tensor | None = None) -> Tensor:  # (B, 3, H, W), (B, 8, H, W)
        sources = [image] if self.reads_image else []
        if self.reads_masks:
            assert masks is not None
            sources.append(masks)
        if len(sources) > len(self.encoders):
            sources = [torch.cat(sources, 1)]
        encoded = [
            encoder(pad_to_multiple(source, 2 ** len(self.decoder)))
            for encoder, source in zip(self.encoders.values(), sources, strict=True)
        ]
        decoded: list[Tensor] = []
        for level in self.decoder:
            decoded = [level(torch.cat(decoded + [maps.pop() for maps in encoded], 1).relu_())]
        return crop_like(torch.tanh(decoded[0]), image)  # (B, 1, H, W) in [-1, 1]
