import pytest

from sketchlab.config.load import load_study
from sketchlab.config.yaml_text import parse_overrides
from sketchlab.errors import UserError
from sketchlab.metrics import METRICS
from sketchlab.preflight.setup import set_up

PYRAMID = """\
name: pyramid
base:
  model: {name: panet, preset: released, width: 64, regions: [3, 4, 5], deformable: true}
  loss: {lambda: 100}
  train: {lr: 2e-4, epochs: 400, batch: 1, seed: 0}
  data: {size: 256x256, val: 0.15}
  eval: {metrics: [scoot, fsim, fid], fid_network: canonical, every: 10}
objective: gain
search:
  trials: 40
  space:
    model.regions: {choice: [[3], [3, 4, 5]]}
    train.lr: {log: [5e-5, 1e-3]}
ablation:
  seeds: {min: 5, max: 10}
  margin: 0.005
  variants:
    no CAPM: {model.regions: []}
    no: {model: {deformable: false}}
    3.10: {loss.lambda: 3.1}
resources: {workers: 2, gpus: 1, concurrency: 8}
budget: {gpu_hours: 200}
"""


@pytest.fixture
def load(tmp_path):
    def load(*arguments, text=PYRAMID, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return load_study(tmp_path / "study.yaml", parse_overrides(arguments))

    return load


def test_a_whole_study(load):
    study = load()
    base = study.bases["base"]
    assert (study.name, study.resources.workers, study.budget.gpu_hours) == ("pyramid", 2, 200)
    assert base.search.space["train.lr"].log == (5e-5, 1e-3)
    assert base.rows == {
        "base": {},
        "no CAPM": {"model.regions": []},
        "no": {"model.deformable": False},
        "3.10": {"loss.lambda": 3.1},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    assert load(text=PYRAMID.replace("\n", "\r\n"), encoding=encoding) == load()


def test_the_command_line_reaches_the_study_and_its_base(load):
    study = load(
        "resources.workers=1", "model.width=8", "ablation.seeds=3", "search.space.train.lr={choice: [1e-3, 1e-4]}"
    )
    base = study.bases["base"]
    assert (study.resources.workers, base.settings["model.width"], base.seeds.min, base.seeds.max) == (1, 8, 3, 3)
    assert base.search.space["train.lr"].choice == (0.001, 0.0001)
    assert load("search=null").bases["base"].search is None


def test_the_command_line_reaches_every_base_that_has_the_key():
    bases = load_study("demo", {"model.width": 4, "model.dropout": 0, "search.trials": 2}).bases
    assert [(base.settings["model.width"], base.search.trials) for base in bases.values()] == [(4, 2), (4, 2)]
    assert ["model.dropout" in base.settings for base in bases.values()] == [True, False]


def test_a_base_may_hold_its_settings_bare():
    assert load_study({"name": "a", "bases": {"x": {"model": {"width": 4}}}}).bases["x"].settings == {"model.width": 4}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ablation:", "ablations:", "Did you mean ablation"),
        ("trials:", "trails:", "Did you mean trials"),
        ("workers:", "worker:", "Did you mean workers"),
        ("{model.regions: []}", "{model.region: []}", "variant 'no CAPM'.*Did you mean model.regions"),
        ("train.lr: {log", "train.rl: {log", "search.space.*Did you mean train.lr"),
        ("[5e-5, 1e-3]", "[1e-3, 5e-5]", "lower end comes first"),
        ("[5e-5, 1e-3]", "[0, 1e-3]", "above 0"),
        ("train.lr: {log: [5e-5, 1e-3]}", "loss.alpha: {range: [0, 2]}", "loss.alpha is 2"),
        ("train.lr: {log: [5e-5, 1e-3]}", "train.seed: {choice: [1, 2]}", "how runs are compared"),
        ("{loss.lambda: 3.1}", "{data.val: 0.3}", "how runs are compared"),
        ("3.10:", "no CAPM:", "line 20.*no CAPM is given twice"),
        ("3.10:", "base:", "Choose another"),
        ("val: 0.15", "val: 0", "data.val is 0"),
        ("min: 5", "min: 11", "min is 11 and max is 10"),
        ("objective: gain", "objective: nlda", "Add it to eval.metrics"),
        ("name: pyramid", "name: ../up", "name is '../up'"),
        ("  margin", "\tmargin", "line 16"),
        ("gpus: 1", "gpus: 0.5", "cannot share a GPU"),
    ],
)
def test_mistakes_are_named(load, old, new, message):
    with pytest.raises(UserError, match=message):
        load(text=PYRAMID.replace(old, new))


@pytest.mark.parametrize(
    ("key", "message"),
    [("workers", "resources.workers"), ("epochs", "train.epochs"), ("resource.gpus", "resources.gpus")],
)
def test_a_key_without_its_section(key, message):
    with pytest.raises(UserError, match=f"Did you mean {message}"):
        load_study("demo", {key: 2})


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("regions: [3, 4, 5], ", "regions: [0], ", "^"),
        ("[[3], [3, 4, 5]]", "[[3], [0]]", "^In search.space: "),
        ("trials: 40", "trials: 40\n  scale: {model.dropout: 1}", "^In search.scale: "),
        ("{model.regions: []}", "{model.regions: [0]}", "^In the variant 'no CAPM': "),
    ],
)
def test_what_only_a_constructor_refuses_is_named_before_the_data_is_read(load, old, new, place):
    study = load(text=PYRAMID.replace(old, new))
    with pytest.raises(UserError, match=rf"{place}model\.(regions|dropout) is"):
        set_up(study, "no such folder")


def test_a_published_score_may_be_of_any_metric_in_the_table():
    def published(scores):
        return load_study({"name": "a", "ablation": {"published": {"paper": {"base": scores}}}})

    published(dict.fromkeys(METRICS, 1))
    with pytest.raises(UserError, match="it should be 'scoot'"):
        published({"scot": 1})


def test_an_unknown_study():
    with pytest.raises(UserError, match="Did you mean demo"):
        load_study("dmeo")


@pytest.mark.parametrize("asked", ["cagan", ["cagan"], " cagan, cagan"])
def test_the_command_line_can_keep_some_bases(asked):
    assert list(load_study("demo", {"bases": asked, "loss.alpha": 0.5}).bases) == ["cagan"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"bases": "pannet"}, "no base 'pannet'. Did you mean panet"),
        ({"bases": []}, "Choose from: cagan, panet"),
        ({"search.scale.train.lr": 1}, "In search.scale: train.lr is also searched"),
        ({"search.scale.data.val": 0.5}, "In search.scale: data.val decides how runs are compared"),
        ({"search.scale.model.width": 0}, "In search.scale: model.width"),
    ],
)
def test_a_wrong_base_or_scale_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        load_study("demo", overrides)
