import json
import re
import shlex

import pytest
from rich.console import Console

from report.scripted import SEARCH, WORSE_GAINS, Script, ablated, searched
from sketchlab.cli.summary import print_summary
from sketchlab.config.yaml_text import parse_overrides
from sketchlab.report.results import Results, find_record
from sketchlab.report.words import pasteable


def test_a_study_is_found_by_name_folder_file_or_shipped_name(tmp_path):
    out = tmp_path / "out"
    Script(out, "toy"), Script(out, "demo")
    (tmp_path / "other.yaml").write_text("name: toy")
    (tmp_path / "toy.yaml").write_text("base: {}")
    for study in ("toy", tmp_path / "other.yaml", tmp_path / "toy.yaml"):
        assert find_record(str(study), str(out)).folder.local == out / "toy"
    assert find_record(str(out / "toy"), str(tmp_path)).folder.local == out / "toy"
    assert find_record("search_spaces/demo.yaml", str(out)).folder.local == out / "demo"


@pytest.mark.parametrize("command", ["status", "report"])
def test_an_unknown_study_is_refused_with_the_way_out(tmp_path, cli, command):
    Script(tmp_path, "pyramid")
    near = cli(command, "pyramids", "--out", tmp_path)
    assert (near.status, "Did you mean pyramid?" in near.err) == (2, True)
    for out in (tmp_path / "missing", tmp_path / "pyramid/record/0000001.json"):
        nowhere = cli(command, "pyramid", "--out", out)
        assert (nowhere.status, "give the --out" in nowhere.err) == (2, True)


def test_status_counts_progress_spend_and_time_left(tmp_path, cli):
    script = Script(tmp_path, budget=2, search=SEARCH | {"trials": 5, "confirm": {"top": 1}})
    script.run("search", 1, 1.1, searched={"train.lr": 1e-4})
    script.run("search", 2, 1.3, searched={"train.lr": 1e-3})
    script.run("search", 3, status="running")
    found = json.loads(cli("status", "toy", "--out", tmp_path, "--json").out)
    assert (found["finished"], found["done"], found["expected"]) == (False, 2, 5)
    assert (found["gpu_hours"], found["seconds_left"]) == pytest.approx((0.1, 3 * 180))
    assert [(run["run"], run["score"]) for run in found["running"]] == [("run-3", None)]
    assert [run["score"] for run in found["leaders"]] == [1.3, 1.1]
    text = cli("status", "toy", "--out", tmp_path).out
    assert "2 of at least 5 runs, about 0:09:00 left" in text
    assert "0.1 GPU hours, of a budget of 2" in text


def test_status_shows_the_table_and_writes_nothing(tmp_path, cli):
    script = ablated(tmp_path, {"less": WORSE_GAINS})
    text = cli("status", "toy", "--out", tmp_path).out
    assert "toy: finished, 6 of 6 runs" in text
    assert "this change hurts" in text
    assert sorted(path.name for path in script.path.iterdir()) == ["record", "runs"]


def test_a_study_ends_with_its_best_settings_troubles_and_places(tmp_path, capsys):
    script = searched(tmp_path, ablation={"seeds": 2})
    script.run("ablation", 1, status="failed", message="Traceback:\n  here\nOSError: disk full")
    print_summary(Results(script.record, "the budget is spent"))
    text = capsys.readouterr().out
    for expected in (
        "\n  train.lr=0.0091234567\n",
        "Validation: gain 1.3500, confirmed on 1 fresh seed.",
        "Test: Scoot 36.00%, FSIM 72.00%, FID 28.00, gain 1.4400.",
        "train.lr sits at the upper edge",
        "base / seed 1 failed: OSError: disk full",
        "The study halted: the budget is spent.",
        "This study is unfinished: 6 of at least 7",
        f"sketchlab ui --out {tmp_path}\n",
    ):
        assert expected in text


def test_printed_settings_can_be_pasted():
    keys = {"a": [3, 4], "b": [], "c": 5e-05, "d": False, "e": None, "f": "64x48", "g": "no", "h": 0.1 + 0.2}
    assert parse_overrides(shlex.split(pasteable(keys))) == keys


@pytest.mark.parametrize(
    ("run", "present", "absent"),
    [
        ({"gain": 1.3}, ["kept epoch 1 of 2", "1.3000", "untouched photo", "timm/tiny", "--test"], ["1.9000"]),
        ({"gain": 1.3, "test": 1.25}, ["1.3000", "1.2500"], ["--test"]),
        ({}, ["its last epoch", "--test"], ["1.9000"]),
        ({"status": "diverged", "message": "a loss was not finite"}, ["not finite", "holds run 1"], ["kept"]),
    ],
)
def test_train_ends_with_the_run_last_asked_for(tmp_path, capsys, run, present, absent):
    script = Script(tmp_path, "train")
    script.run("train", 1, 1.9)
    script.run("train", 2, **run)
    print_summary(Results(script.record))
    text = capsys.readouterr().out.replace(str(tmp_path), "")
    assert [words for words in [*present, *absent] if words in text] == present


@pytest.mark.parametrize(("width", "left_out"), [(200, ""), (80, "Scoot, FSIM, gain")])
def test_a_narrow_terminal_keeps_the_objective_and_folds_no_number(tmp_path, capsys, monkeypatch, width, left_out):
    monkeypatch.setattr("sketchlab.cli.common._console", lambda: Console(width=width, markup=False))
    print_summary(Results(ablated(tmp_path, {"a row with rather a long name": WORSE_GAINS}, "fid").record))
    text = " ".join(capsys.readouterr().out.split())
    assert re.findall(r"in table.md: (.*?)\.", text) == [left_out] * bool(left_out)
    assert "40.00 ± 4.95" in text
