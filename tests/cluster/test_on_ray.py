"""Studies on real Ray clusters."""

import json
import re
import shutil
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from machines import BIN, ROOT, Cluster, Watch, can_mount, free_port, wait_for
from studies import TINY, outcomes, run_without_ray

pytestmark = pytest.mark.slow

TROUBLEMAKERS = Path(__file__).with_name("troublemakers.py")
RAMP = TINY | {"model.name": "troublemakers:Ramp", "eval.metrics": ["troublemakers:brightness"]}


@pytest.fixture(scope="session")
def out(tmp_path_factory):
    """One folder for the studies of all these tests, since MLflow takes seconds to create its database in a new one."""
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def running_head(tmp_path_factory, fork_server):
    with closing(Cluster(tmp_path_factory.mktemp("head"), fork_server)) as cluster:
        shutil.copy(TROUBLEMAKERS, cluster.folder)
        cluster.start_head(2)
        yield cluster


@pytest.fixture
def two_cpus(running_head):
    """A cluster that is shared by the tests that leave it as they found it."""
    yield running_head
    for process in running_head.processes[1:]:
        process.kill()


def test_the_bare_job_runs_the_demo_and_an_uploaded_job_runs_its_own_code(cluster, out):
    checkout = cluster.folder / "checkout"
    for part in ("jobs", "models", "platform", "search_spaces"):
        shutil.copytree(ROOT / part, checkout / part)
    demo = checkout / "search_spaces/demo.yaml"  # further trials, validations and seeds would add only time
    for key, value in {"trials": 2, "top": 1, "every": 6, "seeds": 1}.items():
        demo.write_text(re.sub(rf"\b{key}: \d+", f"{key}: {value}", demo.read_text()))
    cluster.start_head(2, jobs=True, cwd=checkout, env={"SKETCHLAB_OUT": str(out)})
    with cluster.without_forking():
        log = cluster.spawn([BIN / "ray", "job", "submit", "jobs/ablation.py"], cwd=checkout).ends(seconds=900)
    assert all(words in log for words in ("no CAPM", "no masks", "untouched photo", f"Results are in {out}/demo"))
    assert "pid=" not in log  # Ray's chatter
    state = Watch(out, "demo").record.state
    assert [state.runs[state.winners[base, "base"].run].test.scores["gain"] > 1 for base in ("panet", "cagan")] == [
        True
    ] * 2

    # The installed sketchlab is the older one here: the upload differs from it in what a worker reports.
    upload = shutil.copytree(checkout, cluster.folder / "upload")
    with (upload / "platform/sketchlab/hardware.py").open("a") as file:
        file.write("\n\ndef device_name(device):\n    return 'uploaded'\n")
    (upload / "study.yaml").write_text(json.dumps({"name": "new", "base": TINY}))
    submit = [BIN / "ray", "job", "submit", "--working-dir", ".", "--", "jobs/ablation.py", "study.yaml"]
    cluster.spawn(submit, cwd=upload).ends()
    assert set(pq.read_table(out / "new/results.parquet")["device"].to_pylist()) == {"uploaded"}
    assert "which Ray deletes when the job ends" in cluster.spawn([*submit, "--out", "results"], cwd=upload).ends(1)


