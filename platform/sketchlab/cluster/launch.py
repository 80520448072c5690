"""Runs a checked study on the cluster."""

import math
from dataclasses import replace

from sketchlab.analysis.progress import is_finished, stages
from sketchlab.cluster.nodes import check_nodes_share, dead_nodes, measure_on_a_worker, precision_on_workers, survey
from sketchlab.cluster.session import session
from sketchlab.cluster.tuning import run_with_tune
from sketchlab.cluster.worker import worker_device
from sketchlab.engine.capacity import allocate
from sketchlab.engine.runner import StudyRunner
from sketchlab.hardware import fastest_precision
from sketchlab.preflight.setup import Setup
from sketchlab.preflight.stale import declare, refuse_stale_work
from sketchlab.progress import Progress, say
from sketchlab.record.events import Allocation, StudySpec
from sketchlab.record.journal import Record
from sketchlab.record.state import State


def run_on_cluster(setup: Setup, record: Record, rerun: bool, keep_stale: bool) -> str | None:
    """Runs what is missing. Returns why it stopped early, if it did."""
    study, state = setup.study, record.state
    with session(record.folder, setup.own_code):
        nodes = survey()
        runs = sum(stage.count for name, base in setup.spec.bases.items() for stage in stages(name, base))
        allocation = allocate(study.resources, nodes, runs)
        densest = allocate(study.resources, nodes, runs, fit_on_a_gpu=runs)
        alone = sum(kind.count for kind in nodes) == 1
        shared_folder = None if alone else record.folder / "assets"
        check_nodes_share(record.folder)
        if state.runs:
            precision = state.declared.precision  # it is decided once, whatever machines join later
        elif alone and not allocation.gpus:
            precision = fastest_precision(worker_device(allocation))
        else:
            precision = precision_on_workers(allocation, _fewest_unshared(densest), record.folder)
        setup = replace(setup, allocation=allocation, precision=precision)
        review = refuse_stale_work(setup, record, rerun, keep_stale)
        has_work = review.stale or review.unscored or _has_work(state, setup.spec)
        if densest.whole_cards and has_work:  # without work, no GPU machine need start
            say("Measuring how many runs fit on a GPU.")
            allocation = allocate(study.resources, nodes, runs, measure_on_a_worker(setup, shared_folder))
        elif densest.whole_cards and state.declared.allocation.whole_cards:  # keep the earlier measurement
            allocation = allocate(study.resources, nodes, runs, round(1 / state.declared.allocation.gpus))
        setup = replace(setup, allocation=allocation)
        declare(setup, record, review)
        workers = "1 worker" if allocation.workers == 1 else f"{allocation.workers} DDP workers"
        say(f"Study {study.name}, in {record.folder}")
        say(f"{runs} runs or more, {allocation.concurrency} at a time, each on {workers} with {allocation.each}")

        runner = StudyRunner(setup, record, shared_folder, dead_nodes)
        try:
            with Progress(study.name) as progress:
                run_with_tune(runner, allocation, study.resources.timeout, progress)
        finally:
            runner.interrupt()
    return runner.halted


def _has_work(state: State, study: StudySpec) -> bool:
    if not state.runs:
        return True
    is_spent = state.gpu_hours >= (study.gpu_hours or math.inf)
    has_failures = any(run.status == "failed" for run in state.active())  # they are tried again
    return not is_spent and (state.study.bases != study.bases or has_failures or not is_finished(state))


def _fewest_unshared(densest: Allocation) -> int:
    """How many workers, each with its own GPU, take up the machines that the study is sure to need."""
    return math.ceil(densest.concurrency * densest.workers * (densest.gpus if densest.whole_cards else 1))
