"""How many runs an ablation on real faces needs to find a fixed difference in Scoot, against release d3ad545.

python benchmarks/runs_needed.py PAIRS OUT [MODEL ...]

That release took the same training steps, so each run is trained once and judged in both ways. Finished runs are kept
in OUT, and are not trained again.
"""

import argparse
import copy
import json
import math
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from sketchlab.analysis.looks import Design
from sketchlab.analysis.verdicts import Verdict, judge
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import prepare
from sketchlab.hardware import fastest_precision
from sketchlab.inference.predictor import Predictor
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator
from sketchlab.training.loop import Task, Trainer

sys.path.append(str(Path(__file__).parents[1] / "examples"))

SEEDS = range(1, 9)
DIFFERENCE, MARGIN, POWER = 0.01, 0.005, 0.8  # one point of Scoot, and the default margin
STUDIES = 1000  # simulated for each number of seeds
CPU = ProcessGroup(torch.device("cpu"))

# The averaging was chosen on the JPEG copy of CUHK, with cGAN at width 8 and 80x64, and PANet at width 4 and 60x48.
ABLATIONS = {
    "CA-GAN": (
        {"model.name": "cagan", "model.width": 12, "data.size": "96x80", "train.epochs": 24},
        [{"model.inputs": "image"}, {"loss.pixel": "l1"}, {"loss.balanced": False}],
    ),
    "examples/nets.py": (
        {"model.name": "nets:Generator", "model.width": 8, "data.size": "72x56", "train.epochs": 24, "train.lr": 1e-3},
        [{"model.skip": False}, {"model.blocks": 0}, {"loss.lambda": 30}],
    ),
    "PANet": (
        {"model.name": "panet", "model.width": 6, "data.size": "50x40", "train.epochs": 16, "train.lr": 1e-3},
        [{"model.regions": []}, {"model.deformable": False}, {"model.regions": [3]}],
    ),
}


class BothWays(Trainer):
    """Also keeps what d3ad545 kept: the plain weights with the best validation gain of Scoot and FSIM."""

    released, released_gain = None, -math.inf

    def evaluator(self, split: str) -> Evaluator:
        settings = self.settings.changed("eval", gain=("scoot", "fsim"))
        return Evaluator(self.dataset, split, getattr(self.splits, split), settings, CPU)

    def _train_epoch(self, gan, batches, epoch):
        losses = super()._train_epoch(gan, batches, epoch)
        if epoch % self.settings.eval.every == 0:
            gain = self.evaluator("val").evaluate(Predictor(self.settings, gan.generator, epoch))[0].scores["gain"]
            if gain > self.released_gain:
                self.released, self.released_gain = Predictor(self.settings, copy.deepcopy(gan.generator), epoch), gain
        return losses


def train(pairs: Path, out: Path, model: str, row: int, seed: int) -> list[float]:
    """The test Scoot at d3ad545, and now."""
    result = out / f"{Path(model).stem}-{row}-{seed}.json"
    if not result.exists():
        torch.set_num_threads(1)
        base, variants = ABLATIONS[model]
        keys = {"data.fit": "resize", "eval.size": base["data.size"], "eval.metrics": ["scoot"], "eval.every": 4}
        settings = resolve(base | keys | [{}, *variants][row] | {"train.seed": seed})
        with tempfile.TemporaryDirectory() as scratch:
            precise, assets = settings.with_precision(fastest_precision(CPU.device)), Assets.of(prepare(pairs))
            trainer = BothWays(Task("run", precise, assets, Folder.at(scratch)), CPU, lambda _: None)
            list(trainer.messages())
            kept = trainer.released, Predictor.load(scratch, "cpu")
            result.write_text(
                json.dumps([trainer.evaluator("test").evaluate(each)[0].scores["scoot"] for each in kept])
            )
    return json.loads(result.read_text())


def found_then(scores: np.ndarray, row: int) -> bool:
    """A paired t test on the row's own variance, with Bonferroni's correction."""
    differences = scores[row] - scores[0]
    critical = stats.t.isf(0.05 / (len(scores) - 1) / 2, len(differences) - 1)
    return differences.mean() > max(critical * differences.std(ddof=1) / math.sqrt(len(differences)), MARGIN)


def found_now(scores: np.ndarray, row: int) -> bool:
    comparisons, seeds = [{each: 1, 0: -1} for each in range(1, len(scores))], scores.shape[1]
    decisions = judge(dict(enumerate(scores.tolist())), comparisons, Design(seeds, seeds, MARGIN))
    return decisions[row - 1].verdict is Verdict.BETTER


def runs_for_power(measured: np.ndarray, found) -> int:
    """With a fixed number of seeds, normal scores that have the measured covariance, and one row at a time ahead."""
    rows, seeds = len(measured), range(3, 401)

    def has_power(count: int) -> bool:
        noise = np.random.default_rng(0).multivariate_normal(np.zeros(rows), np.cov(measured), (STUDIES, count))
        ahead = 1 + np.arange(STUDIES) % (rows - 1)
        studies = noise.swapaxes(1, 2) + DIFFERENCE * np.eye(rows)[ahead, :, None]
        return np.mean(list(map(found, studies, ahead))) >= POWER

    high = next(count for count in (8, 16, 32, 64, 128, 400) if has_power(count))
    return rows * next(count for count in seeds[high // 2 - 3 : high] if has_power(count))


def measure(pairs: Path, out: Path, models) -> None:
    prepare(pairs)
    out.mkdir(parents=True, exist_ok=True)
    print(
        "\n| model | paired SD at d3ad545 | now | correlation now | runs at d3ad545 | now | share |\n"
        + "|---" * 7
        + "|"
    )
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        for model in models:
            rows = [pool.map(partial(train, pairs, out, model, row), SEEDS) for row in range(4)]
            then, now = np.array([list(row) for row in rows]).transpose(2, 0, 1)
            spreads = (f"{100 * math.sqrt((each[1:] - each[0]).var(1, ddof=1).mean()):.2f}" for each in (then, now))
            before, after = runs_for_power(then, found_then), runs_for_power(now, found_now)
            cells = model, *spreads, f"{np.corrcoef(now)[0, 1:].mean():.2f}", before, after, f"{after / before:.2f}"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def runs_needed(baseline: Path, folder: Path) -> None:
    """The part of `make bench`, whose faces lie beside the baseline."""
    measure(baseline.parents[1] / "data/cuhk-png.csv", folder, ABLATIONS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a data set with masks")
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="*", default=list(ABLATIONS))
    arguments = parser.parse_args()
    measure(arguments.pairs, arguments.out, arguments.models)
