"""The workers that train one run together. A run without DDP is a group of one."""

from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """With more than one worker, torch's default process group must have been initialised."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share_gradients(self, network: nn.Module, some_unused: bool = False) -> nn.Module:
        if self.size == 1:
            return network
        return DistributedDataParallel(network, gradient_as_bucket_view=True, find_unused_parameters=some_unused)

    def share_buffers(self, network: nn.Module) -> None:
        """Copies rank 0's buffers, such as running statistics, to every worker. Those are the ones that are saved."""
        for buffer in network.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def gather(self, part: T) -> list[T]:
        """Every worker's part, by rank. It is also a barrier."""
        parts = [part] * self.size
        if self.size > 1:
            dist.all_gather_object(parts, part)
        return parts
