"""What doing nothing, or drawing the wrong person, scores on the 100 CUHK test pairs."""

import numpy as np
import pytest

from sketchlab.images import grey, list_files, read_picture
from sketchlab.metrics import METRICS
from sketchlab.metrics import gain as gain_of
from sketchlab.metrics.scorer import Scorer, summarise

pytestmark = pytest.mark.slow

COPIES = {"jpeg": ("cuhk/train", "cuhk/test"), "png": ("cufs/CUHK_student_train", "cufs/CUHK_student_test")}
EXPECTED = {
    "jpeg": {"photo": (55.41, 72.19, 96.34), "next": (56.53, 64.09), "mean": (47.70, 66.75)},
    "png": {"photo": (50.05, 69.67, 86.70), "next": (52.81, 62.31), "mean": (44.37, 65.53)},
}


def read_folder(folder):
    return [read_picture(path) for path in list_files(folder)]


def scored(references, candidates, metrics=("scoot", "fsim")):
    return summarise(Scorer(metrics).measure(zip(references, candidates, strict=True)))


def gain(scores, untouched):
    return gain_of(scores, untouched, [METRICS["scoot"], METRICS["fsim"]])


def percent(scores):
    return tuple(round(100 * value, 2) for value in scores.values())


@pytest.mark.parametrize("copy", COPIES)
def test_baselines_are_reproduced_and_none_gains_on_the_photo(shared, copy):
    train, test = (shared / "data" / folder for folder in COPIES[copy])
    sketches = read_folder(test / "sketches")
    mean = (np.mean([grey(sketch) for sketch in read_folder(train / "sketches")], axis=0) + 0.5).astype(np.uint8)
    scores = {
        "photo": scored(sketches, read_folder(test / "photos"), ("scoot", "fsim", "nlda")),
        "next": scored(sketches, sketches[1:] + sketches[:1]),
        "mean": scored(sketches, [mean] * len(sketches)),
    }
    assert {name: percent(row) for name, row in scores.items()} == EXPECTED[copy]
    assert gain(scores["next"], scores["photo"]) < 1
    assert gain(scores["mean"], scores["photo"]) < 1


def test_shuffled_sketches_do_not_gain_on_the_photo(shared):
    sketches, photos = (read_folder(shared / "data/cuhk/test" / kind) for kind in ("sketches", "photos"))
    untouched = scored(sketches, photos)
    for seed in range(3):
        cycle = [sketches[index] for index in np.random.default_rng(seed).permutation(len(sketches))]
        assert gain(scored(cycle, cycle[1:] + cycle[:1]), untouched) < 1  # one cycle leaves no one in place


def test_a_published_method_is_reproduced_and_gains(shared):
    test = shared / "data/cufs/CUHK_student_test"
    sketches = read_folder(test / "sketches")
    scores = scored(sketches, read_folder(shared / "data/published/chen2018"), ("scoot", "fsim", "nlda"))
    assert percent(scores) == (50.44, 73.25, 95.27)
    assert gain(scores, scored(sketches, read_folder(test / "photos"))) > 1
