"""A study file means what was typed, or is refused."""

import json

import pytest

from own_code import working_in
from sketchlab.config.load import load_study
from sketchlab.config.resolve import resolve
from sketchlab.config.study import Study
from sketchlab.config.yaml_text import parse_overrides, parse_yaml
from sketchlab.errors import UserError
from sketchlab.preflight.setup import spec_of
from sketchlab.report.page import study_yaml

NETS = """
from typing import Literal
from torch import nn

class Net(nn.Conv2d):
    def __init__(self, mode="a", tags: list[str] = [], pad: Literal["on", "a"] = "a", any=None, gain: float = False):
        super().__init__(3, 1, 1)
"""
OWN = "model.name: nets:Net\n  "
SEARCH = "search:\n  trials: 2\n  space: {loss.lambda: {log: [1, 9]}}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *arguments):
        (tmp_path / "study.yaml").write_text(text)
        return load_study("study.yaml", parse_overrides(arguments))

    with working_in(tmp_path, {"nets.py": NETS}):
        yield load


def settings_of(study, base="base"):
    return resolve(study.bases[base].settings).dotted()


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("train.seed", "042", 42),
        ("train.seed", "08", 8),
        ("train.seed", "0x10", 16),
        ("train.seed", "0o17", 15),
        ("train.epochs", "1_000", 1000),
        ("train.epochs", "1e3", 1000),
        ("train.lr", "2e-4", 0.0002),
        ("loss.lambda", "010", 10.0),
        ("loss.lambda", "1.10", 1.1),
        ("data.flip", "yes", True),
        ("data.flip", "Off", False),
        ("data.flip", "0", False),
        ("data.size", "064", "64x64"),
        ("data.size", "[064, 048]", "64x48"),
        ("data.sets", "[01, 1.10, 2, no, 2024-01-02]", ["01", "1.10", "2", "no", "2024-01-02"]),
        ("data.sets", "01", ["01"]),
        ("model.regions", "[03,010]", [3, 10]),
        *(
            ("model.mode", text, text)
            for text in ("no", "on", "true", "1.10", "3", "042", "5.0e-05", "1:30", "2024-01-02", "=")
        ),
        ("model.mode", "'null'", "null"),
        ("model.tags", "[on, 007, 7]", ["on", "007", "7"]),
        ("model.pad", "on", "on"),
        ("model.any", "2e-4", 0.0002),
        ("model.any", "'1.10'", "1.10"),
        ("model.any", "[no, 010, {k: 0.50}]", [False, 10, {"k": 0.5}]),
    ],
)
def test_a_value_is_read_by_the_type_of_its_setting(load, key, typed, meant):
    model = OWN if key.startswith("model.") and key != "model.regions" else ""
    for study in (load(f"base:\n  {model}{key}: {typed}"), load(f"base:\n  {model}", f"{key}={typed}")):
        stored = Study.model_validate_json(study.model_dump_json())
        assert stored == study == load(study_yaml(spec_of(stored)))
        assert json.dumps(settings_of(stored)[key]) == json.dumps(meant)
        assert resolve(settings_of(stored)).dotted() == settings_of(stored)


def test_so_are_those_of_a_search_and_of_variants(load):
    [base] = load(
        f"base:\n  {OWN}\nsearch:\n  trials: 010\n  scale: {{train.epochs: 010, data.flip: no}}\n  space:\n"
        "    model.mode: {choice: [1.1, 1.10, no]}\n    loss.lambda: {range: [01, 010], when: {model.mode: no}}\n"
        "ablation:\n  seeds: {max: 03}\n  variants: {null: {model.mode: off}}\n"
        "  published: {2020: {null: {fid: 040}}}"
    ).bases.values()
    assert (base.search.trials, base.search.scale) == (10, {"train.epochs": 10, "data.flip": False})
    mode, weight = base.search.space.values()
    assert (mode.choice, weight.range, weight.when) == (("1.1", "1.10", "no"), (1, 10), {"model.mode": "no"})
    assert (base.seeds.min, base.seeds.max, base.rows["null"]) == (3, 3, {"model.mode": "off"})
    assert base.ablation.published == {"2020": {"null": {"fid": 40}}}


