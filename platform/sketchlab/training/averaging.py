"""A running average of a generator's weights. Its score varies far less between seeds than the last step's does."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from sketchlab.training.batches import Batch
from sketchnets.stack import Stack

POWER = 5  # with `auto`, step t has the weight t ** (POWER - 1), so the last 13% of a run make half of the average
LONGEST_STRIDE = 16  # steps between updates, each of which reads all the weights twice
UPDATES = 64  # a run has at least so many each time that its length doubles
BATCHES_FOR_BUFFERS = 32


def decay_after(step: int, ema: float | Literal["auto"]) -> float:
    """The share of the average that is kept at this step, counted from 1.

    `auto` is the power function average of Karras et al. (CVPR 2024), whose span is always one share of the run so far.
    """
    if ema != "auto":
        return min(ema, step / (step + 9))  # it warms up, or a short run's average would be its initial weights
    stride = min(LONGEST_STRIDE, 2 ** (step // (2 * UPDATES + 1)).bit_length())
    return 1 if step % stride else (1 - stride / step) ** POWER


def update(average: nn.Module, generator: nn.Module, decay: float) -> None:
    get_ema_multi_avg_fn(decay)(list(average.parameters()), list(generator.parameters()), None)
    copy_buffers(average, generator)


def copy_buffers(average: nn.Module, generator: nn.Module) -> None:
    """By name, since a model may fill a buffer or change its shape as it runs."""
    for name, buffer in generator.named_buffers(remove_duplicate=False):
        owner, _, attribute = name.rpartition(".")
        setattr(average.get_submodule(owner), attribute, buffer.detach().clone())


def fit_buffers(average: Stack, batches: Iterable[Batch]) -> None:
    """Batch norm's statistics and spectral norm's vectors belong to other weights, so they are estimated again.

    torch's `update_bn` would also reset a norm that its model keeps frozen, and does nothing for spectral norm.
    """
    if average.state_dict().keys() <= dict(average.named_parameters(remove_duplicate=False)).keys():
        return
    norms = [each for each in average.train().modules() if each.training and _counts_batches(each)]
    for norm in norms:
        norm.reset_running_stats()  # type: ignore[operator]
        norm.momentum = None  # type: ignore[assignment]  # all batches then count alike
    with torch.no_grad():
        for batch in batches:
            average(batch.source, batch.masks)


def _counts_batches(layer: nn.Module) -> bool:
    return isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.track_running_stats
