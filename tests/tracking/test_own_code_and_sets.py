import shutil

import numpy as np
import pytest

from own_code import OWN, working_in
from report.scripted import Script
from sketchlab.inference.predictor import Predictor
from sketchlab.report.views import write_views
from sketchlab.tracking.contents import table_view
from studies import run_without_ray


@pytest.mark.slow
def test_a_logged_model_carries_the_users_code(empty_lab, tmp_path, monkeypatch, capsys):
    import mlflow.pyfunc

    lab, photos = empty_lab, np.random.default_rng(0).integers(0, 256, (1, 40, 36, 3), np.uint8)
    keys = {"loss.own": "my_terms:edges", "eval.metrics": ["my_terms:Closeness"]}
    with working_in(tmp_path / "mine"):
        record = run_without_ray({"name": "own", "base": OWN | keys}, lab.out.path)
        write_views(record)
        expected = Predictor.load(record.folder / "best" / "base").draw(photos[0])

    with working_in(tmp_path / "elsewhere", {}):  # the scores are logged without the code, and the model waits
        lab.sync()
    assert "not logged to MLflow as a model" in " ".join(capsys.readouterr().err.split())
    [run], [logged] = record.state.active(), lab.runs(study="own").values()
    assert logged.data.metrics["test/closeness"] == run.test.scores["closeness"]
    assert "metrics.`best/closeness`" in table_view(record.state)

    with working_in(tmp_path / "mine"):
        lab.sync()
    shutil.rmtree(tmp_path / "mine")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", lab.client.tracking_uri)
    [model] = lab.client.search_logged_models([logged.info.experiment_id])
    with working_in(tmp_path / "elsewhere", {}):
        np.testing.assert_array_equal(mlflow.pyfunc.load_model(model.model_uri).predict(photos), [expected])


@pytest.mark.slow
def test_each_set_has_its_metrics_whatever_its_name(empty_lab, monkeypatch):
    monkeypatch.setattr(Script, "sets", {"AR": 0.1, "a&b": -0.1, "a+b": -0.2, "..": -0.3})
    script = Script(empty_lab.out.local, ablation={"seeds": 2})
    script.seeds("base", (1.2, 1.4))
    shutil.rmtree(script.path / "runs")
    empty_lab.sync()
    seed = empty_lab.runs(study="toy")["base / seed 1"].data.metrics
    assert (seed["test/sets/AR/gain"], seed["val/sets/AR/gain"]) == pytest.approx((1.3, 1.25))
    row = empty_lab.runs("variant", "toy")["base"].data.metrics
    gains = [value for name, value in row.items() if name.startswith("test/sets/") and name.endswith("/gain")]
    assert sorted(gains) == pytest.approx([1.0, 1.1, 1.2, 1.4])