@pytest.mark.parametrize("name", ["1.10", "042", "0", "no", "true", "1_000", "1e3", "0x10", "2024-01-02"])
def test_a_name_keeps_its_spelling(load, name):
    assert load(f"name: {name}").name == load("base:", f"name={name}").name == name
    assert list(load(f"bases: {{'1.1': , {name}: }}", f"bases={name}").bases) == [name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: {loss.ssim: yes}", "loss.ssim is 'yes': it should be a number, not a switch"),
        ("base: {train.checkpoint_seconds: false}", "not a switch"),
        ("base: {model.regions: [true]}", "not a switch"),
        ("ablation: {seeds: yes}", "ablation.seeds.*not a switch"),
        ("ablation: {published: {a: {base: {fid: no}}}}", "not a switch"),
        ("search: {trials: 2, space: {loss.ssim: {range: [false, true]}}}", "not a switch"),
        ("search: {trials: 2, space: {loss.ssim: {choice: [no, yes]}}}", "not a switch"),
        ("resources: {gpus: yes}", "not a switch"),
        ("base: {data.flip: 0.5}", "data.flip is 0.5"),
        ("base: {data.size: 64:48}", "data.size is '64:48': write HEIGHTxWIDTH"),
        ("budget: {gpu_hours: 1:30}", "gpu_hours is '1:30'"),
        ("base: {train.epochs: 2.000}", "write 2 or 2000"),
        ("base: {model.regions: {}}", "model.regions.*a list"),
        (f"base:\n  {OWN}model.mode: null", "in quotes"),
        ("base:\n  train.lr: 0,001", "without commas"),
        ("base: {loss.alpha: 0,5}", "line 1.*decimal comma"),
        ("search: {trials: 2, space: {loss.ssim: {choice: [0,5, 1]}}}", "decimal comma"),
        ("search: {trials: 2, space: {loss.ssim: {choice: [1,5, 2,25]}}}", "decimal comma"),
        ("base: {train: {lr: 0.0002}, train.lr: 0.1}", "train.lr is given twice, as 0.0002 and as 0.1"),
        ("bases: {a: {base: {train.lr: 1}, train: {lr: 2}}}", "train.lr is given twice"),
        ("ablation: {variants: {v: {train: {lr: 1}, train.lr: 2}}}", "variants.v: train.lr is given twice"),
        (SEARCH + "  scale: {train: {lr: 1}, train.lr: 2}", "search.scale: train.lr is given twice"),
        ("search: {trials: 2, space: {loss.ssim: {log: [1, 2], when: {train: {lr: 1}, train.lr: 2}}}}", "given twice"),
    ],
)
def test_what_has_no_one_meaning_is_refused(load, text, message):
    with pytest.raises(UserError, match=f"study.yaml.*{message}"):
        load(text)


@pytest.mark.parametrize(
    "arguments",
    ["train={lr: 1}|train.lr=2", "resources.workers=1|resources={workers: 2}"],
)
def test_the_command_line_cannot_give_a_key_in_two_ways(load, arguments):
    with pytest.raises(UserError, match="given twice"):
        load("base:", *arguments.split("|"))


def test_a_repeated_override_takes_its_later_value(load):
    assert settings_of(load("base:", "train.lr=1", "train.lr=2"))["train.lr"] == 2


def test_a_switch_from_python_is_no_number():
    with pytest.raises(UserError, match="not a switch"):
        load_study({"name": "a"}, {"loss.ssim": True})


def test_a_key_may_be_repeated_with_one_value_or_override_another_layer(load):
    assert settings_of(load("base: {train: {lr: 0.001}, train.lr: 1e-3}"))["train.lr"] == 0.001
    study = load(
        "base: {train: {lr: 1}}\nbases:\n  a: &a {train: {lr: 2, epochs: 7}}\n  b: {train.lr: 3, <<: *a}\n"
        "  c: {base: {<<: *a, train.lr: 4}}"
    )
    assert [base.settings for base in study.bases.values()] == [{"train.lr": lr, "train.epochs": 7} for lr in (2, 3, 4)]
    for argument, scale in (("train.epochs=2", {"train.epochs": 2}), ("train.epochs=null", {})):
        study = load(SEARCH + "  scale: {train: {epochs: 1}}", f"search.scale.{argument}")
        assert study.bases["base"].search_scale == scale


def test_the_order_of_overrides_does_not_matter(load):
    arguments = "resources.workers=2", "resources={cpus: 3}", "ablation.seeds.max=7", "ablation.seeds=2"
    study = load("base:", *arguments)
    assert study == load("base:", *reversed(arguments))
    assert (study.resources.workers, study.resources.cpus, study.bases["base"].seeds.max) == (2, 3, 7)


def test_tabs_separate_like_spaces():
    text = 'a:\t1\t# one\n\t# a comment\n\t\nb: {c:\t2,\n\td: "x\ty"}\t\ne:\n  - f\t#\n\t'
    assert parse_yaml(text.encode(), "study.yaml") == {"a": 1, "b": {"c": 2, "d": "x\ty"}, "e": ["f"]}


def test_a_loaded_study_holds_plain_values(load):
    keys = "{train.lr: 5e-05, train.lr_d: 1.0e-4, loss.alpha: 0.70, data.flip: yes, data.size: 64, train.epochs: 1_0}"
    [base] = load(f"base: {keys}\n{SEARCH}  scale: {keys}\nablation: {{variants: {{v: {keys}}}}}").bases.values()
    plain = {"train.lr": 5e-05, "train.lr_d": 0.0001, "loss.alpha": 0.7, "data.flip": True, "data.size": 64}
    assert base.settings == base.search_scale == base.ablation.variants["v"] == plain | {"train.epochs": 10}
