"""A subclass of a built-in generator has its parent's presets, defaults and settings."""

import pytest
import torch

from own_code import FILES, working_in
from sketchlab.config.generators import build_generator
from sketchlab.config.load import load_study
from sketchlab.config.resolve import COMMON_KEYS, resolve
from sketchlab.errors import UserError
from sketchlab.inference.predictor import Predictor
from sketchlab.record.run_files import GENERATOR
from sketchlab.record.tensor_files import write_tensors
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from sketchnets.cagan import CAGAN
from sketchnets.panet import PANet
from studies import TINY, outcomes, run_without_ray

NETS = """
from torch import nn
from sketchnets.cagan import CAGAN
from sketchnets.panet import PANet

class Mine(PANet): pass

class Forwards(PANet):
    def __init__(self, *args, gate: bool = True, **kwargs):
        super().__init__(*args, **kwargs)

class Mixin:
    def __init__(self, *args, gain=1.0, **kwargs):
        super().__init__(*args, **kwargs)

class Levels(Mixin, Forwards):
    def __init__(self, depth: int, **kwargs):
        super().__init__(gate=False, **kwargs)

class Copies(PANet):
    def __init__(self, in_channels, norm="instance", **kwargs):
        PANet.__init__(self, in_channels, norm=norm, **kwargs)

class Named(PANet):
    def __init__(self, norm="affine", width=8, **kwargs):
        super().__init__(norm=norm, width=width, **kwargs)

class SetsDefault(PANet):
    def __init__(self, **kwargs):
        kwargs.setdefault("norm", "affine")
        super().__init__(**{"width": 8} | kwargs)

class Below(Named):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

class Fixes(PANet):
    def __init__(self, **kwargs):
        super().__init__(3, 1, norm="instance", **kwargs)

class Overwrites(PANet):
    def __init__(self, **kwargs):
        super().__init__(**kwargs | {"norm": "instance"})

class Fewer(PANet):
    def __init__(self, width=64):
        super().__init__(width=width)

class Drops(PANet):
    def __init__(self, **kwargs):
        super().__init__()

class Initialises(PANet):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.plain, self.gate, self.loaded = (nn.Conv2d(1, 64, 3) for _ in range(3))
        nn.init.zeros_(self.gate.weight)
        self.loaded.load_state_dict({name: 0 * weight + 2 for name, weight in self.plain.state_dict().items()})
        self.head.bias.data.fill_(0.5)

class Unet(CAGAN):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with working_in(tmp_path, FILES | {"nets.py": NETS}) as folder:
        yield folder


def settings(name, **model):
    return resolve({"model.name": name} | {f"model.{key}": value for key, value in model.items()}).dotted()


@pytest.mark.parametrize("preset", [{}, {"preset": "paper"}, {"preset": "released"}])
@pytest.mark.parametrize(
    ("name", "parent", "own"),
    [
        ("sketchnets.panet:PANet", "panet", {}),
        ("nets:Mine", "panet", {}),
        ("nets:Copies", "panet", {}),
        ("nets:Forwards", "panet", {"gate": True}),
        ("nets:Levels", "panet", {"depth": 2, "gain": 1.0}),
        ("nets:Unet", "cagan", {}),
    ],
)
def test_it_has_its_parents_settings(name, parent, own, preset):
    expected = settings(parent, width=2, **preset) | {f"model.{key}": value for key, value in own.items()}
    required = {"depth": 2} if "depth" in own else {}
    assert settings(name, width=2, **preset, **required) == expected | {"model.name": name}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parent", "name", "keys"),
    [
        ("panet", "nets:Mine", {"model.preset": "released"}),
        ("cagan", "nets:Unet", {"model.stages": 2, "data.direction": "sketch-to-photo"}),
    ],
)
def test_it_trains_bit_for_bit_as_its_parent(parent, name, keys):
    def trained(model):
        record = run_without_ray({"name": "a", "base": TINY | keys | {"model.name": model}}, model.replace(":", "-"))
        [run], [(_, *found)] = record.state.active(), outcomes(record).values()
        return found, Predictor.load(record.run_folder(run.id)).generator.state_dict()

    (ours, our_weights), (theirs, their_weights) = trained(parent), trained(name)
    assert ours == theirs
    torch.testing.assert_close(our_weights, their_weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["nets:Named", "nets:SetsDefault", "nets:Below"])
def test_a_default_of_its_own_wins_over_the_preset_and_a_key_over_that(name):
    assert settings(name, preset="paper") == settings("panet", preset="paper", norm="affine", width=8) | {
        "model.name": name
    }
    assert settings(name, norm="none")["model.norm"] == "none"
    with pytest.raises(UserError, match="it should be 'instance', 'affine' or 'none'"):
        settings(name, norm="instnce")


@pytest.mark.parametrize("name", ["nets:Fixes", "nets:Overwrites"])
def test_an_argument_that_it_fixes_is_no_setting(name):
    found = settings(name, preset="paper", width=2)
    assert (found.get("model.norm"), found["model.leak"]) == (None, 0)
    with pytest.raises(UserError, match="fixes norm"):
        settings(name, norm="none")


def test_what_cannot_reach_the_parent_is_refused():
    assert settings("nets:Fewer", width=2)["loss.ssim"] == 100
    for name, keys in (("Fewer", {"preset": "paper"}), ("Fewer", {"leak": 0.1}), ("Drops", {"width": 2})):
        with pytest.raises(UserError, match=r"does not pass (norm|leak|width) on.*\*\*kwargs"):
            settings(f"nets:{name}", **keys)


def test_its_layers_start_as_the_parents_unless_it_sets_them():
    ours, theirs = (
        Gan(resolve({"model.name": name, "model.width": 2}), ProcessGroup(torch.device("cpu")))
        .generator[0]
        .state_dict()
        for name in ("panet", "nets:Initialises")
    )
    assert [name for name in ours if not torch.equal(ours[name], theirs[name])] == ["head.bias"]
    assert theirs["plain.weight"].std() == pytest.approx(0.02, rel=0.15)
    assert [theirs[name].unique().item() for name in ("head.bias", "gate.weight", "loaded.weight")] == [0.5, 0, 2]


def test_it_has_its_parents_checks():
    with pytest.raises(UserError, match="a later stage cannot see"):
        settings("nets:Unet", inputs="masks", stages=2, width=2)


def test_a_preset_must_reach_a_model_that_has_one():
    own, released = {"model.name": "my_nets:Net"}, {"model.preset": "released"}
    for parts in ({"base": own | released}, {"ablation": {"variants": {"own": own | released}}}):
        with pytest.raises(UserError, match="my_nets:Net has no presets"):
            load_study({"name": "a"} | parts)
    load_study({"name": "a", "base": released, "ablation": {"variants": {"own": own}}})
    load_study({"name": "a", "base": released}, own | {"model.preset": None})
    bases = load_study({"name": "a", "bases": {"ours": {}, "own": own}}, released).bases
    assert [base.settings for base in bases.values()] == [released, own]


@pytest.mark.parametrize(
    ("name", "options", "network"),
    [
        ("nets:Forwards", {"model.gate": True}, PANet),  # model.width did not pass through **kwargs
        ("nets:Fewer", {}, lambda: PANet(width=2)),
        ("nets:Named", {"model.norm": "affine"}, lambda: PANet(width=2, norm="affine")),
    ],
)
def test_a_generator_stored_before_subclasses_inherited_is_built_as_it_was(name, options, network, folder):
    whole = resolve({"model.width": 2, "model.preset": "paper", "model.init": "own"}).dotted()
    stored = {key: whole[key] for key in COMMON_KEYS} | {"model.name": name} | options
    trained = torch.nn.ModuleList([network()])
    write_tensors(Folder.at(folder), GENERATOR, trained.state_dict(), {"settings": stored, "epoch": 1})
    predictor = Predictor.load(folder)
    assert predictor.settings.dotted() == stored
    assert repr(predictor.generator[0].encoder) == repr(trained[0].encoder)


def test_looking_at_a_subclass_leaves_its_parent_as_it_was():
    constructor = CAGAN.__init__
    build_generator(resolve({"model.name": "nets:Unet", "model.width": 2}))
    assert CAGAN.__init__ is constructor
