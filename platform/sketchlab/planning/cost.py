"""What a study would run, and what that would cost on this machine."""

import math
import resource
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sketchlab.analysis.ablation import implied_changes
from sketchlab.analysis.workload import Stage, stages
from sketchlab.config.generators import count_parameters
from sketchlab.config.settings import Settings
from sketchlab.data.dataset import Dataset
from sketchlab.planning.setup import Ground, Setup
from sketchlab.planning.stale import Review
from sketchlab.progress import tracked
from sketchlab.record.state import State
from sketchlab.study.spec import BASE
from sketchlab.training.artist import Artist
from sketchlab.training.evaluation import FIRST_SHOWN, WORST_SHOWN, Evaluator
from sketchlab.training.team import Team
from sketchlab.training.timing import Stopwatch

STEPS_TIMED = 2
PAIRS_TIMED = 2
BYTES_A_WEIGHT = 4


@dataclass(frozen=True)
class Pace:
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
    kept_bytes: int | None = None
    checkpoint_bytes: int | None = None


def plan_rows(setup: Setup, state: State, review: Review, device: torch.device | None) -> list[RowPlan]:
    """Without a device, nothing is timed. A search is costed at its starting settings, with no trial stopped early."""
    rows = [(name, row) for name, base in setup.study.bases.items() for row in base.rows]
    plans = []
    for name, row in tracked(rows, "Timing", len(rows)):
        settings, ground = setup.settings(name, row, {}), setup.grounds[name]
        own = [stage for stage in stages(name, setup.study.bases[name]) if stage.row == row]
        done = {stage: _done(stage, state, review) for stage in own}
        parameters, most_runs = count_parameters(settings), sum(stage.most for stage in own)
        typed = setup.study.bases[name].rows[row]
        implied = implied_changes(setup.settings(name, BASE, {}).dotted(), settings.dotted(), typed)
        counts = name, row, parameters, sum(stage.count for stage in own), most_runs, sum(done.values()), implied
        if device is None:
            plans.append(RowPlan(*counts))
            continue
        staged = {stage: setup.settings(name, row, {}, phase=stage.phase) for stage in own}
        paces = {
            text: measure_pace(_possible(each, ground), ground.dataset, ground.splits.train[:PAIRS_TIMED], device)
            for text, each in {each.model_dump_json(): each for each in (settings, *staged.values())}.items()
        }
        pace, workers = paces[settings.model_dump_json()], setup.allocation.workers
        hours = {
            stage: _run_seconds(each, ground, paces[each.model_dump_json()], stage, workers) / 3600
            for stage, each in staged.items()
        }
        search = setup.study.bases[name].search_of(row)
        generators = most_runs if setup.study.keep == "all" else 1 + (search.confirm.top if search else 0)
        generators += 2 * (row == BASE)  # best/, and MLflow's logged model
        samples = most_runs * (_validations(settings) + 1) * 2  # MLflow has a copy
        plans.append(
            RowPlan(
                *counts,
                step_seconds=pace.step,
                hours=sum(max(0, stage.count - done[stage]) * hours[stage] for stage in own),
                most_hours=sum(max(0, stage.most - done[stage]) * hours[stage] for stage in own),
                kept_bytes=generators * parameters * BYTES_A_WEIGHT + samples * pace.samples_bytes,
                checkpoint_bytes=pace.checkpoint_bytes,
            )
        )
    return plans


def peak_memory(device: torch.device) -> int:
    """Bytes that the heaviest run so far took: on the GPU, or else of this whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _done(stage: Stage, state: State, review: Review) -> int:
    runs = state.runs_of(stage.base, stage.row, stage.phase)
    lost = {*review.stale, *review.unwanted, *review.untestable}
    return sum(not run.lacks_work(test=False) and run.id not in lost for run in runs)


def _validations(settings: Settings) -> int:
    return math.ceil(settings.train.epochs / settings.eval.every)


def _run_seconds(settings: Settings, ground: Ground, pace: Pace, stage: Stage, workers: int) -> float:
    """Summed over its workers."""
    steps = settings.train.epochs * math.ceil(len(ground.splits.train) / (settings.train.batch * workers))
    scored = _validations(settings) * len(ground.splits.val) + (stage.phase == "ablation") * len(ground.splits.test)
    return steps * pace.step * workers + scored * pace.pair


def _possible(settings: Settings, ground: Ground) -> Settings:
    if "fid" in ground.missing_weights:
        settings = settings.changed("eval", metrics=())
    return settings.changed("loss", perceptual=0) if "perceptual" in ground.missing_weights else settings


def measure_pace(settings: Settings, dataset: Dataset, rows: Sequence[int], device: torch.device) -> Pace:
    """`rows` are the pairs to score: training pairs, since a plan must not open the test set."""
    watch = Stopwatch(settings, device)
    step = watch.step(STEPS_TIMED)
    evaluator = Evaluator(dataset, "val", rows, settings, Team(device))
    artist, strips = Artist(settings, watch.gan.generator, 0), []
    scoring = watch.median(lambda: strips.append(evaluator.evaluate(artist)[1]), 1)
    generator, discriminator = (
        sum(p.numel() for p in net.parameters()) for net in (watch.gan.generator, watch.gan.discriminator)
    )
    # Each weight has Adam's two moments, and the generator its best copy and perhaps an average.
    weights = 3 * (generator + discriminator) + generator * (1 + bool(settings.train.ema))
    return Pace(
        step, scoring / len(rows), weights * BYTES_A_WEIGHT, len(strips[0]) * (FIRST_SHOWN + WORST_SHOWN) // len(rows)
    )
