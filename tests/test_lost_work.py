"""No command acts on a damaged record, deletes the only copy of a generator, or spends past the budget."""

import json
import shutil

import pytest

from pairs import write_pairs
from report.scripted import SEARCH, Script
from sketchlab.config.load import load_study
from sketchlab.engine.runner import StudyRunner
from sketchlab.errors import UserError
from sketchlab.preflight.setup import set_up
from sketchlab.preflight.stale import Review, declare
from sketchlab.record.events import Ended
from sketchlab.record.journal import Record, writing
from sketchlab.record.run_files import GENERATOR
from sketchlab.report.views import write_best, write_views
from sketchlab.storage import Folder
from sketchlab.training.loop import EpochEnd
from studies import TINY, outcomes, run_without_ray

STUDY = {"name": "s", "base": TINY | {"train.epochs": 3}, "ablation": {"seeds": 2}}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    record = run_without_ray(STUDY, folder / "out", data=write_pairs(folder / "faces"))
    write_views(record)
    return record


@pytest.fixture
def out(finished, tmp_path):
    shutil.copytree(finished.folder.local, tmp_path / "out/s")
    return tmp_path / "out"


@pytest.fixture
def faces(finished):
    return finished.state.declared.data


def test_a_record_without_any_one_entry_is_refused(finished, out, cli):
    for entry in sorted(out.glob("s/record/*.json")):
        kept = entry.read_bytes()
        entry.unlink()
        before = contents(out)
        outcome = cli("report", "s", "--out", out)
        assert (outcome.status, f"{entry} is missing" in outcome.err) == (2, True)
        assert contents(out) == before
        entry.write_bytes(kept)


@pytest.mark.parametrize("command", ["status", "plan", "run", "draw", "figure", "ui"])
def test_every_command_refuses_it(out, faces, cli, command, tmp_path):
    (out / "s/record/0000003.json").unlink()
    (study := tmp_path / "s.yaml").write_text(json.dumps(STUDY))
    arguments = {
        "draw": [out / "s", f"{faces}/test/photos", "--out", tmp_path / "drawn"],
        "ui": ["--out", out],
        "plan": [study, "--out", out, "--data", faces],
        "run": [study, "--out", out, "--data", faces],
    }.get(command, ["s", "--out", out])
    before = contents(out)
    outcome = cli(command, *arguments)
    assert (outcome.status, "0000003.json is missing" in outcome.err) == (2, True), outcome.err
    assert contents(out) == before


def test_a_record_that_an_earlier_release_left_and_that_lacks_its_end_is_refused(out):
    (out / "s/entries.txt").unlink()
    assert Record(Folder.at(out / "s")).length
    for path in sorted(out.glob("s/record/*.json"))[:2:-1]:
        path.unlink()
        with pytest.raises(UserError, match=f"{path.name} is missing"):
            Record(Folder.at(out / "s"))


def test_a_record_may_lack_all_its_sample_strips_but_not_some(out):
    *others, last = sorted(out.glob("s/record/*.png"))
    last.unlink()
    with pytest.raises(UserError, match=f"{last.name} is missing"):
        Record(Folder.at(out / "s"))
    for strip in others:
        strip.unlink()
    assert Record(Folder.at(out / "s")).length


def test_an_entry_of_another_study_is_damage(out):
    entry = out / "s/record/0000003.json"
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"run": "other"}))
    with pytest.raises(UserError, match=r"0000003\.json is damaged"):
        Record(Folder.at(out / "s"))


@pytest.mark.parametrize("change", ["a better run", "another base", "no run.txt"])
def test_the_only_copy_of_a_generator_outlives_a_rebuild(tmp_path, change):
    script = Script(tmp_path, search=SEARCH)
    script.run("search", 1, 1.1)
    write_best(script.record)
    shutil.rmtree(script.path / "runs")
    if change == "another base":
        script.declare(base="renamed")
    else:
        script.run("search", 2, 1.2)
    if change == "no run.txt":
        (script.path / "best/base/run.txt").unlink()
    write_best(script.record)
    assert [path.read_text() for path in script.path.rglob(GENERATOR)].count("run-1") == 1
    assert [path.read_text() for path in script.path.glob(f"best/*/{GENERATOR}")] == ["run-2"] * (
        change != "another base"
    )


def test_a_run_that_is_trained_again_for_new_test_pairs_heeds_the_budget(finished, out, tmp_path):
    for folder in ("runs", "best"):
        shutil.rmtree(out / "s" / folder)
    more = write_pairs(tmp_path / "more", test=3)
    budget = {"budget.gpu_hours": finished.state.gpu_hours + 1e-9}
    first, second = run_without_ray(STUDY, out, budget, more, rerun=True).state.runs.values()
    assert (first.status, first.epoch, second.test) == ("stopped", 1, None)
    resumed = run_without_ray(STUDY, out, data=more, rerun=True)
    assert outcomes(resumed) == outcomes(run_without_ray(STUDY, tmp_path / "fresh", data=more))


def test_a_winner_is_not_trained_again_unasked_nor_while_best_holds_it(tmp_path):
    search = {"trials": 2, "space": {"train.lr": {"choice": [1e-4, 1e-3]}}, "confirm": {"top": 1}}
    study = {"name": "s", "base": TINY, "search": search}
    record = run_without_ray(study, tmp_path, data=write_pairs(tmp_path / "two"))
    write_best(record)
    shutil.rmtree(tmp_path / "s/runs")
    rescored = run_without_ray(study, tmp_path, data=write_pairs(tmp_path / "three", test=3))
    assert rescored.length == record.length + 3  # the declaration, the test and its end
    for folder in ("runs", "best"):
        shutil.rmtree(tmp_path / "s" / folder)
    with pytest.raises(UserError, match="1 run: the test pairs changed"):
        run_without_ray(study, tmp_path, data=write_pairs(tmp_path / "four", test=4))


def test_going_back_to_the_earlier_test_pairs_needs_no_work(finished, out, faces, tmp_path):
    changed = run_without_ray(STUDY, out, data=write_pairs(tmp_path / "more", test=3), rerun=True)
    back = run_without_ray(STUDY, out, data=faces, rerun=True)
    assert outcomes(back) == outcomes(finished)
    kept = max(finished.state.active(), key=lambda run: run.score).id
    assert back.state.runs[kept].seconds == changed.state.runs[kept].seconds


def test_the_time_of_a_run_that_fails_is_charged(tmp_path):
    setup = set_up(load_study(STUDY), None)
    with writing(Folder.at(tmp_path)) as record:
        declare(setup, record, Review())
        runner = StudyRunner(setup, record)
        run = runner.next_task().run
        runner.observe(EpochEnd(run, 1, 1800))
        runner.observe(Ended(run=run, status="failed", message="an error"))
    assert record.state.gpu_hours == 0.5


@pytest.mark.parametrize("command", [["plan"], ["run"], ["run", "--rerun"]])
def test_forgotten_data_is_named_and_gives_up_nothing(out, faces, cli, tmp_path, command):
    (study := tmp_path / "s.yaml").write_text(json.dumps(STUDY))
    before = contents(out)
    outcome = cli(*command, study, "--out", out)
    assert outcome.status == 2
    assert "built-in cartoon faces" in outcome.err
    assert f"Add --data {faces} " in outcome.err
    assert contents(out) == before
