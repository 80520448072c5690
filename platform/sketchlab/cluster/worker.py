"""A worker's side of a run: the device that it was given, and the training loop."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import torch

from sketchlab.errors import UserError
from sketchlab.record.events import Allocation
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.isolation import execute_isolated
from sketchlab.training.loop import Message, Task, execute

NVIDIA = "0x10de"  # its PCI vendor number


@dataclass(frozen=True)
class Started:
    """A trial's first message. If the run crashes, the driver can then tell whether one of its nodes was lost."""

    nodes: list[str]


def worker_device(allocation: Allocation) -> torch.device:
    """The GPU that Ray gave this worker. A node can be declared with GPUs that it lacks, to rehearse scaling."""
    if allocation.gpus and not torch.cuda.is_available():
        if any(vendor.read_text().strip() == NVIDIA for vendor in Path("/sys/bus/pci/devices").glob("*/vendor")):
            raise UserError("A worker has a GPU that torch cannot use. Check its driver, and torch's CUDA version.")
        return torch.device("cpu")
    return torch.device("cuda" if allocation.gpus else "cpu")


def work(task: Task, allocation: Allocation, group: ProcessGroup, timeout: float) -> Generator[Message, None, None]:
    """The training loop, as a worker runs it."""
    torch.set_num_threads(allocation.cpus)  # more threads than CPUs make a step several times slower
    if task.assets.data.copies and task.assets.data.copies.local and not task.assets.data.copies.names():
        raise UserError(unshared(task.assets.data.copies))
    return execute_isolated(task, group, timeout) if task.sources else execute(task, group)


def unshared(folder: Folder) -> str:
    return f"A worker cannot see {folder}. Give --out a bucket (s3://BUCKET/PATH), or a folder that all nodes share."
