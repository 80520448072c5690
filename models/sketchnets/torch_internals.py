"""Every use of torch's private API. tests/networks/test_torch_internals.py fails if a release changes one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()  # torch 2.11 lacks the public `get_capabilities`


class OperatorLog(TorchDispatchMode):
    """Records the random draws and the in-place writes inside its `with` block. Draw n is seeded with `seeds[n]`."""

    def __init__(self, seeds: Sequence[int] = ()) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._seeds = seeds
        self.draws: list[Tensor] = []
        # Keyed by storage, since a write through `weight.data` goes to another tensor with the same storage.
        self.writes: dict[torch.UntypedStorage, list[object]] = defaultdict(list)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.is_mutable and isinstance(args[0], Tensor) and args[0].layout == torch.strided:
            self.writes[args[0].untyped_storage()].append(func)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if is_random and len(self.draws) < len(self._seeds):
            torch.default_generator.manual_seed(self._seeds[len(self.draws)])
        result = func(*args, **(kwargs or {}))
        if is_random and isinstance(result, Tensor):
            self.draws.append(result)
        return result


class ChannelsLastAdam(torch.optim.Adam):
    """torch's fused CPU kernel copies each channels-last gradient. This gives it contiguous views of them instead."""

    def _init_group(self, group: dict[str, Any], *lists: list[Tensor]) -> Any:
        has_complex = super()._init_group(group, *lists)  # type: ignore[no-untyped-call]
        weights, gradients, means, squares, *_ = lists
        for index, weight in enumerate(weights):
            if weight.is_cpu and weight.dim() == 4 and not weight.is_contiguous():
                for tensors in (weights, gradients, means, squares):
                    tensors[index] = tensors[index].permute(0, 2, 3, 1)
        return has_complex
