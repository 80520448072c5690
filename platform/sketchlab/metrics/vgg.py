"""The convolutions of VGG-16, on whose feature maps LPIPS and DISTS are defined."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import groupby

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from sketchlab.errors import UserError
from sketchlab.hardware import exact_inference
from sketchlab.images import Pixels, resize, rgb, size_of
from sketchlab.metrics import VGG
from sketchlab.metrics.planes import MIN_SIDE, require_min_side
from sketchlab.weights import Weights, find_weights

SETTING = "eval.vgg_network (or --vgg-network)"
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions, as torchvision numbers them
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FIRST_BIAS_SUM = -4.16  # tells the ImageNet weights that both metrics were fitted on from any other VGG-16's
LONGEST_SIDE = 1024  # a larger image is shrunk to it; its first feature map alone would take gigabytes
PIXELS_AT_ONCE, IMAGES_AT_ONCE = 2**15, 8


@dataclass(frozen=True)
class Maps:
    """One image's feature maps, each (C, H, W). They are kept in half precision, which moves a score by under 1e-4."""

    stages: list[Tensor]

    @property
    def nbytes(self) -> int:
        return sum(stage.nbytes for stage in self.stages)


@dataclass(frozen=True)
class Vgg:
    name: str
    layers: list[list[tuple[Tensor, Tensor]]]  # by stage: each convolution's weight and bias
    device: torch.device

    def maps(self, images: Sequence[Pixels], compute: Callable[[Tensor], list[Tensor]]) -> list[Maps]:
        """`compute` turns a batch in [0, 1] into its feature maps."""
        found = []
        with exact_inference(self.device):
            for batch, count in _batches(images):
                stages = [stage.half().cpu() for stage in compute(batch.to(self.device) / 255)]
                found += [Maps([stage[at].clone() for stage in stages]) for at in range(count)]
        return found

    def stages(self, batch: Tensor, pool: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
        """relu1_2, relu2_2, relu3_3, relu4_3 and relu5_3."""
        mean, deviation = batch.new_tensor([MEAN, DEVIATION])[..., None, None]
        x = (batch - mean) / deviation
        for stage, convolutions in enumerate(self.layers):
            x = pool(x) if stage else x
            for weight, bias in convolutions:
                x = functional.conv2d(x, weight, bias, padding=1).relu_()
            yield x


def _batches(images: Sequence[Pixels]) -> Iterator[tuple[Tensor, int]]:
    """Each with its number of images. It is filled up to one length, since torch picks its kernels by the shape."""
    for (height, width), group in groupby(map(_prepared, images), size_of):
        alike, length = list(group), min(IMAGES_AT_ONCE, max(1, PIXELS_AT_ONCE // (height * width)))
        for some in (alike[start : start + length] for start in range(0, len(alike), length)):
            yield torch.from_numpy(np.stack((some * length)[:length])).permute(0, 3, 1, 2), len(some)


def _prepared(image: Pixels) -> Pixels:
    require_min_side(image)
    scale = min(1, LONGEST_SIDE / max(size_of(image)))
    height, width = (max(MIN_SIDE, round(side * scale)) for side in size_of(image))
    return rgb(resize(image, (height, width)))


@cache
def fitted_weights(path: str) -> dict[str, Tensor]:
    """The channel weights that a metric's authors fitted, which ship with torchmetrics. It is slow to import."""
    file = distribution("torchmetrics").locate_file(f"torchmetrics/functional/image/{path}")
    return {name: weight.detach().flatten() for name, weight in torch.load(str(file), "cpu", weights_only=True).items()}


def locate_network(source: str) -> Weights:
    return find_weights(source, SETTING, VGG)


def load_network(source: str, device: str) -> Vgg:
    """A process loads it once for each device."""
    return _load(locate_network(source), torch.device(device))


@lru_cache(maxsize=2)
def _load(weights: Weights, device: torch.device) -> Vgg:
    wrong = UserError(
        f"{weights.path} does not hold the VGG-16 that LPIPS and DISTS are defined on. Set {SETTING} to {VGG}, or to a "
        "folder with a copy of it."
    )
    try:
        with safe_open(weights.path, "pt") as file:  # nine tenths of the file are the classifier, which is not read

            def layer(number: int) -> tuple[Tensor, Tensor]:
                weight, bias = (file.get_tensor(f"features.{number}.{part}").to(device) for part in ("weight", "bias"))
                return weight.contiguous(memory_format=torch.channels_last), bias

            layers = [[layer(number) for number in stage] for stage in STAGES]
    except (SafetensorError, RuntimeError):
        raise wrong from None
    if abs(layers[0][0][1].sum() - FIRST_BIAS_SUM) > 0.01:
        raise wrong
    return Vgg(weights.label, layers, device)