def test_bad_runs_fail_alone_on_a_private_cluster_that_listens_on_loopback_only(cluster, out):
    shutil.copy(TROUBLEMAKERS, cluster.folder)
    variants = {trouble: {"model.trouble": trouble} for trouble in ("memory", "error", "crash")}
    study = {"name": "bad", "base": RAMP, "ablation": {"seeds": 1, "variants": variants}}
    job = cluster.run(study, out)
    job.says("base / seed 1: finished")
    listening = set()
    for process in job.family():
        with suppress(psutil.NoSuchProcess):
            sockets = [each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
            listening |= {each.laddr.ip.removeprefix("::ffff:") for each in sockets}
    assert listening == {"127.0.0.1"}
    log = job.ends(1)
    runs = {run.proposal.variant: run for run in Watch(out, "bad").record.state.active()}
    assert [run.status for run in runs.values()] == ["finished", "failed", "failed", "failed"]
    assert "memory / seed 1: failed (It ran out of memory. Lower train.batch" in log
    assert "a bug that shows only on workers" in log
    assert log.count("crash / seed 1: stopped") == 2


@pytest.mark.skipif(not can_mount(), reason="needs the right to mount a small disk")
def test_a_full_disk_ends_the_study_with_its_results_whole(cluster):
    out = cluster.folder / "out"
    base = TINY | {"model.width": 32, "train.epochs": 3, "train.checkpoint_seconds": 0}  # a checkpoint takes 60 MB
    run = f"{BIN}/sketchlab run {cluster.study_file({'name': 'big', 'base': base})} --out {out}"
    script = f"mount -t tmpfs -o size=20m none {out} && {run}; echo status $?; "
    script += f"{BIN}/sketchlab status big --out {out} && ls {out}/big && mount -o remount,size=1g {out} && {run}"
    out.mkdir()
    first, second = cluster.spawn(["unshare", "-m", "sh", "-c", script]).ends().split("status 2\n")
    assert "The disk is full" in first
    assert "Traceback" not in first
    assert "results.parquet" in second
    assert "seed 1: finished" in second


MEDDLER = """
import torch
from torch import nn
from sketchnets import losses

plain_l1 = losses.l1
losses.l1 = lambda fake, real: 3 * plain_l1(fake, real)
runs = []

class Net(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 1, 3, padding=1)
        runs.append(self)

    def forward(self, image):
        return torch.tanh(super().forward(image) + 0.01 * len(runs) + torch.zeros(1) * {edit})
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_is_not_changed_by_earlier_runs_of_its_worker_nor_by_an_edit_meanwhile(two_cpus, out, tmp_path, workers):
    (module := two_cpus.folder / "meddler.py").write_text(MEDDLER.format(edit=1))
    base = TINY | {"train.batch": 16 // workers}
    study = {"name": f"meddled-{workers}", "base": base, "resources": {"concurrency": 1, "cpus": 1, "workers": workers}}
    study["ablation"] = {"seeds": 2, "variants": {"mine": {"model.name": "meddler:Net"}}}
    job = two_cpus.run(study, out)
    job.says("runs or more")
    module.write_text(MEDDLER.format(edit="undefined"))
    job.ends()
    found = outcomes(Watch(out, study["name"]).record)
    alone = outcomes(run_without_ray(study | {"base": TINY, "ablation": {"seeds": 2}}, tmp_path))
    for seed in (1, 2):
        ours, theirs = (each[f"base / seed {seed}", "ablation"][2] for each in (found, alone))
        assert ours[2] == (theirs[2] if workers == 1 else pytest.approx(theirs[2], rel=1e-3))
    if workers == 1:  # the module's own state: its second seed, as the first run of a fresh worker
        module.write_text(MEDDLER.format(edit=1))
        mine = base | {"model.name": "meddler:Net", "train.seed": 1}
        two_cpus.run(study | {"name": "fresh", "base": mine, "ablation": {"seeds": 1}}, out).ends()
        assert outcomes(Watch(out, "fresh").record)["base / seed 2", "ablation"] == found["mine / seed 2", "ablation"]


def test_what_every_run_would_meet_ends_the_study_early(two_cpus, out):
    study = {"name": "doomed", "base": RAMP | {"model.trouble": "error"}, "ablation": {"seeds": 20}}
    assert "no GPU and cannot scale" in two_cpus.run(study, out, "resources.gpus=1").ends(2)
    assert "runs in a row failed" in two_cpus.run(study, out).ends(1)
    assert len(Watch(out, "doomed").record.state.runs) <= 4


def test_pruning_ddp_trials_in_a_row_starves_nothing_and_frees_every_worker(two_cpus, out):
    search = {"trials": 5, "space": {"model.level": {"choice": [0.9, 0.8, 0.3, 0.2, 0.1]}}, "confirm": {"top": 1}}
    base = RAMP | {"model.level": 0.9, "train.epochs": 4, "train.seed": 3}
    two_cpus.run(
        {"name": "ddp", "base": base, "objective": "brightness", "search": search}, out, "resources.workers=2"
    ).ends()
    trials = Watch(out, "ddp").record.state.runs_of("base", "base", "search")
    assert "pruned pruned pruned" in " ".join(run.status for run in trials)
    assert trials[0].test  # the winner was scored after them
    wait_for(lambda: not two_cpus.actors("RayTrainWorker"), 20)
    assert two_cpus.ask("ray.available_resources()['CPU']") == 2


@pytest.mark.waits
def test_the_autoscaler_goes_from_no_gpu_nodes_to_several_and_back(cluster, out):
    port = free_port()
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{port}",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    gpu = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}, "node_config": {}, "max_workers": 3}
    config = {
        "cluster_name": "fake",
        "provider": provider,
        "max_workers": 3,
        "idle_timeout_minutes": 0.25,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": gpu,
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    }
    (cluster.folder / "fake.yaml").write_text(json.dumps(config))
    env = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    cluster.start_head(0, f"--autoscaling-config={cluster.folder}/fake.yaml", port=port, env=env)

    def nodes():
        return len(cluster.head.running(lambda member: member.name() == "raylet"))

    assert nodes() == 1
    # No flag asks for GPUs: they are used because the cluster can scale to them.
    job = cluster.run({"name": "cloud", "base": TINY, "ablation": {"seeds": 6}}, out)
    wait_for(lambda: nodes() == 4 or job.popen.poll() is not None, what=lambda: job.output)
    assert nodes() == 4, job.output
    assert "3 at a time, each on 1 worker with 1 GPU" in job.ends()
    assert [run.status for run in Watch(out, "cloud").record.state.active()] == ["finished"] * 6
    wait_for(lambda: nodes() == 1)


@pytest.mark.waits
def test_ddp_workers_with_nothing_to_do_make_way_for_a_trial_that_waits(cluster, out):
    cluster.start_head(4)
    hog = "import ray, signal; ray.get(ray.util.placement_group([{'CPU': 2}]).ready()); print('held'); signal.pause()"
    cluster.spawn([sys.executable, "-u", "-c", hog]).says("held")
    study = {"name": "tight", "base": TINY, "ablation": {"seeds": 2}, "resources": {"workers": 2}}
    assert "2 at a time" in cluster.run(study, out).ends(seconds=300)  # though there is room for one
    assert [run.status for run in Watch(out, "tight").record.state.active()] == ["finished"] * 2
