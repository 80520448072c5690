"""A trial's overhead and a whole study, each beside the stock stack."""

import json
import sys
from pathlib import Path

from measure import SKETCHLAB, row, run, write_faces
from sketchlab.record.journal import Record
from sketchlab.storage import Folder

STOCK = sys.executable, Path(__file__).with_name("stock_stack.py")
SPACE = {"train.lr": {"log": [5e-5, 1e-3]}, "loss.lambda": {"log": [1, 300]}}
ONE_CPU = {"gpus": 0, "cpus": 1}
TINY_TRIALS = 100

# Both models at the papers' size and width. Both sides train every run to its end, so the work is the same.
STUDY = {
    "base": {
        "train.epochs": 2,
        "data.val": 0.2,
        "data.fit": "resize",
        "eval.metrics": ["scoot", "fsim"],
        "eval.gain": ["scoot", "fsim"],
        "train.ema": 0,
    },
    "search": {"trials": 2, "space": SPACE, "early_stopping": False, "confirm": {"top": 1}},
    "ablation": {"seeds": 1},
    "bases": {
        "panet": {"base": {"model.name": "panet"}, "ablation": {"variants": {"one grid": {"model.regions": [3]}}}},
        "cagan": {"base": {"model.name": "cagan"}, "ablation": {"variants": {"plain L1": {"loss.pixel": "l1"}}}},
    },
    "resources": ONE_CPU,
}


def run_ours(folder, study, faces):
    (path := folder / "study.json").write_text(json.dumps(study))  # JSON is YAML too
    ran = run(*SKETCHLAB, "run", path, "--data", faces, "--out", folder / "ours")
    return ran, Record(Folder.at(folder / "ours/study")).state


def overhead(baseline, folder):
    """The stock trial does nothing at all. Ours builds a model, takes a step, validates and saves."""
    least = {"model": {"name": "cgan", "width": 1}, "data": {"size": 16, "val": 0.3}, "train": {"epochs": 1}}
    least["eval"] = {"size": 16, "metrics": ["scoot", "fsim"], "gain": ["scoot", "fsim"]}
    search = {"trials": TINY_TRIALS, "space": SPACE, "confirm": {"top": 1}}
    study = {"base": least, "search": search, "resources": ONE_CPU | {"concurrency": 1}}
    _, state = run_ours(folder, study, write_faces(folder / "faces", 3, 1))
    starts = [trial.proposal.time for trial in state.runs_of("base", "base", "search")]
    each = (starts[-1] - starts[1]) / (TINY_TRIALS - 2)  # the first also starts the actor
    stock = run(*STOCK, "empty", baseline, folder).figure
    row("overhead of a one-worker trial, which must be under 0.5 s", stock, each, round(stock / 0.5))


def whole_study(baseline, folder):
    ran, state = run_ours(folder, STUDY, write_faces(folder / "faces", 5, 2))
    assert all(each.status == "finished" for each in state.active())
    inside = sum(each.seconds for each in state.active()) / state.declared.allocation.concurrency / ran.seconds
    what = f"a whole study of {len(state.runs)} runs, {inside:.0%} of ours spent inside them"
    row(what, run(*STOCK, "study", baseline, folder).seconds, ran.seconds, 5)
