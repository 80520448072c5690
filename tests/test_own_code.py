import csv
import importlib
import json
import os
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import sketchlab
from own_code import FILES, OWN, forget_modules, working_in
from sketchlab.config.load import load_study
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.inference.predictor import Predictor
from sketchlab.record.run_files import GENERATOR
from sketchlab.record.tensor_files import write_tensors
from sketchlab.report.views import write_views
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from studies import run_without_ray


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with working_in(tmp_path / "mine") as folder:
        yield folder


@pytest.fixture
def plan(cli, folder):
    def run(keys=None, **parts):
        (folder / "study.yaml").write_text(json.dumps({"base": OWN | (keys or {})} | parts))
        return cli("plan", "study.yaml", "--out", "out", "--no-timing", "--json")

    return run


def first_weights(keys):
    return Gan(resolve(OWN | keys), ProcessGroup(torch.device("cpu"))).generator.state_dict()


def test_unannotated_arguments_become_settings_of_their_defaults_type():
    options = resolve(OWN | {"model.slope": "2e-1"}).model.options
    assert options == {"extra": True, "slope": 0.2, "unused": False}  # `act` is a class, which no file could spell
    assert resolve(OWN | {"model.name": "my_nets:Deep", "model.depth": 2}).model.options == {"depth": 2}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model.name": "my_nets:Deep"}, ["model.depth is missing"]),
        ({"model.extar": False}, ["model.extar", "Did you mean model.extra?"]),
        ({"model.slope": "steep"}, ["model.slope is 'steep'", "number"]),
        ({"model.name": "my_nets:Halving"}, ["[2, 1, 16, 16]", "must keep the size"]),
        ({"model.name": "my_nets:Colourful"}, ["[2, 3, 32, 32]", "target's channels"]),
        ({"model.name": "my_nets:Fixed"}, ["my_nets.py, line", "32x32", "data.size"]),
        ({"model.name": "my_nets:Lazy"}, ["lazy layers", "input size"]),
        ({"model.name": "my_broken:Net"}, ["a_library_that_is_missing", "must be installed"]),
        ({"model.name": "my_nets:Nett"}, ["has no attribute 'Nett'"]),
        ({"model.name": "my_nets.py"}, ["module:Class"]),
        ({"loss.own": "my_terms:edges", "loss.powr": 2}, ["Did you mean loss.power?"]),
        ({"eval.metrics": ["my_terms:forgetful"]}, ["my_terms:forgetful", "NoneType"]),
    ],
)
def test_a_fault_is_named_before_anything_trains(plan, keys, said):
    outcome = plan(keys)
    assert outcome.status == 2
    assert all(text in outcome.err for text in said), outcome.err


@pytest.mark.parametrize("dead", [{"model.unused": True}, {"loss.own": "my_terms:edges", "loss.own_weight": 0}])
def test_a_dead_switch_is_refused(plan, dead):
    outcome = plan(ablation={"variants": {"live": {"model.slope": 2}, "dead": dead}})
    assert outcome.status == 2
    assert "'dead' trains exactly like the base" in outcome.err


def test_arguments_of_a_model_and_of_a_loss_term_are_ablated(plan):
    variants = {"plain": {"model.extra": False}, "squared": {"loss.power": 2}, "no edges": {"loss.own_weight": 0}}
    outcome = plan({"loss.own": "my_terms:edges"}, ablation={"variants": variants})
    assert outcome.status == 0, outcome.err
    assert [row["parameters"] for row in json.loads(outcome.out)["variants"]] == [265, 117, 265, 265]


def test_shared_layers_start_equal_and_as_the_constructor_made_them():
    base, plain, reseeded = map(first_weights, ({}, {"model.extra": False}, {"train.seed": 1}))
    assert plain.keys() < base.keys()
    assert all(torch.equal(base[name], plain[name]) for name in plain)  # `head` is drawn after the missing layer
    assert not torch.equal(base["0.head.weight"], reseeded["0.head.weight"])
    assert base["0.head.bias"].item() == 0.25


