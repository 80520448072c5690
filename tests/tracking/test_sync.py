import os
import shutil
import subprocess
import sys
import time

import pytest

from machines import wait_for
from sketchlab.record.run_files import GENERATOR
from sketchlab.tracking import sync
from sketchlab.tracking.pyfunc import model_folder
from sketchlab.tracking.store import Store
from sketchlab.tracking.sync import BackgroundSync
from studies import TINY, run_without_ray
from tracking.servers import held_port, relay

STUDY = {"name": "tiny", "base": TINY, "ablation": {"seeds": 2}}

# A job that writes the record of another folder once more.
JOB = """
import os, shutil, sys
from sketchlab.storage import Folder
from sketchlab.tracking.sync import BackgroundSync
out, name, *source = sys.argv[1:]
before = dict(os.environ)
with BackgroundSync(Folder.at(out), name):
    if source:
        shutil.copytree(source[0], f"{out}/.{name}")
        os.rename(f"{out}/.{name}", f"{out}/{name}")
assert ("mlflow" in sys.modules) == bool(source)
assert not [name for name in os.environ if "MLFLOW" in name and name not in before]
"""


@pytest.mark.slow
def test_a_job_that_recorded_nothing_never_imports_mlflow(finished):
    subprocess.run([sys.executable, "-c", JOB, finished, "tiny"], check=True)
    assert [path.name for path in finished.iterdir()] == ["tiny"]


@pytest.mark.slow
def test_two_jobs_create_one_store_in_silence(bare_lab, finished, tmp_path):
    run_without_ray({"name": "other", "base": TINY}, tmp_path / "source")
    (work := tmp_path / "work").mkdir()
    jobs = [
        subprocess.Popen(
            [sys.executable, "-c", JOB, bare_lab.out.path, source.name, source],
            cwd=work,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for source in (finished / "tiny", tmp_path / "source/other")
    ]
    assert [(job.communicate()[0], job.returncode) for job in jobs] == [("", 0), ("", 0)]
    assert not list(work.iterdir())
    bare_lab.assert_mirrored("tiny")
    bare_lab.assert_mirrored("other")


@pytest.mark.slow
def test_an_interrupted_job_resumes_into_the_same_run_and_spares_a_notebook(bare_lab, empty_database, tmp_path):
    import mlflow
    from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_MAX_RETRIES

    bare_lab.out.local.mkdir()
    shutil.copy(empty_database, bare_lab.out.local)
    own = f"sqlite:///{shutil.copy(empty_database, tmp_path)}"
    with BackgroundSync(bare_lab.out, "tiny"):
        run_without_ray(STUDY, bare_lab.out.path, messages=1)
    first = bare_lab.runs()["base / seed 1"]
    assert (first.info.status, first.data.tags["status"]) == ("KILLED", "interrupted")

    try:
        mlflow.set_tracking_uri(own)
        del os.environ["MLFLOW_TRACKING_URI"]  # which that sets, and a study would follow
        with mlflow.start_run() as active:
            with BackgroundSync(bare_lab.out, "tiny"):
                run_without_ray(STUDY, bare_lab.out.path)
            assert (mlflow.active_run(), mlflow.get_tracking_uri()) == (active, own)
            assert MLFLOW_HTTP_REQUEST_MAX_RETRIES.get() > 0
    finally:
        mlflow.set_tracking_uri(None)
    resumed = bare_lab.runs()["base / seed 1"]
    assert (resumed.info.run_id, resumed.info.status) == (first.info.run_id, "FINISHED")
    bare_lab.assert_mirrored()


@pytest.fixture
def closed_port():
    with held_port() as port:
        yield port


@pytest.mark.slow
def test_a_study_outlives_a_server_outage(bare_lab, running_server, closed_port, monkeypatch, capsys, cli):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed_port}")
    monkeypatch.setattr(sync, "INTERVAL_SECONDS", 0.2)
    study, (_, port), said = STUDY | {"name": "outage"}, running_server, []

    def has_said(words):
        said.append(capsys.readouterr().err)
        return words in "".join(said)

    with BackgroundSync(bare_lab.out, "outage"):
        run_without_ray(study, bare_lab.out.path, messages=1)
        wait_for(lambda: has_said("The study goes on"), 60)
        with relay(closed_port, port):
            wait_for(lambda: has_said("up to date again"), 60)
            assert bare_lab.runs(study="outage")["base / seed 1"].info.status == "RUNNING"
        run_without_ray(study, bare_lab.out.path)
        ended = time.monotonic()
    assert time.monotonic() - ended < 5
    assert has_said("will catch up")
    assert "".join(said).partition("up to date again")[0].count("cannot be updated") == 1

    refused = cli("ui", "--out", bare_lab.out.path)
    assert (refused.status, "Check MLFLOW_TRACKING_URI" in refused.err) == (2, True)
    with relay(closed_port, port):
        shown = cli("ui", "--out", bare_lab.out.path)
        assert "View run" not in shown.out  # which MLflow's client prints for each run that ends
        assert f"http://127.0.0.1:{closed_port}/#/compare-runs" in shown.out
        bare_lab.assert_mirrored("outage")
        [model] = bare_lab.models("outage")
        fetched = model_folder(model.model_uri, bare_lab.out)
        assert fetched.read(GENERATOR) == model_folder(model.source_run_id, bare_lab.out).read(GENERATOR)
    assert "hunter2" not in "".join([*said, refused.err, shown.out, shown.err])
    assert not Store.of(bare_lab.out).database.exists()
