import shutil

import numpy as np
import pytest

from sketchlab.analysis.search import best_run
from sketchlab.errors import UserError
from sketchlab.inference.predictor import Predictor
from sketchlab.record.run_files import GENERATOR
from sketchlab.storage import Folder
from sketchlab.tracking.pyfunc import model_folder
from studies import TINY, run_without_ray


@pytest.mark.slow
def test_winners_are_logged_once_and_draw_the_same_pixels(lab, monkeypatch):
    import mlflow.pyfunc

    run_without_ray({"name": "plain", "base": TINY}, lab.out.path)
    lab.sync()
    lab.sync()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", lab.client.tracking_uri)
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (2, 50, 40, 3), np.uint8)
    masks = random.integers(0, 256, (2, 50, 40, 8), np.uint8)

    for study, given in (("tiny", {"images": images, "masks": masks}), ("plain", images)):
        [logged] = lab.models(study)
        record = lab.record(study)
        predictor = Predictor.load(record.run_folder(best_run(record.state, "base").id))
        model = mlflow.pyfunc.load_model(logged.model_uri)
        drawings = model.predict(given)
        assert model.metadata.get_output_schema().inputs[0].shape == (-1, -1, -1, 1)
        np.testing.assert_array_equal(drawings, [predictor.draw(*pair) for pair in zip(images, masks, strict=True)])


@pytest.mark.slow
def test_references_lead_to_the_generator(lab, monkeypatch):
    lab.sync()
    record, [model] = lab.record(), lab.models()
    best = best_run(record.state, "base")
    weights, run_id = record.run_folder(best.id).read(GENERATOR), lab.runs()[best.title].info.run_id
    lab.client.create_registered_model("faces")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", lab.client.tracking_uri)  # where the registry looks for the model
        lab.client.create_model_version("faces", model.model_uri, model_id=model.model_id)
    lab.client.set_registered_model_alias("faces", "best", "1")

    registered = ("models:/faces/1", "models:/faces/latest", "models:/faces@best")
    for reference in (run_id, f"runs:/{run_id}/model", model.model_uri, *registered):
        assert model_folder(reference, lab.out).read(GENERATOR) == weights

    shutil.rmtree(lab.out.local / "tiny/runs")
    assert model_folder(run_id, lab.out).read(GENERATOR) == weights
    for reference, message in {
        lab.runs()["it's 50% 日本語 / seed 1"].info.run_id: "has no generator",
        lab.runs("variant")["base"].info.run_id: "one of the seeds",
        "0" * 32: "was not found",
        "models:/m-0": "was not found",
        "models:/nobody/1": "was not found",
    }.items():
        with pytest.raises(UserError, match=message):
            model_folder(reference, lab.out)


def test_looking_for_a_model_creates_no_store(tmp_path):
    with pytest.raises(UserError, match="no MLflow store"):
        model_folder("0" * 32, Folder.at(tmp_path))
    assert not list(tmp_path.iterdir())
