"""How many runs an ablation on real faces needs to find a fixed difference in Scoot, against release d3ad545.

python benchmarks/runs_needed.py PAIRS OUT

Every pair trains, as in the papers' studies. That release took the same training steps and kept the last one's weights,
so its scores are each run's plain ones.
"""

import argparse
import math
import sys
from bisect import bisect_left
from pathlib import Path

import numpy as np
from scipy import stats

import sketchlab
from sketchlab.analysis.looks import Design
from sketchlab.analysis.verdicts import Verdict, judge

DIFFERENCES, POWER = (0.01, 0.005), 0.8  # the margin is half of the difference
STUDIES, MOST_SEEDS = 1500, 1000  # simulated

# The averaging was chosen on the JPEG copy of CUHK, with cGAN at width 8 and 80x64, and PANet at width 4 and 60x48.
ABLATIONS = {
    "U-Net": (
        {"model.name": "cgan", "model.width": 12, "data.size": "128x96", "train.epochs": 18},
        {"masks": {"model.inputs": "both"}, "loss": {"loss.pixel": "compositional"}, "more L1": {"loss.lambda": 20}},
    ),
    "example": (
        {"model.name": "nets:Generator", "model.width": 8, "data.size": "96x80", "train.epochs": 20, "train.lr": 1e-3},
        {"no skip": {"model.skip": False}, "no blocks": {"model.blocks": 0}, "less L1": {"loss.lambda": 30}},
    ),
    "PANet": (
        {"model.name": "panet", "model.width": 6, "data.size": "50x40", "train.epochs": 12, "train.lr": 1e-3},
        {"no CAPM": {"model.regions": []}, "plain": {"model.deformable": False}, "one grid": {"model.regions": [3]}},
    ),
}


def found_then(scores: np.ndarray, row: int, margin: float) -> bool:
    """A paired t test on the row's own variance, with Bonferroni's correction."""
    differences = scores[row] - scores[0]
    critical = stats.t.isf(0.05 / (len(scores) - 1) / 2, len(differences) - 1)
    return differences.mean() > max(critical * differences.std(ddof=1) / math.sqrt(len(differences)), margin)


def found_now(scores: np.ndarray, row: int, margin: float) -> bool:
    comparisons, seeds = [{each: 1, 0: -1} for each in range(1, len(scores))], scores.shape[1]
    decisions = judge(dict(enumerate(scores.tolist())), comparisons, Design(seeds, seeds, margin))
    return decisions[row - 1].verdict is Verdict.BETTER


def runs_for_power(measured: np.ndarray, found, difference: float) -> int:
    """With a fixed number of seeds, normal scores that have the measured covariance, and one row at a time ahead."""
    rows, seeds = len(measured), range(3, MOST_SEEDS)

    def has_power(count: int) -> bool:
        noise = np.random.default_rng(0).multivariate_normal(np.zeros(rows), np.cov(measured), (STUDIES, count))
        ahead = 1 + np.arange(STUDIES) % (rows - 1)
        studies = noise.swapaxes(1, 2) + difference * np.eye(rows)[ahead, :, None]
        return np.mean([found(*each, difference / 2) for each in zip(studies, ahead, strict=True)]) >= POWER

    return rows * seeds[bisect_left(seeds, True, key=has_power)]


def measure(pairs: Path, out: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    header = "model", "paired SD at d3ad545", "now", "correlation now", *(f"runs for {100 * x:g}" for x in DIFFERENCES)
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, (base, variants) in ABLATIONS.items():
        scoring = {"eval.size": base["data.size"], "eval.metrics": ["scoot"], "eval.gain": ["scoot", "fsim"]}
        study = {"name": name, "base": base | scoring | {"data.fit": "resize", "data.val": 0}, "objective": "scoot"}
        results = sketchlab.run(study | {"ablation": {"seeds": 8, "variants": variants}}, pairs, out)
        tests = results.evaluations.query("split == 'test'").pivot(index="variant", columns="seed")
        then, now = (tests[column].loc[["base", *variants]].to_numpy(float) for column in ("plain_scoot", "scoot"))
        cells = [f"{100 * math.sqrt((each[1:] - each[0]).var(1, ddof=1).mean()):.2f}" for each in (then, now)]
        cells.append(f"{np.corrcoef(now)[0, 1:].mean():.2f}")
        for difference in DIFFERENCES:
            before, after = runs_for_power(then, found_then, difference), runs_for_power(now, found_now, difference)
            cells.append(f"{after} of {before}: {after / before:.2f}{', **missed**' * (after > before / 4)}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def runs_needed(baseline: Path, folder: Path) -> None:
    """The part of `make bench`, whose faces lie beside the baseline."""
    measure(baseline.parents[1] / "data/cuhk-png.csv", folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a data set with masks")
    parser.add_argument("out", type=Path, help="where the studies are kept, and resumed from")
    measure(**vars(parser.parse_args()))
