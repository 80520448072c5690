"""What each edit to a finished study costs: nothing, scoring, or training."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import sketchlab
from own_code import working_in
from pairs import write_pairs
from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import is_finished
from sketchlab.analysis.search import best_run
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.metrics import METRICS
from sketchlab.record.journal import Record
from sketchlab.report.results import Results
from sketchlab.report.views import write_best
from sketchlab.storage import Folder
from studies import TINY, outcomes, run_without_ray

FILES = {
    "my_parts.py": """
from torch import nn

SLOPE = 0.2

def block(channels):
    return nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.LeakyReLU(SLOPE))

def squashed(forward):
    return lambda self, image: forward(self, image).tanh()

class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
""",
    "my_nets.py": """
import numpy as np
from torch import nn
from my_parts import Stem, block, squashed

class Net(Stem):
    def __init__(self, deep=False):
        super().__init__()
        self.block, self.head = block(4), nn.Conv2d(4, 1, 1)
        self.deep = block(4) if deep else nn.Identity()

    @squashed
    def forward(self, image):
        return self.head(self.deep(self.block(self.stem(image))))

def error(reference, candidate):
    return np.abs(reference / 255 - candidate / 255).mean()

error.lower_is_better = True

class Spread:
    over_set = True

    def __call__(self, references, candidates):
        return np.std(candidates, 0).mean()
