"""Only a run's own behaviour counts for or against it, and each table says what its numbers rest on."""

import csv
import json
import math
import shutil

import pytest

from own_code import working_in
from pairs import write_pairs
from report.scripted import WORSE_GAINS, Script, ablated
from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import is_finished
from sketchlab.errors import UserError
from sketchlab.report.cells import text_tables, verdict_of
from sketchlab.report.formats import markdown
from sketchlab.report.results import Results
from sketchlab.report.views import write_views
from studies import TINY, run_without_ray

QUICK = TINY | {"train.epochs": 1, "data.fit": "resize"}
PAGES = """
import torch
from torch import nn

class Page(nn.Conv2d):
    def __init__(self, ink="face"):
        super().__init__(3, 1, 1)
        self.ink = ink

    def forward(self, image):
        drawing = image.mean(1, keepdim=True) + 0.01 * super().forward(image)
        if self.ink != "face" and not self.training:
            drawing = torch.full_like(drawing, -1)
            side = {"speck": 1, "blot": 9}.get(self.ink, 0)
            drawing += 0.02 * image[:, :1].abs() * (self.ink == "smudge")
            drawing[..., :side, :side] = 1
        return drawing * (1 if self.ink == "face" else 0.999)

def darkness(reference, candidate):
    return -candidate.mean()

def picky(reference, candidate):
    return float("nan") if reference.shape[0] == 51 else 1.0
"""
DARK = QUICK | {"model.name": "pages:Page", "eval.metrics": ["pages:darkness"]}


@pytest.fixture
def pages(tmp_path):
    with working_in(tmp_path / "mine", {"pages.py": PAGES}):
        yield


def verdicts(state):
    return {row.name: verdict_of(row) for row in tables(state)[0].rows}


def test_a_variant_that_fails_is_incomplete_says_why_and_is_judged_once_it_has_run(tmp_path):
    study = {"name": "s", "base": QUICK, "ablation": {"seeds": 6, "variants": {"large": {"model.width": 5}}}}
    record = run_without_ray(study, tmp_path, fails=lambda run: run.proposal.variant == "large")
    assert verdicts(record.state) == {"base": "", "large": "incomplete"}
    assert not is_finished(record.state)
    write_views(record)
    for name in ("table.md", "table.tex", "report.html"):
        text = record.folder.read(name).decode()
        assert "6 runs failed, which says nothing about the change: RuntimeError: the card is too small" in text
        assert "this change hurts" not in text
    _, large, _ = csv.DictReader(record.folder.read("table.csv").decode().splitlines())
    assert (large["verdict"], large["seeds"], large["failed"], large["diverged"]) == ("incomplete", "0", "6", "0")

    state = run_without_ray(study, tmp_path).state
    assert is_finished(state)
    assert tables(state)[0].rows[1].comparison.pairs == 6


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_failed_run_of_the_base_helps_no_variant(tmp_path, failing):
    script = Script(tmp_path, ablation={"variants": {"same": {"train.lr": 0.1}}, "seeds": 6})
    script.seeds("same", [1.2] * 6)
    for seed in range(1, 7):
        script.run("ablation", seed, 1.2, status="failed" if seed >= failing else "finished", message="no memory")
    assert verdicts(script.record.state) == {"base": "incomplete", "same": "incomplete"}


def test_a_failure_after_a_verdict_leaves_it_standing(tmp_path):
    script = ablated(tmp_path, {"less": WORSE_GAINS, "open": (1.3, 1.36, 1.53)}, seeds={"min": 3, "max": 4})
    script.run("ablation", 4, status="failed")
    assert verdicts(script.record.state) == {"base": "", "less": "this change hurts", "open": "incomplete"}


