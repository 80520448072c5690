import shlex

import pytest
import yaml
from jsonschema import validate

from own_code import working_in
from pairs import write_pairs
from sketchlab.config.load import load_study
from sketchlab.config.plugins import metrics_of
from sketchlab.config.resolve import resolve
from sketchlab.config.schema import study_schema
from sketchlab.errors import UserError
from sketchlab.preflight import first_study
from studies import run_without_ray


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with working_in(tmp_path / "mine") as folder:
        yield folder


@pytest.fixture(autouse=True)
def networks(monkeypatch):
    """The FID networks that can be had."""
    at_hand = set()

    def load(name, device):
        if name not in at_hand:
            raise UserError(f"{name} cannot be downloaded.")

    monkeypatch.setattr(first_study, "load_network", load)
    return at_hand


@pytest.fixture
def init(cli, folder):
    def run(data, *options):
        outcome = cli("init", data, *options)
        assert outcome.status == 0, outcome.err
        text = (folder / "study.yaml").read_text()
        validate(yaml.safe_load(text), study_schema())
        return text, load_study("study.yaml").bases["base"], outcome.out

    return run


def test_without_the_hub_the_first_study_needs_no_network(init, folder, monkeypatch):
    monkeypatch.setattr(first_study, "VGG", "no/such/folder")
    _, base, _ = init(write_pairs(folder / "faces", train=3))
    assert not any(metric.network for metric in metrics_of(resolve(base.settings)).values())


@pytest.mark.slow
def test_the_printed_command_runs_the_study_as_it_is(init, folder):
    text, base, printed = init(write_pairs(folder / "my faces 日本", train=3), "--model", "my_nets:Net")
    assert list(base.rows) == ["base", "no extra"]  # `unused` is a switch too, and a dead one
    assert "FID is left out, as no network for it could be loaded" in text
    _, command, study, option, data = shlex.split(printed.splitlines()[-1])
    assert (command, option) == ("run", "--data")
    runs = run_without_ray(study, "out", data=data).state.active()
    assert [run.test is not None for run in runs] == [True] * 6


@pytest.mark.slow
@pytest.mark.parametrize(("masks", "model", "variant"), [(False, "panet", "no CAPM"), (True, "cagan", "no masks")])
def test_the_model_and_size_suit_the_data(init, folder, masks, model, variant):
    text, base, _ = init(write_pairs(folder / "faces", masks=masks, size=(250, 200)))
    assert (base.settings["model.name"], base.settings["data.size"]) == (model, "48x64")
    assert variant in base.rows
    uncommented = "".join(line.removeprefix("# ") for line in text.partition("ablation:\n")[2].splitlines(True))
    assert load_study({"name": "tuned", "base": base.settings} | yaml.safe_load(uncommented)).bases["base"].search


@pytest.mark.slow
def test_a_model_that_takes_no_small_images_gets_large_ones(init, folder):
    _, base, _ = init(write_pairs(folder / "faces"), "--model", "my_nets:Fixed")
    assert base.settings["data.size"] == "256x256"


@pytest.mark.parametrize("downloaded", [False, True])
def test_the_fid_network_is_one_at_hand_and_is_named(init, folder, networks, monkeypatch, downloaded):
    networks |= {"canonical", "timm/resnet18.a1_in1k"}
    monkeypatch.setattr(first_study, "cache_folder", lambda: folder)
    if downloaded:
        (folder / "weights").mkdir()
        (folder / "weights" / first_study.FILENAME).touch()
    text, base, _ = init(write_pairs(folder / "faces"), "--model", "cgan")
    assert base.settings["eval.fid_network"] == ("canonical" if downloaded else "timm/resnet18.a1_in1k")
    assert ("cannot be compared with a paper's" in text) != downloaded


@pytest.mark.parametrize(
    ("model", "said"),
    [("cagan", "sketchlab masks"), ("panett", "Did you mean panet?"), ("my_nets:Deep", "no default for")],
)
def test_a_study_that_would_not_run_is_not_written(cli, folder, model, said):
    outcome = cli("init", write_pairs(folder / "faces"), "--model", model)
    assert outcome.status == 2
    assert said in outcome.err
    assert not (folder / "study.yaml").exists()


def test_a_file_is_never_overwritten(cli, folder):
    (folder / "study.yaml").write_text("mine")
    outcome = cli("init", write_pairs(folder / "faces"))
    assert outcome.status == 2
    assert "--out" in outcome.err
    assert (folder / "study.yaml").read_text() == "mine"
