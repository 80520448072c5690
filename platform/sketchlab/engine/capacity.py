"""Works out each run's share of the cluster, and refuses a request that can never be met, for which Ray would wait."""

import math
from dataclasses import dataclass

from sketchlab.config.study import Resources
from sketchlab.errors import UserError
from sketchlab.record.events import Allocation

MAX_CONCURRENCY = 8  # by default. With more, a search has few results to learn from, and the bill may be a surprise.
MAX_THREADS = 8  # by default. A batch of one gains little from more.


@dataclass(frozen=True)
class Nodes:
    """Machines of one kind."""

    count: int
    cpus: float
    gpus: float
    card: str = ""  # Ray's name for their GPU
    on_demand: bool = False  # launched by the autoscaler, and so paid for only while in use


def allocate(asked: Resources, nodes: list[Nodes], runs: int, fit_on_a_gpu: int = 1) -> Allocation:
    """`runs` is how many the study has in all, and `fit_on_a_gpu` how many of them one GPU's memory holds."""
    has_gpus = any(kind.gpus for kind in nodes)
    wanted = min(asked.concurrency or MAX_CONCURRENCY, max(1, runs))
    runs_per_gpu = min(fit_on_a_gpu, max_runs_per_gpu(asked, nodes, wanted))
    # Rounded down to Ray's four decimals, so that all the shares fit.
    gpus = has_gpus * (10_000 // runs_per_gpu) / 10_000 if asked.gpus is None else asked.gpus
    if gpus and not has_gpus:
        raise UserError(
            f"resources.gpus is {gpus:g}, but this cluster has no GPU and cannot scale to one. "
            "Set resources.gpus=0 to train on CPUs, or submit the job to a cluster with GPUs."
        )

    def room(cpus: int) -> int:
        """How many workers fit."""
        return sum(
            kind.count * int(min(kind.cpus // cpus, kind.gpus * int(1 / gpus) if gpus else math.inf)) for kind in nodes
        )

    least = asked.cpus or 1
    if room(least) < asked.workers:
        each = Allocation(gpus=gpus, cpus=least).each
        raise UserError(
            f"A run needs {asked.workers} workers with {each} each, and this cluster has room for {room(least)}. "
            "Lower resources.workers or resources.cpus, or add nodes."
        )
    concurrency = min(wanted, room(least) // asked.workers)
    # Spare CPUs become threads, as long as that neither lowers the concurrency nor leaves a GPU idle.
    needed = room(least) if gpus else concurrency * asked.workers
    cpus = asked.cpus or max(count for count in range(1, MAX_THREADS + 1) if room(count) >= needed)
    is_shared = runs_per_gpu > 1
    return Allocation(workers=asked.workers, gpus=gpus, cpus=cpus, concurrency=concurrency, whole_cards=is_shared)


def max_runs_per_gpu(asked: Resources, nodes: list[Nodes], runs_at_once: int) -> int:
    """How many runs a GPU should take, if its memory allows. Each needs a CPU of its own to launch its kernels."""
    kinds = [kind for kind in nodes if kind.gpus]
    # Only one machine is measured, so all must be alike.
    if asked.gpus is not None or asked.workers > 1 or len({(kind.cpus, kind.gpus, kind.card) for kind in kinds}) != 1:
        return 1
    # GPUs that are up anyway are all used before any is shared.
    gpus_up = 1 if any(kind.on_demand for kind in kinds) else sum(kind.count * kind.gpus for kind in kinds)
    cpus = min(kind.cpus / kind.gpus for kind in kinds) // (asked.cpus or 1)
    return max(1, int(min(MAX_CONCURRENCY, cpus, math.ceil(runs_at_once / gpus_up))))
