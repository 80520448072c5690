"""DISTS: SSIM's two terms on each whole channel of VGG-16 (Ding et al., TPAMI 2022). 0 means identical."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from sketchlab.images import Pixels
from sketchlab.metrics.vgg import Maps, Vgg, fitted_weights

C = 1e-6


def features(images: Sequence[Pixels], vgg: Vgg) -> list[Maps]:
    return vgg.maps(images, lambda batch: [batch, *vgg.stages(batch, _l2_pool)])


def compare(reference: Maps, candidate: Maps) -> float:
    texture, structure = (
        torch.cat(terms) for terms in zip(*map(_terms, reference.stages, candidate.stages), strict=True)
    )
    weights = fitted_weights("dists_models/weights.pt")
    alpha, beta = weights["alpha"], weights["beta"]
    return float((alpha @ (1 - texture) + beta @ (1 - structure)) / (alpha.sum() + beta.sum()))


def _terms(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """For each channel, the likeness of the means and that of the deviations from them."""
    x, y = x.float(), y.float()
    mean_x, mean_y = x.mean((1, 2)), y.mean((1, 2))
    x, y = x.sub_(mean_x[:, None, None]), y.sub_(mean_y[:, None, None])
    covariance, variances = (x * y).mean((1, 2)), (x * x + y * y).mean((1, 2))
    return (2 * mean_x * mean_y + C) / (mean_x**2 + mean_y**2 + C), (2 * covariance + C) / (variances + C)


def _l2_pool(x: Tensor) -> Tensor:
    """The root of the mean square under a Hann window, which unlike max pooling does not alias."""
    taps = x.new_tensor([1, 2, 1]) / 4
    window = torch.outer(taps, taps).expand(x.shape[1], 1, 3, 3)
    return functional.conv2d(x.square(), window, stride=2, padding=1, groups=x.shape[1]).add_(1e-12).sqrt_()
