"""Finds out which machines the cluster has or can scale to, and what their workers can do."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import ray
import torch
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sketchlab.cluster.ray_private import HEAD, autoscaler_config
from sketchlab.cluster.worker import unshared_folder_error, worker_device
from sketchlab.config.settings import Precision
from sketchlab.engine.capacity import Nodes
from sketchlab.errors import UserError
from sketchlab.hardware import fastest_precision
from sketchlab.preflight.cost import runs_that_fit
from sketchlab.preflight.setup import Setup
from sketchlab.progress import LOG_INTERVAL_SECONDS, duration, say
from sketchlab.record.events import Allocation
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets

T = TypeVar("T")


def survey() -> list[Nodes]:
    """The autoscaler's node types at their limits, or else the nodes that are up."""
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if (path := autoscaler_config(ray.get_runtime_context().gcs_address)) is None:
        return [_nodes(1, resources) for resources in alive]
    head = next(resources for resources in alive if HEAD in resources)
    return [_nodes(1, head), *worker_kinds(yaml.safe_load(path.read_text()))]


def worker_kinds(config: dict[str, Any]) -> list[Nodes]:
    """What an autoscaler with this configuration may launch. Its overall cap goes to GPU machines first."""
    types = [kind for name, kind in config["available_node_types"].items() if name != config["head_node_type"]]
    kinds, room = [], config.get("max_workers", sys.maxsize)
    for kind in sorted(types, key=lambda kind: -kind.get("resources", {}).get("GPU", 0)):
        if count := min(kind.get("max_workers", room), room):
            kinds.append(_nodes(count, kind.get("resources", {}), on_demand=True))
            room -= count
    return kinds


def _nodes(count: int, resources: dict[str, float], on_demand: bool = False) -> Nodes:
    card = next((name for name in resources if name.startswith("accelerator_type:")), "")
    return Nodes(count, resources.get("CPU", 0), resources.get("GPU", 0), card, on_demand)


def dead_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if not node["Alive"]}


def precision_on_workers(allocation: Allocation, workers: int, folder: Folder) -> Precision:
    """Checks that workers can use the study's folder, and returns the precision that suits their hardware.

    One answer is enough. It asks several `workers` so that the autoscaler starts all the study's machines at once.
    """
    device, precision = _first_result(partial(_inspect_worker, allocation, folder), allocation, workers)
    if allocation.gpus and device == "cpu":
        say("The workers' GPUs exist only as Ray resources, so they train on their CPUs.")
    return precision


def measure_on_a_worker(setup: Setup, shared_folder: Folder | None) -> int:
    """How many of the study's runs fit on a GPU. The allocation in `setup` must be one whole GPU."""
    assets = {base: inputs.assets(shared_folder) for base, inputs in setup.inputs.items()}
    try:
        return _first_result(partial(_measure, replace(setup, inputs={}), assets), setup.allocation, 1, retries=2)
    except ray.exceptions.RayError as error:  # a run that meets the same fault will report it, and the others go on
        say(f"That failed, so each run gets a GPU of its own: {str(error).strip().splitlines()[-1]}")
        return 1


def _first_result(function: Callable[[], T], allocation: Allocation, workers: int, retries: int = -1) -> T:
    """Calls the function on several workers. Each process then ends (`max_calls`), which frees its GPU's memory."""
    options: Any = {"num_cpus": allocation.cpus, "num_gpus": allocation.gpus, "max_retries": retries, "max_calls": 1}
    remote = ray.remote(**options)(lambda: function())
    tasks, began = [remote.remote() for _ in range(workers)], time.monotonic()
    while not (ready := ray.wait(tasks, timeout=LOG_INTERVAL_SECONDS)[0]):
        say(f"Waiting for a machine with {allocation.each}, since {duration(time.monotonic() - began)}.")
    for task in tasks:
        if task not in ready:
            ray.cancel(task)
    try:
        return cast(T, ray.get(ready[0]))
    except UserError as error:
        raise UserError(str(getattr(error, "cause", error))) from None


def check_nodes_share(folder: Folder) -> None:
    """Checks that the nodes that are up see the folder. A node that joins later is checked when it gets a run."""
    if folder.local is None:
        return
    lease, here = next(folder.local.glob("lease/*.json")), ray.get_runtime_context().get_node_id()
    sees = ray.remote(lambda: lease.exists())
    # With `soft`, the task for a node that has just died runs elsewhere instead of failing.
    nodes = [
        NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    if not all(ray.get([sees.options(num_cpus=0, scheduling_strategy=node).remote() for node in nodes])):
        raise unshared_folder_error(folder)


def _inspect_worker(allocation: Allocation, folder: Folder) -> tuple[str, Precision]:
    device = worker_device(allocation)
    if not (folder / "lease").names():
        raise unshared_folder_error(folder)
    return device.type, fastest_precision(device)


def _measure(setup: Setup, assets: dict[str, Assets]) -> int:
    if (device := worker_device(setup.allocation)).type == "cpu":
        return 1
    torch.set_num_threads(setup.allocation.cpus)
    [here] = (node["Resources"] for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
    # Ray's figures respect a container's limit. The object store's share counts, as a study hardly uses it.
    memory = here["memory"] + here["object_store_memory"]
    return runs_that_fit(setup, assets, device, memory / here["GPU"])
