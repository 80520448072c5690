"""Two long checks of the cluster code, outside CI. Both start their own Ray nodes on this machine.

python benchmarks/soak.py kills     # 20 kills at random moments; needs SeaweedFS's `weed` on PATH
python benchmarks/soak.py trials    # 1,000 tiny trials: the driver's memory and time for each
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from machines import QUIET, TRIAL, Bucket, Cluster, Watch, wait_for
from studies import TINY, outcomes, run_without_ray

OUTAGE_SECONDS = 150


def kills(cluster: Cluster, count: int, seed: int) -> None:
    import torch
    from mlflow import MlflowClient

    base = TINY | {"model.name": "panet", "model.width": 2, "train.epochs": 40, "train.checkpoint_seconds": 0}
    variants = {"no CAPM": {"model.regions": []}, "plain": {"model.deformable": False}}
    study = {"name": "soak", "base": base, "ablation": {"seeds": 3, "variants": variants}, "resources": {"cpus": 1}}
    torch.set_num_threads(1)
    undisturbed = outcomes(run_without_ray(study, cluster.folder / "calm"))

    # Beside it runs a search. Its results depend on which trial ends first, so its trials are only counted.
    search = {"trials": 12, "space": {"train.lr": {"log": [1e-4, 1e-2]}}, "confirm": {"top": 1}}
    both = {key: value for key, value in study.items() if key != "ablation"}
    study = both | {"bases": {"base": {"ablation": study["ablation"]}, "tuned": {"search": search, "train.epochs": 16}}}

    with closing(Bucket(Path(tempfile.mkdtemp(dir=cluster.folder)))) as bucket:
        cluster.start_head(0)
        node, out = cluster.add_node(2), bucket.uri()
        job, watch, chance = cluster.run(study, out), Watch(out, "soak"), random.Random(seed)
        victims = [*chance.choices(["worker", "node", "driver", "head"], [3, 2, 2, 1], k=count - 1), "bucket"]
        chance.shuffle(victims)
        began = time.monotonic()
        for victim in victims:
            # Most kills happen during training. The rest may interrupt the recovery from the previous kill.
            if chance.random() < 0.75 or victim == "bucket":
                watch.advances(job, chance.randint(1, 8))
            time.sleep(chance.uniform(0, 1.5))
            print(f"{time.monotonic() - began:5.0f} s, epoch {watch.epochs}: {victim}", flush=True)
            if victim == "worker":
                with suppress(psutil.NoSuchProcess):
                    chance.choice(wait_for(lambda: cluster.actors(*TRIAL))).kill()
            if victim == "bucket":
                bucket.server.kill()
                time.sleep(OUTAGE_SECONDS)
                bucket.start()
            if victim in ("driver", "head"):
                job.kill()
            if victim == "head":
                cluster.head.kill()
                cluster.start_head(0)
            if victim in ("node", "head"):
                node.kill()
                node = cluster.add_node(2)
            if victim in ("driver", "head"):
                job = cluster.run(study, out)
        job.ends(seconds=900)
        watch.record.refresh()

    [store] = cluster.cache.rglob("mlflow.db")
    client = MlflowClient(f"sqlite:///{store}")
    logged = client.search_runs([client.get_experiment_by_name("soak").experiment_id], "tags.kind = 'trial'")
    state = watch.record.state
    points = sum(len(client.get_metric_history(run.info.run_id, "val/gain")) for run in logged)
    searched = state.runs_of("tuned", "base", "search")
    ablated = {key: outcome for key, outcome in outcomes(watch.record).items() if key[1] == "ablation"}
    print(f"Kills: {dict(Counter(victims))}, in {time.monotonic() - began:.0f} s")
    print(f"Runs: {len(undisturbed) + search['trials']} asked for, {len(state.runs)} recorded, {len(logged)} in MLflow")
    print(f"Validations: {sum(len(run.validations) for run in state.active())} recorded, {points} in MLflow")
    print(f"Trials: {[run.proposal.number for run in searched]}, {dict(Counter(run.status for run in searched))}")
    print(f"The ablation's every loss and score equal an undisturbed one's: {ablated == undisturbed}")


def trials(cluster: Cluster, count: int) -> None:
    base = TINY | {
        "model.width": 1,
        "data.size": 16,
        "eval.size": 16,
        "train.epochs": 1,
        "train.batch": 64,
        "data.val": 0.01,
    }
    space = {"train.lr": {"log": [1e-4, 1e-2]}, "loss.lambda": {"log": [1, 100]}}
    study = {"name": "many", "base": base, "search": {"trials": count, "space": space, "confirm": {"top": 1}}}
    cluster.start_head(2)
    job, watch = cluster.run(study, cluster.folder / "out"), Watch(cluster.folder / "out", "many")
    print("trials  seconds each  driver's CPU seconds each  driver's MB")
    before = None
    for mark in range(count // 10, count + 1, count // 10):
        while watch.epochs < mark:
            assert job.popen.poll() is None, job.output
            time.sleep(0.5)
        now = watch.epochs, time.monotonic(), sum(job.process.cpu_times()[:2])
        if before:
            done, wall, cpu = (late - early for late, early in zip(now, before, strict=True))
            print(
                f"{mark:6}  {wall / done:12.3f}  {cpu / done:25.3f}  {job.process.memory_info().rss / 1e6:11.0f}",
                flush=True,
            )
        before = now
    job.ends()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["kills", "trials"])
    parser.add_argument("--count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ |= QUIET | {"HOME": home, "HF_HOME": home}
        with closing(Cluster(Path(folder))) as cluster:
            if arguments.check == "kills":
                kills(cluster, arguments.count or 20, arguments.seed)
            else:
                trials(cluster, arguments.count or 1000)


if __name__ == "__main__":
    main()
