import pytest
import torch

from sketchlab.config.generators import build_generator, outline
from sketchlab.config.resolve import resolve
from sketchnets.discriminators import PatchDiscriminator
from sketchnets.initialisation import initialise
from sketchnets.panet import PANet

FAPD = {"model.regions": []}
FAPD_SC = FAPD | {"model.deformable": False}


@pytest.mark.parametrize(
    ("name", "changes", "paper", "released"),
    [
        ("panet", {}, 8_351_575, 6_569_528),
        ("panet", {"model.capm_shared": True}, 6_666_583, 6_569_528),
        ("panet", {"model.regions": [3]}, 6_666_519, 6_569_464),
        ("panet", {"model.regions": [3, 4]}, 7_509_047, 6_569_496),
        ("panet", {"model.regions": [3, 4, 5, 6]}, 9_194_103, 6_569_560),
        ("panet", FAPD, 5_824_055, 5_916_471),
        ("panet", FAPD_SC, 5_709_953, 5_802_369),
        ("panet", {"model.deformable": False}, None, 6_455_426),
        ("cagan", {}, 93_477_185, 93_491_905),
        ("cagan", {"data.direction": "sketch-to-photo"}, 93_481_283, None),
        ("cagan", {"model.inputs": "masks"}, 54_410_625, None),
        ("cagan", {"model.single_encoder": True}, 54_413_697, None),
        ("scagan", {}, 186_955_394, 186_984_834),
        ("cgan", {}, 54_405_505, 54_415_361),
        ("cgan", {"model.stages": 2}, 108_812_034, 108_831_746),
    ],
)
def test_generators_have_the_published_number_of_parameters(name, changes, paper, released):
    for preset, expected in (("paper", paper), ("released", released)):
        if expected:
            assert outline(resolve({"model.name": name, "model.preset": preset} | changes)).parameters == expected


@pytest.mark.parametrize(
    ("kind", "channels", "parameters", "side"),
    [("patch70", 4, 2_765_761, 30), ("patch70", 13, 2_774_977, 30), ("shallow", 12, 145_857, 126)],
)
def test_discriminators_have_the_published_size(kind, channels, parameters, side):
    with torch.device("meta"):
        discriminator = PatchDiscriminator(channels, kind=kind)
        assert sum(weight.numel() for weight in discriminator.parameters()) == parameters
        assert discriminator(torch.empty(1, channels, 256, 256)).shape == (1, 1, side, side)


@pytest.mark.parametrize("name", ["panet", "scagan", "cgan"])
@pytest.mark.parametrize("preset", ["paper", "released"])
@pytest.mark.parametrize(
    ("size", "width", "direction"), [((16, 16), 1, "photo-to-sketch"), ((37, 50), 3, "sketch-to-photo")]
)
def test_any_size_width_and_direction(name, preset, size, width, direction):
    keys = {"model.name": name, "model.preset": preset, "model.width": width, "data.size": size}
    settings = resolve(keys | {"data.direction": direction})
    given, drawn = settings.data.channels
    drawings = build_generator(settings)(torch.randn(2, given, *size), torch.rand(2, 8, *size))
    assert [drawing.shape for drawing in drawings] == [(2, drawn, *size)] * settings.model.stages
    assert all(drawing.abs().max() <= 1 for drawing in drawings)


def started(seed, **changes):
    generator = build_generator(resolve({"model.width": 4} | {f"model.{key}": v for key, v in changes.items()}))
    initialise(generator, seed)
    return generator.state_dict()


@pytest.mark.parametrize("changes", [{"deformable": False}, {"regions": []}, {"regions": [4]}])
def test_variants_start_equal_in_the_layers_that_they_share(changes):
    base, variant = started(1), started(1, **changes)
    shared = [name for name in variant if name in base and base[name].shape == variant[name].shape]
    assert len(shared) >= len(variant) - 3
    assert all(torch.equal(base[name], variant[name]) for name in shared)


def test_seeds_start_differently_from_the_papers_spread():
    one, other = (torch.cat([w.flatten() for name, w in started(seed).items() if "weight" in name]) for seed in (1, 2))
    assert one.std() == pytest.approx(0.02, rel=0.02)
    assert abs(torch.corrcoef(torch.stack([one, other]))[0, 1]) < 0.02


def test_a_later_stage_does_not_train_an_earlier_one():
    stack = build_generator(resolve({"model.name": "scagan", "model.width": 2, "data.size": 16}))
    image, masks = torch.randn(1, 3, 16, 16), torch.rand(1, 8, 16, 16)
    drawings = stack(image, masks)
    drawings[1].sum().backward()
    assert all(weight.grad is None for weight in stack[0].parameters())
    first, second = stack.conditions(image, masks, drawings)
    assert torch.equal(first, torch.cat([image, masks], 1))
    assert torch.equal(second, torch.cat([image, drawings[0], masks], 1))


@pytest.mark.parametrize("blur", [False, True])
def test_blurring_leaves_no_checkerboard_on_a_plain_background(blur):
    model = PANet(width=4, regions=(), deformable=False, blur=blur).eval()
    initialise(model, 0)
    middle = model(torch.ones(1, 3, 160, 160))[..., 72:88, 72:88]  # out of the border's reach
    assert (middle.std() < 1e-5) == blur
