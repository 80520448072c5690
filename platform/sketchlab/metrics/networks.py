"""The networks that turn images into FID's features: the canonical Inception-v3 of December 2015, or a timm model."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

from sketchlab.errors import UserError
from sketchlab.hardware import exact_inference
from sketchlab.images import Pixels, Size, rgb
from sketchlab.storage import cached_file
from sketchlab.weights import SUPPLIED, Weights, brief, find_weights, load_timm

URL: str = URL_INCEPTION_V3
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
FILENAME = f"pt_inception-2015-12-05-{SHA256[:8]}.pth"
TIMEOUT_SECONDS = 10


def canonical_weights(setting: str) -> Path:
    try:
        return cached_file(f"weights/{FILENAME}", _download)
    except (OSError, HTTPException) as error:
        raise UserError(
            f"The canonical FID weights cannot be downloaded from {URL} ({brief(error)}). "
            f"Set {setting} to a local copy of that file, or to timm/inception_v3.tv_in1k, "
            "whose FID ranks runs but cannot be compared with a paper's."
        ) from error


def load_inception(weights: Path, setting: str) -> nn.Module:
    """The layers from a 299 x 299 image in [-1, 1] to its 2048 features."""
    try:
        # torch-fidelity would unpickle anything in the file, so it is handed a copy that holds only tensors.
        tensors = io.BytesIO()
        torch.save(torch.load(weights, map_location="cpu", weights_only=True), tensors)
        tensors.seek(0)
        with torch.random.fork_rng(devices=[]):  # layers draw initial weights, which would shift a seeded run
            extractor = FeatureExtractorInceptionV3("inception", ["2048"], feature_extractor_weights_path=tensors)
    except Exception as error:  # a wrong file may fail anywhere in pickle or torch
        raise UserError(
            f"{weights} does not hold the canonical FID network's weights. Set {setting} to a copy of {FILENAME}, "
            "to a timm model's folder or safetensors file, or to a hub name such as timm/inception_v3.tv_in1k."
        ) from error
    # Its own `forward` resizes and scales as TensorFlow 1 did. We prepare images as pytorch-fid does, and so skip it.
    *layers, _classifier = extractor.children()
    return nn.Sequential(*layers, nn.Flatten()).eval()


def _download(path: Path) -> None:
    with urlopen(URL, timeout=TIMEOUT_SECONDS) as response:  # torch.hub has no timeout, and hangs behind a firewall
        content = response.read()
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise OSError("what arrived has the wrong checksum")
    path.write_bytes(content)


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
