import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import fitted, prepare
from sketchlab.inference.predictor import Predictor
from sketchlab.record.events import Reported
from sketchlab.record.run_files import GENERATOR, checkpoint_name, checkpoints
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets
from sketchlab.training.batches import Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from sketchlab.training.loop import Task, execute
from studies import TINY

TESTS = Path(__file__).parents[1]
ALONE = ProcessGroup(torch.device("cpu"))


def task(folder, changes=None, test=False):
    return Task("run", resolve(TINY | (changes or {})), Assets.of(prepare(None)), Folder.at(folder), test=test)


def reports(messages):
    return [(m.epoch, m.losses, m.evaluation) for m in messages if isinstance(m, Reported)]


@pytest.mark.parametrize(
    "changes",
    [
        {"model.name": "panet", "train.ema": 0.9, "train.precision": "bfloat16"},  # dropout, flips and a schedule
        {"model.name": "scagan", "data.shift": 0.1, "train.diffaugment": True},
    ],
    ids=["panet", "scagan"],
)
def test_a_resumed_run_equals_one_that_never_stopped(tmp_path, changes):
    changes = changes | {"train.epochs": 3, "train.checkpoint_seconds": 0}
    whole = reports(execute(task(tmp_path / "whole", changes, test=True), ALONE))
    broken = task(tmp_path / "broken", changes, test=True)
    list(islice(execute(broken, ALONE), 2))  # it dies after reporting epoch 2, before that epoch's checkpoint
    assert checkpoints(broken.folder) == [checkpoint_name(1)]
    assert reports(execute(broken, ALONE)) == whole[1:]
    assert (tmp_path / "broken" / GENERATOR).read_bytes() == (tmp_path / "whole" / GENERATOR).read_bytes()


def test_the_best_validation_is_kept_not_the_last(tmp_path):
    found = reports(execute(task(tmp_path, {"train.epochs": 4}), ALONE))
    gains = {epoch: evaluation.scores["gain"] for epoch, _, evaluation in found}
    assert Predictor.load(tmp_path).epoch == max(gains, key=gains.get) < 4


def test_without_validation_the_last_epoch_is_kept_and_only_the_test_is_scored(tmp_path):
    found = reports(execute(task(tmp_path, {"data.val": 0}, test=True), ALONE))
    assert [(epoch, evaluation and evaluation.split) for epoch, _, evaluation in found] == [
        (1, None),
        (2, None),
        (2, "test"),
    ]


def test_every_epochs_losses_are_reported_and_the_last_is_validated(tmp_path):
    found = reports(execute(task(tmp_path, {"train.epochs": 3, "eval.every": 2}), ALONE))
    assert [(epoch, list(losses)) for epoch, losses, _ in found] == [(2, [1, 2]), (3, [3])]


def test_a_model_learns_the_built_in_faces(tmp_path):
    changes = {
        "train.batch": 2,
        "train.epochs": 8,
        "eval.every": 8,
        "train.lr": 3e-3,
        "model.width": 8,
        "loss.lambda": 100,
    }
    [(_, losses, evaluation)] = reports(execute(task(tmp_path, changes | {"data.fit": "resize"}), ALONE))
    assert losses[8]["l1"] < losses[1]["l1"] / 2
    assert evaluation.scores["gain"] > 1


@pytest.mark.parametrize("name", ["panet", "cagan"])
def test_a_run_that_diverges_says_so_and_leaves_no_generator(tmp_path, name):
    *_, ended = execute(task(tmp_path, {"model.name": name, "train.lr": 1e30}, test=True), ALONE)
    assert (ended.status, ended.message) == ("diverged", "a loss was not finite in epoch 1")
    assert not (tmp_path / GENERATOR).exists()


def test_sketch_to_photo_is_scored_against_photos(tmp_path):
    forth, back = (
        reports(execute(task(tmp_path / way, {"model.name": "scagan", "data.direction": way}), ALONE))[-1][2]
        for way in ("photo-to-sketch", "sketch-to-photo")
    )
    assert back.untouched == pytest.approx(forth.untouched)  # both metrics are symmetric
    dataset = prepare(None)
    assert Predictor.load(tmp_path / "sketch-to-photo").draw(dataset.sketch(0), dataset.masks(0)).shape == (250, 200, 3)


DDP_CASES = [
    {"model.name": "panet", "model.dropout": 0},
    {"model.name": "scagan", "model.norm": "affine", "train.diffaugment": True},
]


def trained_in_float64(changes, group):
    settings = resolve(TINY | changes | {"train.batch": 2 // group.size})
    gan = Gan(settings, group, torch.float64)
    # Five pairs: in each epoch's last step, one worker has none.
    batches = Batches(
        fitted(prepare(None), (32, 32), settings.data.fit), range(5), settings, group, True, torch.float64
    )
    for epoch in (1, 2):
        gan.begin_epoch(epoch)
        for batch in batches.of_epoch(epoch):
            gan.step(batch)
    return gan.generator.state_dict() | {f"d{name}": w for name, w in gan.discriminator.state_dict().items()}


def worker(rank, folder):
    rank, folder = int(rank), Path(folder)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    group = ProcessGroup(torch.device("cpu"), rank, 2)
    weights = [trained_in_float64(changes, group) for changes in DDP_CASES]
    found = reports(execute(task(folder / "run", {"train.batch": 4}, test=True), group))
    torch.save((weights, [(losses, evaluation.model_dump()) for _, losses, evaluation in found]), folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.slow
def test_two_workers_stay_equal_and_match_one_with_twice_the_batch(tmp_path):
    script = f"import runpy, sys; runpy.run_path({__file__!r})['worker'](*sys.argv[1:])"
    workers = [subprocess.Popen([sys.executable, "-c", script, str(rank), tmp_path], cwd=TESTS) for rank in (0, 1)]
    assert [process.wait(120) for process in workers] == [0, 0]
    (first, reported), (second, also_reported) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, [trained_in_float64(changes, ALONE) for changes in DDP_CASES], rtol=0, atol=1e-9)

    # 7 validation pairs do not divide between two workers: each must still be scored once.
    assert reported == also_reported
    alone = reports(execute(task(tmp_path / "alone", {"train.batch": 8}, test=True), ALONE))
    for (losses, evaluation), (_, plain_losses, plain) in zip(reported, alone, strict=True):
        assert_close(losses, plain_losses, rtol=1e-4, atol=0)
        assert evaluation["untouched"] == plain.untouched
        assert evaluation["gains"] == pytest.approx(plain.gains, abs=2e-3)
