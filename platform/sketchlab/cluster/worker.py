"""Runs the training loop on Ray workers: on one alone, or on several as a Ray Train DDP job."""

import asyncio
import math
import os
import tempfile
import uuid
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from sketchlab.cluster.ray_private import HEAD
from sketchlab.errors import UserError
from sketchlab.record.events import Allocation, Ended
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.isolation import execute_isolated
from sketchlab.training.loop import Message, Task, execute

Command = Task | Literal["continue", "stop", "exit"]

NVIDIA = "0x10de"  # its PCI vendor number
POLL_SECONDS = 0.5
SHUTDOWN_SECONDS = 20


@dataclass(frozen=True)
class Started:
    """A trial's first message. If the run crashes, the driver can then tell whether one of its nodes was lost."""

    nodes: list[str]


def worker_device(allocation: Allocation) -> torch.device:
    """The GPU that Ray gave this worker. A node may declare GPUs that it lacks, to try out autoscaling."""
    if allocation.gpus and not torch.cuda.is_available():
        if any(vendor.read_text().strip() == NVIDIA for vendor in Path("/sys/bus/pci/devices").glob("*/vendor")):
            raise UserError("A worker has a GPU that torch cannot use. Check its driver, and torch's CUDA version.")
        return torch.device("cpu")
    return torch.device("cuda" if allocation.gpus else "cpu")


def train(task: Task, allocation: Allocation, group: ProcessGroup, timeout: float) -> Generator[Message, None, None]:
    """The training loop, as a worker runs it. A run that uses the user's code gets a process of its own."""
    torch.set_num_threads(allocation.cpus)  # more threads than CPUs make a step several times slower
    if (copies := task.assets.data.copies) and copies.local and not copies.names():
        raise unshared_folder_error(copies)
    return execute_isolated(task, group, timeout) if task.sources else execute(task, group)


def unshared_folder_error(folder: Folder) -> UserError:
    advice = "Give --out a bucket (s3://BUCKET/PATH), or a folder that all nodes share."
    return UserError(f"A worker cannot see {folder}. {advice}")


class MessageQueue:
    """Carries commands to all DDP workers, and rank 0's messages back. Ray Train's own reports go one way only."""

    def __init__(self, workers: int) -> None:
        self._commands: list[asyncio.Queue[Command]] = [asyncio.Queue() for _ in range(workers)]
        self._messages: asyncio.Queue[Message | Started] = asyncio.Queue()
        self._nodes: list[str] = []

    async def start(self, node: str) -> None:
        """Each worker calls it when it is given a task."""
        self._nodes.append(node)
        if len(self._nodes) == len(self._commands):
            self._messages.put_nowait(Started(self._nodes))
            self._nodes = []

    async def send(self, command: Command) -> None:
        for queue in self._commands:
            queue.put_nowait(command)

    async def next_message(self) -> Message | Started:
        return await self._messages.get()

    async def next_command(self, rank: int, message: Message | None = None) -> Command:
        if message is not None:
            self._messages.put_nowait(message)
        return await self._commands[rank].get()


class TrainJobError(Exception):
    pass


class TrainJob:
    """A Ray Train job takes many seconds to start, so this one trains run after run, until an error or `shut_down`."""

    def __init__(self, allocation: Allocation, timeout: float) -> None:
        # "DEFAULT" takes it out of the trial's placement group, which has room for the trial alone.
        on_head = ray.remote(MessageQueue).options(num_cpus=0, resources={HEAD: 0.001}, scheduling_strategy="DEFAULT")
        self._queue: Any = on_head.remote(allocation.workers)
        self._scratch = tempfile.TemporaryDirectory()  # Train requires one, though our checkpoints go to the study
        os.environ |= {
            # Catches a rank whose process is frozen. The process group's timeout catches one that is stuck.
            "RAY_TRAIN_WORKER_HEALTH_CHECK_TIMEOUT_S": str(timeout),
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
            # The watcher is one more process to start, and a lost node is handled alike with or without notice.
            "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
            # Train withdraws its demand for machines after this long, and a cloud takes minutes to start one.
            "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "3600",
        }
        trainer = TorchTrainer(
            _train_loop_per_worker,
            train_loop_config={"queue": self._queue, "allocation": allocation, "timeout": timeout},
            torch_config=TorchConfig(backend="nccl" if allocation.gpus else "gloo", timeout_s=math.ceil(timeout)),
            scaling_config=ray.train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=bool(allocation.gpus),
                resources_per_worker={"CPU": allocation.cpus} | ({"GPU": 1} if allocation.gpus else {}),
            ),
            run_config=ray.train.RunConfig(name=f"ddp-{uuid.uuid4().hex}", storage_path=self._scratch.name),
        )
        self._is_shut_down = False
        self._job = ThreadPoolExecutor(1).submit(trainer.fit)

    @property
    def is_ready(self) -> bool:
        return not (self._is_shut_down or self._job.done())

    def execute(self, task: Task) -> Generator[Message | Started, None, None]:
        """Yields the run's messages, like the loop's own `execute`. Closing the generator stops the run."""
        self._send(task)
        try:
            yield self._next_message()  # Started, to which the workers expect no reply
            while True:
                yield self._next_message()
                self._send("continue")
        finally:
            self._send("stop")

    def shut_down(self) -> None:
        """Returns once the workers' resources are free. Workers that are stuck end only when this process does."""
        self._is_shut_down = True
        self._send("exit")
        wait([self._job], SHUTDOWN_SECONDS)
        self._scratch.cleanup()

    def _send(self, command: Command) -> None:
        ray.get(self._queue.send.remote(command))

    def _next_message(self) -> Message | Started:
        pending = self._queue.next_message.remote()
        while not ray.wait([pending], timeout=POLL_SECONDS)[0]:
            if self._job.done():
                raise TrainJobError(str(self._job.exception()))
        return cast(Message | Started, ray.get(pending))


def _train_loop_per_worker(config: dict[str, Any]) -> None:
    context, queue = ray.train.get_context(), config["queue"]
    group = ProcessGroup(get_device(), context.get_world_rank(), context.get_world_size())

    def next_command(message: Message | None = None) -> Any:
        return ray.get(queue.next_command.remote(group.rank, message))

    while (task := next_command()) != "exit":
        ray.get(queue.start.remote(ray.get_runtime_context().get_node_id()))
        try:
            with closing(train(task, config["allocation"], group, config["timeout"])) as messages:
                for message in messages:
                    if next_command(message if group.is_leader else None) == "stop":
                        break
        except UserError as error:  # every other run would meet it too, so the driver ends the study
            next_command(Ended(run=task.run, status="stopped", message=str(error)))
            raise
