"""How many runs an ablation on real faces needs to find a fixed difference in Scoot, against release d3ad545.

python benchmarks/runs_needed.py PAIRS OUT

Every pair trains, as in the papers' studies. That release took the same training steps and kept the last one's weights,
so its scores are each run's plain ones.
"""

import argparse
import math
import sys
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import sketchlab
from sketchlab.analysis.looks import Design, critical_t
from sketchlab.analysis.verdicts import Verdict, judge
from verdicts import finish

DIFFERENCES, POWER = (0.01, 0.005), 0.8  # the margin is half of the difference
STUDIES, MOST_SEEDS = 1000, 400  # simulated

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


def study_then(scores: np.ndarray, design: Design) -> tuple[list[bool], int]:
    """As at d3ad545: each row by itself, on its own variance, with Bonferroni's correction and all of the error spent.

    Gives whether each variant is found to help, and the runs that the study takes.
    """
    design = replace(design, error_rate=design.error_rate / design.spent[design.max_seeds])
    levels, found, seeds = [design.level(look, len(scores) - 1) for look in design.looks], [], []
    for differences in scores[1:] - scores[0]:
        for look, level in zip(design.looks, levels, strict=True):
            mean = differences[:look].mean()
            half_width = critical_t(level, look - 1) * differences[:look].std(ddof=1) / math.sqrt(look)
            if abs(mean) + half_width <= design.margin or abs(mean) > max(half_width, design.margin):
                break
        found.append(mean > max(half_width, design.margin))
        seeds.append(look)
    return found, sum(seeds) + max(seeds)


def study_now(scores: np.ndarray, design: Design) -> tuple[list[bool], int]:
    rows, comparisons = dict(enumerate(scores.tolist())), [{row: 1, 0: -1} for row in range(1, len(scores))]
    seeds = finish(rows, comparisons, design, {})
    decisions = judge({row: rows[row][:count] for row, count in seeds.items()}, comparisons, design)
    return [each.verdict is Verdict.BETTER for each in decisions], sum(seeds.values())


def runs_for_power(measured: np.ndarray, study, difference: float) -> float:
    """The mean runs of a study whose `seeds.max` is just enough, when one variant at a time is ahead by the difference.

    Scores are normal, with the measured covariance. `seeds.min` is 3, since 5 alone could be more than is needed.
    """
    rows = len(measured)
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(rows), np.cov(measured), (STUDIES, MOST_SEEDS))
    ahead = np.arange(STUDIES) % (rows - 1)
    studies = noise.swapaxes(1, 2) + difference * np.eye(rows)[1 + ahead, :, None]

    @cache
    def outcome(most: int) -> tuple[float, float]:
        found, runs = zip(*(study(each[:, :most], Design(3, most, difference / 2)) for each in studies), strict=True)
        return float(np.array(found)[np.arange(STUDIES), ahead].mean()), float(np.mean(runs))

    enough = next(most for most in (8, 16, 32, 64, 128, MOST_SEEDS) if outcome(most)[0] >= POWER)
    return outcome(bisect_left(range(enough), POWER, 3, key=lambda most: outcome(most)[0]))[1]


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
            before, after = runs_for_power(then, study_then, difference), runs_for_power(now, study_now, difference)
            cells.append(f"{after:.0f} of {before:.0f}: {after / before:.2f}{', **missed**' * (after > before / 4)}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def runs_needed(baseline: Path, folder: Path) -> None:
    """The part of `make bench`, whose faces lie beside the baseline."""
    measure(baseline.parents[1] / "data/cuhk-png.csv", folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a data set with masks")
    parser.add_argument("out", type=Path, help="where the studies are kept, and resumed from")
    measure(**vars(parser.parse_args()))
