"""LPIPS: a weighted distance between VGG-16's feature maps (Zhang et al., CVPR 2018). 0 means identical."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from sketchlab.images import Pixels
from sketchlab.metrics.vgg import Maps, Vgg, fitted_weights


def features(images: Sequence[Pixels], vgg: Vgg) -> list[Maps]:
    """At each place, the channels are scaled to unit length."""

    def compute(batch: Tensor) -> list[Tensor]:
        return [functional.normalize(x, dim=1) for x in vgg.stages(batch, lambda x: functional.max_pool2d(x, 2))]

    return vgg.maps(images, compute)


def compare(reference: Maps, candidate: Maps) -> float:
    weights = fitted_weights("lpips_models/vgg.pth")
    return sum(
        float(x.float().sub_(y).square_().mean((1, 2)) @ weights[f"lin{stage}.model.1.weight"])
        for stage, (x, y) in enumerate(zip(reference.stages, candidate.stages, strict=True))
    )
