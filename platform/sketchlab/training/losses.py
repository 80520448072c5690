"""The terms of the generator's loss, and their weights. The formulas are in `sketchnets.losses`."""

import copy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from sketchlab.config.plugins import build_own_loss
from sketchlab.config.settings import LossSettings, Settings
from sketchlab.errors import UserError
from sketchlab.hardware import autocast, place
from sketchlab.training.batches import Batch
from sketchlab.weights import Weights, find_weights, load_timm
from sketchnets import losses

NETWORK_SETTING = "loss.perceptual_network"


class GeneratorLoss:
    def __init__(self, settings: Settings, device: torch.device, dtype: torch.dtype) -> None:
        self._settings = settings
        self._perceptual = perceptual_loss(settings.loss) if settings.loss.perceptual else None
        if self._perceptual is not None:
            place(self._perceptual, device, dtype)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.train.seed)  # the user's term may hold random weights
            self._own = build_own_loss(settings.loss)
        if isinstance(self._own, nn.Module):
            place(self._own.eval().requires_grad_(False), device, dtype, torch.contiguous_format)

    def __call__(self, fake: Tensor, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Each term for each image, and their weighted sum as "generator". L1 is reported even if it is no term."""
        loss, real = self._settings.loss, batch.target
        reported = {"adversarial": losses.adversarial(logits, True, loss.adversarial), "l1": losses.l1(fake, real)}
        terms = {"adversarial": (1.0, reported["adversarial"])}  # name: (weight, value for each image)
        if loss.pixel == "compositional":
            assert batch.masks is not None
            terms[loss.pixel] = loss.lambda_, losses.compositional(fake, real, batch.masks, loss.alpha, loss.balanced)
        else:
            terms[loss.pixel] = loss.lambda_, reported["l1"] if loss.pixel == "l1" else losses.l2(fake, real)
        if loss.ssim:
            terms["ssim"] = loss.ssim, 1 - losses.ssim(fake, real)
        if self._perceptual is not None:
            with autocast(fake.device, self._settings.train.precision):
                terms["perceptual"] = loss.perceptual, self._perceptual(fake, real)
        if self._own is not None:
            # Called on one image at a time, so its result does not depend on how workers share the batch.
            pairs = zip(fake.contiguous().split(1), real.contiguous().split(1), strict=True)
            terms["own"] = loss.own_weight, torch.stack([self._own(*pair).mean() for pair in pairs])
        total = torch.stack([weight * value for weight, value in terms.values()]).sum(0)
        return reported | {name: value for name, (_, value) in terms.items()} | {"generator": total}


def perceptual_loss(loss: LossSettings) -> losses.Perceptual:
    """A new copy on the CPU, which the caller may move or change."""
    return copy.deepcopy(_load_perceptual(perceptual_weights(loss), loss.perceptual_layers))


def perceptual_weights(loss: LossSettings) -> Weights:
    return find_weights(loss.perceptual_network, NETWORK_SETTING)


@lru_cache(maxsize=2)
def _load_perceptual(weights: Weights, layers: tuple[str, ...]) -> losses.Perceptual:
    return perceptual_on(load_timm(str(weights.path), NETWORK_SETTING), weights.label, layers)


def perceptual_on(network: Any, label: str, layers: tuple[str, ...]) -> losses.Perceptual:
    """The perceptual loss on these layers of a timm model."""
    if type(network).__name__ == "VGG":
        trunk = network.features  # the head holds most of the weights, and is never reached
        modules = _vgg_layers(trunk)
        offered = list(modules)
    else:
        trunk, modules = network, {name: name for name, _ in network.named_modules() if name}
        offered = [stage["module"] for stage in getattr(network, "feature_info", [])]
    for layer in layers:
        if layer not in modules:
            raise UserError(f"loss.perceptual_layers names {layer}, which {label} lacks. It has {', '.join(offered)}.")
    config = network.pretrained_cfg
    features = losses.FeatureExtractor(trunk, [modules[layer] for layer in layers])
    return losses.Perceptual(features, config["mean"], config["std"])


def _vgg_layers(trunk: nn.Module) -> dict[str, str]:
    """Maps the usual names to module names. relu3_4 is the fourth ReLU of the third block."""
    layers, block, count = {}, 1, 0
    for name, module in trunk.named_children():
        if isinstance(module, nn.MaxPool2d):
            block, count = block + 1, 0
        elif isinstance(module, nn.ReLU):
            count += 1
            layers[f"relu{block}_{count}"] = name
    return layers
