import json
import re
import shlex
import socket
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
import torch
import typer

from pairs import write_pairs
from sketchlab import api
from sketchlab.cli.app import app
from sketchlab.engine import single_run
from sketchlab.metrics import networks
from sketchlab.record.events import Reported
from studies import TINY, run_without_ray

HEAVY = ("torch", "numpy", "scipy", "pandas", "pyarrow", "PIL", "pydantic", "matplotlib", "ray", "optuna", "mlflow")
KEYS = [f"{key}={json.dumps(value)}" for key, value in TINY.items()]


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


def without(libraries, *arguments):
    """Runs a command in a new process, in which these libraries cannot be imported."""
    script = f"import sys; sys.modules.update(dict.fromkeys({libraries})); from sketchlab.cli.app import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("path", "command"), list(commands()), ids=[" ".join(path) for path, _ in commands()])
def test_help_has_an_example_that_parses(cli, path, command):
    assert f"Example: sketchlab {' '.join(path)}" in " ".join(cli(*path, "--help").out.split())
    example = re.search(r"Example: sketchlab ([^>\n]*)", command.help)[1]
    command.make_context(path[-1], shlex.split(example)[len(path) :])


@pytest.mark.parametrize(("option", "said"), [("--help", "sketchlab run demo"), ("--version", "sketchlab 0.")])
def test_help_and_version_answer_at_once(option, said):
    def seconds():
        began = time.perf_counter()
        assert said in without(HEAVY, option)
        return time.perf_counter() - began

    assert any(seconds() < 0.5 for _ in range(8))  # the machine may be busy for a moment


@pytest.fixture
def refused(cli, tmp_path, monkeypatch):
    """Runs a command that must end before it trains, and gives its message."""
    monkeypatch.setitem(sys.modules, "sketchlab.cluster.launch", None)  # a miss must not start Ray

    def run(*arguments):
        outcome = cli(*arguments, "--out", tmp_path / "out")
        assert (outcome.status, outcome.out) == (2, "")
        assert "Traceback" not in outcome.err
        assert not (tmp_path / "out").exists()
        return outcome.err

    return run


@pytest.fixture
def study(tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps({"base": TINY}))
    return tmp_path / "tiny.yaml"


@pytest.fixture(params=["run", "train"])
def start(request, study):
    return ["run", study] if request.param == "run" else ["train", *KEYS]


def test_a_misspelt_key(refused, start):
    assert "train.epoks is not a setting. Did you mean train.epochs?" in refused(*start, "train.epoks=3")


def test_a_value_out_of_range(refused, start):
    assert "loss.alpha is 1.5: it should be less than or equal to 1" in refused(*start, "loss.alpha=1.5")


def test_a_missing_folder(refused, start, tmp_path):
    said = refused(*start, "--data", tmp_path / "nowhere")
    assert "nowhere is not a folder" in said
    assert "give a CSV file" in said


def test_a_photo_without_its_sketch(refused, start, tmp_path):
    data = write_pairs(tmp_path / "faces")
    (data / "train/sketches/face3.png").unlink()
    assert re.search(r"face3\.png.*\. (Add|Remove|Rename)", refused(*start, "--data", data))


def test_cagan_without_masks(refused, start, tmp_path):
    said = refused(*start, "model.name=cagan", "--data", write_pairs(tmp_path / "faces"))
    assert "cagan needs masks" in said
    assert "Make them with `sketchlab masks" in said


def test_fid_weights_that_cannot_be_had(refused, start, tmp_path, monkeypatch):
    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(networks, "URL", f"http://127.0.0.1:{closed.getsockname()[1]}/weights")
        said = refused(*start, "eval.metrics=[fid]")
    assert "FID weights cannot be downloaded" in said
    assert "Set eval.fid_network" in said


def test_a_gpu_that_is_not_there(refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert "this machine has 0. Use the CPU." in refused("train", *KEYS, "--device", "cuda")


def test_alpha_as_a_variant_of_panet(refused, study):
    said = refused("run", study, "model.name=panet", "ablation.variants.other alpha={loss.alpha: 0.3}")
    assert "'other alpha' trains exactly like the base: loss.alpha=0.3 has no effect there. Remove it" in said


def test_plan_prints_json_alone_and_says_what_would_be_redone(cli, study, tmp_path):
    def plan(*more):
        return cli("plan", study, "--out", tmp_path, "train.epochs=1", *more).out

    fresh = json.loads(plan("--json", "ablation.seeds=2", "ablation.variants.wide={model.width: 8}"))
    assert (fresh["runs"], [row["name"] for row in fresh["variants"]]) == (4, ["base", "wide"])
    assert 0 < fresh["variants"][0]["parameters"] < fresh["variants"][1]["parameters"]

    run_without_ray(study, tmp_path, {"train.epochs": 1})
    same, changed = (json.loads(plan("--json", "--no-timing", *more)) for more in ([], ["train.lr=0.01"]))
    assert (same["runs_done"], same["redo"]) == (1, [])
    assert (changed["runs_done"], changed["redo"]) == (0, ["1 run: train.lr was 0.0002 and is now 0.01"])
    assert "To be redone, with --rerun: 1 run: train.lr" in plan("--no-timing", "train.lr=0.01")


@pytest.mark.slow
def test_train_resumes_to_the_same_results_without_ray_optuna_or_mlflow(cli, tmp_path, monkeypatch):
    arguments = ["train", *KEYS, "train.epochs=3", "train.checkpoint_seconds=0", "resources.cpus=1", "--out"]
    monkeypatch.setattr(api, "find_spec", lambda name: None)
    assert cli(*arguments, tmp_path / "whole").status == 0
    execute = single_run.execute

    def interrupted(*given):
        for message in execute(*given):
            if isinstance(message, Reported) and message.epoch == 3:
                raise KeyboardInterrupt
            yield message

    monkeypatch.setattr(single_run, "execute", interrupted)
    assert cli(*arguments, tmp_path / "resumed").status != 0
    assert "Run 1 finished" in without(("ray", "optuna", "mlflow"), *arguments, tmp_path / "resumed")

    columns = ["base", "phase", "variant", "seed", "status", "device", "epoch", "split", "scoot", "fsim", "fid", "gain"]
    whole, resumed = (
        pq.read_table(tmp_path / name / "train/results.parquet", columns=columns) for name in ("whole", "resumed")
    )
    assert whole["epoch"].to_pylist() == [1, 2, 3]
    assert resumed == whole
    entries = [json.loads(path.read_text()) for path in (tmp_path / "resumed/train/record").glob("*.json")]
    assert [entry.get("epoch") for entry in entries].count(1) == 1, "it began again"


@pytest.mark.slow
def test_bench_works_without_ray_optuna_or_mlflow():
    printed = without(("ray", "optuna", "mlflow"), "bench", "step", "panet", "--size", "32x32", "model.width=4")
    assert float(printed.splitlines()[-1]) > 0
