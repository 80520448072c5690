"""Generators in a row, each refining the drawing of the one before (SCA-GAN). A plain GAN is a stack of one."""

import inspect

import torch
from torch import Tensor, nn


class Stack(nn.ModuleList):
    """A generator takes an image, and the component masks too if its `forward` has an argument `masks`."""

    @property
    def reads_image(self) -> bool:
        return getattr(self[0], "reads_image", True)

    @property
    def reads_masks(self) -> bool:
        return getattr(self[0], "reads_masks", "masks" in inspect.signature(self[0].forward).parameters)

    @property
    def memory_format(self) -> torch.memory_format:
        """Channels-last is faster but breaks some uses of `view`, so a generator has to opt in with `channels_last`."""
        return torch.channels_last if getattr(self[0], "channels_last", False) else torch.contiguous_format

    def forward(self, image: Tensor, masks: Tensor | None = None) -> list[Tensor]:
        """Each stage's drawing. The last is the result."""
        drawings: list[Tensor] = []
        extra = {}
        if self.reads_masks and masks is not None:
            extra["masks"] = masks.contiguous(memory_format=self.memory_format)
        for generator in self:
            source = self._source(image, drawings).contiguous(memory_format=self.memory_format)
            drawings.append(generator(source, **extra).to(image.dtype))
        return drawings

    def conditions(self, image: Tensor, masks: Tensor | None, drawings: list[Tensor]) -> list[Tensor]:
        """What each stage drew from, which is what its discriminator sees beside the drawing."""
        extra = [masks] if self.reads_masks and masks is not None else []
        sources = [self._source(image, drawings[:stage]) for stage in range(len(self))]
        return [torch.cat([source, *extra] if self.reads_image else extra, 1) for source in sources]

    @staticmethod
    def _source(image: Tensor, earlier: list[Tensor]) -> Tensor:
        # Detached, so that each stage learns from its own loss alone.
        return torch.cat([image, earlier[-1].detach()], 1) if earlier else image
