"""The scorer beside `piq.fsim` and `scipy.linalg.sqrtm`, in one process."""

import timeit
import warnings

import numpy as np
import piq
import scipy.linalg
import torch

from measure import row
from sketchlab.data import cartoons
from sketchlab.images import grey, resize
from sketchlab.metrics import fid
from sketchlab.metrics.scorer import Scorer, summarise


def best_of(repeats, work):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def scores(_baseline, _folder):
    faces = [cartoons.sample(number) for number in range(100)]
    for size, count, target in (((250, 200), 100, 5), ((96, 80), 100, 1), ((512, 512), 20, 1)):
        pairs = [(resize(face.sketch, size), resize(grey(face.photo), size)) for face in faces[:count]]
        _pair_metrics(pairs, f"Scoot and FSIM on {count} pairs of {size[0]}x{size[1]}", target)

    first, second = np.random.default_rng(0).random((2, 100, 2048))
    found = []
    plain = best_of(1, lambda: found.append(_plain_distance(first, second)))
    assert np.isclose(fid.compare(first, second), found[0], rtol=1e-4)
    row("FID from 100 + 100 vectors", plain, best_of(5, lambda: fid.compare(first, second)), 100)


def _pair_metrics(pairs, what, target):
    scorer = Scorer(["scoot", "fsim"])
    scorer.measure(pairs)  # caches the references' features
    sides = [torch.from_numpy(np.stack(side)).permute(0, 3, 1, 2) / 255 for side in zip(*pairs, strict=True)]

    def plain(batch):
        return [piq.fsim(x, y, chromatic=False) for x, y in zip(*(side.split(batch) for side in sides), strict=True)]

    with torch.inference_mode():
        baseline = min(best_of(2, lambda batch=batch: plain(batch)) for batch in (1, 10))  # its faster batch size
    row(what, baseline, best_of(3, lambda: summarise(scorer.measure(pairs))), target)


def _plain_distance(first, second):
    a, b = np.cov(first, rowvar=False), np.cov(second, rowvar=False)
    with warnings.catch_warnings(action="ignore"):  # that the product is singular
        root = scipy.linalg.sqrtm(a @ b).real
    return np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * root)
