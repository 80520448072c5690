import pickle
import subprocess
import sys

import numpy as np
import pytest

from sketchlab.errors import UserError
from sketchlab.images import grey, resize, rgb
from sketchlab.metrics import METRICS, fsim, scoot
from sketchlab.metrics.scorer import Scorer, summarise

RESNET = "timm/resnet18.a1_in1k"


def test_only_the_metrics_asked_for_are_reported(texture):
    scorer = Scorer(["fsim"])
    [measurement] = scorer.measure([(texture(0), texture(1))])
    assert "scoot" not in measurement
    assert scorer.network_name is None
    assert summarise([measurement]) == {"fsim": measurement["fsim"]}


def test_the_candidate_is_resized_to_the_reference(texture):
    reference, candidate = texture(0), texture(1, (64, 64), 3)
    scorer = Scorer(["scoot", "fsim"])
    for _ in ("new reference", "known reference"):
        assert summarise(scorer.measure([(reference, candidate)])) == {
            name: metric.compare(metric.features(reference), metric.features(resize(candidate, (40, 32))))
            for name, metric in {"scoot": scoot, "fsim": fsim}.items()
        }


def test_a_reference_changed_in_place_is_measured_anew(texture):
    reference, candidate, scorer = texture(0), texture(1), Scorer(["fsim"])
    assert scorer.measure([(reference, candidate)])[0]["fsim"] < 0.9
    reference[:] = candidate
    assert scorer.measure([(reference, candidate)])[0]["fsim"] == pytest.approx(1)


def test_one_flat_image_makes_the_sets_score_nan(texture):
    pairs = [(texture(0), texture(1)), (texture(0), np.zeros((40, 32, 1), np.uint8))]
    assert np.isnan(summarise(Scorer(["scoot"]).measure(pairs))["scoot"])


def test_a_misspelt_metric_suggests_the_nearest():
    with pytest.raises(UserError, match="Did you mean scoot"):
        Scorer(["scot"])


def test_scoring_without_fid_leaves_torch_alone(golden):
    image = str(golden / "tiny-a-17x19.png")
    script = f"""
import atexit, sys
from sketchlab.cli.app import main
atexit.register(lambda: print("torch" in sys.modules))
main(["score", {image!r}, {image!r}, "--metrics", "scoot,fsim,nlda"])
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert output.split()[-1] == "False"


@pytest.mark.slow
def test_shares_measured_apart_summarise_as_the_whole(texture):
    pairs = [(texture(seed), texture(seed + 50)) for seed in range(19)]
    scorer = Scorer(METRICS, RESNET)
    shares = [pickle.loads(pickle.dumps(scorer.measure(iter(share)))) for share in (pairs[:5], pairs[5:])]
    whole = summarise(scorer.measure(pairs))
    assert tuple(whole) == tuple(METRICS)
    assert whole["fid"] > 0
    assert summarise(shares[0] + shares[1]) == pytest.approx(whole, rel=1e-4)


@pytest.mark.slow
def test_fid_sees_colour_only_where_the_reference_has_three_channels(texture):
    colours = [texture(seed, channels=3) for seed in range(3)]
    scorer = Scorer(["fid"], RESNET)
    assert summarise(scorer.measure((grey(image), image) for image in colours))["fid"] < 1e-3
    assert summarise(scorer.measure((rgb(grey(image)), image) for image in colours))["fid"] > 1
