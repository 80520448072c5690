import pytest

from sketchlab.config.generators import outline
from sketchlab.config.presets import FAMILIES
from sketchlab.config.resolve import resolve
from sketchlab.config.yaml_text import parse_overrides
from sketchlab.errors import UserError

PRESETS = [(name, preset) for name in FAMILIES for preset in ("paper", "released")]


def settings(*arguments):
    return resolve(parse_overrides(arguments))


def test_defaults_are_panet_as_released_and_cagan_as_in_its_paper():
    panet, cagan = settings(), settings("model.name=cagan")
    assert (panet.model.preset, panet.loss.lambda_, panet.loss.ssim, panet.train.epochs) == ("released", 100, 100, 400)
    assert (cagan.model.preset, cagan.loss.pixel, cagan.loss.alpha, cagan.loss.lambda_) == (
        "paper",
        "compositional",
        0.7,
        10,
    )


@pytest.mark.parametrize(("name", "preset"), PRESETS)
def test_a_preset_is_only_a_bundle_of_settings(name, preset):
    whole = resolve({"model.name": name, "model.preset": preset})
    assert resolve(whole.dotted()) == whole
    other = {"model.preset": "paper" if preset == "released" else "released"}
    assert resolve(whole.dotted() | other).dotted() == whole.dotted() | other


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("train.lr=2e-4", 0.0002),
        ("train.lr= .5", 0.5),
        ("data.size=250x200", "250x200"),
        ("data.size=64 X 48", "64x48"),
        ("data.size=64", "64x64"),
        ("data.size=[64, 48]", "64x48"),
        ("model.regions=[]", []),
        ("model.regions=[3,4]", [3, 4]),
        ("model.deformable=False", False),
        ("model.norm=none", "none"),
        ("eval.metrics=scoot,fsim", ["scoot", "fsim"]),
        ("train.lr_d=null", None),
    ],
)
def test_values_as_people_type_them(argument, expected):
    assert settings(argument).dotted()[argument.partition("=")[0]] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.widht=8", "Did you mean model.width"),
        ("model.lr=1", "Did you mean train.lr"),
        ("loss.lamda=1", "Did you mean loss.lambda"),
        ("model.name=pannet", "Did you mean panet"),
        ("model.preset=relased", "model.preset is 'relased': it should be 'paper' or 'released'"),
        ("loss.alpha=1.5", "loss.alpha is 1.5: it should be less than or equal to 1"),
        ("train.lr=0", "train.lr is 0: it should be greater than 0"),
        ("train.lr=.nan", "finite"),
        ("model.width=2.5", "model.width is 2.5"),
        ("model.regions=[0]", r"model.regions is \[0\]; use different numbers from 1 to 16"),
        ("model.regions=3", "a list, in square brackets"),
        ("model.dropout=1", "model.dropout is 1.0"),
        ("data.size=8x8", "from 16 to"),
        ("data.size=big", "HEIGHTxWIDTH"),
        ("model.name=cagan model.regions=[3]", "model.regions is a setting of panet, not of cagan"),
        ("model.width", "KEY=VALUE"),
        ("model.regions=[3,", "not valid YAML"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        outline(settings(*arguments.split()))
