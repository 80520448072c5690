"""From 8-bit images to the tensors that networks take, and the order in which a run meets them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sketchlab.config.settings import DataSettings, Settings
from sketchlab.data.fitted import Fitted
from sketchlab.training.team import Team
from sketchnets import augment

Bytes = NDArray[np.uint8]  # (B, H, W, C)


def upload(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """From pinned memory, since any other copy makes the host wait until the GPU has caught up."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def image_tensor(pixels: Bytes, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, C, H, W) in [-1, 1], channels-last"""
    return upload(pixels, device).permute(0, 3, 1, 2).to(dtype) / 127.5 - 1


def mask_tensor(weights: Bytes, data: DataSettings, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, 8, H, W) in [0, 1], channels-last"""
    masks = upload(weights, device).to(dtype)
    total = masks.sum(3, keepdim=True)
    if data.masks == "hard":
        masks = F.one_hot(masks.argmax(3), masks.shape[3]).to(dtype) * (total > 0)
    else:
        # Weights that summed to 1 before they were rounded to bytes do so again.
        masks = masks / torch.where(total >= 255 - masks.shape[3], total, 255)
    return masks.permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Batch:
    """One worker's share of a step."""

    source: Tensor
    target: Tensor
    masks: Tensor | None
    draws: Tensor  # random numbers for differentiable augmentation
    weight: float  # of each of its images in the loss; 0 for the filler of a worker that has no pair left


class Batches:
    """Every training pair once an epoch. Two workers meet what one would with twice the batch."""

    def __init__(
        self,
        images: Fitted,
        rows: Sequence[int],
        settings: Settings,
        team: Team,
        with_masks: bool,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._rows, self._settings, self._team, self._dtype = np.array(rows), settings, team, dtype
        pair = images.photos, images.sketches
        self._sources, self._targets = pair if settings.data.direction == "photo-to-sketch" else pair[::-1]
        self._masks = images.masks if with_masks else None
        self._step_size = settings.train.batch * team.size

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._step_size)

    def of_epoch(self, epoch: int) -> Iterator[Batch]:
        # Seeded by epoch, and drawn whether used or not: a resumed run and every variant meet the same batches.
        random = np.random.default_rng([self._settings.train.seed, epoch])
        order = random.permutation(self._rows)
        draws = random.random((len(order), 3 + augment.DRAWS))
        for first in range(0, len(order), self._step_size):
            step = np.arange(first, min(first + self._step_size, len(order)))
            share = step[self._team.rank :: self._team.size]
            # A worker without a pair must still take part in the exchange of gradients.
            mine = share if len(share) else step[:1]
            weight = self._team.size / len(step) if len(share) else 0
            yield self._load(order[mine], draws[mine], weight)

    def _load(self, rows: NDArray[np.int64], draws: NDArray[np.float64], weight: float) -> Batch:
        place = self._team.device, self._dtype
        source, target = (
            self._moved(image_tensor(part[rows], *place), draws) for part in (self._sources, self._targets)
        )
        masks = None
        if self._masks is not None:
            masks = self._moved(mask_tensor(self._masks[rows], self._settings.data, *place), draws)
        return Batch(source, target, masks, upload(draws[:, 3:], self._team.device).to(self._dtype), weight)

    def _moved(self, images: Tensor, draws: NDArray[np.float64]) -> Tensor:
        data = self._settings.data
        for image, (coin, *shift) in zip(images, draws[:, :3], strict=True):
            if data.flip and coin < 0.5:
                image.copy_(image.flip(2))
            if data.shift:
                down, right = (
                    round((2 * draw - 1) * data.shift * side) for draw, side in zip(shift, data.size, strict=True)
                )
                image.copy_(F.pad(image, (right, -right, down, -down)))
        return images
