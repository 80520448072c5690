"""Trains 100 settings from a shipped search space to their end, and keeps each validation's gain.

    python benchmarks/record_curves.py panet|cagan DATA

`search.py` replays these curves. Running this again trains only the settings that the file lacks.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import torch
from scipy.stats.qmc import Sobol

from sketchlab.config.load import load_study
from sketchlab.config.study import BASE
from sketchlab.hardware import fastest_precision
from sketchlab.preflight.setup import set_up
from sketchlab.record.events import Reported
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import Task, execute

SETTINGS = 100
EPOCHS = {"panet": 16, "cagan": 24}
SCALE = {"model.width": 8, "data.size": "64x48", "data.fit": "resize"}
SCORING = {
    "eval.size": "64x48",
    "eval.every": 1,
    "eval.metrics": "scoot,fsim",
    "eval.gain": "scoot,fsim",
    "train.ema": 0,
}


def study_of(model):
    recorded = {"search.space.train.ema": {"choice": [0, 0.999]}} if model == "panet" else {}  # as in its curves
    return load_study(f"{model}-search", SCALE | SCORING | recorded | {"train.epochs": EPOCHS[model]})


def curves_file(model):
    return Path(__file__).parent / "curves" / f"{model}.jsonl"


def value_at(dimension, share):
    if dimension.choice:
        return dimension.choice[int(share * len(dimension.choice))]
    low, high = dimension.bounds
    return float(f"{low * (high / low) ** share if dimension.log else low + (high - low) * share:.3g}")


def spread_over(space, start):
    """The paper's settings, then settings that fill the space evenly."""
    yield {key: start[key] for key in space}
    for shares in Sobol(len(space), rng=0).random(128)[: SETTINGS - 1]:
        drawn = {key: value_at(space[key], share) for key, share in zip(space, shares, strict=True)}
        yield {key: value for key, value in drawn.items() if space[key].when.items() <= drawn.items()}


def main(model, data):
    torch.set_num_threads(1)
    group, setup, path = ProcessGroup(torch.device("cpu")), set_up(study_of(model), data), curves_file(model)
    done = len(path.read_text().splitlines()) if path.exists() else 0
    space = setup.study.bases[BASE].search.space
    for searched in list(spread_over(space, setup.settings(BASE, BASE, {}).dotted()))[done:]:
        settings = setup.settings(BASE, BASE, searched).with_precision(fastest_precision(group.device))
        with tempfile.TemporaryDirectory() as folder:
            messages = list(execute(Task("curve", settings, setup.inputs[BASE].assets(), Folder.at(folder)), group))
        gains = [each.evaluation.scores["gain"] for each in messages if isinstance(each, Reported) and each.evaluation]
        curve = {"searched": searched, "gain": [round(gain, 4) if math.isfinite(gain) else None for gain in gains]}
        with path.open("a") as file:
            print(json.dumps(curve), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
