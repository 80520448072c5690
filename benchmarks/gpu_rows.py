"""A step, and runs for each GPU hour, beside the baseline. Each is measured in processes of its own."""

import math
import os
import statistics
import tempfile
import time
import timeit
from contextlib import suppress
from multiprocessing import get_context

import psutil
import torch

from measure import HEADER, import_baseline, row
from sketchlab.cluster.capacity import MOST_AT_ONCE
from sketchlab.planning.footprint import runs_that_fit
from sketchlab.planning.setup import set_up
from sketchlab.storage import Folder
from sketchlab.study.load import load_study
from sketchlab.study.spec import BASE
from sketchlab.training.hardware import fastest_precision
from sketchlab.training.loop import execute
from sketchlab.training.task import Task
from sketchlab.training.team import Team
from sketchlab.training.timing import Stopwatch

SPAWN = get_context("spawn")
STEPS_TIMED = 20
SHARING_SECONDS = 15
PATIENCE_SECONDS = 90  # for any one measurement, compiling included
WARM_UP_EPOCHS = 0.2


def print_rows(baseline, device):
    """Whether all of sketchlab's own measurements succeeded."""
    print(f"\n{HEADER}")
    ours = {}
    plain = {model: baseline and apart(baseline_step, baseline, model, device, False) for model in ("panet", "cagan")}
    for model, theirs in plain.items():
        for graph in (False, True):
            what = f"{model}{' with `train.cuda_graph`' * graph}"
            ours[model, graph] = apart(our_step, model, graph, device)
            show(f"step of {what}", theirs, ours[model, graph], 5)
            count = min(MOST_AT_ONCE, os.cpu_count(), apart(sharers, model, graph, device) or 0)
            ours[model, graph, count] = count and seconds_a_step_together(count, model, graph, device)
            show(f"GPU time a step, with {count} whole runs of {what} at once", theirs, ours[model, graph, count], 10)
    for model in plain if baseline else ():
        compiled = apart(baseline_step, baseline, model, device, True)
        show(f"step of {model} with `train.cuda_graph`, baseline under `torch.compile`", compiled, ours[model, True])
    return all(ours.values())


def show(what, theirs, ours, target=None):
    if theirs and ours:
        row(what, 1000 * theirs, 1000 * ours, target, "ms")
    else:
        cells = (f"{1000 * figure:.3g} ms" if figure else "not measured" for figure in (theirs, ours))
        print(f"| {what} | {' | '.join(cells)} | | |", flush=True)


def apart(work, *arguments):
    with SPAWN.Pool(1) as pool:
        return _outcome(pool.apply_async(work, arguments))


def _outcome(result):
    try:
        return result.get(PATIENCE_SECONDS)
    except Exception as error:
        print(f"A measurement failed, or took over {PATIENCE_SECONDS} s: {error!r}\n{error.__cause__ or ''}")
        return None


def baseline_step(baseline, model, device, compiled):
    literal = import_baseline(baseline)
    if compiled:
        initialised = literal.initialised
        literal.initialised = lambda network, place: torch.compile(initialised(network, place))
    step = literal.make_step(model, 1, 256, 256, str(device), False)
    return statistics.median(timeit.repeat(step, number=1, repeat=3 + STEPS_TIMED)[3:])  # each reads its loss back


def prepared(model, graph, device):
    keys = {"model.name": model, "train.cuda_graph": graph, "eval.metrics": "scoot,fsim"}
    setup = set_up(load_study({"name": model}, keys | {"train.precision": fastest_precision(device)}), None)
    return setup, setup.settings(BASE, BASE, {})


def our_step(model, graph, device):
    return Stopwatch(prepared(model, graph, device)[1], device).step(STEPS_TIMED)


def sharers(model, graph, device):
    setup, _ = prepared(model, graph, device)
    supplies = {BASE: setup.grounds[BASE].supplies()}
    return 2 if device.type == "cpu" else runs_that_fit(setup, supplies, device, psutil.virtual_memory().available)


def seconds_a_step_together(count, model, graph, device):
    with SPAWN.Manager() as manager, SPAWN.Pool(count) as pool:
        together = [(model, graph, device, manager.Barrier(count))] * count
        rates = _outcome(pool.starmap_async(steps_a_second, together, chunksize=1))
    return rates and 1 / sum(rates)


def steps_a_second(model, graph, device, barrier):
    """Of the real loop, validations included, from the moment that all runs are warm."""
    torch.set_num_threads(1)
    setup, settings = prepared(model, graph, device)
    began, steps = math.inf, 0

    def on_step(epochs):
        nonlocal began, steps
        if began == math.inf and epochs >= WARM_UP_EPOCHS:
            _finish(device)
            barrier.wait()
            began, steps = time.monotonic(), -1
        steps += 1
        if time.monotonic() - began > SHARING_SECONDS:
            raise TimeoutError

    with tempfile.TemporaryDirectory() as folder, suppress(TimeoutError):
        list(execute(Task("run", settings, setup.grounds[BASE].supplies(), Folder.at(folder)), Team(device), on_step))
        raise RuntimeError("The run ended before its time.")
    _finish(device)
    return steps / (time.monotonic() - began)


def _finish(device):
    if device.type == "cuda":
        torch.cuda.synchronize(device)