def test_a_failed_confirmation_does_not_choose_the_winner(tmp_path):
    search = {"trials": 2, "space": {"train.lr": {"choice": [1e-4, 3e-3]}}, "confirm": {"top": 2, "seeds": 1}}
    study = {"name": "s", "base": QUICK, "search": search}
    calm = run_without_ray(study, tmp_path / "calm").state
    best = calm.runs[calm.winners["base", "base"].run].proposal.searched

    def fails(run):
        return run.proposal.phase == "confirm" and run.proposal.searched == best

    record = run_without_ray(study, tmp_path, fails=fails)
    assert (record.state.winners, Results(record).broken) == ({}, True)
    state = run_without_ray(study, tmp_path).state
    assert state.runs[state.winners["base", "base"].run].proposal.searched == best


@pytest.mark.parametrize("val", [0.15, 0])
@pytest.mark.parametrize("ink", ["none", "speck", "blot", "smudge"])
def test_blank_pages_diverge_under_an_objective_that_likes_them(pages, ink, val):
    study = {"name": "s", "objective": "darkness", "base": DARK | {"data.val": val}}
    study["ablation"] = {"seeds": 1, "variants": {"black": {"model.ink": ink}}}
    base, black = tables(run_without_ray(study, "out").state)[0].rows
    assert (base.lost, black.lost) == ({}, {"diverged": 1})
    assert "blank" in black.runs[0].ended.message


@pytest.mark.slow
def test_black_pages_neither_help_nor_win_under_fid(tmp_path):
    base = QUICK | {"model.name": "panet", "eval.metrics": ["fid"], "eval.fid_network": "timm/resnet18.a1_in1k"}
    study = {"name": "s", "objective": "fid", "base": base}
    study["search"] = {"trials": 2, "space": {"train.lr": {"choice": [2e-4, 1e6]}}}
    study["ablation"] = {"seeds": 1, "variants": {"wild": {"train.lr": 1e6}}}
    state = run_without_ray(study, tmp_path, data=write_pairs(tmp_path / "faces", train=40)).state
    assert [run.status for run in state.runs_of("base", "base", "search")] == ["finished", "diverged"]
    wild = tables(state)[0].rows[1]
    assert wild.lost == {"diverged": 1}
    assert math.isnan(wild.scores["fid"].mean)


@pytest.mark.parametrize(
    ("objective", "test", "said"),
    [("fid", 1, "needs 2 pairs, and the test split has 1 pair"), ("nlda", 5, "needs 4 pairs, and the validation")],
)
def test_an_objective_that_cannot_be_scored_is_refused_before_training(tmp_path, objective, test, said):
    base = QUICK | {"eval.metrics": [objective], "eval.fid_network": "timm/resnet18.a1_in1k"}
    faces = write_pairs(tmp_path / "faces", test=test)
    with pytest.raises(UserError, match=said):
        run_without_ray({"name": "s", "objective": objective, "base": base}, tmp_path / "out", data=faces)
    assert not (tmp_path / "out").exists()


def test_so_are_pairs_too_small_to_score(tmp_path):
    faces = write_pairs(tmp_path / "faces", size=(12, 15))
    with pytest.raises(UserError, match=r"The validation pair face\d is 15x12"):
        run_without_ray({"name": "s", "base": QUICK | {"eval.size": None}}, tmp_path / "out", data=faces)
    assert not (tmp_path / "out").exists()


def test_so_is_an_own_objective_that_one_test_pair_defeats(pages, tmp_path):
    faces = write_pairs(tmp_path / "faces")
    odd = write_pairs(tmp_path / "odd", size=(40, 51))
    for kind in ("photos", "sketches"):
        shutil.copy(odd / f"test/{kind}/face9.png", faces / f"test/{kind}")
    base = QUICK | {"eval.metrics": ["pages:picky"], "eval.size": None}
    with pytest.raises(UserError, match="pages:picky gives no number for the test pairs face9"):
        run_without_ray({"name": "s", "objective": "picky", "base": base}, "out", data=faces)