""",
}
BASE = TINY | {"model.name": "my_nets:Net", "train.lr": 3e-3, "eval.metrics": ["my_nets:error"]}
STUDY = {
    "name": "s",
    "base": BASE,
    "search": {"trials": 2, "space": {"train.lr": {"choice": [3e-3, 1e-2]}}, "confirm": {"top": 1}},
    "ablation": {"seeds": 2, "variants": {"deep": {"model.deep": True}}},
}
RESNET = {"eval.metrics": ["fid"], "eval.fid_network": "timm/resnet18.a1_in1k"}
SWITCH = [
    ("deep=False)", "deep=False, gate=False)"),
    ("block(4) if deep", "nn.Sigmoid() if gate else block(4) if deep"),
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with working_in(tmp_path_factory.mktemp("finished"), FILES) as folder:
        return run_without_ray(STUDY, folder, data=write_pairs(folder / "faces", test=4))


@pytest.fixture
def lab(finished, tmp_path, cli):
    class Lab:
        def edit(self, *changes):
            for old, new in changes:
                [path] = [path for path in tmp_path.glob("*.py") if old in path.read_text()]
                path.write_text(path.read_text().replace(old, new, 1))

        def run(self, overrides=None, study=STUDY, data=finished.state.declared.data, **options):
            return run_without_ray(study, tmp_path, overrides, data, **options)

        def plan(self, *arguments):
            (tmp_path / "s.yaml").write_text(json.dumps(STUDY))
            where = ["--data", finished.state.declared.data, "--out", tmp_path]
            return json.loads(cli("plan", "s.yaml", *where, "--no-timing", "--json", *arguments).out)

        def new_entries(self):
            paths = sorted(tmp_path.glob("s/record/*.json"))[finished.length :]
            return [json.loads(path.read_text()) for path in paths]

        def trained(self):
            return {entry["run"] for entry in self.new_entries() if entry.get("losses")}

    shutil.copytree(finished.folder.local, tmp_path / "s")
    with working_in(tmp_path, FILES):
        yield Lab()


@pytest.mark.parametrize(
    "change",
    [
        ("class Spread", "class Unused(nn.Linear): ...\n\nclass Spread"),
        ("np.std(", "np.var("),
        ("SLOPE = 0.2", "SLOPE = 0.2  # a comment\nOTHER = 3"),
    ],
)
def test_an_edit_that_no_run_reaches_costs_nothing(finished, lab, change):
    lab.edit(change)
    assert outcomes(lab.run()) == outcomes(finished)
    assert [entry["kind"] for entry in lab.new_entries()] == ["declared"]


@pytest.mark.parametrize(
    ("change", "definition"),
    [
        (("0.2", "0.21"), "my_parts.SLOPE"),
        (("nn.LeakyReLU(SLOPE)", "nn.ELU(SLOPE)"), "my_parts.block"),
        (("nn.Conv2d(3, 4, 3, padding=1)", "nn.Conv2d(3, 4, 3, padding=1, bias=False)"), "my_parts.Stem"),
        ((".tanh()", ".sin()"), "my_parts.squashed"),
        (("    @squashed\n", ""), "my_nets.Net"),
    ],
    ids=["constant", "helper", "base class", "decorator", "no decorator"],
)
def test_an_edit_that_runs_reach_is_named_and_cannot_be_kept(lab, change, definition):
    lab.edit(change)
    [reason] = lab.plan()["redo"]
    assert reason.startswith("6 runs: the training code changed (")
    assert definition in reason
    assert reason.endswith("A trial step gives other gradients or drawings")
    with pytest.raises(UserError, match="--keep-stale cannot keep"):
        lab.run(keep_stale=True)
    assert lab.new_entries() == []


def test_a_new_switch_that_is_off_keeps_the_runs_if_asked_and_only_its_row_is_trained(finished, lab):
    lab.edit(*SWITCH)
    gated = {"ablation.variants.gated": {"model.gate": True}}
    [reason] = lab.plan()["redo"]
    assert "(my_nets.Net). A trial step still gives the same gradients and drawings, so --keep-stale" in reason
    with pytest.raises(UserError, match="--keep-stale can keep them"):
        lab.run(gated)
    state = lab.run(gated, keep_stale=True).state
    assert lab.trained() == {run.id for run in state.runs_of("base", "gated", "ablation")}
    assert {run.id for run in state.active() if run.proposal.accepted_code} == set(finished.state.runs)
    assert is_finished(lab.run(gated).state)  # the option is needed once

    lab.edit(*(change[::-1] for change in SWITCH))
    assert not any(run.proposal.accepted_code for run in lab.run().state.active())
    lab.edit(*SWITCH, ("0.2", "0.3"))
    with pytest.raises(UserError, match="other gradients"):
        lab.run(keep_stale=True)


def test_with_both_options_only_the_rows_that_an_edit_changes_are_trained(lab):
    lab.edit(("block(4) if deep", "nn.Sequential(block(4), block(4)) if deep"))
    with pytest.raises(UserError, match=r"cannot keep:\n- 2 runs"):
        lab.run(keep_stale=True)
    state = lab.run(keep_stale=True, rerun=True).state
    assert lab.trained() == {run.id for run in state.runs_of("base", "deep", "ablation")}


def test_a_layer_that_is_built_but_switched_off_does_not_stop_kept_runs_from_being_scored(lab, tmp_path):
    lab.edit(("        self.deep =", "        self.spare = block(4)\n        self.deep ="))
    state = lab.run(data=write_pairs(tmp_path / "more", test=5), keep_stale=True).state
    assert (lab.trained(), is_finished(state)) == (set(), True)


@pytest.mark.parametrize(
    ("overrides", "metrics"),
    [
        ({"eval.metrics": ["my_nets:error", "nlda", "my_nets:Spread"]}, ["nlda", "error", "spread"]),
        ({"eval.metrics": []}, []),
        pytest.param(RESNET, ["fid"], marks=pytest.mark.slow),
    ],
)
def test_other_metrics_mean_scoring_and_give_what_a_fresh_study_gives(finished, lab, tmp_path, overrides, metrics):
    for generator in tmp_path.glob("s/runs/*/generator.safetensors"):
        generator.unlink()  # the test drawings are enough
    assert lab.plan(*(f"{key}={value}" for key, value in overrides.items()))["runs_to_score"] == 5 * bool(metrics)
    state = lab.run(overrides).state
    assert (lab.trained(), is_finished(state)) == (set(), True)
    assert tables(state)[0].metrics == ["scoot", "fsim", *metrics, "gain"]
    fresh = lab.run(overrides | {"name": "fresh"}).state
    assert [run.test and run.test.evaluation for run in state.active()] == [
        run.test and run.test.evaluation for run in fresh.active()
    ]
    assert lab.run().state.gpu_hours == state.gpu_hours  # going back needs no scoring either


@pytest.mark.slow
def test_another_fid_network_means_scoring_unless_fid_is_the_objective(lab, tmp_path):
    from sketchlab.metrics.networks import locate_network

    shutil.copytree(locate_network(RESNET["eval.fid_network"]).path.parent, tmp_path / "local")
    other = RESNET | {"eval.fid_network": str(tmp_path / "local")}
    lab.run(RESNET)
    assert tables(lab.run(other).state)[0].fid_network.startswith("local@")
    assert lab.trained() == set()
    by_fid = {"name": "by fid", "objective": "fid", "search": None, "ablation": None}
    lab.run(RESNET | by_fid)
    with pytest.raises(UserError, match=r"eval\.fid_network was timm"):
        lab.run(other | by_fid)


def test_an_edited_metric_or_a_new_version_of_ours_is_scored_again(finished, lab, monkeypatch):
    lab.edit(("/ 255).mean()", "/ 255).mean() * 2"))
    old, new = (record.state.runs_of("base", "base", "ablation")[0].test for record in (finished, lab.run()))
    assert new.scores == old.scores | {"error": 2 * old.scores["error"]}
    lab.run(more := {"eval.metrics": ["nlda"]})
    monkeypatch.setitem(METRICS, "nlda", replace(METRICS["nlda"], version=2))
    assert lab.plan(f"eval.metrics={more['eval.metrics']}")["runs_to_score"] == 5
    lab.edit(("is_better = True", "is_better = False"))
    assert not lab.run().state.metric("error").lower_is_better
    assert lab.trained() == set()


def test_a_new_version_of_what_chose_or_trained_the_weights_is_stale(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(METRICS, "fsim", replace(METRICS["fsim"], version=2))
        assert lab.plan()["redo"] == ["6 runs: objective's version was [1, 1] and is now [1, 2]"]
    monkeypatch.setattr("sketchlab.preflight.inputs.TRAINING_VERSION", 99)
    assert "training version was" in lab.plan()["redo"][0]


def test_a_setting_that_a_release_adds_changes_nothing_at_its_default(lab, tmp_path):
    for entry in tmp_path.glob("s/record/*.json"):
        entry.write_text(entry.read_text().replace('"train.diffaugment":false,', ""))
    assert lab.plan()["redo"] == []
    assert "train.diffaugment was False and is now True" in lab.plan("train.diffaugment=true")["redo"][0]


def test_new_test_pairs_mean_scoring(lab, tmp_path):
    state = lab.run(data=write_pairs(tmp_path / "more", test=6)).state
    assert (lab.trained(), is_finished(state)) == (set(), True)
    assert {len(run.test.evaluation.gains) for run in state.active() if run.test} == {6}


def test_without_validation_the_objective_is_no_part_of_the_training_key(lab):
    study = {"name": "whole", "base": BASE | {"data.val": 0}}
    assert lab.run(study=study).state.gpu_hours == lab.run({"objective": "error"}, study).state.gpu_hours


def test_an_objective_of_the_users_is_part_of_the_training_key(lab):
    study = {"name": "own", "objective": "error", "base": BASE}
    lab.run(study=study)
    lab.edit(("/ 255).mean()", "/ 255).max()"))
    with pytest.raises(UserError, match=r"\(my_nets\.error\)\. A trial step gives other"):
        lab.run(study=study, keep_stale=True)


def test_a_lower_is_better_objective_chooses_the_least(lab):
    state = lab.run({"name": "least", "objective": "error", "train.epochs": 3}).state
    trials = state.runs_of("base", "base", "search")
    least = min(each.scores["error"] for run in trials for each in run.validations.values())
    winner = state.runs[state.winners["base", "base"].run]
    assert (winner.score, winner.test.epoch) == (least, winner.best.epoch)
    assert Record(Folder.at("least")).state.objective.lower_is_better


def test_a_metric_over_the_set_gets_all_the_pairs(lab, tmp_path):
    from sketchlab.record.run_files import read_drawings

    run = lab.run({"eval.metrics": ["my_nets:Spread"]}).state.runs_of("base", "base", "ablation")[0]
    [archive] = tmp_path.glob(f"s/runs/{run.id}/*-32x32.zip")
    drawings, _ = read_drawings(Folder.at(archive.parent), archive.name)
    assert run.test.scores["spread"] == np.std([drawing.pixels() for drawing in drawings], 0).mean() > 0


def test_a_variant_that_becomes_the_base_brings_its_runs(lab):
    plain = {"name": "swap", "base": BASE, "ablation": STUDY["ablation"]}
    before = lab.run(study=plain).state
    swapped = plain | {"base": BASE | {"model.deep": True}}
    after = lab.run({"ablation.variants": {"shallow": {"model.deep": False}}}, swapped).state
    assert after.gpu_hours == before.gpu_hours
    assert [row.scores for row in tables(after)[0].rows] == [row.scores for row in tables(before)[0].rows[::-1]]


def test_the_objectives_direction_is_part_of_the_training_key(lab):
    study = {"name": "own", "objective": "error", "base": BASE}
    lab.run(study=study)
    lab.edit(("is_better = True", "is_better = False"))
    with pytest.raises(UserError, match="objective's lower_is_better was True and is now False"):
        lab.run(study=study, keep_stale=True)


def test_kept_generators_follow_the_arguments_that_their_class_gains_and_loses(finished, lab, tmp_path):
    write_best(lab.run())
    drawn = sketchlab.load("s/best/base").draw(photo := prepare(None).photo(0))
    soft = [("deep=False)", "deep=False, soft=True)"), ("= block(4) if", "= nn.Tanh() if soft else block(4) if")]
    for changes, overrides, pairs in ((soft, {"model.soft": False}, 5), ([each[::-1] for each in soft], {}, 6)):
        lab.edit(*changes)
        state = lab.run(overrides, data=write_pairs(tmp_path / str(pairs), test=pairs), keep_stale=True).state
        assert (lab.trained(), is_finished(state)) == (set(), True)
        assert np.array_equal(sketchlab.load("s/best/base").draw(photo), drawn)


def test_kept_runs_come_back_after_their_row_was_removed(lab):
    lab.edit(*SWITCH)
    lab.run(keep_stale=True)
    lab.run({"ablation.variants": {}})
    assert all(run.proposal.accepted_code for run in lab.run().state.active())
    assert lab.trained() == set()


def test_a_study_with_fewer_seeds_and_another_metric_is_finished(lab):
    assert is_finished(lab.run({"ablation.seeds": 1, "eval.metrics": ["nlda"]}).state)


def test_a_failure_while_scoring_leaves_the_best_generator_in_place(finished, lab):
    record = lab.run({"eval.metrics": ["nlda"]}, fails=lambda run: True)
    assert best_run(record.state, "base").id == best_run(finished.state, "base").id
    assert (is_finished(record.state), Results(record).broken) == (False, True)
    assert is_finished(lab.run({"eval.metrics": ["nlda"]}).state)
    assert lab.trained() == set()


def test_without_validation_an_objective_of_the_users_does_not_enter_the_trial_step(lab):
    study = {"name": "whole", "base": BASE | {"data.val": 0}}
    [before] = lab.run(study=study).state.active()
    lab.edit(*SWITCH)
    [after] = lab.run({"objective": "error"}, study, keep_stale=True).state.active()
    assert (after.id, after.test.scores) == (before.id, before.test.scores)


def test_a_change_to_a_file_that_the_code_reads_is_noticed(lab, tmp_path):
    study = {"name": "reads", "base": BASE}
    (file := tmp_path / "slope.txt").write_text("0.2")
    lab.edit(
        ("LeakyReLU(SLOPE)", "LeakyReLU(float(Path('slope.txt').read_text()))"),
        ("SLOPE =", "from pathlib import Path\nSLOPE ="),
    )
    [first] = lab.run(study=study).state.active()
    file.write_text("0.9")
    with pytest.raises(UserError, match="a file that the code reads has changed"):
        lab.run(study=study)
    [second] = lab.run(study=study, rerun=True).state.active()
    assert second.losses != first.losses


def test_code_whose_steps_never_repeat_is_not_stale_for_that(lab):
    study = {"name": "random", "base": BASE}
    lab.edit(("self.stem(image)", "self.stem(image + self.training * np.random.default_rng().uniform(-9, 9))"))
    assert lab.run(study=study).state.gpu_hours == lab.run(study=study).state.gpu_hours


def test_other_parts_of_gain_mean_scoring_unless_gain_chose_the_checkpoint(tmp_path):
    study, parts = {"name": "s", "base": TINY, "objective": "scoot"}, {"eval.gain": ["FSIM"]}
    [before] = run_without_ray(study, tmp_path).state.active()
    [after] = run_without_ray(study, tmp_path, parts).state.active()
    assert (after.id, after.validations) == (before.id, before.validations)
    assert after.test.scores["gain"] == pytest.approx(
        after.test.scores["fsim"] / after.test.evaluation.untouched["fsim"]
    )
    run_without_ray(study | {"objective": "gain"}, tmp_path / "chosen")
    with pytest.raises(UserError, match=r"eval.gain was \['scoot', 'fsim'\] and is now \['fsim'\]\n"):
        run_without_ray(study | {"objective": "gain"}, tmp_path / "chosen", parts)
