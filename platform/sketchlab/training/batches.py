"""The order in which a run sees its training pairs, and their augmentation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sketchlab.config.settings import Settings
from sketchlab.data.dataset import Fitted, source_and_target
from sketchlab.inference.predictor import image_tensor, mask_tensor, upload
from sketchlab.training.distributed import ProcessGroup
from sketchnets.discriminators import AUGMENT_DRAWS


@dataclass(frozen=True)
class Batch:
    """One worker's share of a step."""

    source: Tensor
    target: Tensor
    masks: Tensor | None
    draws: Tensor  # random numbers for differentiable augmentation
    weight: float  # of each image in the loss; 0 if the batch is a dummy for a worker that has no pair left


class Batches:
    """Every training pair once an epoch. Two workers see the same pairs in a step as one with twice the batch."""

    def __init__(
        self,
        images: Fitted,
        rows: Sequence[int],
        settings: Settings,
        group: ProcessGroup,
        with_masks: bool,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._rows, self._settings, self._group, self._dtype = np.array(rows), settings, group, dtype
        self._sources, self._targets = source_and_target(images.photos, images.sketches, settings.data.direction)
        self._masks = images.masks if with_masks else None
        self._step_size = settings.train.batch * group.size

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._step_size)

    def of_epoch(self, epoch: int) -> Iterator[Batch]:
        # Seeded by epoch, so that a resumed run sees the same batches. The numbers for augmentation are drawn even
        # if it is off, so that every variant sees the same batches too.
        random = np.random.default_rng([self._settings.train.seed, epoch])
        order = random.permutation(self._rows)
        draws = random.random((len(order), 3 + AUGMENT_DRAWS))
        for first in range(0, len(order), self._step_size):
            step = np.arange(first, min(first + self._step_size, len(order)))
            share = step[self._group.rank :: self._group.size]
            # A worker without a pair must still take part in the exchange of gradients.
            mine = share if len(share) else step[:1]
            weight = self._group.size / len(step) if len(share) else 0
            yield self._load(order[mine], draws[mine], weight)

    def from_epoch(self, first: int) -> Iterator[Batch]:
        """Without end."""
        return chain.from_iterable(map(self.of_epoch, count(first)))

    def _load(self, rows: NDArray[np.int64], draws: NDArray[np.float64], weight: float) -> Batch:
        device, dtype = self._group.device, self._dtype
        source = self._flip_and_shift(image_tensor(self._sources[rows], device, dtype), draws)
        target = self._flip_and_shift(image_tensor(self._targets[rows], device, dtype), draws)
        masks = None
        if self._masks is not None:
            masks = self._flip_and_shift(mask_tensor(self._masks[rows], self._settings.data, device, dtype), draws)
        return Batch(source, target, masks, upload(draws[:, 3:], device).to(dtype), weight)

    def _flip_and_shift(self, images: Tensor, draws: NDArray[np.float64]) -> Tensor:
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
