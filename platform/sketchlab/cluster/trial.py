"""A Tune trial: an actor that hosts the training loop, and is reused for one run after another."""

import threading
import time
import traceback
from collections.abc import Generator
from contextlib import closing
from typing import Any

import ray
from ray import tune

from sketchlab.cluster.nodes import HEAD
from sketchlab.cluster.train_job import TrainJob, TrainJobError
from sketchlab.cluster.worker import Started, work, worker_device
from sketchlab.errors import UserError
from sketchlab.record.events import Allocation, Ended, Reported
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.isolation import ProcessLostError
from sketchlab.training.loop import Message, Task

IDLE_SECONDS = 10


def trial_resources(allocation: Allocation) -> dict[str, float]:
    if allocation.workers > 1:
        # It only relays. A CPU of its own would starve its workers, and on the head it outlives spot nodes.
        return {HEAD: 0.001}
    return {"CPU": allocation.cpus, "GPU": allocation.gpus}


class Trial(tune.Trainable):
    """Each step is one message of the loop. Between steps the loop waits, so Tune can stop it without killing it."""

    def setup(self, config: dict[str, Any]) -> None:
        self._train_job: TrainJob | None = None
        self._idle: threading.Timer | None = None
        self._messages = self._host(config)

    def step(self) -> dict[str, Message | Started]:
        return {"message": next(self._messages)}

    def rest(self) -> None:
        """The run is over. Tune may hold this actor in reserve for hours, while others wait for its crew's GPUs."""
        self._messages.close()
        if self._train_job and not self._idle:
            self._idle = threading.Timer(IDLE_SECONDS, self._train_job.dismiss)
            self._idle.start()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._wake()
        self._messages = self._host(new_config)
        return True

    def cleanup(self) -> None:
        self._wake()
        if self._train_job:
            self._train_job.dismiss()

    def _wake(self) -> None:
        self._messages.close()
        if self._idle:
            self._idle.cancel()
            self._idle.join()
            self._idle = None

    def _host(self, config: dict[str, Any]) -> Generator[Message | Started, None, None]:
        task: Task = config["task"]
        allocation: Allocation = config["allocation"]
        if allocation.workers > 1:
            if not (self._train_job and self._train_job.is_ready):
                self._train_job = TrainJob(allocation, config["timeout"])
            try:
                yield from self._train_job.execute(task)
            except TrainJobError:
                self._train_job.dismiss()
                raise
            return
        yield Started([ray.get_runtime_context().get_node_id()])
        reported_at = time.monotonic()
        try:
            with closing(
                work(task, allocation, ProcessGroup(worker_device(allocation)), config["timeout"])
            ) as messages:
                for message in messages:
                    reported_at = time.monotonic() if isinstance(message, Reported) else reported_at
                    yield message
        except ProcessLostError:
            raise  # a crash, after which the run goes on from its checkpoint
        except UserError as error:  # the job's fault, which every other run would meet too
            yield Ended(run=task.run, status="stopped", message=str(error))
        except Exception:
            cause = traceback.format_exc()
            if "CUDA error" in cause:
                raise  # it may have ruined this process's CUDA context, so the actor must not be reused
            # Its own fault, which a retry would repeat.
            yield Ended(run=task.run, status="failed", message=cause, seconds=time.monotonic() - reported_at)