def test_test_pairs_that_were_trained_on_are_counted_under_every_table(tmp_path, cli):
    faces = write_pairs(tmp_path / "faces/north", test=3).parent
    write_pairs(tmp_path / "spare", train=12, test=3)
    for kind in ("photos", "sketches"):
        for split, rows in (("train", [11]), ("test", [12, 13])):
            (faces / "south" / split / kind).mkdir(parents=True)
            for row in rows:
                shutil.copy(next(tmp_path.glob(f"spare/*/{kind}/face{row}.png")), faces / "south" / split / kind)
        shutil.copy(faces / f"north/train/{kind}/face0.png", faces / f"north/test/{kind}/again.png")
    record = run_without_ray({"name": "s", "base": QUICK}, tmp_path, data=faces)
    said = "1 of the 6 test pairs has a photo or sketch that is also in training"
    for command in ("report", "status"):
        assert said in " ".join(cli(command, "s", "--out", tmp_path).out.split())
    counts = [record.folder.read(name).decode().count(said) for name in ("table.md", "table.tex", "report.html")]
    assert counts == [1, 1, 2]  # the page also has the table by set
    for name in ("table.csv", "table-by-set.csv"):
        assert {row["seen_in_training"] for row in csv.DictReader(record.folder.read(name).decode().splitlines())} == {
            "1"
        }
    settings = [f"{key}={json.dumps(value)}" for key, value in QUICK.items()]
    assert said in cli("train", "--test", "--data", faces, "--out", tmp_path, *settings).out


def test_plan_and_the_table_name_defaults_that_differ_between_rows(tmp_path, cli):
    variants = {"mine": {"model.name": "my_nets:Net"}, "l2": {"loss.pixel": "l2"}}
    study = {"name": "s", "base": QUICK, "ablation": {"seeds": 1, "variants": variants}}
    with working_in(tmp_path / "mine") as folder:
        (folder / "s.yaml").write_text(json.dumps(study))
        planned = cli("plan", "s.yaml", "--no-timing", "--out", "out").out
        table = markdown(text_tables(run_without_ray(study, "out").state))
    for text in (planned, table):
        [said] = [line for line in text.splitlines() if "defaults that the study does not set" in line]
        assert said.startswith("mine ")
        assert "loss.lambda=100.0 (base: 10.0)" in said
        assert "train.epochs" not in said  # typed in the base, and so the same


@pytest.mark.parametrize("moved", [0, 2, 3])
def test_a_test_pair_that_moves_to_another_set_is_scored_there(tmp_path, moved):
    faces = write_pairs(tmp_path / "faces", test=6)

    def by_set(sets, out):
        lines = [f"train,a,train/photos/face{row}.png,train/sketches/face{row}.png" for row in range(8)]
        names = sorted(path.name for path in (faces / "test/photos").iterdir())
        lines += [
            f"test,{each},test/photos/{name},test/sketches/{name}" for each, name in zip(sets, names, strict=True)
        ]
        (faces / "pairs.csv").write_text("\n".join(["split,set,photo,sketch", *lines]))
        state = run_without_ray({"name": "s", "base": QUICK}, tmp_path / out, data=faces / "pairs.csv").state
        [run] = state.runs.values()
        return run.test.evaluation

    before = by_set("aaabbb", "out")
    sets = "".join({"a": "b", "b": "a"}[each] if place == moved else each for place, each in enumerate("aaabbb"))
    after = by_set(sets, "out")
    assert after.sets != before.sets
    for name, scores in after.sets.items():
        gains = [gain for pair, gain in after.gains.items() if pair.startswith(f"{name}/")]
        assert len(gains) == sets.count(name)
        assert scores["gain"] == pytest.approx(sum(gains) / len(gains), rel=0.02)
    # The plain weights are not kept, so they cannot draw pairs that come in another order.
    assert after.model_dump(exclude={"plain"}) == by_set(sets, "fresh").model_dump(exclude={"plain"})
