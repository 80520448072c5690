import pytest

from sketchlab.config.imports import Source
from sketchlab.config.load import load_study
from sketchlab.errors import UserError
from sketchlab.preflight.checks import SwitchChecker
from sketchlab.preflight.reachable import reachable_definitions
from sketchlab.preflight.setup import set_up
from studies import TINY

PANET = {"model.name": "panet"}
CAGAN = {"model.name": "cagan"}
RELEASED_LOSS = CAGAN | {"loss.balanced": False}


def check(base, variant=None, space=None):
    document = {"name": "s", "base": TINY | base}
    if variant is not None:
        document["ablation"] = {"variants": {"v": variant}}
    if space:
        document["search"] = {"trials": 2, "space": space}
    SwitchChecker(set_up(load_study(document), None)).refuse_those_without_effect()


@pytest.mark.parametrize(
    ("base", "variant"),
    [
        (PANET, {"loss.alpha": 0.2}),
        (PANET, {}),
        (PANET, {"model.regions": [3, 4, 5]}),
        (PANET, {"model.stand_in": False}),
        (PANET, {"data.masks": "hard"}),
        (PANET, {"train.lr_d": 2e-4}),
        (PANET, {"train.checkpoint_seconds": 5}),
        (PANET, {"loss.perceptual_network": "timm/resnet18.a1_in1k"}),
        (PANET | {"model.regions": []}, {"model.capm_signed": True}),
        (CAGAN, {"train.decay_after": 0.2}),  # its rate never falls
        (CAGAN | {"loss.alpha": 0}, {"loss.pixel": "l1"}),
        (RELEASED_LOSS, {"loss.pixel": "l1"}),  # they differ only in the padding
        (CAGAN, {"data.shift": 0.001}),  # less than a pixel
        ({}, {"model.single_encoder": True}),
    ],
)
def test_a_variant_that_trains_like_its_base_is_refused_by_name(base, variant):
    with pytest.raises(
        UserError, match=f"variant 'v' trains exactly like the base: {next(iter(variant), 'it changes no')}"
    ):
        check(base, variant)


@pytest.mark.parametrize(
    ("base", "variant"),
    [
        (CAGAN, {"loss.alpha": 0.7001}),
        (CAGAN, {"train.decay": 0.1}),
        (PANET | {"train.epochs": 400}, {"train.decay_after": 0.9}),
        (CAGAN, {"train.epochs": 3}),
        (CAGAN, {"train.ema": 0.99}),
        (CAGAN, {"train.lr_d": 1e-4}),
        (CAGAN, {"train.diffaugment": True}),
        (CAGAN, {"data.masks": "hard"}),
        (CAGAN, {"data.fit": "resize"}),
        (CAGAN | {"model.width": 8}, {"model.width": 16}),
        (CAGAN, {"data.shift": 0.1}),
        (CAGAN | {"train.precision": "auto"}, {"train.precision": "float32"}),  # depends on the workers
        (PANET, {"model.dropout": 0}),
        (PANET, {"model.blur": True}),
        (PANET, {"model.capm_rim": False}),
        (PANET, {"model.regions": [3, 4, 6]}),
    ],
)
def test_a_switch_that_acts_however_little_or_late_passes(base, variant):
    assert check(base, variant) is None


def test_a_searched_key_must_act_somewhere_in_the_space():
    alpha = {"loss.alpha": {"range": [0.1, 0.9]}}
    with pytest.raises(UserError, match=r"searched key loss\.alpha has no effect"):
        check(PANET, space=alpha)
    check(PANET, space=alpha | {"loss.pixel": {"choice": ["l1", "compositional"]}})


def test_a_variant_may_equal_the_base_if_the_search_can_move_the_base():
    assert check({}, {"train.lr": 2e-4}, {"train.lr": {"log": [1e-4, 1e-2]}}) is None


def test_a_comment_is_no_change_of_code(tmp_path):
    versions = [
        "def f():\n    return 1",
        '"""Hi."""\ndef f( ):\n  """Doc."""\n  return (1)  # one',
        "def f():\n    return 2",
    ]
    digests = []
    for text in versions:
        digests.append(reachable_definitions({"a": Source(tmp_path / "a.py", text.encode())}, ["a:f"]))
    assert digests[0] == digests[1] != digests[2]
