"""The Ray Train DDP job inside a trial.

Such a job takes many seconds to start, so it stays up and trains each run that its trial actor is given. It ends
with that actor, with its first error, or when no run comes.
"""

import asyncio
import math
import os
import tempfile
import uuid
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, Literal

import ray
import ray.train
import ray.train.torch

from sketchlab.cluster.nodes import HEAD
from sketchlab.cluster.worker import Started, work
from sketchlab.errors import UserError
from sketchlab.record.events import Allocation, Ended
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import Message, Task

Order = Task | Literal["go on", "stop", "leave"]

POLL_SECONDS = 0.5
LEAVING_SECONDS = 20


class MessageQueue:
    """Carries orders to all workers, and the first worker's messages back. Ray Train's own reports go one way only."""

    def __init__(self, workers: int) -> None:
        self._orders: list[asyncio.Queue[Order]] = [asyncio.Queue() for _ in range(workers)]
        self._messages: asyncio.Queue[Message | Started] = asyncio.Queue()
        self._nodes: list[str] = []

    async def start(self, node: str) -> None:
        """Each worker calls it when it is given a task."""
        self._nodes.append(node)
        if len(self._nodes) == len(self._orders):
            self._messages.put_nowait(Started(self._nodes))
            self._nodes = []

    async def order(self, order: Order) -> None:
        for queue in self._orders:
            queue.put_nowait(order)

    async def next_message(self) -> Message | Started:
        return await self._messages.get()

    async def next_order(self, rank: int, message: Message | None = None) -> Order:
        if message is not None:
            self._messages.put_nowait(message)
        return await self._orders[rank].get()


class TrainJobError(Exception):
    pass


class TrainJob:
    def __init__(self, allocation: Allocation, timeout: float) -> None:
        # "DEFAULT" takes it out of the trial's placement group, which has room for the trial alone.
        on_head = ray.remote(MessageQueue).options(num_cpus=0, resources={HEAD: 0.001}, scheduling_strategy="DEFAULT")
        self._queue: Any = on_head.remote(allocation.workers)
        self._scratch = tempfile.TemporaryDirectory()  # Train wants a place for checkpoints; ours go to the study's
        os.environ |= {
            # Catches a rank whose process is frozen. The process group's timeout catches one that is stuck.
            "RAY_TRAIN_WORKER_HEALTH_CHECK_TIMEOUT_S": str(timeout),
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
            # It would be one more process to start. A lost node is handled alike with or without notice.
            "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
            # Train withdraws its demand for machines after this long, and a cloud takes minutes to start one.
            "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "3600",
        }
        trainer = ray.train.torch.TorchTrainer(
            _serve,
            train_loop_config={"mailbox": self._queue, "allocation": allocation, "timeout": timeout},
            torch_config=ray.train.torch.TorchConfig(
                backend="nccl" if allocation.gpus else "gloo", timeout_s=math.ceil(timeout)
            ),
            scaling_config=ray.train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=bool(allocation.gpus),
                resources_per_worker={"CPU": allocation.cpus} | ({"GPU": 1} if allocation.gpus else {}),
            ),
            run_config=ray.train.RunConfig(name=f"crew-{uuid.uuid4().hex}", storage_path=self._scratch.name),
        )
        self._dismissed = False
        self._job = ThreadPoolExecutor(1).submit(trainer.fit)

    @property
    def is_ready(self) -> bool:
        return not (self._dismissed or self._job.done())

    def execute(self, task: Task) -> Generator[Message | Started, None, None]:
        """Like the loop's own `execute`, until it is closed."""
        self._order(task)
        try:
            yield self._next_message()  # Started, for which the workers await no answer
            while True:
                yield self._next_message()
                self._order("go on")
        finally:
            self._order("stop")

    def dismiss(self) -> None:
        """Returns once the workers' resources are free. Workers that are stuck end with this actor instead."""
        self._dismissed = True
        self._order("leave")
        wait([self._job], LEAVING_SECONDS)
        self._scratch.cleanup()

    def _order(self, order: Order) -> None:
        ray.get(self._queue.order.remote(order))

    def _next_message(self) -> Message | Started:
        pending = self._queue.next_message.remote()
        while not ray.wait([pending], timeout=POLL_SECONDS)[0]:
            if self._job.done():
                raise TrainJobError(str(self._job.exception()))
        message: Message | Started = ray.get(pending)
        return message


def _serve(config: dict[str, Any]) -> None:
    """What each worker does."""
    context, queue = ray.train.get_context(), config["mailbox"]
    group = ProcessGroup(ray.train.torch.get_device(), context.get_world_rank(), context.get_world_size())
    while (task := ray.get(queue.next_order.remote(group.rank))) != "leave":
        ray.get(queue.start.remote(ray.get_runtime_context().get_node_id()))
        try:
            with closing(work(task, config["allocation"], group, config["timeout"])) as messages:
                for message in messages:
                    if ray.get(queue.next_order.remote(group.rank, message if group.is_leader else None)) == "stop":
                        break
        except UserError as error:  # the job's fault: the driver ends it
            ray.get(queue.next_order.remote(group.rank, Ended(run=task.run, status="stopped", message=str(error))))
            raise
