"""An A/A test: a real ablation whose rows differ only in their dropout's random stream, so every true effect is 0.

python benchmarks/same_rows.py PAIRS OUT
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

ROWS, SEEDS, STUDIES = 6, 20, 2000


class Net(nn.Module):
    def __init__(self, stream: int = 0) -> None:
        super().__init__()
        self.stream = stream
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, padding=1), nn.InstanceNorm2d(8), nn.ReLU(), nn.Dropout(0.3)),
            *(nn.Conv2d(8, 8, 3, padding=1), nn.InstanceNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1), nn.Tanh()),
        )

    def forward(self, image):
        torch.rand(self.stream)  # moves the random stream on, and nothing else
        return self.layers(image)


STUDY = {
    "name": "same-rows",
    "base": {
        "model": {"name": "same_rows:Net", "width": 4},
        "train": {"epochs": 6, "batch": 2, "lr": 2e-3, "precision": "float32"},
        "data": {"size": "40x32"},
        "eval": {"size": "40x32", "metrics": ["scoot"], "every": 3},
    },
    "ablation": {"seeds": SEEDS, "margin": 0, "sweep": {"model.stream": [1000 * row for row in range(ROWS)]}},
}


def main() -> None:
    import sketchlab
    from sketchlab.analysis.looks import Design
    from sketchlab.analysis.verdicts import judge
    from verdicts import USUAL, finish

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("out")
    arguments = parser.parse_args()
    sys.path.append(str(Path(__file__).parent))
    tests = sketchlab.run(STUDY, arguments.pairs, arguments.out).evaluations.query("split == 'test'")
    comparisons, random = [{row: 1, 0: -1} for row in range(1, ROWS)], np.random.default_rng(0)

    def misses(table: np.ndarray, design: Design) -> list[bool]:
        """For each interval of a finished study on these scores, whether it leaves out 0."""
        scores = dict(enumerate(table.tolist()))
        seeds = finish(scores, comparisons, design, {})
        return [
            each.low * each.high > 0
            for each in judge({row: scores[row][: seeds[row]] for row in seeds}, comparisons, design)
        ]

    print("| metric | intervals that miss 0, as trained | tables with a miss, rows shuffled |\n|---|---|---|")
    for metric in ("gain", "scoot", "ssim", "lpips"):
        table = tests.pivot(index="variant", columns="seed", values=metric).to_numpy()
        direct = np.array([misses(block, Design(5, 5, margin=0)) for block in np.hsplit(table, SEEDS // 5)])
        # Under one seed the rows are exchangeable, so shuffling them there gives further tables with the same noise.
        shuffled = (random.permuted(random.permutation(table, axis=1), axis=0) for _ in range(STUDIES))
        rate = np.mean([any(misses(each, USUAL)) for each in shuffled])
        print(f"| {metric} | {direct.sum()} of {direct.size} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    main()
