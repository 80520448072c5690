"""Initialises a subclass as its built-in parent, without undoing what its own constructor did."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from sketchnets.layers import initialise
from sketchnets.stack import Stack

_AS_TORCH_LEAVES_IT = [torch.ops.aten.uniform_.default]  # a convolution's or linear layer's weight or bias


def built_as_its_parent(build: Callable[[], Stack], seed: int) -> Stack:
    """Weights that the constructor set itself, such as a zeroed gate or a pretrained layer, are kept."""
    with _Writes() as writes:
        generator = build()
    own = {
        name: weight.detach().clone()
        for name, weight in generator.named_parameters()
        if writes.to(weight) != _AS_TORCH_LEAVES_IT
    }
    initialise(nn.ModuleDict({"generator": generator}), seed)
    generator.load_state_dict(own, strict=False)
    return generator


class _Writes(TorchDispatchMode):
    """By memory, since a write through `.data` leaves no mark on the weight itself."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._operations: dict[torch.UntypedStorage, list[object]] = defaultdict(list)

    def to(self, tensor: Tensor) -> list[object]:
        return self._operations[tensor.untyped_storage()]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.is_mutable and isinstance(args[0], Tensor):
            self.to(args[0]).append(func)
        return func(*args, **(kwargs or {}))
