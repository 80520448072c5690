"""The papers' losses. Each gives one value per image, so that a batch can be shared among workers in any way."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Adversarial = Literal["bce", "least_squares"]

SSIM_WINDOW, SSIM_SIGMA = 11, 1.5


def per_image(x: Tensor) -> Tensor:
    return x.flatten(1).mean(1)


def adversarial(logits: Tensor, real: bool, kind: Adversarial) -> Tensor:
    """The loss of the discriminator's logits against the label `real`."""
    if kind == "bce":
        return per_image(F.softplus(-logits if real else logits))
    return per_image((logits - float(real)).square())


def l1(fake: Tensor, real: Tensor) -> Tensor:
    return per_image((fake - real).abs())


def l2(fake: Tensor, real: Tensor) -> Tensor:
    return per_image((fake - real).square())


def compositional(fake: Tensor, real: Tensor, masks: Tensor, alpha: float, balanced: bool = True) -> Tensor:
    """α L_cmp + (1 − α) L_global, from CA-GAN's equations 1 to 7.

    L_cmp adds up the mean error inside each component, so the eyes count as much as the hair; an empty component
    adds nothing. Without `balanced` the factors γ are left out, as in the released code, and wherever the masks
    sum to 1 this is plain L1.
    """
    error = (fake - real).abs().mean(1, keepdim=True)  # (B, 1, H, W)
    by_component = (error * masks).mean((2, 3))  # (B, 8)
    if balanced:
        area = masks.mean((2, 3))  # 1 / γ
        by_component = by_component / torch.where(area > 0, area, 1)
    return alpha * by_component.sum(1) + (1 - alpha) * per_image(error)


def ssim(fake: Tensor, real: Tensor) -> Tensor:
    """Structural similarity (Wang et al., 2004) of images in [-1, 1], over Gaussian windows padded with black."""
    x, y = (fake + 1) / 2, (real + 1) / 2
    mean_x, mean_y, squares, product = _blur(torch.stack([x, y, x * x + y * y, x * y]))
    means_squared, means_product = mean_x.square() + mean_y.square(), mean_x * mean_y
    luminance = (2 * means_product + 0.01**2) / (means_squared + 0.01**2)
    structure = (2 * (product - means_product) + 0.03**2) / (squares - means_squared + 0.03**2)
    return per_image(luminance * structure)


def _blur(x: Tensor) -> Tensor:
    """SSIM's Gaussian window as two banded matrix products, which are many times faster than a convolution."""

    def band(length: int) -> Tensor:
        pixels = torch.arange(length, dtype=x.dtype, device=x.device)
        window = torch.arange(SSIM_WINDOW, dtype=x.dtype, device=x.device) - SSIM_WINDOW // 2
        distance = (pixels[:, None] - pixels).abs()
        gaussian = torch.exp(-distance.clamp(max=SSIM_WINDOW).square() / (2 * SSIM_SIGMA**2))
        return gaussian * (distance <= SSIM_WINDOW // 2) / torch.exp(-window.square() / (2 * SSIM_SIGMA**2)).sum()

    return band(x.shape[-2]) @ x @ band(x.shape[-1])


class Perceptual(nn.Module):
    """The summed mean squared error between a frozen network's features of two images in [-1, 1].

    `features` maps a normalised RGB batch to a dict of feature maps.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, features: nn.Module, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.features = features
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        # Grey becomes RGB by broadcasting.
        ours, theirs = (self.features((image / 2 + 0.5 - self.mean) / self.std) for image in (fake, real))
        return torch.stack([l2(ours[layer].to(fake.dtype), theirs[layer].to(fake.dtype)) for layer in ours]).sum(0)


class _StopForwardError(Exception):
    pass


class FeatureExtractor(nn.Module):
    """Returns the outputs of the named layers, and runs the network no further than the last of them.

    It uses hooks, since torchvision's feature extractor cannot trace timm's VGG.
    """

    def __init__(self, network: nn.Module, layers: Sequence[str]) -> None:
        super().__init__()
        self.network, self.layers = network, tuple(dict.fromkeys(layers))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = {}

        def keep(name: str, _layer: nn.Module, _inputs: object, output: Tensor) -> None:
            outputs[name] = output.clone()  # the next layer may work in place
            if len(outputs) == len(self.layers):
                raise _StopForwardError

        with ExitStack() as hooks, suppress(_StopForwardError):
            for name in self.layers:
                hooks.enter_context(self.network.get_submodule(name).register_forward_hook(partial(keep, name)))
            self.network(x)
        return outputs
