import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from report.scripted import SEARCH, WORSE_GAINS, Script, ablated, searched
from sketchlab.record.events import Retired
from sketchlab.record.journal import Record
from sketchlab.record.run_files import GENERATOR
from sketchlab.report import frames
from sketchlab.report.results import Results
from sketchlab.report.views import write_best, write_views


def test_parquet_has_a_row_for_each_evaluation_and_for_a_run_without_any(tmp_path):
    script = Script(tmp_path, "train")
    script.run("train", 1, 1.3, test=1.25)
    script.run("train", 2, status="diverged", message="a loss was not finite")
    write_views(script.record)
    table = pq.read_table(script.path / "results.parquet")
    assert table.schema.metadata[b"sketchlab.format"] == b"1"
    assert [tuple(row.values()) for row in table.select(["run", "epoch", "split", "gain", "kept"]).to_pylist()] == [
        ("run-1", 1, "val", 1.3, True),
        ("run-1", 2, "val", 1.25, False),
        ("run-1", 1, "test", 1.25, True),
        ("run-2", 0, None, None, False),
    ]
    first = table.to_pylist()[0]
    assert (first["fid_network"], first["train.epochs"], first["model.regions"]) == ("timm/tiny", 2, "[3, 4]")
    assert sorted(path.name for path in script.path.iterdir()) == [
        "best",
        "faces.parquet",
        "record",
        "results.parquet",
        "runs",
    ]


def test_a_setting_whose_type_differs_between_runs_still_makes_a_column(tmp_path):
    script = Script(tmp_path, "train")
    for number, value in enumerate([True, "last", 2], 1):
        script.run("train", number, status="failed", searched={"model.option": value})
    assert frames.evaluations(script.record.state)["model.option"].to_pylist() == ["true", '"last"', "2"]


def test_best_is_copied_once_and_follows_the_record(tmp_path):
    script = Script(tmp_path, search=SEARCH)
    generator = script.path / "best/base" / GENERATOR
    script.run("search", 1, 1.1)
    write_best(script.record)
    copied = generator.stat().st_ino
    script.run("search", 2, 1.0)
    write_best(script.record)
    assert (generator.read_text(), generator.stat().st_ino) == ("run-1", copied)
    script.run("search", 3, 1.2)
    write_best(script.record)
    assert generator.read_text() == "run-3"
    script.declare(base="renamed")
    write_best(script.record)
    assert not (script.path / "best").exists()


def test_best_outlives_the_folder_of_runs(tmp_path):
    script = searched(tmp_path)
    write_best(script.record)
    shutil.rmtree(script.path / "runs")
    write_best(script.record)
    assert (script.path / "best/base" / GENERATOR).read_text() == "run-2"


@pytest.mark.slow
def test_retired_runs_leave_every_view_also_on_a_file_system_that_is_not_local(tmp_path):
    script = ablated(tmp_path, {"less": WORSE_GAINS})
    remote = replace(script.record.folder, filesystem=fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    remote = replace(remote, path="toy")
    for folder in ("figures", "best/base"):  # a bucket needs no folders, but its stand-in does
        (script.path / folder).mkdir(parents=True)
    (script.path / "figures/mine.pdf").write_text("")

    def views():
        write_views(Record(remote))
        files = (path.relative_to(script.path) for path in script.path.rglob("*.*"))
        return {str(path) for path in files if path.parts[0] not in ("record", "runs")}

    lasting = {"report.html", "results.parquet", "figures/mine.pdf"}
    assert views() == lasting | {
        *("table.md", "table.tex", "table.csv", "figures/forest-base.pdf", "figures/learning-base.pdf"),
        *("verdicts.csv", "faces.parquet"),
        *("best/base/generator.safetensors", "best/base/settings.json", "best/base/run.txt"),
    }
    script.record.append(Retired(runs=list(script.record.state.runs), winners=[]))
    assert views() == lasting
    assert pq.read_table(script.path / "results.parquet").num_rows == 0


def test_results_hold_frames_and_settings(tmp_path):
    script = searched(tmp_path, ablation={"variants": {"less": {"loss.lambda": 1}}, "seeds": 3})
    script.seeds("base", (1.2, 1.3, 1.4))
    script.seeds("less", WORSE_GAINS)
    results = Results(script.record)
    assert results.table.set_index("variant").loc["less", "verdict"] == "this change hurts"
    assert results.evaluations.query("winner and split == 'test'").gain.tolist() == [1.44]
    assert results.best["base"]["train.lr"] == 0.0091234567
    assert "'toy', finished: 11 runs (10 finished, 1 diverged)" in repr(results)


@pytest.mark.parametrize(
    ("statuses", "halted", "broken"),
    [
        (["finished", "diverged", "pruned"], None, False),
        (["finished", "failed", "finished"], None, True),
        (["diverged", "pruned", "diverged"], None, True),
        (["diverged", "diverged", "diverged"], "the budget is spent", True),
        (["diverged", "stopped"], "the budget is spent", False),
        (["diverged"], "the budget is spent", False),
    ],
)
def test_a_search_is_broken_by_failure_or_by_having_no_usable_trial(tmp_path, statuses, halted, broken):
    script = Script(tmp_path, search=SEARCH)
    for number, status in enumerate(statuses, 1):
        script.run("search", number, 1.1, status=status)
    assert Results(script.record, halted).broken == broken


def test_only_the_single_run_last_asked_for_can_break_train(tmp_path):
    script = Script(tmp_path, "train")
    first = script.run("train", 1, status="diverged")
    script.run("train", 2, 1.1)
    assert not Results(script.record).broken
    script.record.append(script.record.state.runs[first].proposal.again())
    assert Results(script.record).broken


@pytest.mark.slow
@pytest.mark.parametrize(("command", "allowed"), [("status", []), ("report", ["matplotlib"])])
def test_commands_import_nothing_heavy(tmp_path, command, allowed):
    searched(tmp_path)
    program = f"""
import sys
from sketchlab.cli.app import app
app([{command!r}, "toy", "--out", {str(tmp_path)!r}], standalone_mode=False)
print([name for name in ("torch", "ray", "optuna", "mlflow", "matplotlib", "matplotlib.pyplot") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1] == str(allowed)
