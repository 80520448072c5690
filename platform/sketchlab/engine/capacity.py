"""Each run's share of the cluster. Ray would wait for ever for what can never exist, so that is refused here."""

import math
from dataclasses import dataclass

from sketchlab.config.study import Resources
from sketchlab.errors import UserError
from sketchlab.record.events import Allocation

MOST_AT_ONCE = 8  # by default. More would leave a search few results to learn from, and a bill to surprise.
MOST_THREADS = 8  # by default; a batch of one gains little from more


@dataclass(frozen=True)
class Nodes:
    """Machines of one kind."""

    count: int
    cpus: float
    gpus: float
    card: str = ""  # Ray's name for their GPU
    on_demand: bool = False  # launched by the autoscaler, and so paid for only while in use


def allocate(asked: Resources, nodes: list[Nodes], runs: int, fit_on_a_gpu: int = 1) -> Allocation:
    """`runs` is how many the study has in all."""
    has_gpus = any(kind.gpus for kind in nodes)
    wanted = min(asked.concurrency or MOST_AT_ONCE, max(1, runs))
    sharers = min(fit_on_a_gpu, most_sharers(asked, nodes, wanted))
    # Rounded down to Ray's four decimals, so that all the shares fit.
    gpus = has_gpus * (10_000 // sharers) / 10_000 if asked.gpus is None else asked.gpus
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
    # Spare CPUs become threads, but never at the price of a run, or of a GPU left idle.
    needed = room(least) if gpus else concurrency * asked.workers
    cpus = asked.cpus or max(count for count in range(1, MOST_THREADS + 1) if room(count) >= needed)
    return Allocation(workers=asked.workers, gpus=gpus, cpus=cpus, concurrency=concurrency, whole_cards=sharers > 1)


def most_sharers(asked: Resources, nodes: list[Nodes], runs_at_once: int) -> int:
    """How many runs a GPU should take, if its memory allows. Each needs a CPU of its own to launch its kernels."""
    kinds = [kind for kind in nodes if kind.gpus]
    # Only one machine is measured, so all must be alike.
    if asked.gpus is not None or asked.workers > 1 or len({(kind.cpus, kind.gpus, kind.card) for kind in kinds}) != 1:
        return 1
    # GPUs that are up anyway are all used before any is shared.
    standing = 1 if any(kind.on_demand for kind in kinds) else sum(kind.count * kind.gpus for kind in kinds)
    cpus = min(kind.cpus / kind.gpus for kind in kinds) // (asked.cpus or 1)
    return max(1, int(min(MOST_AT_ONCE, cpus, math.ceil(runs_at_once / standing))))


def is_one_machine(nodes: list[Nodes]) -> bool:
    return sum(kind.count for kind in nodes) == 1
