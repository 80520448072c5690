import math

import numpy as np
import pytest
import torch
from torch import nn

from own_code import working_in
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import fitted, prepare
from sketchlab.errors import UserError
from sketchlab.metrics import GAIN, METRICS
from sketchlab.record.events import Evaluation
from sketchlab.record.selection import Selection
from sketchlab.training.averaging import decay_after
from sketchlab.training.batches import Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from studies import TINY, outcomes, run_without_ray

NETS = """
import threading
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, norm="batch"):
        super().__init__()
        wrap = {
            "spectral": nn.utils.parametrizations.spectral_norm,
            "old spectral": nn.utils.spectral_norm,
            "weight": nn.utils.weight_norm,
        }.get(norm, lambda layer: layer)
        self.first, self.last = wrap(nn.Conv2d(3, 4, 3, padding=1)), nn.Conv2d(4, 1, 1)
        self.norm, self.frozen = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.frozen.running_var.fill_(2)
        self.lock = threading.Lock()
        self.register_buffer("grid", None, persistent=False)

    def train(self, mode=True):
        super().train(mode)
        self.frozen.eval()
        return self

    def forward(self, image):
        self.grid = torch.zeros(image.shape[2:])
        return self.last(nn.functional.dropout(self.frozen(self.norm(self.first(image))), 0.1, self.training)).tanh()
"""
OWN = TINY | {"model.name": "averaged:Net", "train.lr": 0.05}


@pytest.mark.parametrize("steps", [10, 300, 5000, 100_000])
def test_the_average_spans_the_same_share_of_any_run(steps):
    position = 0
    for step in range(1, steps + 1):
        position += (1 - decay_after(step, "auto")) * (step - position)
    assert position / steps == pytest.approx(5 / 6, abs=0.01 + 0.5 / steps)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("norm", ["batch", "spectral", "old spectral", "weight"])
def test_norms_fit_the_averaged_weights_and_a_frozen_one_stays(tmp_path, norm):
    with working_in(tmp_path, {"averaged.py": NETS}):
        settings = resolve(OWN | {"model.norm": norm})
        gan = Gan(settings, ProcessGroup(torch.device("cpu")))
    batches = Batches(fitted(prepare(None), (32, 32), "resize"), range(32), settings, gan.group, False)
    for epoch in range(1, 6):
        gan.begin_epoch(epoch)
        for batch in batches.of_epoch(epoch):
            gan.step(batch)
    [average], [current] = gan.kept(batches.from_epoch(5)).eval(), gan.generator
    features = average.first(torch.cat([batch.source for batch in batches.of_epoch(1)])).detach()
    error, inherited = ((each.norm.running_mean - features.mean((0, 2, 3))).abs().max() for each in (average, current))
    assert error < inherited / 5
    assert average.frozen.running_var.tolist() == [2] * 4
    if "spectral" in norm:
        assert torch.linalg.matrix_norm(average.first.weight.detach().flatten(1), 2) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("norm", ["batch", "spectral"])
def test_a_run_with_norms_resumes_bit_for_bit(tmp_path, norm):
    study = {"name": "s", "base": OWN | {"model.norm": norm, "train.epochs": 4, "train.checkpoint_seconds": 0}}
    with working_in(tmp_path, {"averaged.py": NETS}):
        whole = run_without_ray(study, tmp_path / "whole")
        run_without_ray(study, tmp_path / "broken", messages=3)
        resumed = run_without_ray(study, tmp_path / "broken")
    assert outcomes(resumed) == outcomes(whole)
    assert resumed.state.active()[0].test.evaluation == whole.state.active()[0].test.evaluation


def test_the_plain_scores_are_those_of_a_run_without_averaging_and_outlast_a_new_metric(tmp_path):
    study = {"name": "s", "base": TINY | {"data.val": 0, "train.lr": 0.003}}
    more = {"eval.metrics": ["ssim"]}
    run_without_ray(study, tmp_path / "averaged")
    [averaged] = run_without_ray(study, tmp_path / "averaged", more).state.active()
    [plain] = run_without_ray(study, tmp_path / "plain", more | {"train.ema": 0}).state.active()
    assert averaged.test.evaluation.plain == plain.test.scores != averaged.test.scores
    assert plain.test.evaluation.plain == {}


def test_rows_of_a_built_in_model_draw_the_same_dropout_masks():
    states = []
    for changes in ({}, {"model.regions": []}, {"model.deformable": False}, {"train.diffaugment": True}):
        settings = resolve(TINY | {"model.name": "panet", "model.width": 2, "train.batch": 2} | changes)
        gan = Gan(settings, ProcessGroup(torch.device("cpu")))
        gan.begin_epoch(1)
        before = torch.get_rng_state()
        gan.step(
            next(Batches(fitted(prepare(None), (32, 32), "resize"), range(2), settings, gan.group, False).of_epoch(1))
        )
        assert any(isinstance(layer, nn.Dropout) for layer in gan.generator.modules())
        assert not torch.equal(before, torch.get_rng_state())
        states.append(bytes(torch.get_rng_state().numpy()))
    assert len(set(states)) == 1


def kept(means, ema, objective=GAIN):
    """The places of the validations that are kept in turn. Their faces differ from one to the next by about 0.04."""
    random, selection, found = np.random.default_rng(0), Selection(), []
    for mean in means:
        faces = random.normal(0, 0.03, 13)
        gains = dict(zip("abcdefghijklm", faces - faces.mean() + mean, strict=True))
        validation = Evaluation.model_construct(scores={objective.name: mean}, gains=gains)
        found.append(selection.keeps(validation, objective, ema))
    return np.flatnonzero(found).tolist()


def test_later_weights_are_kept_unless_they_are_clearly_worse_than_the_best():
    means = [1.0, 1.2, 1.19, 1.1, math.nan, 1.188, 1.176, 1.164]
    assert kept(means, "auto")[:4] == [0, 1, 2, 5]
    assert 7 not in kept(means, "auto")  # many small steps down are one large one
    assert kept(means, 0) == kept(means, 0.99) == [0, 1]
    assert kept([90, 80, 80.01], "auto", METRICS["fid"]) == [0, 1]  # it has no score for each face


@pytest.mark.parametrize("value", [1, -0.1, "on", "always"])
def test_a_wrong_average_is_refused_with_the_choices(value):
    with pytest.raises(UserError, match=r"train.ema is .*auto, or a number from 0"):
        resolve({"train.ema": value})
