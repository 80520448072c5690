"""What a study would run, and the time, disk and memory that its runs would take."""

import gc
import json
import math
import resource
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import psutil
import torch

from sketchlab.analysis.ablation import implied_changes
from sketchlab.analysis.comparisons import Ablation, design_of
from sketchlab.analysis.estimates import residual_squares
from sketchlab.analysis.power import sensitivity
from sketchlab.analysis.progress import Stage, stages
from sketchlab.config.generators import outline
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE
from sketchlab.data.dataset import Dataset
from sketchlab.inference.predictor import Predictor
from sketchlab.preflight.inputs import BaseInputs
from sketchlab.preflight.setup import Setup
from sketchlab.preflight.stale import Review
from sketchlab.progress import tracked
from sketchlab.record.events import Phase
from sketchlab.record.state import State
from sketchlab.training.assets import Assets
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import FIRST_SHOWN, WORST_SHOWN, Evaluator
from sketchlab.training.timing import StepTimer

STEPS_TIMED = 2
PAIRS_TIMED = 2
BYTES_A_WEIGHT = 4


@dataclass(frozen=True)
class Timing:
    step: float  # seconds
    pair: float  # seconds to draw and score one
    checkpoint_bytes: int
    samples_bytes: int  # of one evaluation


@dataclass(frozen=True)
class RowPlan:
    base: str
    name: str
    parameters: int
    runs: int
    most_runs: int  # if its verdict stays open to the last seed
    runs_done: int
    implied: dict[str, tuple[Any, Any]]  # defaults that differ from the base's: the base's value, then its own
    step_seconds: float | None = None
    hours: float | None = None  # of one worker, for the runs that are still to come
    most_hours: float | None = None
    seed_hours: float | None = None  # of one more run of the ablation
    kept_bytes: int | None = None
    checkpoint_bytes: int | None = None


def plan_rows(setup: Setup, state: State, review: Review, device: torch.device | None) -> list[RowPlan]:
    """Without a device, nothing is timed. A search is costed at its starting settings, with no trial stopped early."""
    rows = [(name, row) for name, base in setup.study.bases.items() for row in base.rows]
    plans = []
    for name, row in tracked(rows, "Timing", len(rows)):
        settings, inputs = setup.settings(name, row, {}), setup.inputs[name]
        own = [stage for stage in stages(name, setup.spec.bases[name]) if stage.row == row]
        done = {stage: _done(stage, state, review) for stage in own}
        parameters, most_runs = outline(settings).parameters, sum(stage.most for stage in own)
        typed = setup.study.bases[name].rows[row]
        implied = implied_changes(setup.settings(name, BASE, {}).dotted(), settings.dotted(), typed)
        counts = name, row, parameters, sum(stage.count for stage in own), most_runs, sum(done.values()), implied
        if device is None:
            plans.append(RowPlan(*counts))
            continue
        staged = {stage: setup.settings(name, row, {}, phase=stage.phase) for stage in own}
        timings = {
            text: measure_timing(_possible(each, inputs), inputs.dataset, inputs.splits.train[:PAIRS_TIMED], device)
            for text, each in {each.model_dump_json(): each for each in (settings, *staged.values())}.items()
        }
        timing, workers = timings[settings.model_dump_json()], setup.allocation.workers
        hours = {
            stage: _run_seconds(each, inputs, timings[each.model_dump_json()], stage, workers) / 3600
            for stage, each in staged.items()
        }
        search = setup.study.bases[name].search_of(row)
        seeds = setup.spec.bases[name].max_seeds if setup.study.keep == "ablation" else 1
        generators = most_runs if setup.study.keep == "all" else seeds + (search.confirm.top if search else 0)
        generators += 2 * (row == BASE)  # best/, and MLflow's logged model
        samples = most_runs * (_validations(settings) + 1) * 2  # MLflow has a copy
        plans.append(
            RowPlan(
                *counts,
                step_seconds=timing.step,
                hours=sum(max(0, stage.count - done[stage]) * hours[stage] for stage in own),
                most_hours=sum(max(0, stage.most - done[stage]) * hours[stage] for stage in own),
                seed_hours=sum(each for stage, each in hours.items() if stage.phase == "ablation"),
                kept_bytes=generators * parameters * BYTES_A_WEIGHT + samples * timing.samples_bytes,
                checkpoint_bytes=timing.checkpoint_bytes,
            )
        )
    return plans


@dataclass(frozen=True)
class PowerPlan:
    """What a base's ablation is likely to find."""

    base: str
    seeds: int
    effect: float  # the smallest that it finds with 80% power
    unit: str  # the objective once runs exist; until then "SD", the deviation of a difference between two paired runs
    seeds_to_halve: int | None
    runs_to_halve: int | None  # beyond those up to `seeds.max`
    hours_to_halve: float | None