def test_a_forward_that_names_masks_gets_them():
    record = run_without_ray({"name": "masked", "base": OWN | {"model.name": "my_nets:Masked"}}, "out")
    [run] = record.state.active()
    predictor, faces = Predictor.load(record.run_folder(run.id)), prepare(None)
    drawings = [predictor.draw(faces.photo(0), faces.masks(row)) for row in (0, 1)]
    assert not np.array_equal(*drawings)


@pytest.mark.slow
def test_batch_norm_tied_weights_and_view_are_averaged_kept_and_drawn(cli, folder):
    keys = {"model.name": "my_nets:Awkward", "train.ema": 0.9, "eval.size": None}
    record = run_without_ray({"name": "awkward", "base": OWN | keys}, "out")
    write_views(record)
    [run], faces = record.state.active(), prepare(None)
    [net] = Predictor.load("out/awkward/best/base").generator
    assert net.norm.num_batches_tracked > 0
    assert net.norm.running_mean.any()
    assert net.one.weight is net.two.weight

    for name, read in (("photos", faces.photo), ("sketches", faces.sketch)):
        (folder / name).mkdir()
        for row in faces.rows("test"):
            Image.fromarray(read(row).squeeze()).save(folder / name / f"{row}.png")
    forget_modules()
    assert cli("draw", "out/awkward/best/base", "photos", "--out", "drawn").status == 0
    scores = json.loads(cli("score", "sketches", "drawn", "--json").out)
    assert scores["fsim"] == pytest.approx(run.test.scores["fsim"], abs=1e-9)


def test_an_edit_to_an_imported_module_makes_runs_stale_and_a_comment_does_not(plan, folder):
    run_without_ray({"name": "study", "base": OWN | {"train.precision": "float32"}}, "out")
    parts = folder / "my_parts.py"

    def redone_after(old, new):
        parts.write_text(parts.read_text().replace(old, new))
        forget_modules()
        return json.loads(plan().out)["redo"]

    assert redone_after("def block", "# A comment.\ndef block") == []
    assert redone_after("0.2", "0.1") == [
        "1 run: the training code changed (my_parts.block). A trial step gives other gradients or drawings"
    ]


@pytest.mark.slow
def test_an_own_metric_is_the_objective_and_is_in_every_view(cli, folder):
    study = {
        "name": "own",
        "objective": "closeness",
        "base": OWN | {"eval.metrics": ["my_terms:Closeness", "my_terms:seed"], "loss.own": "my_terms:edges"},
        "search": {"trials": 2, "confirm": {"top": 1}, "space": {"train.lr": {"choice": [1e-5, 1e-2]}}},
        "ablation": {"seeds": 2, "variants": {"plain": {"model.extra": False}}},
    }
    state = run_without_ray(study, "out").state
    trials = state.runs_of("base", "base", "search")
    assert state.winners["base", "base"].score == max(run.validations[1].scores["closeness"] for run in trials) < 0
    assert trials[0].losses[1]["own"] > 0

    with working_in(folder.parent / "elsewhere", {}):  # a report needs none of the user's code
        sys.path.remove(str(folder))
        outcome, status = (cli(command, "own", "--out", folder / "out") for command in ("report", "status"))
    assert (outcome.status, status.status) == (0, 0), outcome.err + status.err
    out = folder / "out/own"
    views = [(out / name).read_text() for name in ("table.md", "table.tex", "report.html")]
    assert all("Verdict on closeness" in text for text in (outcome.out, status.out, *views))
    assert "| FSIM % ↑ | closeness ↑ | seed ↑ | gain ↑ |" in views[0]

    tested = [run.test.scores["closeness"] for run in state.runs_of("base", "base", "ablation")]
    base = next(csv.DictReader((out / "table.csv").read_text().splitlines()))
    assert float(base["closeness"]) == pytest.approx(np.mean(tested))
    results = pq.read_table(out / "results.parquet").to_pydict()
    assert set(tested) < set(results["closeness"])
    assert set(results["own_seed"]) == {0.25}
    assert set(results["seed"]) == {run.seed for run in state.active()}


