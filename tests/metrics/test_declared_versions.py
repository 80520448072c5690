"""Recorded scores are reused for as long as a metric's version stays the same, so what it computes must not drift.

If this fails and the change is meant, raise the version in the table of metrics, and add its score here.
"""

import numpy as np
import pytest

from sketchlab.metrics import METRICS, gain
from sketchlab.metrics.scorer import Scorer, summarise

SCORES = {("scoot", 1): 0.15874452, ("fsim", 1): 0.63149598, ("fid", 1): 5.781449, ("nlda", 1): 0.22142857}
SCORES |= {("ssim", 1): 0.17440872, ("lpips", 1): 0.269746, ("dists", 1): 0.237825, ("kid", 1): 0.0203492}


def pairs():
    """Grey references, and noisy candidates in colour and of another size."""
    noise = np.random.RandomState(0)
    for _ in range(12):
        blocks = noise.randint(256, size=(8, 6, 1))
        candidate = np.kron(blocks, np.ones((7, 7, 3))) + noise.randint(-300, 300, size=(8, 6, 1)).repeat(7, 0).repeat(
            7, 1
        )
        candidate += noise.randint(-20, 20, size=candidate.shape)
        yield np.kron(blocks, np.ones((5, 5, 1))).astype(np.uint8), candidate.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("metric", METRICS.values(), ids=list(METRICS))
def test_a_metric_gives_the_score_of_its_version(metric):
    scorer = Scorer([metric], "timm/resnet18.a1_in1k")
    found = summarise(scorer.measure(pairs()))[metric.name]
    assert found == pytest.approx(SCORES[metric.name, metric.version], rel=1e-4 if metric.network else 1e-6)


def test_gain_is_the_one_that_recorded_runs_were_chosen_by():
    assert gain(
        {"scoot": 0.6, "fsim": 0.9}, {"scoot": 0.3, "fsim": 0.8}, [METRICS["scoot"], METRICS["fsim"]]
    ) == pytest.approx(1.5)