def plan_power(setup: Setup, state: State, rows: list[RowPlan]) -> list[PowerPlan]:
    """The spread is that of the recorded runs of the base, even if an edit has made them stale."""
    plans = []
    for base, spec in setup.spec.bases.items():
        objective, comparisons = setup.inputs[base].objective, [each.weights for each in spec.comparisons]
        is_known = bool(state.runs) and base in state.study.bases and state.study.objective == objective.name
        recorded = Ablation(state, base) if is_known else None
        squares, degrees = residual_squares(recorded.scores(objective.name)) if recorded else (0, 0)
        design = design_of(spec, objective, recorded.design.history if recorded else ())
        if squares and degrees:
            found, unit = sensitivity(comparisons, design, math.sqrt(squares / degrees)), objective.name
        else:
            found, unit = sensitivity(comparisons, replace(design, margin=0), math.sqrt(0.5)), "SD"
        if found:
            more = found.seeds_to_halve and found.seeds_to_halve - found.seeds
            compared = [row for row in rows if row.base == base and any(row.name in each for each in comparisons)]
            hours = more and more * sum(row.seed_hours or 0 for row in compared)
            cost = found.seeds_to_halve, more and more * len(compared), hours or None
            plans.append(PowerPlan(base, found.seeds, found.effect, unit, *cost))
    return plans


def peak_memory(device: torch.device) -> int:
    """Bytes that the heaviest run so far took: on the GPU, or else of this whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _done(stage: Stage, state: State, review: Review) -> int:
    kept = (
        run
        for run, of in review.kept.items()
        if (of.base, of.variant, of.phase) == (stage.base, stage.row, stage.phase)
    )
    return sum(not state.runs[run].lacks_work(test=False) and run not in review.untestable for run in kept)


def _validations(settings: Settings) -> int:
    return math.ceil(settings.train.epochs / settings.eval.every)


def _run_seconds(settings: Settings, inputs: BaseInputs, timing: Timing, stage: Stage, workers: int) -> float:
    """Summed over its workers."""
    steps = settings.train.epochs * math.ceil(len(inputs.splits.train) / (settings.train.batch * workers))
    tests = (stage.phase == "ablation") * (2 if settings.train.ema else 1)  # the plain weights are tested too
    scored = _validations(settings) * len(inputs.splits.val) + tests * len(inputs.splits.test)
    return steps * timing.step * workers + scored * timing.pair


def _possible(settings: Settings, inputs: BaseInputs) -> Settings:
    scorable = tuple(name for name, metric in inputs.metrics.items() if metric.network not in inputs.missing_weights)
    metrics = (*scorable, *settings.eval.own_metrics.values())
    settings = settings.changed("eval", metrics=metrics, gain=tuple(set(settings.eval.gain) & set(scorable)))
    return settings.changed("loss", perceptual=0) if "perceptual_network" in inputs.missing_weights else settings


def measure_timing(settings: Settings, dataset: Dataset, rows: Sequence[int], device: torch.device) -> Timing:
    """`rows` are the pairs to score: training pairs, since a plan must not open the test set."""
    timer = StepTimer(settings, device)
    step = timer.step(STEPS_TIMED)
    evaluator = Evaluator(dataset, "val", rows, settings, ProcessGroup(device))
    predictor, strips = Predictor(settings, timer.gan.generator, 0), []
    scoring = timer.median(lambda: strips.append(evaluator.evaluate(predictor)[1]), 1)
    generator, discriminator = (
        sum(p.numel() for p in net.parameters()) for net in (timer.gan.generator, timer.gan.discriminator)
    )
    # Each weight has Adam's two moments, and the generator its best copy and perhaps an average.
    weights = 3 * (generator + discriminator) + generator * (1 + bool(settings.train.ema))
    return Timing(
        step, scoring / len(rows), weights * BYTES_A_WEIGHT, len(strips[0]) * (FIRST_SHOWN + WORST_SHOWN) // len(rows)
    )


HEADROOM = 1.25  # for fragmentation over a long run
PAIRS_SCORED = 8  # a full batch for FID's network


@dataclass(frozen=True, order=True)
class Memory:
    """Bytes."""

    card: float
    host: float


def runs_that_fit(setup: Setup, assets: dict[str, Assets], device: torch.device, host_bytes: float) -> int:
    """The caller has the GPU to itself, and `host_bytes` of its machine's memory go with it."""
    needs = []
    for base, files in assets.items():
        needs += weigh_heaviest(setup, base, partial(footprint, dataset=files.unpack(), device=device))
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
    timing = measure_timing(settings, dataset, dataset.rows("train")[:PAIRS_SCORED], device)
    # A graph keeps its memory, and an epoch's short last step runs beside it.
    copies = 2 if settings.train.cuda_graph and settings.train.batch > 1 else 1
    free, total = torch.cuda.mem_get_info(device)
    context = total - free - torch.cuda.memory_reserved(device)  # CUDA's own, which each process has anew
    own = peak_memory(torch.device("cpu")) - psutil.Process().memory_info().shared  # all runs share the libraries
    return Memory(copies * peak_memory(device) + context, own + timing.checkpoint_bytes)
