"""A study as Ray's guides would have it: Ray Train inside Tune, OptunaSearch, and the MLflow callback.

    python benchmarks/stock_stack.py study BASELINE.py FOLDER    # FOLDER holds `faces` and `study.json`
    python benchmarks/stock_stack.py empty BASELINE.py FOLDER    # prints the seconds of a trial that does nothing

It borrows sketchlab's private cluster, data reader and Scoot. Its trials' own functions hold no CPU, so that as many
train at once as in sketchlab.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import ray.train
import torch
import torch.nn.functional as F
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.search.optuna import OptunaSearch

from sketchlab.cluster.session import session
from sketchlab.data.dataset import fitted, prepare
from sketchlab.data.splits import split
from sketchlab.metrics import scoot
from sketchlab.storage import Folder

EMPTY_TRIALS = 3


def train(config):
    import piq

    torch.set_num_threads(1)
    torch.manual_seed(config["seed"])
    literal, dataset = __import__(config["baseline"]), prepare(config["data"])
    splits, is_panet = split(dataset, config["val"]), config["model"] == "panet"
    images = fitted(dataset, (256, 256), "resize")
    photos, sketches, masks = (
        torch.tensor(np.array(part)).permute(0, 3, 1, 2).contiguous() / 255
        for part in (images.photos, images.sketches, images.masks)
    )
    inputs, targets = photos * 2 - 1 if is_panet else torch.cat([photos * 2 - 1, masks], 1), sketches * 2 - 1
    grids = tuple(config.get("model.regions", (3, 4, 5)))
    g = literal.initialised(literal.PANet(grids) if is_panet else literal.CAGAN(), "cpu")
    d = literal.initialised(literal.patch_discriminator(inputs.shape[1] + 1), "cpu")
    adam_g, adam_d = (torch.optim.Adam(net.parameters(), config["train.lr"], (0.5, 0.999)) for net in (g, d))

    def judged(x, sketch, label):
        return (d(torch.cat([x, sketch], 1)) - label).square().mean()

    def step(x, real, parts):
        fake = g(x)
        d.requires_grad_(True)
        adam_d.zero_grad()
        ((judged(x, real, 1) + judged(x, fake.detach(), 0)) / 2).backward()
        adam_d.step()
        d.requires_grad_(False)
        adam_g.zero_grad()
        plain = is_panet or config.get("loss.pixel") == "l1"
        pixel = F.l1_loss(fake, real) if plain else literal.compositional_l1(fake, real, parts)
        (judged(x, fake, 1) + config["loss.lambda"] * pixel).backward()
        adam_g.step()

    @torch.no_grad()
    def score(rows):
        pairs = [(sketches[row, None], g(inputs[row, None]) / 2 + 0.5) for row in rows]
        textures = [[scoot.features((x[0] * 255).byte().permute(1, 2, 0).numpy()) for x in pair] for pair in pairs]
        scoots = np.mean([scoot.compare(*pair) for pair in textures])
        return float(np.sqrt(scoots * np.mean([piq.fsim(*pair, chromatic=False).item() for pair in pairs])))

    for _ in range(config["epochs"]):
        for row in np.random.permutation(splits.train):
            step(inputs[row, None], targets[row, None], masks[row, None])
    scores = {"val": score(splits.val)} | ({"test": score(splits.test)} if config.get("test") else {})
    with tempfile.TemporaryDirectory() as folder:
        torch.save(g.state_dict(), f"{folder}/generator.pt")
        ray.train.report(scores, ray.train.Checkpoint.from_directory(folder))


def tuned(loop, folder, space, at_once, **options):
    def trial(config):
        name = tune.get_context().get_trial_id()
        TorchTrainer(
            loop,
            train_loop_config=config | config.get("row", {}),
            run_config=ray.train.RunConfig(name, str(folder / "train"), callbacks=[TuneReportCallback()]),
        ).fit()

    logger = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
    results = tune.Tuner(
        tune.with_resources(trial, {"node:__internal_head__": 0.01}),
        param_space=space,
        tune_config=tune.TuneConfig(metric="val", mode="max", max_concurrent_trials=at_once, **options),
        run_config=tune.RunConfig(storage_path=str(folder / "tune"), callbacks=[logger]),
    ).fit()
    assert not results.errors, results.errors
    return results


def study(baseline, folder):
    spec, cpus = json.loads((folder / "study.json").read_text()), len(os.sched_getaffinity(0))
    common = {"baseline": baseline.stem, "data": str(folder / "faces"), "seed": 0}
    common |= {"epochs": spec["base"]["train.epochs"], "val": spec["base"]["data.val"]}
    space = {key: tune.loguniform(*values["log"]) for key, values in spec["search"]["space"].items()}
    table = []
    for model, base in spec["bases"].items():
        given = common | {"model": model} | space
        search = tuned(train, folder, given, cpus, search_alg=OptunaSearch(), num_samples=spec["search"]["trials"])
        rows = {"row": tune.grid_search([{}, *base["ablation"]["variants"].values()]), "test": True}
        rows["seed"] = tune.grid_search(list(range(1, spec["ablation"]["seeds"] + 1)))
        ablation = tuned(train, folder, search.get_best_result().config | rows, cpus)
        table += [f"{model} {result.config['row']} {result.metrics['test']:.4f}" for result in ablation]
    return "\n".join(table)


def empty(_baseline, folder):
    began = time.monotonic()
    tuned(lambda _: ray.train.report({"val": 0}), folder, {}, 1, num_samples=EMPTY_TRIALS)
    return (time.monotonic() - began) / EMPTY_TRIALS


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    work, baseline, folder = {"study": study, "empty": empty}[sys.argv[1]], *(Path(x).resolve() for x in sys.argv[2:])
    os.chdir(folder)  # where MLflow puts its artifacts
    with session(Folder.at(folder), [baseline]):
        found = work(baseline, folder)
    print(found)
