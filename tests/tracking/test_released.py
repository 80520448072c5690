"""What the released code put in MLflow for the study in tests/record/format-2-released.

`released/model` is its logged model and `drawing.npy` what that drew. A database holds absolute paths, so the store is
kept as `store.jsonl`: a line for the experiment, then one for each run.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from own_code import working_in
from sketchlab.tracking.store import Store
from studies import run_without_ray
from tracking.conftest import EVERY_RUN

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("released")
STUDY = Path(__file__).parents[1] / "record/format-2-released"


def test_its_model_loads_and_draws_the_same_picture(empty_lab, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setenv("MLFLOW_TRACKING_URI", empty_lab.client.tracking_uri)  # or MLflow creates ./mlflow.db
    photos = np.random.default_rng(0).integers(0, 256, (1, 20, 16, 3), np.uint8)
    drawing, expected = mlflow.pyfunc.load_model(RELEASED / "model").predict(photos), np.load(RELEASED / "drawing.npy")
    assert expected.std() > 2
    np.testing.assert_allclose(drawing.astype(int), expected, atol=1)  # another processor may round differently


def restore_store(lab):
    """Returns the runs' ids."""
    from mlflow.entities import Metric, Param

    head, *runs = map(json.loads, (RELEASED / "store.jsonl").read_text().splitlines())
    client, artifacts, ids = lab.client, Store.of(lab.out).artifacts, {}
    key = hashlib.sha256(f"{head['experiment']['sketchlab.record']}{artifacts}".encode()).hexdigest()[:16]
    experiment = client.create_experiment(
        "old", (artifacts / key).as_uri(), head["experiment"] | {"sketchlab.key": key}
    )
    for run in runs:  # parents come first
        tags = run["tags"]
        if parent := tags.get("mlflow.parentRunId"):
            tags = {name: value.replace(parent, ids[parent]) for name, value in tags.items()}
        ids[run["id"]] = new = client.create_run(experiment, run["start"], tags).info.run_id
        client.log_batch(new, [Metric(*point) for point in run["metrics"]], [Param(*p) for p in run["params"].items()])
        if run["end"]:
            client.set_terminated(new, run["status"], run["end"])
    model = client.create_logged_model(experiment, head["model"]["name"], ids[head["model"]["source_run_id"]])
    client.finalize_logged_model(model.model_id, "READY")
    return set(ids.values())


def test_its_store_is_continued_in_the_same_runs(empty_lab, tmp_path):
    def released(params):
        return {key: value for key, value in params.items() if key not in ("eval.gain", "eval.vgg_network")}

    def everything():
        runs = empty_lab.runs("trial", "old", EVERY_RUN) | empty_lab.runs("variant", "old", EVERY_RUN)
        return {
            run.info.run_id: (run.info.run_name, run.data.metrics, released(run.data.params)) for run in runs.values()
        }

    shutil.copytree(STUDY, empty_lab.out.local / "old")
    ids, before = restore_store(empty_lab), everything()
    empty_lab.sync()
    assert everything() == before
    assert len(empty_lab.models("old")) == 1

    with working_in(tmp_path / "mine", {name: (STUDY / name).read_text() for name in ("old.yaml", "my_nets.py")}):
        run_without_ray("old.yaml", empty_lab.out.path, {"train.ema": 0, "eval.gain": "scoot,fsim"})
        empty_lab.sync()
    assert everything().keys() == ids
    assert {run.info.status for run in empty_lab.runs(study="old").values()} == {"FINISHED"}
    assert {experiment.name for experiment in empty_lab.client.search_experiments()} == {"Default", "old"}
    empty_lab.assert_mirrored("old")
