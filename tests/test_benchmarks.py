"""The benchmarks' figures are not tested, only that they still measure the product."""

import json
import os
import subprocess
import sys

import pytest

from machines import ROOT


@pytest.mark.slow
def test_the_gpu_check_has_a_dry_run_on_a_cpu_without_ray_or_mlflow(tmp_path):
    for absent in ("ray", "optuna", "mlflow"):
        (tmp_path / f"{absent}.py").write_text("raise ImportError")
    command = sys.executable, ROOT / "benchmarks/gpu_check.py", "--device", "cpu", "--only", "checks"
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path})
    assert (done.returncode, done.stdout.count("passed: ")) == (0, 7), done.stdout + done.stderr


def test_a_replayed_search_pays_for_every_epoch(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from search import Curves, Ours, Stock, endings

    curves = Curves("cagan")
    assert [curves.nearest(searched, []) for searched in curves.settings] == list(range(100))
    for kind in (Ours, Stock):
        ended = list(endings(curves, kind(curves, 0, {}, 12), 1))
        assert len({curve for curve, _, _ in ended}) == 12
        costs = [late[2] - early[2] for early, late in zip([(0, 0, 0), *ended], ended, strict=False)]
        assert [cost == curves.epochs for cost in costs] == [finished for _, finished, _ in ended]
        assert 0 < costs.count(curves.epochs) < 12


@pytest.mark.slow
def test_every_timer_of_a_full_run_is_reached(tmp_path):
    keys = "model.name=cgan", "model.width=2", "data.size=32", "eval.metrics=scoot,fsim", "train.epochs=1"
    command = sys.executable, ROOT / "benchmarks/full_run.py", "train", "--out", tmp_path, "--device", "cpu", *keys
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]).keys() == {"run", "loading", "logging", "checkpoints"}
