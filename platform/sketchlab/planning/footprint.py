"""How many of a study's runs fit on one GPU. It is measured there, on the heaviest settings that they may have."""

import gc
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import psutil
import torch

from sketchlab.config.settings import Keys, Settings
from sketchlab.data.dataset import Dataset
from sketchlab.planning.cost import measure_pace, peak_memory
from sketchlab.planning.setup import Setup
from sketchlab.record.events import Phase
from sketchlab.study.spec import BASE
from sketchlab.training.supplies import Supplies

HEADROOM = 1.25  # for fragmentation over a long run
PAIRS_SCORED = 8  # a full batch for FID's network


@dataclass(frozen=True, order=True)
class Memory:
    """Bytes."""

    card: float
    host: float


def runs_that_fit(setup: Setup, supplies: dict[str, Supplies], device: torch.device, host_bytes: float) -> int:
    """The caller has the GPU to itself, and `host_bytes` of its machine's memory go with it."""
    needs = []
    for base, parcels in supplies.items():
        needs += weigh_heaviest(setup, base, partial(footprint, dataset=parcels.unpack(), device=device))
    return count_fitting(needs, Memory(torch.cuda.mem_get_info(device)[1], host_bytes))


def count_fitting(needs: list[Memory], room: Memory) -> int:
    most = Memory(max(need.card for need in needs), max(need.host for need in needs))
    return max(1, int(min(room.card / most.card, room.host / most.host) / HEADROOM))


def weigh_heaviest(setup: Setup, name: str, weigh: Callable[[Settings], Memory]) -> list[Memory]:
    """Takes each searched key in turn to its heaviest value, then weighs every row with those values."""
    base, weighed = setup.study.bases[name], dict[str, Memory]()

    def need(row: str, searched: Keys, phase: Phase = "ablation") -> Memory:
        settings = setup.settings(name, row, searched, phase=phase)
        # A rate or a loss's weight takes memory only by being on.
        shape = json.dumps({k: bool(v) if isinstance(v, float) else v for k, v in settings.dotted().items()})
        if shape not in weighed:
            weighed[shape] = weigh(settings)
        return weighed[shape]

    heaviest: Keys = {}
    space = base.search.space if base.search else {}
    for key, dimension in sorted(space.items(), key=lambda entry: bool(entry[1].when)):  # conditions are settled first
        if dimension.when.items() <= setup.settings(name, BASE, heaviest).dotted().items():
            heaviest = max((heaviest | {key: value} for value in dimension.extremes), key=partial(need, BASE))
    for row in base.rows:
        need(row, heaviest)
        need(row, heaviest, "search" if base.search_of(row) else "ablation")
    return list(weighed.values())


def footprint(settings: Settings, dataset: Dataset, device: torch.device) -> Memory:
    """What a process takes that trains, validates and checkpoints with these settings."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    pace = measure_pace(settings, dataset, dataset.rows("train")[:PAIRS_SCORED], device)
    # A graph keeps its memory, and an epoch's short last step runs beside it.
    copies = 2 if settings.train.cuda_graph and settings.train.batch > 1 else 1
    free, total = torch.cuda.mem_get_info(device)
    context = total - free - torch.cuda.memory_reserved(device)  # CUDA's own, which each process has anew
    own = peak_memory(torch.device("cpu")) - psutil.Process().memory_info().shared  # all runs share the libraries
    return Memory(copies * peak_memory(device) + context, own + pace.checkpoint_bytes)
