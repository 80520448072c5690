"""The optimiser of both papers. At batch 1 it moves as much memory as a U-Net's convolutions do."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

BETAS = (0.5, 0.999)
LARGE_LAYER = 2**21  # weights


class Adam(torch.optim.Adam):
    def __init__(self, network: nn.Module, capturable: bool) -> None:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        super().__init__(weights, betas=BETAS, fused=True, capturable=capturable)

    def _init_group(self, group: dict[str, Any], *lists: list[Tensor]) -> Any:
        """torch's CPU kernel copies each channels-last gradient, so it is given contiguous views of the same memory."""
        found = super()._init_group(group, *lists)  # type: ignore[no-untyped-call]
        weights, gradients, means, squares, *_ = lists
        for index, weight in enumerate(weights):
            if weight.is_cpu and weight.dim() == 4 and not weight.is_contiguous():
                for tensors in (weights, gradients, means, squares):
                    tensors[index] = tensors[index].permute(0, 2, 3, 1)
        return found


def update_large_layers_early(optimiser: torch.optim.Optimizer) -> None:
    """Uses and frees each large gradient as soon as it is whole. Together, a U-Net's are a quarter of its memory."""
    alive = weakref.proxy(optimiser)  # the collector cannot see a cycle that passes through a hook

    def update(_: Tensor) -> None:
        alive.step()
        alive.zero_grad()

    for weight in optimiser.param_groups[0]["params"]:
        if weight.numel() >= LARGE_LAYER:
            weight.register_post_accumulate_grad_hook(update)
