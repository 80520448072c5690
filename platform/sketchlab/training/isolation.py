"""Runs the training loop in a process of its own.

Importing or calling the user's code can change anything in a process: torch's flags, our functions, its own globals.
So a run that uses any never shares one. Each is forked from a server that has imported the libraries and nothing else,
which takes a fraction of a second.
"""

import gc
import itertools
import multiprocessing
import os
import threading
import traceback
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from multiprocessing.connection import Connection

import torch
import torch.distributed as dist
from torch.distributed import PrefixStore, TCPStore  # type: ignore[attr-defined]

from sketchlab.config.imports import Source, import_only_from
from sketchlab.errors import UserError
from sketchlab.hardware import seed_everything
from sketchlab.metrics import METRICS
from sketchlab.metrics.scorer import Array, Key, reference_features
from sketchlab.record.events import Ended
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import SplitScores, untouched_scores
from sketchlab.training.loop import Message, Task, execute

# What a run would otherwise import on first use. A name that cannot be imported is skipped.
PRELOADED = [
    __name__,
    *(f"sketchlab.metrics.{name}" for name in (*METRICS, "networks")),
    "timm",
    "pandas",  # by pyarrow
    "torch._dynamo",  # by the optimiser
    "ray",  # by a Ray worker's main module, which multiprocessing imports again
]

_launches = itertools.count()  # the same in all of a run's workers, since they are given the same tasks


@dataclass(frozen=True)
class _References:
    """What a run worked out about the references. The next run with the same code starts with it."""

    untouched: dict[object, SplitScores] = field(default_factory=dict)
    features: dict[Key, Array] = field(default_factory=dict)


_references: dict[tuple[Source, ...], _References] = {}


class ProcessLostError(Exception):
    """The run's process died without an exception, as after a segmentation fault or the kernel's OOM killer."""


class RunError(Exception):
    """The run raised an exception. The message is its traceback."""


@dataclass(frozen=True)
class _Rendezvous:
    """How the run's processes form a group of their own, through the store of their parents' group."""

    backend: str
    prefix: str
    timeout: float

    def join(self, group: ProcessGroup) -> None:
        timeout = timedelta(seconds=self.timeout)
        store = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=timeout)
        ours = PrefixStore(self.prefix, store)
        dist.init_process_group(self.backend, store=ours, rank=group.rank, world_size=group.size, timeout=timeout)


def execute_isolated(task: Task, group: ProcessGroup, timeout: float) -> Generator[Message, None, None]:
    """Like the loop's own `execute`. `timeout` is how long a DDP worker waits for the others."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    rendezvous = _Rendezvous(dist.get_backend(), f"run-{next(_launches)}", timeout) if group.size > 1 else None
    ours, theirs = context.Pipe()
    known = _references.get(code := tuple(task.sources.values()), _References())
    arguments = theirs, task, group, rendezvous, known, torch.get_num_threads(), dict(os.environ)
    process = context.Process(target=_serve, args=arguments)
    with theirs:
        process.start()
    try:
        while True:
            try:
                message: Message | _References | Exception = ours.recv()
            except (EOFError, ConnectionError):
                process.join()
                raise ProcessLostError(f"The run's process died with exit code {process.exitcode}.") from None
            if isinstance(message, Exception):
                raise message
            if isinstance(message, _References):
                _references[code] = message
                continue
            yield message
            if isinstance(message, Ended):
                return
            with suppress(ConnectionError):  # if the process has died, the next `recv` raises
                ours.send(None)
    finally:
        process.kill()
        process.join()
        ours.close()


def _serve(
    parent: Connection,
    task: Task,
    group: ProcessGroup,
    rendezvous: _Rendezvous | None,
    known: _References,
    threads: int,
    variables: dict[str, str],
) -> None:
    gc.freeze()  # a collection would touch, and so copy, every page that is shared with the server
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    os.environ.update(variables)  # the server has those of the moment when it was started
    torch.set_num_threads(threads)
    untouched_scores.update(known.untouched)
    for key, features in known.features.items():
        reference_features.keep(key, features)
    try:
        if group.device.index is not None:
            torch.cuda.set_device(group.device)
        if rendezvous:
            rendezvous.join(group)
        import_only_from(task.sources)
        seed_everything(0)  # for what a module draws when it is imported
        with closing(execute(task, group)) as messages:
            for message in messages:
                if len(untouched_scores) > len(known.untouched):
                    parent.send(known := _References(dict(untouched_scores), reference_features.by_networks()))
                parent.send(message)
                parent.recv()
    except UserError as error:
        parent.send(UserError(str(error)))
    except Exception:
        parent.send(RunError(traceback.format_exc()))


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