@pytest.mark.parametrize("name", ["os:system", "subprocess:Popen"])
def test_a_file_of_weights_cannot_call_what_is_no_network(name, folder, monkeypatch):
    called = []
    monkeypatch.setattr(os, "system", lambda command: called.append(command))
    settings = {"model.name": name, "model.command": "touch ran", "model.args": ["touch", "ran"]}
    write_tensors(Folder.at(folder), GENERATOR, {"weight": torch.zeros(1)}, {"settings": settings, "epoch": 1})
    with pytest.raises(UserError, match=r"not a subclass of torch\.nn\.Module"):
        Predictor.load(folder)
    assert not called
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("imported_first", [False, True], ids=["by sketchlab", "by the notebook"])
def test_an_edit_between_two_calls_in_one_process_is_noticed(folder, monkeypatch, imported_first):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    study, parts = {"name": "study", "base": OWN}, folder / "my_parts.py"
    if imported_first:
        sys.path.append(str(folder))
        importlib.import_module("my_nets")
    else:
        run_without_ray(study, "out")
    times = parts.stat().st_atime_ns, parts.stat().st_mtime_ns
    parts.write_text(parts.read_text().replace("0.2", "0.9"))
    os.utime(parts, ns=times)  # as after an edit within the second, which the .pyc file hides
    if not imported_first:
        with pytest.raises(UserError, match="the training code changed"):
            run_without_ray(study, "out")
    record = run_without_ray(study, "out", rerun=True)
    [run] = record.state.active()
    assert Predictor.load(record.run_folder(run.id)).generator[0].extra[1].negative_slope == 0.9


def test_a_module_that_was_not_edited_is_not_imported_again():
    load_study({"name": "study", "base": OWN})
    first = sys.modules["my_nets"]
    load_study({"name": "study", "base": OWN})
    assert sys.modules["my_nets"] is first


def test_two_studies_in_one_process_each_get_the_module_in_their_own_folder(tmp_path):
    def slope_of(name, slope=None):
        home = tmp_path / name
        if slope:
            home.mkdir()
            (home / "nets.py").write_text(FILES["my_nets.py"].replace("slope=1.0", f"slope={slope}"))
            (home / "s.yaml").write_text(json.dumps({"base": OWN | {"model.name": "nets:Net"}}))
        return resolve(load_study(home / "s.yaml").bases["base"].settings).model.options["slope"]

    assert [slope_of("a", 2.0), slope_of("b", 3.0), slope_of("a")] == [2, 3, 2]


def test_pythons_and_numpys_random_numbers_follow_the_seed(folder):
    noise = "image = image + random.random() * np.random.rand()\n        return torch.tanh(self.slope"
    text = FILES["my_nets.py"].replace("return torch.tanh(self.slope", noise)
    (folder / "my_nets.py").write_text(f"import random\nimport numpy as np\n{text}")
    first, second = (run_without_ray({"name": "study", "base": OWN}, out).state.active()[0] for out in "ab")
    assert first.losses == second.losses


def test_weights_are_not_drawn_with_code_that_now_does_something_else(folder):
    record = run_without_ray({"name": "study", "base": OWN}, "out")
    model, nets = record.run_folder(record.state.active()[0].id).local, folder / "my_nets.py"
    nets.write_text(FILES["my_nets.py"] + "\nclass Unused: ...\n")
    assert sketchlab.load(model).epoch == 1
    nets.write_text(FILES["my_nets.py"].replace("self.slope * ", "-self.slope * "))
    with pytest.raises(UserError, match="my_nets:Net draws differently now"):
        sketchlab.load(model)
