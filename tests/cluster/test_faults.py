"""One study meets fault after fault, and must end with the very numbers of one that met none."""

import re
import signal
import time

import pytest
from mlflow import MlflowClient

from machines import BIN, ROOT, TRIAL, Watch, can_mount, wait_for
from sketchlab.record.lease import EXPIRY_SECONDS
from sketchlab.record.run_files import checkpoints
from studies import TINY, outcomes, run_without_ray

pytestmark = [pytest.mark.slow, pytest.mark.waits]

# PANet, for its dropout, flips and schedule.
BASE = TINY | {"model.name": "panet", "model.width": 2, "train.epochs": 12, "train.checkpoint_seconds": 0}
STUDY = {
    "name": "hardy",
    "base": BASE,
    "ablation": {"seeds": 2, "variants": {"no CAPM": {"model.regions": []}}},
    "resources": {"cpus": 1, "concurrency": 2},
}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return outcomes(run_without_ray(STUDY, tmp_path_factory.mktemp("calm")))


def trials_in_mlflow(store):
    client = MlflowClient(f"sqlite:///{store}")
    runs = client.search_runs([client.get_experiment_by_name(STUDY["name"]).experiment_id])
    return sorted((run.info.run_name, run.info.status) for run in runs if "seed" in run.data.tags)


def test_workers_nodes_and_the_bucket_fail(cluster, bucket, undisturbed):
    cluster.start_head(0)
    first = cluster.add_node(2)
    if can_mount():
        assert "A worker cannot see" in cluster.run(STUDY, cluster.folder / "local").ends(2)
    out = bucket.uri("nodes")
    job, watch = cluster.run(STUDY, out), Watch(out, "hardy")

    watch.advances(job)
    cluster.actors(*TRIAL)[0].kill()
    job.says("its worker was lost")

    watch.advances(job)
    first.kill()  # and with it every worker
    job.says("waiting for room for 2 x 1 CPU")
    assert "Another job is running" in cluster.run(STUDY, out).ends(2)
    second = cluster.add_node(2)

    watch.advances(job)
    bucket.server.process.suspend()  # requests hang, and then are refused: Arrow would wait out a hang for two minutes
    time.sleep(EXPIRY_SECONDS / 2)  # long enough for the job to doubt that it still holds its lease
    bucket.server.kill()
    job.says("does not answer")
    bucket.start()

    job.ends()
    watch.record.refresh()
    assert outcomes(watch.record) == undisturbed
    assert len(list(second.home.glob(".cache/sketchlab/received/*/*.arrow"))) == 1

    # The key is in no log, no result and not in MLflow's store.
    [store] = cluster.cache.rglob("mlflow.db")
    texts = [path.read_bytes() for path in (job.log, store, cluster.cache / "logs/hardy.ray.log")]
    texts += [watch.record.folder.read(name) for name in ("report.html", "results.parquet", "record/0000001.json")]
    assert not any(bucket.secret.encode() in text for text in texts)
    assert trials_in_mlflow(store) == sorted((title, "FINISHED") for title, _ in undisturbed)


def test_the_job_and_the_head_are_stopped_and_killed(cluster, undisturbed):
    out = cluster.folder / "out"
    cluster.start_head(2, jobs=True)
    watch = Watch(out, "hardy")

    job = cluster.run(STUDY, out)
    watch.advances(job)
    job.popen.send_signal(signal.SIGINT)
    assert "Traceback" not in job.ends(130)
    assert watch.epochs
    assert "running" not in {run.status for run in watch.record.state.active()}

    submit = [BIN / "ray", "job", "submit", "--", ROOT / "jobs/ablation.py", cluster.study_file(STUDY), "--out", out]
    job = cluster.spawn(submit)
    watch.advances(job)
    cluster.spawn([BIN / "ray", "job", "stop", re.search(r"raysubmit_\w+", job.output)[0]]).ends()
    job.says("was stopped")

    job = cluster.run(STUDY, out)
    watch.advances(job)
    job.kill()
    wait_for(lambda: not cluster.actors(*TRIAL))
    for folder in map(watch.record.run_folder, watch.record.state.runs):
        for name in checkpoints(folder)[:1]:  # torn, though its length is right
            content = folder.read(name)
            folder.write(name, content[:-999] + bytes(999))

    job = cluster.run(STUDY, out)
    watch.advances(job)
    cluster.head.kill()
    job.kill()
    assert "Going back to the checkpoint before it" in (out / "hardy/ray.log").read_text()

    cluster.start_head(2)
    cluster.run(STUDY, out).ends()
    watch.record.refresh()
    assert outcomes(watch.record) == undisturbed
    assert trials_in_mlflow(out / "mlflow.db") == sorted((title, "FINISHED") for title, _ in undisturbed)


def test_ddp_across_two_nodes_outlives_a_killed_and_a_frozen_rank(cluster, bucket):
    cluster.start_head(0)
    nodes = [cluster.add_node(), cluster.add_node()]
    scoring = {"eval.metrics": ["fid"], "eval.fid_network": "timm/resnet18.a1_in1k", "eval.every": 16}
    base = BASE | scoring | {"train.batch": 8, "train.epochs": 16}
    study = {"name": "calm", "base": base, "resources": {"workers": 2, "timeout": 20}}
    out = bucket.uri("ddp")
    cluster.run(study, out).ends()
    # Each node got the data and FID's weights from the bucket, having neither the hub nor the driver's disk.
    for node in nodes:
        received = node.home.glob(".cache/sketchlab/received/*/*")
        assert sorted(path.suffix for path in received if path.suffix != ".lock") == [".arrow", ".json", ".safetensors"]

    job, watch = cluster.run(study, out, "name=rough"), Watch(out, "rough")
    watch.advances(job)
    cluster.actors("RayTrainWorker")[0].kill()
    job.says("its worker was lost")
    watch.advances(job)
    frozen = cluster.actors("RayTrainWorker")[1]
    frozen.suspend()
    began = time.monotonic()
    assert job.ends().count("its worker was lost") == 2
    assert time.monotonic() - began > 20
    assert not frozen.is_running() or frozen.status() == "zombie"
    assert outcomes(Watch(out, "rough").record) == outcomes(Watch(out, "calm").record)
