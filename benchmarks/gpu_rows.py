"""A step, and runs for each GPU hour, beside the baseline. Each is measured in processes of its own."""

import os
import statistics
import tempfile
import time
import timeit
import traceback
from multiprocessing import get_context

import psutil
import torch

from measure import HEADER, import_baseline, row
from sketchlab.config.load import load_study
from sketchlab.config.study import BASE
from sketchlab.engine.capacity import MAX_CONCURRENCY
from sketchlab.hardware import fastest_precision
from sketchlab.preflight.cost import runs_that_fit
from sketchlab.preflight.setup import set_up
from sketchlab.record.events import Reported
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import Task, execute
from sketchlab.training.timing import StepTimer

PROCESSES = get_context("spawn")
DEADLINE = time.monotonic() + 9 * 60  # for the whole check
TIMEOUT_SECONDS = 90  # for any one measurement, compiling included
STEPS_TIMED = 20

# On CUHK, a run validates 13 pairs after 750 steps. In the same proportion, these validate 3 after 180.
SHORT_RUN = {
    "train.epochs": 8,
    "eval.every": 4,
    "data.val": 0.06,
    "eval.metrics": "scoot,fsim",
    "eval.gain": "scoot,fsim",
    "train.ema": 0,
}


def print_rows(baseline, device):
    """Whether all of sketchlab's own measurements succeeded."""
    print(f"\n{HEADER}", flush=True)
    ours = {}
    plain = {
        model: baseline and in_subprocess(baseline_step, baseline, model, device, False) for model in ("panet", "cagan")
    }
    for model, theirs in plain.items():
        for graph in (False, True):
            what = f"{model}{' with `train.cuda_graph`' * graph}"
            ours[model, graph], fit = in_subprocess(our_step, model, graph, device) or (None, 0)
            show(f"step of {what}", theirs, ours[model, graph], 5)
            count = min(MAX_CONCURRENCY, len(os.sched_getaffinity(0)), fit)
            ours[model, graph, count] = count and concurrent_seconds_per_step(count, model, graph, device)
            show(f"GPU time a step, with {count} whole runs of {what} at once", theirs, ours[model, graph, count], 10)
    for model in plain if baseline else ():
        compiled = in_subprocess(baseline_step, baseline, model, device, True)
        show(f"step of {model} with `train.cuda_graph`, baseline under `torch.compile`", compiled, ours[model, True])
    return all(ours.values())


def show(what, theirs, ours, target=None):
    if theirs and ours:
        row(what, 1000 * theirs, 1000 * ours, target, "ms")
    else:
        cells = (f"{1000 * figure:.3g} ms" if figure else "not measured" for figure in (theirs, ours))
        print(f"| {what} | {' | '.join(cells)} | | |", flush=True)


def in_subprocess(work, *arguments):
    with PROCESSES.Pool(1) as pool:
        return _outcome(pool.apply_async(work, arguments))


def _outcome(result):
    try:
        return result.get(max(0, min(TIMEOUT_SECONDS, DEADLINE - time.monotonic())))
    except Exception as error:
        print(f"A measurement failed, or ran out of time: {error!r}\n{error.__cause__ or ''}", flush=True)
        return None


def baseline_step(baseline, model, device, compiled):
    literal = import_baseline(baseline)
    if compiled:
        initialised = literal.initialised
        literal.initialised = lambda network, place: torch.compile(initialised(network, place))
    step = literal.make_step(model, 1, 256, 256, str(device), False)
    return statistics.median(timeit.repeat(step, number=1, repeat=3 + STEPS_TIMED)[3:])  # each reads its loss back


def prepared(model, graph, device):
    keys = {"model.name": model, "train.cuda_graph": graph, "train.precision": fastest_precision(device)}
    if device.type == "cpu":  # a dry run
        keys |= {"model.width": 2, "data.size": 32, "eval.size": 32}
    setup = set_up(load_study({"name": model}, SHORT_RUN | keys), None)
    return setup, setup.settings(BASE, BASE, {}), setup.inputs[BASE].assets()


def our_step(model, graph, device):
    """Its seconds, and how many such runs fit."""
    setup, settings, assets = prepared(model, graph, device)
    room = psutil.virtual_memory().available
    fit = runs_that_fit(setup, {BASE: assets}, device, room) if device.type == "cuda" else 2
    return StepTimer(settings, device).step(STEPS_TIMED), fit


def concurrent_seconds_per_step(count, model, graph, device):
    with PROCESSES.Manager() as manager, PROCESSES.Pool(count) as pool:
        together = [(model, graph, device, manager.Barrier(count))] * count
        spans = _outcome(pool.starmap_async(timed_run, together, chunksize=1))
    return spans and max(seconds for seconds, _ in spans) / sum(steps for _, steps in spans)


def timed_run(model, graph, device, barrier):
    """Seconds and steps of the real loop, from its first validation to its second. All runs start timing together."""
    torch.set_num_threads(1)
    try:
        _, settings, assets = prepared(model, graph, device)
        with tempfile.TemporaryDirectory() as folder:
            steps = []
            messages = execute(Task("run", settings, assets, Folder.at(folder)), ProcessGroup(device), steps.append)
            validations = (message for message in messages if isinstance(message, Reported) and message.evaluation)
            next(validations)
            barrier.wait()
            began, before = time.monotonic(), len(steps)
            next(validations)
            return time.monotonic() - began, len(steps) - before
    except Exception:
        traceback.print_exc()
        barrier.abort()
        raise
