"""The networks that turn images into FID's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sketchlab.hardware import exact_inference
from sketchlab.hub import find_weights, load_timm
from sketchlab.images import Pixels, Size, rgb
from sketchlab.metrics.inception import canonical_weights, load_inception
from sketchlab.weights import SUPPLIED, Weights

CANONICAL = "canonical"
SETTING = "eval.fid_network (or --fid-network)"
IMAGES_AT_ONCE = 8


@dataclass(frozen=True)
class Network:
    name: str  # every FID is labelled with it, since values from different networks cannot be compared
    forward: Callable[[Tensor], Tensor]
    device: torch.device
    size: Size = (299, 299)
    mean: Sequence[float] = (0.5, 0.5, 0.5)
    deviation: Sequence[float] = (0.5, 0.5, 0.5)

    def embed(self, images: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        """A vector for each image, in full float32 whatever precision the caller trains in."""
        vectors: list[NDArray[np.float32]] = []
        with exact_inference(self.device):
            for start in range(0, len(images), IMAGES_AT_ONCE):
                batch = self.prepare(images[start : start + IMAGES_AT_ONCE])
                vectors += [row.copy() for row in self.forward(batch).cpu().numpy()]
        return vectors

    def prepare(self, images: Sequence[Pixels]) -> Tensor:
        """Images of any sizes as one normalised batch: bilinear, with no antialiasing and no crop."""
        scaled = (torch.from_numpy(rgb(image).copy()).to(self.device).permute(2, 0, 1) / 255 for image in images)
        batch = torch.cat([functional.interpolate(image[None], self.size, mode="bilinear") for image in scaled])
        mean, deviation = batch.new_tensor([self.mean, self.deviation])[..., None, None]
        return batch.sub(mean).div(deviation).contiguous(memory_format=torch.channels_last)


def locate_network(source: str) -> Weights:
    """`source` is "canonical", a hub name, or a local path."""
    if source == CANONICAL and source not in SUPPLIED:
        return Weights(CANONICAL, canonical_weights(SETTING))
    return find_weights(source, SETTING)


def load_network(source: str, device: str) -> Network:
    """A process loads each network once for each device."""
    return _load(locate_network(source), torch.device(device))


@lru_cache(maxsize=4)
def _load(weights: Weights, device: torch.device) -> Network:
    name = weights.label
    if not weights.is_timm:
        inception: Any = load_inception(weights.path, SETTING)
        return Network(name, inception.to(device, memory_format=torch.channels_last), device)

    model: Any = load_timm(str(weights.path), SETTING)
    model.to(device, memory_format=torch.channels_last)
    config = model.pretrained_cfg
    _, height, width = config["input_size"]

    def pooled_features(batch: Tensor) -> Tensor:
        features: Tensor = model.forward_head(model.forward_features(batch), pre_logits=True)
        return features

    return Network(name, pooled_features, device, (height, width), config["mean"], config["std"])
