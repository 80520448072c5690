"""Data, results and MLflow on a real S3 server, with no cluster."""

import numpy as np
import pytest
from mlflow import MlflowClient

import sketchlab
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.images import encode_png
from sketchlab.report.views import write_views
from sketchlab.storage import Folder
from sketchlab.tracking.store import Store
from sketchlab.tracking.sync import catch_up, read_studies
from studies import TINY, run_without_ray

pytestmark = [pytest.mark.slow, pytest.mark.waits]  # so they share a server with the fault tests


def test_a_study_lives_wholly_in_a_bucket_and_mlflow_is_rebuilt_from_it(bucket, cli, tmp_path, monkeypatch):
    faces, data = prepare(None), Folder.at(bucket.uri("faces"))
    for row in range(12):
        for kind, read in (("photos", faces.photo), ("sketches", faces.sketch)):
            (data / kind).write(f"{row}.png", encode_png(read(row)))
    out = bucket.uri("whole")
    record = run_without_ray({"name": "s", "base": TINY, "ablation": {"seeds": 2}}, out, data=bucket.uri("faces"))
    write_views(record)
    assert record.state.declared.data == "s3://results/faces"

    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path))  # another machine
    status = cli("status", "s", "--out", out)
    assert (status.status, bucket.secret in status.out + status.err) == (0, False)
    assert np.ptp(sketchlab.load(bucket.uri("whole/s/best/base")).draw(faces.photo(20))) > 0
    catch_up(Store.of(Folder.at(out)), read_studies(Folder.at(out)))
    [store] = tmp_path.rglob("mlflow.db")
    client = MlflowClient(f"sqlite:///{store}")
    logged = client.search_runs([client.get_experiment_by_name("s").experiment_id], "tags.kind = 'trial'")
    assert sorted(run.data.metrics["test/gain"] for run in logged) == sorted(
        run.test.scores["gain"] for run in record.state.active()
    )


def test_a_wrong_key_is_refused_at_once_and_not_shown(bucket):
    with pytest.raises(UserError, match="cannot be used") as refusal:
        Folder.at(bucket.uri().replace(bucket.secret, "mistyped")).patient()
    assert "mistyped" not in str(refusal.value)
